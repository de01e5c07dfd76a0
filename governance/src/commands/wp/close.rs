//! `wp close`: runs the gate if need be, writes its receipts into the work package, and can commit.

use super::{changed, wrong_status};
use crate::code::Code;
use crate::commands::gate::running::{self, Ran};
use crate::commands::{advice, commit};
use crate::output::{Report, refuse_if};
use crate::project::Project;
use crate::records::message::Message;
use crate::records::policy::DEFAULT_TIER;
use crate::records::scalars::{Register, WpId};
use crate::records::tier_run::Outcome;
use crate::records::work_package::{Receipt, Status, WorkPackage};
use crate::rules::{attempts, lifecycle, test_names::Finder};
use crate::text::{count, list, one_line, quote, short};
use anyhow::{Context, Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;

#[derive(clap::Args)]
pub struct Close {
    /// Such as 200 or WP-154b
    id: WpId,
    /// Commit everything, with this message and the trailers [without TEXT: the title]
    #[arg(long, short = 'm', value_name = "TEXT", num_args = 0..=1, default_missing_value = "")]
    commit: Option<String>,
}

impl Close {
    pub fn run(self, mut project: Project) -> Result<Report> {
        let id = self.id;
        // All that needs no run is checked first, since a run can take long.
        require_closable(&project, project.work_package(id)?)?;
        let message = self.commit.map(|text| commit_message(&project, project.work_package(id)?, &text)).transpose()?;
        let mut obstacles = Vec::new();
        if needs_a_run(&project, project.work_package(id)?) {
            let Ran { on_records, on_tier, .. } = running::run_tier(&mut project, DEFAULT_TIER, Some(id), false)?;
            obstacles.extend(on_tier.into_iter().chain(on_records).filter(Finding::is_error));
            advice::complete(&project, &mut obstacles, Some(id));
            // Other commands may have changed the records during the run.
            drop(project);
            project = Project::open()?;
        }
        let wp = project.work_package(id)?;
        let (receipts, owes) = receipts(&project, wp, obstacles)?;
        require_closable(&project, wp)?;

        let status = if owes.is_empty() { Status::Done } else { Status::Unverified };
        let fields = json!({ "status": status, "owes": (!owes.is_empty()).then_some(&owes), "receipt": receipts });
        project.write(vec![(wp.path.clone(), Some(wp.with_front(&fields, &["owes", "reason"])?))])?;
        let mut report = changed(id, &wp.path, status);
        if !owes.is_empty() {
            report.text += &format!("\nIt owes tier {}. Run that, and close it again.", list(&owes));
        }
        project.local.uncommitted_closings.insert(wp.identity(), project.content());
        project.save_local()?;
        let Some(message) = message else { return Ok(report.with(untracked_files(&project).into_iter().collect())) };
        let project = project.read_only();
        let commit = commit::commit_all(&project.root, &project.records.policy, &message)
            .with_context(|| format!("{id} is closed, but not committed"))?;
        report.text += &format!("\nCommitted as {}.", short(&commit));
        report.json["commit"] = json!(commit);
        Ok(report)
    }
}

fn require_closable(project: &Project, wp: &WorkPackage) -> Result<()> {
    // Finished work may close again, to add a tier that it owes or to replace a bad receipt.
    if wp.front.status != Status::Open && !wp.front.status.is_finished() {
        return Err(wrong_status(wp, &format!("only open work can close:\nplumb wp open {}", wp.id)));
    }
    let spent = attempts::spent(project.local.attempts_at(wp), project.state(), wp);
    refuse_if(lifecycle::closing(project.state(), wp).into_iter().chain(spent))?;
    // Closing again is the remedy for a bad receipt, so that finding alone cannot stand in the way.
    project.require_sound(|code| code != Code::Receipt)
}

/// The receipt that the work package already has for this content. It holds in a clone where the tier has not run.
fn own_receipt<'a>(project: &Project, wp: &'a WorkPackage, tier: &str) -> Option<&'a Receipt> {
    let is_sound =
        wp.front.status.is_finished() && !project.verdict.findings.iter().any(|finding| finding.code == Code::Receipt);
    let content = project.content();
    wp.front.receipts.iter().find(|receipt| is_sound && receipt.tier == tier && receipt.content == content)
}

fn needs_a_run(project: &Project, wp: &WorkPackage) -> bool {
    match project.local.runs.get(DEFAULT_TIER).filter(|run| run.was_on(&project.content())) {
        Some(run) if run.outcome == Outcome::Passed => {
            let known = &project.local.surroundings;
            known.is_some() && *known != running::stamp(project, project.worktree.tree)
        }
        Some(_) => true,
        None => own_receipt(project, wp, DEFAULT_TIER).is_none(),
    }
}

/// A receipt for each required tier that has passed, and the tiers that are owed. Refuses on any obstacle.
fn receipts(project: &Project, wp: &WorkPackage, mut obstacles: Vec<Finding>) -> Result<(Vec<Receipt>, Vec<String>)> {
    let (state, content) = (project.state(), project.content());
    let (mut receipts, mut owes) = (Vec::new(), Vec::new());
    for tier in wp.front.required_tiers(&project.records.policy) {
        let run = project.local.runs.get(tier).filter(|run| run.was_on(&content));
        let cause = match (run.map(|run| (run, run.outcome)), own_receipt(project, wp, tier)) {
            (Some((run, Outcome::Passed)), _) => {
                let results = run.results();
                let tests = wp.front.tests.iter().filter(|test| results.passed(test)).cloned().collect();
                let mut revisions = state.unchecked(&wp.front.cites, &[]);
                revisions.retain(|revision| run.revisions.contains(revision));
                let receipt = Receipt {
                    tier: tier.into(),
                    content: content.clone(),
                    date: run.date,
                    tests,
                    revisions,
                    checksum: None,
                };
                receipts.push(Receipt { checksum: Some(receipt.checksum_in(wp)), ..receipt });
                let lost = crate::rules::receipts::lost_tests(state, run).into_iter().filter(Finding::is_error);
                obstacles.extend(lost.filter(|finding| !obstacles.contains(finding)).collect::<Vec<_>>());
                continue;
            }
            (Some((_, Outcome::Failed)), _) => "failed on this content",
            (_, Some(own)) => {
                receipts.push(own.clone());
                continue;
            }
            _ if tier != DEFAULT_TIER => {
                owes.push(tier.to_owned());
                continue;
            }
            (Some(_), _) => "did not run in full",
            (None, _) => "ran on other content: files changed during the run",
        };
        let flag = if tier == DEFAULT_TIER { String::new() } else { format!(" --tier {}", quote(tier)) };
        let message = format!("{} has no green receipt: tier {tier} {cause}", wp.id);
        let finding = Finding::error(Code::Receipt, message, format!("make the gate green:\nplumb gate{flag}"));
        obstacles.push(wp.locate(finding, "status"));
    }
    refuse_if(obstacles)?;
    // A test that no tier here has run may belong to one that is owed, but it has to exist.
    let is_owed =
        |test: &str| !owes.is_empty() && Finder::default().exists(test, &project.records, project.files(), &[]);
    let unseen = wp
        .front
        .tests
        .iter()
        .filter(|test| receipts.iter().all(|receipt| !receipt.tests.contains(test)) && !is_owed(test));
    refuse_if(unseen.map(|test| {
        let help = advice::test_help(project, wp, project.local.runs.get(DEFAULT_TIER), test);
        wp.locate(Finding::error(Code::WpTest, format!("the gate did not see `{test}` pass"), help), "tests")
    }))?;
    Ok((receipts, owes))
}

fn untracked_files(project: &Project) -> Option<Finding> {
    let untracked: Vec<_> =
        project.worktree.untracked.iter().filter(|path| project.records.policy.is_content(path)).collect();
    let message = format!("the receipt covers {} that git does not track yet", count(untracked.len(), "file"));
    Some(
        Finding::note(Code::Receipt, message, "commit everything together, with `git add --all`")
            .in_file(untracked.first()?),
    )
}

/// The trailers come from what the work package cites and names.
fn commit_message(project: &Project, wp: &WorkPackage, text: &str) -> Result<String> {
    let (records, title) = (&project.records, one_line(&wp.front.title));
    let is_allowed = |text: &str| !records.policy.commits.conventional || Message::parse(text).is_conventional();
    let text = match text.trim() {
        "" if is_allowed(&title) => title,
        "" => format!("feat: {title}"),
        text => text.to_owned(),
    };
    ensure!(is_allowed(&text), "the message has to start with a subject of the form `type(scope): summary`");
    let cited =
        |register| wp.front.cites.iter().filter(|id| id.register == register).map(ToString::to_string).collect();
    // A trailer's items are separated by commas, and have to be found in the files.
    let can_be_named = |name: &&String| {
        !name.contains([',', ';', '\n']) && Finder::default().exists(name, records, project.files(), &[])
    };
    let steps = records.policy.steps.iter().filter(|step| step.tier == DEFAULT_TIER && wp.front.tests.is_empty());
    let checks = wp.front.tests.iter().chain(steps.map(|step| &step.name)).filter(can_be_named).cloned().collect();
    Ok(commit::message(
        &text,
        [vec![wp.id.to_string()], cited(Register::Sources), cited(Register::Assumptions), checks],
    ))
}
