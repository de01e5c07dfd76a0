//! Keypoints.

use super::{Evidence, Measure, Subject, Task, box_measure, upright_truth};
use crate::config::Config;
use crate::data::Label;
use crate::model::{Heads, Stem};
use crate::objective::{Extra, KeypointLoss};
use plumbline_vision::dataset::{Item, Object, Skeleton};
use plumbline_vision::geometry::{Detection, Keypoint};
use plumbline_vision::metrics::{self, Scored, Truth};

pub struct Pose {
    classes: usize,
    mirror: Option<Vec<usize>>,
    loss: KeypointLoss,
}

impl Pose {
    pub fn new(config: &Config, subject: &Subject) -> Self {
        let Skeleton { mirror, sigmas, .. } = subject.skeleton.clone().expect("keypoints are read with their skeleton");
        let visibility_gain = config.model.visibility.then_some(config.loss.visibility_gain);
        let loss =
            KeypointLoss { sigmas, rle_gain: config.loss.rle_gain, oks_gain: config.loss.oks_gain, visibility_gain };
        Self { classes: subject.classes.len(), mirror, loss }
    }

    fn channels_of_a_point(&self) -> usize {
        4 + usize::from(self.loss.visibility_gain.is_some())
    }
}

impl Task for Pose {
    fn heads(&self) -> Heads {
        let (stems, own_channels) =
            (&[Stem::Class, Stem::Box, Stem::Keypoints], self.loss.sigmas.len() * self.channels_of_a_point());
        Heads { stems, shared: &[Stem::Flow], classes: self.classes, own_channels }
    }

    fn label(&self, object: &Object) -> Label {
        Label { points: object.keypoints.clone(), ..Label::upright_of(object) }
    }

    /// In a mirror the left hand is the right one.
    fn finish(&self, label: &mut Label, mirrored: bool) {
        if let Some(mirror) = self.mirror.as_ref().filter(|_| mirrored && !label.points.is_empty()) {
            label.points = mirror.iter().map(|&twin| label.points[twin]).collect();
        }
    }

    fn extra(&self) -> Option<&dyn Extra> {
        Some(&self.loss)
    }

    fn complete(&self, detection: &mut Detection, &Evidence { anchor, stride, own, letterbox, .. }: &Evidence<'_>) {
        let point = |raw: &[f32]| Keypoint {
            at: letterbox.to_source([0, 1].map(|axis| anchor[axis] + stride * f64::from(raw[axis]))),
            visibility: raw.get(4).map_or(1.0, |&logit| 1.0 / (1.0 + f64::from(-logit).exp())),
        };
        detection.keypoints = own.chunks(self.channels_of_a_point()).map(point).collect();
    }

    fn truth(&self, object: &Object, _item: &Item) -> Truth {
        Truth { keypoints: object.keypoints.clone(), ..upright_truth(object) }
    }

    fn score(&self, images: &[Scored], classes: usize) -> Vec<Measure> {
        let scores = metrics::coco_keypoints(images, classes, &self.loss.sigmas);
        vec![box_measure(images, classes), Measure { prefix: "pose_", protocol: "COCO keypoint AP", scores }]
    }
}
