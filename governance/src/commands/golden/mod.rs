//! `golden`: measuring, checking, moving and freezing goldens.

mod add;
mod band;
pub mod banding;
mod check;
mod freeze;
pub mod terms;
mod update;

pub use terms::TermFlags;

use super::stated;
use crate::code::Code;
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::Records;
use crate::records::golden::{Golden, is_sealed, release_of};
use crate::records::logs::{SEALS_FILE, Seal};
use crate::records::policy::{DEFAULT_TIER, GPU_TIER};
use crate::repo::writer::FileWrite;
use crate::rules::readings::{self, Sample};
use crate::rules::references;
use crate::text::{list, pattern};
use anyhow::{Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Measure a producer, and write a golden
    Add(Box<add::Add>),
    /// Measure goldens, and show each metric
    Check {
        /// Only these goldens
        names: Vec<String>,
        /// The tier to check when no golden is named
        #[arg(long, default_value = DEFAULT_TIER, value_parser = [DEFAULT_TIER, GPU_TIER])]
        tier: String,
    },
    /// Measure a band for this environment, in a golden that has bands for others
    Band {
        /// Such as gpu/overfit
        name: String,
        /// How many seeds [default: as many as its first band has]
        #[arg(long, value_name = "N", value_parser = terms::seed_count)]
        seeds: Option<u32>,
    },
    /// Move live goldens to what their producers print now
    Update {
        /// Only these goldens [default: every live one that fails]
        names: Vec<String>,
        /// Why they move
        #[arg(long, value_name = "TEXT", value_parser = stated)]
        reason: String,
        #[command(flatten)]
        terms: Box<TermFlags>,
    },
    /// Snapshot the freezable goldens for a release, once
    Freeze {
        /// Such as 0.7
        release: String,
    },
    /// Give an accelerator golden that was written by hand its first seal
    Seal {
        /// Such as gpu/overfit
        name: String,
    },
}

impl Command {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        match self {
            Self::Add(command) => command.run(&project),
            Self::Check { names, tier } => check::run(&project.read_only(), &names, &tier),
            Self::Update { names, reason, terms } => update::run(&project, &names, &reason, &terms),
            Self::Band { name, seeds } => band::run(&project, &name, seeds),
            Self::Freeze { release } => freeze::run(&project, &release),
            Self::Seal { name } => {
                let golden = find(&project.records, &name)?;
                if golden.tier() != GPU_TIER
                    || release_of(&golden.name).is_some()
                    || project.records.seals.current(&golden.name).is_some()
                {
                    return Err(refused(
                        format!("{} is not an accelerator golden that lacks its first seal", golden.name),
                        ESCALATE,
                        &golden.path,
                    ));
                }
                write(&project, "Sealed", &[golden])
            }
        }
    }
}

const ESCALATE: &str = "a sealed golden changes only by a resolution:\nplumb escalation open --trigger 4";

fn refused(message: String, help: &str, path: &str) -> anyhow::Error {
    refusal(Finding::error(Code::GoldenRefused, message, help).in_file(path))
}

/// The golden of this name or path or, failing that, the live or only one with this last part.
pub fn find<'a>(records: &'a Records, name: &str) -> Result<&'a Golden> {
    refuse_if(records.faults.get(&records.policy.paths.golden(name)).into_iter().flatten().cloned())?;
    let mut found: Vec<_> = records.all_goldens().filter(|golden| golden.answers_to(name)).collect();
    found.sort_by_key(|golden| (golden.name != name, release_of(&golden.name).is_some(), golden.name.len()));
    found
        .first()
        .copied()
        .ok_or_else(|| refusal(with_candidates(records, references::unknown(format!("the golden `{name}`")))))
}

/// Adds to the help which goldens there are.
pub fn with_candidates(records: &Records, mut finding: Finding) -> Finding {
    let live = records.all_goldens().filter(|golden| release_of(&golden.name).is_none());
    let names = list(live.map(|golden| &golden.name).take(20));
    finding.help.extend((!names.is_empty()).then(|| format!("; among the goldens are {names}")));
    finding
}

/// Writes goldens. Each sealed one gets its first seal or, if it has that already, a seal for its newest band.
fn write(project: &Project, verb: &str, goldens: &[&Golden]) -> Result<Report> {
    let mut files: Vec<_> = goldens.iter().map(|golden| (golden.path.clone(), Some(golden.text.clone()))).collect();
    let paths: Vec<String> = files.iter().map(|(path, _)| path.clone()).collect();
    let seal = |golden: &&Golden| match project.records.seals.current(&golden.name) {
        Some(from) => Seal {
            from: Some(from.to_owned()),
            new: Default::default(),
            band: golden.spec.bands.last().cloned(),
            ..Seal::first(golden)
        },
        None => Seal::first(golden),
    };
    let seals: Vec<Seal> = goldens.iter().filter(|golden| is_sealed(&golden.name)).map(seal).collect();
    if !seals.is_empty() {
        files.extend(seal_files(project, &seals)?);
    }
    project.write(files)?;
    let mut text = format!("{verb} {}.", if paths.is_empty() { "nothing".into() } else { list(&paths) });
    if !seals.is_empty() {
        text += &format!(" Sealed in {}.", project.records.policy.paths.ledger(SEALS_FILE));
    }
    let live = || goldens.iter().filter(|golden| release_of(&golden.name).is_none());
    for golden in live() {
        let old = project.records.goldens.get(&golden.name).map_or(&[][..], |old| &old.spec.bands);
        let new = golden.spec.bands.iter().filter(|band| !old.contains(band));
        text.extend(new.flat_map(|band| banding::edges(golden, band)).map(|line| format!("\n  {line}")));
    }
    let cautions = live().flat_map(|golden| banding::cautions(golden)).collect();
    Ok(Report::new(text, json!({ "files": paths })).with(cautions))
}

/// The seal ledger with more seals and, if git does not know it yet, the instruction to merge it line by line.
pub fn seal_files(project: &Project, seals: &[Seal]) -> Result<Vec<FileWrite>> {
    let paths = &project.records.policy.paths;
    let mut files = vec![(paths.ledger(SEALS_FILE), Some(project.records.seals.with(seals)?))];
    let attributes = paths.ledger(".gitattributes");
    if let Some(text) = project.files().text(&attributes).filter(|text| !text.contains(SEALS_FILE)) {
        files.push((attributes, Some(format!("{}\n{SEALS_FILE} merge=union\n", text.trim_end()))));
    }
    Ok(files)
}

fn require_plain(name: &str) -> Result<()> {
    ensure!(
        pattern!(r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}$").is_match(name),
        "`{name}` is not a plain name: use letters, digits, dots, dashes and underscores"
    );
    Ok(())
}

/// A golden that has just taken its values can still fail: on a floor, or on a metric that was not printed.
fn require_passing(golden: &Golden, sample: &Sample) -> Result<()> {
    refuse_if(readings::check(golden, sample).into_iter().map(|mut finding| {
        finding.help = "fix the producer, or change the terms with --floor or --drop".into();
        finding
    }))
}
