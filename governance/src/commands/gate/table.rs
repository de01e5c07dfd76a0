//! The table with which the gate ends.

use crate::code::Code;
use crate::exec::tier::Check;
use crate::output::{Report, table};
use crate::project::Project;
use crate::records::tier_run::Outcome;
use crate::text::{count, list};
use plumbline_findings::Finding;
use serde_json::json;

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
            Code::TestLost,
        ],
    ),
    (
        "policy and approvals",
        &[
            Code::PolicyWeakened,
            Code::ResolutionInvalid,
            Code::PrincipalsDiverged,
            Code::SecondAdoption,
            Code::FirstPrincipal,
        ],
    ),
    ("seals", &[Code::SealBroken, Code::SealMissing, Code::SealUnapproved, Code::ReleaseFrozen]),
    ("citations", &[Code::Citation, Code::UnknownId]),
    ("denylist", &[Code::Denylisted]),
];

pub fn rule_checks(project: &Project, findings: &[Finding]) -> Vec<Check> {
    let records = &project.records;
    let row_of = |finding: &Finding| {
        RULE_CHECKS.iter().position(|(_, codes)| codes.iter().any(|code| finding.code == *code)).unwrap_or(0)
    };
    let resolved = records.all_escalations().filter(|entry| project.state().resolution(entry).is_some());
    let signed: Vec<bool> = resolved.map(|entry| project.state().is_signed(entry)).collect();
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
