//! Separates two work packages, or two escalations, that have one number.

use super::{Move, Plan};
use crate::output::refusal;
use crate::records::Kind;
use crate::records::document::{Document, conflict_sides};
use crate::records::scalars::{EntryId, WpId};
use crate::records::uid::Uid;
use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeSet;
use std::path::Path;

/// The fields of either kind that tell one record from another.
#[derive(Deserialize)]
struct Identity {
    title: String,
    uid: Option<Uid>,
    formerly: Option<toml::Value>,
}

type Version = Document<(), Identity>;

fn parse(path: &str, text: String) -> Result<Version> {
    Version::parse((), path, text).map_err(refusal)
}

fn is_same(a: &Version, b: &Version) -> bool {
    a.front.uid == b.front.uid && (a.front.uid.is_some() || a.front.title == b.front.title)
}

pub fn separate(plan: &mut Plan<'_>) -> Result<()> {
    let (project, records) = (plan.project, &plan.project.records);
    for path in records.faults.keys() {
        let is_document = matches!(records.kind(path), Some(Kind::WorkPackage(_) | Kind::Escalation(_)));
        if let Some(rivals) = is_document.then(|| rivals_in_conflict(plan, path)).transpose()?.flatten() {
            move_one(plan, rivals)?;
        }
    }
    let work_packages = records.work_packages.keys().map(|(id, path)| (id.to_string(), &**path));
    let mut all: Vec<_> =
        work_packages.chain(records.escalations.keys().map(|(id, path)| (id.to_string(), &**path))).collect();
    all.retain(|(_, path)| !records.faults.contains_key(*path));
    for group in all.chunk_by_mut(|a, b| a.0 == b.0) {
        group.sort_by_key(|(_, path)| path.len());
        for (_, path) in &group[1..] {
            let text = |path: &str| {
                plan.files.get(path).cloned().unwrap_or_else(|| project.files().text(path)).unwrap_or_default()
            };
            let rivals = [parse(group[0].1, text(group[0].1))?, parse(path, text(path))?];
            move_one(plan, rivals)?;
        }
    }
    Ok(())
}

/// The two sides of a conflict, ours first, unless they are versions of one record.
fn rivals_in_conflict(plan: &Plan<'_>, path: &str) -> Result<Option<[Version; 2]>> {
    let Some(marked) = plan.project.files().text(path).as_deref().and_then(conflict_sides) else { return Ok(None) };
    // Between the markers, git has already merged the lines that it could. The index has each side whole.
    let [base, ours, theirs] = [1, 2, 3].map(|number| stage(plan, path, number));
    let [ours, theirs] = ours.zip(theirs).map_or(marked, Into::into).map(|text| parse(path, text));
    let (ours, theirs) = (ours?, theirs?);
    let is_one_record = match (ours.front.uid, theirs.front.uid) {
        (None, None) => base.is_some() && moved_earlier(plan, &theirs).is_none(),
        (a, b) => a == b,
    };
    Ok((!is_one_record).then_some([ours, theirs]))
}

/// The id and path that a record was given at an earlier commit of this rebase.
fn moved_earlier(plan: &Plan<'_>, version: &Version) -> Option<(String, String)> {
    let records = &plan.project.records;
    let work_packages = records
        .all_work_packages()
        .filter(|wp| wp.front.formerly.is_some())
        .map(|wp| (wp.id.to_string(), &wp.path, &wp.text));
    let entries = records
        .all_escalations()
        .filter(|entry| entry.front.formerly.is_some())
        .map(|entry| (entry.id.to_string(), &entry.path, &entry.text));
    let mut moved = work_packages.chain(entries).filter(|(_, path, _)| **path != version.path);
    let (id, path, _) =
        moved.find(|(_, path, text)| parse(path, (*text).clone()).is_ok_and(|other| is_same(&other, version)))?;
    Some((id, path.clone()))
}

/// The ids that were corrected in the file at `path` earlier in this rebase, where `version` has not changed them.
fn corrected_earlier(plan: &Plan<'_>, version: &Version, path: &str) -> serde_json::Value {
    let front = |text: Option<String>| Some(Document::<(), toml::Table>::parse((), path, text?).ok()?.front);
    let fronts = [stage(plan, &version.path, 1), Some(version.text.clone()), plan.project.files().text(path)];
    let [base, theirs, corrected] = fronts.map(|text| front(text).unwrap_or_default());
    let keys = ["dependencies", "links", "cites", "wp", "wp_formerly"]
        .into_iter()
        .filter(|key| base.get(*key) == theirs.get(*key));
    keys.map(|key| (key, json!(corrected.get(key)))).collect()
}

/// One side of a conflict in git's index: 1 is the common base, 2 ours and 3 theirs.
fn stage(plan: &Plan<'_>, path: &str, number: i32) -> Option<String> {
    let store = &plan.project.store;
    store.text(store.repo.index().ok()?.get_path(Path::new(&format!("{}{path}", store.prefix)), number)?.id)
}

fn move_one(plan: &mut Plan<'_>, rivals: [Version; 2]) -> Result<()> {
    let are_alike = is_same(&rivals[0], &rivals[1]);
    let paths = BTreeSet::from([&*rivals[0].path, &*rivals[1].path]);
    let (keeper, landed) = plan.first_landed(|files| {
        let texts: Vec<String> = paths.iter().filter_map(|path| files.text(path)).collect();
        let matches = |rival: &Version, text: &String| match are_alike {
            true => *text == rival.text,
            false => parse("", text.clone()).is_ok_and(|version| is_same(&version, rival)),
        };
        rivals.each_ref().map(|rival| texts.iter().any(|text| conflict_sides(text).is_some() || matches(rival, text)))
    });
    let (stays, moves) = (&rivals[keeper], &rivals[1 - keeper]);
    let (old, fresh) = match plan.records.kind(&moves.path) {
        Some(Kind::WorkPackage(id)) => {
            let unwritten = plan.records.all_work_packages().map(|wp| wp.id.number + 1);
            let new = WpId { number: unwritten.fold(plan.project.next_work_package()?.number, u32::max), suffix: None };
            (id.to_string(), (new.to_string(), plan.records.work_package_path(new)))
        }
        Some(Kind::Escalation(id)) => {
            let unwritten = plan.records.all_escalations().map(|entry| entry.id.0 + 1);
            let new = EntryId(unwritten.fold(plan.project.next_escalation()?.0, u32::max));
            (id.to_string(), (new.to_string(), plan.records.escalation_path(new)))
        }
        _ => return Ok(()),
    };
    let earlier = moved_earlier(plan, moves);
    let mut fields = earlier.as_ref().map_or(json!({}), |(_, path)| corrected_earlier(plan, moves, path));
    let (new, new_path) = earlier.unwrap_or(fresh);
    // Signatures, seals and approvals go on naming the number under which it was written.
    fields["formerly"] = json!(moves.front.formerly.is_none().then_some(&old));
    let moved = moves.with_front(&fields, &[])?;
    // The record that stays takes the plainer of the two file names.
    plan.put(&rivals[1].path, None);
    plan.put(&rivals[0].path, Some(stays.text.clone()));
    plan.put(&new_path, Some(moved));
    plan.moves.push(Move { old, new, landed });
    Ok(())
}
