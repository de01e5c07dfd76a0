//! Whether this machine can train, shown by doing it.

use crate::config::{Capture, DeviceName, KernelChoice};
use crate::error::catching;
use crate::runtime::self_check::{self, Cached, Check};
use crate::runtime::{Hardware, host_memory, visible_gpus};
use crate::train::self_check::{references, run_check, trains};
use crate::{Code, Error, Result};
use plumbline_accel::cuda;
use plumbline_accel::kernels::Grid;
use plumbline_findings::Finding;

/// What tch 0.24 binds.
const WANTED_LIBTORCH: &str = "2.11.";

/// Checks libtorch and each device, and passes each line of the result to `print`. Returns the warnings.
///
/// It replaces the cached verdicts of the start-up check.
pub fn doctor(print: &dyn Fn(String)) -> Result<Vec<Finding>> {
    let mut problems = Vec::new();
    let version = plumbline_accel::libtorch_version();
    let source = loaded_from().map(|path| format!(", loaded from {path}")).unwrap_or_default();
    print(format!("plumb-train  {}", env!("CARGO_PKG_VERSION")));
    print(format!("libtorch     {version}, wanted {WANTED_LIBTORCH}x{source}"));
    if !version.starts_with(WANTED_LIBTORCH) {
        let help = "unset LIBTORCH and run `cargo xtask setup`";
        problems.push(Finding::error(Code::Libtorch, format!("built with libtorch {version}"), help));
    }

    let mut examine = |name: DeviceName, about: String| {
        print(format!("{:<12} {about}", name.to_string()));
        if let Err(error) = catching(|| examine_device(name, print, &mut problems)) {
            print("  FAILED".to_owned());
            problems.extend(error.findings().iter().cloned());
        }
    };
    examine(DeviceName::Cpu, format!("{} threads, {} GiB", tch::get_num_threads(), host_memory().unwrap_or(0) >> 30));
    match cuda::gpus() {
        Ok(gpus) => {
            for (index, gpu) in gpus.into_iter().enumerate() {
                let cuda::Gpu { name, capability: (major, minor), memory_bytes, driver } = gpu;
                let about =
                    format!("{name}, capability {major}.{minor}, {} GiB, driver for {driver}", memory_bytes >> 30);
                examine(DeviceName::Cuda(index), about);
            }
        }
        Err(none) => match visible_gpus() {
            Ok(_) => print(format!("cuda         none, so training will use the CPU: {}", none.cause)),
            Err(error) => problems.extend(error.findings().iter().cloned()),
        },
    }
    Error::check(problems)
}

/// The library that the loader chose, which `LD_LIBRARY_PATH` may have changed.
fn loaded_from() -> Option<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    maps.lines().find_map(|line| Some(line[line.find('/')?..].strip_suffix("/libtorch_cpu.so")?.to_owned()))
}

/// Runs the start-up check for both capture modes. On a GPU it then compares the kernels with their plain references too.
fn examine_device(name: DeviceName, print: &dyn Fn(String), problems: &mut Vec<Finding>) -> Result<()> {
    let hardware = Hardware::find(Some(name), None)?;
    let reference = if hardware.gpu.is_some() { "agrees with its CPU build" } else { "agrees with its reference" };
    let mut run = |checks: &[Check], claim: &str| -> Result<Vec<bool>> {
        let verdicts = self_check::verdicts(&hardware, checks, run_check, Cached::Replace)?;
        for verdict in &verdicts {
            let (code, help) = match verdict.check {
                Check::Kernel(_) => (Code::Kernels, "`--model.kernels auto` leaves it off; please report this"),
                Check::Replay(..) => (Code::Capture, "`--model.capture auto` does without it; please report this"),
            };
            print(format!("  {} {}", verdict.check, if verdict.passed() { claim } else { "FAILED" }));
            if let Some(cause) = verdict.failure() {
                problems.push(Finding::error(code, format!("{} failed on {name}: {cause}", verdict.check), help));
            }
        }
        Ok(verdicts.iter().map(|verdict| verdict.passed()).collect())
    };
    let passed = run(&Vec::from_iter(KernelChoice::FUSED.iter().map(Check::Kernel)), reference)?;
    let kernels =
        KernelChoice::FUSED.iter().zip(passed).filter_map(|(kernel, passed)| passed.then_some(kernel)).collect();
    if hardware.gpu.is_none() {
        if !trains(&hardware.clone().with_kernels(kernels))? {
            let message = format!("{hardware} gives gradients that are not finite");
            return Err(Finding::error(Code::Diverged, message, "please report this").into());
        }
        print(format!("  trains in {}", hardware.precision));
        return Ok(());
    }
    let claim = format!("equals eager steps, in {}", hardware.precision);
    run(&[Capture::Step, Capture::Network].map(|capture| Check::Replay(capture, kernels)), &claim)?;

    hardware.enter()?;
    plumbline_accel::set_deterministic(true)?;
    for agreement in references::compare(&hardware, Grid::Gpu)? {
        let references::Agreement { kernel, difference, tolerance } = &agreement;
        let verdict = if agreement.holds() { "agrees" } else { "DISAGREES" };
        print(format!("  kernel {kernel:<20} {verdict} with its reference: {difference:.1e}, at most {tolerance:.0e}"));
        if !agreement.holds() {
            let message = format!("on {name}, `{kernel}` disagrees with its reference");
            problems.push(Finding::error(Code::Kernels, message, "use --model.kernels plain, and report this"));
        }
    }
    Ok(())
}

/// Only for `plumb-train`: from now on, the start-up check of a GPU runs in a child of this program.
#[doc(hidden)]
pub fn isolate_checks() {
    if let Ok(program) = std::env::current_exe() {
        self_check::isolate_checks(program);
    }
}

/// Only for `plumb-train`: the work of that child.
#[doc(hidden)]
pub fn serve_checks(request: &str, print: &dyn Fn(String)) -> Result<()> {
    self_check::serve(request, run_check, print)
}
