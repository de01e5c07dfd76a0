//! How far a run has come: the part of a checkpoint that is not tensors.

use crate::config::Config;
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
    /// The metrics of the initial weights, if they came from a checkpoint. They count as epoch 0.
    #[serde(default)]
    pub initial_metrics: Option<BTreeMap<String, f64>>,
    /// Set if the scores are of test or training images. They may then choose nothing, and the last epoch is the best.
    #[serde(default)]
    pub scores_only_reported: bool,
    #[serde(default)]
    pub automatic: Automatic,
    /// The latest time that the number of epochs was raised.
    #[serde(default)]
    pub extension: Option<Extension>,
}

/// More epochs for a run. They raise the learning rate again, so at first the weights may get worse.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extension {
    /// The epochs that had finished by then.
    pub from: usize,
    /// The new number of epochs.
    pub until: usize,
    /// The best epoch by then.
    pub best_before: usize,
}

/// Which of two settings the trainer chose, because the user had left them `auto`. The stored settings hold only
/// the outcome.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Automatic {
    pub kernels: bool,
    pub capture: bool,
}

impl Automatic {
    pub fn of(config: &Config) -> Self {
        Self { kernels: config.model.kernels.0.is_none(), capture: config.model.capture.0.is_none() }
    }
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
    /// The epoch with the highest score, counted from 1; 0 for the initial weights. In a tie it is the later one.
    pub fn best_epoch(&self) -> usize {
        let latest = self.epochs.len();
        if self.scores_only_reported {
            // No score may choose. The result so far stays until the added epochs have all run.
            return self.extension.filter(|more| latest < more.until).map_or(latest, |more| more.best_before);
        }
        self.scores().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(latest, |(epoch, _)| epoch)
    }

    /// The threshold that suits the weights after `epoch`. `None` if the scores may choose nothing, or if the weights
    /// have moved on since they were scored.
    pub fn best_threshold(&self, epoch: usize) -> Option<f64> {
        let metrics = match epoch {
            _ if self.scores_only_reported || (epoch == self.epochs.len() && self.current.steps > 0) => return None,
            0 => self.initial_metrics.as_ref()?,
            _ => &self.epochs[epoch - 1].metrics,
        };
        metrics.get("best_threshold").copied()
    }

    pub fn best_metrics(&self) -> BTreeMap<String, f64> {
        match self.best_epoch() {
            0 => self.initial_metrics.clone().unwrap_or_default(),
            epoch => self.epochs[epoch - 1].metrics.clone(),
        }
    }

    /// The last epoch whose score was higher than every earlier one. A tie is no improvement.
    pub fn last_improvement(&self) -> usize {
        self.scores().reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(0, |(epoch, _)| epoch)
    }

    /// Each epoch's `map50_95`, plus that of its masks or keypoints.
    fn scores(&self) -> impl Iterator<Item = (usize, f64)> {
        let initial = self.initial_metrics.iter().map(|metrics| (0, metrics));
        initial.chain(self.epochs.iter().map(|epoch| (epoch.epoch, &epoch.metrics))).map(|(epoch, metrics)| {
            (epoch, metrics.iter().filter(|(name, _)| name.ends_with("map50_95")).map(|(_, value)| value).sum())
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_validation_images_an_extended_run_keeps_its_result_until_the_new_end() {
        let epoch = serde_json::json!({
            "epoch": 1, "loss": {}, "lr": 0, "step_ms": 0, "images_per_s": 0, "data_wait": 0, "unix_s": 0, "metrics": {}
        });
        let best_after = |epochs| {
            let epochs = vec![serde_json::from_value(epoch.clone()).unwrap(); epochs];
            let extension = Some(Extension { from: 2, until: 5, best_before: 2 });
            Progress { epochs, scores_only_reported: true, extension, ..Progress::default() }.best_epoch()
        };
        assert_eq!([2, 3, 4, 5].map(best_after), [2, 2, 2, 5]);
    }
}
