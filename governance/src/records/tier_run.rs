//! What one run of one tier showed. Written to a file, it is the receipt that travels back from an offline box.

use super::band::{Environment, Probes};
use super::golden::Metrics;
use super::scalars::{Date, Format, RowId, keywords};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

keywords! {
    /// How a check ended, from best to worst.
    Outcome { Passed = "passed", Skipped = "skipped", Failed = "failed" }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TierRun {
    pub format: Format,
    pub tier: String,
    /// The content that was tested; and the same with the files that the run itself left, if it left any.
    pub contents: Vec<String>,
    pub date: Date,
    pub environment: Environment,
    pub outcome: Outcome,
    /// Steps and goldens, by name.
    pub checks: BTreeMap<String, Outcome>,
    /// The tests that the steps reported, by full name.
    pub tests: BTreeMap<String, Outcome>,
    /// What each producer printed for the first seed.
    pub measured: BTreeMap<String, Metrics>,
    /// The same for the seeds that confirmed or dismissed an alarm.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub seeded: BTreeMap<String, BTreeMap<u32, Metrics>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probed: Vec<Probed>,
    /// The assumption revisions that were in force.
    pub revisions: Vec<RowId>,
}

/// The environment that a producer ran in, as some probes saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Probed {
    pub producer: String,
    pub probes: Probes,
    pub environment: Environment,
}

impl TierRun {
    pub fn was_on(&self, content: &str) -> bool {
        self.contents.iter().any(|own| own == content)
    }

    /// The check, test or part of a test's name that `name` may be a typo for.
    pub fn resembling(&self, name: &str) -> Option<&str> {
        let parts = self.tests.keys().flat_map(|test| segments(test));
        crate::text::nearest(segments(name).last()?, self.checks.keys().map(String::as_str).chain(parts))
    }

    /// An index that answers, for many names, whether each passed.
    pub fn results(&self) -> Results<'_> {
        let mut by_segment: HashMap<&str, Vec<_>> = HashMap::new();
        for (test, outcome) in &self.tests {
            segments(test).into_iter().for_each(|part| by_segment.entry(part).or_default().push((&**test, *outcome)));
        }
        Results { checks: &self.checks, by_segment }
    }
}

pub struct Results<'a> {
    checks: &'a BTreeMap<String, Outcome>,
    /// Each test, under every part of its name.
    by_segment: HashMap<&'a str, Vec<(&'a str, Outcome)>>,
}

impl Results<'_> {
    /// Whether the step, golden, test, or file or module of tests of this name ran and passed.
    pub fn passed(&self, name: &str) -> bool {
        let golden = name.strip_suffix(".json").and_then(|path| {
            self.checks
                .iter()
                .filter(|(check, _)| path.ends_with(&format!("/{check}")))
                .max_by_key(|(check, _)| check.len())
        });
        if let Some(outcome) = self.checks.get(name).or(golden.map(|(_, outcome)| outcome)) {
            return *outcome == Outcome::Passed;
        }
        let mut found = self.outcomes(name);
        // Not every runner reports the file that a test is in, and a test may have moved to another file.
        if let Some((_, test)) = name.split_once("::").filter(|(file, _)| found.is_empty() && file.contains('.')) {
            found = self.outcomes(test);
        }
        found.contains(&Outcome::Passed) && !found.contains(&Outcome::Failed)
    }

    fn outcomes(&self, name: &str) -> Vec<Outcome> {
        let wanted = segments(name);
        let candidates = wanted.last().and_then(|last| self.by_segment.get(last)).into_iter().flatten();
        let matching = candidates.filter(|(test, _)| segments(test).windows(wanted.len()).any(|run| run == wanted));
        matching.map(|(_, outcome)| *outcome).collect()
    }
}

/// Runners write one test as `tests/test_a.py::Case::test_b[1]` or as `tests.test_a.Case.test_b`.
fn segments(name: &str) -> Vec<&str> {
    name.split([':', '/', '.', '[', ']']).filter(|part| !part.is_empty() && *part != "py").collect()
}

/// The facts about this machine that are kept with a measurement.
pub fn environment() -> Environment {
    [("os", std::env::consts::OS), ("arch", std::env::consts::ARCH)]
        .map(|(key, value)| (key.into(), value.into()))
        .into()
}
