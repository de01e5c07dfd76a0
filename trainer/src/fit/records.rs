//! What a run reports and remembers.

use crate::task::Measure;
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Something that a running fit has to say.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A note or a warning.
    Finding(&'a Finding),
    /// Everything has been checked, and the first step is next.
    #[non_exhaustive]
    Started {
        /// A few lines on the data, the network and the device.
        description: &'a str,
        /// The steps of the whole run.
        steps: usize,
        /// How many of them a resumed run has behind it.
        steps_done: usize,
    },
    /// Sent about once a second during training.
    #[non_exhaustive]
    Stepped {
        /// The steps done in the whole run.
        steps_done: usize,
        /// The epoch so far. Its metrics are empty.
        epoch: &'a Epoch,
    },
    /// An epoch has been trained and validated.
    Validated(&'a Epoch),
}

/// One epoch: a line of `metrics.jsonl`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// Counted from 1.
    pub epoch: usize,
    /// The mean over the epoch's steps of the `total` and of each term, gains applied. A term that was never finite is absent.
    pub loss: BTreeMap<String, f64>,
    /// At the last step.
    pub lr: f64,
    /// The training wall time over the steps, data included.
    pub step_ms: f64,
    /// Training images.
    pub images_per_s: f64,
    /// The share of the training time that was spent waiting for the loader.
    pub data_wait: f64,
    /// When it ended, in seconds since 1970.
    pub unix_s: u64,
    /// `map50`, `map50_95` and the protocol's other figures, of the averaged weights without NMS.
    /// Those are of the boxes; the masks' and keypoints' have `mask_` or `pose_` before them.
    pub metrics: BTreeMap<String, f64>,
}

pub fn metrics_of(measures: &[Measure]) -> BTreeMap<String, f64> {
    let mut metrics = BTreeMap::new();
    for Measure { prefix, scores, .. } in measures {
        let all =
            [("map50", scores.map50), ("map50_95", scores.map50_95)].into_iter().chain(scores.details.iter().copied());
        metrics.extend(all.map(|(name, value)| (format!("{prefix}{name}"), value)));
    }
    metrics
}

/// How the steps of a run were taken.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Steps {
    /// Steps of which the whole, or the network, was a graph.
    pub replayed: usize,
    /// All other steps.
    pub eager: usize,
    /// Updates that changed nothing, because their gradient was not finite.
    pub skipped: usize,
}

/// The end of a fit: `summary.json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    format: u32,
    /// Wall seconds from reading the data to the last checkpoint, over all sittings of a resumed run.
    pub fit_s: f64,
    /// The median over the epochs after the first.
    pub step_ms: f64,
    /// Likewise.
    pub images_per_s: f64,
    /// The processes that trained, in the last sitting.
    pub world_size: usize,
    /// The most GPU memory that rank 0 held; `None` on the CPU.
    pub reserved_mib: Option<u64>,
    /// The last epoch's.
    pub metrics: BTreeMap<String, f64>,
    /// The epoch with the highest `map50_95`, plus its mask or pose twin, whose weights are in `best.safetensors`.
    pub best_epoch: usize,
    /// How the steps were taken.
    pub steps: Steps,
    /// Of the weights, norm statistics, momentum and moving average. Equal digests mean equal runs.
    pub state_sha256: String,
    /// Versions, device, precision, capture mode, kernels and thread count.
    pub environment: BTreeMap<&'static str, String>,
}

impl Summary {
    pub(super) fn new(
        progress: &Progress,
        state_sha256: String,
        reserved_mib: Option<u64>,
        environment: BTreeMap<&'static str, String>,
    ) -> Self {
        // The first epoch pays for warm-up and capture.
        let steady = &progress.epochs[usize::from(progress.epochs.len() > 1)..];
        Self {
            format: 1,
            fit_s: progress.fit_s,
            step_ms: median(steady.iter().map(|epoch| epoch.step_ms)),
            images_per_s: median(steady.iter().map(|epoch| epoch.images_per_s)),
            world_size: progress.world_size,
            reserved_mib,
            metrics: steady.last().map(|epoch| epoch.metrics.clone()).unwrap_or_default(),
            best_epoch: progress.best_epoch(),
            steps: progress.steps,
            state_sha256,
            environment,
        }
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// All that a resumed run needs besides the tensors. Part of the checkpoint format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub data_sha256: String,
    pub own_objective: bool,
    /// The finished epochs.
    pub epochs: Vec<Epoch>,
    pub current: PartialEpoch,
    pub steps: Steps,
    /// Updates that were applied: the moving average's clock.
    pub updates: usize,
    pub skipped_in_a_row: usize,
    pub fit_s: f64,
    #[serde(default = "one")]
    pub world_size: usize,
}

fn one() -> usize {
    1
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartialEpoch {
    pub steps: usize,
    pub train_s: f64,
    pub wait_s: f64,
    /// The tally's contents; empty between epochs.
    pub loss_sums: Vec<f64>,
}

impl Progress {
    /// Counted from 1. Of equal scores the latest wins.
    pub fn best_epoch(&self) -> usize {
        let score = |epoch: &Epoch| -> f64 {
            epoch.metrics.iter().filter(|(name, _)| name.ends_with("map50_95")).map(|(_, value)| value).sum()
        };
        self.epochs.iter().max_by(|a, b| score(a).total_cmp(&score(b))).map_or(0, |epoch| epoch.epoch)
    }
}
