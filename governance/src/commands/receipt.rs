//! A tier on a machine without git: the manifest that goes there, the gate that runs there, the receipt that returns.

use super::gate::{require_tier, running::remember, table::conclude};
use crate::code::Code;
use crate::exec::sampling::Producers;
use crate::exec::tier::{self, Check, Results};
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::Records;
use crate::records::golden::Golden;
use crate::records::policy::{DEFAULT_TIER, GPU_TIER, MANIFEST_FILE, POLICY_FILE, Policy, RECEIPT_FILE};
use crate::records::tier_run::{Outcome, TierRun};
use crate::repo::manifest::Manifest;
use crate::repo::writer::replace;
use crate::text::{count, pretty_json, read};
use anyhow::{Context, Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write plumb-manifest.json, which lets `gate` run on a copy of the files that has no .git
    Manifest,
    /// Take in a receipt that was made elsewhere on exactly this content
    Import {
        /// The receipt
        #[arg(default_value = RECEIPT_FILE)]
        file: PathBuf,
    },
}

impl Command {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        match self {
            Self::Manifest => write_manifest(&project),
            Self::Import { file } => import(project, &file),
        }
    }
}

fn write_manifest(project: &Project) -> Result<Report> {
    // The other machine cannot check seals or the policy, so they are checked here.
    project.require_sound(|code| code.is_seal_fault() || matches!(code, Code::Malformed | Code::GoldenInvalid))?;
    let paths = project
        .files()
        .files()
        .into_iter()
        .map(|(path, _)| path)
        .filter(|path| project.records.policy.is_content(path));
    let manifest = Manifest::of(&project.root, project.content(), project.records.revisions(), paths)?;
    project.write_unchecked(vec![(MANIFEST_FILE.into(), Some(pretty_json(&manifest)))])?;
    let text =
        format!("Wrote {MANIFEST_FILE}, of {}. Copy it with them, and there run:", count(manifest.files.len(), "file"));
    let next = format!("gate --tier {GPU_TIER}");
    Ok(Report::new(text, json!({ "path": MANIFEST_FILE, "content": manifest.content })).then(Some(next)))
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_str(&text)
        .map_err(|error| crate::records::document::malformed(error.to_string()).at(path, error.line().max(1)).into())
}

fn import(mut project: Project, file: &Path) -> Result<Report> {
    let run: TierRun = read_json(file)?;
    require_tier(&project.records.policy, &run.tier)?;
    if !run.was_on(&project.content()) {
        let help = "write a fresh manifest, and run the tier again";
        return Err(refusal(
            Finding::error(Code::Receipt, "the receipt was made on other content", help).in_file(file),
        ));
    }
    let (tier, outcome) = (run.tier.clone(), run.outcome);
    let mut findings = Vec::new();
    let was_measured = |golden: &Golden| {
        run.measured.contains_key(&golden.spec.producer)
            || run.probed.iter().any(|probed| probed.producer == golden.spec.producer)
    };
    let mut producers = Producers::recalling(&project.root, &project.records);
    producers.recall(&run);
    for golden in project.records.all_goldens().filter(|golden| golden.tier() == tier && was_measured(golden)) {
        findings.extend(producers.check(golden)?.errors());
    }
    let steps = project.records.policy.steps.iter().filter(|step| step.tier == tier).map(|step| &step.name);
    let expected: Vec<_> = steps
        .chain(project.records.all_goldens().filter(|golden| golden.tier() == tier).map(|golden| &golden.name))
        .collect();
    let consistent =
        findings.is_empty() && expected.into_iter().all(|name| run.checks.get(name) == Some(&Outcome::Passed));
    ensure!(consistent || outcome != Outcome::Passed, "{} says `passed`, but its own results do not", file.display());
    super::advice::complete(&project, &mut findings, None);
    if tier == DEFAULT_TIER {
        // They describe the last run that was made here, which this one replaces.
        (project.local.passed_steps, project.local.surroundings) = Default::default();
    }
    findings.extend(remember(&mut project, run, None)?);
    let report = Report::new(
        format!("Took in the receipt: tier {tier} {outcome}."),
        json!({ "tier": tier, "outcome": outcome }),
    );
    Ok(Report { passed: outcome == Outcome::Passed, ..report }.with(findings))
}

/// The nearest folder above that has a manifest, unless it or a nearer one is a git repository.
pub fn offline_root() -> Result<Option<PathBuf>> {
    let current = std::env::current_dir()?;
    Ok(current
        .ancestors()
        .take_while(|folder| !folder.join(".git").exists())
        .find(|folder| folder.join(MANIFEST_FILE).exists())
        .map(Path::to_owned))
}

pub fn offline_gate(root: &Path, tier: &str, receipt: Option<PathBuf>) -> Result<Report> {
    let receipt = receipt.unwrap_or(root.join(RECEIPT_FILE));
    let manifest: Manifest = read_json(&root.join(MANIFEST_FILE))?;
    let Manifest { content, revisions, files, .. } = &manifest;
    refuse_if(manifest.mismatches(root))?;
    let read = |path: &str| read(&root.join(path)).with_context(|| format!("cannot read {path}"));
    let mut records = Records::new(Policy::parse(&read(POLICY_FILE)?)?.into());
    require_tier(&records.policy, tier)?;
    for path in files.keys() {
        if records.kind(path).is_some() {
            records.put(path, Some(read(path)?));
        }
    }
    let Results { run, checks, mut findings, .. } =
        tier::run(root, &records, tier, content.clone(), &Default::default())?;
    refuse_if(manifest.mismatches(root))?;
    replace(&receipt, &pretty_json(&TierRun { revisions: revisions.clone(), ..run }))?;
    findings.extend(records.faults.into_values().flatten());
    let help = format!("carry it to the repository, and there:\nplumb receipt import {RECEIPT_FILE}");
    findings.push(Finding::note(Code::Receipt, "the receipt is written", help).in_file(receipt));
    let own = [
        Check { name: "manifest".into(), outcome: Outcome::Passed, detail: count(files.len(), "file") },
        Check { name: "ledgers and commits".into(), outcome: Outcome::Skipped, detail: "no git history here".into() },
    ];
    Ok(conclude(tier, "no commits", own.into_iter().chain(checks).collect(), findings))
}
