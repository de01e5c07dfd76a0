//! Whether this machine can train, shown by doing it.

use super::references;
use crate::checkpoint::Snapshot;
use crate::config::{Capture, Config, DeviceName, TaskName};
use crate::data::{LabelSchema, Sample};
use crate::error::catching;
use crate::runtime::{Hardware, Kernels, host_memory};
use crate::train::step::{Step, StepParams, Work};
use crate::{Code, Error, Result};
use plumbline_accel::kernels::Grid;
use plumbline_accel::{Recorder, cuda};
use plumbline_findings::Finding;

/// What tch 0.24 binds.
const WANTED_LIBTORCH: &str = "2.11.";
const SIDE: usize = 64;

/// Checks libtorch and each device, and passes each line of the result to `print`. Returns the warnings.
pub fn doctor(print: &dyn Fn(String)) -> Result<Vec<Finding>> {
    let mut problems = Vec::new();
    let version = plumbline_accel::libtorch_version();
    print(format!("plumb-train  {}", env!("CARGO_PKG_VERSION")));
    print(format!(
        "libtorch     {version}, wanted {WANTED_LIBTORCH}x{}",
        loaded_from().map(|path| format!(", loaded from {path}")).unwrap_or_default()
    ));
    if !version.starts_with(WANTED_LIBTORCH) {
        problems.push(Finding::error(
            Code::Libtorch,
            format!("built with libtorch {version}"),
            "unset LIBTORCH and run `cargo xtask setup`",
        ));
    }
    plumbline_accel::set_deterministic(true)?;

    let mut check = |name: DeviceName, about: String| match catching(|| exercise(name)) {
        Ok((hardware, verdict)) => {
            print(format!("{:<12} {about}: {verdict}", name.to_string()));
            problems.extend(compare_kernels(&hardware, print));
        }
        Err(error) => {
            print(format!("{:<12} {about}: FAILED", name.to_string()));
            problems.extend(error.findings().iter().cloned());
        }
    };
    check(DeviceName::Cpu, format!("{} threads, {} GiB", tch::get_num_threads(), host_memory().unwrap_or(0) >> 30));
    match cuda::gpus() {
        Err(cause) => print(format!(
            "cuda         none, so training will use the CPU: {}",
            cause.to_string().lines().next().unwrap_or_default()
        )),
        Ok(gpus) => {
            for (index, cuda::Gpu { name, capability: (major, minor), memory_bytes }) in gpus.into_iter().enumerate() {
                check(
                    DeviceName::Cuda(index),
                    format!("{name}, capability {major}.{minor}, {} GiB", memory_bytes >> 30),
                );
            }
        }
    }
    Error::check(problems)
}

/// The library that the loader chose, which `LD_LIBRARY_PATH` may have changed.
fn loaded_from() -> Option<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    maps.lines().find_map(|line| Some(line[line.find('/')?..].strip_suffix("/libtorch_cpu.so")?.to_owned()))
}

/// A disagreement is an error if a run would use the kernels by default, and else a warning.
fn compare_kernels(hardware: &Hardware, print: &dyn Fn(String)) -> Option<Finding> {
    let grid = if hardware.gpu.is_some() { Grid::Gpu } else { Grid::Cpu };
    let trouble = match catching(|| references::compare(hardware, grid)) {
        Ok(agreements) => {
            for agreement @ references::Agreement { kernel, difference, tolerance } in &agreements {
                let verdict = if agreement.holds() { "agrees" } else { "DISAGREES" };
                print(format!(
                    "  kernel {kernel:<20} {verdict} with its reference: {difference:.1e}, at most {tolerance:.0e}"
                ));
            }
            agreements.iter().find(|agreement| !agreement.holds())?.kernel.clone() + " disagrees with its reference"
        }
        Err(error) => error.findings()[0].message.clone(),
    };
    let (message, help) = (format!("on {}: {trouble}", hardware.name), "use --model.kernels plain, and report this");
    if hardware.kernels != Kernels::default() {
        return Some(Finding::error(Code::Kernels, message, help));
    }
    Some(Finding::warning(Code::Kernels, message, help))
}

fn exercise(name: DeviceName) -> Result<(Hardware, String)> {
    let hardware = Hardware::open(Some(name), None)?;
    if hardware.gpu.is_none() {
        train_briefly(&hardware, TaskName::Obb, Capture::Off)?;
        return Ok((hardware.clone(), format!("trains in {}", hardware.precision)));
    }
    for task in TaskName::all() {
        let eager = train_briefly(&hardware, task, Capture::Off)?;
        for capture in [Capture::Network, Capture::Step] {
            if train_briefly(&hardware, task, capture)? != eager {
                let message = format!("on {name}, replaying the {capture} does not give the eager result for {task}");
                return Err(
                    Finding::error(Code::Capture, message, "train with --model.capture off, and report this").into()
                );
            }
        }
    }
    Ok((hardware.clone(), format!("trains in {}, and replay equals eager", hardware.precision)))
}

/// The state's digest after a few steps, an empty batch and a short one among them.
fn train_briefly(hardware: &Hardware, task: TaskName, capture: Capture) -> Result<String> {
    let mut config = Config::default();
    config.set("size", &SIDE.to_string())?;
    (config.trainer.batch, config.model.task.0, config.model.capture.0) = (2, Some(task), Some(capture));
    let config = config.resolve();
    let work = Work::new(&config, &LabelSchema::synthetic(), hardware, true);
    let task = work.task().clone();
    let mut step = Step::new(&config, work, None, hardware.gpu.as_ref().map(|_| Recorder::cuda()).transpose()?, None)?;
    let batches = [(2, 2), (2, 0), (1, 3), (2, 1)];
    for (index, (images, objects)) in batches.into_iter().enumerate() {
        let sample = |image| Sample::synthetic(&*task, (2 * index + image) as u64, SIDE, objects, 32.0);
        let fall = 1.0 / (index + 2) as f64;
        step.run(&(0..images).map(sample).collect::<Vec<_>>(), StepParams::single(0.01 * fall, fall))?;
    }
    if step.work.state.updates.int64_value(&[]) != batches.len() as i64 {
        return Err(Finding::error(
            Code::Diverged,
            format!("{hardware} gives gradients that are not finite"),
            "report this",
        )
        .into());
    }
    Ok(Snapshot::of(&step.work.engine.network, &step.work.state).tensors().sha256())
}
