//! From measurements to verdicts.

use crate::Steps;
use serde::{Deserialize, Serialize};

/// The part of `summary.json` that is judged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    state_sha256: String,
    step_ms: f64,
    fit_s: f64,
    reserved_mib: Option<u64>,
    steps: Steps,
}

/// One fit in each mode.
#[derive(Clone, Serialize)]
pub struct Fits {
    pub images: u32,
    pub off: Measured,
    pub network: Measured,
    pub step: Measured,
}

#[derive(Serialize)]
pub struct Verdict {
    pub check: String,
    /// `None` if it was not measured.
    pub holds: Option<bool>,
    pub evidence: String,
}

impl Verdict {
    pub fn outcome(&self) -> &'static str {
        self.holds.map_or("skipped", |holds| if holds { "passed" } else { "FAILED" })
    }
}

pub fn judge(whole: &Fits, short: &Fits, peer_step_ms: Option<f64>) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for Fits { images, off, network, step } in [whole, short] {
        let mut add = |check: &str, holds, evidence| {
            verdicts.push(Verdict { check: format!("{images} images: {check}"), holds: Some(holds), evidence })
        };
        let [eager, split, replayed] = [off, network, step].map(|fit| &fit.state_sha256);
        add(
            "the three modes agree",
            eager == split && eager == replayed,
            format!("off {eager:.12}, network {split:.12}, step {replayed:.12}"),
        );
        // Runs that skip every update would agree too.
        let counts = [network, step].map(|fit| fit.steps);
        let clean = counts.iter().all(|steps| steps.replayed == off.steps.eager && steps.eager + steps.skipped == 0);
        add(
            "every step is replayed",
            clean,
            format!("{} replayed, {} eager, {} skipped", step.steps.replayed, step.steps.eager, step.steps.skipped),
        );
        add(
            "step is faster than off",
            step.step_ms < off.step_ms,
            format!("{:.1} ms, network {:.1} ms, off {:.1} ms", step.step_ms, network.step_ms, off.step_ms),
        );
    }
    let ours = whole.step.step_ms;
    verdicts.push(Verdict {
        check: "step takes at most a third of the peer's time".to_owned(),
        holds: peer_step_ms.map(|theirs| 3.0 * ours <= theirs),
        evidence: peer_step_ms
            .map_or("no time from a peer".to_owned(), |theirs| format!("{ours:.1} ms against {theirs:.1} ms")),
    });
    verdicts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indices of the checks that do not pass, after `spoil` has changed the short fits of a good result.
    fn not_passed(peer_step_ms: Option<f64>, spoil: fn(&mut Fits)) -> Vec<(usize, &'static str)> {
        let fit = |step_ms, replayed, eager| Measured {
            state_sha256: "same".to_owned(),
            step_ms,
            fit_s: 1.0,
            reserved_mib: None,
            steps: Steps { replayed, eager, skipped: 0 },
        };
        let whole = Fits { images: 8, off: fit(9.0, 0, 4), network: fit(5.0, 4, 0), step: fit(2.0, 4, 0) };
        let mut short = whole.clone();
        spoil(&mut short);
        judge(&whole, &short, peer_step_ms)
            .iter()
            .map(Verdict::outcome)
            .enumerate()
            .filter(|(_, outcome)| *outcome != "passed")
            .collect()
    }

    #[test]
    fn each_check_can_fail() {
        assert_eq!(not_passed(Some(6.0), |_| {}), []);
        assert_eq!(not_passed(Some(5.9), |_| {}), [(6, "FAILED")]);
        assert_eq!(not_passed(None, |_| {}), [(6, "skipped")]);
        assert_eq!(not_passed(Some(6.0), |fits| fits.network.state_sha256.push('!')), [(3, "FAILED")]);
        assert_eq!(not_passed(Some(6.0), |fits| fits.step.steps.eager = 1), [(4, "FAILED")]);
        assert_eq!(not_passed(Some(6.0), |fits| fits.step.steps.skipped = 4), [(4, "FAILED")]);
        assert_eq!(not_passed(Some(6.0), |fits| fits.step.step_ms = 9.0), [(5, "FAILED")]);
    }
}
