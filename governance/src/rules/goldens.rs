//! A golden against a measurement, and the edits to goldens and steps that a reviewer should see.

use super::Change;
use crate::records::golden::{Golden, Metrics, is_sealed};
use crate::records::policy::{DEFAULT_TIER, POLICY_FILE};
use crate::text::{quote, rounded};
use plumbline_findings::Finding;
use serde::Serialize;
use std::collections::BTreeMap;

/// One metric of one golden, as measured.
#[derive(Debug, Serialize)]
pub struct Reading {
    pub metric: String,
    pub value: Option<f64>,
    pub measured: f64,
    pub tolerance: Option<String>,
    pub lower: f64,
    /// `None` for a metric that has a floor alone.
    pub upper: Option<f64>,
    pub passed: bool,
}

impl Reading {
    pub fn moved(&self) -> bool {
        !self.passed || self.value.is_some_and(|value| value != self.measured)
    }

    /// "map: 0.5565 -> 0.5542, tolerance 0.002, passes from 0.5545 to 0.5585".
    pub fn describe(&self) -> String {
        let Self { metric, measured, lower, .. } = self;
        match (self.value, &self.tolerance, self.upper) {
            (Some(value), Some(tolerance), Some(upper)) => {
                format!("{metric}: {value} -> {measured}, tolerance {tolerance}, passes from {lower} to {upper}")
            }
            (Some(value), ..) => format!("{metric}: {value} -> {measured}, exact"),
            _ => format!("{metric}: {measured}, floor {lower}"),
        }
    }
}

/// The reading of each metric that was measured.
pub fn read(golden: &Golden, measured: &Metrics) -> Vec<Reading> {
    let spec = &golden.spec;
    let reading = |metric: &str| {
        let (measured, (lower, upper)) = (*measured.get(metric)?, spec.edges(metric));
        Some(Reading {
            metric: metric.to_owned(),
            value: spec.values.get(metric).copied(),
            measured,
            tolerance: spec.tolerances.get(metric).map(ToString::to_string),
            lower: rounded(lower),
            upper: upper.is_finite().then(|| rounded(upper)),
            passed: (lower..=upper).contains(&measured),
        })
    };
    spec.metrics().into_iter().filter_map(reading).collect()
}

/// Why a golden fails on a measurement, in which `others` are the keys that held no number.
pub fn check(golden: &Golden, measured: &Metrics, others: &BTreeMap<String, String>) -> Vec<Finding> {
    let place = |finding, metric: &str| {
        golden.locate(finding, if golden.spec.values.contains_key(metric) { "values" } else { "floors" }, metric)
    };
    let missing = golden.spec.metrics().into_iter().filter(|metric| !measured.contains_key(*metric)).map(|metric| {
        let printed = others.get(metric).map_or("it is missing".into(), |other| format!("it printed {other}"));
        place(
            Finding::error(
                "metric-missing",
                format!("the producer gave no finite number for `{metric}`: {printed}"),
                "mend the producer",
            ),
            metric,
        )
    });
    let readings = read(golden, measured);
    let moved = readings.iter().find(|reading| !reading.passed).map(|first| {
        let lines = readings.iter().filter(|reading| reading.moved()).map(|reading| {
            format!("\n{}{}", reading.describe(), if reading.passed { " (within tolerance)" } else { "" })
        });
        let message = format!("{} has moved{}", golden.name, lines.collect::<String>());
        let help = format!(
            "mend the code or, if the move is meant:\nplumb golden update {} --reason TEXT",
            quote(&golden.name)
        );
        let tier = if golden.tier() == DEFAULT_TIER { String::new() } else { format!(" --tier {}", golden.tier()) };
        let escalate = format!(
            "mend the code or, if the move is meant, ask the principal:\nplumb escalation open --trigger 4{tier}"
        );
        let finding = if is_sealed(&golden.name) {
            Finding::error("sealed-moved", message, escalate)
        } else {
            Finding::error("golden-moved", message, help)
        };
        place(finding, &first.metric)
    });
    missing.chain(moved).collect()
}

/// A live golden moves only with a reason, and edits to what does the measuring are pointed out.
pub fn judge(change: &Change<'_, '_>) -> Vec<Finding> {
    let (before, after) = (&change.parents[0].records, change.after);
    let review = |message: String, path: &str| {
        Finding::note("review", message, "check that it still measures what it did").in_file(path)
    };
    let mut findings = Vec::new();
    for path in &change.touched {
        let Some(old) = before.golden_at(path).filter(|old| !is_sealed(&old.name)) else { continue };
        let Some(new) = after.goldens.get(&old.name) else {
            findings.push(
                Finding::note("review", format!("the golden {} was removed", old.name), "check that this is meant")
                    .in_file(path),
            );
            continue;
        };
        if new.spec.producer != old.spec.producer {
            findings.push(review(format!("the producer of {} is now `{}`", new.name, new.spec.producer), path));
        }
        let loosened = old.spec.metrics().into_iter().find(|metric| {
            let ((old_lower, old_upper), (lower, upper)) = (old.spec.edges(metric), new.spec.edges(metric));
            lower < old_lower || upper > old_upper
        });
        let explained = new.spec.updates.len() > old.spec.updates.len()
            && new.spec.updates.last().is_some_and(|update| !update.reason.trim().is_empty());
        if let Some(metric) = loosened.filter(|_| !explained) {
            let help = format!("restore it, and:\nplumb golden update {} --reason TEXT", quote(&new.name));
            let finding = Finding::error(
                "golden-unexplained",
                format!("`{metric}` of {} was changed with no reason", new.name),
                help,
            );
            findings.push(new.locate(finding, "values", metric));
        }
    }
    if change.parents.iter().all(|parent| parent.records.policy.steps != after.policy.steps) {
        for step in after.policy.steps.iter().filter(|step| !before.policy.steps.contains(step)) {
            findings
                .push(review(format!("step {} was added or edited, and runs `{}`", step.name, step.run), POLICY_FILE));
        }
    }
    let commands = || {
        after.all_goldens().map(|golden| &golden.spec.producer).chain(after.policy.steps.iter().map(|step| &step.run))
    };
    for edit in change.edits.iter().filter(|edit| edit.old.is_some() && after.policy.is_content(&edit.path)) {
        if let Some(command) = commands().find(|command| runs_file(command, &edit.path)) {
            findings.push(review(format!("the change edits a file that `{command}` runs"), &edit.path));
        }
    }
    findings
}

/// Whether a command names the file, as a path or a Python module, or is a runner that reads it.
fn runs_file(command: &str, path: &str) -> bool {
    let module = path.strip_suffix(".py").map(|module| module.replace('/', "."));
    let runner = [("Makefile", "make"), ("package.json", "npm"), ("conftest.py", "pytest")]
        .into_iter()
        .find(|(file, _)| *file == path);
    let mut words = command
        .split(|c: char| c.is_whitespace() || "\"';=<>&|()".contains(c))
        .map(|word| word.trim_start_matches("./"));
    words
        .any(|word| word == path || module.as_deref() == Some(word) || runner.is_some_and(|(_, runner)| runner == word))
}
