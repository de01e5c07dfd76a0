//! A shape prepared for many overlap tests.

use super::polygon::Polygon;
use super::{Rect, Shape};

/// The area that a shape covers. A shape that is not finite covers none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub envelope: Rect,
    pub area: f64,
    /// `None` for an upright box.
    hull: Option<Polygon>,
}

impl Region {
    pub fn of(shape: &Shape) -> Self {
        let envelope = shape.envelope();
        let hull = match shape {
            Shape::Upright(_) => None,
            Shape::Quad(corners) => Some(Polygon::hull(*corners)),
        };
        let area = hull.as_ref().map_or(envelope.area(), Polygon::area);
        let finite = area.is_finite() && shape.corners().as_flattened().iter().all(|value| value.is_finite());
        Self { envelope, area: if finite { area } else { 0.0 }, hull }
    }

    pub fn intersection(&self, other: &Self) -> f64 {
        let bound = self.intersection_bound(other);
        if bound == 0.0 || (self.hull.is_none() && other.hull.is_none()) {
            return bound;
        }
        self.polygon().cut_by(&other.polygon()).area().min(bound)
    }

    pub fn iou(&self, other: &Self) -> f64 {
        self.over_union(other, self.intersection(other))
    }

    /// No less than [`Self::iou`], and far cheaper.
    pub fn iou_bound(&self, other: &Self) -> f64 {
        self.over_union(other, self.intersection_bound(other))
    }

    fn intersection_bound(&self, other: &Self) -> f64 {
        if !self.envelope.meets(&other.envelope) {
            return 0.0;
        }
        self.envelope.clamped_to(&other.envelope).area().min(self.area).min(other.area)
    }

    fn over_union(&self, other: &Self, shared: f64) -> f64 {
        if shared > 0.0 { shared / (self.area + other.area - shared) } else { 0.0 }
    }

    fn polygon(&self) -> Polygon {
        self.hull.unwrap_or_else(|| Polygon::hull(self.envelope.corners()))
    }
}
