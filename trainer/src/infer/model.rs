//! A checkpoint, ready for use.

use crate::checkpoint::Checkpoint;
use crate::config::{DeviceName, Devices, InputSize, KernelChoice, Precision, TaskName};
use crate::data::tiling;
use crate::error::catching;
use crate::infer::{Batching, Detector, Selection};
use crate::runtime::{Hardware, self_check};
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_vision::geometry::Detection;
use plumbline_vision::image::Image;
use plumbline_vision::merge::match_classes;
use plumbline_vision::tiling::Tiling;
use std::path::Path;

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
    /// The most detections in one image, or tile. With `None` the cap follows the labels.
    pub max_detections: Option<usize>,
    /// Cut each image into squares of this many pixels a side, and join their detections. With `None`, this is done
    /// only if the model was trained on tiles and an image is larger than those.
    pub tile: Option<u32>,
    /// The pixels that neighbouring tiles share. `None` is half a tile.
    pub overlap: Option<u32>,
    /// The size to which images or tiles are resized. `None` is the training size.
    pub size: Option<InputSize>,
    /// Keep, or score, only these classes. Each is a name or an index. An empty list means all.
    pub classes: Vec<String>,
}

impl Default for DetectOptions {
    fn default() -> Self {
        Self {
            device: None,
            batch: 8,
            nms: false,
            max_detections: None,
            tile: None,
            overlap: None,
            size: None,
            classes: Vec::new(),
        }
    }
}

/// A trained detector.
///
/// ```no_run
/// use plumbline_trainer::{ExportOptions, Model};
///
/// let mut model = Model::load("runs/ships/best.safetensors")?;
/// let image = model.read_image("harbour.jpg")?;
/// for found in model.predict(&image, 0.25)? {
///     println!("{} {:.2} {:?}", model.classes()[found.class], found.score, found.shape.corners());
/// }
/// println!("mAP50 {}", model.validate("ships", None, |_| {})?.metrics()["map50"]);
/// model.export("ships.onnx", &ExportOptions::default())?;
/// # Ok::<(), plumbline_trainer::Error>(())
/// ```
pub struct Model {
    pub(super) checkpoint: Checkpoint,
    pub(super) options: DetectOptions,
    /// For each class, whether `options` asks for it. `None` if it names no classes.
    pub(super) wanted: Option<Vec<bool>>,
    /// Built at first use, since exporting needs no device.
    loaded: Option<(Detector, Batching)>,
    /// For [`Model::take_findings`]. It holds at most one finding of each code.
    findings: Vec<Finding>,
}

impl Model {
    /// Reads a checkpoint. A run's folder stands for its `best.safetensors`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path, DetectOptions::default())
    }

    /// Like [`Model::load`], with other options than the defaults.
    pub fn load_with(path: impl AsRef<Path>, options: DetectOptions) -> Result<Self> {
        let checkpoint = Checkpoint::read(path.as_ref())?;
        let mut model =
            Self { checkpoint, options: DetectOptions::default(), wanted: None, loaded: None, findings: Vec::new() };
        model.set_options(options)?;
        Ok(model)
    }

    /// Changes how the model runs, without reading the checkpoint again. If it fails, the options stay as they were.
    pub fn set_options(&mut self, options: DetectOptions) -> Result<()> {
        if options.batch == 0 || options.max_detections == Some(0) {
            let message = "`batch` and `max_detections` cannot be 0";
            return Err(Finding::error(Code::SettingValue, message, "use 1 or more").into());
        }
        self.input_size(options.size)?;
        self.wanted = self.wanted_classes(&options.classes)?;
        let decides_the_network = |options: &DetectOptions| (options.device, options.batch, options.nms, options.size);
        if decides_the_network(&options) != decides_the_network(&self.options) {
            self.loaded = None;
        }
        self.options = options;
        Ok(())
    }

    /// The checkpoint that was read.
    pub fn path(&self) -> &Path {
        &self.checkpoint.path
    }

    /// The names of a detection's keypoints, in their order. Only a model of poses has any.
    pub fn keypoint_names(&self) -> &[String] {
        self.checkpoint.header.schema.skeleton.as_ref().map_or(&[], |skeleton| &skeleton.names)
    }

    /// What the model predicts.
    pub fn task(&self) -> TaskName {
        self.checkpoint.config.model.task
    }

    /// The class names. A detection's `class` is an index into them.
    pub fn classes(&self) -> &[String] {
        &self.checkpoint.header.schema.classes
    }

    /// The threshold on scores that had the best F1 on the run's validation images, without NMS. `None` if the run had
    /// no such images, or found nothing in them.
    pub fn best_threshold(&self) -> Option<f64> {
        self.checkpoint.header.best_threshold
    }

    /// [`Model::best_threshold`], unless the options ask for NMS, for which it was not found.
    pub fn usable_threshold(&self) -> Option<f64> {
        self.checkpoint.header.threshold_for(self.options.nms)
    }

    /// The side of the square input that the model was trained with, in pixels.
    pub fn size(&self) -> usize {
        self.checkpoint.config.data.size
    }

    /// Reads an image file as the model expects it: one of more than 8 bits is scaled as the training images were.
    pub fn read_image(&self, path: impl AsRef<Path>) -> Result<Image> {
        Ok(self.checkpoint.header.preprocessing.read(path.as_ref())?)
    }

    /// The detections that score at least `min_score`, best first, in the image's own pixels.
    pub fn predict(&mut self, image: &Image, min_score: f64) -> Result<Vec<Detection>> {
        let Image { width, height, ref rgb } = *image;
        if !image.is_whole() {
            let message = format!("{} bytes are no image of {width} × {height} pixels", rgb.len());
            return Err(Finding::error(Code::SettingValue, message, "give three bytes a pixel").into());
        }
        let (selection, mut findings) = (self.selection_for_predicting(min_score), Vec::new());
        let tiling = self.tiling_for(width.max(height), &mut findings)?;
        let (detector, batching) = self.detector(selection, tiling)?;
        let detections = catching(|| detector.detect_one(image, batching))?;
        findings.extend(selection.cap_warning(detector.times_capped, if tiling.is_some() { "tile" } else { "image" }));
        for finding in findings {
            self.findings.retain(|earlier| earlier.code != finding.code);
            self.findings.push(finding);
        }
        Ok(detections)
    }

    /// The notes and warnings that [`Model::predict`] has met since the last call: the latest one of each code.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        self.findings.extend(self.loaded.as_mut().and_then(|(detector, _)| detector.take_capture_failure()));
        std::mem::take(&mut self.findings)
    }

    /// The size that was asked for, or else the training size.
    pub(super) fn input_size(&self, asked: Option<InputSize>) -> Result<InputSize> {
        let size = asked.unwrap_or(self.size().into());
        match size.problem() {
            Some(help) => Err(Finding::error(Code::SettingValue, format!("the size cannot be {size}"), help).into()),
            None => Ok(size),
        }
    }

    /// For each class, whether it is among `asked`. `None` if that is empty. A name comes before an index.
    pub(super) fn wanted_classes(&self, asked: &[String]) -> Result<Option<Vec<bool>>> {
        let (classes, mut wanted) = (self.classes(), vec![false; self.classes().len()]);
        for word in asked.iter().map(|word| word.trim()) {
            let as_index = word.parse().ok().filter(|&index| index < classes.len());
            let Some(class) = match_classes(&[word.to_owned()], classes)[0].or(as_index) else {
                let help = format!("use an index from 0 to {}, or one of: {}", classes.len() - 1, classes.join(", "));
                return Err(Finding::error(Code::Classes, format!("the checkpoint has no class `{word}`"), help).into());
            };
            wanted[class] = true;
        }
        Ok((!asked.is_empty()).then_some(wanted))
    }

    pub(super) fn selection_for_predicting(&self, min_score: f64) -> Selection {
        let objects = self.checkpoint.header.training_set.as_ref().map_or(0, |trained| trained.max_objects);
        Selection::for_predicting(self.options.nms, min_score, objects).capped_at(self.options.max_detections)
    }

    /// How to cut images of up to `longest_side` pixels, if at all.
    pub(super) fn tiling_for(&self, longest_side: u32, findings: &mut Vec<Finding>) -> Result<Option<Tiling>> {
        if let Some(side) = self.options.tile {
            return tiling(side, self.options.overlap).map(Some);
        }
        let (trained, size) = (self.checkpoint.header.training_set.as_ref(), self.size() as u32);
        let side = trained.map_or(size, |trained| trained.longest_side).max(32);
        if trained.is_some_and(|trained| trained.tiles) && longest_side > side {
            let message =
                format!("the model was trained on tiles of {side} pixels, so larger images are cut into such tiles");
            findings.push(Finding::note(Code::ImageScale, message, "--tile sets another size"));
            return tiling(side, None).map(Some);
        }
        // A larger image may show the same scene more finely, or a wider one. Only the user knows which.
        let input = self.options.size.map_or(size, |size| size.width.max(size.height) as u32);
        if input > 2 * size || 2 * input < size {
            let message = format!("the input has {input} pixels, and the model was trained with {size}");
            let help = "objects may be missed, unless they have about as many input pixels as in training";
            findings.push(Finding::warning(Code::ImageScale, message, help));
        }
        if longest_side > 2 * side.max(input) {
            let known = trained
                .map_or(format!("the model's input has {size}"), |_| format!("the training images had up to {side}"));
            let message = format!(
                "images of up to {longest_side} pixels are shrunk whole, and {known}, so small objects may be missed"
            );
            let help = format!("if objects have about as many pixels as in the training images, add --tile {side}");
            findings.push(Finding::warning(Code::ImageScale, message, help));
        }
        Ok(None)
    }

    pub(super) fn detector(
        &mut self,
        selection: Selection,
        tiling: Option<Tiling>,
    ) -> Result<(&mut Detector, Batching)> {
        let loaded = match self.loaded.take() {
            Some(loaded) => loaded,
            None => catching(|| self.load_on_device())?,
        };
        let (detector, batching) = self.loaded.insert(loaded);
        (detector.selection, detector.times_capped) = (selection, 0);
        detector.wanted_classes.clone_from(&self.wanted);
        Ok((detector, Batching { tiling, ..*batching }))
    }

    fn load_on_device(&mut self) -> Result<(Detector, Batching)> {
        let DetectOptions { device, batch, nms, size, .. } = self.options;
        // bf16 and our kernels are used only if the run allowed them, so that validating repeats the run's own figures.
        let config = &self.checkpoint.config;
        let precision = (config.trainer.precision == Precision::Fp32).then_some(Precision::Fp32);
        let hardware = Hardware::find(device, precision)?;
        // A CPU cannot repeat a GPU's last bits anyway, so it uses its own, faster kernels.
        let moved_to_cpu = hardware.gpu.is_none() && config.trainer.device.kind() == Devices::OwnGpu;
        let allowed = if moved_to_cpu { KernelChoice::FUSED } else { config.model.kernels };
        let (hardware, warning) = self_check::for_inference(hardware, allowed)?;
        self.findings.extend(warning);
        hardware.enter()?;
        plumbline_accel::set_deterministic(true)?;
        let detector =
            Detector::load(&self.checkpoint, &hardware, Selection::for_scoring(nms, 0), self.input_size(size)?)?;
        Ok((detector, Batching { batch, workers: hardware.default_workers(), tiling: None }))
    }
}
