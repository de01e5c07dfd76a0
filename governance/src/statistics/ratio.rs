//! The ratio of two positive quantities that were measured in pairs.

use super::{ALPHA, Summary};
use serde::Serialize;
use statrs::statistics::{Data, Max, Median, Min};

#[derive(Debug, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    pub fn of(values: Vec<f64>) -> Self {
        let data = Data::new(values);
        Self { median: data.median(), min: data.min(), max: data.max() }
    }
}

#[derive(Debug, Serialize)]
pub struct Ratio {
    /// The geometric mean of the pairs' ratios.
    pub estimate: f64,
    pub interval_95: [f64; 2],
}

impl Ratio {
    /// The interval is taken on logarithms, so that swapping the two gives exactly the reciprocal.
    pub fn of(numerators: &[f64], denominators: &[f64]) -> Self {
        let logs: Vec<f64> =
            numerators.iter().zip(denominators).map(|(above, below)| above.ln() - below.ln()).collect();
        let summary = Summary::of(&logs);
        Self { estimate: summary.mean.exp(), interval_95: summary.interval(ALPHA).map(f64::exp) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::tests::{Noise, assert_rate};

    #[test]
    fn the_interval_holds_the_true_ratio_nineteen_times_in_twenty_on_a_machine_that_drifts() {
        let mut noise = Noise::seeded(2);
        assert_rate(0.95, 4000, || {
            let drift = noise.draw(5, 0.0, 1.0);
            let [fast, slow] = [1.0, 3.0].map(|time| {
                let jitter = noise.draw(5, 0.0, 0.1).into_iter().zip(&drift);
                jitter.map(|(own, shared)| time * (own + shared).exp()).collect::<Vec<_>>()
            });
            let [lower, upper] = Ratio::of(&slow, &fast).interval_95;
            (lower..upper).contains(&3.0)
        });
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        let Spread { median, min, max } = Spread::of(vec![9.0, 1.0, 4.0, 2.0]);
        assert_eq!([median, min, max], [3.0, 1.0, 9.0]);
    }
}
