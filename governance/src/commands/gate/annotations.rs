//! Findings in the forms that a forge shows on a pull request: GitHub's workflow commands, and SARIF 2.1.0.

use crate::code::Code;
use crate::output::Report;
use crate::text::pretty_json;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use plumbline_findings::{Finding, Severity};
use serde_json::json;
use strum::{EnumMessage, IntoEnumIterator};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// Annotations for GitHub Actions, and then the table
    Github,
    /// One SARIF document
    Sarif,
}

/// A finding, with its path from the repository's top and its line.
type Placed<'a> = (&'a Finding, String, usize);

impl Format {
    /// A finding that is in no file, such as one on a commit's message, is shown on the policy.
    pub fn apply(self, report: Report, prefix: &str, is_file: impl Fn(&str) -> bool) -> Report {
        let placed = report.findings.iter().map(|finding| {
            match finding.file.as_ref().map(|path| path.to_string_lossy()).filter(|path| is_file(path)) {
                Some(path) => (finding, format!("{prefix}{path}"), finding.line.unwrap_or(1)),
                None => (finding, format!("{prefix}{}", crate::records::policy::POLICY_FILE), 1),
            }
        });
        let document = match self {
            Self::Text => None,
            Self::Github => Some(format!("{}{}\n", placed.map(workflow_command).collect::<String>(), report.text)),
            Self::Sarif => Some(sarif(placed)),
        };
        Report { document, ..report }
    }
}

fn with_help(finding: &Finding) -> String {
    format!("{}\n{}", finding.message, finding.help).trim_end().to_owned()
}

fn workflow_command((finding, path, line): Placed<'_>) -> String {
    let escaped = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let level = match finding.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "notice",
    };
    let path = escaped(&path).replace(':', "%3A").replace(',', "%2C");
    let text = escaped(&with_help(finding)).replace(char::is_control, " ");
    format!("::{level} file={path},line={line},title={}::{text}\n", finding.code)
}

fn sarif<'a>(findings: impl Iterator<Item = Placed<'a>>) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'/').remove(b'_');
    let rule = |code: Code| json!({ "id": code.to_string(), "shortDescription": { "text": code.get_documentation() } });
    let result = |(finding, path, line): Placed<'_>| {
        let uri = utf8_percent_encode(&path, ESCAPED).to_string();
        json!({
            "ruleId": finding.code,
            "level": finding.severity,
            "message": { "text": with_help(finding) },
            "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri }, "region": { "startLine": line } } }],
        })
    };
    let rules: Vec<_> = Code::iter().map(rule).collect();
    let tool = json!({ "driver": { "name": "plumb", "version": env!("CARGO_PKG_VERSION"), "rules": rules } });
    pretty_json(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{ "tool": tool, "results": findings.map(result).collect::<Vec<_>>() }],
    }))
}
