//! Removing duplicates after joining.
//!
//! A model without NMS sometimes finds an object twice in one tile. An object takes only one detection from each
//! tile, so the second would be left over as another object, or as a piece of the first.

use crate::geometry::{Detection, Rect, Region};
use std::collections::HashMap;

/// Two detections are nested if this share of the smaller one lies inside the other.
const NESTED: f64 = 0.8;
/// The IoU from which nested detections are one object. Below it, a small object may lie in front of a large one.
const SIMILAR_SIZE: f64 = 0.4;

pub(super) struct Joined {
    pub found: Detection,
    /// Whether every tile that saw it cut it off.
    pub is_cut: bool,
}

/// The detections by falling score, without those that repeat a stronger one of their class.
/// Only neighbours in a grid of `cell` pixels are compared.
pub(super) fn remove(mut all: Vec<Joined>, cell: f64, image: Rect) -> Vec<Detection> {
    all.sort_by(|a, b| b.found.score.total_cmp(&a.found.score));
    let mut kept: Vec<(Detection, Region)> = Vec::new();
    let mut grid: HashMap<[usize; 3], Vec<usize>> = HashMap::new();
    for Joined { found, is_cut } in all {
        let region = Region::of(&found.shape);
        let Rect { x1, y1, x2, y2 } = region.envelope.clamped_to(&image);
        let [left, top, right, bottom] = [x1, y1, x2, y2].map(|edge| (edge / cell) as usize);
        let cells = Vec::from_iter((top..=bottom).flat_map(|y| (left..=right).map(move |x| [found.class, x, y])));
        let repeats = |&index: &usize| {
            let (stronger, its_region) = &kept[index];
            if !region.envelope.meets(&its_region.envelope) {
                return false;
            }
            let [shared, ours, theirs] = match (&found.mask, &stronger.mask) {
                (Some(ours), Some(theirs)) => {
                    [ours.intersection(theirs), ours.area(), theirs.area()].map(|area| area as f64)
                }
                _ => [region.intersection(its_region), region.area, its_region.area],
            };
            let is_alike = shared / ours.min(theirs) >= NESTED && shared / (ours + theirs - shared) >= SIMILAR_SIZE;
            is_alike || (is_cut && shared / ours >= NESTED)
        };
        if !cells.iter().filter_map(|cell| grid.get(cell)).flatten().any(repeats) {
            cells.into_iter().for_each(|cell| grid.entry(cell).or_default().push(kept.len()));
            kept.push((found, region));
        }
    }
    kept.into_iter().map(|(found, _)| found).collect()
}
