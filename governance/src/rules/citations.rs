//! Links and section references resolve, as of the change that wrote them.

use super::Change;
use super::history_state::HistoryState;
use super::record_state::RecordState;
use crate::code::Code;
use crate::records::escalation::Escalation;
use crate::records::markdown::{Citation, FOLLOW_UPS, Outline, Part};
use crate::records::scalars::{Register, RowId};
use crate::records::work_package::Status;
use crate::records::{Kind, Records};
use crate::repo::store::Snapshot;
use crate::text::{file_name, line_of, list, mentions, pattern};
use plumbline_findings::Finding;
use std::collections::BTreeSet;
use std::rc::Rc;

/// Notes which of the citations that a change writes do not resolve in its own tree.
pub fn record(change: &Change<'_, '_>, history: &mut HistoryState) {
    for path in &change.touched {
        for owner in owners(change, path) {
            let Some((_, citations)) = cited_by(change.after, &owner).filter(|(_, citations)| !citations.is_empty())
            else {
                continue;
            };
            let earlier = change.parents.iter().filter_map(|parent| cited_by(&parent.records, &owner));
            let earlier: BTreeSet<String> =
                earlier.flat_map(|(_, citations)| citations).map(|citation| citation.to_string()).collect();
            for citation in citations.iter().filter(|citation| !earlier.contains(&citation.to_string())) {
                if super::imports::arrives(change, &owner) {
                    Rc::make_mut(&mut history.inherited_citations).insert((owner.clone(), citation.to_string()));
                } else if resolve(change.files, path, citation).is_err() {
                    Rc::make_mut(&mut history.broken_citations).insert((owner.clone(), citation.to_string()));
                }
            }
        }
    }
}

/// The ids of the records in a file that the change has written.
fn owners(change: &Change<'_, '_>, path: &str) -> Vec<String> {
    match change.after.kind(path) {
        Some(Kind::WorkPackage(id)) => vec![id.to_string()],
        Some(Kind::Escalation(id)) => vec![id.to_string()],
        Some(Kind::Register(register)) => {
            let rows = change.after.table(register).rows.iter();
            let written = rows.filter(|row| {
                change
                    .parents
                    .iter()
                    .all(|parent| parent.records.row(row.id).is_none_or(|old| old.source != row.source))
            });
            written.map(|row| row.id.to_string()).collect()
        }
        _ => Vec::new(),
    }
}

/// The file of the record with this id, and what the record cites.
fn cited_by(records: &Records, owner: &str) -> Option<(String, Vec<Citation>)> {
    if let Ok(id) = owner.parse() {
        records.work_package(id).map(|wp| (wp.path.clone(), wp.outline().citations.clone()))
    } else if let Ok(id) = owner.parse() {
        records.escalation(id).map(|entry| (entry.path.clone(), of_entry(entry)))
    } else {
        let id: RowId = owner.parse().ok()?;
        records.row(id).map(|row| (records.table_path(id.register), row.citations()))
    }
}

fn of_entry(entry: &Escalation) -> Vec<Citation> {
    let passages = entry.front.request.passages.iter().filter_map(|text| passage(text, line_of(&entry.text, text)));
    passages.chain(entry.outline().citations.iter().cloned()).collect()
}

/// The source that a passage such as "R2 eq. 4" is in.
pub fn passage_source(text: &str) -> Option<RowId> {
    text.split([' ', ',']).next()?.parse().ok()
}

/// The citation that a passage such as "SPEC.md sec. 2" or "SPEC.md#loss" makes.
pub fn passage(text: &str, line: usize) -> Option<Citation> {
    let section = Outline::parse(text, line).citations.pop();
    passage_source(text)
        .is_none()
        .then(|| section.or_else(|| Some(Citation { is_link: false, ..Citation::of_link(text.trim(), line)? })))?
}

pub fn examine(state: RecordState<'_>, files: Snapshot<'_>) -> Vec<Finding> {
    let records = state.records;
    let mut findings = Vec::new();
    let report = |path: &str, citation: &Citation, cause: String, help: String| {
        Finding::error(Code::Citation, format!("`{citation}` does not resolve: {cause}"), help).at(path, citation.line)
    };
    for (owner, broken) in state.history.broken_citations.iter() {
        let Some((path, citations)) = cited_by(records, owner) else { continue };
        let Some(citation) = citations.iter().find(|citation| citation.to_string() == *broken) else { continue };
        let today = resolve(files, &path, citation);
        if let Some(entry) = owner.parse().ok().and_then(|id| records.escalation(id)) {
            let help = format!(
                "say what was meant, naming the file or the section:\nplumb escalation amend {owner} --note TEXT"
            );
            let cause = today.err().unwrap_or("it did not when the entry was written".into());
            findings.extend((!is_amended(entry, citation)).then(|| report(&path, citation, cause, help)));
        } else if let Err(cause) = today
            && !owner.parse().is_ok_and(|id| is_corrected(records, id))
        {
            findings.push(report(
                &path,
                citation,
                cause,
                "correct it; a row that has landed is corrected by a later one that names it".into(),
            ));
        }
    }
    // The citations of unfinished work also have to resolve today.
    for wp in
        records.all_work_packages().filter(|wp| !wp.front.status.is_finished() && wp.front.status != Status::Dropped)
    {
        for citation in &wp.outline().citations {
            let key = (wp.id.to_string(), citation.to_string());
            if !state.history.broken_citations.contains(&key) && !state.history.inherited_citations.contains(&key) {
                findings.extend(
                    resolve(files, &wp.path, citation)
                        .err()
                        .map(|cause| report(&wp.path, citation, cause, "correct it".into())),
                );
            }
        }
    }
    findings
}

/// Whether a later dated amendment speaks of the citation's file or section.
fn is_amended(entry: &Escalation, citation: &Citation) -> bool {
    let about = |text: &str| {
        mentions(text, file_name(&citation.file))
            || matches!(&citation.part, Part::Section(part) | Part::Anchor(part) if mentions(text, part))
    };
    let amendments = entry.amendments();
    // Only an amendment that comes after the broken citation can repair it.
    let first_written = amendments
        .iter()
        .position(|text| Outline::parse(text, 1).citations.iter().any(|own| own.to_string() == citation.to_string()));
    let in_follow_ups = entry.outline().section(FOLLOW_UPS).is_some_and(|section| citation.line >= section.line);
    let later = if in_follow_ups { first_written.map_or(0, |index| index + 1) } else { 0 };
    amendments[later..].iter().any(|text| about(text))
}

fn is_corrected(records: &Records, id: RowId) -> bool {
    let mut later = records.table(id.register).rows.iter().filter(|row| row.id > id);
    later.any(|row| {
        (id.register == Register::Assumptions && row.id.first() == id.first()) || mentions(&row.source, &id.to_string())
    })
}

/// Fails with the cause if a citation in the file `from` does not resolve.
pub fn resolve(files: Snapshot<'_>, from: &str, citation: &Citation) -> Result<(), String> {
    let path = locate(files, from, citation).ok_or("there is no such file")?;
    let headings = || Outline::parse(&files.text(&path).unwrap_or_default(), 1).headings;
    match &citation.part {
        Part::Section(number) => {
            let numbered = pattern!(r"^(?i)[^\p{L}0-9]*(?:section |sec\.? )?([0-9]+(?:\.[0-9]+)*)");
            let numbers: Vec<String> =
                headings().iter().filter_map(|heading| Some(numbered.captures(heading)?[1].to_owned())).collect();
            if numbers.contains(number) {
                return Ok(());
            }
            Err(if numbers.is_empty() {
                format!("{path} has no numbered sections")
            } else {
                format!("the sections of {path} are {}", list(numbers))
            })
        }
        Part::Anchor(anchor) if path.ends_with(".md") && !pattern!(r"^(L[0-9]+(-L[0-9]+)?)?$").is_match(anchor) => {
            let wanted = anchor.to_lowercase();
            // A forge numbers the anchors of headings that repeat.
            let repeated = pattern!(r"-[0-9]+$").replace(&wanted, "");
            let found = headings().iter().map(|heading| slug(heading)).any(|slug| slug == wanted || slug == repeated);
            let declared = || files.text(&path).is_some_and(|text| text.contains(&format!("=\"{anchor}\"")));
            if found || declared() { Ok(()) } else { Err(format!("{path} has no such heading")) }
        }
        _ => Ok(()),
    }
}

/// A link is relative to its file. Prose may also give a path from the root, or a name that only one file has.
fn locate(files: Snapshot<'_>, from: &str, citation: &Citation) -> Option<String> {
    if citation.file.is_empty() {
        return Some(from.to_owned());
    }
    let join = |base: &str| {
        let mut parts: Vec<&str> = base.split('/').collect();
        parts.pop();
        for part in citation.file.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." { _ = parts.pop()? } else { parts.push(part) }
        }
        Some(parts.join("/")).filter(|path| files.has(path))
    };
    let linked = join(if citation.file.starts_with('/') { "" } else { from });
    let in_prose = !citation.is_link;
    linked.or_else(|| in_prose.then(|| join(""))?).or_else(|| {
        let named: Vec<_> =
            in_prose.then(|| files.files())?.into_iter().filter(|(path, _)| file_name(path) == citation.file).collect();
        <[_; 1]>::try_from(named).ok().map(|[(path, _)]| path)
    })
}

/// The anchor that forges give a heading.
fn slug(heading: &str) -> String {
    heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}
