//! Making labels from a model's detections, for a person to correct.

use super::{Dataset, Item, Kind, Object, Skeleton, Split};
use crate::geometry::{Detection, Keypoint, Outline, Point, Region, Shape};
use std::sync::Arc;

/// A keypoint with a lower probability is marked as not labelled.
const LEAST_VISIBILITY: f64 = 0.5;

impl Dataset {
    /// A data set with these images as its `train` split. `skeleton` is for the kind [`Kind::Keypoints`].
    pub fn new(kind: Kind, classes: Vec<String>, skeleton: Option<Skeleton>, items: Vec<Item>) -> Self {
        let splits = vec![Split { name: "train".to_owned(), items }];
        Self { classes, kind, skeleton, category_ids: None, splits, folders: Vec::new() }
    }
}

impl Object {
    /// The label for a detection. A mask becomes polygons with few enough vertices to edit, within a pixel of its
    /// border. `None` if the box or the mask is empty.
    pub fn of_detection(detection: &Detection) -> Option<Self> {
        let rounded = |point: Point| point.map(|value| (value * 100.0).round() / 100.0);
        let outline = detection.mask.as_ref().map(|mask| Outline::of_mask(mask).simplified());
        let shape = match &outline {
            Some(outline) => Shape::Upright(outline.envelope()?),
            None => detection.shape.map(rounded),
        };
        let keypoint = |point: &Keypoint| Keypoint {
            at: rounded(point.at),
            visibility: if point.visibility >= LEAST_VISIBILITY { 2.0 } else { 0.0 },
        };
        (Region::of(&shape).area > 0.0).then(|| Self {
            outline: outline.map(Arc::new),
            keypoints: detection.keypoints.iter().map(keypoint).collect(),
            ..Self::new(detection.class, shape)
        })
    }
}
