//! Runs a tier in a project, and remembers what the run showed.

use crate::code::Code;
use crate::commands::advice;
use crate::exec::test_reports::Tests;
use crate::exec::tier::{self, Check, Results};
use crate::project::{Closing, Project};
use crate::records::policy::{DEFAULT_TIER, Step, covers};
use crate::records::scalars::WpId;
use crate::records::tier_run::{Outcome, TierRun};
use crate::records::work_package::{Status, WorkPackage};
use crate::repo::history::authorship_of;
use crate::repo::local::PassedStep;
use crate::repo::{branches, surroundings, worktree};
use crate::rules::attempts::{self, Attempts};
use crate::rules::receipts;
use crate::text::{count, digest, json};
use anyhow::Result;
use git2::Oid;
use plumbline_findings::Finding;
use std::collections::BTreeMap;

/// A step may depend on something that cannot be seen from here, such as a server. So a pass is reused for a day.
const REUSE_SECONDS: i64 = 24 * 3600;

pub struct Ran {
    pub checks: Vec<Check>,
    /// What the run shows about work packages.
    pub on_records: Vec<Finding>,
    /// What it shows about steps and goldens.
    pub on_tier: Vec<Finding>,
}

pub fn run_tier(project: &mut Project, tier: &str, wp: Option<WpId>, fresh: bool) -> Result<Ran> {
    // Other tiers depend on a device, and are run in order to see it work.
    let may_reuse = tier == DEFAULT_TIER && project.verdict.history.strict && !fresh;
    let unchanged = if may_reuse { unchanged_steps(project) } else { BTreeMap::new() };
    let content = project.content();
    let Results { mut run, checks, findings: mut on_tier, passed_steps } =
        project.unlocked(|root, records| tier::run(root, records, tier, content, &unchanged))??;
    let tree = worktree::snapshot(&project.store)?.tree;
    on_tier.extend(account_for_leftovers(project, tree, &mut run));
    if tier == DEFAULT_TIER {
        let (mut remembered, now) = (BTreeMap::new(), jiff::Timestamp::now().as_second());
        for step in project.records.policy.steps.iter().filter(|step| step.tier == tier && !run.contents.is_empty()) {
            let Some(tests) = passed_steps.get(&step.name).cloned() else { continue };
            let earlier = project.local.passed_steps.get(&step.name).filter(|_| unchanged.contains_key(&step.name));
            let time = earlier.map_or(now, |earlier| earlier.time);
            remembered.insert(step.name.clone(), PassedStep { key: step_key(project, tree, step), time, tests });
        }
        project.local.passed_steps = remembered;
        project.local.surroundings = stamp(project, tree);
    }
    let mut on_records = advice::unseen_tests(project, &run);
    on_records.extend(remember(project, run, wp)?);
    Ok(Ran { checks, on_records, on_tier })
}

/// The stamp of all that the default tier may depend on, besides the tracked files.
pub fn stamp(project: &Project, tree: Oid) -> Option<String> {
    let steps = project.records.policy.steps.iter().filter(|step| step.tier == DEFAULT_TIER).map(|step| &*step.run);
    let goldens = project.records.all_goldens().filter(|golden| golden.tier() == DEFAULT_TIER);
    let commands: Vec<&str> = steps.chain(goldens.map(|golden| &*golden.spec.producer)).collect();
    if commands.is_empty() { None } else { surroundings::stamp(&project.store, &project.root, tree, &commands) }
}

/// The steps that passed in the last run and need not run again, each with the tests that it reported.
fn unchanged_steps(project: &Project) -> BTreeMap<String, Tests> {
    let (tree, now) = (project.worktree.tree, jiff::Timestamp::now().as_second());
    let mut unchanged = BTreeMap::new();
    for step in project.records.policy.steps.iter().filter(|step| step.tier == DEFAULT_TIER && !step.always) {
        let is_current = |passed: &&PassedStep| {
            passed.key == step_key(project, tree, step) && (0..REUSE_SECONDS).contains(&(now - passed.time))
        };
        unchanged.extend(
            project
                .local
                .passed_steps
                .get(&step.name)
                .filter(is_current)
                .map(|passed| (step.name.clone(), passed.tests.clone())),
        );
    }
    let known = &project.local.surroundings;
    if unchanged.is_empty() || known.is_none() || *known != stamp(project, tree) { BTreeMap::new() } else { unchanged }
}

fn step_key(project: &Project, tree: Oid, step: &Step) -> String {
    let files = project.store.at(tree);
    if step.inputs.is_empty() {
        return digest(json(&(step, files.content(&project.records.policy.outside_content()))));
    }
    let mut inputs = files.files();
    inputs.retain(|(path, _)| step.inputs.iter().any(|input| covers(input, path)));
    // An input that matches nothing is a typo, which must not make the step pass for ever.
    if !step.inputs.iter().all(|input| inputs.iter().any(|(path, _)| covers(input, path))) {
        return step_key(project, tree, &Step { inputs: Vec::new(), ..step.clone() });
    }
    digest(format!("{} {inputs:?}", json(step)))
}

/// New files that a run leaves behind do not spoil its receipt. Files that changed during the run do.
fn account_for_leftovers(project: &Project, tree: Oid, run: &mut TierRun) -> Option<Finding> {
    let (policy, now) = (&project.records.policy, project.store.at(tree));
    let mut edits = now.edits_since(project.files().tree);
    edits.retain(|edit| policy.is_content(&edit.path));
    if let Some(edit) = edits.iter().find(|edit| edit.old.is_some()) {
        run.contents.clear();
        let help = "no receipt was made: run the gate again, and have git ignore what the steps write";
        return Some(
            Finding::warning(Code::ContentChanged, "the file changed while the gate ran", help).in_file(&edit.path),
        );
    }
    let first = edits.first()?;
    run.contents.push(now.content(&policy.outside_content()));
    let message = format!("the run left {} that git does not ignore", count(edits.len(), "file"));
    Some(Finding::warning(Code::ContentChanged, message, "add what the steps write to .gitignore").in_file(&first.path))
}

/// Keeps a run as its tier's receipt and logs it as an attempt. Returns the findings on lost tests and trigger 1.
pub fn remember(project: &mut Project, run: TierRun, only: Option<WpId>) -> Result<Vec<Finding>> {
    let settled =
        project.records.all_work_packages().filter(|wp| project.closing_state(wp) == Some(Closing::Committed));
    let settled: Vec<String> = settled.map(WorkPackage::identity).collect();
    let mut local = std::mem::take(&mut project.local);
    local.uncommitted_closings.retain(|identity, _| !settled.contains(identity));
    let state = project.state();
    let mut findings = receipts::lost_tests(state, &run);
    let is_attempted = |wp: &&WorkPackage| only.map_or(wp.front.status == Status::Open, |id| id == wp.id);
    let attempted: Vec<&WorkPackage> = project.records.all_work_packages().filter(is_attempted).collect();
    let in_hand = being_worked_on(project, &attempted);
    for wp in attempted {
        let logs = local.attempts.entry(wp.identity()).or_default();
        let mut log = Attempts::after(logs.get(&run.tier), state, wp, run.outcome);
        if state.history.strict && (in_hand.contains(&wp.id) || run.outcome == Outcome::Passed) {
            log.count_run(state, wp, &run);
        }
        logs.insert(run.tier.clone(), log);
        findings.extend(attempts::spent(logs.values(), state, wp));
    }
    for golden in project.records.all_goldens().filter(|golden| run.checks.get(&golden.name) == Some(&Outcome::Passed))
    {
        let mut revisions = state.unchecked(&golden.spec.cites, &[]);
        revisions.retain(|revision| run.revisions.contains(revision));
        local.checked.insert(golden.name.clone(), revisions);
    }
    local.runs.insert(run.tier.clone(), run);
    project.local = local;
    project.save_local()?;
    Ok(findings)
}

/// Of several open work packages, those that this branch has edited or its last commit names. If none, all of them.
fn being_worked_on(project: &Project, open: &[&WorkPackage]) -> Vec<WpId> {
    let repo = &project.store.repo;
    let head = repo.head().and_then(|head| head.peel_to_commit()).ok();
    let named = head.iter().flat_map(|head| authorship_of(head).work).flatten().collect::<Vec<_>>();
    let fork = head
        .filter(|_| open.len() > 1)
        .and_then(|head| repo.merge_base(head.id(), *branches::trunks(repo).first()?).ok());
    let (landed, files) = (project.store.of_commit(fork), project.files());
    let is_own = |wp: &WorkPackage| named.contains(&wp.id) || landed.blob(&wp.path) != files.blob(&wp.path);
    let has_own = open.iter().any(|wp| is_own(wp));
    open.iter().filter(|wp| !has_own || is_own(wp)).map(|wp| wp.id).collect()
}
