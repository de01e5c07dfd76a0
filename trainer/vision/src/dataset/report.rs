//! Collecting findings, so that a fault in every file does not hide the other findings.

use super::Split;
use crate::Code;
use plumbline_findings::{Finding, Severity};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// How many findings of one code are listed. The rest are only counted.
const MOST_LISTED: usize = 100;
/// Work goes on without unreadable images or shapes if they are at most one in this many.
const TOLERATED_ONE_IN: usize = 100;
/// A small split may lose a larger share: at most one of its images in this many.
const TOLERATED_IN_A_SPLIT_ONE_IN: usize = 4;

/// What is left out because it cannot be read. Its finding is an error only if a large share is left out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LeftOut {
    Image,
    Shape,
}

#[derive(Default)]
pub(super) struct Report {
    listed: Vec<(Finding, Option<LeftOut>)>,
    counts: BTreeMap<(Cow<'static, str>, Severity, Option<LeftOut>), usize>,
    tallies: Vec<(Finding, usize)>,
    errors: usize,
    /// By split, where that is known.
    images_left_out: BTreeMap<Option<String>, usize>,
    shapes_left_out: usize,
    /// The kinds of loss that [`Report::judge_losses`] found small enough.
    tolerated: Vec<LeftOut>,
    /// How many objects lie wholly outside their images.
    pub objects_outside: usize,
}

impl Report {
    pub fn add(&mut self, finding: Finding) {
        self.errors += usize::from(finding.is_error());
        self.list(finding, None);
    }

    /// Counts something that can happen in any number of files. Equal findings become one, which has the place of
    /// the first, and the count after its message.
    pub fn tally(&mut self, finding: Finding) {
        let same = |first: &Finding| first.code == finding.code && first.message == finding.message;
        match self.tallies.iter_mut().find(|(first, _)| same(first)) {
            Some((_, count)) => *count += 1,
            None => {
                self.errors += usize::from(finding.is_error());
                self.tallies.push((finding, 1));
            }
        }
    }

    /// Returns the value, or adds the finding and returns `None`.
    pub fn check<T>(&mut self, result: Result<T, Finding>) -> Option<T> {
        result.map_err(|finding| self.add(finding)).ok()
    }

    /// Like [`Report::check`], for a failure that costs one image of `split`.
    pub fn check_image<T>(&mut self, result: Result<T, Finding>, split: Option<&str>) -> Option<T> {
        let finding = match result {
            Ok(value) => return Some(value),
            Err(finding) => finding,
        };
        self.count_image_left_out(split);
        self.list(finding, Some(LeftOut::Image));
        None
    }

    /// Counts an image that is left out for a cause that is already reported.
    pub fn count_image_left_out(&mut self, split: Option<&str>) {
        *self.images_left_out.entry(split.map(str::to_owned)).or_default() += 1;
    }

    /// Like [`Report::check`], for a failure that costs one shape.
    pub fn check_shape<T>(&mut self, result: Result<T, Finding>) -> Option<T> {
        let finding = match result {
            Ok(value) => return Some(value),
            Err(finding) => finding,
        };
        // One unknown class can mean that all ids are shifted, so it always stops the work.
        if [Code::ClassId, Code::ClassNames, Code::ClassUnknown].iter().any(|code| code.is_of(&finding)) {
            self.add(finding);
        } else {
            self.shapes_left_out += 1;
            self.list(finding, Some(LeftOut::Shape));
        }
        None
    }

    /// Decides whether the images and shapes that were left out are few beside those in `splits`, which were read.
    pub fn judge_losses(&mut self, splits: &[Split]) {
        let items = || splits.iter().flat_map(|split| &split.items);
        let splits_survive = self.images_left_out.iter().all(|(name, &lost)| {
            let kept = splits.iter().find(|split| Some(&split.name) == name.as_ref());
            name.is_none() || lost * TOLERATED_IN_A_SPLIT_ONE_IN <= lost + kept.map_or(0, |split| split.items.len())
        });
        let images_left_out = self.images_left_out.values().sum();
        let few_images = splits_survive && is_tolerated(images_left_out, items().count());
        let few_shapes = is_tolerated(self.shapes_left_out, items().map(|item| item.objects.len()).sum());
        if few_images {
            self.tolerate_lost_images();
            // An image can be lost through its shapes, and then only their findings can say so.
            self.tolerated.extend(few_shapes.then_some(LeftOut::Shape));
        }
        self.errors += usize::from(!few_images || !few_shapes);
    }

    pub fn tolerate_lost_images(&mut self) {
        self.tolerated.push(LeftOut::Image);
    }

    /// Whether an error was added. What was left out counts only after [`Report::judge_losses`].
    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// How many errors and losses there are so far. Compare two counts to see whether a step had any.
    pub fn failures(&self) -> usize {
        self.errors + self.shapes_left_out + self.images_left_out.values().sum::<usize>()
    }

    /// Errors, then warnings, then notes, each in the order in which they were found.
    pub fn finish(self) -> Vec<Finding> {
        let is_tolerated = |left_out: Option<LeftOut>| left_out.is_some_and(|kind| self.tolerated.contains(&kind));
        let mut findings = Vec::new();
        for (mut finding, left_out) in self.listed {
            if is_tolerated(left_out) {
                finding.severity = Severity::Warning;
                let what = if left_out == Some(LeftOut::Image) { "image" } else { "shape" };
                finding.message += &format!("; the {what} is left out");
            }
            findings.push(finding);
        }
        for ((code, severity, left_out), count) in self.counts.into_iter().filter(|(_, count)| *count > MOST_LISTED) {
            let message = format!("{} more of this kind are not listed", count - MOST_LISTED);
            let mut rest = Finding::note("", message, "correct those above and run again");
            (rest.code, rest.severity) = (code, if is_tolerated(left_out) { Severity::Warning } else { severity });
            findings.push(rest);
        }
        for (mut finding, count) in self.tallies {
            finding.message += &if count == 1 { ": 1".to_owned() } else { format!(": {count}; the first is below") };
            findings.push(finding);
        }
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings
    }

    fn list(&mut self, finding: Finding, left_out: Option<LeftOut>) {
        let count = self.counts.entry((finding.code.clone(), finding.severity, left_out)).or_default();
        *count += 1;
        if *count <= MOST_LISTED {
            self.listed.push((finding, left_out));
        }
    }
}

/// Whether work may go on after `lost` things were left out and `kept` were read.
pub(super) fn is_tolerated(lost: usize, kept: usize) -> bool {
    lost * TOLERATED_ONE_IN <= lost + kept
}

/// A user's text in backquotes, cut short if it is very long.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}
