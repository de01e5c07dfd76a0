//! `gate`: every rule, then one tier, then one table.

use super::advice;
use crate::code::Code;
use crate::exec::tier::{self, Check, Results};
use crate::output::{Report, table};
use crate::project::Project;
use crate::records::policy::{DEFAULT_TIER, Policy};
use crate::records::scalars::WpId;
use crate::records::tier_run::{Outcome, TierRun};
use crate::records::work_package::Status;
use crate::repo::worktree;
use crate::rules::attempts::{self, Attempts};
use crate::text::{count, list};
use anyhow::{Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Gate {
    /// The tier whose steps and goldens to run
    #[arg(long, default_value = DEFAULT_TIER, value_parser = |tier: &str| Ok::<_, String>(tier.to_lowercase()))]
    tier: String,
    /// Report only on the commits after this one [default: all since the policy was added]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// The work package that this run is an attempt at [default: every open one]
    #[arg(long, value_name = "ID")]
    wp: Option<WpId>,
    /// Also write the receipt to this file [default without git: plumb-receipt.json]
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
}

/// The table's first lines, and the codes that count against each. Any other code counts against the records.
const RULE_CHECKS: [(&str, &[Code]); 7] = [
    ("records", &[]),
    (
        "commits",
        &[Code::CommitMixed, Code::CommitSecond, Code::CommitSubject, Code::TrailerMissing, Code::TrailerUnknown],
    ),
    (
        "work packages",
        &[
            Code::WpBlocked,
            Code::WpCycle,
            Code::WpDependency,
            Code::WpPrincipal,
            Code::WpStatus,
            Code::WpTest,
            Code::WpUnfilled,
            Code::Receipt,
            Code::IterationsSpent,
        ],
    ),
    (
        "policy and approvals",
        &[Code::PolicyWeakened, Code::ResolutionInvalid, Code::PrincipalsDiverged, Code::SecondAdoption],
    ),
    ("seals", &[Code::SealBroken, Code::SealMissing, Code::SealUnapproved, Code::ReleaseFrozen]),
    ("citations", &[Code::Citation, Code::UnknownId]),
    ("denylist", &[Code::Denylisted]),
];

impl Gate {
    pub fn run(self) -> Result<Report> {
        if let Some(root) = super::receipt::offline_root()? {
            return super::receipt::offline_gate(&root, &self.tier, self.receipt);
        }
        let mut project = Project::since(self.base.as_deref())?.with_history()?;
        require_tier(&project.records.policy, &self.tier)?;
        self.wp.map(|id| project.work_package(id)).transpose()?;
        let mut findings = project.findings()?;
        let content = project.content();
        let Results { mut run, checks, findings: mut tier_findings } =
            project.unlocked(|root, records| tier::run(root, records, &self.tier, content))??;
        tier_findings.extend(account_for_leftovers(&project, &mut run)?);
        if let Some(path) = &self.receipt {
            crate::repo::writer::replace(path, &crate::text::pretty_json(&run))?;
        }
        findings.extend(advice::unseen_tests(&project, &run));
        findings.extend(remember(&mut project, run, self.wp)?);
        findings.extend(super::status::suspects(&project));
        let checks = rule_checks(&project, &findings).into_iter().chain(checks).collect();
        findings.extend(tier_findings);
        advice::complete(&project, &mut findings, self.wp);
        Ok(conclude(&self.tier, &project.range, checks, findings))
    }
}

pub fn require_tier(policy: &Policy, tier: &str) -> Result<()> {
    ensure!(policy.tiers().contains(tier), "there is no tier `{tier}`; the tiers are {}", list(policy.tiers()));
    Ok(())
}

/// Files that a run leaves behind do not void its receipt. Files that changed under it do.
fn account_for_leftovers(project: &Project, run: &mut TierRun) -> Result<Option<Finding>> {
    let policy = &project.records.policy;
    let now = project.store.at(worktree::snapshot(&project.store)?.tree);
    let mut edits = now.edits_since(Some(project.worktree.tree));
    edits.retain(|edit| policy.is_content(&edit.path));
    if let Some(edit) = edits.iter().find(|edit| edit.old.is_some()) {
        run.contents.clear();
        let help = "no receipt was made: run the gate again, and have git ignore what the steps write";
        return Ok(Some(
            Finding::warning(Code::ContentChanged, "the file changed while the gate ran", help).in_file(&edit.path),
        ));
    }
    Ok(edits.first().map(|edit| {
        run.contents.push(now.content(&policy.outside_content()));
        let message = format!("the run left {} that git does not ignore", count(edits.len(), "file"));
        Finding::warning(Code::ContentChanged, message, "add what the steps write to .gitignore").in_file(&edit.path)
    }))
}

/// Keeps a run as its tier's receipt and logs it as an attempt. Returns the findings of trigger 1.
pub fn remember(project: &mut Project, run: TierRun, only: Option<WpId>) -> Result<Vec<Finding>> {
    let mut local = std::mem::take(&mut project.local);
    let standing = project.standing();
    let mut findings = Vec::new();
    for wp in
        project.records.all_work_packages().filter(|wp| only.map_or(wp.front.status == Status::Open, |id| id == wp.id))
    {
        let logs = local.attempts.entry(wp.id).or_default();
        logs.insert(run.tier.clone(), Attempts::after(logs.get(&run.tier), standing, wp, run.outcome));
        findings.extend(attempts::spent(logs.values(), standing, wp));
    }
    for golden in project.records.all_goldens().filter(|golden| run.checks.get(&golden.name) == Some(&Outcome::Passed))
    {
        let mut revisions = standing.unchecked(&golden.spec.cites, &[]);
        revisions.retain(|revision| run.revisions.contains(revision));
        local.checked.insert(golden.name.clone(), revisions);
    }
    local.runs.insert(run.tier.clone(), run);
    project.local = local;
    project.save_local()?;
    Ok(findings)
}

fn rule_checks(project: &Project, findings: &[Finding]) -> Vec<Check> {
    let records = &project.records;
    let row_of = |finding: &Finding| {
        RULE_CHECKS.iter().position(|(_, codes)| codes.iter().any(|code| finding.code == *code)).unwrap_or(0)
    };
    let resolved = records.all_escalations().filter(|entry| project.standing().resolution(entry).is_some());
    let signed: Vec<bool> = resolved.map(|entry| project.standing().is_signed(entry)).collect();
    let unsigned = signed.iter().filter(|signed| !**signed).count();
    let details = [
        format!(
            "{}, {}",
            count(records.work_packages.len(), "work package"),
            count(records.escalations.len(), "escalation")
        ),
        project.range.clone(),
        String::new(),
        format!("{}, {unsigned} unsigned", count(signed.len(), "resolution")),
        count(records.seals.entries.len(), "seal"),
        String::new(),
        count(records.policy.denylist.len(), "row"),
    ];
    let check = |(row, ((name, _), detail)): (usize, (&(&str, _), String))| {
        let (outcome, detail) =
            match findings.iter().filter(|finding| finding.is_error() && row_of(finding) == row).count() {
                0 if *name == "denylist" && records.policy.denylist.is_empty() => (Outcome::Skipped, detail),
                0 => (Outcome::Passed, detail),
                errors if *name == "commits" => (Outcome::Failed, format!("{} in {detail}", count(errors, "error"))),
                errors => (Outcome::Failed, count(errors, "error")),
            };
        Check { name: (*name).to_owned(), outcome, detail }
    };
    RULE_CHECKS.iter().zip(details).enumerate().map(check).collect()
}

pub fn check_table(checks: &[Check]) -> String {
    table(
        ["Check", "Outcome", "Detail"],
        checks.iter().map(|check| [check.name.clone(), check.outcome.to_string(), check.detail.clone()]),
    )
}

pub fn conclude(tier: &str, range: &str, checks: Vec<Check>, findings: Vec<Finding>) -> Report {
    let colour = if findings.iter().any(Finding::is_error) { "red" } else { "green" };
    let tally = [Outcome::Passed, Outcome::Failed, Outcome::Skipped]
        .map(|outcome| format!("{} {outcome}", checks.iter().filter(|check| check.outcome == outcome).count()));
    let text = format!("{}\nThe gate is {colour} for tier {tier}: {}.", check_table(&checks), list(tally));
    Report::new(text, json!({ "tier": tier, "range": range, "checks": checks })).with(findings)
}
