//! What `val` and `predict` share.

use crate::{DetectOptions, DeviceName, InputSize, Model, Result};
use clap::builder::RangedU64ValueParser;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Inference {
    /// A checkpoint, or a run's folder for its best.safetensors
    #[arg(long, value_name = "CKPT")]
    pub weights: PathBuf,
    /// auto, cpu or cuda:N
    #[arg(long, default_value = "auto", value_parser = device)]
    pub device: Device,
    /// Images in one pass
    #[arg(long, default_value_t = 8, value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    pub batch: usize,
    /// The input's size: 640 for a square, or WIDTHxHEIGHT, in multiples of 32 [default: the training size]
    #[arg(long, value_name = "PIXELS")]
    pub size: Option<InputSize>,
    /// Only these classes, by name or index, with commas between them
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    pub classes: Vec<String>,
    /// Use the one-to-many branch and NMS instead of the NMS-free branch
    #[arg(long)]
    pub nms: bool,
    /// The most detections in one image, or tile [default: enough for the labelled objects]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_detections: Option<usize>,
    /// Cut each image into squares of this side, and join what is found in them
    #[arg(long, value_name = "PIXELS")]
    pub tile: Option<u32>,
    /// What neighbouring tiles share [default: half a tile]
    #[arg(long, value_name = "PIXELS", requires = "tile")]
    pub overlap: Option<u32>,
}

/// `None` is `auto`. clap would read a bare `Option` as a flag that may be absent.
#[derive(Clone, Copy, Default)]
pub struct Device(pub Option<DeviceName>);

pub fn device(text: &str) -> std::result::Result<Device, String> {
    if text.trim().eq_ignore_ascii_case("auto") {
        return Ok(Device(None));
    }
    text.parse().map(|name| Device(Some(name))).map_err(|expected| format!("use {expected}, or auto"))
}

impl Inference {
    pub fn load(&self) -> Result<Model> {
        let &Self { device: Device(device), batch, nms, max_detections, tile, overlap, size, .. } = self;
        let classes = self.classes.clone();
        Model::load_with(
            &self.weights,
            DetectOptions { device, batch, nms, max_detections, tile, overlap, size, classes },
        )
    }
}
