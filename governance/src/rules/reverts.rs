//! Whether a change undoes an earlier one. The files decide, because a squash or rebase changes ids and messages.

use super::{Change, Parent, is_code};
use crate::records::message::Message;
use crate::records::work_package::WorkPackage;
use crate::repo::store::{Edit, Snapshot, Step};
use crate::text::{decode, pattern};
use git2::Oid;
use std::collections::{BTreeMap, HashSet};

/// How many commits back a reverted one is looked for.
const SEARCHED_COMMITS: usize = 5000;

/// Whether the change takes back one earlier commit, and does nothing else to the code.
pub fn is_pure(change: &Change<'_, '_>) -> bool {
    let code: Vec<&Edit> = change.code_edits().collect();
    let edits = if code.is_empty() { change.edits.clone() } else { code };
    let Some(first) = edits.first() else { return false };
    edits_of(&change.parents[0], &first.path).any(|Step { before, after, .. }| {
        edits.iter().all(|edit| {
            let (original, reverted) = (before.blob(&edit.path), after.blob(&edit.path));
            original != reverted && (edit.new == original || takes_back(before, [original, reverted], edit))
        })
    })
}

/// Whether the change takes back all the code of the commit that added the file.
pub fn undoes_addition(change: &Change<'_, '_>, parent: &Parent<'_>, path: &str) -> bool {
    let additions = || latest(parent, path, |before, _| !before.has(path));
    edits_code(change, parent) && additions().iter().any(|step| undoes(change, parent, &code_of(change, step)))
}

/// Whether the change takes back all the code with which the work package was closed.
pub fn undoes_closing(change: &Change<'_, '_>, parent: &Parent<'_>, wp: &WorkPackage) -> bool {
    edits_code(change, parent) && landings(change, parent, wp).iter().any(|made| undoes(change, parent, made))
}

/// The same, where the work package's file is also back at the version from before that commit.
pub fn restores_unfinished(change: &Change<'_, '_>, parent: &Parent<'_>, wp: &WorkPackage) -> bool {
    let closings = || {
        latest(parent, &wp.path, |before, after| {
            before.blob(&wp.path) == change.files.blob(&wp.path) && is_finished(wp, after)
        })
    };
    wp.front.status.is_finished()
        && !is_finished(wp, change.files)
        && edits_code(change, parent)
        && closings().iter().any(|step| undoes(change, parent, &code_of_work(change, parent, wp, step)))
}

/// The code of the commit that last closed the work package, and that of each merge which brought that commit in.
pub fn landings(change: &Change<'_, '_>, parent: &Parent<'_>, wp: &WorkPackage) -> Vec<Vec<Edit>> {
    let closings = latest(parent, &wp.path, |before, after| is_finished(wp, after) && !is_finished(wp, before));
    closings.iter().map(|step| code_of_work(change, parent, wp, step)).collect()
}

/// Whether all the files are tests, to judge by their paths.
pub fn are_tests(edits: &[Edit]) -> bool {
    edits.iter().all(|edit| pattern!(r"(^|[/_.-])(conftest|tests?|specs?)($|[/_.-])|Tests?\.").is_match(&edit.path))
}

fn edits_code(change: &Change<'_, '_>, parent: &Parent<'_>) -> bool {
    parent.edits.iter().any(|edit| is_code(change.after, &edit.path))
}

fn code_of(change: &Change<'_, '_>, step: &Step<'_>) -> Vec<Edit> {
    let mut made = step.after.edits_since(step.before.tree);
    made.retain(|edit| is_code(change.after, &edit.path));
    made
}

/// The code of a closing commit. If that is only tests, the work itself is in the other commits that name it.
fn code_of_work(change: &Change<'_, '_>, parent: &Parent<'_>, wp: &WorkPackage, closing: &Step<'_>) -> Vec<Edit> {
    let made = code_of(change, closing);
    if !are_tests(&made) {
        return made;
    }
    let store = parent.files.store;
    let names_work = |step: &Step<'_>| {
        let message = store.repo.find_commit(step.id).map(|commit| Message::parse(&decode(commit.message_bytes())));
        !step.is_merge && message.is_ok_and(|message| message.work_packages().contains(&wp.id))
    };
    let mut by_path: BTreeMap<String, Edit> = BTreeMap::new();
    for step in store.ancestry(parent.id).take(SEARCHED_COMMITS).filter(names_work) {
        for edit in code_of(change, &step) {
            // Commits come newest first, so the last `old` is the version from before the work.
            let old = edit.old;
            by_path.entry(edit.path.clone()).or_insert(edit).old = old;
        }
    }
    for edit in made {
        by_path.entry(edit.path.clone()).or_insert(edit);
    }
    by_path.into_values().filter(|edit| edit.old != edit.new).collect()
}

fn is_finished(wp: &WorkPackage, files: Snapshot<'_>) -> bool {
    let version = files.text(&wp.path).and_then(|text| WorkPackage::parse(wp.id, &wp.path, text).ok());
    version.is_some_and(|version| version.front.status.is_finished())
}

/// Whether the file is back at a version that it once had.
pub fn restores(change: &Change<'_, '_>, path: &str) -> bool {
    edits_of(&change.parents[0], path).any(|step| step.before.blob(path) == change.files.blob(path))
}

/// The earlier commits that edited `path`, newest first.
fn edits_of<'a>(parent: &Parent<'a>, path: &str) -> impl Iterator<Item = Step<'a>> {
    let commits = parent.files.store.ancestry(parent.id).take(SEARCHED_COMMITS);
    commits.filter(move |step| step.before.blob(path) != step.after.blob(path))
}

/// The latest edit of `path` that `is_meant`, after the merges that brought that edit in.
fn latest<'a>(parent: &Parent<'a>, path: &str, is_meant: impl Fn(Snapshot<'_>, Snapshot<'_>) -> bool) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    for step in edits_of(parent, path).filter(|step| is_meant(step.before, step.after)) {
        let is_merge = step.is_merge;
        steps.push(step);
        if !is_merge {
            break;
        }
    }
    steps
}

/// Whether all the edits in `made` are undone once the change is applied. Moving a file undoes nothing.
pub fn undoes(change: &Change<'_, '_>, parent: &Parent<'_>, made: &[Edit]) -> bool {
    let is_moved = |now: &Edit| {
        let mut added = parent.edits.iter().filter(|edit| edit.old.is_none() && edit.new == now.old);
        now.new.is_none() && added.any(|edit| made.iter().all(|own| own.path != edit.path))
    };
    let is_undone = |made: &Edit| {
        let path = &made.path;
        let mut now = Edit { path: path.clone(), old: parent.files.blob(path), new: change.files.blob(path) };
        if now.new == made.old {
            return !is_moved(&now);
        }
        if now.old == now.new && now.new != made.new && made.old.is_some() {
            // The change leaves this file alone, so its last edit may be the revert.
            now.old = edits_of(parent, path).next().and_then(|step| step.before.blob(path));
        }
        takes_back(change.files, [made.old, made.new], &now)
    };
    !made.is_empty() && made.iter().all(is_undone)
}

/// Whether `edit` is the reverse of an earlier edit between two blobs, in a file that has changed since.
fn takes_back(files: Snapshot<'_>, [original, reverted]: [Option<Oid>; 2], edit: &Edit) -> bool {
    let texts = [original, reverted, edit.old, edit.new].map(|blob| files.store.text(blob?));
    let [Some(original), Some(reverted), Some(old), Some(new)] = &texts else { return false };
    let [original, reverted, old, new] =
        [original, reverted, old, new].map(|text| text.lines().collect::<HashSet<_>>());
    old != new
        && new.difference(&old).all(|line| original.contains(line))
        && old.difference(&new).all(|line| reverted.contains(line))
        && reverted.difference(&original).all(|line| !new.contains(line))
}
