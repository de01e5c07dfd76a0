//! Collecting findings so that a fault in every file does not bury the rest.

use plumbline_findings::{Finding, Severity};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Findings of one code that are listed before the rest are only counted.
const MOST_LISTED: usize = 100;

#[derive(Default)]
pub(super) struct Report {
    listed: Vec<Finding>,
    counts: BTreeMap<(Cow<'static, str>, Severity), usize>,
    tallies: Vec<(Finding, usize)>,
    errors: usize,
}

impl Report {
    pub fn add(&mut self, finding: Finding) {
        self.errors += usize::from(finding.is_error());
        let count = self.counts.entry((finding.code.clone(), finding.severity)).or_default();
        *count += 1;
        if *count <= MOST_LISTED {
            self.listed.push(finding);
        }
    }

    /// Counts something that can happen in any number of files. All with one message become one finding,
    /// which has the place of the first and the count after the message.
    pub fn tally(&mut self, finding: Finding) {
        match self.tallies.iter_mut().find(|(first, _)| first.message == finding.message) {
            Some((_, count)) => *count += 1,
            None => self.tallies.push((finding, 1)),
        }
    }

    /// The value, or `None` once its finding is added.
    pub fn check<T>(&mut self, result: Result<T, Finding>) -> Option<T> {
        result.map_err(|finding| self.add(finding)).ok()
    }

    /// How many errors have been added.
    pub fn errors(&self) -> usize {
        self.errors
    }

    /// Errors, then warnings, then notes, each in the order in which they were found.
    pub fn finish(self) -> Vec<Finding> {
        let mut findings = self.listed;
        for ((code, severity), count) in self.counts.into_iter().filter(|(_, count)| *count > MOST_LISTED) {
            let message = format!("{} more of this kind are not listed", count - MOST_LISTED);
            let mut rest = Finding::note("", message, "mend those above and run again");
            (rest.code, rest.severity) = (code, severity);
            findings.push(rest);
        }
        for (mut finding, count) in self.tallies {
            finding.message += &if count == 1 { ": 1".to_owned() } else { format!(": {count}; the first is below") };
            findings.push(finding);
        }
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings
    }
}

/// A user's text in backquotes, cut short if it would swamp the message.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}
