//! Decides which runs a golden needs, and makes each of them once, however many goldens share it.

use super::producer::{self, NoResult};
use crate::output::{progress, refusal};
use crate::records::Records;
use crate::records::band::{Environment, FIRST_SEED};
use crate::records::golden::{Golden, Metrics, Spec};
use crate::records::tier_run::{Outcome, Probed, TierRun};
use crate::rules::readings::{self, Printed, Sample};
use crate::text::{count, one_line};
use anyhow::Result;
use plumbline_findings::Finding;
use std::collections::BTreeMap;
use std::path::Path;

pub struct Producers<'a> {
    root: &'a Path,
    records: &'a Records,
    /// By producer and seed.
    results: BTreeMap<(String, u32), Result<Printed, NoResult>>,
    probed: Vec<Probed>,
    /// Nothing may run: all results come from receipts.
    recalled_only: bool,
}

/// The result of checking a golden.
pub struct Checked {
    pub outcome: Outcome,
    /// For the gate's table.
    pub detail: String,
    /// The runs that decided, if there were any.
    pub sample: Option<Sample>,
    pub findings: Vec<Finding>,
}

impl Checked {
    pub fn errors(self) -> impl Iterator<Item = Finding> {
        self.findings.into_iter().filter(Finding::is_error)
    }

    fn without_result(golden: &Golden, no_result: &NoResult) -> Self {
        let finding = golden.locate(no_result.finding(&golden.spec.producer), "producer", "producer");
        let (outcome, detail, findings) = match no_result {
            NoResult::Skipped => (Outcome::Skipped, "the producer cannot run here".into(), Vec::new()),
            NoResult::Failed(_) => (Outcome::Failed, finding.code.to_string(), vec![finding]),
        };
        Self { outcome, detail, sample: None, findings }
    }

    fn on(golden: &Golden, sample: Sample) -> Self {
        let findings = readings::check(golden, &sample);
        let (outcome, detail) = match findings.first() {
            Some(finding) => (Outcome::Failed, finding.code.to_string()),
            None => (Outcome::Passed, count(golden.spec.metrics().len(), "metric")),
        };
        Self { outcome, detail, sample: Some(sample), findings }
    }
}

impl<'a> Producers<'a> {
    pub fn new(root: &'a Path, records: &'a Records) -> Self {
        Self { root, records, results: BTreeMap::new(), probed: Vec::new(), recalled_only: false }
    }

    /// Producers that only give results from earlier runs, and never run.
    pub fn recalling(root: &'a Path, records: &'a Records) -> Self {
        Self { recalled_only: true, ..Self::new(root, records) }
    }

    /// Takes results from an earlier run on the same content.
    pub fn recall(&mut self, run: &TierRun) {
        let first = run.measured.iter().map(|(producer, metrics)| (producer, &FIRST_SEED, metrics));
        let seeded = run.seeded.iter().flat_map(|(producer, runs)| runs.iter().map(move |(s, m)| (producer, s, m)));
        for (producer, seed, metrics) in first.chain(seeded) {
            let printed = Printed { metrics: Metrics::clone(metrics), ..Printed::default() };
            self.results.insert((producer.clone(), *seed), Ok(printed));
        }
        self.probed.extend(run.probed.iter().cloned());
    }

    /// Writes down what [`Self::recall`] reads.
    pub fn record(self, run: &mut TierRun) {
        for ((producer, seed), result) in self.results {
            match (seed, result) {
                (FIRST_SEED, Ok(printed)) => _ = run.measured.insert(producer, printed.metrics),
                (_, Ok(printed)) => _ = run.seeded.entry(producer).or_default().insert(seed, printed.metrics),
                (_, Err(_)) => {}
            }
        }
        run.probed = self.probed;
    }

    pub fn has_run(&self, producer: &str) -> bool {
        self.results.keys().any(|(own, _)| own == producer)
    }

    /// Checks a band with one run and, only if that raises an alarm, decides on as many fresh seeds as the band has.
    pub fn check(&mut self, golden: &Golden) -> Result<Checked> {
        let spec = &golden.spec;
        if !spec.bands.is_empty() {
            match self.environment(spec)? {
                Err(no_result) => return Ok(Checked::without_result(golden, &no_result)),
                Ok(here) if spec.band_in(&here).is_none() => {
                    let (detail, findings) = ("no band here".into(), vec![readings::no_band(golden, &here)]);
                    return Ok(Checked { outcome: Outcome::Skipped, detail, sample: None, findings });
                }
                Ok(_) => {}
            }
        }
        let first = match self.sample(spec, &[FIRST_SEED])? {
            Ok(first) => first,
            Err(no_result) => return Ok(Checked::without_result(golden, &no_result)),
        };
        let alarm = readings::read(golden, &first).into_iter().find(|reading| !reading.passed && !reading.is_single());
        let band = spec.band_in(&first.environment).filter(|_| readings::missing(golden, &first).is_empty());
        let Some((alarm, band)) = alarm.zip(band) else { return Ok(Checked::on(golden, first)) };
        progress(&format!("confirming: {}", one_line(&alarm.describe())));
        let confirming = match self.sample(spec, &band.fresh_seeds())? {
            Ok(confirming) => confirming,
            Err(no_result) => return Ok(Checked::without_result(golden, &no_result)),
        };
        let dismissal = readings::dismissed(golden, &alarm, &confirming);
        let mut checked = Checked::on(golden, confirming);
        if checked.outcome == Outcome::Passed {
            checked.detail += ", after an alarm that was not confirmed";
            checked.findings.push(dismissal);
        }
        Ok(checked)
    }

    /// The runs with these seeds and with the first. One that fails ends the sample.
    pub fn sample(&mut self, spec: &Spec, seeds: &[u32]) -> Result<Result<Sample, NoResult>> {
        let is_seeded = !spec.bands.is_empty() || seeds != [FIRST_SEED];
        let mut sample = Sample::default();
        if is_seeded {
            sample.environment = match self.environment(spec)? {
                Ok(environment) => environment,
                Err(no_result) => return Ok(Err(no_result)),
            };
        }
        for (index, &seed) in [FIRST_SEED].iter().chain(seeds).enumerate() {
            match self.measure(spec, seed, is_seeded)?.clone() {
                Ok(printed) if index == 0 => sample.first = printed,
                Ok(printed) => _ = sample.runs.insert(seed, printed),
                // A producer that ran with the first seed may not skip another seed.
                Err(NoResult::Skipped) if index > 0 => {
                    return Ok(Err(NoResult::Failed("exited with 77".into()).with_seed(seed)));
                }
                Err(no_result) => return Ok(Err(if is_seeded { no_result.with_seed(seed) } else { no_result })),
            }
        }
        Ok(Ok(sample))
    }

    /// The same, of a producer that has to run here.
    pub fn require(&mut self, spec: &Spec, seeds: &[u32]) -> Result<Sample> {
        self.sample(spec, seeds)?.map_err(|no_result| refusal(no_result.finding(&spec.producer)))
    }

    pub fn environment(&mut self, spec: &Spec) -> Result<Result<Environment, NoResult>> {
        let (producer, probes) = (spec.producer.clone(), spec.probes.clone());
        if let Some(known) = self.probed.iter().find(|known| known.producer == producer && known.probes == probes) {
            return Ok(Ok(known.environment.clone()));
        }
        if self.recalled_only {
            return Ok(Err(not_recalled()));
        }
        let found = producer::probe(&probes, self.root, self.timeout_s(spec))?;
        self.probed.extend(found.clone().ok().map(|environment| Probed { producer, probes, environment }));
        Ok(found)
    }

    fn measure(&mut self, spec: &Spec, seed: u32, is_seeded: bool) -> Result<&Result<Printed, NoResult>> {
        let key = (spec.producer.clone(), seed);
        if !self.results.contains_key(&key) {
            let result = if self.recalled_only {
                Err(not_recalled())
            } else {
                let which = if is_seeded { format!(" seed {seed}") } else { String::new() };
                progress(&format!("measuring{which}: {}", one_line(&spec.producer)));
                let command = self.records.policy.producers.command(&spec.producer);
                producer::result(&producer::run(&command, self.root, self.root, seed, self.timeout_s(spec))?)
            };
            self.results.insert(key.clone(), result);
        }
        Ok(&self.results[&key])
    }

    /// The longest timeout among the goldens that share the producer.
    pub fn timeout_s(&self, spec: &Spec) -> u32 {
        let own = |spec: &Spec| spec.timeout_s.unwrap_or(self.records.policy.limits.producer_timeout_s);
        let sharing = self.records.all_goldens().filter(|golden| golden.spec.producer == spec.producer);
        sharing.map(|golden| own(&golden.spec)).fold(own(spec), u32::max)
    }
}

fn not_recalled() -> NoResult {
    NoResult::Failed("has no result in the receipt".into())
}
