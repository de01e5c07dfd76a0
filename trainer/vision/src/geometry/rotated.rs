//! Rectangles at any angle.

use super::polygon::{Polygon, turn};
use super::{Point, Rect, Shape};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};
use std::ops::Range;

const ANGLES: Range<f64> = -FRAC_PI_4..3.0 * FRAC_PI_4;

/// A rectangle turned about its centre.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RotatedBox {
    /// The centre's x.
    pub cx: f64,
    /// The centre's y.
    pub cy: f64,
    /// The length of the side that points along `angle`.
    pub w: f64,
    /// The length of the other side.
    pub h: f64,
    /// Radians from +x towards +y, which is clockwise on screen.
    pub angle: f64,
}

impl RotatedBox {
    /// The same rectangle with `w >= h` and `angle` in `[-π/4, 3π/4)`, or in `[-π/4, π/4)` for a square.
    /// A box already in that form comes back bit for bit.
    #[must_use]
    pub fn canonical(&self) -> Self {
        let Self { mut w, mut h, mut angle, .. } = *self;
        if w < h {
            (w, h, angle) = (h, w, angle + FRAC_PI_2);
        }
        if !ANGLES.contains(&angle) {
            angle = (angle - ANGLES.start).rem_euclid(PI) + ANGLES.start;
            // `rem_euclid` rounds a tiny negative value up to π itself.
            if angle >= ANGLES.end {
                angle = ANGLES.start;
            }
        }
        if w == h && angle >= FRAC_PI_4 {
            angle -= FRAC_PI_2;
        }
        Self { w, h, angle, ..*self }
    }

    /// The corners, clockwise on screen; at angle 0 they start at the top left.
    pub fn corners(&self) -> [Point; 4] {
        let (sin, cos) = self.angle.sin_cos();
        [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)].map(|(along, across)| {
            let (along, across) = (along * self.w, across * self.h);
            [self.cx + along * cos - across * sin, self.cy + along * sin + across * cos]
        })
    }

    /// The canonical box that stands for a quadrilateral: centred on its mean corner, each side the mean
    /// of two opposite edges, and directed like its first and third edges. Exact for a rectangle,
    /// whatever the order of its corners.
    pub fn fit(corners: &[Point; 4]) -> Self {
        let [a, b, c, d] = ring_order(*corners);
        let length = |from: Point, to: Point| (to[0] - from[0]).hypot(to[1] - from[1]);
        let [cx, cy] = [0, 1].map(|axis| (a[axis] + b[axis] + c[axis] + d[axis]) / 4.0);
        let [dx, dy] = [0, 1].map(|axis| (b[axis] - a[axis]) + (c[axis] - d[axis]));
        let (w, h) = ((length(a, b) + length(c, d)) / 2.0, (length(b, c) + length(d, a)) / 2.0);
        Self { cx, cy, w, h, angle: dy.atan2(dx) }.canonical()
    }

    /// The tightest box, with sides parallel to this one's, around the part inside `window`, and that
    /// part's envelope. A box wholly inside is returned as it is. `None` if nothing is inside.
    pub fn clipped_to(&self, window: &Rect) -> Option<(RotatedBox, Rect)> {
        if !self.has_area() || window.area() == 0.0 {
            return None;
        }
        let corners = self.corners();
        let envelope = Rect::around(&corners);
        if window.holds(&envelope) {
            return Some((*self, envelope));
        }
        let inside = Polygon::hull(corners).cut_by(&Polygon::hull(window.corners()));
        if inside.area() == 0.0 {
            return None;
        }
        let (sin, cos) = self.angle.sin_cos();
        let along_sides = |&[x, y]: &Point| [x * cos + y * sin, y * cos - x * sin];
        let extents = Rect::around(&inside.vertices().iter().map(along_sides).collect::<Vec<_>>());
        let (along, across) = ((extents.x1 + extents.x2) / 2.0, (extents.y1 + extents.y2) / 2.0);
        let (cx, cy) = (along * cos - across * sin, along * sin + across * cos);
        let refitted = Self { cx, cy, w: extents.width(), h: extents.height(), angle: self.angle };
        Some((refitted.canonical(), Rect::around(inside.vertices()).clamped_to(window)))
    }

    /// Exact intersection over union; 0 if either box is not finite or has a side that is not positive.
    pub fn iou(&self, other: &RotatedBox) -> f64 {
        if !self.has_area() || !other.has_area() {
            return 0.0;
        }
        Shape::Quad(self.corners()).iou(&Shape::Quad(other.corners()))
    }

    fn has_area(&self) -> bool {
        self.w > 0.0 && self.h > 0.0 && [self.cx, self.cy, self.w, self.h, self.angle].iter().all(|v| v.is_finite())
    }
}

/// Puts the corners in an order whose edges do not cross. Corners that are listed row by row need this.
fn ring_order([a, b, c, d]: [Point; 4]) -> [Point; 4] {
    let cross = |p, q, r, s| turn(p, q, r) * turn(p, q, s) < 0.0 && turn(r, s, p) * turn(r, s, q) < 0.0;
    if cross(a, b, c, d) {
        [a, c, b, d]
    } else if cross(b, c, d, a) {
        [a, b, d, c]
    } else {
        [a, b, c, d]
    }
}
