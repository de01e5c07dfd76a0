//! How far a run has come: the part of a checkpoint that is not tensors.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// All that a resumed run needs besides the tensors. Part of the checkpoint format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub data_sha256: String,
    pub own_objective: bool,
    /// The finished epochs.
    pub epochs: Vec<Epoch>,
    pub current: PartialEpoch,
    pub steps: Steps,
    /// The number of updates that were applied. The moving average's decay depends on it.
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
    /// The meter's contents; empty between epochs.
    pub loss_sums: Vec<f64>,
}

impl Progress {
    /// The epoch with the highest score, counted from 1. If several have that score, it is the last of them.
    pub fn best_epoch(&self) -> usize {
        let score = |epoch: &Epoch| -> f64 {
            epoch.metrics.iter().filter(|(name, _)| name.ends_with("map50_95")).map(|(_, value)| value).sum()
        };
        self.epochs.iter().max_by(|a, b| score(a).total_cmp(&score(b))).map_or(0, |epoch| epoch.epoch)
    }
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
