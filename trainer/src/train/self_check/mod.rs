//! Choosing a run's kernels and capture mode from what its device has proved.

pub mod references;
mod replay;

pub use replay::trains;

use super::step::choose_capture;
use crate::Result;
use crate::checkpoint::Automatic;
use crate::config::{Capture, Config, Kernel, KernelChoice};
use crate::runtime::Hardware;
use crate::runtime::self_check::{self, Cached, Check, Outcome, Verdict};
use plumbline_findings::Finding;

/// A run's kernels and capture mode, and the checks that led to them.
pub struct Proof {
    pub kernels: KernelChoice,
    pub capture: Capture,
    pub automatic: Automatic,
    pub verdicts: Vec<Verdict>,
}

/// Runs any check. On the CPU there is no second build to compare with, so a kernel meets libtorch's operators.
pub fn run_check(hardware: &Hardware, check: Check) -> Result<Outcome> {
    match check {
        Check::Kernel(kernel) if hardware.gpu.is_some() => Ok(self_check::against_cpu_build(hardware, kernel)),
        Check::Kernel(kernel) => references::check(hardware, kernel),
        Check::Replay(capture, kernels) => replay::check(&hardware.clone().with_kernels(kernels), capture),
    }
}

/// Settles `model.kernels` and `model.capture`. An automatic choice keeps only what passes its check: automatic
/// kernels start from those in `config`, which a resumed run has, or else from all. A named choice is not checked.
pub fn choose(
    config: &mut Config,
    hardware: &Hardware,
    automatic: Automatic,
    own_objective: bool,
    cached: Cached,
) -> Result<Proof> {
    let named_capture = config.model.capture.0.filter(|_| !automatic.capture);
    let mut capture = choose_capture(named_capture, hardware.gpu.is_some(), own_objective)?;
    let mut kernels = config.model.kernels.0.unwrap_or(KernelChoice::FUSED);
    let mut verdicts = Vec::new();
    if automatic.kernels {
        let checks: Vec<_> = kernels.iter().map(Check::Kernel).collect();
        verdicts = self_check::verdicts(hardware, &checks, run_check, cached)?;
        kernels = passed_kernels(&verdicts).collect();
    }
    if automatic.capture && capture != Capture::Off {
        let replay = self_check::verdicts(hardware, &[Check::Replay(capture, kernels)], run_check, cached)?.remove(0);
        if !replay.passed() {
            capture = Capture::Off;
        }
        verdicts.push(replay);
    }
    (config.model.kernels.0, config.model.capture.0) = (Some(kernels), Some(capture));
    Ok(Proof { kernels, capture, automatic, verdicts })
}

fn passed_kernels(verdicts: &[Verdict]) -> impl Iterator<Item = Kernel> {
    verdicts.iter().filter(|verdict| verdict.passed()).filter_map(|verdict| match verdict.check {
        Check::Kernel(kernel) => Some(kernel),
        Check::Replay(..) => None,
    })
}

impl Proof {
    pub fn warnings(&self, hardware: &Hardware) -> Vec<Finding> {
        self.verdicts.iter().filter_map(|verdict| verdict.warning(hardware)).collect()
    }

    /// One line, for the start of a run.
    pub fn describe(&self, hardware: &Hardware) -> String {
        let (device, reference) =
            if hardware.gpu.is_some() { ("GPU", "their CPU build") } else { ("CPU", "their plain references") };
        let (mut proved, mut failed) = (Vec::new(), Vec::new());
        let kernels: Vec<_> = passed_kernels(&self.verdicts).map(|kernel| kernel.to_string()).collect();
        if !kernels.is_empty() {
            proved.push(format!("the kernels {} match {reference}", kernels.join("+")));
        }
        for verdict in &self.verdicts {
            match verdict.check {
                Check::Replay(capture, _) if verdict.passed() => {
                    proved.push(format!("a replayed {capture} equals an eager one"));
                }
                Check::Replay(..) => failed.push("replay".to_owned()),
                Check::Kernel(kernel) => failed.extend((!verdict.passed()).then(|| kernel.to_string())),
            }
        }
        let proved = if proved.is_empty() { "nothing".to_owned() } else { proved.join(", and ") };
        let mut parts = vec![format!("on this {device}: {proved}")];
        if !failed.is_empty() {
            parts.push(format!("failed, and off: {}", failed.join(", ")));
        }
        let settings = [("kernels", self.automatic.kernels), ("capture", self.automatic.capture)];
        let named: Vec<_> = settings.iter().filter(|(_, is_automatic)| !is_automatic).map(|(name, _)| *name).collect();
        if !named.is_empty() {
            parts.push(format!("not checked, because the settings name them: {}", named.join(", ")));
        }
        parts.join("; ")
    }
}
