//! A paired test on the differences between two commits, seed by seed.

use super::power::pairs_needed;
use super::{ALPHA, Summary};
use crate::text::rounded;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Identical,
    /// No shift as large as the margin.
    #[serde(rename = "no shift")]
    NoShift,
    Shift,
    Underpowered,
}

/// The verdict on one metric, and the numbers behind it.
#[derive(Debug, Serialize)]
pub struct Assessment {
    pub mean: f64,
    pub sd: f64,
    pub p: f64,
    /// `p` after Holm's correction for the other metrics that were tested.
    pub p_holm: f64,
    pub interval_90: [f64; 2],
    pub verdict: Verdict,
    /// Only where it is underpowered, and some number of pairs would do.
    pub pairs_needed: Option<usize>,
}

/// Assesses metrics together. Each comes as its differences, and the least shift that would matter.
pub fn assess(metrics: &[(Vec<f64>, f64)]) -> Vec<Assessment> {
    let summaries: Vec<Summary> = metrics.iter().map(|(differences, _)| Summary::of(differences)).collect();
    let is_identical = |summary: &Summary| summary.mean == 0.0 && summary.sd == 0.0;
    // A metric that did not move at all is not tested, and so does not count in Holm's correction.
    let mut tested: Vec<f64> =
        summaries.iter().filter(|summary| !is_identical(summary)).map(|summary| summary.p_value()).collect();
    tested.sort_by(f64::total_cmp);
    let one = |(summary, (_, margin)): (&Summary, &(Vec<f64>, f64))| {
        let (p, interval_90) = (summary.p_value(), summary.interval(2.0 * ALPHA).map(rounded));
        let p_holm = holm(&tested, p);
        let verdict = match () {
            () if is_identical(summary) => Verdict::Identical,
            () if interval_90.iter().all(|end| end.abs() < *margin) => Verdict::NoShift,
            () if p_holm < ALPHA => Verdict::Shift,
            () => Verdict::Underpowered,
        };
        // The pairs that were run were too few, so the estimate has to be higher than their number.
        let needed = (verdict == Verdict::Underpowered).then(|| pairs_needed(margin / summary.sd)).flatten();
        let pairs_needed = needed.map(|pairs| pairs.max(summary.count + 1));
        Assessment { mean: summary.mean, sd: summary.sd, p, p_holm, interval_90, verdict, pairs_needed }
    };
    summaries.iter().zip(metrics).map(one).collect()
}

/// Holm's step-down adjustment of `p`, among p-values in rising order.
fn holm(sorted: &[f64], p: f64) -> f64 {
    let steps = sorted.iter().enumerate().take_while(|(_, other)| **other <= p);
    steps.map(|(rank, other)| other * (sorted.len() - rank) as f64).fold(p, f64::max).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::tests::{KEYPOINTS, Noise, ORIENTED, assert_rate, assert_rounds_to};

    fn alone(differences: &[f64]) -> Assessment {
        assess(&[(differences.to_vec(), 0.05)]).remove(0)
    }

    #[test]
    fn the_worked_differences_get_their_verdicts() {
        use Verdict::*;
        let minus = |table: [[f64; 3]; 3], to: usize, from: usize| {
            table[to].iter().zip(table[from]).map(|(to, from)| to - from).collect::<Vec<_>>()
        };
        for (differences, sd, expected, verdict, pairs) in [
            (minus(KEYPOINTS, 1, 0), 0.064339, [0.0463, 0.3388, -0.0622, 0.1548], Underpowered, Some(16)),
            (minus(KEYPOINTS, 2, 1), 0.074443, [-0.0767, 0.2163, -0.2022, 0.0488], Underpowered, Some(20)),
            (minus(ORIENTED, 1, 0), 0.017226, [-0.0203, 0.1780, -0.0493, 0.0087], NoShift, None),
            (minus(ORIENTED, 2, 0), 0.033572, [-0.0344, 0.2179, -0.0910, 0.0222], Underpowered, Some(6)),
            (vec![-0.09, -0.11, -0.10, -0.08, -0.12], 0.015811, [-0.1, 0.0001, -0.1151, -0.0849], Shift, None),
        ] {
            let found = alone(&differences);
            assert_rounds_to([found.sd], [sd], 6);
            assert_rounds_to([found.mean, found.p, found.interval_90[0], found.interval_90[1]], expected, 4);
            assert_eq!((found.verdict, found.pairs_needed), (verdict, pairs));
        }
    }

    #[test]
    fn differences_without_spread_are_judged_by_their_size() {
        let verdicts = [0.0, 0.01, 0.55 - 0.5, 0.15 - 0.1, -0.2].map(|difference| alone(&[difference; 3]).verdict);
        assert_eq!(verdicts, [Verdict::Identical, Verdict::NoShift, Verdict::Shift, Verdict::Shift, Verdict::Shift]);
    }

    #[test]
    fn holms_correction_steps_down_and_never_reorders() {
        let sorted = [0.005, 0.01, 0.03, 0.04];
        assert_rounds_to(sorted.map(|p| holm(&sorted, p)), [0.02, 0.03, 0.06, 0.06], 9);
    }

    #[test]
    fn four_metrics_that_did_not_move_show_a_shift_once_in_twenty() {
        let mut noise = Noise::seeded(1);
        // Some metric is rejected exactly if the least p is under 0.05 / 4.
        assert_rate(1.0 - (1.0 - ALPHA / 4.0).powi(4), 4000, || {
            let mut sorted = [(); 4].map(|()| Summary::of(&noise.draw(3, 0.0, 0.065)).p_value());
            sorted.sort_by(f64::total_cmp);
            sorted.iter().any(|p| holm(&sorted, *p) < ALPHA)
        });
    }

    #[test]
    fn a_borderline_shift_is_lost_among_other_metrics_but_not_among_identical_ones() {
        let borderline = (vec![0.07, 0.10, 0.13], 0.05);
        let beside = |other: [f64; 3]| assess(&[borderline.clone(), (other.to_vec(), 0.05)])[0].verdict;
        assert_eq!([beside([0.0; 3]), beside([-0.1, 0.0, 0.1])], [Verdict::Shift, Verdict::Underpowered]);
    }
}
