//! Average precision of boxes, masks and keypoints by COCO's protocol, and of oriented boxes by exact polygon IoU.

mod curve;
mod matching;
mod overlap;
mod resampling;
mod threshold;

pub use resampling::Matches;
pub use threshold::{BestThreshold, Counts};

use crate::dataset::Object;
use crate::geometry::{Detection, Keypoint, Mask, Region, Shape};
use curve::Table;
use matching::{Judged, Protocol, THRESHOLDS};
use overlap::Overlap;
use std::collections::HashMap;
use std::ops::RangeInclusive;

/// A labelled object.
#[derive(Clone, Debug, PartialEq)]
pub struct Truth {
    /// Where it is.
    pub shape: Shape,
    /// An index into the class names.
    pub class: usize,
    /// Whether it is a crowd or a difficult object. Neither finding nor missing such an object counts.
    pub ignore: bool,
    /// Whether an ignored object is a single, difficult one. It then excuses only the detections that match it by
    /// IoU, as in Pascal VOC and DOTA. A crowd excuses every detection that lies inside it, as in COCO.
    pub difficult: bool,
    /// The area in square pixels that sorts it into small, medium or large.
    pub area: f64,
    /// Its pixels, for scoring masks.
    pub mask: Option<Mask>,
    /// Empty, or one for each of the skeleton's points.
    pub keypoints: Vec<Keypoint>,
}

impl Truth {
    /// An object with no mask and no keypoints. If `ignore` is set, it is a crowd.
    pub fn new(shape: Shape, class: usize, ignore: bool, area: f64) -> Self {
        Self { shape, class, ignore, difficult: false, area, mask: None, keypoints: Vec::new() }
    }

    /// A data set's object as this shape, with no mask and no keypoints.
    pub fn of(object: &Object, shape: Shape) -> Self {
        let area = object.area.unwrap_or(shape.envelope().area());
        let ignore = object.crowd || object.difficult;
        Self { difficult: object.difficult && !object.crowd, ..Self::new(shape, object.class, ignore, area) }
    }

    /// Whether it is a region of many objects.
    pub fn is_crowd(&self) -> bool {
        self.ignore && !self.difficult
    }

    /// Whether it is ignored, and a detection of this shape that matches no other object is ignored with it.
    pub fn excuses(&self, found: &Shape, iou: f64) -> bool {
        self.ignore && overlap::of_regions(self, &Region::of(&self.shape), &Region::of(found)) >= iou
    }
}

/// One image's labels and what a model found in it, in that image's own pixels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scored {
    /// The labels.
    pub truths: Vec<Truth>,
    /// The detections, in any order.
    pub detections: Vec<Detection>,
}

/// Means over the classes that have objects; 0 if none has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores {
    /// Average precision at IoU 0.5.
    pub map50: f64,
    /// Average precision over IoU 0.5, 0.55, ..., 0.95.
    pub map50_95: f64,
    /// The protocol's other figures by name, without those that no object defines.
    pub details: Vec<(&'static str, f64)>,
    /// The classes that have objects, in order.
    pub classes: Vec<ClassScores>,
    /// How many detections of one class were scored in each image; `None` if all were.
    pub max_detections: Option<usize>,
    /// `None` if no detection that scores 0.001 or more is right.
    pub best_threshold: Option<BestThreshold>,
    /// For scoring resamples of the images.
    pub matches: Matches,
}

/// The figures of one class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClassScores {
    /// An index into the class names.
    pub class: usize,
    /// Its objects, apart from ignored ones.
    pub objects: usize,
    /// Average precision at IoU 0.5.
    pub ap50: f64,
    /// Average precision over IoU 0.5, 0.55, ..., 0.95.
    pub ap50_95: f64,
}

const AT_50: usize = 0;
const AT_75: usize = 5;
const ANY_SIZE: RangeInclusive<f64> = f64::NEG_INFINITY..=f64::INFINITY;
const SMALL: RangeInclusive<f64> = 0.0..=32.0 * 32.0;
const MEDIUM: RangeInclusive<f64> = 32.0 * 32.0..=96.0 * 96.0;
const LARGE: RangeInclusive<f64> = 96.0 * 96.0..=f64::INFINITY;

/// A cap on detections leaves room for this many for each object, since a model also makes mistakes.
pub const DETECTIONS_PER_OBJECT: usize = 3;

/// COCO's `standard` cap, unless an image has more objects of one class than that. Perfect detections could then
/// not reach a score of 1, so the cap is raised.
fn detection_cap(images: &[Scored], standard: usize) -> usize {
    let mut most_objects = 0;
    for image in images {
        let mut by_class: HashMap<usize, usize> = HashMap::new();
        for truth in image.truths.iter().filter(|truth| !truth.is_crowd()) {
            *by_class.entry(truth.class).or_default() += 1;
        }
        most_objects = by_class.into_values().fold(most_objects, usize::max);
    }
    if most_objects <= standard { standard } else { DETECTIONS_PER_OBJECT * most_objects }
}

/// COCO box AP. Shapes count as their envelopes, and classes from `classes` on are left out.
///
/// The best 100 detections of each class in each image are scored. If an image has more objects of one class, the
/// cap is [`DETECTIONS_PER_OBJECT`] times their number.
///
/// The details are `ap75`, `ap_small`, `ap_medium`, `ap_large`, `ar1`, `ar10`, `ar100`, `ar_small`,
/// `ar_medium` and `ar_large`. With a raised cap there is also `ar`, the recall at that cap.
pub fn coco_boxes(images: &[Scored], classes: usize) -> Scores {
    coco(overlap::Boxes, images, classes)
}

/// COCO mask AP, with the limits and details of [`coco_boxes`]. What has no mask overlaps nothing.
pub fn coco_masks(images: &[Scored], classes: usize) -> Scores {
    coco(overlap::Masks, images, classes)
}

/// COCO keypoint AP. The cap on detections is 20, and is raised as in [`coco_boxes`]. An object with no labelled
/// point is ignored, and a detection's size is that of its box.
///
/// The details are `ap75`, `ap_medium`, `ap_large`, `ar`, `ar50`, `ar75`, `ar_medium` and `ar_large`.
pub fn coco_keypoints(images: &[Scored], classes: usize, sigmas: &[f64]) -> Scores {
    let max_detections = detection_cap(images, 20);
    let protocol = Protocol { overlap: overlap::Keypoints(sigmas), max_detections, sizes: [ANY_SIZE, MEDIUM, LARGE] };
    let judged = protocol.judge(images, classes);
    let [all, medium, large] = judged.each_ref().map(|classes| Table::of(classes));
    let details = [
        ("ap_medium", medium.mean(|curve| curve.precision)),
        ("ap_large", large.mean(|curve| curve.precision)),
        ("ar", all.mean(|curve| curve.recall)),
        ("ar50", all.mean_at(AT_50, |curve| curve.recall)),
        ("ar75", all.mean_at(AT_75, |curve| curve.recall)),
        ("ar_medium", medium.mean(|curve| curve.recall)),
        ("ar_large", large.mean(|curve| curve.recall)),
    ];
    let [any_size, ..] = judged;
    scores(any_size, &all, &details, Some(max_detections))
}

fn coco(overlap: impl Overlap, images: &[Scored], classes: usize) -> Scores {
    let max_detections = detection_cap(images, 100);
    let protocol = Protocol { overlap, max_detections, sizes: [ANY_SIZE, SMALL, MEDIUM, LARGE] };
    let judged = protocol.judge(images, classes);
    let [all, small, medium, large] = judged.each_ref().map(|classes| Table::of(classes));
    let details = [
        ("ap_small", small.mean(|curve| curve.precision)),
        ("ap_medium", medium.mean(|curve| curve.precision)),
        ("ap_large", large.mean(|curve| curve.precision)),
        ("ar1", all.mean(|curve| curve.recall_at_1)),
        ("ar10", all.mean(|curve| curve.recall_at_10)),
        ("ar100", all.mean(|curve| curve.recall_at_100)),
        ("ar", all.mean(|curve| curve.recall).filter(|_| max_detections > 100)),
        ("ar_small", small.mean(|curve| curve.recall)),
        ("ar_medium", medium.mean(|curve| curve.recall)),
        ("ar_large", large.mean(|curve| curve.recall)),
    ];
    let [any_size, ..] = judged;
    scores(any_size, &all, &details, Some(max_detections))
}

/// Rotated mAP by exact polygon IoU, on every detection given.
///
/// The details are `ap75` and `ar`. Classes from `classes` on are left out.
pub fn rotated(images: &[Scored], classes: usize) -> Scores {
    let protocol = Protocol { overlap: overlap::Polygons, max_detections: usize::MAX, sizes: [ANY_SIZE] };
    let [any_size] = protocol.judge(images, classes);
    let all = Table::of(&any_size);
    scores(any_size, &all, &[("ar", all.mean(|curve| curve.recall))], None)
}

fn scores(
    judged: Vec<Judged>,
    all: &Table,
    details: &[(&'static str, Option<f64>)],
    max_detections: Option<usize>,
) -> Scores {
    let classes = all.rows.iter().map(|row| ClassScores {
        class: row.class,
        objects: row.objects,
        ap50: row.curves[AT_50].precision,
        ap50_95: row.curves.iter().map(|curve| curve.precision).sum::<f64>() / THRESHOLDS.len() as f64,
    });
    let ap75 = [("ap75", all.mean_at(AT_75, |curve| curve.precision))];
    Scores {
        map50: all.mean_at(AT_50, |curve| curve.precision).unwrap_or(0.0),
        map50_95: all.mean(|curve| curve.precision).unwrap_or(0.0),
        details: ap75.iter().chain(details).filter_map(|&(name, value)| Some((name, value?))).collect(),
        classes: classes.collect(),
        max_detections,
        best_threshold: BestThreshold::of(&judged),
        matches: Matches(judged),
    }
}
