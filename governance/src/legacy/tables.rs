//! Finds the rows of the tables that we know: with pipes, or with tabs as a browser or a spreadsheet copies them.
//!
//! A Markdown parser would end a table at an empty line and cut off surplus cells, both without a warning.

use super::{Ledger, heading, registers, roadmap};
use crate::records::markdown::{letters, literal, plain};
use crate::text::pattern;
use std::rc::Rc;

pub struct TableRow {
    pub line: usize,
    /// As written.
    pub columns: Rc<[String]>,
    /// Markdown, one for each column.
    pub cells: Vec<String>,
    /// The headings that the table stands under, outermost first.
    pub headings: Vec<String>,
}

/// The column whose name starts with one of these, in letters alone.
pub fn column(columns: &[String], names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| columns.iter().position(|column| letters(column).starts_with(name)))
}

impl TableRow {
    /// A cell for each list of names, and every other cell that says something, after its column's name.
    pub fn pick<const N: usize>(&self, wanted: [&[&str]; N]) -> ([&str; N], Vec<String>) {
        let indices = wanted.map(|names| column(&self.columns, names));
        let others = self.columns.iter().zip(&self.cells).enumerate();
        let others = others.filter(|(index, (_, cell))| !cell.is_empty() && !indices.contains(&Some(*index)));
        let others = others.map(|(_, (name, cell))| format!("{name}: {cell}")).collect();
        (indices.map(|index| index.map_or("", |index| &self.cells[index])), others)
    }
}

pub fn read(ledger: &mut Ledger) -> Vec<TableRow> {
    let (mut rows, mut headings) = (Vec::new(), Vec::<(usize, String)>::new());
    let mut last_foreign: Option<usize> = None;
    let mut columns: Option<Rc<[String]>> = None;
    for index in 0..ledger.lines.len() {
        let line = &ledger.lines[index];
        if line.is_claimed || line.is_fenced || line.text.trim().is_empty() {
            continue;
        }
        let Some(mut cells) = split(&line.text, false).filter(|_| heading(line).is_none()) else {
            // A copied page has lost its `#`, so a short line that is no sentence counts as the lowest heading.
            let bare = pattern!(r"^\s*\P{Ll}.{0,100}[^.,;\s]\s*$").is_match(&line.text).then_some((7, &*line.text));
            if let Some((level, text)) =
                heading(line).or(bare.filter(|_| headings.iter().all(|(level, _)| *level == 7)))
            {
                let is_second_line =
                    level == 7 && index > 0 && !ledger.lines[index - 1].is_claimed && columns.is_none();
                headings.retain(|(outer, _)| *outer < level || is_second_line);
                headings.push((level, plain(text)));
                columns = columns.filter(|_| level < 7);
            }
            continue;
        };
        let is_framed = line.text.trim_start().starts_with('|');
        let names: Vec<String> = cells.iter().map(|cell| plain(cell)).collect();
        if registers::register_of(&names).is_some() || roadmap::is_header(&names) {
            columns = Some(names.into());
            ledger.claim(index..index + 1, true);
            continue;
        }
        if is_rule(&line.text) || cells.iter().all(String::is_empty) {
            ledger.claim(index..index + 1, columns.is_some());
            continue;
        }
        let starts_with_id = pattern!(r"^(?i:WP-?|[RAD])?[0-9]+[a-z]?$").is_match(&names[0]);
        if ledger.lines.get(index + 1).is_some_and(|next| is_rule(&next.text)) && !starts_with_id {
            columns = None;
            continue;
        }
        let is_row = is_framed
            || starts_with_id
            || line.text.contains('\t')
            || columns.as_ref().is_some_and(|own| own.len() == cells.len());
        let Some(columns) = columns.clone().filter(|_| is_row) else {
            if starts_with_id {
                if last_foreign.is_none_or(|last| last + 1 < index) {
                    ledger.foreign_table(index);
                }
                last_foreign = Some(index);
            }
            continue;
        };
        if cells.len() > columns.len() {
            cells = split(&line.text, true).unwrap_or_default();
        }
        if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
            let cause =
                format!("the row has {} cells for {} columns: write a pipe as `\\|`", cells.len(), columns.len());
            ledger.fault(index, cause);
            continue;
        }
        cells.resize(columns.len(), String::new());
        rows.push(TableRow {
            line: index,
            columns,
            cells,
            headings: headings.iter().map(|(_, text)| text.clone()).collect(),
        });
    }
    rows
}

fn is_rule(line: &str) -> bool {
    line.contains('|') && line.contains('-') && line.chars().all(|c| c.is_whitespace() || "|-:".contains(c))
}

/// The cells of a line, if it has several. Pipes in code spans divide cells too, unless they are `spared`.
fn split(line: &str, spared: bool) -> Option<Vec<String>> {
    let framed = line.trim().strip_prefix('|');
    if framed.is_none() && line.trim().contains('\t') {
        // Copied text has been rendered already, so its stars and underscores are no markup.
        return Some(line.split('\t').map(literal).collect());
    }
    let text = framed.unwrap_or(line.trim());
    let marks = if spared { pattern!(r"\\\||`[^`]*`|\|") } else { pattern!(r"\\\||\|") };
    let (mut cells, mut start) = (Vec::new(), 0);
    for pipe in marks.find_iter(text).filter(|mark| mark.as_str() == "|") {
        cells.push(&text[start..pipe.start()]);
        start = pipe.end();
    }
    cells.extend(Some(&text[start..]).filter(|last| !last.is_empty()));
    (cells.len() > 1 || (framed.is_some() && !cells.is_empty()))
        .then(|| cells.iter().map(|cell| cell.trim().replace("\\|", "|")).collect())
}
