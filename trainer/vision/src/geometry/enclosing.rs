//! The smallest rectangle around a set of points.

use super::outline::order;
use super::polygon::turn;
use super::{Outline, Point, RotatedBox};

impl Outline {
    /// The rectangle of least area that holds it, in canonical form; `None` if it has no area.
    pub fn smallest_box(&self) -> Option<RotatedBox> {
        let hull = hull(self.parts().iter().flatten().flatten().copied().collect());
        let count = hull.len();
        if count < 3 {
            return None;
        }
        // Rotating calipers: one side lies on an edge of the hull, and the vertices that touch the other
        // three only ever move forwards.
        let mut touching = [1; 3];
        let on_edge = |edge: usize| {
            let (from, to) = (hull[edge], hull[(edge + 1) % count]);
            let angle = (to[1] - from[1]).atan2(to[0] - from[0]);
            let (sin, cos) = angle.sin_cos();
            let mut start = edge + 1;
            let [ahead, across, behind] = [(0, [cos, sin]), (1, [-sin, cos]), (2, [-cos, -sin])].map(|(side, way)| {
                let reach =
                    |at: usize| (hull[at % count][0] - from[0]) * way[0] + (hull[at % count][1] - from[1]) * way[1];
                let mut at = touching[side].max(start);
                // Rounding can make a vertex on a nearly straight stretch seem to fall back.
                while at < edge + count && reach(at + 1) > reach(at) - 1e-9 {
                    at += 1;
                }
                (touching[side], start) = (at, at);
                reach(at)
            });
            let (u, v) = ((ahead - behind) / 2.0, across / 2.0);
            let (cx, cy) = (from[0] + u * cos - v * sin, from[1] + u * sin + v * cos);
            RotatedBox { cx, cy, w: ahead + behind, h: across, angle }
        };
        (0..count).map(on_edge).min_by(|a, b| (a.w * a.h).total_cmp(&(b.w * b.h))).map(|best| best.canonical())
    }
}

/// Andrew's monotone chain; clockwise on screen.
fn hull(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_unstable_by(order);
    let mut hull: Vec<Point> = Vec::new();
    for _ in 0..2 {
        let start = hull.len();
        for &point in &points {
            while matches!(hull[start..], [.., a, b] if turn(a, b, point) <= 0.0) {
                hull.pop();
            }
            hull.push(point);
        }
        hull.pop();
        points.reverse();
    }
    hull
}
