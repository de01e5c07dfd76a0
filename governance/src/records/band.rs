//! A band: the raw values of several seeds in one environment, and the results that they make likely.

use crate::statistics::{ALPHA, Summary, has_spread};
use crate::text::{decimals, list};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// With two seeds a band is 31 standard deviations wide, and would detect nothing.
pub const SEED_COUNTS: RangeInclusive<usize> = 3..=1000;
pub const DEFAULT_SEEDS: u32 = 5;
/// The seed of a golden's single values, and of the one run that checks a band.
pub const FIRST_SEED: u32 = 0;

/// What results may depend on besides the code and the seed, such as the device.
pub type Environment = BTreeMap<String, String>;
/// For each fact about the environment, a line of `sh` that prints it.
pub type Probes = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Band {
    pub environment: Environment,
    pub seeds: Vec<u32>,
    /// For each metric, one value a seed.
    pub values: BTreeMap<String, Vec<f64>>,
}

impl Band {
    /// The mean of a metric, and how far from it the mean of `runs` new runs may lie.
    pub fn prediction(&self, metric: &str, runs: usize) -> Option<(f64, f64)> {
        let summary = Summary::of(self.values.get(metric)?);
        let noisy = self.values.values().filter(|values| has_spread(values)).count().max(1);
        Some((summary.mean, summary.prediction_width(runs, ALPHA / noisy as f64)))
    }

    /// As many seeds again, none of which the band has seen.
    pub fn fresh_seeds(&self) -> Vec<u32> {
        (FIRST_SEED + 1..).filter(|seed| !self.seeds.contains(seed)).take(self.seeds.len()).collect()
    }

    /// "band of 5 seeds for arch x86_64, os linux: map mean 0.5791, sd 0.0653".
    pub fn describe(&self) -> String {
        let metrics = self.values.iter().filter(|(_, values)| values.len() > 1).map(|(metric, values)| {
            let Summary { mean, sd, .. } = Summary::of(values);
            format!("{metric} mean {}, sd {}", decimals(mean), decimals(sd))
        });
        format!("band of {} seeds for {}: {}", self.seeds.len(), describe(&self.environment), list(metrics))
    }

    /// Why the band cannot be used, as the end of a sentence.
    pub fn fault(&self) -> Option<String> {
        let count = self.seeds.len();
        if !SEED_COUNTS.contains(&count) {
            return Some(format!("needs {} to {} seeds, and has {count}", SEED_COUNTS.start(), SEED_COUNTS.end()));
        }
        if self.seeds.iter().collect::<BTreeSet<_>>().len() < count {
            return Some("lists a seed twice".into());
        }
        if self.values.is_empty() {
            return Some("holds no metric".into());
        }
        self.values.iter().find_map(|(metric, values)| match () {
            () if values.len() != count => {
                Some(format!("has {count} seeds, but {} values of `{metric}`", values.len()))
            }
            () if !Summary::of(values).sd.is_finite() => Some(format!("is infinitely wide for `{metric}`")),
            () => None,
        })
    }
}

/// "arch x86_64, device H100, os linux".
pub fn describe(environment: &Environment) -> String {
    list(environment.iter().map(|(fact, value)| format!("{fact} {value}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::mean;
    use crate::statistics::tests::{Noise, assert_rate, assert_rounds_to};

    const SIGMA: f64 = 0.065;
    const TRIALS: usize = 5000;

    fn band(metrics: &[Vec<f64>]) -> Band {
        let values = metrics.iter().enumerate().map(|(name, values)| (name.to_string(), values.clone())).collect();
        Band { environment: Environment::new(), seeds: (0..metrics[0].len() as u32).collect(), values }
    }

    fn alarms(band: &Band, metric: &str, new: &[f64]) -> bool {
        let (centre, width) = band.prediction(metric, new.len()).unwrap();
        (mean(new) - centre).abs() > width
    }

    #[test]
    fn alarm_rates_are_the_published_ones() {
        let mut noise = Noise::seeded(0);
        for (sealed, stages, rates) in [
            (5, &[1][..], [0.050, 0.193, 0.566]),
            (5, &[5], [0.050, 0.458, 0.945]),
            (10, &[10], [0.050, 0.864, 1.0]),
            (5, &[1, 5], [0.013, 0.157, 0.562]),
        ] {
            for (shift, rate) in [0.0, 0.1, 0.2].into_iter().zip(rates) {
                assert_rate(rate, TRIALS, || {
                    let band = band(&[noise.draw(sealed, 0.6, SIGMA)]);
                    stages.iter().all(|runs| alarms(&band, "0", &noise.draw(*runs, 0.6 - shift, SIGMA)))
                });
            }
        }
    }

    #[test]
    fn one_seed_with_a_tolerance_raises_many_false_alarms() {
        let mut noise = Noise::seeded(0);
        let text =
            |value: f64| format!(r#"{{"producer": "x", "values": {{"m": {value}}}, "tolerances": {{"m": 0.05}}}}"#);
        for (shift, rate) in [(0.0, 0.587), (0.1, 0.758), (0.2, 0.952)] {
            assert_rate(rate, TRIALS, || {
                let runs = noise.draw(2, 0.6, SIGMA);
                let spec: crate::records::golden::Spec = serde_json::from_str(&text(runs[0])).unwrap();
                let (lower, upper) = spec.edges("m");
                !(lower..=upper).contains(&(runs[1] - shift))
            });
        }
    }

    #[test]
    fn noisy_metrics_share_the_false_alarms_and_flat_ones_take_none() {
        let (noisy, flat) = (vec![1.0, 2.0, 3.0], vec![7.0; 3]);
        let t = |metrics: &[Vec<f64>]| band(metrics).prediction("0", 1).unwrap().1 / (4.0_f64 / 3.0).sqrt();
        // t(0.975, 2) and t(0.995, 2).
        assert_rounds_to([t(&[noisy.clone(), flat]), t(&vec![noisy; 5])], [4.303, 9.925], 3);
    }

    #[test]
    fn fresh_seeds_are_neither_sealed_nor_the_one_that_raised_the_alarm() {
        let sealed = |seeds: [u32; 3]| Band { seeds: seeds.into(), ..band(&[vec![0.0; 3]]) }.fresh_seeds();
        assert_eq!([sealed([0, 1, 2]), sealed([2, 7, u32::MAX])], [[3, 4, 5], [1, 3, 4]]);
    }
}
