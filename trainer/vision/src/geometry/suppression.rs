//! Non-maximum suppression.

use super::{Detection, Region};
use std::collections::BTreeMap;

/// The best `keep` detections, by falling score, that no better survivor of their class overlaps by more
/// than `iou`. Equal scores keep their order. Empty shapes, and shapes or scores that are not finite, are removed.
///
/// Takes time in proportion to the candidates times the survivors of a class.
pub fn suppress(candidates: Vec<Detection>, iou: f64, keep: usize) -> Vec<Detection> {
    suppress_by(candidates, |detection| detection, iou, keep)
}

/// [`suppress`], for candidates that carry more than their detection.
pub fn suppress_by<T>(mut candidates: Vec<T>, detection: impl Fn(&T) -> &Detection, iou: f64, keep: usize) -> Vec<T> {
    candidates.retain(|candidate| detection(candidate).score.is_finite());
    candidates.sort_by(|a, b| detection(b).score.total_cmp(&detection(a).score));
    let mut survivors: BTreeMap<usize, Vec<Region>> = BTreeMap::new();
    let survives = |candidate: &T| {
        let candidate = detection(candidate);
        let region = Region::of(&candidate.shape);
        let rivals = survivors.entry(candidate.class).or_default();
        let covers = |rival: &Region| rival.iou_bound(&region) > iou && rival.iou(&region) > iou;
        let survives = region.area > 0.0 && !rivals.iter().any(covers);
        if survives {
            rivals.push(region);
        }
        survives
    };
    candidates.into_iter().filter(survives).take(keep).collect()
}
