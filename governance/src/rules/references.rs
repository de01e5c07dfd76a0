//! Ids are unique, the ids in records' fields exist, and dependencies form no cycle.

use crate::code::Code;
use crate::records::document::Document;
use crate::records::scalars::{Register, RowId, WpId};
use crate::records::uid::Uid;
use crate::records::work_package::WorkPackage;
use crate::records::{Kind, Records, with_id};
use crate::text::{list_with, quote};
use plumbline_findings::Finding;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

pub fn examine(records: &Records) -> Vec<Finding> {
    let mut findings = duplicates(records.all_work_packages());
    findings.extend(duplicates(records.all_escalations().map(|entry| &**entry)));
    findings.extend(records.all_work_packages().flat_map(|wp| of_work_package(records, wp)));
    findings.extend(repeated_uids(records.all_work_packages().map(|wp| (wp.front.uid, &*wp.path))));
    findings.extend(repeated_uids(records.all_escalations().map(|entry| (entry.front.uid, &*entry.path))));
    for entry in records.all_escalations() {
        if let Some(id) = entry.front.wp {
            findings.extend(misdirected(records, id, entry.front.wp_uid).map(|finding| entry.locate(finding, "wp")));
        }
        // The signature covers the old number, so only the work package that had it may follow.
        let named = entry.front.wp.and_then(|id| records.work_package(id));
        if let Some(old) = entry
            .front
            .wp_formerly
            .filter(|old| entry.front.wp_uid.is_none() && named.is_none_or(|wp| wp.written_as() != *old))
        {
            let message = format!("{} was written for {old}, and names another work package now", entry.id);
            findings.push(entry.locate(Finding::error(Code::UnknownId, message, "restore the entry"), "wp"));
        }
        findings.extend(
            entry.front.wp.filter(|id| !has_work_package(records, *id)).map(|id| entry.locate(unknown(id), "wp")),
        );
        let request = &entry.front.request;
        let passages = request.passages.iter().filter_map(|passage| super::citations::passage_source(passage));
        let ids: Vec<RowId> = request.revisions.iter().copied().chain(passages).collect();
        findings.extend(unknown_rows(records, &ids).map(|finding| entry.locate(finding, "request")));
    }
    for golden in records.all_goldens() {
        findings.extend(unknown_rows(records, &golden.spec.cites).map(|finding| golden.locate(finding, "cites", "")));
    }
    for register in Register::ALL {
        let (path, rows) = (records.table_path(register), &records.table(register).rows);
        for (index, row) in rows.iter().enumerate() {
            let earlier = (row.id.revision > 1).then(|| RowId { revision: row.id.revision - 1, ..row.id });
            let ids: Vec<RowId> = row.cites().into_iter().chain(earlier).collect();
            findings.extend(unknown_rows(records, &ids).map(|finding| finding.at(&path, row.line)));
            let wp = row.cell("wp").parse().ok().filter(|id| !has_work_package(records, *id));
            findings.extend(wp.map(|id| unknown(id).at(&path, row.line)));
            if index > 0 && rows[index - 1].id == row.id {
                findings.push(duplicate(row.id, &path).at(&path, row.line));
            }
        }
    }
    findings.extend(cycles(records).into_iter().map(|(_, finding)| finding));
    findings
}

pub fn of_work_package(records: &Records, wp: &WorkPackage) -> Vec<Finding> {
    let dependencies = wp.front.dependencies.iter().filter(|id| !has_work_package(records, **id));
    let cites = unknown_rows(records, &wp.front.cites).map(|finding| wp.locate(finding, "cites"));
    let moved = wp.front.dependencies.iter().filter_map(|id| misdirected(records, *id, wp.link_to(*id)));
    dependencies.map(unknown).chain(moved).map(|finding| wp.locate(finding, "dep")).chain(cites).collect()
}

/// A finding if a number now belongs to another work package than the one with `uid`, which it was written for.
fn misdirected(records: &Records, id: WpId, uid: Option<Uid>) -> Option<Finding> {
    let (uid, holder) = uid.zip(records.work_package(id))?;
    if holder.front.uid == Some(uid) || with_id(&records.work_packages, id).count() > 1 {
        return None;
    }
    let message = format!("{id} is not the work package that this was written for");
    Some(match records.work_package_with(uid) {
        Some(meant) => {
            Finding::error(Code::UnknownId, message, format!("that one is {} now:\nplumb renumber", meant.id))
        }
        None => Finding::error(Code::UnknownId, message, format!("restore the one whose uid is {uid}")),
    })
}

fn repeated_uids<'a>(records: impl Iterator<Item = (Option<Uid>, &'a str)>) -> Vec<Finding> {
    let (mut first, mut findings) = (BTreeMap::new(), Vec::new());
    for (uid, path) in records {
        if let Some(other) = uid.and_then(|uid| first.insert(uid, path)) {
            let help = "if it is a new record, remove the `uid` line that was copied";
            findings
                .push(Finding::error(Code::DuplicateId, format!("this file has the uid of {other}"), help).at(path, 1));
        }
    }
    findings
}

/// An unreadable work package has its own finding, and needs none wherever it is named.
pub fn has_work_package(records: &Records, id: WpId) -> bool {
    records.work_package(id).is_some()
        || records.faults.keys().any(|path| matches!(records.kind(path), Some(Kind::WorkPackage(own)) if own == id))
}

pub fn unknown(id: impl Display) -> Finding {
    Finding::error(Code::UnknownId, format!("{id} does not exist"), "correct the id, or add the record")
}

pub fn unknown_rows<'a>(records: &'a Records, ids: &'a [RowId]) -> impl Iterator<Item = Finding> {
    ids.iter().filter(|id| records.row(**id).is_none()).map(unknown)
}

fn duplicate(id: impl Display, path: &str) -> Finding {
    Finding::error(
        Code::DuplicateId,
        format!("{id} is taken twice"),
        format!("give the one that has not landed a free number:\nplumb renumber {}", quote(path)),
    )
}

fn duplicates<'a, Id: Display + PartialEq + 'a, Front: 'a>(
    records: impl Iterator<Item = &'a Document<Id, Front>>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for group in records.collect::<Vec<_>>().chunk_by_mut(|a, b| a.id == b.id) {
        // The finding goes on the file with the longer name.
        group.sort_by_key(|record| record.path.len());
        findings.extend(group[1..].iter().map(|record| duplicate(&record.id, &record.path).at(&record.path, 1)));
    }
    findings
}

/// The members of each cycle that a depth-first search closes, and its finding.
pub fn cycles(records: &Records) -> Vec<(Vec<WpId>, Finding)> {
    let all: BTreeMap<WpId, &WorkPackage> = records.all_work_packages().map(|wp| (wp.id, wp)).collect();
    let (mut findings, mut seen, mut on_path) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for &start in all.values() {
        let mut path = Vec::new();
        let mut next = Some(start);
        loop {
            if let Some(wp) = next.take().filter(|wp| seen.insert(wp.id)) {
                on_path.insert(wp.id);
                path.push((wp, wp.front.dependencies.iter()));
            }
            let Some((wp, dependencies)) = path.last_mut() else { break };
            let wp = *wp;
            match dependencies.next() {
                Some(id) if on_path.contains(id) => {
                    let cycle: Vec<WpId> =
                        path.iter().map(|(wp, _)| wp.id).skip_while(|member| member != id).chain([*id]).collect();
                    let message = format!("dependencies form a cycle: {}", list_with(&cycle, " -> "));
                    findings
                        .push((cycle, wp.locate(Finding::error(Code::WpCycle, message, "remove one of them"), "dep")));
                }
                Some(id) => next = all.get(id).copied(),
                None => {
                    on_path.remove(&wp.id);
                    path.pop();
                }
            }
        }
    }
    findings
}
