//! Sources, assumptions and decisions.

use super::tables::{TableRow, column};
use super::{Found, Ledger, heading};
use crate::records::markdown::{letters, plain};
use crate::records::scalars::{Register, RowId};
use crate::text::{list_with, one_line, pattern};

pub struct Row {
    /// `None` for a decision record, whose numbers are not those of the table.
    pub id: Option<RowId>,
    /// A source that is listed, but not admissible.
    pub is_placeholder: bool,
    /// A clause such as `D12a`, which shares the row of its decision.
    pub is_clause: bool,
    /// Markdown, by the lower-case name of our column.
    pub cells: Vec<(&'static str, String)>,
}

pub fn register_of(columns: &[String]) -> Option<Register> {
    let has = |name: &str| column(columns, &[name]).is_some();
    match () {
        () if columns.iter().all(|column| letters(column) != "id") => None,
        () if has("assumption") => Some(Register::Assumptions),
        () if has("decision") => Some(Register::Decisions),
        () => has("reference").then_some(Register::Sources),
    }
}

pub fn from_table(register: Register, row: &TableRow) -> Result<Row, String> {
    let typed = row.columns.iter().zip(&row.cells).find(|(name, _)| letters(name) == "id").map(|(_, id)| plain(id));
    let typed = typed.unwrap_or_default();
    let id = typed.parse::<RowId>().ok().filter(|id| id.register == register);
    let id = id.ok_or_else(|| format!("`{typed}` is not the id of a row of {}", register.file_name()))?;
    let is_clause = typed.ends_with(|c: char| c.is_ascii_alphabetic());
    let joined = |first: &str, others: Vec<String>| {
        list_with([first.to_owned()].into_iter().chain(others).filter(|part| !part.is_empty()), "; ")
    };
    let (statement, cells) = match register {
        Register::Sources => {
            let ([_, reference, role, licence], others) = row.pick([&["id"], &["reference"], &["role"], &["licen"]]);
            (
                reference,
                vec![("reference", reference.into()), ("licence", licence.into()), ("role", joined(role, others))],
            )
        }
        Register::Assumptions => {
            let ([_, gap, choice, source, validation, status], others) = row.pick([
                &["id"],
                &["gap"],
                &["assumption"],
                &["publicsource", "source"],
                &["validation"],
                &["status"],
            ]);
            let cells = [("gap", gap), ("choice", choice), ("source", source), ("status", status)];
            let cells = cells.map(|(name, text)| (name, text.to_owned()));
            (choice, cells.into_iter().chain([("validation", joined(validation, others))]).collect())
        }
        Register::Decisions => {
            let ([_, subject, answer], others) = row.pick([&["id"], &["decision"], &["resolution"]]);
            let parts = [if is_clause { &typed } else { "" }, subject, answer];
            let decision = list_with(parts.iter().filter(|part| !part.is_empty()), ": ");
            (subject, vec![("decision", decision), ("reason", joined("", others))])
        }
    };
    if plain(statement).is_empty() {
        return Err(format!("{id} says nothing"));
    }
    let is_placeholder = register == Register::Sources
        && row.headings.iter().any(|heading| pattern!(r"(?i)^\P{L}*placeholder|\bplaceholders\b").is_match(heading));
    Ok(Row { id: Some(id), is_placeholder, is_clause, cells })
}

/// The sections headed `ADR-005 — Title`.
pub fn decision_records(ledger: &mut Ledger) -> Vec<Found<Row>> {
    let title = |index: usize| {
        let line = Some(&ledger.lines[index]).filter(|line| !line.is_fenced && !line.is_claimed)?;
        let (level, text) = heading(line).unwrap_or((7, line.text.trim()));
        let shape =
            if level < 7 { pattern!(r"(?i)^\W*ADR[- ]?[0-9]+") } else { pattern!(r"^ADR-[0-9]+ +[—–-] .*[^.]$") };
        shape.is_match(text).then_some((level, text))
    };
    let is_marked = (0..ledger.lines.len()).filter_map(title).any(|(level, _)| level < 7);
    let title = |index| title(index).filter(|(level, _)| *level < 7 || !is_marked);
    let mut found = Vec::new();
    for (start, (level, name)) in (0..ledger.lines.len()).filter_map(|index| Some((index, title(index)?))) {
        let ends = |index: &usize| {
            title(*index).is_some() || heading(&ledger.lines[*index]).is_some_and(|(other, _)| other <= level)
        };
        let end = (start + 1..ledger.lines.len()).find(ends).unwrap_or(ledger.lines.len());
        let body = ledger.lines[start + 1..end].iter().filter(|line| !line.is_claimed);
        let body = body.map(|line| heading(line).map_or(line.text.clone(), |(_, text)| format!("**{text}.**")));
        let cells = vec![("decision", name.to_owned()), ("reason", one_line(&list_with(body, " ")))];
        found.push(Found {
            lines: start..end,
            record: Row { id: None, is_placeholder: false, is_clause: false, cells },
        });
    }
    found.iter().for_each(|record| ledger.claim(record.lines.clone(), true));
    found
}
