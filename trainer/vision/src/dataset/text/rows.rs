//! Cutting a label file into rows and fields, however they are separated.

use super::LabelFile;
use crate::Code;
use crate::dataset::numbers::number;
use crate::dataset::report::{Report, quoted};
use crate::dataset::source::{self, is_space};
use plumbline_findings::Finding;

/// Far more than a polygon has. A longer row is cut to this many fields. It is then refused, since a polygon's row
/// has an odd number.
const MAX_FIELDS: usize = 1_000_000;

/// A line with at least one field.
pub(super) struct Row<'a> {
    pub line: usize,
    pub fields: Vec<&'a str>,
}

impl Row<'_> {
    /// `N` finite numbers, from field `start` on. The row must be long enough.
    pub fn numbers<const N: usize>(&self, start: usize) -> Result<[f64; N], Finding> {
        let mut numbers = [0.0; N];
        for (index, value) in (start..).zip(&mut numbers) {
            let field = self.fields[index];
            *value = number(field).ok_or_else(|| {
                let message = format!("field {} is {}, which is not a finite number", index + 1, quoted(field));
                Finding::error(Code::LabelNumber, message, "write a number such as 0.25, or remove the row")
            })?;
        }
        Ok(numbers)
    }

    /// Whether it is words, such as a title or the names of columns, and not an object with a typing error.
    fn is_heading(&self) -> bool {
        let words = self.fields.iter().flat_map(|field| field.split([' ', ',']));
        !is_numeric(self.fields[0]) && words.filter(|word| is_numeric(word)).count() < 2
    }

    /// DOTA's `imagesource:GoogleEarth` and `gsd:0.14`, and a spreadsheet's `sep=;`.
    fn is_property(&self) -> bool {
        let key = self.fields[0].split_once([':', '=']).map(|(key, _)| key);
        let key = key.or_else(|| self.fields.get(1)?.starts_with(':').then_some(self.fields[0]));
        key.is_some_and(|key| !key.is_empty() && key.chars().all(|c| c.is_alphabetic() || c == '_'))
            && self.is_heading()
    }

    /// Whether these names of columns agree with the order in which the fields of `first` will be read.
    fn names_the_columns_of(&self, first: &Row) -> bool {
        let initials = |names: &[&str]| -> String {
            let initial = |name: &&str| {
                let name = name.to_lowercase();
                let side = ['w', 'h'].into_iter().find(|&side| name.starts_with(side));
                let axis = ['x', 'y'].into_iter().find(|&axis| name.starts_with(axis) || name.ends_with(axis));
                let edge = name.contains("min") || name.contains("max");
                side.or(axis).filter(|_| !edge).unwrap_or('-')
            };
            names.iter().map(initial).collect()
        };
        let initials = initials(&self.fields);
        match first.fields.len() {
            5 => initials.ends_with("xywh"),
            _ => initials.contains("xyxyxy") || initials.contains("xywh"),
        }
    }
}

/// Every row but comments, properties and the headings at the top.
pub(super) fn of(text: &str) -> impl Iterator<Item = Row<'_>> {
    all(text).skip_while(Row::is_heading)
}

/// The same rows as [`of`], with what was passed over reported.
pub(super) fn data<'a>(file: &'a LabelFile, report: &mut Report) -> Vec<Row<'a>> {
    let mut headings: Vec<Row> = all(&file.text).collect();
    // A file of words only has no title. Its lines are reported as bad rows, so that it is not read as a background.
    let start = headings.iter().position(|row| !row.is_heading()).unwrap_or(0);
    let rows = headings.split_off(start);
    for heading in headings {
        let columns = heading.fields.len() == rows[0].fields.len() && heading.fields.len() >= 5;
        if columns && !heading.names_the_columns_of(&rows[0]) {
            let message =
                format!("the columns are called {}, which is not a known order", quoted(&heading.fields.join(" ")));
            let help =
                "write `class cx cy w h`, `class x1 y1 … x4 y4` or `x1 y1 … x4 y4 name difficult`, and remove the line";
            report.add(Finding::error(Code::LabelColumns, message, help).at(&file.path, heading.line));
        } else {
            let note = Finding::note(Code::LabelHeading, "lines of words above the labels, passed over", "");
            report.tally(note.at(&file.path, heading.line));
        }
    }
    rows
}

fn all(text: &str) -> impl Iterator<Item = Row<'_>> {
    let rows = source::lines(text).filter(|(_, line)| !line.starts_with('#'));
    rows.map(|(line, text)| Row { line, fields: fields(text) })
        .filter(|row| !row.fields.is_empty() && !row.is_property())
}

/// Spaces, tabs, semicolons and bars separate fields. Commas do so too if a field would otherwise have two of them.
/// If not, a comma inside a field is a decimal mark.
fn fields(line: &str) -> Vec<&str> {
    // A spreadsheet that holds the whole row in one cell puts quotes around it.
    let unquoted = line.strip_prefix('"').and_then(|inner| inner.strip_suffix('"'));
    let line = unquoted.filter(|inner| !inner.contains('"')).unwrap_or(line);
    let separates = |character: char| is_space(character) || matches!(character, ';' | '|');
    let by_commas = line.split(separates).any(|part| part.matches(',').count() > 1);
    let ends = |character: char| separates(character) || (by_commas && character == ',');
    let (mut fields, mut rest) = (Vec::new(), line);
    while fields.len() < MAX_FIELDS {
        rest = rest.trim_start_matches(ends);
        let in_quotes = rest.strip_prefix('"').and_then(|inner| inner.split_once('"'));
        let (field, after) = in_quotes.unwrap_or_else(|| rest.split_at(rest.find(ends).unwrap_or(rest.len())));
        if rest.is_empty() || field == "#" {
            break;
        }
        fields.extend(Some(field.trim().trim_matches(',')).filter(|field| !field.is_empty()));
        rest = after;
    }
    fields
}

/// Whether the field is meant as a number, as `nan` and `inf` are.
pub(super) fn is_numeric(field: &str) -> bool {
    field.parse::<f64>().is_ok() || number(field).is_some()
}
