use super::print;
use crate::checkpoint::Checkpoint;
use crate::export::export;
use crate::{Result, files};
use clap::builder::RangedU64ValueParser;
use plumbline_vision::image::Image;
use std::path::PathBuf;

/// Write a checkpoint as an ONNX model
#[derive(clap::Args)]
pub struct Arguments {
    /// A run's last.safetensors or best.safetensors
    #[arg(long, value_name = "CKPT")]
    weights: PathBuf,
    /// The file to write
    #[arg(long, value_name = "MODEL.onnx")]
    out: PathBuf,
    /// The rows of the output for each image
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_detections: usize,
    /// To test a runtime: also output the raw values, and write ours for these images to MODEL.probe.safetensors
    #[arg(long, value_name = "IMAGE", num_args = 1..=64)]
    probe: Vec<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let checkpoint = Checkpoint::read(&arguments.weights)?;
    let probes = arguments.probe.iter().map(|path| Image::read(path)).collect::<std::result::Result<Vec<_>, _>>()?;
    let exported = export(&checkpoint, arguments.max_detections, &probes)?;
    let (out, side) = (files::ready_for(&arguments.out, "onnx")?, checkpoint.config.side());
    files::write_atomically(out, &exported.model)?;
    print(format!("{}: {:.1} MB, for images of {side} × {side}", out.display(), exported.model.len() as f64 / 1e6));
    if !probes.is_empty() {
        let file = out.with_extension("probe.safetensors");
        exported.probe.write_with(&file, None)?;
        print(format!("{}: its input and raw outputs for {} images", file.display(), probes.len()));
    }
    Ok(())
}
