//! Every setting, once: its type, default, range and description.

use super::class_weights::ClassWeights;
use super::value::{Ranged, Setting, choice, span};
use crate::device::Precision;
use crate::kernels::KernelChoice;
use crate::model::Scale;
use crate::ranks::Devices;
use crate::task::TaskName;
use std::path::PathBuf;

choice! {
    /// How much of the training step is replayed.
    Capture { Step = "step", Network = "network", Off = "off" }
}

choice! {
    /// What a mosaic shows of its four images.
    MosaicView { Objects = "objects", Window = "window", Whole = "whole" }
}

choice! {
    /// The optimizer.
    Method { MuSgd = "musgd", Sgd = "sgd", AdamW = "adamw" }
}

/// A setting as the manual and `config.toml` show it.
pub struct Entry {
    pub key: &'static str,
    pub value: toml::Value,
    /// The doc comment's lines, each with a leading space.
    pub about: &'static str,
}

macro_rules! settings {
    ($($section:ident: $Section:ident {
        $($(#[doc = $about:literal])+ $field:ident: $type:ty = $default:expr $(, in $range:expr)?;)+
    })+) => {
        /// The settings of a training run.
        ///
        /// Keys and values are those of the command line, and each is checked as it is set.
        ///
        /// ```
        /// let mut config = plumbline_trainer::Config::default();
        /// config.set("trainer.epochs", "30")?;
        /// assert!(config.set("data.size", "250").is_err());
        /// # Ok::<(), plumbline_trainer::Error>(())
        /// ```
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Config {
            $(pub(crate) $section: $Section,)+
        }

        $(
            #[derive(Clone, Debug, PartialEq)]
            pub struct $Section {
                $($(#[doc = $about])+ pub $field: $type,)+
            }

            impl Default for $Section {
                fn default() -> Self {
                    Self { $($field: $default,)+ }
                }
            }
        )+

        impl Config {
            /// `None` for an unknown key; else on failure what was expected.
            pub(super) fn assign(&mut self, key: &str, text: &str) -> Option<Result<(), String>> {
                match key {
                    $($(concat!(stringify!($section), ".", stringify!($field)) => {
                        let parsed = <$type>::parse(text)$(.map_err(|kind| format!("{kind}; it may be {}", span(&$range))))?;
                        Some(parsed.and_then(|value| {
                            $(value.check($range)?;)?
                            self.$section.$field = value;
                            Ok(())
                        }))
                    })+)+
                    _ => None,
                }
            }

            pub(crate) fn entries(&self) -> Vec<Entry> {
                vec![$($(Entry {
                    key: concat!(stringify!($section), ".", stringify!($field)),
                    value: self.$section.$field.to_toml(),
                    about: concat!($($about),+),
                },)+)+]
            }
        }
    };
}

settings! {
    data: DataSettings {
        /// The data set's folder or file. In a settings file it is relative to that file.
        path: PathBuf = PathBuf::new();
        /// The side of the square input in pixels: a multiple of 32, from 64 to 8192.
        size: Side = Side(640);
        /// Use only the first N training images by name. Auto: all.
        train_limit: Option<usize> = None, in 1..=1_000_000_000;
        /// Use only the first N validation images by name. Auto: all.
        val_limit: Option<usize> = None, in 1..=1_000_000_000;
        /// A rank's loader threads; with 0 the training thread loads. They never change the result. Auto: from the core count.
        workers: Option<usize> = None, in 0..=256;
        /// The budget for decoded images in a machine's memory, in MiB. It never changes the result. Auto: a quarter of the memory.
        cache_mib: Option<usize> = None, in 0..=1 << 30;
        /// With the render kernel, the budget for decoded images on a GPU, in MiB. It never changes the result.
        /// Auto: a tenth of the GPU's memory.
        device_cache_mib: Option<usize> = None, in 0..=1 << 30;
        /// Draw images with rare classes more often: 0 shows each image once an epoch, and 1 evens the classes out.
        balance: f64 = 0.0, in 0.0..=1.0;
        /// The probability that a sample is a mosaic of four images.
        mosaic: f64 = 1.0, in 0.0..=1.0;
        /// The last epochs, which have no mosaic. Auto: 10 in runs of more than 20 epochs, else 0.
        close_mosaic: Option<usize> = None, in 0..=1_000_000;
        /// `objects` shows a part of each image around one of its objects, `window` the corners where they meet,
        /// and `whole` all of them at half size.
        mosaic_view: MosaicView = MosaicView::Objects;
        /// Scale each image of a mosaic so that its long side is the input's.
        resize_sources: bool = true;
        /// Samples are scaled by 1 ± this. Auto: 0.5 at scale n, else 0.9; but 0.3 with `objects` in runs of up to 50 epochs.
        zoom: Option<f64> = None, in 0.0..=0.95;
        /// Samples are shifted by up to this share of their side, except mosaics of `objects`.
        translate: f64 = 0.1, in 0.0..=1.0;
        /// Samples are turned by up to this many degrees.
        rotate: f64 = 0.0, in 0.0..=180.0;
        /// Samples are sheared by up to this many degrees on each axis.
        shear: f64 = 0.0, in 0.0..=30.0;
        /// The probability of blending a second sample in. Auto: 0, 0.05, 0.1, 0.1 and 0.2 from scale n to x.
        mixup: Option<f64> = None, in 0.0..=1.0;
        /// The probability of pasting another sample's objects in.
        /// Auto: for masks 0.1, 0.15, 0.4, 0.5 and 0.6 from scale n to x, else 0.
        copy_paste: Option<f64> = None, in 0.0..=1.0;
        /// The hue moves by up to this share of the colour circle.
        hue: f64 = 0.015, in 0.0..=0.5;
        /// The saturation is scaled by 1 ± this.
        saturation: f64 = 0.7, in 0.0..=1.0;
        /// The brightness is scaled by 1 ± this.
        brightness: f64 = 0.4, in 0.0..=1.0;
        /// The probability of a horizontal flip. Auto: 0.5, but 0 for keypoints without flip pairs.
        flip: Option<f64> = None, in 0.0..=1.0;
        /// The probability of a vertical flip. It suits images taken from above.
        flip_vertical: f64 = 0.0, in 0.0..=1.0;
        /// Turn each sample by a random number of quarter turns. It suits images taken from above.
        quarter_turns: bool = false;
    }
    model: ModelSettings {
        /// `detect` for upright boxes, `obb` for oriented ones, `segment` for masks, `pose` for keypoints.
        /// Auto: what the labels are.
        task: Option<TaskName> = None;
        /// The network's size: `n`, `s`, `m`, `l` or `x`. Auto: that of `weights`, else `n`.
        scale: Option<Scale> = None;
        /// A checkpoint to start from. In a settings file it is relative to that file.
        weights: PathBuf = PathBuf::new();
        /// `backbone`, `neck` or one of their layers: it and all before it keep their weights and statistics. Auto: none.
        freeze: Option<String> = None;
        /// All norms use the statistics that they start with, and keep them. It suits fine-tuning on few images a rank.
        freeze_norms: bool = false;
        /// Start boxes one stride from their anchor on each side, and not at nothing.
        box_prior: bool = true;
        /// Oriented boxes: predict the shape as a symmetric matrix, which has no jump at any angle, and not the angle itself.
        continuous_angle: bool = true;
        /// The two branches have class scores of their own, and share the stems of boxes, angles, masks and keypoints.
        shared_stems: bool = true;
        /// Keep the gradient of the one-to-one branch's own stems out of the neck and the backbone.
        detach_one_to_one: bool = false;
        /// Keypoints: also predict whether each point is to be seen.
        visibility: bool = true;
        /// What is replayed as a CUDA graph: `step`, `network` or `off`. It never changes the result.
        /// Auto: as much as can be.
        capture: Option<Capture> = None;
        /// `fused` uses all of our own kernels, and `plain` none. They change the last bits.
        /// Auto: those that are proven on the device.
        kernels: Option<KernelChoice> = None;
    }
    loss: LossSettings {
        /// The weight of the classification term.
        class_gain: f64 = 0.8, in 0.0..=1e6;
        /// Factors for single classes in that term, as `--loss.class_weights.NAME 2`. The others have 1.
        class_weights: ClassWeights = ClassWeights::default();
        /// The weight of the overlap term: CIoU, or the Hellinger distance for oriented boxes.
        box_gain: f64 = 7.5, in 0.0..=1e6;
        /// The weight of the L1 term, which is measured in strides.
        l1_gain: f64 = 1.5, in 0.0..=1e6;
        /// The weight of the angle term. Without `continuous_angle`, near 1 long boxes settle a quarter turn off.
        angle_gain: f64 = 0.25, in 0.0..=1e6;
        /// The weight of the instance masks' term.
        mask_gain: f64 = 2.5, in 0.0..=1e6;
        /// The weight of the semantic map's term.
        semantic_gain: f64 = 0.5, in 0.0..=1e6;
        /// The weight of the keypoints' residual log-likelihood.
        rle_gain: f64 = 1.0, in 0.0..=1e6;
        /// The weight of the keypoints' 1 − OKS.
        oks_gain: f64 = 24.0, in 0.0..=1e6;
        /// The weight of the keypoints' visibility term.
        visibility_gain: f64 = 4.0, in 0.0..=1e6;
        /// The one-to-many branch's share of the loss goes from 0.8 in the first epoch to this in the last.
        final_share: f64 = 0.5, in 0.0..=1.0;
        /// The one-to-one branch ranks an object's anchors by their score times their overlap to this power.
        one_to_one_power: usize = 2, in 1..=8;
        /// An object's side under this many pixels counts as 16 in finding its anchors.
        thin_side: usize = 16, in 8..=16;
        /// Oriented boxes: rank anchors by the ProbIoU of the turned boxes, and not by the IoU of upright ones.
        turned_overlap: bool = true;
        /// Without `continuous_angle`: L1 pairs the sides that lie nearest in direction, and not longer with longer.
        nearest_sides: bool = true;
    }
    optim: OptimSettings {
        /// `musgd`, or as baselines `sgd` or `adamw`.
        method: Method = Method::MuSgd;
        /// The learning rate at the end of the warm-up. Auto: 0.01, or 0.002 for AdamW.
        lr: Option<f64> = None, in 0.0..=1e6;
        /// The share of the learning rate that is left at the end of the linear decay.
        final_lr: f64 = 0.01, in 0.0..=1.0;
        /// The length of the linear warm-up.
        warmup_epochs: f64 = 3.0, in 0.0..=1e6;
        /// Nesterov momentum, or AdamW's first decay.
        momentum: f64 = 0.95, in 0.0..=0.9999;
        /// Decoupled weight decay, on convolution kernels only.
        weight_decay: f64 = 5e-4, in 0.0..=1.0;
        /// MuSGD: the weight of the orthogonalised update of a kernel.
        muon_weight: f64 = 0.8, in 0.0..=100.0;
        /// MuSGD: the weight of the plain update of a kernel.
        sgd_weight: f64 = 0.5, in 0.0..=100.0;
        /// The norm to which the whole gradient is clipped.
        clip_norm: f64 = 10.0, in 1e-6..=1e12;
        /// The decay that the weights' moving average tends to; 0 makes it the live weights.
        ema_decay: f64 = 0.9999, in 0.0..=0.999_999;
        /// The updates after which the average's decay has reached 63% of that.
        ema_ramp: f64 = 2000.0, in 1.0..=1e9;
    }
    trainer: TrainerSettings {
        /// Passes over the training images.
        epochs: usize = 100, in 1..=1_000_000;
        /// Stop once this many epochs have passed since the best one. Auto: never.
        patience: Option<usize> = None, in 1..=1_000_000;
        /// Images in a step, over all ranks.
        batch: usize = 16, in 1..=4096;
        /// Steps whose gradients are averaged into one update.
        accumulate: usize = 1, in 1..=4096;
        /// Decides the initial weights, the order of the images and their augmentation.
        seed: usize = 0, in 0..=i64::MAX as usize;
        /// `cpu`, `cuda` or `cuda:N`; or a list such as `cuda:0,1`, which starts a rank on each. Auto: `cuda` if there is a GPU.
        device: Option<Devices> = None;
        /// The seconds for which a rank may be absent or silent before the others give up.
        rank_timeout: usize = 60, in 2..=86_400;
        /// `bf16` or `fp32` in the network; losses and weights are always fp32. Auto: `bf16` on GPUs that have it.
        precision: Option<Precision> = None;
        /// Use only algorithms that repeat bit for bit.
        deterministic: bool = true;
        /// libtorch's CPU threads. On the CPU their number changes the last bits. Auto: libtorch's choice.
        threads: Option<usize> = None, in 1..=1024;
    }
}

/// The side of the network's input in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Side(pub usize);

impl Setting for Side {
    fn parse(text: &str) -> Result<Self, String> {
        let side = usize::parse(text)?;
        // At 32 the deepest map is one cell, and batch norm fails on a batch of one image.
        side.check(64..=8192).map_err(|range| format!("a multiple of 32 from {range}"))?;
        match side % 32 {
            0 => Ok(Self(side)),
            over => Err(format!("a multiple of 32, such as {} or {}", side - over, side - over + 32)),
        }
    }

    fn to_toml(&self) -> toml::Value {
        self.0.to_toml()
    }
}
