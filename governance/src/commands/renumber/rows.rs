//! Separates two rows of a register that have one id.

use super::{Move, Plan};
use crate::records::document::conflict_sides;
use crate::records::register::{Row, Table};
use crate::records::scalars::{Register, RowId};
use crate::repo::store::Snapshot;
use crate::text::{list_with, pattern};
use anyhow::Result;
use std::collections::BTreeMap;

pub fn separate(plan: &mut Plan<'_>) -> Result<()> {
    for register in Register::ALL {
        let path = plan.records.table_path(register);
        let text = &plan.records.table(register).text;
        if conflict_sides(text).is_some() {
            // Keeps the rows of both sides, and drops those of their common base.
            let markers = pattern!(r"(?ms)^(?:<{7}[^\n]*|\|{7}.*?^={7}|={7}|>{7}[^\n]*)\n");
            plan.put(&path, Some(markers.replace_all(text, "").into_owned()));
        }
        loop {
            let table = plan.records.registers[register as usize].clone();
            let Some([first, second]) = table.rows.windows(2).find(|pair| pair[0].id == pair[1].id) else { break };
            let lines = match first.is_kept_by(second) {
                true => BTreeMap::from([(second.line, None)]),
                false => move_rows(plan, &table, [first, second])?,
            };
            let text = with_lines(&table.text, lines);
            anyhow::ensure!(text != table.text, "give one of the two rows {} in {path} a free id by hand", first.id);
            plan.put(&path, Some(text));
        }
    }
    Ok(())
}

/// The text with some lines, counted from 1, replaced or removed.
pub fn with_lines(text: &str, mut lines: BTreeMap<usize, Option<String>>) -> String {
    let kept =
        text.lines().zip(1..).filter_map(|(line, number)| lines.remove(&number).unwrap_or(Some(line.to_owned())));
    list_with(kept, "\n") + "\n"
}

pub fn table_in(plan: &Plan<'_>, files: Snapshot<'_>, register: Register) -> Table {
    let path = plan.records.table_path(register);
    Table::parse(register, &path, files.text(&path).unwrap_or_default()).0
}

pub fn has_row(table: &Table, row: &Row) -> bool {
    table.with_id(row.id).iter().any(|own| own.is_kept_by(row))
}

/// The new lines of the rival that has not landed, and of the later revisions that go with it.
fn move_rows(plan: &mut Plan<'_>, table: &Table, rivals: [&Row; 2]) -> Result<BTreeMap<usize, Option<String>>> {
    let id = rivals[0].id;
    let (keeper, landed) = plan.first_landed(|files| {
        let there = table_in(plan, files, id.register);
        rivals.map(|row| has_row(&there, row))
    });
    let there = table_in(plan, landed, id.register);
    let family = || table.rows.iter().filter(|row| row.id.number == id.number);
    let is_moving = |row: &&Row| row.line == rivals[1 - keeper].line || (row.id > id && !has_row(&there, row));
    // Two first rows are two records. Two later ones are revisions of the same assumption.
    let mut next = match id.revision {
        1 => {
            let unwritten = table.rows.last().map_or(1, |row| row.id.number + 1);
            RowId { number: plan.project.next_row(id.register)?.number.max(unwritten), ..id }
        }
        _ => RowId {
            revision: family().filter(|row| !is_moving(row)).fold(0, |last, row| row.id.revision.max(last)) + 1,
            ..id
        },
    };
    let mut lines = BTreeMap::new();
    for row in family().filter(is_moving) {
        lines.insert(row.line, Some(row.source.replacen(row.cell("id"), &next.to_string(), 1)));
        plan.moves.push(Move { old: row.id.to_string(), new: next.to_string(), landed });
        next.revision += 1;
    }
    Ok(lines)
}
