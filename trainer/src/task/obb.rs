//! Oriented boxes.

use super::{Measure, Task, l1_in_strides};
use crate::config::LossSettings;
use crate::data::Label;
use crate::model::{Heads, Stem};
use crate::objective::{Matched, RotatedBoxes};
use plumbline_vision::dataset::{Item, Object};
use plumbline_vision::geometry::{Rect, RotatedBox, Shape};
use plumbline_vision::metrics::{self, Scored, Truth};
use tch::Tensor;

pub struct Obb {
    pub classes: usize,
}

impl Task for Obb {
    fn heads(&self) -> Heads {
        Heads {
            stems: &[Stem::Class, Stem::Box, Stem::Angle],
            shared: &[],
            classes: self.classes,
            keypoint_channels: 0,
        }
    }

    fn label(&self, object: &Object) -> Label {
        Label::oriented(object.class, RotatedBox::fit(&object.shape.corners()))
    }

    fn shape_terms(&self, gains: &LossSettings) -> Vec<(&'static str, f64)> {
        vec![("box", gains.box_gain), ("l1", gains.l1_gain), ("angle", gains.angle_gain)]
    }

    fn shape_losses(&self, matched: &Matched) -> Vec<Tensor> {
        let angles = matched.angles.as_ref().expect("the task has an angle stem");
        let predicted = RotatedBoxes::turned(&matched.predicted, angles.shallow_clone());
        let target = matched.target.rotated();
        // Only L1 must pair the sides: the other two terms do not change with a swap and a quarter turn.
        // Pairing by length lets a network settle on one long side, and miss the objects that lie across it.
        let crossed = if matched.nearest_sides {
            ((predicted.angle.detach() - &target.angle) * 2.0).cos().lt(0.0)
        } else {
            predicted.w.lt_tensor(&predicted.h)
        };
        let (long, short) =
            (predicted.h.where_self(&crossed, &predicted.w), predicted.w.where_self(&crossed, &predicted.h));
        let l1 = l1_in_strides(
            [&predicted.cx, &predicted.cy, &long, &short],
            [&target.cx, &target.cy, &target.w, &target.h],
            &matched.stride,
        );
        vec![predicted.hellinger(&target), l1, predicted.angle_loss(&target)]
    }

    fn decode(&self, upright: Rect, own: &[f32]) -> Shape {
        let Rect { x1, y1, x2, y2 } = upright;
        let turned =
            RotatedBox { cx: (x1 + x2) / 2.0, cy: (y1 + y2) / 2.0, w: x2 - x1, h: y2 - y1, angle: own[0].into() };
        Shape::Quad(turned.canonical().corners())
    }

    /// The quadrilateral as it was drawn, not the rectangle that was fitted for training.
    fn truth(&self, object: &Object, _item: &Item) -> Truth {
        let shape = Shape::Quad(object.shape.corners());
        Truth::new(shape, object.class, object.difficult || object.crowd, shape.envelope().area())
    }

    fn score(&self, images: &[Scored], classes: usize) -> Vec<Measure> {
        vec![Measure {
            prefix: "",
            protocol: "rotated mAP by exact polygon IoU",
            scores: metrics::rotated(images, classes),
        }]
    }
}
