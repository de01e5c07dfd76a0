use super::print;
use crate::{ExportOptions, Model, Result};
use clap::builder::RangedU64ValueParser;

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
    /// The rows of the output for each image [default: 300, or 3 for each object of the fullest training image]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_detections: Option<usize>,
    /// To test a runtime: also output the raw values, and write ours for these images to MODEL.probe.safetensors
    #[arg(long, value_name = "IMAGE", num_args = 1..=64)]
    probe: Vec<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { weights, out, max_detections, probe } = arguments;
    let (model, images) = (Model::load(weights)?, probe.len());
    let exported = model.export(&out, &ExportOptions { max_detections, probes: probe })?;
    let side = model.size();
    print(format!("{}: {:.1} MB, for images of {side} × {side}", out.display(), exported.bytes as f64 / 1e6));
    if let Some(file) = exported.probe {
        print(format!("{}: its input and raw outputs for {images} images", file.display()));
    }
    Ok(())
}
