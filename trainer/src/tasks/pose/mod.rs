//! Keypoints.

mod flow;
mod head;
mod loss;

#[cfg(test)]
pub use flow::log_density;

use super::detect::{box_metric, upright_truth};
use crate::Code;
use crate::config::{Config, RunConfig};
use crate::data::{Label, LabelSchema, Labeller};
use crate::graph::onnx::Wire;
use crate::loss::{ExtraTerms, TaskLoss};
use crate::model::Head;
use crate::tasks::{Columns, Metric, RawDetection, Reuse, Task, TaskSpec, TopAnchors};
use loss::KeypointLoss;
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Item, Kind, Object, Skeleton};
use plumbline_vision::geometry::{Detection, Keypoint};
use plumbline_vision::metrics::{self, Scored, Truth};
use std::sync::Arc;

pub const SPEC: TaskSpec =
    TaskSpec { labels: Kind::Keypoints, fit_settings, build: |config, schema| Arc::new(Pose::new(config, schema)) };

/// Flips are off, and refused, unless the skeleton says which points swap in a mirror image.
fn fit_settings(config: &mut Config, dataset: &Dataset) -> Result<(), Finding> {
    let has_no_pairs = dataset.skeleton.as_ref().is_some_and(|skeleton| skeleton.mirror.is_none());
    if has_no_pairs && config.data.flip.or_choose(0.0).max(config.data.flip_vertical) > 0.0 {
        let message = "a flip would confuse left and right: the keypoints have no flip pairs";
        let help = "give `flip_idx` in the YAML file, or put left and right in the points' names";
        return Err(Finding::error(Code::SettingValue, message, help));
    }
    Ok(())
}

struct Pose {
    classes: usize,
    skeleton: Skeleton,
    loss: KeypointLoss,
}

impl Pose {
    fn new(config: &RunConfig, schema: &LabelSchema) -> Self {
        let skeleton = schema.skeleton.clone().expect("keypoints are read with their skeleton");
        let loss = KeypointLoss {
            sigmas: skeleton.sigmas.clone(),
            rle_gain: config.loss.rle_gain,
            oks_gain: config.loss.oks_gain,
            visibility_gain: config.model.visibility.then_some(config.loss.visibility_gain),
        };
        Self { classes: schema.classes.len(), skeleton, loss }
    }

    /// x, y, a scale for each, and perhaps the visibility.
    fn channels_of_a_point(&self) -> usize {
        4 + usize::from(self.loss.visibility_gain.is_some())
    }
}

impl TaskLoss for Pose {
    fn head(&self) -> Head {
        head::head(self.classes, self.loss.sigmas.len() * self.channels_of_a_point())
    }

    fn extra(&self) -> Option<&dyn ExtraTerms> {
        Some(&self.loss)
    }
}

impl Labeller for Pose {
    fn label(&self, object: &Object) -> Label {
        Label { points: object.keypoints.clone(), ..Label::upright_of(object) }
    }

    /// In a mirror image, left and right points swap.
    fn finish(&self, label: &mut Label, mirrored: bool) {
        if let Some(mirror) = self.skeleton.mirror.as_ref().filter(|_| mirrored && !label.points.is_empty()) {
            label.points = mirror.iter().map(|&partner| label.points[partner]).collect();
        }
    }
}

impl Task for Pose {
    fn complete(
        &self,
        detection: &mut Detection,
        &RawDetection { anchor, stride, own, letterbox, .. }: &RawDetection<'_>,
    ) {
        let point = |raw: &[f32]| Keypoint {
            at: letterbox.to_source([0, 1].map(|axis| anchor[axis] + stride * f64::from(raw[axis]))),
            visibility: raw.get(4).map_or(1.0, |&logit| 1.0 / (1.0 + f64::from(-logit).exp())),
        };
        detection.keypoints = own.chunks(self.channels_of_a_point()).map(point).collect();
    }

    fn truth(&self, object: &Object, _item: &Item) -> Truth {
        Truth { keypoints: object.keypoints.clone(), ..upright_truth(object) }
    }

    fn score(&self, images: &[Scored], classes: usize) -> Vec<Metric> {
        let scores = metrics::coco_keypoints(images, classes, &self.loss.sigmas);
        vec![box_metric(images, classes), Metric { prefix: "pose_", protocol: "COCO keypoint AP", scores }]
    }

    fn reuse(&self, name: &str, source: &LabelSchema) -> Reuse {
        let same_points = source.skeleton.as_ref().is_some_and(|skeleton| skeleton.names == self.skeleton.names);
        if name == "keypoints" && !same_points { Reuse::Nothing } else { Reuse::Whole }
    }

    fn export_columns<'a>(&self, top: &TopAnchors<'a>) -> Columns<'a> {
        let (points, each) = (&self.skeleton.names, self.channels_of_a_point() as i64);
        // (batch, detections, points, channels)
        let raw = top.own(points.len() as i64 * each).reshape(&[0, 0, -1, each]);
        let offset = raw.slice(3, 0, 2).binary("Mul", top.stride.reshape(&[0, 0, 1, 1]));
        let at = offset.binary("Add", top.anchor.reshape(&[0, 0, 1, 2]));
        let visibility =
            if each > 4 { raw.slice(3, 4, 5).unary("Sigmoid") } else { raw.slice(3, 0, 1).times(0.0).plus(1.0) };

        let mut columns = top.box_columns();
        columns.wires.push(Wire::concat(&[at, visibility], 3).reshape(&[0, 0, -1]));
        for point in points {
            columns.names.extend(["x", "y", "visibility"].map(|what| format!("{point} {what}")));
        }
        columns
    }
}
