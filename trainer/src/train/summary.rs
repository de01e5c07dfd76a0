//! The summary of a finished run.

use super::prepare::Data;
use crate::checkpoint::{Progress, Steps};
use crate::data::Role;
use serde::Serialize;
use std::collections::BTreeMap;

/// The end of a fit: `summary.json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    format: u32,
    /// Wall seconds from reading the data to the last checkpoint, including the time before a resume.
    pub fit_s: f64,
    /// The median over the epochs after the first.
    pub step_ms: f64,
    /// The median over the epochs after the first.
    pub images_per_s: f64,
    /// The processes that trained, since the last resume.
    pub world_size: usize,
    /// The most GPU memory that rank 0 held; `None` on the CPU.
    pub reserved_mib: Option<u64>,
    /// The last epoch's.
    pub metrics: BTreeMap<String, f64>,
    /// The epoch whose weights are in `best.safetensors`: the one with the highest `map50_95`, plus that of its masks
    /// or keypoints. It is 0 if no epoch beat the initial weights, and the last one if there are no validation images.
    pub best_epoch: usize,
    /// The metrics of `best.safetensors`.
    pub best_metrics: BTreeMap<String, f64>,
    /// Where the scored images are from, such as `val`.
    pub scored_on: String,
    /// False if they are training images, because none could be held out.
    pub held_out: bool,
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
        data: &Data,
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
            best_metrics: progress.best_metrics(),
            scored_on: data.validation_name.clone(),
            held_out: data.role != Role::Training,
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
