use super::{print, table, tell};
use crate::diagnose::{GpuCheck, Verdict};
use crate::{Result, unused_folder};
use std::ffi::OsString;
use std::path::PathBuf;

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
    /// Use all of our kernels, compare each with its reference, and time three pairs of fits against the peer
    #[arg(long)]
    speed: bool,
    /// A command that trains another trainer on the same work and prints a JSON line with `step_ms`.
    /// The words {images}, {val_images}, {epochs}, {batch} and {size} are filled in
    #[arg(last = true, value_name = "PEER_COMMAND")]
    peer: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { data, train_images, val_images, epochs, batch, size, device, out, speed, peer } = arguments;
    let out = out.unwrap_or_else(|| unused_folder("gpu-check"));
    let check = GpuCheck { data, train_images, val_images, epochs, batch, size, device: device.0, out, speed, peer };
    let row = |verdict: &Verdict| [verdict.check.clone(), verdict.outcome().to_owned(), verdict.evidence.clone()];
    check.run(&tell, |verdicts| print(table(["check", "outcome", "measured"], verdicts.iter().map(row))))
}
