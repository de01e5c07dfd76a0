//! Runs a producer and reads the metrics that it prints.

use super::process::shell;
use crate::records::Records;
use crate::records::golden::{Golden, Metrics};
use crate::rules::goldens;
use crate::text::pattern;
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone)]
pub enum Measurement {
    /// The finite numbers, and what was printed for each other key.
    Taken(Metrics, BTreeMap<String, String>),
    Skipped,
    Failed(String),
}

/// Runs each producer once, however many goldens share it.
pub struct Producers<'a> {
    root: &'a Path,
    records: &'a Records,
    pub results: BTreeMap<String, Measurement>,
}

impl<'a> Producers<'a> {
    pub fn new(root: &'a Path, records: &'a Records) -> Self {
        Self { root, records, results: BTreeMap::new() }
    }

    /// Takes results from an earlier run on the same content.
    pub fn recall(&mut self, measured: &BTreeMap<String, Metrics>) {
        self.results.extend(
            measured
                .iter()
                .map(|(producer, metrics)| (producer.clone(), Measurement::Taken(metrics.clone(), BTreeMap::new()))),
        );
    }

    pub fn measure(&mut self, producer: &str, timeout_s: Option<u32>) -> Result<&Measurement> {
        if !self.results.contains_key(producer) {
            crate::output::progress(&format!("measuring: {}", crate::text::one_line(producer)));
            // The most patient of the goldens that share the producer sets its time.
            let sharing = self
                .records
                .all_goldens()
                .filter(|golden| golden.spec.producer == producer)
                .map(|golden| golden.spec.timeout_s);
            let timeout_s = sharing
                .chain([timeout_s])
                .map(|own| own.unwrap_or(self.records.policy.limits.producer_timeout_s))
                .max();
            let finished = shell(producer, self.root, &[], timeout_s.unwrap_or(0))?;
            let measurement = match (&finished.failure, parse(&finished.stdout)) {
                _ if finished.skipped => Measurement::Skipped,
                (Some(failure), _) => Measurement::Failed(format!("{failure}{}", finished.tail())),
                (None, None) => Measurement::Failed(format!("printed no JSON object of metrics{}", finished.tail())),
                (None, Some(measurement)) => measurement,
            };
            self.results.insert(producer.to_owned(), measurement);
        }
        Ok(&self.results[producer])
    }

    /// What a golden's producer printed, or `None` if it cannot run here, and why the golden fails.
    pub fn check(&mut self, golden: &Golden) -> Result<(Option<Metrics>, Vec<Finding>)> {
        let producer = &golden.spec.producer;
        Ok(match self.measure(producer, golden.spec.timeout_s)? {
            Measurement::Skipped => (None, Vec::new()),
            Measurement::Failed(cause) => (None, vec![golden.locate(failure(producer, cause), "producer", "producer")]),
            Measurement::Taken(metrics, others) => (Some(metrics.clone()), goldens::check(golden, metrics, others)),
        })
    }

    /// The metrics of a producer that has to run here.
    pub fn require(&mut self, producer: &str, timeout_s: Option<u32>) -> Result<(Metrics, BTreeMap<String, String>)> {
        match self.measure(producer, timeout_s)? {
            Measurement::Taken(metrics, others) => Ok((metrics.clone(), others.clone())),
            Measurement::Skipped => Err(crate::output::refusal(failure(producer, "cannot run on this machine"))),
            Measurement::Failed(cause) => Err(crate::output::refusal(failure(producer, cause))),
        }
    }
}

pub fn failure(producer: &str, cause: &str) -> Finding {
    Finding::error(
        "producer-failed",
        format!("the producer `{producer}` {cause}"),
        "a producer prints one JSON object of finite numbers and exits with 0",
    )
}

/// The object that the output ends with. Lines of progress may come before it.
fn parse(stdout: &str) -> Option<Measurement> {
    let start = pattern!(r"(?m)^\{").find_iter(stdout).last().map_or(0, |found| found.start());
    // Python prints these bare, which is not JSON. Quoted, they can be reported by metric.
    let text = pattern!(r"(?i)(:\s*)(-?(?:nan|infinity|inf))(\s*[,}])").replace_all(&stdout[start..], r#"$1"$2"$3"#);
    let (mut metrics, mut others) = (Metrics::new(), BTreeMap::new());
    for (name, value) in serde_json::from_str::<Map<String, Value>>(&text).ok()? {
        match value.as_f64().or(value.as_bool().map(f64::from)) {
            Some(number) => _ = metrics.insert(name, number),
            None => _ = others.insert(name, value.to_string().chars().take(80).collect()),
        }
    }
    Some(Measurement::Taken(metrics, others))
}
