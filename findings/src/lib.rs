//! The one shape in which Plumbline's tools report a problem in a data set, a setting or a ledger.

pub mod files;

use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;

/// What was found, where, and what to do about it.
///
/// ```
/// use plumbline_findings::Finding;
///
/// let finding = Finding::error("label-row", "3 fields", "write 5").at("a.txt", 2);
/// assert_eq!(finding.to_string(), "error[label-row]: 3 fields\n  --> a.txt:2\n  help: write 5");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Whether work may go on.
    pub severity: Severity,
    /// A stable name in kebab case, listed in the manual.
    pub code: Cow<'static, str>,
    /// The file or folder concerned.
    #[serde(serialize_with = "lossy_path")]
    pub file: Option<PathBuf>,
    /// The line in that file, counted from 1.
    pub line: Option<usize>,
    /// What was found.
    pub message: String,
    /// What to do.
    pub help: String,
}

/// How much a finding weighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A choice was made for the user.
    Note,
    /// Probably a mistake, but work goes on.
    Warning,
    /// Work stops.
    Error,
}

impl Finding {
    /// A finding that stops the work.
    pub fn error(code: impl Into<&'static str>, message: impl Into<String>, help: impl Into<String>) -> Self {
        let (message, help) = (message.into(), help.into());
        Self { severity: Severity::Error, code: Cow::Borrowed(code.into()), file: None, line: None, message, help }
    }

    /// A probable mistake that does not stop the work.
    pub fn warning(code: impl Into<&'static str>, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message, help) }
    }

    /// A choice that was made for the user.
    pub fn note(code: impl Into<&'static str>, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { severity: Severity::Note, ..Self::error(code, message, help) }
    }

    /// Places the finding in a file or folder as a whole.
    #[must_use]
    pub fn in_file(self, file: impl Into<PathBuf>) -> Self {
        Self { file: Some(file.into()), line: None, ..self }
    }

    /// Places the finding at a line, counted from 1.
    #[must_use]
    pub fn at(self, file: impl Into<PathBuf>, line: usize) -> Self {
        Self { file: Some(file.into()), line: Some(line), ..self }
    }

    /// Whether the finding stops the work.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Note => "note",
            Severity::Warning => "warning",
            Severity::Error => "error",
        };
        write!(f, "{severity}[{}]: {}", self.code, inert(&self.message))?;
        if let Some(file) = &self.file {
            write!(f, "\n  --> {}", inert(&file.to_string_lossy()))?;
            if let Some(line) = self.line {
                write!(f, ":{line}")?;
            }
        }
        if !self.help.is_empty() {
            write!(f, "\n  help: {}", inert(&self.help))?;
        }
        Ok(())
    }
}

impl std::error::Error for Finding {}

/// Findings quote users' files, which must neither steer the terminal nor pass for another finding.
fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => shown.push_str("\n    "),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// serde refuses a path that is not UTF-8, and a finding about such a file must still print.
fn lossy_path<S: serde::Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

#[cfg(test)]
mod tests {
    use super::Finding;

    #[test]
    fn quoted_text_cannot_steer_the_terminal() {
        let finding = Finding::note("name", "a\u{1b}[2J\nerror[x]: b", "");
        assert_eq!(finding.to_string(), "note[name]: a\\u{1b}[2J\n    error[x]: b");
    }
}
