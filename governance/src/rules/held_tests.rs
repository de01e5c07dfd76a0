//! Opening finished work again does not release the tests on which it was closed. Only reverting its code does.

use super::history_state::HistoryState;
use super::{Change, Parent, Verdict, receipts, reverts, test_names};
use crate::code::Code;
use crate::records::work_package::{Status, WorkPackage};
use crate::repo::store::Edit;
use crate::text::list;
use git2::Oid;
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::rc::Rc;

/// A path, and its blob before and after an edit.
type StoredEdit = (String, Option<String>, Option<String>);

/// The tests of a work package that was finished once.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hold {
    /// The work package's identity.
    work: String,
    /// The last commit in which it was finished.
    finished_in: String,
    /// Each test, and the tier that has to report it.
    tests: BTreeMap<String, String>,
    /// The work's code, as each commit or merge that landed it has it. Undoing any one of them ends the hold.
    landings: Vec<Vec<StoredEdit>>,
}

impl Hold {
    fn key(&self) -> (String, String) {
        (self.work.clone(), self.finished_in.clone())
    }

    fn is_released(&self, history: &HistoryState) -> bool {
        history.released_holds.contains(&self.key())
    }
}

fn holds_of<'a>(history: &'a HistoryState, wp: &WorkPackage) -> impl Iterator<Item = &'a Hold> + use<'a> {
    let identity = wp.identity();
    history.holds.iter().filter(move |hold| hold.work == identity)
}

/// The tier that still has to report a named test of unfinished work. Setting such work aside needs approval.
pub fn tier_of<'a>(history: &'a HistoryState, wp: &WorkPackage, test: &str) -> Option<&'a str> {
    if matches!(wp.front.status, Status::Dropped | Status::Deferred) {
        return None;
    }
    let mut in_force = holds_of(history, wp).filter(|hold| !hold.is_released(history));
    in_force.find_map(|hold| hold.tests.get(test)).map(String::as_str)
}

/// Whether the work was closed on this test before it was opened again, reverted or not.
pub fn was_closed_on(history: &HistoryState, wp: &WorkPackage, test: &str) -> bool {
    holds_of(history, wp).any(|hold| hold.tests.contains_key(test))
}

pub fn judge(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let mut removed = Vec::new();
    for parent in change.parents {
        for old in change.touched.iter().filter_map(|path| parent.records.work_package_at(path)) {
            let new = change.after.version_of(old);
            if old.front.status.is_finished() && new.is_none_or(|new| !new.front.status.is_finished()) {
                hold(change, parent, old, &mut verdict.history);
            }
            match new {
                Some(new) => follow_renames(change, parent, [old, new], &mut verdict.history),
                None => removed.push((parent, old)),
            }
        }
    }
    release(change, verdict);
    for (parent, old) in removed {
        let is_held = old.front.tests.iter().any(|test| tier_of(&verdict.history, old, test).is_some());
        // Any other removal is reported as a rewritten ledger.
        if is_held && verdict.history.strict && reverts::undoes_addition(change, parent, &old.path) {
            let message = format!("{} was closed on named tests, and is removed while its code stays", old.id);
            let finding = Finding::error(Code::LedgerRewritten, message, "restore it, or revert all of its code");
            verdict.findings.push(finding.at(&old.path, 1));
        }
    }
}

fn hold(change: &Change<'_, '_>, parent: &Parent<'_>, wp: &WorkPackage, history: &mut HistoryState) {
    let with_tier = |test: &String| Some((test.clone(), receipts::tier_of(wp, test)?.to_owned()));
    let tests: BTreeMap<_, _> = wp.front.tests.iter().filter_map(with_tier).collect();
    if tests.is_empty() {
        return;
    }
    let name = |blob: Option<Oid>| blob.map(|blob| blob.to_string());
    let store = |edits: Vec<Edit>| edits.into_iter().map(|edit| (edit.path, name(edit.old), name(edit.new))).collect();
    let landings = reverts::landings(change, parent, wp).into_iter().map(store).collect();
    let hold = Hold { work: wp.identity(), finished_in: parent.id.to_string(), tests, landings };
    Rc::make_mut(&mut history.holds).insert(hold);
}

fn follow_renames<'store>(
    change: &Change<'_, 'store>,
    parent: &Parent<'store>,
    [old, new]: [&WorkPackage; 2],
    history: &mut HistoryState,
) {
    let (before, after) = ((&parent.records, parent.files), (change.after, change.files));
    let mut renamed = Vec::new();
    for hold in holds_of(history, old) {
        for (test, tier) in hold.tests.iter().filter(|(test, _)| !new.front.tests.contains(test)) {
            let added = new.front.tests.iter().filter(|name| !old.front.tests.contains(name));
            for name in added.filter(|name| test_names::is_renamed(test, before, name, after)) {
                renamed.push(Hold { tests: [(name.clone(), tier.clone())].into(), ..hold.clone() });
            }
        }
    }
    if !renamed.is_empty() {
        Rc::make_mut(&mut history.holds).extend(renamed);
    }
}

/// Ends each hold whose code is now undone, and tells the reviewer so.
fn release(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let parent = &change.parents[0];
    let blob = |name: &Option<String>| name.as_ref().and_then(|name| name.parse::<Oid>().ok());
    for hold in verdict.history.holds.clone().iter() {
        // The code may have been reverted before the work was opened again.
        let is_new = change.parents.iter().all(|parent| !parent.history.holds.contains(hold));
        let is_edited = |(path, ..): &StoredEdit| change.edits.iter().any(|edit| edit.path == *path);
        if hold.is_released(&verdict.history) || !(is_new || hold.landings.iter().flatten().any(is_edited)) {
            continue;
        }
        let load = |(path, old, new): &StoredEdit| Edit { path: path.clone(), old: blob(old), new: blob(new) };
        let mut landings = hold.landings.iter().map(|edits| edits.iter().map(load).collect::<Vec<_>>());
        let Some(undone) = landings.find(|edits| reverts::undoes(change, parent, edits)) else { continue };
        Rc::make_mut(&mut verdict.history.released_holds).insert(hold.key());

        let mut known = change.parents.iter().flat_map(|parent| parent.records.all_work_packages());
        let Some(wp) = known.find(|wp| wp.identity() == hold.work) else { continue };
        let tests = list(hold.tests.keys().map(|test| format!("`{test}`")));
        let message = format!("this counts as a revert of {}, so the gate no longer requires {tests}", wp.id);
        let help = match reverts::are_tests(&undone) {
            true => "the work added only tests, so what they checked is still there: check that this is meant",
            false => "check that the work is meant to be undone",
        };
        verdict.findings.push(Finding::note(Code::Review, message, help).in_file(&wp.path));
    }
}
