//! Writes imported sources, assumptions and decisions, as one more table in each register.

use super::account::Placement;
use super::{Plan, Sourced};
use crate::legacy::prose::cell;
use crate::legacy::registers::Row;
use crate::records::imported::COLUMN;
use crate::records::register::Table;
use crate::records::scalars::{Register, RowId};
use crate::text::{list, list_with, pattern};
use anyhow::Result;
use std::collections::BTreeSet;

/// It has no column `ID`, so no rule takes its rows for sources.
const PLACEHOLDERS: &str =
    "Listed, but not admissible:\n\n| Placeholder | Reference | Licence | Role |\n|---|---|---|---|";

pub fn add(plan: &mut Plan<'_>, rows: Vec<Sourced<Row>>) -> Result<()> {
    let records = &plan.project.records;
    let mut by_register: [Vec<Sourced<Row>>; 3] = Default::default();
    for sourced in rows {
        let (id, rows) = (sourced.1.record.id, &mut by_register[register(&sourced.1.record) as usize]);
        let is_joint = |other: &Sourced<Row>| id.is_some() && other.1.record.id == id;
        match rows.iter_mut().find(|other| is_joint(other)) {
            Some((_, first)) if first.record.is_clause || sourced.1.record.is_clause => {
                for ((_, text), (_, more)) in first.record.cells.iter_mut().zip(&sourced.1.record.cells) {
                    text.extend((!more.is_empty()).then(|| format!("; {more}")));
                }
                plan.settle(&sourced, "decisions", list(id), Placement::Imported);
            }
            Some(_) => plan.reject(&sourced, format!("{} stands in the register twice", list(id))),
            None => rows.push(sourced),
        }
    }
    let mut known: BTreeSet<RowId> =
        Register::ALL.iter().flat_map(|each| &records.table(*each).rows).map(|row| row.id).collect();
    for (register, rows) in Register::ALL.into_iter().zip(by_register) {
        let (path, table) = (records.table_path(register), records.table(register));
        let taken = rows.iter().filter_map(|(_, found)| found.record.id).map(|id| id.number + 1);
        let mut free = taken.fold(plan.project.next_row(register)?.number, u32::max)..;
        let (mut lines, mut placeholders) = (Vec::new(), Vec::new());
        for sourced in &rows {
            let (row, kind) = (&sourced.1.record, ["sources", "assumptions", "decisions"][register as usize]);
            let texts = cells(plan, sourced, &known, &path);
            let line = |id: RowId| format!("| {id} | {} |", list_with(&texts, " | "));
            if let Some(id) = row.id.filter(|_| row.is_placeholder) {
                let line = format!("| {id} | {} |", list_with(&texts[..3], " | "));
                let placement = if table.text.contains(&line) { Placement::Present } else { Placement::Imported };
                placeholders.extend((placement == Placement::Imported).then_some(line));
                plan.settle(sourced, "placeholders, which are no sources", id, placement);
                continue;
            }
            let unnumbered = RowId { register, number: 0, revision: 1 };
            let (read_back, _) = Table::parse(register, &path, format!("{}\n{}", header(register), line(unnumbered)));
            let says_the_same = |old: &&crate::records::register::Row| {
                row.id.is_none_or(|id| id == old.id) && read_back.rows.iter().any(|new| new.summary() == old.summary())
            };
            match (table.rows.iter().find(says_the_same), row.id) {
                (Some(old), _) => plan.settle(sourced, kind, old.id, Placement::Present),
                (None, Some(id)) if known.contains(&id) => {
                    plan.reject(sourced, format!("{id} is taken here by another row"))
                }
                (None, Some(id)) if id.revision > 1 && !known.contains(&RowId { revision: id.revision - 1, ..id }) => {
                    plan.reject(sourced, format!("{id} has no earlier revision above it"));
                }
                (None, id) => {
                    let id = id.unwrap_or_else(|| RowId { number: free.next().unwrap_or_default(), ..unnumbered });
                    known.insert(id);
                    lines.push(line(id));
                    plan.settle(sourced, kind, id, Placement::Imported);
                }
            }
        }
        let mut text = if table.text.trim().is_empty() { register.template() } else { table.text.clone() };
        let unchanged = text.len();
        for (head, lines) in [(PLACEHOLDERS.to_owned(), placeholders), (header(register), lines)] {
            text.extend((!lines.is_empty()).then(|| format!("\n\n{head}\n{}\n", lines.join("\n"))));
        }
        if text.len() > unchanged {
            plan.files.push((
                path,
                Some(format!("{}{}", text[..unchanged].trim_end(), text[unchanged..].replace("\n\n\n", "\n\n"))),
            ));
        }
    }
    Ok(())
}

fn register(row: &Row) -> Register {
    row.id.map_or(Register::Decisions, |id| id.register)
}

fn header(register: Register) -> String {
    format!("| {} | {COLUMN} |\n|{}", register.columns().join(" | "), "---|".repeat(register.columns().len() + 1))
}

/// The cells after the id, in the order of the header.
fn cells(plan: &mut Plan<'_>, sourced: &Sourced<Row>, known: &BTreeSet<RowId>, path: &str) -> Vec<String> {
    let row = &sourced.1.record;
    let mut cells = Vec::new();
    for column in register(row).columns()[1..].iter().map(|column| column.to_lowercase()) {
        let text = row.cells.iter().find(|(name, _)| *name == column).map_or("", |(_, text)| text);
        let text = if column == "source" { with_ids_first(plan, sourced, text, known) } else { text.to_owned() };
        cells.push(cell(&plan.moved(sourced, &text, path)));
    }
    cells.push(cell(&crate::records::markdown::literal(&plan.origin(sourced).from)));
    cells
}

/// Our Source field is ids, and then prose after a `;`. Only ids that exist may stand in the first part.
fn with_ids_first(plan: &mut Plan<'_>, sourced: &Sourced<Row>, text: &str, known: &BTreeSet<RowId>) -> String {
    let named = pattern!(r"\bR[0-9]+\b").find_iter(text).filter_map(|id| id.as_str().parse::<RowId>().ok());
    let (cited, unknown): (BTreeSet<_>, BTreeSet<_>) = named.partition(|id| known.contains(id));
    if !unknown.is_empty() {
        let message = format!("{} cites {}, which is no admissible source", list(sourced.1.record.id), list(unknown));
        plan.warn(sourced, message, "it is kept as prose; import the sources together with the assumptions");
    }
    match list(cited) {
        ids if ids == text || !pattern!(r"(?i)\b[RAD][-_ ]?[0-9]").is_match(text) => text.to_owned(),
        ids => format!("{ids}; {text}"),
    }
}
