//! Whether a change undoes an earlier one. The files decide, because a squash or rebase changes ids and messages.

use super::{Change, Parent, is_code};
use crate::records::work_package::WorkPackage;
use crate::repo::store::{Edit, Snapshot, Step};
use git2::Oid;
use std::collections::HashSet;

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
    undoes_latest(change, parent, path, |before, _| !before.has(path))
}

/// Whether the change takes back all the code of the commit that closed the work package.
pub fn undoes_closing(change: &Change<'_, '_>, parent: &Parent<'_>, wp: &WorkPackage) -> bool {
    undoes_latest(change, parent, &wp.path, |before, after| is_finished(wp, after) && !is_finished(wp, before))
}

/// The same, where the work package's file is also back at the version from before that commit.
pub fn restores_unfinished(change: &Change<'_, '_>, parent: &Parent<'_>, wp: &WorkPackage) -> bool {
    wp.front.status.is_finished()
        && !is_finished(wp, change.files)
        && undoes_latest(change, parent, &wp.path, |before, after| {
            before.blob(&wp.path) == change.files.blob(&wp.path) && is_finished(wp, after)
        })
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

/// Whether the change undoes the latest edit of `path` that `is_meant`, or a merge that brought that edit in.
fn undoes_latest(
    change: &Change<'_, '_>,
    parent: &Parent<'_>,
    path: &str,
    is_meant: impl Fn(Snapshot<'_>, Snapshot<'_>) -> bool,
) -> bool {
    if !parent.edits.iter().any(|edit| is_code(change.after, &edit.path)) {
        return false;
    }
    for step in edits_of(parent, path).filter(|step| is_meant(step.before, step.after)) {
        let is_undone = undoes_code(change, parent, step.before, step.after);
        if is_undone || !step.is_merge {
            return is_undone;
        }
    }
    false
}

fn undoes_code(change: &Change<'_, '_>, parent: &Parent<'_>, before: Snapshot<'_>, after: Snapshot<'_>) -> bool {
    let mut made = after.edits_since(before.tree);
    made.retain(|edit| is_code(change.after, &edit.path));
    let is_undone = |made: &Edit| {
        let now =
            Edit { path: made.path.clone(), old: parent.files.blob(&made.path), new: change.files.blob(&made.path) };
        now.new == made.old || takes_back(before, [made.old, made.new], &now)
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
