//! `wp close`: turns the gate's last runs into receipts in the work package.

use super::{changed, wrong_status};
use crate::code::Code;
use crate::output::{Report, refuse_if};
use crate::project::Project;
use crate::records::policy::DEFAULT_TIER;
use crate::records::scalars::WpId;
use crate::records::tier_run::Outcome;
use crate::records::work_package::{Receipt, Status};
use crate::rules::{attempts, lifecycle, test_names::Finder};
use crate::text::{count, list, quote};
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::json;

pub fn run(project: &Project, id: WpId) -> Result<Report> {
    let (wp, standing, content) = (project.work_package(id)?, project.standing(), project.content());
    // A finished one may close again: to pay what it owes, or for a receipt on content that a rebase has changed.
    if wp.front.status != Status::Open && !wp.front.status.is_finished() {
        return Err(wrong_status(wp, &format!("only open work can close:\nplumb wp open {id}")));
    }
    let mut obstacles = lifecycle::closing(standing, wp);
    let logs = project.local.attempts.get(&id).into_iter().flat_map(|logs| logs.values());
    obstacles.extend(attempts::spent(logs, standing, wp));
    let (mut receipts, mut owes) = (Vec::new(), Vec::new());
    for tier in wp.front.required_tiers(&project.records.policy) {
        let last = project.local.runs.get(tier);
        let kept = wp.front.receipts.iter().find(|receipt| receipt.tier == tier && receipt.content == content);
        let cause = match last.filter(|run| run.was_on(&content)).map(|run| (run, run.outcome)) {
            Some((run, Outcome::Passed)) => {
                let tests = wp.front.tests.iter().filter(|test| run.passed(test)).cloned().collect();
                let mut revisions = standing.unchecked(&wp.front.cites, &[]);
                revisions.retain(|revision| run.revisions.contains(revision));
                receipts.push(Receipt {
                    tier: tier.into(),
                    content: content.clone(),
                    date: run.date,
                    tests,
                    revisions,
                });
                continue;
            }
            Some((_, Outcome::Failed)) => "failed on this content",
            // Its own receipt for this content still holds, in a clone where that tier has not run.
            _ if kept.is_some()
                && !project.verdict.findings.iter().any(|finding| finding.code == Code::Receipt)
                && wp.front.status.is_finished() =>
            {
                receipts.extend(kept.cloned());
                continue;
            }
            _ if tier != DEFAULT_TIER => {
                owes.push(tier);
                continue;
            }
            Some(_) => "did not run in full",
            None if last.is_some() => "last ran on other content: files have changed since",
            None => "has not run",
        };
        let command = if tier == DEFAULT_TIER { String::new() } else { format!(" --tier {}", quote(tier)) };
        let finding = Finding::error(
            Code::Receipt,
            format!("{id} has no green receipt: tier {tier} {cause}"),
            format!("make the gate green:\nplumb gate{command}"),
        );
        obstacles.push(wp.locate(finding, "status"));
    }
    if !obstacles.iter().any(|finding| finding.code == Code::Receipt) {
        // A test that no tier here has run may belong to one that is owed, but it has to exist.
        let owed =
            |test: &str| !owes.is_empty() && Finder::default().exists(test, &project.records, project.files(), &[]);
        for test in wp
            .front
            .tests
            .iter()
            .filter(|test| receipts.iter().all(|receipt| !receipt.tests.contains(test)) && !owed(test))
        {
            let help = crate::commands::advice::test_help(project.local.runs.get(DEFAULT_TIER), test);
            obstacles.push(
                wp.locate(Finding::error(Code::WpTest, format!("the gate did not see `{test}` pass"), help), "tests"),
            );
        }
    }
    refuse_if(obstacles)?;
    // Closing again is the remedy for a bad receipt, so that finding alone cannot stand in the way.
    project.require_sound(|code| code != Code::Receipt)?;

    let status = if owes.is_empty() { Status::Done } else { Status::Unverified };
    let fields = json!({ "status": status, "owes": (!owes.is_empty()).then_some(&owes), "receipt": receipts });
    project.write(vec![(wp.path.clone(), Some(wp.with_front(&fields, &["owes", "reason"])?))])?;
    let mut report = changed(id, &wp.path, status);
    if !owes.is_empty() {
        report.text += &format!("\nIt owes tier {}. Run that, and close it again.", list(&owes));
    }
    let untracked: Vec<_> =
        project.worktree.untracked.iter().filter(|path| project.records.policy.is_content(path)).collect();
    let reminder = untracked.first().map(|first| {
        let message = format!("the receipt covers {} that git does not track yet", count(untracked.len(), "file"));
        Finding::note(Code::Receipt, message, "commit everything together, with `git add --all`").in_file(first)
    });
    Ok(report.with(reminder.into_iter().collect()))
}
