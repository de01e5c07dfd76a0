//! Convex polygons small enough to live on the stack.

use super::Point;

/// Four cuts of a quadrilateral leave eight vertices. Where rounding bends a sliver, one cut can add
/// half as many again (4, 6, 9, 13, 19), so there is room for that.
const CAPACITY: usize = 19;

/// A convex polygon that runs clockwise on screen.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Polygon {
    vertices: [Point; CAPACITY],
    len: usize,
}

impl Polygon {
    /// The convex hull, by Andrew's monotone chain.
    pub fn hull(mut points: [Point; 4]) -> Self {
        // Adding zero makes -0 sort as 0.
        points.sort_unstable_by(|a, b| (a[0] + 0.0).total_cmp(&(b[0] + 0.0)).then(a[1].total_cmp(&b[1])));
        let mut hull = Self::default();
        for _ in 0..2 {
            let start = hull.len;
            for point in points {
                while hull.len >= start + 2
                    && turn(hull.vertices[hull.len - 2], hull.vertices[hull.len - 1], point) <= 0.0
                {
                    hull.len -= 1;
                }
                hull.push(point);
            }
            // Each chain ends where the other begins.
            hull.len -= 1;
            points.reverse();
        }
        // Only rounding on collinear points can put one of them in both chains.
        if hull.len > 4 { Self::default() } else { hull }
    }

    pub fn vertices(&self) -> &[Point] {
        &self.vertices[..self.len]
    }

    /// Summed over a fan from the first vertex, so that no precision is lost far from the origin.
    pub fn area(&self) -> f64 {
        let fan = self.vertices().windows(2).skip(1);
        fan.map(|edge| turn(self.vertices[0], edge[0], edge[1])).sum::<f64>().max(0.0) / 2.0
    }

    /// The part inside `window` (Sutherland-Hodgman). Both must be hulls of four points.
    pub fn cut_by(&self, window: &Self) -> Self {
        if window.len < 3 {
            return Self::default();
        }
        window.edges().fold(*self, |rest, (from, to)| rest.right_of(from, to))
    }

    fn right_of(&self, from: Point, to: Point) -> Self {
        let mut kept = Self::default();
        for (a, b) in self.edges() {
            let (depth_a, depth_b) = (turn(from, to, a), turn(from, to, b));
            if depth_a >= 0.0 {
                kept.push(a);
            }
            if depth_a * depth_b < 0.0 {
                let share = depth_a / (depth_a - depth_b);
                kept.push([a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1])]);
            }
        }
        kept
    }

    fn edges(&self) -> impl Iterator<Item = (Point, Point)> {
        (0..self.len).map(|i| (self.vertices[i], self.vertices[if i + 1 == self.len { 0 } else { i + 1 }]))
    }

    fn push(&mut self, point: Point) {
        self.vertices[self.len] = point;
        self.len += 1;
    }
}

/// Twice the triangle's signed area: positive if `a`, `b`, `c` run clockwise on screen.
pub(super) fn turn(a: Point, b: Point, c: Point) -> f64 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}
