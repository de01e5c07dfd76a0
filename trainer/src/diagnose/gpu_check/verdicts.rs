//! From measurements to verdicts.

use crate::checkpoint::Steps;
use crate::runtime::self_check;
use crate::train::self_check::references::Agreement;
use serde::{Deserialize, Serialize};

/// The part of `summary.json` that is judged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    state_sha256: String,
    steps: Steps,
    #[serde(flatten)]
    pub cost: Cost,
}

/// What a peer reports too.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cost {
    pub step_ms: f64,
    pub fit_s: Option<f64>,
    pub reserved_mib: Option<f64>,
}

/// One fit in each mode.
#[derive(Clone, Serialize)]
pub struct Fits {
    pub images: u32,
    pub off: Measured,
    pub network: Measured,
    pub step: Measured,
}

/// The result of one check.
#[derive(Serialize)]
pub struct Verdict {
    /// What was checked.
    pub check: String,
    /// `None` if it was not measured.
    pub holds: Option<bool>,
    /// What was measured.
    pub evidence: String,
}

impl Verdict {
    /// `passed`, `FAILED` or `skipped`.
    pub fn outcome(&self) -> &'static str {
        self.holds.map_or("skipped", |holds| if holds { "passed" } else { "FAILED" })
    }
}

pub fn modes(Fits { images, off, network, step }: &Fits) -> [Verdict; 3] {
    let verdict = |check: &str, holds, evidence| Verdict {
        check: format!("{images} images: {check}"),
        holds: Some(holds),
        evidence,
    };
    let [eager, split, replayed] = [off, network, step].map(|fit| &fit.state_sha256);
    // Runs that skipped every update would also agree, so no update may be skipped.
    let clean = |Steps { replayed, eager, skipped }| replayed == off.steps.eager && eager + skipped == 0;
    let [off_ms, network_ms, step_ms] = [off, network, step].map(|fit| fit.cost.step_ms);
    [
        verdict(
            "the three modes agree",
            eager == split && eager == replayed,
            format!("off {eager:.12}, network {split:.12}, step {replayed:.12}"),
        ),
        verdict(
            "every step is replayed",
            clean(network.steps) && clean(step.steps),
            format!("{} replayed, {} eager, {} skipped", step.steps.replayed, step.steps.eager, step.steps.skipped),
        ),
        verdict(
            "step is faster than off",
            step_ms < off_ms,
            format!("{step_ms:.1} ms, network {network_ms:.1} ms, off {off_ms:.1} ms"),
        ),
    ]
}

pub fn speed_up(what: &str, least: f64, our_ms: f64, their_ms: Option<f64>) -> Verdict {
    let against = |theirs: f64| format!(" against {theirs:.1} ms: {:.1}×", theirs / our_ms);
    Verdict {
        check: format!("{what}: at least {least}× as fast as the peer's"),
        holds: their_ms.map(|theirs| least * our_ms <= theirs),
        evidence: format!("{our_ms:.1} ms{}", their_ms.map_or(", and no time from a peer".to_owned(), against)),
    }
}

pub fn resumed(unbroken: &Measured, resumed: Option<&Measured>) -> Verdict {
    let digests = |resumed: &Measured| format!("{:.12} and {:.12}", resumed.state_sha256, unbroken.state_sha256);
    Verdict {
        check: "a killed and resumed fit equals an unbroken one".to_owned(),
        holds: resumed.map(|resumed| resumed.state_sha256 == unbroken.state_sha256),
        evidence: resumed.map_or("the fit ended before it could be killed".to_owned(), digests),
    }
}

/// `fits` are an eager and a replayed one.
pub fn replayed(setting: &str, fits: Option<[&Measured; 2]>) -> Verdict {
    let holds = |[off, step]: [&Measured; 2]| {
        off.state_sha256 == step.state_sha256 && step.steps.eager + step.steps.skipped == 0
    };
    let digests = |[off, step]: [&Measured; 2]| format!("off {:.12}, step {:.12}", off.state_sha256, step.state_sha256);
    Verdict {
        check: format!("{setting}: every step is replayed, and equals the eager one"),
        holds: fits.map(holds),
        evidence: fits.map_or("there is one GPU, or one image a batch".to_owned(), digests),
    }
}

pub fn start_up(verdict: &self_check::Verdict) -> Verdict {
    Verdict {
        check: format!("{} passes the start-up check", verdict.check),
        holds: Some(verdict.passed()),
        evidence: verdict.failure().unwrap_or_default().to_owned(),
    }
}

pub fn kernel(agreement: &Agreement) -> Verdict {
    Verdict {
        check: format!("kernel {} agrees with its reference", agreement.kernel),
        holds: Some(agreement.holds()),
        evidence: format!("{:.1e}, at most {:.0e}", agreement.difference, agreement.tolerance),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indices of the checks that do not pass, after `spoil` has changed a good result.
    fn not_passed(peer_step_ms: Option<f64>, spoil: fn(&mut Fits)) -> Vec<(usize, &'static str)> {
        let fit = |step_ms, replayed, eager| Measured {
            state_sha256: "same".to_owned(),
            cost: Cost { step_ms, fit_s: None, reserved_mib: None },
            steps: Steps { replayed, eager, skipped: 0 },
        };
        let mut fits = Fits { images: 8, off: fit(9.0, 0, 4), network: fit(5.0, 4, 0), step: fit(2.0, 4, 0) };
        spoil(&mut fits);
        let others = [
            speed_up("step", 3.0, 2.0, peer_step_ms),
            resumed(&fits.off, Some(&fits.step)),
            replayed("", Some([&fits.off, &fits.step])),
        ];
        let outcomes = modes(&fits).into_iter().chain(others).map(|verdict| verdict.outcome());
        outcomes.enumerate().filter(|(_, outcome)| *outcome != "passed").collect()
    }

    #[test]
    fn each_check_can_fail() {
        assert_eq!(not_passed(Some(6.0), |_| {}), []);
        assert_eq!(not_passed(Some(5.9), |_| {}), [(3, "FAILED")]);
        assert_eq!(not_passed(None, |_| {}), [(3, "skipped")]);
        assert_eq!(not_passed(Some(6.0), |fits| fits.network.state_sha256.push('!')), [(0, "FAILED")]);
        assert_eq!(
            not_passed(Some(6.0), |fits| fits.step.state_sha256.push('!')),
            [(0, "FAILED"), (4, "FAILED"), (5, "FAILED")]
        );
        assert_eq!(not_passed(Some(6.0), |fits| fits.step.steps.eager = 1), [(1, "FAILED"), (5, "FAILED")]);
        assert_eq!(not_passed(Some(6.0), |fits| fits.step.steps.skipped = 4), [(1, "FAILED"), (5, "FAILED")]);
        assert_eq!(not_passed(Some(6.0), |fits| fits.step.cost.step_ms = 9.0), [(2, "FAILED")]);
    }
}
