//! `renumber`: after two branches took one number, keeps both records.

use crate::code::Code;
use crate::output::{Report, refusal};
use crate::project::Project;
use crate::records::document::conflict_sides;
use crate::records::register::Table;
use crate::records::scalars::{Register, RowId};
use crate::records::{Kind, with_id};
use crate::text::{list, list_with};
use anyhow::{Context, Result};
use plumbline_findings::Finding;
use serde_json::json;

#[derive(clap::Args)]
pub struct Renumber {
    /// The file that the gate names, from the repository's root. It may still hold conflict markers
    path: String,
}

impl Renumber {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        let (records, path) = (&project.records, self.path.trim_start_matches("./"));
        let text = project.files().text(path).with_context(|| format!("there is no file {path}"))?;
        let sides = conflict_sides(&text);
        let conflicted = sides.is_some();
        let (stays, moves) = sides.map_or((None, text.clone()), |[ours, theirs]| (Some(ours), theirs));
        let (files, renamed) = match records.kind(path) {
            Some(Kind::WorkPackage(id)) if conflicted || with_id(&records.work_packages, id).count() > 1 => {
                let (new_id, new_path) = records.next_work_package();
                (vec![(path.to_owned(), stays), (new_path, Some(moves))], vec![format!("{id} is now {new_id}")])
            }
            Some(Kind::Escalation(id)) if conflicted || with_id(&records.escalations, id).count() > 1 => {
                let (new_id, new_path) = records.next_escalation();
                let entry =
                    crate::records::document::Document::<_, crate::records::escalation::Front>::parse(id, path, moves)
                        .map_err(refusal)?;
                // Its signature and seals name the old id.
                let moved = entry.with_front(&json!({ "formerly": entry.front.formerly.unwrap_or(id) }), &[])?;
                (vec![(path.to_owned(), stays), (new_path, Some(moved))], vec![format!("{id} is now {new_id}")])
            }
            Some(Kind::Register(register)) => {
                let (text, renamed) = renumber_rows(register, path, both_sides(&text));
                (vec![(path.to_owned(), Some(text))], renamed)
            }
            _ => Default::default(),
        };
        if renamed.is_empty() && (files.is_empty() || !conflicted) {
            return Err(refusal(
                Finding::error(Code::DuplicateId, "no number in this file is taken twice", "a record keeps its number")
                    .in_file(path),
            ));
        }
        project.write_unchecked(files)?;
        let text = format!(
            "Kept both. The second {}.\nCorrect what names the old number and means the new one, and `git add` the files.",
            list(&renamed)
        );
        Ok(Report::new(text, json!({ "renumbered": renamed })))
    }
}

/// A table with the rows of both sides of each conflict, and none of their common base.
fn both_sides(text: &str) -> String {
    let markers = crate::text::pattern!(r"(?ms)^(?:<{7}[^\n]*|\|{7}.*?^={7}|={7}|>{7}[^\n]*)\n");
    if conflict_sides(text).is_some() { markers.replace_all(text, "").into_owned() } else { text.to_owned() }
}

/// Gives each later row of a repeated id the next free number, or the next free revision.
fn renumber_rows(register: Register, path: &str, mut text: String) -> (String, Vec<String>) {
    let mut renamed = Vec::new();
    loop {
        let (table, _) = Table::parse(register, path, text);
        let Some([_, row]) = table.rows.windows(2).find(|pair| pair[0].id == pair[1].id) else {
            return (table.text, renamed);
        };
        let newest = table.latest(row.id).map_or(row.id, |newest| newest.id);
        let id = if row.id.revision > 1 {
            RowId { revision: newest.revision + 1, ..newest }
        } else {
            table.next_id(register)
        };
        let line = |(line, number): (&str, usize)| {
            if number == row.line { line.replacen(row.cell("id"), &id.to_string(), 1) } else { line.to_owned() }
        };
        text = list_with(table.text.lines().zip(1..).map(line), "\n") + "\n";
        if text == table.text {
            return (text, renamed);
        }
        renamed.push(format!("{} is now {id}", row.id));
    }
}
