//! What `val` and `predict` share.

use crate::Result;
use crate::checkpoint::Checkpoint;
use crate::device::{DeviceName, Hardware, Precision};
use crate::kernels::KernelChoice;
use crate::predict::{Detector, Pace, Selection};
use clap::builder::RangedU64ValueParser;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Inference {
    /// A run's last.safetensors or best.safetensors
    #[arg(long, value_name = "CKPT")]
    pub weights: PathBuf,
    /// auto, cpu or cuda:N
    #[arg(long, default_value = "auto", value_parser = device)]
    pub device: Device,
    /// Images in one pass
    #[arg(long, default_value_t = 8, value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    pub batch: usize,
    /// Use the one-to-many branch and NMS instead of the NMS-free branch
    #[arg(long)]
    pub nms: bool,
    /// The most detections in one image, or tile
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_detections: usize,
    /// Cut each image into squares of this side, and merge what is found in them
    #[arg(long, value_name = "PIXELS")]
    pub tile: Option<u32>,
    /// What neighbouring tiles share; at least the size of an object [default: half a tile]
    #[arg(long, value_name = "PIXELS", requires = "tile")]
    pub overlap: Option<u32>,
}

/// `None` is `auto`. clap would read a bare `Option` as a flag that may be absent.
#[derive(Clone, Copy, Default)]
pub struct Device(pub Option<DeviceName>);

pub fn device(text: &str) -> std::result::Result<Device, String> {
    super::setting(text).map(Device)
}

pub struct Loaded {
    pub checkpoint: Checkpoint,
    pub detector: Detector,
    pub pace: Pace,
}

impl Inference {
    pub fn load(&self, least_score: f64) -> Result<Loaded> {
        let tiling = self.tile.map(|side| super::tile::tiling(side, self.overlap)).transpose()?;
        let checkpoint = Checkpoint::read(&self.weights)?;
        // bf16 and our kernels only where the run allowed them, so that `val` repeats the run's own figures.
        let precision = checkpoint.config.trainer.precision.filter(|&precision| precision == Precision::Fp32);
        let kernels = checkpoint.config.model.kernels.filter(|&kernels| kernels == KernelChoice::Plain);
        let hardware = Hardware::open(self.device.0, precision)?.with_kernels(kernels);
        plumbline_accel::set_deterministic(true)?;
        let selection = Selection { nms: self.nms, least_score, most_detections: self.max_detections };
        Ok(Loaded {
            detector: Detector::load(&checkpoint, &hardware, selection)?,
            checkpoint,
            pace: Pace { batch: self.batch, workers: hardware.default_workers(), tiling },
        })
    }
}
