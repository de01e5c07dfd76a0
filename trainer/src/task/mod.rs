//! What differs from task to task. The loop, the optimizer and capture see only [`Task`].

mod obb;
mod pose;
mod segment;

pub use obb::{LEAST_SIDE, SHEAR_SAY};

use crate::config::{Config, LossSettings, choice};
use crate::data::{Label, Letterbox};
use crate::model::{Heads, Stem};
use crate::objective::{Extra, Matched};
use plumbline_vision::dataset::{Dataset, Item, Kind, Object, Skeleton};
use plumbline_vision::geometry::{Detection, Point, Rect, Shape};
use plumbline_vision::metrics::{self, Scored, Scores, Truth};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tch::Tensor;

choice! {
    /// A task as the user names it.
    TaskName { Detect = "detect", Obb = "obb", Segment = "segment", Pose = "pose" }
}

impl TaskName {
    pub const ALL: [Self; 4] = [Self::Detect, Self::Obb, Self::Segment, Self::Pose];

    pub fn of(kind: Kind) -> Self {
        Self::ALL.into_iter().find(|task| task.kind() == kind).unwrap_or(Self::Detect)
    }

    /// The labels that it learns from.
    pub fn kind(self) -> Kind {
        match self {
            Self::Detect => Kind::Boxes,
            Self::Obb => Kind::Oriented,
            Self::Segment => Kind::Masks,
            Self::Pose => Kind::Keypoints,
        }
    }
}

/// What a detector knows of its data set. Part of the checkpoint format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subject {
    pub classes: Vec<String>,
    /// For keypoints.
    pub skeleton: Option<Skeleton>,
    /// COCO's id of each class.
    pub category_ids: Option<Vec<u64>>,
}

impl Subject {
    pub fn of(dataset: &Dataset) -> Self {
        let Dataset { classes, skeleton, category_ids, .. } = dataset;
        Self { classes: classes.clone(), skeleton: skeleton.clone(), category_ids: category_ids.clone() }
    }

    /// The pairs of keypoints that pictures join.
    pub fn limbs(&self) -> &[[usize; 2]] {
        self.skeleton.as_ref().map_or(&[], |skeleton| &skeleton.limbs)
    }

    /// Numbered classes and points, for work without a data set.
    pub fn plain(classes: usize, points: usize) -> Self {
        let classes = (0..classes).map(|class| class.to_string()).collect();
        Self { classes, skeleton: Some(Skeleton::plain(points)), category_ids: None }
    }
}

pub type Rules = Arc<dyn Task>;

/// A resolved config's task.
pub fn task_of(config: &Config, subject: &Subject) -> Rules {
    let classes = subject.classes.len();
    match config.model.task.unwrap_or(TaskName::Detect) {
        TaskName::Detect => Arc::new(Detect { classes }),
        TaskName::Obb => Arc::new(obb::Obb { classes, continuous: config.model.continuous_angle }),
        TaskName::Segment => Arc::new(segment::Segment::new(config, classes)),
        TaskName::Pose => Arc::new(pose::Pose::new(config, subject)),
    }
}

/// What the network said of one detection, in the input's pixels.
pub struct Evidence<'a> {
    pub anchor: Point,
    pub stride: f64,
    pub upright: Rect,
    /// The values of the task's own stem.
    pub own: &'a [f32],
    /// The image's part of the shared output that predicts, if there is one.
    pub shared: &'a [f32],
    pub letterbox: Letterbox,
}

/// Scores by one protocol.
pub struct Measure {
    /// Put before the names of its figures.
    pub prefix: &'static str,
    pub protocol: &'static str,
    pub scores: Scores,
}

/// The provided methods are those of upright boxes.
pub trait Task: Send + Sync {
    fn heads(&self) -> Heads;

    /// What is learnt of an object.
    fn label(&self, object: &Object) -> Label {
        Label::upright_of(object)
    }

    /// Completes a label once it lies in its sample, which may have been mirrored.
    fn finish(&self, _label: &mut Label, _mirrored: bool) {}

    /// The name and gain of each of [`Task::shape_losses`].
    fn shape_terms(&self, gains: &LossSettings) -> Vec<(&'static str, f64)> {
        vec![("box", gains.box_gain), ("l1", gains.l1_gain)]
    }

    /// (batch, anchors) for each term, before weighting. Only the positives' entries are used.
    fn shape_losses(&self, matched: &Matched) -> Vec<Tensor> {
        let (predicted, target) = (&matched.predicted, matched.target.upright());
        // CIoU cannot turn an inverted box the right way round, and fresh heads emit many; L1 can.
        vec![predicted.ciou_loss(&target), l1_in_strides(predicted.edges(), target.edges(), &matched.stride)]
    }

    fn extra(&self) -> Option<&dyn Extra> {
        None
    }

    /// One anchor's shape, from its decoded box, the values of the task's own stem, and its stride in the box's unit.
    fn decode(&self, upright: Rect, _own: &[f32], _stride: f64) -> Shape {
        Shape::Upright(upright)
    }

    /// Adds a mask or keypoints to a detection that is kept.
    fn complete(&self, _detection: &mut Detection, _evidence: &Evidence<'_>) {}

    /// An object as the metrics see it.
    fn truth(&self, object: &Object, _item: &Item) -> Truth {
        upright_truth(object)
    }

    /// The boxes' measure comes first.
    fn score(&self, images: &[Scored], classes: usize) -> Vec<Measure> {
        vec![box_measure(images, classes)]
    }
}

struct Detect {
    classes: usize,
}

impl Task for Detect {
    fn heads(&self) -> Heads {
        Heads { stems: &[Stem::Class, Stem::Box], shared: &[], classes: self.classes, own_channels: 0 }
    }
}

fn upright_truth(object: &Object) -> Truth {
    let envelope = object.shape.envelope();
    let area = object.area.unwrap_or(envelope.area());
    Truth::new(Shape::Upright(envelope), object.class, object.difficult || object.crowd, area)
}

fn box_measure(images: &[Scored], classes: usize) -> Measure {
    Measure { prefix: "", protocol: "COCO box AP", scores: metrics::coco_boxes(images, classes) }
}

/// The sum of the absolute errors, in strides. In pixels it would swamp the classification term.
fn l1_in_strides(predicted: [&Tensor; 4], target: [&Tensor; 4], stride: &Tensor) -> Tensor {
    let [a, b, c, d] = std::array::from_fn(|index| (predicted[index] - target[index]).abs());
    (a + b + c + d) / stride
}
