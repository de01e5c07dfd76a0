//! All printing. Results go to standard output; progress and refusals go to standard error.

use crate::text::{list_with, one_line, pretty_json};
use plumbline_findings::Finding;
use serde_json::{Value, json};
use std::fmt;
use std::io::Write;

/// A rule said no. This is exit status 1, where any other error is 2.
#[derive(Debug)]
pub struct Refusal(pub Vec<Finding>);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&list_with(&self.0, "\n"))
    }
}

impl std::error::Error for Refusal {}

pub fn refusal(finding: Finding) -> anyhow::Error {
    Refusal(vec![finding]).into()
}

/// Fails if there is any finding.
pub fn refuse_if(findings: impl IntoIterator<Item = Finding>) -> anyhow::Result<()> {
    let findings: Vec<_> = findings.into_iter().collect();
    if findings.is_empty() { Ok(()) } else { Err(Refusal(findings).into()) }
}

/// What a command has to say, for people and for programs.
pub struct Report {
    pub passed: bool,
    pub findings: Vec<Finding>,
    pub text: String,
    /// An object, to which `ok` and `findings` are added.
    pub json: Value,
    /// The arguments of the command to run next.
    pub next: Option<String>,
    /// A document for another program, which is printed instead of the text.
    pub document: Option<String>,
}

impl Report {
    pub fn new(text: impl Into<String>, json: Value) -> Self {
        Self { passed: true, findings: Vec::new(), text: text.into(), json, next: None, document: None }
    }

    /// Ends the text with a command, given without the program's name.
    pub fn then(self, arguments: Option<String>) -> Self {
        Self { next: arguments, ..self }
    }

    /// The report passes unless one of the findings is an error.
    pub fn with(self, findings: Vec<Finding>) -> Self {
        Self { passed: self.passed && !findings.iter().any(Finding::is_error), findings, ..self }
    }
}

pub struct Printer<'a> {
    pub program: &'a str,
    pub json: bool,
}

impl Printer<'_> {
    /// Fails if the report could not be written. A closed pipe is no failure: the reader has all that it wants.
    pub fn report(&self, report: Report) -> std::io::Result<()> {
        let mut stdout = std::io::stdout();
        match stdout.write_all(self.render(report).as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            other => other,
        }
    }

    pub fn failure(&self, findings: Vec<Finding>) -> std::io::Result<()> {
        let report = Report { passed: false, findings, ..Report::new("", json!({})) };
        if self.json {
            return self.report(report);
        }
        progress(self.render(report).trim_end());
        Ok(())
    }

    fn render(&self, mut report: Report) -> String {
        if let Some(document) = report.document.filter(|_| !self.json) {
            return document;
        }
        for finding in &mut report.findings {
            finding.help = self.with_program(&finding.help);
        }
        let next = report.next.map(|arguments| format!("{} {arguments}", self.program));
        if self.json {
            if let Some(command) = next {
                report.json["next_command"] = json!(command);
            }
            report.json["ok"] = json!(report.passed);
            report.json["findings"] = json!(report.findings);
            return pretty_json(&report.json);
        }
        let findings: String = report.findings.iter().map(|finding| format!("{finding}\n\n")).collect();
        let text = list_with(report.text.lines().chain(next.as_deref()), "\n");
        let text = text.replace(|c: char| c.is_control() && c != '\n', " ");
        format!("{findings}{text}{}", if text.is_empty() { "" } else { "\n" })
    }

    /// The commands in help are written with `plumb`, and printed with whatever the user typed.
    fn with_program(&self, text: &str) -> String {
        let line =
            |line: &str| line.strip_prefix("plumb ").map_or(line.to_owned(), |rest| format!("{} {rest}", self.program));
        list_with(text.lines().map(line), "\n")
    }
}

pub fn progress(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::UTF8_FULL_CONDENSED).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| one_line(&cell))));
    table.to_string()
}
