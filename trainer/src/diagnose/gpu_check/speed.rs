//! The speed targets, judged on the medians of alternating fits.

use super::verdicts::{Cost, Verdict, speed_up};
use crate::train::median;

/// Our fit, and the peer's that followed it.
pub type Pairs = Vec<(Cost, Option<Cost>)>;

/// Ours and the peer's. `None` where a fit did not report the figure.
fn medians(pairs: &Pairs, figure: fn(&Cost) -> Option<f64>) -> (f64, Option<f64>) {
    let ours: Option<Vec<_>> = pairs.iter().map(|(ours, _)| figure(ours)).collect();
    let theirs: Option<Vec<_>> = pairs.iter().map(|(_, theirs)| figure(theirs.as_ref()?)).collect();
    let [ours, theirs] = [ours, theirs].map(|values| values.map(|values| median(values.into_iter())));
    (ours.unwrap_or(f64::NAN), theirs)
}

pub fn small_batch(pairs: &Pairs) -> [Verdict; 2] {
    let fit = medians(pairs, |cost| cost.fit_s.map(|seconds| 1000.0 * seconds));
    let step = medians(pairs, |cost| Some(cost.step_ms));
    [speed_up("whole fit", 5.0, fit.0, fit.1), speed_up("step at the small batch", 6.0, step.0, step.1)]
}

pub fn large_batch(pairs: &Pairs) -> [Verdict; 2] {
    let step = medians(pairs, |cost| Some(cost.step_ms));
    let (ours, theirs) = medians(pairs, |cost| cost.reserved_mib);
    let memory = Verdict {
        check: "no more memory than the peer at the large batch".to_owned(),
        holds: theirs.map(|theirs| ours <= theirs),
        evidence: format!(
            "{ours:.0} MiB{}",
            theirs.map(|theirs| format!(" against {theirs:.0} MiB")).unwrap_or_default()
        ),
    };
    [speed_up("step at the large batch", 3.0, step.0, step.1), memory]
}

pub fn crowding([few, many]: [f64; 2]) -> Verdict {
    Verdict {
        check: "1,000 objects an image cost at most 1.5 times as much as 10".to_owned(),
        holds: Some(many <= 1.5 * few),
        evidence: format!("{many:.1} ms against {few:.1} ms"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Our fits take 1, 2 and 9 units of everything.
    fn outcomes(theirs: Option<f64>) -> Vec<&'static str> {
        let cost = |units: f64| Cost { step_ms: units, fit_s: Some(units), reserved_mib: Some(units) };
        let pairs = [9.0, 1.0, 2.0].map(|ours| (cost(ours), theirs.map(cost))).to_vec();
        small_batch(&pairs).iter().chain(&large_batch(&pairs)).map(Verdict::outcome).collect()
    }

    #[test]
    fn each_target_can_be_missed() {
        assert_eq!(outcomes(Some(12.0)), ["passed"; 4]);
        assert_eq!(outcomes(Some(11.0)), ["passed", "FAILED", "passed", "passed"]);
        assert_eq!(outcomes(Some(5.0)), ["FAILED", "FAILED", "FAILED", "passed"]);
        assert_eq!(outcomes(Some(1.9)), ["FAILED"; 4]);
        assert_eq!(outcomes(None), ["skipped"; 4]);
        assert_eq!([[2.0, 3.0], [2.0, 3.1]].map(|times| crowding(times).outcome()), ["passed", "FAILED"]);
    }
}
