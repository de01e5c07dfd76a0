//! The four tasks, one folder each. The loop, the optimizer and capture see only the [`Task`] trait.

mod detect;
mod export;
mod obb;
#[cfg(test)]
mod oracle;
mod pose;
mod segment;

pub use export::{Columns, TopAnchors};

use crate::config::{Config, InputSize, RunConfig, TaskName};
use crate::data::{LabelSchema, Labeller, Letterbox};
use crate::graph::onnx::Wire;
use crate::loss::TaskLoss;
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Item, Kind, Object};
use plumbline_vision::geometry::{Detection, Point, Rect, Shape};
use plumbline_vision::metrics::{Scored, Scores, Truth};
use std::collections::BTreeMap;
use std::sync::Arc;
use strum::VariantArray;

pub type SharedTask = Arc<dyn Task>;

/// What is known of a task before there are settings and data to build it from.
pub struct TaskSpec {
    /// The kind of labels that it learns from.
    pub labels: Kind,
    /// Chooses the task's own `auto` settings for a data set, and refuses settings that the data rules out.
    pub fit_settings: fn(&mut Config, &Dataset) -> Result<(), Finding>,
    pub build: fn(&RunConfig, &LabelSchema) -> SharedTask,
}

impl TaskName {
    pub(crate) fn spec(self) -> TaskSpec {
        match self {
            Self::Detect => detect::SPEC,
            Self::Obb => obb::SPEC,
            Self::Segment => segment::SPEC,
            Self::Pose => pose::SPEC,
        }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> + Clone {
        Self::VARIANTS.iter().copied()
    }

    /// The task that labels of this kind are most likely meant for.
    pub fn of(kind: Kind) -> Self {
        Self::all().find(|task| task.kind() == kind).unwrap_or(Self::Detect)
    }

    /// The kind of labels that it learns from.
    pub fn kind(self) -> Kind {
        self.spec().labels
    }
}

pub fn task_of(config: &RunConfig, schema: &LabelSchema) -> SharedTask {
    (config.model.task.spec().build)(config, schema)
}

/// The network's raw outputs for one detection. Coordinates are the input's pixels.
pub struct RawDetection<'a> {
    pub anchor: Point,
    pub stride: f64,
    pub upright: Rect,
    /// The values of the task's own output.
    pub own: &'a [f32],
    /// This image's part of the shared output that predicts, if there is one.
    pub shared: &'a [f32],
    pub letterbox: Letterbox,
}

/// The scores of one evaluation protocol.
pub struct Metric {
    /// Put before the names of its figures, such as `mask_`.
    pub prefix: &'static str,
    pub protocol: &'static str,
    pub scores: Scores,
}

/// Every figure of `results`, by the name that `metrics.jsonl` gives it.
pub fn metrics_of(results: &[Metric]) -> BTreeMap<String, f64> {
    let mut figures = BTreeMap::new();
    for Metric { prefix, scores, .. } in results {
        for (name, value) in [("map50", scores.map50), ("map50_95", scores.map50_95)].iter().chain(&scores.details) {
            figures.insert(format!("{prefix}{name}"), *value);
        }
        let Some(best) = &scores.best_threshold else { continue };
        let at_best = [
            ("best_threshold", Some(best.score)),
            ("precision", best.total.precision()),
            ("recall", best.total.recall()),
        ];
        figures.extend(at_best.into_iter().filter_map(|(name, value)| Some((format!("{prefix}{name}"), value?))));
    }
    figures
}

/// How the last layer of a head output starts from another checkpoint.
pub enum Reuse {
    /// Copy it, if the shapes agree.
    Whole,
    /// It has a row for each class: copy the rows of the classes that both have.
    ByClass,
    /// It means something else there: keep the fresh weights.
    Nothing,
}

/// Everything that differs between tasks: labels ([`Labeller`]), head and loss ([`TaskLoss`]), and here decoding, metrics
/// and export. The provided methods are those of upright boxes.
pub trait Task: Labeller + TaskLoss {
    /// One anchor's shape, from its upright box, the values of the task's own output, and its stride in the box's unit.
    fn decode(&self, upright: Rect, _own: &[f32], _stride: f64) -> Shape {
        Shape::Upright(upright)
    }

    /// Adds a mask or keypoints to a detection that is kept.
    fn complete(&self, _detection: &mut Detection, _raw: &RawDetection<'_>) {}

    /// An object as ground truth for the metrics.
    fn truth(&self, object: &Object, _item: &Item) -> Truth {
        detect::upright_truth(object)
    }

    /// The metric of the boxes comes first.
    fn score(&self, images: &[Scored], classes: usize) -> Vec<Metric> {
        vec![detect::box_metric(images, classes)]
    }

    /// How the output called `name` starts from a checkpoint that was trained on `source`.
    fn reuse(&self, _name: &str, _source: &LabelSchema) -> Reuse {
        Reuse::Whole
    }

    /// The columns of the ONNX model's `detections` output.
    fn export_columns<'a>(&self, top: &TopAnchors<'a>) -> Columns<'a> {
        top.box_columns()
    }

    /// Adds further outputs to the ONNX model, from the shared outputs that predict.
    fn export_shared(&self, _shared: &[Wire<'_>], _size: InputSize) {}
}
