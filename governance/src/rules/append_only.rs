//! Records that have landed may not be changed or removed. A merge has to keep those of every parent.

use super::record_state::RecordState;
use super::{Change, Parent, reverts};
use crate::code::Code;
use crate::records::escalation::{Escalation, Front};
use crate::records::logs::SEALS_FILE;
use crate::records::markdown::{FOLLOW_UPS, RESOLUTION, SECTIONS};
use crate::records::register::Row;
use crate::records::scalars::{Register, RowId, WpId};
use crate::records::with_id;
use crate::records::work_package::WorkPackage;
use crate::text::is_same_or_recoded;
use plumbline_findings::Finding;
use std::collections::HashMap;
use std::rc::Rc;

pub fn judge(change: &Change<'_, '_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for parent in change.parents {
        for path in &parent.touched {
            findings.extend(parent.records.escalation_at(path).and_then(|entry| of_entry(change, parent, entry)));
            findings.extend(parent.records.work_package_at(path).and_then(|wp| of_work_package(change, parent, wp)));
        }
        for register in Register::ALL {
            if !Rc::ptr_eq(&parent.records.registers[register as usize], &change.after.registers[register as usize]) {
                findings
                    .extend(parent.records.table(register).rows.iter().filter_map(|row| of_row(change, parent, row)));
            }
        }
        let (before, after) = (&parent.records, change.after);
        if !Rc::ptr_eq(&before.seals, &after.seals) {
            let lost = first_lost(&before.seals.entries, &after.seals.entries, |seal| seal.golden.clone());
            findings.extend(lost.map(|index| lost_line(change, SEALS_FILE, before.seals.line(index))));
        }
        if !Rc::ptr_eq(&before.runs, &after.runs) {
            for (file, runs) in before.runs.iter() {
                let kept = after.runs.get(file).map_or(&[][..], |runs| &runs.entries);
                let lost = (runs.entries != kept).then(|| first_lost(&runs.entries, kept, |run| run.started.clone()));
                findings.extend(lost.flatten().map(|_| lost_line(change, file, 1)));
            }
        }
    }
    if change.authorship.message.as_ref().is_some_and(|message| message.claims_revert()) {
        findings
            .iter_mut()
            .for_each(|finding| finding.help = "this reverts the code alone:\nplumb revert COMMIT".into());
    }
    findings
}

/// The first entry that is not where it was among those of its key. Merges may interleave different keys.
fn first_lost<T: PartialEq>(before: &[T], after: &[T], key: impl Fn(&T) -> String) -> Option<usize> {
    let mut queues: HashMap<String, Vec<&T>> = HashMap::new();
    after.iter().rev().for_each(|entry| queues.entry(key(entry)).or_default().push(entry));
    before.iter().position(|entry| queues.get_mut(&key(entry)).and_then(Vec::pop) != Some(entry))
}

fn lost_line(change: &Change<'_, '_>, file: &str, line: usize) -> Finding {
    let finding = Finding::error(
        Code::LedgerRewritten,
        "an entry that had landed was changed or removed",
        "restore it: this ledger only grows",
    );
    finding.at(change.after.policy.paths.ledger(file), line)
}

fn of_entry(change: &Change<'_, '_>, parent: &Parent<'_>, old: &Escalation) -> Option<Finding> {
    let pending = RecordState { records: &parent.records, history: &parent.history }.is_pending(old);
    let mut candidates: Vec<_> =
        change.after.all_escalations().filter(|new| new.written_as() == old.written_as()).collect();
    candidates.sort_by_key(|new| new.path != old.path);
    let differences: Vec<_> =
        candidates.iter().map(|new| difference(old, new, pending, change, parent)).collect::<Option<_>>()?;
    let help = format!("restore it, and add a dated correction:\nplumb escalation amend {} --note TEXT", old.id);
    Some(match candidates.first().zip(differences.first()) {
        Some((new, (part, line))) => {
            Finding::error(Code::LedgerRewritten, format!("{}: {part} was changed after it had landed", old.id), help)
                .at(&new.path, *line)
        }
        None => Finding::error(
            Code::LedgerRewritten,
            format!("{} was removed", old.id),
            "restore it; an entry that is no longer needed can be withdrawn",
        )
        .at(&old.path, 1),
    })
}

/// The part of `new` that does not keep what `old` said, and its line.
fn difference(
    old: &Escalation,
    new: &Escalation,
    pending: bool,
    change: &Change<'_, '_>,
    parent: &Parent<'_>,
) -> Option<(String, usize)> {
    let mut expected = Front { formerly: new.front.formerly, ..old.front.clone() };
    // An entry follows its work package to a new number.
    let work = parent.records.all_work_packages().filter(|_| old.front.wp != new.front.wp).find(|wp| old.concerns(wp));
    if let Some(moved) = work.and_then(|wp| change.after.version_of(wp)).filter(|wp| Some(wp.id) != old.front.wp) {
        (expected.wp, expected.wp_formerly) = (Some(moved.id), old.front.wp_formerly.or(old.front.wp));
    }
    // An imported entry has no measurements, and gets them when it is resolved.
    if pending && old.front.imported.is_some() && old.front.request.is_empty() && new.front.resolution.is_some() {
        expected.request = new.front.request.clone();
    }
    if pending {
        (expected.status, expected.reason, expected.resolution) =
            (new.front.status, new.front.reason.clone(), new.front.resolution.clone());
    }
    if expected != new.front {
        let line = old.text.lines().zip(new.text.lines()).position(|(old, new)| old != new);
        return Some(("the front matter".into(), line.unwrap_or(0) + 1));
    }
    let kept = |name: &&str| {
        let (old, new) = (old.outline().words(name), new.outline().words(name));
        let mut rest = new.iter();
        match *name {
            RESOLUTION if pending => true,
            // Both sides may have appended.
            _ if change.is_merge => old.iter().all(|word| rest.any(|later| later == word)),
            _ if pending || *name == FOLLOW_UPS => {
                old.len() <= new.len() && old.iter().zip(&new).all(|(old, new)| is_same_or_recoded(old, new))
            }
            _ => new == old,
        }
    };
    let name = SECTIONS.into_iter().chain([""]).find(|name| !kept(name))?;
    let part = if name.is_empty() { "the heading".into() } else { format!("the section {name}") };
    Some((part, new.outline().section(name).map_or(1, |section| section.line)))
}

fn of_row(change: &Change<'_, '_>, parent: &Parent<'_>, old: &Row) -> Option<Finding> {
    let table = change.after.table(old.id.register);
    let same_id = table.with_id(old.id);
    if same_id.iter().any(|new| old.is_kept_by(new)) {
        return None;
    }
    let has_twice = |register| parent.records.table(register).rows.windows(2).any(|pair| pair[0].id == pair[1].id);
    let is_contested = change.is_merge || Register::ALL.into_iter().any(has_twice);
    // A renumbered row leaves its number to another, and follows the records that it cites to their new numbers.
    let is_number_held = table.latest(old.id).is_some();
    let keeps = |new: &Row| old.is_kept_but_for_ids(new, |id| renumbered(change, parent, id));
    if is_contested && is_number_held && table.rows.iter().any(keeps) {
        return None;
    }
    let help = match old.id.register {
        Register::Assumptions => {
            format!("restore it, and record a revision:\nplumb assume revise {} --choice TEXT", old.id.first())
        }
        _ => "restore it, and add a row that corrects it".into(),
    };
    let finding =
        Finding::error(Code::LedgerRewritten, format!("{} was changed or removed after it had landed", old.id), help);
    Some(finding.at(change.after.table_path(old.id.register), same_id.first().unwrap_or(old).line))
}

/// The new id of a record that the change has renumbered.
fn renumbered(change: &Change<'_, '_>, parent: &Parent<'_>, id: &str) -> Option<String> {
    if let Ok(id) = id.parse::<WpId>() {
        let mut versions = with_id(&parent.records.work_packages, id).filter_map(|wp| change.after.version_of(wp));
        return versions.find(|wp| wp.id != id).map(|wp| wp.id.to_string());
    }
    let id: RowId = id.parse().ok()?;
    let (old, new) = (parent.records.table(id.register).with_id(id), change.after.table(id.register));
    let moved = old.iter().find(|old| new.with_id(id).iter().all(|row| row.summary() != old.summary()))?;
    new.rows.iter().rfind(|row| row.summary() == moved.summary()).map(|row| row.id.to_string())
}

fn of_work_package(change: &Change<'_, '_>, parent: &Parent<'_>, old: &WorkPackage) -> Option<Finding> {
    let removed = |what: &str| {
        let help = format!("restore it, and say why it is not wanted:\nplumb wp drop {} --reason TEXT", old.id);
        Some(Finding::error(Code::LedgerRewritten, format!("{} was {what}", old.id), help).at(&old.path, 1))
    };
    let is_reverted = || reverts::undoes_addition(change, parent, &old.path);
    let Some(new) = change.after.work_package(old.id) else {
        return if is_reverted() { None } else { removed("removed") };
    };
    let version = change.after.version_of(old);
    let is_contested = change.is_merge || with_id(&parent.records.work_packages, old.id).count() > 1;
    if !is_contested {
        return match version {
            _ if old.front.is_stub() => None,
            None => removed("replaced by another record, or lost its uid"),
            Some(version) if version.id != old.id => removed("given another number after it had landed"),
            Some(version) if version.front.formerly != old.front.formerly => removed("given another `formerly`"),
            Some(_) => None,
        };
    }
    // Both branches created this number, and the merge kept only the other's.
    let lost = match old.front.uid {
        Some(_) => version.is_none() && !old.front.is_stub(),
        None => {
            let mut others = change.parents.iter().filter(|other| other.id != parent.id);
            let rival = others.find(|other| other.records.work_package(old.id).is_some())?;
            change.after.all_work_packages().all(|wp| wp.front.title != old.front.title)
                && (change.lookups.fork)(parent.id, rival.id).is_some_and(|fork| !fork.has(&old.path))
        }
    };
    let lost = lost && !change.after.faults.contains_key(&old.path);
    let copy = format!("{}-other.md", old.path.trim_end_matches(".md"));
    let (source, copy) = (crate::text::quote(&format!("{}:{}", parent.id, old.path)), crate::text::quote(&copy));
    let help = format!("bring it back and give it a new number:\ngit show {source} > {copy}\nplumb renumber {copy}");
    lost.then(|| {
        Finding::error(
            Code::DuplicateId,
            format!("two branches took {}, and the merge lost `{}`", old.id, old.front.title),
            help,
        )
        .at(&new.path, 1)
    })
}
