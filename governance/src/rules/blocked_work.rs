//! No code may land under a work package that is blocked, set aside, or waiting for the principal.

use super::history_state::Remedy;
use super::record_state::RecordState;
use super::{Change, Verdict};
use crate::code::Code;
use crate::records::scalars::WpId;
use crate::records::work_package::{PRINCIPAL_TAG, Status, WorkPackage};
use plumbline_findings::Finding;

pub fn judge(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let now = RecordState { records: change.after, history: &verdict.history };
    let may_go_on = |identity: &String| {
        change.after.all_work_packages().any(|wp| wp.identity() == *identity && obstacle(now, wp).is_none())
    };
    let awaited = verdict.history.awaited.iter().map(|(_, remedy)| remedy);
    let unblocked: Vec<Remedy> =
        awaited.filter(|remedy| matches!(remedy, Remedy::Unblocking(wp) if may_go_on(wp))).cloned().collect();

    let mut found = Vec::new();
    if let Some(code) = change.code_edits().next() {
        for work in &change.authorship.work {
            // A squash message names several, and its code may belong to any of them.
            let stalled: Option<Vec<_>> = work.iter().map(|id| stalled(change, now, *id)).collect();
            for (wp, (cause, help)) in stalled.unwrap_or_default() {
                let message = format!("{} was changed under {}, which {cause}", code.path, wp.id);
                found.push((wp.locate(Finding::error(Code::WpBlocked, message, help), "status"), wp.identity()));
            }
        }
    }
    verdict.history.remedy(|remedy| unblocked.contains(remedy));
    for (finding, identity) in found {
        if verdict.history.strict {
            verdict.push_until(change, finding, Remedy::Unblocking(identity));
        } else {
            verdict.findings.push(super::as_advice(finding));
        }
    }
}

/// The work package and its obstacle, if it had one both before and after the change. The change that opens an
/// entry may thus bring the code that led to it.
fn stalled<'a>(change: &Change<'a, '_>, now: RecordState<'a>, id: WpId) -> Option<(&'a WorkPackage, (String, String))> {
    let parent = &change.parents[0];
    let wp = change.after.work_package(id)?;
    let old = parent.records.version_of(wp)?;
    obstacle(RecordState { records: &parent.records, history: &parent.history }, old)?;
    // A message from before a renumbering still gives the old number.
    let mut arriving = change.touched.iter().filter_map(|path| change.after.work_package_at(path));
    let means_another = arriving.any(|other| other.front.formerly == Some(id));
    Some((wp, obstacle(now, wp).filter(|_| !means_another)?))
}

/// Why work cannot go on, as the end of a sentence, and what to do.
fn obstacle(state: RecordState<'_>, wp: &WorkPackage) -> Option<(String, String)> {
    if let Some(entry) = state.blockers(wp.id).next() {
        return Some((format!("{} blocks", entry.id), super::resolutions::how_to_resolve(entry, state.history)));
    }
    let reopen = format!("name another work package, or open this one:\nplumb wp open {}", wp.id);
    match wp.front.status {
        Status::Blocked | Status::Deferred | Status::Dropped => Some((format!("is {}", wp.front.status), reopen)),
        Status::Planned if wp.front.has_tag(PRINCIPAL_TAG) && !state.is_authorized(wp.id) => {
            Some(("needs the principal".into(), reopen))
        }
        _ => None,
    }
}
