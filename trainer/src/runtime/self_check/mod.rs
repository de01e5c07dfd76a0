//! The start-up check: a device must show that a kernel, or replay, is right on it before `auto` uses that.
//!
//! This module runs checks and keeps their verdicts. Callers say what a check does, since most need a network.

mod cache;
mod child;

pub use child::{isolate_checks, serve};

use super::{Hardware, Ranks};
use crate::config::{Capture, Kernel, KernelChoice};
use crate::error::catching;
use crate::{Code, Result};
use cache::Cache;
use plumbline_accel::kernels::{Trial, difference};
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use std::fmt;
use tch::Device;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Kernel(Kernel),
    /// Replay in this mode, with these kernels, against eager steps.
    Replay(Capture, KernelChoice),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// It ran, and its results were wrong.
    Wrong(String),
    /// It ended with an error, after which the process may be unable to use the GPU.
    Crashed(String),
    /// It could not run, for a reason that may pass, such as a full GPU. This outcome is not cached.
    NotRun(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub check: Check,
    pub outcome: Outcome,
}

/// Runs one check on a device that has been entered.
pub type RunCheck = fn(&Hardware, Check) -> Result<Outcome>;

/// Whether verdicts from earlier runs count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cached {
    Use,
    Replace,
}

/// A verdict for each check, in their order.
///
/// Call it before entering the device: a GPU in exclusive mode admits only one process at a time.
pub fn verdicts(hardware: &Hardware, checks: &[Check], run: RunCheck, cached: Cached) -> Result<Vec<Verdict>> {
    let cache = Cache::of(hardware);
    let mut known = Vec::new();
    if cached == Cached::Use {
        known.extend(checks.iter().filter_map(|&check| cache.read(check)));
    }
    loop {
        let is_known = |check: &Check| known.iter().any(|verdict: &Verdict| verdict.check == *check);
        let missing: Vec<_> = checks.iter().copied().filter(|check| !is_known(check)).collect();
        if missing.is_empty() {
            break;
        }
        let mut keep = |verdict: Verdict| {
            cache.write(&verdict);
            known.push(verdict);
        };
        match child::program().filter(|_| hardware.gpu.is_some()) {
            Some(program) => child::run(program, hardware, &missing).into_iter().for_each(keep),
            None => run_here(hardware, &missing, run, &mut keep)?,
        }
    }
    known.sort_by_key(|verdict| checks.iter().position(|&check| check == verdict.check));
    Ok(known)
}

/// Stops after the first check that ends with an error: the next ones could fail only because of it.
fn run_here(hardware: &Hardware, checks: &[Check], run: RunCheck, report: &mut dyn FnMut(Verdict)) -> Result<()> {
    let alone = Hardware { ranks: Ranks::default(), ..hardware.clone() };
    alone.enter()?;
    plumbline_accel::set_deterministic(true)?;
    for &check in checks {
        match catching(|| run(&alone, check)) {
            Ok(outcome) => report(Verdict { check, outcome }),
            Err(error) => {
                let cause = error.findings()[0].message.clone();
                let may_pass = error.is_out_of_memory() || error.has(Code::Io);
                report(Verdict {
                    check,
                    outcome: if may_pass { Outcome::NotRun(cause) } else { Outcome::Crashed(cause) },
                });
                break;
            }
        }
    }
    Ok(())
}

/// Turns on the one kernel that inference has, if it is `allowed` and, on a GPU, passes its check.
/// If it fails the check, a warning says so.
pub fn for_inference(hardware: Hardware, allowed: KernelChoice) -> Result<(Hardware, Option<Finding>)> {
    let run: RunCheck = |hardware, _| Ok(against_cpu_build(hardware, Kernel::Norm));
    let mut warning = None;
    if allowed.has(Kernel::Norm) && hardware.gpu.is_some() {
        warning = verdicts(&hardware, &[Check::Kernel(Kernel::Norm)], run, Cached::Use)?[0].warning(&hardware);
    }
    let is_on = allowed.has(Kernel::Norm) && warning.is_none();
    Ok((hardware.with_kernels(is_on.then_some(Kernel::Norm).into_iter().collect()), warning))
}

/// Runs a kernel's trials on the device and in the kernel's CPU build, and compares the results on the host.
pub fn against_cpu_build(hardware: &Hardware, kernel: Kernel) -> Outcome {
    let kind = hardware.precision.kind();
    let trials: &[Trial] = match kernel {
        Kernel::Render => &[Trial::Render],
        Kernel::Norm => &[Trial::Norm(kind), Trial::LargeNorm(kind)],
        Kernel::Loss => &[Trial::BoxLoss, Trial::MaskLoss, Trial::KeypointLoss],
        Kernel::Update => &[Trial::Update],
    };
    let mut outcome = Outcome::Passed;
    for trial in trials {
        let difference = difference(&trial.run(hardware.device), &trial.run(Device::Cpu));
        if difference.is_nan() || difference > trial.tolerance() {
            outcome = Outcome::Wrong(format!("its results differ from its CPU build's by {difference:.1e}"));
        }
    }
    outcome
}

impl Verdict {
    pub fn passed(&self) -> bool {
        self.outcome == Outcome::Passed
    }

    /// Why the check did not pass.
    pub fn failure(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Passed => None,
            Outcome::Wrong(cause) | Outcome::Crashed(cause) | Outcome::NotRun(cause) => Some(cause),
        }
    }

    /// What to tell the user, if the check did not pass.
    pub fn warning(&self, hardware: &Hardware) -> Option<Finding> {
        let cause = self.failure()?;
        let message = format!("{} failed its check on {}, and is off: {cause}", self.check, hardware.name);
        let code = if matches!(self.check, Check::Kernel(_)) { Code::Kernels } else { Code::Capture };
        let help = "work goes on without it, more slowly; `plumb-train doctor` checks again; please report this";
        Some(Finding::warning(code, message, help))
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel(kernel) => write!(f, "the {kernel} kernel"),
            Self::Replay(capture, _) => write!(f, "replay of the {capture}"),
        }
    }
}
