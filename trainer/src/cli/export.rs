use super::print;
use crate::{ExportOptions, InputSize, Model, Result};
use clap::builder::RangedU64ValueParser;
use std::path::PathBuf;

/// Write a checkpoint as an ONNX model
#[derive(clap::Args)]
pub struct Arguments {
    /// A checkpoint, or a run's folder for its best.safetensors
    #[arg(long, value_name = "CKPT")]
    weights: PathBuf,
    /// The file to write
    #[arg(long, value_name = "MODEL.onnx")]
    out: PathBuf,
    /// The input's size: 640 for a square, or WIDTHxHEIGHT, in multiples of 32 [default: the training size]
    #[arg(long, value_name = "PIXELS")]
    size: Option<InputSize>,
    /// Only these classes, by name or index, with commas between them
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    classes: Vec<String>,
    /// Export the one-to-many branch with NMS inside the model, instead of the NMS-free branch
    #[arg(long)]
    nms: bool,
    /// Store and run the network in fp16. The input and the outputs stay fp32
    #[arg(long)]
    fp16: bool,
    /// The rows of the output for each image [default: 300, or 3 for each object of the fullest training image]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_detections: Option<usize>,
    /// To test a runtime: also output the raw values, and write ours for these images to MODEL.probe.safetensors
    #[arg(long, value_name = "IMAGE", num_args = 1..=64)]
    probe: Vec<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { weights, out, size, classes, nms, fp16, max_detections, probe } = arguments;
    let (model, images) = (Model::load(weights)?, probe.len());
    let exported = model.export(&out, &ExportOptions { max_detections, probes: probe, size, classes, nms, fp16 })?;
    let InputSize { width, height } = exported.size;
    print(format!("{}: {:.1} MB, for images of {width} × {height}", out.display(), exported.bytes as f64 / 1e6));
    if let Some(file) = exported.probe {
        print(format!("{}: its input and raw outputs for {images} images", file.display()));
    }
    Ok(())
}
