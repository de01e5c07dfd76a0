//! When a work package may open and close. The commands and the gate ask the same questions.

use super::standing::Standing;
use super::{Change, Verdict};
use crate::code::Code;
use crate::records::markdown::{DONE, SCOPE};
use crate::records::policy::DEFAULT_TIER;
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
        let mut before: Vec<&WorkPackage> =
            change.parents.iter().flat_map(|parent| with_id(&parent.records.work_packages, wp.id)).collect();
        if before.is_empty() {
            // Renumbering moves a work package, and does not open or close it again.
            let moved = change
                .parents
                .iter()
                .flat_map(|parent| parent.touched.iter().filter_map(|path| parent.records.work_package_at(path)));
            let displaced =
                |old: &&WorkPackage| with_id(&change.after.work_packages, old.id).all(|heir| heir.text != old.text);
            let contested = |old: &&WorkPackage| {
                change.is_merge
                    || change.parents.iter().any(|parent| with_id(&parent.records.work_packages, old.id).count() > 1)
            };
            before.extend(moved.filter(|old| old.text == wp.text).filter(displaced).filter(contested));
        }
        let standing = Standing { records: change.after, lineage: &verdict.lineage };
        let front = &wp.front;
        let unmoved = |old: &&WorkPackage| old.front.status == front.status;
        if front.imported.is_some() && before.iter().all(|old| old.front.imported != front.imported) {
            let message = format!("{} is marked as imported, but was here before", wp.id);
            verdict.findings.push(wp.locate(Finding::error(Code::WpStatus, message, "restore the table"), "imported"));
        }
        match front.status {
            Status::Planned if !before.is_empty() && !before.iter().any(unmoved) => {
                let finding =
                    Finding::error(Code::WpStatus, format!("{} went back to planned", wp.id), "defer it, or drop it");
                verdict.findings.push(wp.locate(finding, "status"));
            }
            Status::Open if !before.iter().any(unmoved) => {
                verdict.findings.extend(opening(standing, wp, |dependency| dependency.front.status))
            }
            Status::Done | Status::Unverified
                if !before.iter().any(|old| {
                    unmoved(old) && old.front.receipts == front.receipts && old.front.owes == front.owes
                }) =>
            {
                let obstacles = closing(standing, wp);
                let fault = receipt_fault(standing, wp, &change.files.content(&change.after.policy.outside_content()));
                let lineage = &mut verdict.lineage;
                if fault.is_some() {
                    Rc::make_mut(&mut lineage.bad_closings).insert((wp.id, change.name()));
                } else if let redone @ [_, ..] =
                    &lineage.bad_closings.iter().filter(|(id, _)| *id == wp.id).cloned().collect::<Vec<_>>()[..]
                {
                    Rc::make_mut(&mut lineage.redone_closings).extend(redone.iter().cloned());
                }
                verdict.findings.extend(obstacles.into_iter().chain(fault));
            }
            _ => {}
        }
    }
}

/// The dependencies that are not finished, each with its status.
pub fn unfinished(standing: Standing<'_>, wp: &WorkPackage, status: impl Fn(&WorkPackage) -> Status) -> Vec<String> {
    let describe = |id: &WpId| match standing.records.work_package(*id).map(&status) {
        Some(status) if status.is_finished() => None,
        Some(status) => Some(format!("{id} ({status})")),
        None => Some(format!("{id} (unknown)")),
    };
    wp.front.dependencies.iter().filter_map(describe).collect()
}

/// What stands in the way of opening, given a way to tell a dependency's status.
pub fn opening(standing: Standing<'_>, wp: &WorkPackage, status: impl Fn(&WorkPackage) -> Status) -> Vec<Finding> {
    let waiting = unfinished(standing, wp, status);
    let excused = wp.front.started_early.as_ref().is_some_and(|reason| !reason.trim().is_empty());
    let early = (!waiting.is_empty() && !excused).then(|| {
        let help = format!("finish them, or record why it starts early:\nplumb wp open {} --reason TEXT", wp.id);
        wp.locate(Finding::error(Code::WpDependency, format!("{} depends on {}", wp.id, list(waiting)), help), "dep")
    });
    early.into_iter().chain(authorization(standing, wp)).collect()
}

/// What stands in the way of closing, receipts aside.
pub fn closing(standing: Standing<'_>, wp: &WorkPackage) -> Vec<Finding> {
    let mut findings: Vec<Finding> = blocked(standing, wp).chain(authorization(standing, wp)).collect();
    let waiting = unfinished(standing, wp, |dependency| standing.status(dependency));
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

pub fn blocked<'a>(standing: Standing<'a>, wp: &'a WorkPackage) -> impl Iterator<Item = Finding> {
    standing.blockers(wp.id).map(move |entry| {
        let message = format!("{} is blocked by {}, which is pending", wp.id, entry.id);
        entry.locate(
            Finding::error(Code::WpBlocked, message, super::resolutions::how_to_resolve(entry, standing.lineage)),
            "status",
        )
    })
}

fn authorization(standing: Standing<'_>, wp: &WorkPackage) -> Option<Finding> {
    (wp.front.has_tag(PRINCIPAL_TAG) && !standing.is_authorized(wp.id)).then(|| {
        let help = format!("the principal opens it with `--by NAME`; anyone else asks:\nplumb escalation open --trigger other --wp {} --authorize", wp.id);
        wp.locate(Finding::error(Code::WpPrincipal, format!("{} needs the principal", wp.id), help), "tags")
    })
}

/// Why the receipts of a finished work package do not vouch for `content`.
pub fn receipt_fault(standing: Standing<'_>, wp: &WorkPackage, content: &str) -> Option<Finding> {
    let front = &wp.front;
    let required = front.required_tiers(&standing.records.policy);
    let missing: Vec<&str> =
        required.into_iter().filter(|tier| front.receipts.iter().all(|receipt| receipt.tier != *tier)).collect();
    let untested: Vec<_> =
        front.tests.iter().filter(|test| front.receipts.iter().all(|receipt| !receipt.tests.contains(test))).collect();
    let cause = if front.receipts.iter().any(|receipt| receipt.content != content) {
        "its receipt was made on other content".to_owned()
    } else if missing.contains(&DEFAULT_TIER) || (front.status == Status::Done && !missing.is_empty()) {
        format!("it has no receipt for tier {}", list(missing))
    } else if front.status == Status::Unverified && (missing.is_empty() || front.owes != missing) {
        format!("`owes` must list the tiers without a receipt ({})", list(missing))
    } else if front.status == Status::Done && !untested.is_empty() {
        format!("no receipt shows that {} passed", list(untested))
    } else {
        return None;
    };
    let help = format!("run the gate on what will be committed, then:\nplumb wp close {}", wp.id);
    Some(wp.locate(
        Finding::error(Code::Receipt, format!("{} is marked {}, but {cause}", wp.id, front.status), help),
        "status",
    ))
}
