//! Adds entries and work packages to the help of a run's findings.

use crate::code::Code;
use crate::project::Project;
use crate::records::escalation::Status;
use crate::records::golden::{Golden, live_name};
use crate::records::scalars::WpId;
use crate::records::tier_run::{Outcome, TierRun};
use crate::records::work_package::{self, WorkPackage};
use crate::rules::{held_tests, readings, seals};
use plumbline_findings::Finding;

/// Names the entry that already concerns a moved golden, and the work package in the commands of triggers 2 and 4.
pub fn complete(project: &Project, findings: &mut [Finding], wp: Option<WpId>) {
    let golden_of = |finding: &Finding| project.records.golden_at(&finding.file.as_ref()?.to_string_lossy());
    let moved_seals: Vec<&Golden> =
        findings.iter().filter(|finding| finding.code == Code::SealedMoved).filter_map(golden_of).collect();
    for finding in findings {
        match (Code::of(finding), golden_of(finding)) {
            (Some(Code::SealedMoved), Some(golden)) => {
                if let Some(lead) = latest_entry_status(project, golden) {
                    let command = readings::escalation_command(golden);
                    finding.help = format!("{lead}\nif it has moved again since, ask anew:\n{command}");
                }
            }
            (Some(Code::GoldenMoved), Some(live)) => {
                if let Some(copy) = moved_seals.iter().find(|copy| live_name(&copy.name) == live.name) {
                    finding.help = format!("fix the code, or have {} resealed, which moves this one too", copy.name);
                }
            }
            _ => {}
        }
        if matches!(Code::of(finding), Some(Code::Denylisted | Code::SealedMoved)) {
            finding.help.extend(wp.or_else(|| project.current_work_package()).map(|wp| format!(" --wp {wp}")));
        }
    }
}

/// The status of the latest entry about this version of the golden.
fn latest_entry_status(project: &Project, golden: &Golden) -> Option<String> {
    let (state, digest) = (project.state(), golden.digest());
    let entries = project.records.all_escalations().filter(|entry| {
        entry.front.status != Status::Withdrawn
            && seals::sealed_changes(entry).any(|change| change.name == golden.name && change.old_digest == digest)
    });
    let entry = entries.last()?;
    let id = entry.id;
    Some(match () {
        () if state.is_pending(entry) => format!("{id} asks about it, and waits for the principal"),
        () if seals::awaits_reseal(state, entry) => format!("{id} has approved it:\nplumb reseal --escalation {id}"),
        () => format!("{id} approves no change that can be applied, so fix the code"),
    })
}

/// A note for each named test of open work that a green run should have reported, and did not.
pub fn unseen_tests(project: &Project, run: &TierRun) -> Vec<Finding> {
    let needs_only_this = |wp: &&WorkPackage| {
        wp.front.status == work_package::Status::Open && wp.front.required_tiers(&project.records.policy) == [&run.tier]
    };
    let open = project.records.all_work_packages().filter(|_| run.outcome == Outcome::Passed).filter(needs_only_this);
    let results = run.results();
    let unseen =
        open.flat_map(|wp| wp.front.tests.iter().filter(|test| !results.passed(test)).map(move |test| (wp, test)));
    // A test that is still required is reported as lost.
    let unseen = unseen.filter(|(wp, test)| held_tests::tier_of(&project.verdict.history, wp, test).is_none());
    let note = |(wp, test): (&WorkPackage, &String)| {
        let message = format!("{} names `{test}`, which this run did not see pass", wp.id);
        wp.locate(Finding::note(Code::WpTest, message, test_help(project, wp, Some(run), test)), "tests")
    };
    unseen.map(note).collect()
}

pub fn test_help(project: &Project, wp: &WorkPackage, run: Option<&TierRun>, test: &str) -> String {
    // Such a name is no typo.
    if held_tests::was_closed_on(&project.verdict.history, wp, test) {
        return "the work was closed on that test before: bring it back before you close the work again".into();
    }
    let committed = project.head().text(&wp.path).and_then(|text| WorkPackage::parse(wp.id, &wp.path, text).ok());
    let is_committed = committed.is_some_and(|committed| committed.front.tests.iter().any(|own| own == test));
    match run.and_then(|run| run.resembling(test)) {
        Some(name) if is_committed => {
            format!("write that test. If you meant `{name}`, correcting the committed name needs approval")
        }
        Some(name) => format!("did you mean `{name}`? Correct it before you commit: afterwards, that is a weakening"),
        None if run.is_some_and(|run| !run.tests.is_empty()) => "write that test, or correct its name".into(),
        None => "have a step run it and write JUnit XML to $PLUMB_JUNIT, then run the gate".into(),
    }
}
