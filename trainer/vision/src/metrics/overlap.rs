//! How well a detection fits a labelled object, for each kind of label.

use super::Truth;
use crate::geometry::{Detection, Keypoint, Mask, Point, Region, Shape};

/// The lowest threshold. An overlap below it may be given as 0.
const LEAST: f64 = super::matching::THRESHOLDS[0];

pub(super) trait Overlap {
    /// The detection's area, which sorts it by size if it takes no object, and its overlap with each object.
    fn measure<'a>(&'a self, truths: &'a [&Truth]) -> impl Fn(&Detection) -> (f64, Vec<f64>) + 'a;

    /// Whether the object is one to be found.
    fn counts(&self, truth: &Truth) -> bool {
        !truth.ignore
    }
}

/// IoU of envelopes; with a crowd, the share of the detection inside it.
pub(super) struct Boxes;
/// IoU of polygons; with a crowd, the share of the detection inside it.
pub(super) struct Polygons;
/// IoU of pixels; with a crowd, the share of the detection inside it.
pub(super) struct Masks;
/// Object keypoint similarity (OKS), with a sigma for each point.
pub(super) struct Keypoints<'a>(pub &'a [f64]);

pub(super) fn of_regions(truth: &Truth, labelled: &Region, found: &Region) -> f64 {
    if truth.is_crowd() { found.intersection(labelled) / found.area } else { found.iou(labelled) }
}

impl Overlap for Boxes {
    fn measure<'a>(&'a self, truths: &'a [&Truth]) -> impl Fn(&Detection) -> (f64, Vec<f64>) + 'a {
        let region = |shape: &Shape| Region::of(&Shape::Upright(shape.envelope()));
        let regions: Vec<Region> = truths.iter().map(|truth| region(&truth.shape)).collect();
        move |detection| {
            let found = region(&detection.shape);
            let overlap = |(truth, region): (&&Truth, &Region)| of_regions(truth, region, &found);
            (found.area, truths.iter().zip(&regions).map(overlap).collect())
        }
    }
}

impl Overlap for Polygons {
    fn measure<'a>(&'a self, truths: &'a [&Truth]) -> impl Fn(&Detection) -> (f64, Vec<f64>) + 'a {
        let regions: Vec<Region> = truths.iter().map(|truth| Region::of(&truth.shape)).collect();
        move |detection| {
            let found = Region::of(&detection.shape);
            let overlap = |(truth, region): (&&Truth, &Region)| {
                let may_match = truth.is_crowd() || found.iou_bound(region) >= LEAST;
                if may_match { of_regions(truth, region, &found) } else { 0.0 }
            };
            (found.area, truths.iter().zip(&regions).map(overlap).collect())
        }
    }
}

impl Overlap for Masks {
    fn measure<'a>(&'a self, truths: &'a [&Truth]) -> impl Fn(&Detection) -> (f64, Vec<f64>) + 'a {
        move |detection| {
            let area = detection.mask.as_ref().map_or(0, Mask::area) as f64;
            let overlap = |truth: &&Truth| match (&detection.mask, &truth.mask) {
                (Some(found), Some(crowd)) if truth.is_crowd() => found.intersection(crowd) as f64 / area,
                (Some(found), Some(mask)) => found.iou(mask),
                _ => 0.0,
            };
            (area, truths.iter().map(overlap).collect())
        }
    }
}

impl Overlap for Keypoints<'_> {
    fn measure<'a>(&'a self, truths: &'a [&Truth]) -> impl Fn(&Detection) -> (f64, Vec<f64>) + 'a {
        move |detection| {
            let overlaps = truths.iter().map(|truth| self.similarity(truth, &detection.keypoints));
            (detection.shape.envelope().area(), overlaps.collect())
        }
    }

    fn counts(&self, truth: &Truth) -> bool {
        !truth.ignore && truth.keypoints.iter().any(Keypoint::is_labelled)
    }
}

impl Keypoints<'_> {
    fn similarity(&self, truth: &Truth, found: &[Keypoint]) -> f64 {
        let closeness = |point: usize, offset: &dyn Fn(Point) -> Point| {
            let (Some(found), Some(sigma)) = (found.get(point), self.0.get(point)) else { return 0.0 };
            let [dx, dy] = offset(found.at);
            (-(dx * dx + dy * dy) / (2.0 * sigma).powi(2) / (truth.area + f64::EPSILON) / 2.0).exp()
        };
        let labelled = || truth.keypoints.iter().enumerate().filter(|(_, keypoint)| keypoint.is_labelled());
        if labelled().next().is_some() {
            let each =
                labelled().map(|(point, Keypoint { at, .. })| closeness(point, &|[x, y]| [x - at[0], y - at[1]]));
            return each.sum::<f64>() / labelled().count() as f64;
        }
        // No point is labelled. COCO then measures the distance to the box, grown by its own size on each side.
        let near = truth.shape.envelope();
        let beyond = |value: f64, from: f64, to: f64| ((from - value).max(value - to) - (to - from)).max(0.0);
        let offset = |[x, y]: Point| [beyond(x, near.x1, near.x2), beyond(y, near.y1, near.y2)];
        (0..self.0.len()).map(|point| closeness(point, &offset)).sum::<f64>() / self.0.len() as f64
    }
}
