//! A checkpoint, ready for use.

use crate::checkpoint::Checkpoint;
use crate::config::{DeviceName, KernelChoice, Precision, TaskName};
use crate::data::tiling;
use crate::error::catching;
use crate::infer::{Batching, Detector, Selection};
use crate::runtime::Hardware;
use crate::{Code, Result};
use plumbline_vision::geometry::Detection;
use plumbline_vision::image::Image;
use std::path::Path;
use std::sync::Arc;

/// How a [`Model`] runs, in predicting and in validating.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DetectOptions {
    /// `None` takes a GPU if there is one.
    pub device: Option<DeviceName>,
    /// Images or tiles in one pass.
    pub batch: usize,
    /// Use the one-to-many branch and NMS, instead of the NMS-free branch.
    pub nms: bool,
    /// The most detections in one image, or tile.
    pub max_detections: usize,
    /// Cut each image into squares of this many pixels a side, and merge their detections.
    pub tile: Option<u32>,
    /// The pixels that neighbouring tiles share. `None` is half a tile.
    pub overlap: Option<u32>,
}

impl Default for DetectOptions {
    fn default() -> Self {
        Self { device: None, batch: 8, nms: false, max_detections: 300, tile: None, overlap: None }
    }
}

/// A trained detector.
///
/// ```no_run
/// use plumbline_trainer::{ExportOptions, Image, Model};
///
/// let mut model = Model::load("runs/ships/best.safetensors")?;
/// for found in model.predict(&Image::read("harbour.jpg".as_ref())?, 0.25)? {
///     println!("{} {:.2} {:?}", model.classes()[found.class], found.score, found.shape.corners());
/// }
/// println!("mAP50 {}", model.validate("ships", None, |_| {})?.metrics()["map50"]);
/// model.export("ships.onnx", &ExportOptions::default())?;
/// # Ok::<(), plumbline_trainer::Error>(())
/// ```
pub struct Model {
    pub(super) checkpoint: Checkpoint,
    pub(super) options: DetectOptions,
    /// Built at first use, since exporting needs no device.
    loaded: Option<(Detector, Batching)>,
}

impl Model {
    /// Reads a run's `best.safetensors` or `last.safetensors`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, DetectOptions::default())
    }

    /// Like [`Model::load`], with other options than the defaults.
    pub fn load_with(path: impl AsRef<Path>, options: DetectOptions) -> Result<Self> {
        if options.batch == 0 || options.max_detections == 0 {
            let message = "`batch` and `max_detections` cannot be 0";
            return Err(plumbline_findings::Finding::error(Code::SettingValue, message, "use 1 or more").into());
        }
        Ok(Self { checkpoint: Checkpoint::read(path.as_ref())?, options, loaded: None })
    }

    /// What the model predicts.
    pub fn task(&self) -> TaskName {
        self.checkpoint.config.model.task
    }

    /// The class names. A detection's `class` is an index into them.
    pub fn classes(&self) -> &[String] {
        &self.checkpoint.header.schema.classes
    }

    /// The side of the network's square input, in pixels.
    pub fn size(&self) -> usize {
        self.checkpoint.config.data.size
    }

    /// The detections that score at least `min_score`, best first, in the image's own pixels.
    pub fn predict(&mut self, image: &Image, min_score: f64) -> Result<Vec<Detection>> {
        let (image, mut detections) = (Arc::new(image.clone()), Vec::new());
        let (detector, batching) = self.detector(min_score)?;
        let keep = |_, (), found| {
            detections = found;
            Ok(())
        };
        catching(|| detector.detect_each(1, batching, |_| Ok(Some(image.clone())), drop, keep))?;
        Ok(detections)
    }

    pub(super) fn detector(&mut self, min_score: f64) -> Result<(&mut Detector, Batching)> {
        let loaded = match self.loaded.take() {
            Some(loaded) => loaded,
            None => catching(|| self.load_on_device())?,
        };
        let (detector, batching) = self.loaded.insert(loaded);
        detector.selection.min_score = min_score;
        Ok((detector, *batching))
    }

    fn load_on_device(&self) -> Result<(Detector, Batching)> {
        let DetectOptions { device, batch, nms, max_detections, tile, overlap } = self.options;
        let tiling = tile.map(|side| tiling(side, overlap)).transpose()?;
        // bf16 and our kernels are used only if the run allowed them, so that validating repeats the run's own figures.
        let config = &self.checkpoint.config;
        let precision = (config.trainer.precision == Precision::Fp32).then_some(Precision::Fp32);
        let kernels = config.model.kernels.0.filter(|&kernels| kernels == KernelChoice::Plain);
        let hardware = Hardware::open(device, precision)?.with_kernels(kernels);
        plumbline_accel::set_deterministic(true)?;
        let detector = Detector::load(&self.checkpoint, &hardware, Selection { nms, min_score: 0.0, max_detections })?;
        Ok((detector, Batching { batch, workers: hardware.default_workers(), tiling }))
    }
}
