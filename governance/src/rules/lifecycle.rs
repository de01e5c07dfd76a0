//! When a work package may open and close. The commands and the gate ask the same questions.

use super::history_state::Remedy;
use super::record_state::RecordState;
use super::{Change, Verdict, reverts};
use crate::code::Code;
use crate::records::escalation::Escalation;
use crate::records::markdown::{DONE, SCOPE};
use crate::records::scalars::WpId;
use crate::records::with_id;
use crate::records::work_package::{PRINCIPAL_TAG, Status, WorkPackage};
use crate::text::list;
use plumbline_findings::Finding;
use std::rc::Rc;

pub fn judge(change: &Change<'_, '_>, verdict: &mut Verdict) {
    for wp in change.touched.iter().filter_map(|path| change.after.work_package_at(path)) {
        if super::imports::arrives(change, &wp.id.to_string()) {
            continue;
        }
        let (front, before) = (&wp.front, earlier_versions(change, wp));
        let same_status = |old: &&WorkPackage| old.front.status == front.status;
        let same_closing = |old: &&WorkPackage| {
            let (old, receipts) = (&old.front, &front.receipts);
            (old.status, &old.owes, old.receipts.len()) == (front.status, &front.owes, receipts.len())
                && old.receipts.iter().zip(receipts).all(|(old, new)| old.is_same_run(new))
        };
        if front.imported.is_some() && before.iter().all(|old| old.front.imported != front.imported) {
            let message = format!("{} is marked as imported, but was here before", wp.id);
            verdict.findings.push(wp.locate(Finding::error(Code::WpStatus, message, "restore the table"), "imported"));
        }
        let is_reverted = || before.iter().any(|old| reverts::undoes_closing(change, &change.parents[0], old));
        if !front.status.is_finished() && before.iter().any(|old| old.front.status.is_finished()) && !is_reverted() {
            let receipts = before.iter().flat_map(|old| &old.front.receipts);
            let retired = receipts.map(|receipt| (wp.identity(), receipt.content.clone()));
            Rc::make_mut(&mut verdict.history.retired_receipts).extend(retired);
        }
        match front.status {
            Status::Planned if !before.is_empty() && !before.iter().any(same_status) && !is_reverted() => {
                let message = format!("{} went back to planned", wp.id);
                let finding = Finding::error(Code::WpStatus, message, "defer it, or drop it");
                verdict.findings.push(wp.locate(finding, "status"));
            }
            Status::Open if !before.iter().any(same_status) => {
                let state = RecordState { records: change.after, history: &verdict.history };
                verdict.findings.extend(opening(state, wp, |dependency| dependency.front.status))
            }
            Status::Done | Status::Unverified if !before.iter().any(same_closing) => judge_closing(change, wp, verdict),
            _ => {}
        }
    }
}

/// The work package in each parent that has it.
fn earlier_versions<'a>(change: &Change<'a, '_>, wp: &WorkPackage) -> Vec<&'a WorkPackage> {
    let mut before = Vec::new();
    for parent in change.parents {
        let touched = parent.touched.iter().filter_map(|path| parent.records.work_package_at(path));
        let candidates = with_id(&parent.records.work_packages, wp.id).chain(touched);
        // Version 0.1 renumbered a file without changing its text.
        let was_moved = |old: &WorkPackage| {
            old.text == wp.text
                && (change.is_merge || with_id(&parent.records.work_packages, old.id).count() > 1)
                && with_id(&change.after.work_packages, old.id).all(|heir| heir.text != old.text)
        };
        let is_version = |old: &&WorkPackage| match old.front.uid {
            Some(uid) => wp.front.uid == Some(uid),
            None => {
                old.id == wp.id || was_moved(old) || change.after.version_of(old).is_some_and(|new| new.path == wp.path)
            }
        };
        before.extend(candidates.filter(is_version));
    }
    before
}

fn judge_closing(change: &Change<'_, '_>, wp: &WorkPackage, verdict: &mut Verdict) {
    let state = RecordState { records: change.after, history: &verdict.history };
    let content = change.files.content(&change.after.policy.outside_content());
    let fault = super::receipts::fault(state, wp, &content);
    let mut obstacles = closing(state, wp);
    // `close` refuses while an entry is pending. So one that arrives with its receipt was opened later, and squashed in.
    let is_new = |entry: &Escalation| change.parents.iter().all(|parent| parent.records.escalation(entry.id).is_none());
    if fault.is_none()
        && wp.front.receipts.iter().all(|receipt| receipt.checksum.is_some())
        && state.blockers(wp.id).all(is_new)
    {
        obstacles.retain(|finding| finding.code != Code::WpBlocked);
    }
    verdict.findings.extend(obstacles);
    let remedy = Remedy::Closing(wp.identity());
    match fault {
        Some(fault) => verdict.push_until(change, fault, remedy),
        None => verdict.history.remedy(|awaited| *awaited == remedy),
    }
}

/// The dependencies that are not finished, each with its status.
pub fn unfinished(state: RecordState<'_>, wp: &WorkPackage, status: impl Fn(&WorkPackage) -> Status) -> Vec<String> {
    let describe = |id: &WpId| match state.records.work_package(*id).map(&status) {
        Some(status) if status.is_finished() => None,
        Some(status) => Some(format!("{id} ({status})")),
        None => Some(format!("{id} (unknown)")),
    };
    wp.front.dependencies.iter().filter_map(describe).collect()
}

/// What stands in the way of opening, given a way to tell a dependency's status.
pub fn opening(state: RecordState<'_>, wp: &WorkPackage, status: impl Fn(&WorkPackage) -> Status) -> Vec<Finding> {
    let waiting = unfinished(state, wp, status);
    let excused = wp.front.started_early.as_ref().is_some_and(|reason| !reason.trim().is_empty());
    let early = (!waiting.is_empty() && !excused).then(|| {
        let help = format!("finish them, or record why it starts early:\nplumb wp open {} --reason TEXT", wp.id);
        wp.locate(Finding::error(Code::WpDependency, format!("{} depends on {}", wp.id, list(waiting)), help), "dep")
    });
    early.into_iter().chain(authorization(state, wp)).collect()
}

/// What stands in the way of closing, receipts aside.
pub fn closing(state: RecordState<'_>, wp: &WorkPackage) -> Vec<Finding> {
    let mut findings: Vec<Finding> = blocked(state, wp).chain(authorization(state, wp)).collect();
    let waiting = unfinished(state, wp, |dependency| state.status(dependency));
    if !waiting.is_empty() {
        let message = format!("{} cannot close before {}", wp.id, list(waiting));
        findings.push(wp.locate(Finding::error(Code::WpDependency, message, "finish the dependencies first"), "dep"));
    }
    for name in [SCOPE, DONE].into_iter().filter(|name| wp.outline().words(name).is_empty()) {
        let finding =
            Finding::error(Code::WpUnfilled, format!("{} says nothing under {name}", wp.id), "write that section");
        findings.push(finding.at(&wp.path, wp.outline().section(name).map_or(1, |section| section.line)));
    }
    findings
}

pub fn blocked<'a>(state: RecordState<'a>, wp: &'a WorkPackage) -> impl Iterator<Item = Finding> {
    state.blockers(wp.id).map(move |entry| {
        let message = format!("{} is blocked by {}, which is pending", wp.id, entry.id);
        entry.locate(
            Finding::error(Code::WpBlocked, message, super::resolutions::how_to_resolve(entry, state.history)),
            "status",
        )
    })
}

fn authorization(state: RecordState<'_>, wp: &WorkPackage) -> Option<Finding> {
    (wp.front.has_tag(PRINCIPAL_TAG) && !state.is_authorized(wp.id)).then(|| {
        let help = format!("the principal opens it with `--by NAME`; anyone else asks:\nplumb escalation open --trigger other --wp {} --authorize", wp.id);
        wp.locate(Finding::error(Code::WpPrincipal, format!("{} needs the principal", wp.id), help), "tags")
    })
}
