//! Runs one tier: its steps, then its goldens, going on after any failure.

use super::isolation;
use super::sampling::Producers;
use super::test_reports::{self, Tests};
use crate::code::Code;
use crate::records::Records;
use crate::records::golden::{Golden, release_of};
use crate::records::policy::{DEFAULT_TIER, POLICY_FILE, Step};
use crate::records::scalars::{Date, Format};
use crate::records::tier_run::{Outcome, TierRun, environment};
use crate::text::{count, line_of, list, one_line, quote, read};
use anyhow::Result;
use plumbline_findings::Finding;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

/// A line of the gate's table.
#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub outcome: Outcome,
    pub detail: String,
}

pub struct Results {
    pub run: TierRun,
    /// Those of other tiers too, as skipped.
    pub checks: Vec<Check>,
    pub findings: Vec<Finding>,
    /// The tests that each step reported, if it passed.
    pub passed_steps: BTreeMap<String, Tests>,
}

/// The steps in `unchanged` are not run: they count as passed, with those tests.
pub fn run(
    root: &Path,
    records: &Records,
    tier: &str,
    content: String,
    unchanged: &BTreeMap<String, Tests>,
) -> Result<Results> {
    let mut run = TierRun {
        format: Format,
        tier: tier.to_owned(),
        contents: vec![content],
        date: Date::today(),
        environment: environment(),
        outcome: Outcome::Passed,
        checks: Default::default(),
        tests: Tests::new(),
        measured: Default::default(),
        seeded: Default::default(),
        probed: Vec::new(),
        revisions: records.revisions(),
    };
    let (mut checks, mut findings, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
    let elsewhere = |own: &str| (Outcome::Skipped, format!("not run: needs `gate --tier {}`", quote(own)));
    let mut passed_steps = BTreeMap::new();
    for step in &records.policy.steps {
        let mut tests = Tests::new();
        let (outcome, detail) = match unchanged.get(&step.name) {
            _ if step.tier != tier => elsewhere(&step.tier),
            Some(earlier) => {
                tests.clone_from(earlier);
                (Outcome::Passed, "not run again: nothing has changed since it passed".into())
            }
            None => run_step(root, records, step, &mut tests, &mut findings)?,
        };
        passed_steps.extend((outcome == Outcome::Passed).then(|| (step.name.clone(), tests.clone())));
        test_reports::merge(&mut run.tests, tests);
        outcomes.extend((step.tier == tier).then(|| (step.name.clone(), outcome)));
        checks.push(Check { name: format!("step {}", step.name), outcome, detail });
    }
    let mut producers = Producers::new(root, records);
    let mut goldens: Vec<&Golden> =
        records.all_goldens().filter(|golden| !records.faults.contains_key(&golden.path)).collect();
    goldens.sort_by_key(|golden| release_of(&golden.name));
    for golden in goldens {
        let (outcome, detail) = if golden.tier() == tier {
            let checked = producers.check(golden)?;
            findings.extend(checked.findings);
            (checked.outcome, checked.detail)
        } else {
            elsewhere(golden.tier())
        };
        outcomes.extend((golden.tier() == tier).then(|| (golden.name.clone(), outcome)));
        checks.push(Check { name: format!("golden {}", golden.name), outcome, detail });
    }
    for path in records.faults.keys() {
        if let Some(crate::records::Kind::Golden(name)) = records.kind(path) {
            outcomes.push((name.to_owned(), Outcome::Failed));
            checks.push(Check {
                name: format!("golden {name}"),
                outcome: Outcome::Failed,
                detail: "cannot be read".into(),
            });
        }
    }
    if outcomes.is_empty() {
        checks.push(Check {
            name: format!("tier {tier}"),
            outcome: Outcome::Skipped,
            detail: "has no steps or goldens".into(),
        });
    }
    // The default tier may be empty. Any other tier passes only if something ran.
    let if_empty = if tier == DEFAULT_TIER { Outcome::Passed } else { Outcome::Skipped };
    run.outcome = outcomes.iter().map(|(_, outcome)| *outcome).max().unwrap_or(if_empty);
    if run.outcome == Outcome::Skipped {
        let message = format!("tier {tier} did not run in full, so it has not passed");
        findings.push(
            Finding::error(Code::TierSkipped, message, "give it steps or goldens, and run it on a machine that can")
                .at(POLICY_FILE, 1),
        );
    }
    test_reports::merge(&mut run.checks, outcomes);
    producers.record(&mut run);
    Ok(Results { run, checks, findings, passed_steps })
}

fn run_step(
    root: &Path,
    records: &Records,
    step: &Step,
    all_tests: &mut Tests,
    findings: &mut Vec<Finding>,
) -> Result<(Outcome, String)> {
    crate::output::progress(&format!("running: {}", one_line(&step.run)));
    let scratch = tempfile::tempdir()?;
    let report = step.junit.as_ref().map_or(scratch.path().join("junit.xml"), |path| root.join(path));
    let written_at = || report.metadata().and_then(|metadata| metadata.modified()).ok();
    let stale = written_at();
    let finished = isolation::run(
        &step.run,
        root,
        root,
        &[("PLUMB_JUNIT", report.as_os_str())],
        step.timeout_s.unwrap_or(records.policy.limits.step_timeout_s),
    )?;
    let seconds = finished.seconds;
    let junit = (written_at() != stale).then(|| read(&report).ok()).flatten().map(|xml| test_reports::from_junit(&xml));
    let promised = step.junit.is_some() || step.run.contains("PLUMB_JUNIT");
    let (tests, report_fault) = match junit {
        Some(Ok(tests)) if tests.is_empty() => (tests, Some("found zero tests".into())),
        Some(Ok(tests)) => (tests, None),
        Some(Err(error)) => (Tests::new(), Some(format!("wrote a JUnit report that cannot be read: {error}"))),
        None => (test_reports::from_lines(&finished.stdout), promised.then(|| "wrote no JUnit report".into())),
    };
    let having = |wanted| tests.iter().filter(move |(_, outcome)| **outcome == wanted).map(|(name, _)| name);
    let failed_tests = having(Outcome::Failed)
        .next()
        .map(|_| format!("reports failed tests: {}", list(having(Outcome::Failed).take(10))));
    let skipped_tests = having(Outcome::Skipped).count();
    let result = match finished.failure.clone().or(report_fault).or(failed_tests) {
        _ if finished.skipped => (Outcome::Skipped, "cannot run here".into()),
        Some(failure) => {
            let line = line_of(&read(&root.join(POLICY_FILE)).unwrap_or_default(), &format!("\"{}\"", step.name));
            let finding = Finding::error(
                Code::StepFailed,
                format!("step {} {failure}{}", step.name, finished.tail()),
                format!("fix it; the step is `{}`", step.run),
            );
            findings.push(finding.at(POLICY_FILE, line));
            (Outcome::Failed, failure)
        }
        None if tests.is_empty() => (Outcome::Passed, format!("{seconds:.1} s")),
        None if skipped_tests == tests.len() => (Outcome::Skipped, "every test was skipped".into()),
        None => (
            Outcome::Passed,
            format!("{seconds:.1} s, {} passed, {skipped_tests} skipped", count(tests.len() - skipped_tests, "test")),
        ),
    };
    test_reports::merge(all_tests, tests);
    Ok(result)
}
