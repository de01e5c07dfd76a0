//! `gpu-check`: tests replay, the kernels and the speed targets on real fits.

mod fits;
mod speed;
mod verdicts;

use crate::checkpoint::Automatic;
use crate::config::Config;
use crate::config::DeviceName;
use crate::data::read_dataset;
use crate::error::catching;
use crate::runtime::Hardware;
use crate::runtime::self_check::Cached;
use crate::runtime::visible_gpus;
use crate::train::self_check::{self, references};
use crate::{Code, Error, Result, files};
use fits::{Runner, Workload};
use plumbline_accel::kernels::Grid;
use plumbline_findings::Finding;
use serde_json::{Value, json};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use verdicts::Fits;
pub use verdicts::Verdict;

/// Checks on a GPU that the three capture modes agree byte for byte, and that replay is fast.
///
/// Each fit runs in a process of its own, so the current program must be `plumb-train`.
pub struct GpuCheck {
    /// The data set.
    pub data: PathBuf,
    /// Training images. Every fit is repeated with one fewer, for a short last batch.
    pub train_images: u32,
    /// Validation images.
    pub val_images: u32,
    /// Epochs of each fit.
    pub epochs: u32,
    /// Images in a step.
    pub batch: u32,
    /// The input's side in pixels.
    pub size: u32,
    /// The GPU.
    pub device: Option<DeviceName>,
    /// A new folder for the runs and `report.json`.
    pub out: PathBuf,
    /// Use all of our kernels, compare each with its reference, and time fits against the peer.
    pub speed: bool,
    /// The command of another trainer, or nothing.
    pub peer: Vec<OsString>,
}

impl GpuCheck {
    /// Passes each step to `on_progress`, and the verdicts to `on_verdicts`, also if a later check could not run.
    pub fn run(&self, on_progress: &dyn Fn(String), on_verdicts: impl FnOnce(&[Verdict])) -> Result<()> {
        run(self, on_progress, on_verdicts)
    }
}

fn run(arguments: &GpuCheck, tell: &dyn Fn(String), on_verdicts: impl FnOnce(&[Verdict])) -> Result<()> {
    let hardware = Hardware::find(arguments.device, None)?;
    if hardware.gpu.is_none() {
        return Err(
            Finding::error(Code::NoCuda, "these checks need a GPU", "run them on a machine that has one").into()
        );
    }
    let available = read_dataset(&arguments.data, None)?.0.split("train").map_or(0, |split| split.items.len());
    if available < arguments.train_images as usize {
        let message = format!("there are {available} training images, not {}", arguments.train_images);
        return Err(Finding::error(Code::GpuCheck, message, "lower --train-images").in_file(&arguments.data).into());
    }
    let fills = |word| arguments.peer.iter().any(|given| given == word);
    if arguments.speed && !arguments.peer.is_empty() && !(fills("{images}") && fills("{batch}")) {
        let help = "put {images} and {batch} where the peer's command takes those figures";
        return Err(Finding::error(Code::GpuCheck, "--speed runs the peer on two workloads", help).into());
    }
    let out = &arguments.out;
    let runner = Runner {
        program: std::env::current_exe().map_err(|cause| Error::io("find this program", Path::new("."), cause))?,
        data: &arguments.data,
        out,
        tell,
        device: hardware.name.to_string(),
        kernels: if arguments.speed { "fused" } else { "auto" },
    };
    let mut report = json!({"format": 1, "device": hardware.to_string(), "kernels": runner.kernels});
    let mut verdicts = Vec::new();
    // Time on a GPU is scarce, so what was measured before a failure is still reported.
    let outcome = catching(|| check(arguments, &hardware, &runner, available as u32, &mut report, &mut verdicts));

    report["checks"] = json!(verdicts);
    files::create_folder(out)?;
    files::write_atomically(&out.join("report.json"), format!("{report:#}\n").as_bytes())?;
    on_verdicts(&verdicts);
    outcome?;
    let failed = verdicts.iter().filter(|verdict| verdict.holds == Some(false));
    let failed = failed.map(|verdict| {
        Finding::error(Code::GpuCheck, format!("failed: {}", verdict.check), "").in_file(out.join("report.json"))
    });
    Error::check(failed.collect()).map(drop)
}

fn check(
    arguments: &GpuCheck,
    hardware: &Hardware,
    runner: &Runner<'_>,
    all_images: u32,
    report: &mut Value,
    verdicts: &mut Vec<Verdict>,
) -> Result<()> {
    let &GpuCheck { train_images: images, val_images, epochs, batch, size, .. } = arguments;
    let work = Workload { images, val_images, epochs, batch, size };
    // Without this, a GPU that had failed the start-up check would pass everything below on the plain path.
    let mut defaults = Config::default();
    let automatic = Automatic::of(&defaults);
    let proof = self_check::choose(&mut defaults, hardware, automatic, false, Cached::Replace)?;
    verdicts.extend(proof.verdicts.iter().map(verdicts::start_up));
    if arguments.speed {
        hardware.enter()?;
        plumbline_accel::set_deterministic(true)?;
        verdicts.extend(references::compare(hardware, Grid::Gpu)?.iter().map(verdicts::kernel));
    }
    let mut in_each_mode = |images| -> Result<Fits> {
        let fit = |mode| runner.fit(&format!("{mode}-{images}"), Workload { images, ..work }, mode);
        let fits = Fits { images, off: fit("off")?, network: fit("network")?, step: fit("step")? };
        verdicts.extend(verdicts::modes(&fits));
        report[format!("fits_of_{images}")] = json!(fits);
        Ok(fits)
    };
    // The timed fit is the last of ours, so that the peer's follows it directly.
    in_each_mode(images - 1)?;
    let Fits { off: eager, step: whole, .. } = in_each_mode(images)?;
    let peer = (!arguments.peer.is_empty()).then_some(|work| fits::peer(&arguments.peer, work, runner.tell));
    let theirs = peer.map(|peer| peer(work)).transpose()?;
    verdicts.push(verdicts::speed_up("step", 3.0, whole.cost.step_ms, theirs.map(|cost| cost.step_ms)));
    verdicts.push(verdicts::resumed(&whole, runner.broken_fit("resumed", work)?.as_ref()));
    verdicts.push(verdicts::replayed("NCCL on one rank", Some([&eager, &runner.fit_as_rank("nccl", work)?])));
    let on_two = Runner { program: runner.program.clone(), device: "cuda:0,1".to_owned(), ..*runner };
    let fit = |mode| on_two.fit(&format!("two-gpus-{mode}"), Workload { images: images - 1, ..work }, mode);
    let two = if visible_gpus()?.len() > 1 && batch > 1 { Some([fit("off")?, fit("step")?]) } else { None };
    verdicts.push(verdicts::replayed("NCCL on two GPUs", two.as_ref().map(<[_; 2]>::each_ref)));
    if arguments.speed {
        let mut pairs = |name: &str, work| -> Result<speed::Pairs> {
            let pair = |turn| {
                let ours = runner.fit(&format!("{name}-{turn}"), work, "step")?.cost;
                Ok((ours, peer.map(|peer| peer(work)).transpose()?))
            };
            let pairs = (1..=3).map(pair).collect::<Result<_>>()?;
            report[name] = json!(pairs);
            Ok(pairs)
        };
        verdicts.extend(speed::small_batch(&pairs("small-batch", work)?));
        let large = Workload { images: all_images, batch: 4 * batch, epochs: epochs.min(4), ..work };
        verdicts.extend(speed::large_batch(&pairs("large-batch", large)?));
        verdicts.push(speed::crowding(runner.crowding(work)?));
    }
    Ok(())
}
