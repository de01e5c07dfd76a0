//! What the unit tests share. It is the only way by which a test may reach a lower layer.

use crate::config::{Config, RunConfig, TaskName};
pub use crate::data::LabelSchema;
use crate::data::{Label, Sample};
use crate::graph::Network;
use crate::model;
use crate::tasks::SharedTask;
pub use crate::tasks::task_of;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;
use tch::{Kind, Tensor};

pub fn config(settings: &[(&str, &str)]) -> RunConfig {
    let mut config = Config::default();
    settings.iter().for_each(|(key, value)| config.set(key, value).unwrap());
    config.resolve()
}

/// For three classes and four points.
pub fn task_named(task: TaskName, side: usize) -> SharedTask {
    task_of(&config(&[("task", &task.to_string()), ("size", &side.to_string())]), &LabelSchema::synthetic())
}

pub fn network(task: TaskName) -> Network {
    model::build(&config(&[]).model, task_named(task, 64).head())
}

pub fn random(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// f64 values from a generator of their own, since tests run side by side and libtorch's is global.
pub fn uniform(seed: u64, shape: &[i64], range: Range<f64>) -> Tensor {
    let mut random = random(seed);
    let values: Vec<_> = (0..shape.iter().product()).map(|_: i64| random.random_range(range.clone())).collect();
    Tensor::from_slice(&values).view(shape)
}

/// No element may be off by more than `tolerance` times the largest expected one.
#[track_caller]
pub fn assert_close(found: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!(found.size(), expected.size());
    let error = (found.to_kind(Kind::Double) - expected).abs().max().double_value(&[]);
    let scale = expected.abs().max().double_value(&[]);
    assert!(error <= tolerance * if scale > 0.0 { scale } else { 1.0 }, "off by {error:e} in values up to {scale:e}");
}

/// Overlapping objects of three classes, some thinner than a stride.
pub fn labels(task: TaskName, seed: u64, count: usize, side: usize) -> Vec<Label> {
    Sample::synthetic(&*task_named(task, side), seed, side, count, side as f64 / 2.0).labels
}
