//! The tables of sources, assumptions and decisions.

use super::document::malformed;
use super::markdown::{Citation, Lines, Outline, inline, letters};
use super::scalars::{Register, RowId};
use crate::text::{is_same_or_recoded, list_with, one_line, pattern};
use plumbline_findings::Finding;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use std::collections::BTreeMap;

impl Register {
    pub fn file_name(self) -> &'static str {
        ["PROVENANCE.md", "ASSUMPTIONS.md", "DECISIONS.md"][self as usize]
    }

    pub fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Sources => &["ID", "Reference", "Licence", "Role", "Access"],
            Self::Assumptions => &["ID", "Date", "Gap", "Choice", "Source", "Validation", "Status", "WP"],
            Self::Decisions => &["ID", "Date", "Decision", "Reason", "Supersedes"],
        }
    }

    /// The file with no rows.
    pub fn template(self) -> String {
        let (title, purpose) = match self {
            Self::Sources => ("Provenance", "The sources that work here may rest on."),
            Self::Assumptions => ("Assumptions", "Choices made where the sources are silent. A revision is a new row."),
            Self::Decisions => ("Decisions", "What was decided, and why. A later row may supersede an earlier one."),
        };
        let (header, rule) = (self.columns().join(" | "), "---|".repeat(self.columns().len()));
        format!("# {title}\n\n<!-- plumb format 1 -->\n\n{purpose}\n\n| {header} |\n|{rule}\n")
    }
}

/// The columns that may be edited. The others may not change once the row has landed.
const EDITABLE: [&str; 4] = ["status", "validation", "access", "licence"];

/// Columns that hold the ids of other records.
pub const CITING: [&str; 3] = ["source", "supersedes", "wp"];

/// The text with each id replaced by what `renumbered` gives for it.
pub fn with_ids(text: &str, renumbered: impl Fn(&str) -> Option<String>) -> String {
    let ids = pattern!(r"(?i)\b(?:WP-?[0-9]+[a-z]?|[RAD][0-9]+(?:\.[0-9]+)?)\b");
    ids.replace_all(text, |id: &regex::Captures<'_>| renumbered(&id[0]).unwrap_or_else(|| id[0].to_owned()))
        .into_owned()
}

#[derive(Debug)]
pub struct Row {
    pub id: RowId,
    pub line: usize,
    /// Text without markup, by the lower-case name of the column.
    pub cells: BTreeMap<String, String>,
    /// The row as written.
    pub source: String,
}

impl Row {
    pub fn cell(&self, column: &str) -> &str {
        self.cells.get(column).map_or("", |text| text)
    }

    /// The row's main statement.
    pub fn summary(&self) -> &str {
        self.cell(["reference", "choice", "decision"][self.id.register as usize])
    }

    /// Whether `later` says all that this row has put on record.
    pub fn is_kept_by(&self, later: &Row) -> bool {
        self.is_kept_but_for_ids(later, |_| None)
    }

    /// The same, where the ids that it cites may have been replaced by what `renumbered` gives for them.
    pub fn is_kept_but_for_ids(&self, later: &Row, renumbered: impl Fn(&str) -> Option<String>) -> bool {
        let is_kept = |column: String| {
            let (old, new) = (self.cell(&column), later.cell(&column));
            EDITABLE.contains(&&*column)
                || is_same_or_recoded(old, new)
                || (CITING.contains(&&*column) && with_ids(old, &renumbered) == new)
        };
        (self.source == later.source && self.cells == later.cells)
            || self.id.register.columns()[1..].iter().map(|column| column.to_lowercase()).all(is_kept)
    }

    /// The ids in the row's Source or Supersedes field. Prose may follow them after a `;`.
    pub fn cites(&self) -> Vec<RowId> {
        let field = self.cell(if self.id.register == Register::Decisions { "supersedes" } else { "source" });
        let items = field.split(';').next().unwrap_or("").split(',');
        items
            .flat_map(|item| {
                let ids: Vec<_> = item.split_whitespace().map(str::parse::<RowId>).collect();
                // "R3 section 2" cites R3, and "measured on an A100" cites nothing.
                let leading = ids.into_iter().map_while(Result::ok);
                leading.filter(|id| id.register != Register::Assumptions || item.split_whitespace().count() == 1)
            })
            .collect()
    }

    pub fn citations(&self) -> Vec<Citation> {
        Outline::parse(&self.source, self.line).citations
    }
}

/// One register's file.
#[derive(Debug, Default)]
pub struct Table {
    pub text: String,
    /// In the order of their ids.
    pub rows: Vec<Row>,
    /// The columns of the last table in the file, and where it ends.
    last: Option<(Vec<String>, usize)>,
}

impl Table {
    /// Reads every row that can be read, and reports the others.
    pub fn parse(register: Register, path: &str, text: String) -> (Self, Vec<Finding>) {
        let lines = Lines::of(&text);
        let (mut table, mut faults) = (Self::default(), Vec::new());
        let (mut columns, mut cells, mut cell) = (Vec::new(), Vec::new(), String::new());
        let mut read_rows = Vec::new();
        for (event, span) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
            let ours = columns.iter().any(|column| column == "id");
            match event {
                Event::Start(Tag::TableCell) => cell.clear(),
                Event::Text(words) | Event::Code(words) | Event::InlineHtml(words) => cell.push_str(&words),
                Event::Start(Tag::Link { dest_url, .. }) => cell.extend([&*dest_url, " "]),
                Event::End(TagEnd::TableCell) => cells.push(one_line(&cell)),
                Event::End(TagEnd::TableHead) => {
                    columns = cells.drain(..).map(|name| letters(&name).replace("license", "licence")).collect();
                }
                Event::End(TagEnd::TableRow) if ours => {
                    read_rows.push((span, columns.iter().cloned().zip(cells.drain(..)).collect::<BTreeMap<_, _>>()));
                }
                Event::End(TagEnd::TableRow) => cells.clear(),
                Event::End(TagEnd::Table) if ours => table.last = Some((columns.clone(), span.end)),
                // An empty line ends a Markdown table, and the rows after it would be silently lost.
                Event::Start(Tag::Paragraph) if pattern!(r"^\|\s*[RADrad][0-9]").is_match(&text[span.clone()]) => {
                    let fault = "this row is outside the table: remove the empty line above it, or fix the header";
                    faults.push(malformed(fault).at(path, lines.at(span.start) + 1));
                }
                _ => {}
            }
        }
        for (span, cells) in read_rows.into_iter().filter(|(_, cells)| cells.values().any(|cell| !cell.is_empty())) {
            let line = lines.at(span.start) + 1;
            match cells.get("id").and_then(|id| id.parse::<RowId>().ok()).filter(|id| id.register == register) {
                Some(id) => table.rows.push(Row { id, line, cells, source: text[span].trim().to_owned() }),
                None => faults.push(malformed(format!("the row has no valid {register} id")).at(path, line)),
            }
        }
        for row in table.rows.iter().filter(|row| row.summary().is_empty()) {
            let columns = register.columns().join(" | ");
            faults.push(malformed(format!("{} says nothing; the columns are {columns}", row.id)).at(path, row.line));
        }
        if let Some(found) =
            pattern!(r"<!-- plumb format ([0-9]+) -->").captures(&text).filter(|found| &found[1] != "1")
        {
            let line = crate::text::line_of(&text, &found[0]);
            faults.push(malformed(format!("this plumb reads format 1, not {}: upgrade it", &found[1])).at(path, line));
        }
        table.rows.sort_by_key(|row| row.id);
        table.text = text;
        (table, faults)
    }

    /// The rows with this id: one, unless two branches took it.
    pub fn with_id(&self, id: RowId) -> &[Row] {
        let rows = &self.rows[self.rows.partition_point(|row| row.id < id)..];
        &rows[..rows.partition_point(|row| row.id == id)]
    }

    /// The newest revision of an assumption.
    pub fn latest(&self, id: RowId) -> Option<&Row> {
        self.rows[..self.rows.partition_point(|row| row.id.number <= id.number)]
            .last()
            .filter(|row| row.id.number == id.number)
    }

    /// The file with one more row, whose cells are given by lower-case column name.
    pub fn with_row(&self, id: RowId, cells: &[(&str, &str)]) -> anyhow::Result<String> {
        let Some((columns, end)) = &self.last else {
            let text = format!("{}\n\n{}", self.text.trim_end(), id.register.template()).trim_start().to_owned();
            let (fresh, _) = Self::parse(id.register, "", text);
            anyhow::ensure!(fresh.last.is_some(), "{} ends inside a code block or comment", id.register.file_name());
            return fresh.with_row(id, cells);
        };
        if let Some((lost, _)) =
            cells.iter().find(|(name, text)| !text.is_empty() && !columns.iter().any(|c| c == name))
        {
            anyhow::bail!("{} has no column `{lost}`: add it to the table", id.register.file_name());
        }
        let row = columns.iter().map(|column| match cells.iter().find(|(name, _)| name == column) {
            Some((_, text)) => inline(text),
            None if column == "id" => id.to_string(),
            None => String::new(),
        });
        let (head, tail) = self.text.split_at(*end);
        Ok(format!("{}\n| {} |\n{tail}", head.trim_end_matches('\n'), list_with(row, " | ")))
    }
}
