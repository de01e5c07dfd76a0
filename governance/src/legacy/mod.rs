//! Reads the ledgers that teams keep by hand, as Markdown or as text copied from a rendered page.
//!
//! Each reader marks the lines that it understands, so that the remaining lines can be reported.

pub mod log;
pub mod prose;
pub mod registers;
pub mod roadmap;
mod tables;

use crate::code::Code;
use crate::records::markdown::letters;
use crate::text::pattern;
use plumbline_findings::Finding;
use std::ops::Range;

/// The words by which a file's name says what it holds.
const NAMES: [&str; 5] = ["escalation", "roadmap", "assumption", "provenance", "decision"];

pub struct Ledger {
    /// As it is shown to the user.
    pub path: String,
    pub lines: Vec<Line>,
    /// An error for each record that could not be read, and a warning for each table of another kind.
    pub faults: Vec<Finding>,
}

pub struct Line {
    pub text: String,
    is_fenced: bool,
    /// It is part of a record, or of a table's frame.
    pub is_claimed: bool,
}

/// A record, and the lines that it came from, counted from 0.
pub struct Found<T> {
    pub lines: Range<usize>,
    pub record: T,
}

#[derive(Default)]
pub struct Contents {
    pub work_packages: Vec<Found<roadmap::Item>>,
    pub entries: Vec<Found<log::Entry>>,
    pub rows: Vec<Found<registers::Row>>,
}

/// The kind of ledger that a file's name indicates.
pub fn named(path: &str) -> Option<&'static str> {
    let name = letters(crate::text::file_name(path));
    NAMES.into_iter().find(|kind| name.contains(kind))
}

impl Ledger {
    pub fn new(path: String, text: &str) -> Self {
        // A pager's colours come along with text that is copied from a terminal.
        let text = pattern!(r"\x1b\[[0-9;]*m").replace_all(text, "");
        // Browsers and word processors insert special spaces, special hyphens and invisible characters.
        let text =
            text.replace(['\u{a0}', '\u{202f}'], " ").replace('\u{2011}', "-").replace(['\u{200b}', '\u{c}'], "");
        let mut lines: Vec<Line> =
            text.lines().map(|text| Line { text: text.to_owned(), is_fenced: false, is_claimed: false }).collect();
        let mut opening: Option<(usize, String)> = None;
        for index in 0..lines.len() {
            let Some(fence) = pattern!(r"^\s*(```+|~~~+)([^`]*)$").captures(&lines[index].text) else { continue };
            match &opening {
                None => opening = Some((index, fence[1].to_owned())),
                // A code fence that is never closed is ignored.
                Some((start, mark)) if fence[1].starts_with(mark) && fence[2].trim().is_empty() => {
                    lines[*start..=index].iter_mut().for_each(|line| line.is_fenced = true);
                    opening = None;
                }
                Some(_) => {}
            }
        }
        Self { path, lines, faults: Vec::new() }
    }

    pub fn read(&mut self) -> Contents {
        let mut contents = Contents::default();
        if matches!(named(&self.path), None | Some("escalation")) {
            contents.entries = log::read(self);
        }
        for row in tables::read(self) {
            let lines = row.line..row.line + 1;
            let read = match registers::register_of(&row.columns) {
                Some(register) => {
                    registers::from_table(register, &row).map(|record| contents.rows.push(Found { lines, record }))
                }
                None => roadmap::from_table(&row).map(|record| contents.work_packages.push(Found { lines, record })),
            };
            match read {
                Ok(()) => self.claim(row.line..row.line + 1, true),
                Err(cause) => self.fault(row.line, cause),
            }
        }
        contents.rows.extend(registers::decision_records(self));
        contents
    }

    pub fn claim(&mut self, lines: Range<usize>, is_claimed: bool) {
        self.lines[lines].iter_mut().for_each(|line| line.is_claimed = is_claimed);
    }

    pub fn fault(&mut self, line: usize, cause: String) {
        let help = "fix it there and import again, which adds only what is missing";
        self.faults.push(Finding::error(Code::ImportUnplaced, cause, help).at(&self.path, line + 1));
    }

    fn foreign_table(&mut self, line: usize) {
        let help = "its text is kept; the manual's page on importing gives the columns that are read";
        let warning =
            Finding::warning(Code::ImportGap, "this row has an id, but stands under no header that is known", help);
        self.faults.push(warning.at(&self.path, line + 1));
    }

    /// The lines that say something and are in no record, each with its number.
    pub fn leftovers(&self) -> impl Iterator<Item = (usize, &str)> {
        let numbered = (1..).zip(&self.lines).filter(|(_, line)| !line.is_claimed && !line.text.trim().is_empty());
        numbered.map(|(number, line)| (number, &*line.text))
    }
}

/// The level and text of a Markdown heading.
fn heading(line: &Line) -> Option<(usize, &str)> {
    let found = pattern!(r"^ {0,3}(#{1,6})\s+(.*?)[\s#]*$").captures(&line.text).filter(|_| !line.is_fenced)?;
    Some((found[1].len(), found.get(2)?.as_str()))
}
