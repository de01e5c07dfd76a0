//! How many pairs of runs it takes to see a shift.

use super::{ALPHA, critical_t};
use statrs::distribution::{Chi, Continuous, ContinuousCDF, Normal};

const WANTED_POWER: f64 = 0.8;
pub const MAX_PAIRS: usize = 100_000;
const STEPS: usize = 1000;

/// The fewest pairs that show a true shift of `effect` standard deviations four times in five, unless that takes more than the limit.
pub fn pairs_needed(effect: f64) -> Option<usize> {
    let enough = |pairs| power(pairs, effect) >= WANTED_POWER;
    let (mut too_few, mut sufficient) = (1, Some(MAX_PAIRS).filter(|pairs| enough(*pairs))?);
    while sufficient - too_few > 1 {
        let middle = too_few.midpoint(sufficient);
        *(if enough(middle) { &mut sufficient } else { &mut too_few }) = middle;
    }
    Some(sufficient)
}

/// The chance that a two-sided t test rejects: the two tails of the noncentral t distribution.
///
/// That variable is (Z + shift) / (χ / √ν). Given χ its tails are normal ones, which are averaged here over χ by the
/// midpoint rule. χ has a standard deviation under 0.71, so nothing of it lies further than 7 from √ν.
fn power(pairs: usize, effect: f64) -> f64 {
    let freedom = pairs as u64 - 1;
    let (chi, centre) = (Chi::new(freedom).expect("there are at least two pairs"), (freedom as f64).sqrt());
    let (shift, critical, normal) = (effect * (pairs as f64).sqrt(), critical_t(pairs, ALPHA), Normal::standard());
    let start = (centre - 7.0).max(0.0);
    let step = (centre + 7.0 - start) / STEPS as f64;
    let slice = |index: usize| {
        let at = start + (index as f64 + 0.5) * step;
        let edge = critical * at / centre;
        chi.ln_pdf(at).exp() * step * (normal.cdf(shift - edge) + normal.cdf(-shift - edge))
    };
    (0..STEPS).map(slice).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::tests::assert_rounds_to;

    /// With `t, nct` from `scipy.stats` and `c = t.ppf(.975, n - 1)`:
    /// `nct.sf(c, n - 1, d * n**.5) + nct.sf(c, n - 1, -d * n**.5)`.
    #[test]
    fn power_agrees_with_scipy() {
        let cases = [(2, 5.0), (3, 1.0), (5, 0.0), (16, 0.777), (200, 0.2), (50_000, 0.01)];
        assert_rounds_to(
            cases.map(|(pairs, effect)| power(pairs, effect)),
            [0.4210, 0.1793, 0.0500, 0.8274, 0.8037, 0.6088],
            4,
        );
    }

    #[test]
    fn the_usual_effects_need_the_usual_samples() {
        assert_eq!([0.2, 0.5, 0.8, 1e9].map(pairs_needed), [Some(199), Some(34), Some(15), Some(2)]);
        assert_eq!(pairs_needed(0.001), None);
    }
}
