//! Upright boxes.

use super::{Task, l1_in_strides};
use crate::config::LossSettings;
use crate::data::Label;
use crate::model::Stem;
use crate::objective::Matched;
use plumbline_vision::dataset::Object;
use plumbline_vision::geometry::{Rect, Shape};
use plumbline_vision::metrics::{self, Scored, Scores, Truth};
use tch::Tensor;

pub struct Detect;

impl Task for Detect {
    fn stems(&self) -> &'static [Stem] {
        &[Stem::Class, Stem::Box]
    }

    fn label(&self, object: &Object) -> Label {
        Label { class: object.class, upright: object.shape.envelope(), rotated: None }
    }

    fn shape_terms(&self, gains: &LossSettings) -> Vec<(&'static str, f64)> {
        vec![("box", gains.box_gain), ("l1", gains.l1_gain)]
    }

    fn shape_losses(&self, matched: &Matched) -> Vec<Tensor> {
        let (predicted, target) = (&matched.predicted, matched.target.upright());
        // CIoU cannot turn an inverted box the right way round, and fresh heads emit many; L1 can.
        vec![predicted.ciou_loss(&target), l1_in_strides(predicted.edges(), target.edges(), &matched.stride)]
    }

    fn decode(&self, upright: Rect, _own: &[f32]) -> Shape {
        Shape::Upright(upright)
    }

    fn truth(&self, object: &Object) -> Truth {
        let envelope = object.shape.envelope();
        Truth { shape: Shape::Upright(envelope), class: object.class, ignore: object.difficult, area: envelope.area() }
    }

    fn score(&self, images: &[Scored], classes: usize) -> Scores {
        metrics::coco_boxes(images, classes)
    }

    fn protocol(&self) -> &'static str {
        "COCO box AP"
    }
}
