//! The claims about replay, kernels and speed, checked on real fits by one prebuilt command.

mod fits;
mod speed;
mod verdicts;

use super::{fit::unused_folder, print, table};
use crate::data::read_dataset;
use crate::device::Hardware;
use crate::error::catching;
use crate::{Error, Result, files, kernels};
use fits::{Runner, Workload};
use plumbline_accel::cuda;
use plumbline_accel::kernels::Grid;
use plumbline_findings::Finding;
use serde_json::{Value, json};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use verdicts::{Fits, Verdict};

/// Check on a GPU that the three capture modes agree byte for byte, and that replay is fast
#[derive(clap::Args)]
pub struct Arguments {
    /// The data set's folder or YAML file
    #[arg(value_name = "DATA")]
    data: PathBuf,
    /// Training images. Every fit is repeated with one fewer, for a short last batch
    #[arg(long, default_value_t = 104, value_parser = clap::value_parser!(u32).range(2..))]
    train_images: u32,
    /// Validation images
    #[arg(long, default_value_t = 13)]
    val_images: u32,
    /// Epochs of each fit
    #[arg(long, default_value_t = 8)]
    epochs: u32,
    /// Images in a step
    #[arg(long, default_value_t = 4)]
    batch: u32,
    /// The input's side in pixels
    #[arg(long, default_value_t = 1024)]
    size: u32,
    /// cuda or cuda:N
    #[arg(long, default_value = "cuda:0", value_parser = super::inference::device)]
    device: super::inference::Device,
    /// A new folder for the runs and report.json [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Use all of our kernels, compare each with its twin, and time three pairs of fits against the peer
    #[arg(long)]
    speed: bool,
    /// A command that trains another trainer on the same work and prints a JSON line with `step_ms`.
    /// The words {images}, {val_images}, {epochs}, {batch} and {size} are filled in
    #[arg(last = true, value_name = "PEER_COMMAND")]
    peer: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let hardware = Hardware::open(arguments.device.0, None)?;
    if hardware.gpu.is_none() {
        return Err(Finding::error("no-cuda", "these checks need a GPU", "run them on a machine that has one").into());
    }
    let available = read_dataset(&arguments.data, None)?.0.split("train").map_or(0, |split| split.items.len());
    if available < arguments.train_images as usize {
        let message = format!("there are {available} training images, not {}", arguments.train_images);
        return Err(Finding::error("gpu-check", message, "lower --train-images").in_file(&arguments.data).into());
    }
    let fills = |word| arguments.peer.iter().any(|given| given == word);
    if arguments.speed && !arguments.peer.is_empty() && !(fills("{images}") && fills("{batch}")) {
        let help = "put {images} and {batch} where the peer's command takes those figures";
        return Err(Finding::error("gpu-check", "--speed runs the peer on two workloads", help).into());
    }
    let out = arguments.out.clone().unwrap_or_else(|| unused_folder("gpu-check"));
    let runner = Runner {
        program: std::env::current_exe().map_err(|cause| Error::io("find this program", Path::new("."), cause))?,
        data: &arguments.data,
        out: &out,
        device: hardware.name.to_string(),
        kernels: if arguments.speed { "fused" } else { "auto" },
    };
    let mut report = json!({"format": 1, "device": hardware.to_string(), "kernels": runner.kernels});
    let mut verdicts = Vec::new();
    // Time on a GPU is scarce, so what was measured before a failure is still reported.
    let outcome = catching(|| check(arguments, &hardware, &runner, available as u32, &mut report, &mut verdicts));

    report["checks"] = json!(verdicts);
    files::create_folder(&out)?;
    files::write_atomically(&out.join("report.json"), format!("{report:#}\n").as_bytes())?;
    let row = |verdict: &Verdict| [verdict.check.clone(), verdict.outcome().to_owned(), verdict.evidence.clone()];
    print(table(["check", "outcome", "measured"], verdicts.iter().map(row)));
    outcome?;
    let failed = verdicts.iter().filter(|verdict| verdict.holds == Some(false));
    let failed = failed.map(|verdict| {
        Finding::error("gpu-check", format!("failed: {}", verdict.check), "").in_file(out.join("report.json"))
    });
    Error::unless_clean(failed.collect()).map(drop)
}

fn check(
    arguments: &Arguments,
    hardware: &Hardware,
    runner: &Runner<'_>,
    all_images: u32,
    report: &mut Value,
    verdicts: &mut Vec<Verdict>,
) -> Result<()> {
    let &Arguments { train_images: images, val_images, epochs, batch, size, .. } = arguments;
    let work = Workload { images, val_images, epochs, batch, size };
    if arguments.speed {
        plumbline_accel::set_deterministic(true)?;
        verdicts.extend(kernels::compare(hardware, Grid::Gpu)?.iter().map(verdicts::twin));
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
    let peer = (!arguments.peer.is_empty()).then_some(|work| fits::peer(&arguments.peer, work));
    let theirs = peer.map(|peer| peer(work)).transpose()?;
    verdicts.push(verdicts::speed_up("step", 3.0, whole.cost.step_ms, theirs.map(|cost| cost.step_ms)));
    verdicts.push(verdicts::resumed(&whole, runner.broken_fit("resumed", work)?.as_ref()));
    verdicts.push(verdicts::replayed("NCCL on one rank", Some([&eager, &runner.fit_as_rank("nccl", work)?])));
    let on_two = Runner { program: runner.program.clone(), device: "cuda:0,1".to_owned(), ..*runner };
    let fit = |mode| on_two.fit(&format!("two-gpus-{mode}"), Workload { images: images - 1, ..work }, mode);
    let two = if cuda::gpus()?.len() > 1 && batch > 1 { Some([fit("off")?, fit("step")?]) } else { None };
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
