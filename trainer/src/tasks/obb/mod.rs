//! Oriented boxes.

mod export;

use crate::config::LossSettings;
use crate::data::{Label, Labeller};
use crate::loss::{Matched, RotatedBoxes, TaskLoss, l1_in_strides};
use crate::model::{AnchorOutput, Head, Stem};
use crate::tasks::{Columns, Metric, Task, TaskSpec, TopAnchors};
use plumbline_vision::dataset::{Item, Kind, Object};
use plumbline_vision::geometry::{Rect, RotatedBox, Shape};
use plumbline_vision::metrics::{self, Scored, Truth};
use std::sync::Arc;
use tch::Tensor;

/// The weight of the matrix against the phase in deciding a box's direction. The two are equal at a side ratio of 3 to 2.
const SHEAR_WEIGHT: f64 = 25.0;
/// In strides.
const MIN_SIDE: f64 = 0.05;

pub const SPEC: TaskSpec = TaskSpec {
    labels: Kind::Oriented,
    fit_settings: |_, _| Ok(()),
    build: |config, schema| {
        let (continuous, nearest_sides) = (config.model.continuous_angle, config.loss.nearest_sides);
        Arc::new(Obb { classes: schema.classes.len(), continuous, nearest_sides })
    },
};

struct Obb {
    classes: usize,
    /// `model.continuous_angle`: see [`Stem::Angle`].
    continuous: bool,
    /// `loss.nearest_sides`.
    nearest_sides: bool,
}

impl Obb {
    fn angle_channels(&self) -> usize {
        if self.continuous { 3 } else { 1 }
    }
}

impl Labeller for Obb {
    fn label(&self, object: &Object) -> Label {
        Label::oriented(object.class, RotatedBox::fit(&object.shape.corners()))
    }
}

impl TaskLoss for Obb {
    fn head(&self) -> Head {
        let channels = self.angle_channels();
        let angle =
            AnchorOutput { stem: Stem::Angle, name: "angle", channels, narrowing: 2, bias: None, needs_objects: false };
        Head { extra: Some(angle), ..Head::boxes(self.classes) }
    }

    fn angles<'a>(&self, outputs: &'a [Tensor]) -> Option<&'a Tensor> {
        Some(&outputs[2])
    }

    fn shape_terms(&self, gains: &LossSettings) -> Vec<(&'static str, f64)> {
        vec![("box", gains.box_gain), ("l1", gains.l1_gain), ("angle", gains.angle_gain)]
    }

    fn shape_losses(&self, matched: &Matched) -> Vec<Tensor> {
        let angles = matched.angles.as_ref().expect("the task has an angle output");
        let predicted = RotatedBoxes::decode(&matched.predicted, angles, &matched.stride);
        let target = matched.target.rotated();
        if self.continuous {
            let (boxes, shear) = target.encode();
            // The shear appears twice in the symmetric matrix, so its error counts twice.
            let l1 = l1_in_strides(matched.predicted.edges(), boxes.edges(), &matched.stride)
                + (angles.select(2, 0) - shear / &matched.stride).abs() * 2.0;
            return vec![predicted.hellinger(&target), l1, target.phase_loss(angles)];
        }
        // L1 must decide which predicted side goes with which target side. The other two terms need not: swapping the sides
        // and rotating by 90 degrees leaves them unchanged. Pairing by length can teach the network to always make the
        // same side the long one, and it then misses objects that lie in the other direction.
        let crossed = if self.nearest_sides {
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
}

impl Task for Obb {
    fn decode(&self, upright: Rect, own: &[f32], stride: f64) -> Shape {
        let Rect { x1, y1, x2, y2 } = upright;
        let turned =
            RotatedBox { cx: (x1 + x2) / 2.0, cy: (y1 + y2) / 2.0, w: x2 - x1, h: y2 - y1, angle: own[0].into() };
        let turned = if self.continuous { from_matrix(turned, own, stride) } else { turned };
        Shape::Quad(turned.canonical().corners())
    }

    /// The quadrilateral as it was drawn, not the rectangle that was fitted for training.
    fn truth(&self, object: &Object, _item: &Item) -> Truth {
        Truth::of(object, Shape::Quad(object.shape.corners()))
    }

    fn score(&self, images: &[Scored], classes: usize) -> Vec<Metric> {
        vec![Metric {
            prefix: "",
            protocol: "rotated mAP by exact polygon IoU",
            scores: metrics::rotated(images, classes),
        }]
    }

    fn export_columns<'a>(&self, top: &TopAnchors<'a>) -> Columns<'a> {
        export::columns(top, self.angle_channels() as i64)
    }
}

/// Decodes the continuous form. The matrix gives the direction of a long box but not that of a square, so the network
/// also predicts a phase: the cosine and sine of four times the angle. Both estimates are written as vectors at four
/// times the angle, which a rotation by 90 degrees does not change, and then added.
fn from_matrix(upright: RotatedBox, own: &[f32], stride: f64) -> RotatedBox {
    let (mean, excess, shear) =
        ((upright.w + upright.h) / 2.0, (upright.w - upright.h) / 2.0, f64::from(own[0]) * stride);
    let weight = SHEAR_WEIGHT / (mean * mean);
    let cos = weight * (excess * excess - shear * shear) + f64::from(own[1]);
    let angle = (weight * 2.0 * excess * shear + f64::from(own[2])).atan2(cos) / 4.0;
    let reach = excess * (2.0 * angle).cos() + shear * (2.0 * angle).sin();
    let [w, h] = [mean + reach, mean - reach].map(|side| side.max(MIN_SIDE * stride));
    RotatedBox { w, h, angle, ..upright }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_continuous_form_gives_back_long_boxes_and_squares_at_any_angle() {
        for (degrees, long) in (-90..270).step_by(15).flat_map(|degrees| [10.0, 11.0, 60.0].map(|long| (degrees, long)))
        {
            let angle = f64::from(degrees).to_radians();
            let [cx, cy, w, h, turn] = [50.0, 40.0, long, 10.0, angle].map(Tensor::from);
            let (boxes, shear) = RotatedBoxes { cx, cy, w, h, angle: turn }.encode();
            let [x1, y1, x2, y2] = boxes.edges().map(|edge| edge.double_value(&[]));
            // A long box needs no phase.
            let phase = [(4.0 * angle).cos(), (4.0 * angle).sin()].map(|part| if long > 20.0 { 0.0 } else { part });
            let own = [shear.double_value(&[]) / 8.0, phase[0], phase[1]].map(|value| value as f32);
            let found =
                Obb { classes: 1, continuous: true, nearest_sides: true }.decode(Rect { x1, y1, x2, y2 }, &own, 8.0);
            let expected = Shape::Quad(RotatedBox { cx: 50.0, cy: 40.0, w: long, h: 10.0, angle }.corners());
            assert!(found.iou(&expected) > 0.9999, "{degrees}° {long}");
        }
    }
}
