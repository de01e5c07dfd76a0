//! Average precision of boxes, masks and keypoints by COCO's protocol, and of oriented boxes by exact polygon IoU.

mod curve;
mod matching;
mod overlap;

use crate::geometry::{Detection, Keypoint, Mask, Shape};
use curve::Table;
use matching::{Protocol, THRESHOLDS};
use overlap::Overlap;
use std::ops::RangeInclusive;

/// A labelled object.
#[derive(Clone, Debug, PartialEq)]
pub struct Truth {
    /// Where it is.
    pub shape: Shape,
    /// An index into the class names.
    pub class: usize,
    /// A COCO crowd or a difficult DOTA object: neither finding nor missing it counts.
    pub ignore: bool,
    /// The area in square pixels that sorts it into small, medium or large.
    pub area: f64,
    /// Its pixels, for scoring masks.
    pub mask: Option<Mask>,
    /// Empty, or one for each of the skeleton's points.
    pub keypoints: Vec<Keypoint>,
}

impl Truth {
    /// An object with no mask and no keypoints.
    pub fn new(shape: Shape, class: usize, ignore: bool, area: f64) -> Self {
        Self { shape, class, ignore, area, mask: None, keypoints: Vec::new() }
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

/// COCO box AP, on the 100 best detections of each class in each image. Shapes count as their envelopes.
///
/// The details are `ap75`, `ap_small`, `ap_medium`, `ap_large`, `ar1`, `ar10`, `ar100`, `ar_small`,
/// `ar_medium` and `ar_large`. Classes from `classes` on are passed over.
pub fn coco_boxes(images: &[Scored], classes: usize) -> Scores {
    coco(overlap::Boxes, images, classes)
}

/// COCO mask AP, with the limits and details of [`coco_boxes`]. What has no mask overlaps nothing.
pub fn coco_masks(images: &[Scored], classes: usize) -> Scores {
    coco(overlap::Masks, images, classes)
}

/// COCO keypoint AP, on the 20 best detections of each class in each image. An object with no labelled
/// point is ignored, and a detection's size is that of its box.
///
/// The details are `ap75`, `ap_medium`, `ap_large`, `ar`, `ar50`, `ar75`, `ar_medium` and `ar_large`.
pub fn coco_keypoints(images: &[Scored], classes: usize, sigmas: &[f64]) -> Scores {
    let protocol =
        Protocol { overlap: overlap::Keypoints(sigmas), most_detections: 20, sizes: [ANY_SIZE, MEDIUM, LARGE] };
    let [all, medium, large] = protocol.judge(images, classes).map(|classes| Table::of(&classes));
    let details = [
        ("ap_medium", medium.mean(|curve| curve.precision)),
        ("ap_large", large.mean(|curve| curve.precision)),
        ("ar", all.mean(|curve| curve.recall)),
        ("ar50", all.mean_at(AT_50, |curve| curve.recall)),
        ("ar75", all.mean_at(AT_75, |curve| curve.recall)),
        ("ar_medium", medium.mean(|curve| curve.recall)),
        ("ar_large", large.mean(|curve| curve.recall)),
    ];
    scores(&all, &details)
}

fn coco(overlap: impl Overlap, images: &[Scored], classes: usize) -> Scores {
    let protocol = Protocol { overlap, most_detections: 100, sizes: [ANY_SIZE, SMALL, MEDIUM, LARGE] };
    let [all, small, medium, large] = protocol.judge(images, classes).map(|classes| Table::of(&classes));
    let details = [
        ("ap_small", small.mean(|curve| curve.precision)),
        ("ap_medium", medium.mean(|curve| curve.precision)),
        ("ap_large", large.mean(|curve| curve.precision)),
        ("ar1", all.mean(|curve| curve.recall_at_1)),
        ("ar10", all.mean(|curve| curve.recall_at_10)),
        ("ar100", all.mean(|curve| curve.recall)),
        ("ar_small", small.mean(|curve| curve.recall)),
        ("ar_medium", medium.mean(|curve| curve.recall)),
        ("ar_large", large.mean(|curve| curve.recall)),
    ];
    scores(&all, &details)
}

/// Rotated mAP by exact polygon IoU, on every detection given.
///
/// The details are `ap75` and `ar`. Classes from `classes` on are passed over.
pub fn rotated(images: &[Scored], classes: usize) -> Scores {
    let protocol = Protocol { overlap: overlap::Polygons, most_detections: usize::MAX, sizes: [ANY_SIZE] };
    let [all] = protocol.judge(images, classes).map(|classes| Table::of(&classes));
    scores(&all, &[("ar", all.mean(|curve| curve.recall))])
}

fn scores(all: &Table, details: &[(&'static str, Option<f64>)]) -> Scores {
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
    }
}
