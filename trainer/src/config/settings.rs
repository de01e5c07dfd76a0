//! Every setting, once: its type, default, range and description. The JSON schema is derived from these.

use super::KernelChoice;
use super::auto::{Auto, Requested, Resolved, Stage};
use super::backbone::{Architecture, InputNorm};
use super::class_weights::ClassWeights;
use super::devices::Devices;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use std::path::{Path, PathBuf};
use strum::{Display, EnumString, VariantArray};

/// What a detector predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[expect(missing_docs, reason = "`model.task` describes the variants, and their own docs would change the schema")]
pub enum TaskName {
    Detect,
    Obb,
    Segment,
    Pose,
}

/// The network's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Scale {
    N,
    S,
    M,
    L,
    X,
}

/// How much of the training step is replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Capture {
    Step,
    Network,
    Off,
}

/// What a mosaic shows of its four images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum MosaicView {
    Objects,
    Window,
    Whole,
}

/// The optimizer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Method {
    MuSgd,
    Sgd,
    AdamW,
}

/// The number format of the network's activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Precision {
    Bf16,
    Fp32,
}

/// The data set, its loading and its augmentation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
#[schemars(bound = "")]
pub struct DataSettings<S: Stage = Resolved> {
    /// The data set's folder or file. In a settings file it is relative to that file.
    #[serde(serialize_with = "lossy_path")]
    #[schemars(extend("format" = "path"))]
    pub path: PathBuf,
    /// More data sets to train on, as a list of paths. Classes are merged by name.
    #[serde(serialize_with = "lossy_paths")]
    pub more_paths: Vec<PathBuf>,
    /// The side of the square input in pixels: a multiple of 32, from 64 to 8192. Auto: that of `model.weights`, else 640.
    // At 32 the deepest map is one cell, and batch norm fails on a batch of one image.
    #[schemars(range(min = 64, max = 8192), extend("multipleOf" = 32))]
    pub size: S::Auto<usize>,
    /// Use only the first N training images of each data set, by name. Auto: all.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub train_limit: Auto<usize>,
    /// Use only the first N validation images of each data set, by name. Auto: all.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub val_limit: Auto<usize>,
    /// Loader threads for each rank; with 0 the training thread loads. This never changes the result.
    /// Auto: from the number of cores.
    #[schemars(range(min = 0, max = 256))]
    pub workers: S::Auto<usize>,
    /// The budget for decoded images in a machine's memory, in MiB. It never changes the result. Auto: a quarter of the memory.
    #[schemars(range(min = 0, max = 1 << 30))]
    pub cache_mib: S::Auto<usize>,
    /// With the render kernel, the budget for decoded images on a GPU, in MiB. It never changes the result.
    /// Auto: a tenth of the GPU's memory.
    #[schemars(range(min = 0, max = 1 << 30))]
    pub device_cache_mib: Auto<usize>,
    /// How much more often images with rare classes are drawn: 0 shows each image once an epoch, and 1 shows all
    /// classes equally often.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub balance: f64,
    /// The probability that a sample is a mosaic of four images.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub mosaic: f64,
    /// The number of epochs at the end that have no mosaic. Auto: 10 in runs of more than 20 epochs, else 0.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub close_mosaic: S::Auto<usize>,
    /// What a mosaic shows of its four images: `objects` a part around one object of each, `window` the corners where
    /// they meet, and `whole` the whole images at half size.
    pub mosaic_view: MosaicView,
    /// Scale each image of a mosaic so that its long side is the input's.
    pub resize_sources: bool,
    /// Samples are scaled by 1 ± this. Auto: 0.3 with the mosaic view `objects` in runs of up to 50 epochs;
    /// else 0.5 at scale n, and 0.9 at the other scales.
    #[schemars(range(min = 0.0, max = 0.95))]
    pub zoom: S::Auto<f64>,
    /// Samples are shifted by up to this fraction of their side. Mosaics of the view `objects` are not shifted.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub translate: f64,
    /// Samples are rotated by up to this many degrees.
    #[schemars(range(min = 0.0, max = 180.0))]
    pub rotate: f64,
    /// Samples are sheared by up to this many degrees on each axis.
    #[schemars(range(min = 0.0, max = 30.0))]
    pub shear: f64,
    /// The probability of blending a second sample in. Auto: 0, 0.05, 0.1, 0.1 and 0.2 from scale n to x.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub mixup: S::Auto<f64>,
    /// The probability of pasting another sample's objects in.
    /// Auto: for masks 0.1, 0.15, 0.4, 0.5 and 0.6 from scale n to x, else 0.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub copy_paste: S::Auto<f64>,
    /// The hue moves by up to this share of the colour circle.
    #[schemars(range(min = 0.0, max = 0.5))]
    pub hue: f64,
    /// The saturation is scaled by 1 ± this.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub saturation: f64,
    /// The brightness is scaled by 1 ± this.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub brightness: f64,
    /// The probability of a horizontal flip. Auto: 0.5, but 0 for keypoints without flip pairs.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub flip: S::Auto<f64>,
    /// The probability of a vertical flip.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub flip_vertical: f64,
    /// Rotate each sample by a random multiple of 90 degrees.
    pub quarter_turns: bool,
}

impl Default for DataSettings<Requested> {
    fn default() -> Self {
        Self {
            path: PathBuf::new(),
            more_paths: Vec::new(),
            size: Auto(None),
            train_limit: Auto(None),
            val_limit: Auto(None),
            workers: Auto(None),
            cache_mib: Auto(None),
            device_cache_mib: Auto(None),
            balance: 0.0,
            mosaic: 1.0,
            close_mosaic: Auto(None),
            mosaic_view: MosaicView::Objects,
            resize_sources: true,
            zoom: Auto(None),
            translate: 0.1,
            rotate: 0.0,
            shear: 0.0,
            mixup: Auto(None),
            copy_paste: Auto(None),
            hue: 0.015,
            saturation: 0.7,
            brightness: 0.4,
            flip: Auto(None),
            flip_vertical: 0.0,
            quarter_turns: false,
        }
    }
}

/// The network, and how it is run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
#[schemars(bound = "")]
pub struct ModelSettings<S: Stage = Resolved> {
    /// `detect` for upright boxes, `obb` for oriented ones, `segment` for masks, `pose` for keypoints.
    /// Auto: what the labels are.
    pub task: S::Auto<TaskName>,
    /// The network's size: `n`, `s`, `m`, `l` or `x`. Auto: that of `weights`, else `n`.
    pub scale: S::Auto<Scale>,
    /// A checkpoint to start from. In a settings file it is relative to that file.
    #[serde(serialize_with = "lossy_path")]
    #[schemars(extend("format" = "path"))]
    pub weights: PathBuf,
    /// Pretrained weights for the backbone: `recommended`, a timm model on the Hugging Face Hub as `OWNER/NAME` or
    /// `OWNER/NAME@REVISION`, or a folder. With none, the backbone starts from random weights.
    #[schemars(extend("format" = "path"))]
    pub backbone: String,
    /// The SHA-256 that the file of those weights must have. A run records it here.
    pub backbone_sha256: String,
    /// The licence of those weights. A run records it here, from their model card.
    pub backbone_licence: String,
    /// The backbone's layers: `yolo26`, `mobilenetv4_conv_small` or `_medium`, `resnet18`, `resnet34`, `resnet50`, or
    /// `efficientnet_b0` to `_b3`. Auto: those of `backbone` or `weights`, else `yolo26`.
    pub architecture: S::Auto<Architecture>,
    /// How the network normalises its input: `off`, `imagenet`, or `half` for a mean and a deviation of 0.5.
    /// Auto: as `backbone` or `weights` expects, else `off`.
    pub input_norm: S::Auto<InputNorm>,
    /// `backbone`, `neck` or one of their layers. That part and all layers before it are not trained. Auto: none.
    pub freeze: Auto<String>,
    /// Batch norms use their initial running statistics and never update them. This suits fine-tuning with small batches.
    pub freeze_norms: bool,
    /// Initialise each box side one stride away from its anchor, instead of at size zero.
    pub box_prior: bool,
    /// Oriented boxes: predict the shape as a symmetric matrix instead of an angle. The matrix has no jump at any angle.
    /// Auto: as in `weights`, else true.
    pub continuous_angle: S::Auto<bool>,
    /// The two branches share all head layers except those of the class scores.
    /// Auto: as in `weights`, else true.
    pub shared_stems: S::Auto<bool>,
    /// The one-to-one class scores are a correction to the one-to-many ones, and are lowered beside a higher one.
    /// Auto: as in `weights`, else true.
    pub peak_scores: S::Auto<bool>,
    /// Stop the gradient of the one-to-one branch's own head layers before the neck.
    pub detach_one_to_one: bool,
    /// Keypoints: also predict whether each point is visible.
    /// Auto: as in `weights`, else true.
    pub visibility: S::Auto<bool>,
    /// What is replayed as a CUDA graph: `step`, `network` or `off`. It never changes the result.
    /// Auto: as much as passes the start-up check.
    pub capture: S::Auto<Capture>,
    /// Our own kernels: `fused` for all, `plain` for none, or some of `render+norm+loss+update`. They change the last bits.
    /// Auto: those that pass the start-up check.
    pub kernels: S::Auto<KernelChoice>,
}

impl Default for ModelSettings<Requested> {
    fn default() -> Self {
        Self {
            task: Auto(None),
            scale: Auto(None),
            weights: PathBuf::new(),
            backbone: String::new(),
            backbone_sha256: String::new(),
            backbone_licence: String::new(),
            architecture: Auto(None),
            input_norm: Auto(None),
            freeze: Auto(None),
            freeze_norms: false,
            box_prior: true,
            continuous_angle: Auto(None),
            shared_stems: Auto(None),
            peak_scores: Auto(None),
            detach_one_to_one: false,
            visibility: Auto(None),
            capture: Auto(None),
            kernels: Auto(None),
        }
    }
}

/// The assignment and the weights of the loss terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
#[schemars(bound = "")]
pub struct LossSettings<S: Stage = Resolved> {
    /// The weight of the classification term. Auto: 1.6 with a pretrained backbone, else 0.8.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub class_gain: S::Auto<f64>,
    /// Factors for single classes in the classification term, as `--loss.class_weights.NAME 2`. Other classes have 1.
    #[schemars(extend("additionalProperties" = {"type": "number", "minimum": 0.0, "maximum": 1e6}))]
    pub class_weights: ClassWeights,
    /// The weight of the overlap term: CIoU, or the Hellinger distance for oriented boxes.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub box_gain: f64,
    /// The weight of the L1 term, which is measured in strides.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub l1_gain: f64,
    /// The weight of the angle term. Without `continuous_angle`, a value near 1 can leave long boxes 90 degrees off.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub angle_gain: f64,
    /// The weight of the instance masks' term.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub mask_gain: f64,
    /// The weight of the semantic map's term.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub semantic_gain: f64,
    /// The weight of the keypoints' residual log-likelihood.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub rle_gain: f64,
    /// The weight of the keypoints' 1 − OKS.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub oks_gain: f64,
    /// The weight of the keypoints' visibility term.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub visibility_gain: f64,
    /// The one-to-many branch's share of the loss goes from 0.8 in the first epoch to this in the last.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub final_share: f64,
    /// The one-to-many branch ranks an object's anchors by their score times their overlap to this power. With a lower
    /// one, more of them have weight in the loss.
    #[schemars(range(min = 1, max = 8))]
    pub one_to_many_power: usize,
    /// The same for the one-to-one branch.
    #[schemars(range(min = 1, max = 8))]
    pub one_to_one_power: usize,
    /// In the assignment, a side of an object that is shorter than this many pixels is widened to 16.
    #[schemars(range(min = 8, max = 16))]
    pub thin_side: usize,
    /// Oriented boxes: rank anchors by the ProbIoU of the oriented boxes, instead of the IoU of upright ones.
    pub turned_overlap: bool,
    /// Without `continuous_angle`: L1 compares the sides whose directions are closest, instead of longer with longer.
    pub nearest_sides: bool,
}

impl Default for LossSettings<Requested> {
    fn default() -> Self {
        Self {
            class_gain: Auto(None),
            class_weights: ClassWeights::default(),
            box_gain: 7.5,
            l1_gain: 1.5,
            angle_gain: 0.25,
            mask_gain: 2.5,
            semantic_gain: 0.5,
            rle_gain: 1.0,
            oks_gain: 24.0,
            visibility_gain: 4.0,
            final_share: 0.5,
            one_to_many_power: 2,
            one_to_one_power: 2,
            thin_side: 16,
            turned_overlap: true,
            nearest_sides: true,
        }
    }
}

/// The optimizer, its schedule and the moving average of the weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
#[schemars(bound = "")]
pub struct OptimSettings<S: Stage = Resolved> {
    /// `musgd`, or as baselines `sgd` or `adamw`.
    pub method: Method,
    /// The learning rate at the end of the warm-up. Auto: 0.01, or 0.002 for AdamW.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub lr: S::Auto<f64>,
    /// The backbone's learning rate, as a multiple of `lr`. Auto: 0.1 if it is pretrained, else 1.
    #[schemars(range(min = 1e-6, max = 100.0))]
    pub backbone_lr: S::Auto<f64>,
    /// The learning rate of what sets the size of the outputs, as a multiple of `lr`: the head's last layers, and the
    /// norms outside the backbone.
    #[schemars(range(min = 1e-6, max = 100.0))]
    pub output_lr: f64,
    /// The fraction of the learning rate that is left at the end of the linear decay.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub final_lr: f64,
    /// The length of the linear warm-up. Auto: a tenth of the epochs, and at most 3.
    #[schemars(range(min = 0.0, max = 1e6))]
    pub warmup_epochs: S::Auto<f64>,
    /// Nesterov momentum, or AdamW's beta 1.
    #[schemars(range(min = 0.0, max = 0.9999))]
    pub momentum: f64,
    /// Decoupled weight decay, on convolution kernels only.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub weight_decay: f64,
    /// MuSGD: the weight of the orthogonalised update of a kernel.
    #[schemars(range(min = 0.0, max = 100.0))]
    pub muon_weight: f64,
    /// MuSGD: the weight of the plain update of a kernel. Auto: 0 with a pretrained backbone, else 0.5.
    #[schemars(range(min = 0.0, max = 100.0))]
    pub sgd_weight: S::Auto<f64>,
    /// The norm to which the whole gradient is clipped.
    #[schemars(range(min = 1e-6, max = 1e12))]
    pub clip_norm: f64,
    /// The final decay of the weights' exponential moving average (EMA). With 0 the average equals the live weights.
    #[schemars(range(min = 0.0, max = 0.999_999))]
    pub ema_decay: f64,
    /// The number of updates after which the EMA's decay has reached 63% of `ema_decay`.
    #[schemars(range(min = 1.0, max = 1e9))]
    pub ema_ramp: f64,
}

impl Default for OptimSettings<Requested> {
    fn default() -> Self {
        Self {
            method: Method::MuSgd,
            lr: Auto(None),
            backbone_lr: Auto(None),
            output_lr: 4.0,
            final_lr: 0.01,
            warmup_epochs: Auto(None),
            momentum: 0.9,
            weight_decay: 5e-4,
            muon_weight: 0.8,
            sgd_weight: Auto(None),
            clip_norm: 10.0,
            ema_decay: 0.9999,
            ema_ramp: 2000.0,
        }
    }
}

/// The length of the run, and the machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(bound = "")]
#[schemars(bound = "")]
pub struct TrainerSettings<S: Stage = Resolved> {
    /// Passes over the training images.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub epochs: usize,
    /// Stop once this many epochs have passed without a higher validation score. Auto: never.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub patience: Auto<usize>,
    /// Images in a step, over all ranks.
    #[schemars(range(min = 1, max = 4096))]
    pub batch: usize,
    /// Steps whose gradients are averaged into one update.
    #[schemars(range(min = 1, max = 4096))]
    pub accumulate: usize,
    /// Decides the initial weights, the order of the images and their augmentation.
    #[schemars(range(min = 0, max = i64::MAX))]
    pub seed: usize,
    /// `cpu`, `cuda` or `cuda:N`; or a list such as `cuda:0,1`, which starts a rank on each. Auto: `cuda` if there is a GPU.
    pub device: S::Auto<Devices>,
    /// The seconds for which a rank may be absent or silent before the others give up.
    #[schemars(range(min = 2, max = 86_400))]
    pub rank_timeout: usize,
    /// `bf16` or `fp32` in the network; losses and weights are always fp32. Auto: `bf16` on GPUs that have it.
    pub precision: S::Auto<Precision>,
    /// Use only algorithms that repeat bit for bit.
    pub deterministic: bool,
    /// libtorch's CPU threads. On the CPU their number changes the last bits. Auto: libtorch's choice.
    #[schemars(range(min = 1, max = 1024))]
    pub threads: S::Auto<usize>,
}

impl Default for TrainerSettings<Requested> {
    fn default() -> Self {
        Self {
            epochs: 100,
            patience: Auto(None),
            batch: 16,
            accumulate: 1,
            seed: 0,
            device: Auto(None),
            rank_timeout: 60,
            precision: Auto(None),
            deterministic: true,
            threads: Auto(None),
        }
    }
}

/// serde refuses a path that is not UTF-8, but a run on such a folder must still write its settings.
fn lossy_paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

fn lossy_path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}
