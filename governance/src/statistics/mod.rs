//! The statistics of a few noisy runs. All of it is Student's t: with three to ten runs, the normal distribution's
//! 1.96 or a bootstrap raises several times the false alarms that it promises.

pub mod paired;
pub mod power;
pub mod ratio;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance of a false alarm that bands and verdicts accept.
pub const ALPHA: f64 = 0.05;

/// The size, mean and standard deviation of a sample of at least two values.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub count: usize,
    pub mean: f64,
    pub sd: f64,
}

impl Summary {
    pub fn of(values: &[f64]) -> Self {
        let (count, mean) = (values.len(), mean(values));
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { count, mean, sd: (squares / (count - 1) as f64).sqrt() }
    }

    /// How far the mean of `runs` new values may lie from this mean. Chance takes it further with probability `alpha`.
    pub fn prediction_width(self, runs: usize, alpha: f64) -> f64 {
        critical_t(self.count, alpha) * self.sd * (1.0 / self.count as f64 + 1.0 / runs as f64).sqrt()
    }

    /// The interval that misses the true mean with probability `alpha`.
    pub fn interval(self, alpha: f64) -> [f64; 2] {
        let width = critical_t(self.count, alpha) * self.standard_error();
        [self.mean - width, self.mean + width]
    }

    /// The two-sided p-value of a true mean of zero.
    pub fn p_value(self) -> f64 {
        match self.sd == 0.0 {
            true => f64::from(self.mean == 0.0),
            false => 2.0 * student(self.count).sf((self.mean / self.standard_error()).abs()),
        }
    }

    fn standard_error(self) -> f64 {
        self.sd / (self.count as f64).sqrt()
    }
}

/// Summed as offsets from the first value, so that equal values have exactly that mean, and no spread.
pub fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

pub fn has_spread(values: &[f64]) -> bool {
    values.iter().any(|value| *value != values[0])
}

fn student(count: usize) -> StudentsT {
    StudentsT::new(0.0, 1.0, (count - 1) as f64).expect("a sample has at least two values")
}

/// The size of t that a sample of `count` exceeds with probability `alpha`.
fn critical_t(count: usize, alpha: f64) -> f64 {
    student(count).inverse_cdf(1.0 - alpha / 2.0)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    /// Real scores of seeds 0, 1 and 2, at three commits that do the same arithmetic.
    pub const KEYPOINTS: [[f64; 3]; 3] = [[0.5696, 0.6187, 0.5331], [0.5486, 0.7259, 0.5858], [0.4919, 0.5668, 0.5715]];
    pub const ORIENTED: [[f64; 3]; 3] = [[0.9783, 0.9690, 0.9696], [0.9388, 0.9628, 0.9544], [0.9088, 0.9379, 0.9670]];

    /// Equal when rounded to the decimals that `expected` was published with.
    #[track_caller]
    pub fn assert_rounds_to<const N: usize>(actual: [f64; N], expected: [f64; N], decimals: usize) {
        let shown = |numbers: [f64; N]| numbers.map(|number| format!("{number:.decimals$}"));
        assert_eq!(shown(actual), shown(expected));
    }

    /// Normal noise by Box and Muller's transform, which shares nothing with the code under test.
    pub struct Noise(ChaCha8Rng);

    impl Noise {
        pub fn seeded(seed: u64) -> Self {
            Self(ChaCha8Rng::seed_from_u64(seed))
        }

        pub fn draw(&mut self, count: usize, mean: f64, sd: f64) -> Vec<f64> {
            let mut standard = || {
                let (radius, turn): (f64, f64) = (self.0.random(), self.0.random());
                (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * turn).cos()
            };
            (0..count).map(|_| mean + sd * standard()).collect()
        }
    }

    /// Within four standard errors of a rate that was published with three decimals.
    #[track_caller]
    pub fn assert_rate(expected: f64, trials: usize, mut happens: impl FnMut() -> bool) {
        let rate = (0..trials).filter(|_| happens()).count() as f64 / trials as f64;
        let allowed = 4.0 * (expected * (1.0 - expected) / trials as f64).sqrt() + 0.0005;
        assert!((rate - expected).abs() <= allowed, "{rate} is not {expected} ± {allowed}");
    }

    #[test]
    fn critical_values_are_those_of_the_printed_tables() {
        let found = [(2, 0.05), (3, 0.05), (5, 0.05), (3, 0.1), (10, 0.01), (3, 0.001), (1001, 0.05)];
        let expected = [12.706, 4.303, 2.776, 2.920, 3.250, 31.599, 1.962];
        assert_rounds_to(found.map(|(count, alpha)| critical_t(count, alpha)), expected, 3);
    }

    #[test]
    fn equal_values_have_their_own_mean_and_no_spread() {
        let summary = Summary::of(&[0.1; 7]);
        assert_eq!([summary.mean, summary.sd, summary.prediction_width(1, ALPHA)], [0.1, 0.0, 0.0]);
    }
}
