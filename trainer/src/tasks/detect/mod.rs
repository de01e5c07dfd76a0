//! Upright boxes. Their behaviour is the default of [`Task`], so the other tasks build on it.

use crate::data::Labeller;
use crate::loss::TaskLoss;
use crate::model::Head;
use crate::tasks::{Metric, Task, TaskSpec};
use plumbline_vision::dataset::{Kind, Object};
use plumbline_vision::geometry::Shape;
use plumbline_vision::metrics::{self, Scored, Truth};
use std::sync::Arc;

pub const SPEC: TaskSpec = TaskSpec {
    labels: Kind::Boxes,
    fit_settings: |_, _| Ok(()),
    build: |_, schema| Arc::new(Detect { classes: schema.classes.len() }),
};

struct Detect {
    classes: usize,
}

impl Labeller for Detect {}

impl TaskLoss for Detect {
    fn head(&self) -> Head {
        Head::boxes(self.classes)
    }
}

impl Task for Detect {}

pub fn upright_truth(object: &Object) -> Truth {
    Truth::of(object, Shape::Upright(object.shape.envelope()))
}

pub fn box_metric(images: &[Scored], classes: usize) -> Metric {
    Metric { prefix: "", protocol: "COCO box AP", scores: metrics::coco_boxes(images, classes) }
}
