//! Compares a golden with what its producer printed.

use crate::code::Code;
use crate::records::band::{self, Environment, FIRST_SEED};
use crate::records::golden::{Golden, Metrics, is_sealed};
use crate::records::policy::DEFAULT_TIER;
use crate::statistics::mean;
use crate::text::{decimals, list, quote, rounded};
use plumbline_findings::Finding;
use serde::Serialize;
use std::collections::BTreeMap;

/// One run of a producer.
#[derive(Clone, Debug, Default)]
pub struct Printed {
    /// The finite numbers.
    pub metrics: Metrics,
    /// What stood at each other key.
    pub others: BTreeMap<String, String>,
}

impl Printed {
    /// Why there is no number for a metric.
    pub fn lacks(&self, metric: &str) -> Option<String> {
        let printed = || self.others.get(metric).map_or("it is missing".into(), |other| format!("it printed {other}"));
        (!self.metrics.contains_key(metric)).then(printed)
    }
}

/// The runs that a golden is judged on.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// Empty unless a band is concerned.
    pub environment: Environment,
    /// The run with the first seed, on which single values are judged.
    pub first: Printed,
    /// The runs, by seed, on whose mean bands and lone floors are judged.
    pub runs: BTreeMap<u32, Printed>,
}

impl Sample {
    /// A metric's value in each run, unless one lacks it: no run is ever left out.
    pub fn values(&self, metric: &str) -> Option<Vec<f64>> {
        self.runs.values().map(|run| run.metrics.get(metric).copied()).collect()
    }
}

/// One metric of one golden, as measured.
#[derive(Debug, Serialize)]
pub struct Reading {
    pub metric: String,
    /// The single value, or the mean of the band.
    pub value: Option<f64>,
    pub measured: f64,
    pub tolerance: Option<String>,
    pub lower: f64,
    /// `None` for a metric that has a floor alone.
    pub upper: Option<f64>,
    pub passed: bool,
    /// For a metric that is judged on a mean, the seeds of that mean.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seeds: Vec<u32>,
}

impl Reading {
    /// Whether the value changed. A result inside a band does not count as a change.
    pub fn moved(&self) -> bool {
        !self.passed || (self.is_single() && self.value.is_some_and(|value| value != self.measured))
    }

    pub fn is_single(&self) -> bool {
        self.seeds.is_empty()
    }

    /// "map: 0.5565 -> 0.5542, tolerance 0.002, passes from 0.5545 to 0.5585".
    pub fn describe(&self) -> String {
        let Self { metric, measured, lower, .. } = self;
        let runs = match &self.seeds[..] {
            [] => String::new(),
            [seed] => format!(" (seed {seed})"),
            seeds => format!(" (mean of seeds {})", list(seeds)),
        };
        match (self.value, &self.tolerance, self.upper) {
            (Some(value), Some(tolerance), Some(upper)) => {
                format!("{metric}: {value} -> {measured}, tolerance {tolerance}, passes from {lower} to {upper}")
            }
            (Some(value), _, Some(upper)) if !self.is_single() => {
                let [value, measured, lower, upper] = [value, *measured, *lower, upper].map(decimals);
                format!("{metric}: {value} -> {measured}{runs}, band from {lower} to {upper}")
            }
            (Some(value), ..) => format!("{metric}: {value} -> {measured}, exact"),
            (None, _, Some(upper)) => format!("{metric}: {measured}{runs}, floor {lower}, maximum {upper}"),
            (None, _, None) => format!("{metric}: {measured}{runs}, floor {lower}"),
        }
    }
}

/// The reading of each metric that was measured.
pub fn read(golden: &Golden, sample: &Sample) -> Vec<Reading> {
    let (spec, band) = (&golden.spec, golden.spec.band_in(&sample.environment));
    let reading = |metric: &str| {
        let is_single = band.is_none() || spec.values.contains_key(metric);
        let measured = if is_single { *sample.first.metrics.get(metric)? } else { mean(&sample.values(metric)?) };
        let (value, (lower, upper)) = match band.and_then(|band| spec.band_edges(band, metric, sample.runs.len())) {
            Some([mean, lower, upper]) => (Some(rounded(mean)), (lower, upper)),
            None => (spec.values.get(metric).copied(), spec.edges(metric)),
        };
        Some(Reading {
            metric: metric.to_owned(),
            value,
            measured: if is_single { measured } else { rounded(measured) },
            tolerance: spec.tolerances.get(metric).map(ToString::to_string),
            lower: rounded(lower),
            upper: upper.is_finite().then(|| rounded(upper)),
            passed: (lower..=upper).contains(&measured),
            seeds: if is_single { Vec::new() } else { sample.runs.keys().copied().collect() },
        })
    };
    spec.metrics().into_iter().filter_map(reading).collect()
}

fn locate(golden: &Golden, finding: Finding, metric: &str) -> Finding {
    let table = match () {
        () if golden.spec.values.contains_key(metric) => "values",
        () if golden.spec.banded().any(|banded| banded == metric) => "bands",
        () => "floors",
    };
    golden.locate(finding, table, metric)
}

/// A finding for each metric that some run gave no number for.
pub fn missing(golden: &Golden, sample: &Sample) -> Vec<Finding> {
    let is_seeded = !sample.environment.is_empty();
    let finding = |metric: &str| {
        let mut runs = [(&FIRST_SEED, &sample.first)].into_iter().chain(&sample.runs);
        let (seed, cause) = runs.find_map(|(seed, run)| Some((seed, run.lacks(metric)?)))?;
        Some(locate(golden, no_number(metric, is_seeded.then_some(*seed), &cause), metric))
    };
    golden.spec.metrics().into_iter().filter_map(finding).collect()
}

pub fn no_number(metric: &str, seed: Option<u32>, cause: &str) -> Finding {
    let seed = seed.map(|seed| format!(" with seed {seed}")).unwrap_or_default();
    let message = format!("the producer gave no finite number for `{metric}`{seed}: {cause}");
    Finding::error(Code::MetricMissing, message, "fix the producer")
}

/// Why a golden fails on a sample.
pub fn check(golden: &Golden, sample: &Sample) -> Vec<Finding> {
    let readings = read(golden, sample);
    let moved = readings.iter().find(|reading| !reading.passed).map(|first| {
        let lines = readings.iter().filter(|reading| reading.moved()).map(|reading| {
            format!("\n{}{}", reading.describe(), if reading.passed { " (within tolerance)" } else { "" })
        });
        let message = format!("{} has moved{}", golden.name, lines.collect::<String>());
        let help = format!(
            "fix the code or, if the move is meant:\nplumb golden update {} --reason TEXT",
            quote(&golden.name)
        );
        let escalate =
            format!("fix the code or, if the move is meant, ask the principal:\n{}", escalation_command(golden));
        let finding = if is_sealed(&golden.name) {
            Finding::error(Code::SealedMoved, message, escalate)
        } else {
            Finding::error(Code::GoldenMoved, message, help)
        };
        locate(golden, finding, &first.metric)
    });
    missing(golden, sample).into_iter().chain(moved).collect()
}

/// One run fell outside a band, and fresh seeds did not confirm the alarm.
pub fn dismissed(golden: &Golden, alarm: &Reading, confirming: &Sample) -> Finding {
    let again = read(golden, confirming).into_iter().filter(|reading| reading.metric == alarm.metric);
    let again = list(again.map(|reading| reading.describe()));
    let message =
        format!("{} raised an alarm that fresh seeds did not confirm\n{}\n{again}", golden.name, alarm.describe());
    locate(
        golden,
        Finding::note(Code::BandAlarm, message, "nothing: one run in twenty does so by chance"),
        &alarm.metric,
    )
}

pub fn no_band(golden: &Golden, environment: &Environment) -> Finding {
    let known: String = golden
        .spec
        .bands
        .iter()
        .map(|band| format!("\nit has one for {}", band::describe(&band.environment)))
        .collect();
    let message = format!("{} has no band here, for {}{known}", golden.name, band::describe(environment));
    let help = format!("measure one, on code that is known to be good:\nplumb golden band {}", quote(&golden.name));
    golden.locate(Finding::error(Code::BandMissing, message, help), "bands", "")
}

/// The command that asks the principal about a sealed golden that has moved.
pub fn escalation_command(golden: &Golden) -> String {
    let tier = if golden.tier() == DEFAULT_TIER { String::new() } else { format!(" --tier {}", golden.tier()) };
    format!("plumb escalation open --trigger 4{tier}")
}
