//! What differs from task to task. The loop, the optimizer and capture see only [`Task`].

mod detect;
mod obb;

use crate::config::{LossSettings, choice};
use crate::data::Label;
use crate::model::Stem;
use crate::objective::Matched;
use plumbline_vision::dataset::Object;
use plumbline_vision::geometry::{Rect, Shape};
use plumbline_vision::metrics::{Scored, Scores, Truth};
use tch::Tensor;

choice! {
    /// A task as the user names it.
    TaskName { Detect = "detect", Obb = "obb" }
}

impl TaskName {
    pub fn rules(self) -> &'static dyn Task {
        match self {
            Self::Detect => &detect::Detect,
            Self::Obb => &obb::Obb,
        }
    }
}

pub trait Task: Sync {
    /// The outputs of each branch: class and box, then the task's own.
    fn stems(&self) -> &'static [Stem];

    /// What is learnt of an object.
    fn label(&self, object: &Object) -> Label;

    /// The name and gain of each of [`Task::shape_losses`].
    fn shape_terms(&self, gains: &LossSettings) -> Vec<(&'static str, f64)>;

    /// (batch, anchors) for each term, before weighting. Only the positives' entries are used.
    fn shape_losses(&self, matched: &Matched) -> Vec<Tensor>;

    /// One anchor's shape, from its decoded box and the values of the task's own stems.
    fn decode(&self, upright: Rect, own: &[f32]) -> Shape;

    /// An object as the metric sees it.
    fn truth(&self, object: &Object) -> Truth;

    fn score(&self, images: &[Scored], classes: usize) -> Scores;

    /// The metric's name, for reports.
    fn protocol(&self) -> &'static str;
}

/// The sum of the absolute errors, in strides. In pixels it would swamp the classification term.
fn l1_in_strides(predicted: [&Tensor; 4], target: [&Tensor; 4], stride: &Tensor) -> Tensor {
    let [a, b, c, d] = std::array::from_fn(|index| (predicted[index] - target[index]).abs());
    (a + b + c + d) / stride
}
