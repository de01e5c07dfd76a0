//! Areas of any shape, held as rings of points so that they can be moved exactly.

mod polygons;

use super::{Mask, Point, Rect, cancel_pairs};
use std::ops::Range;

type Ring = Vec<Point>;

/// An area: the union of its parts. A point is in a part if it is inside an odd number of the part's
/// rings, so a ring within a ring is a hole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    parts: Vec<Vec<Ring>>,
}

impl Outline {
    /// Each polygon is a part. Those with fewer than three points, or one that is not finite, cover nothing.
    pub fn polygons(polygons: Vec<Vec<Point>>) -> Self {
        Self::of_parts(polygons.into_iter().map(|ring| vec![ring]))
    }

    /// The rings that run along the edges of a mask's pixels, holes included.
    pub fn of_mask(mask: &Mask) -> Self {
        let mut corners = mask.corners();
        let point = |corner: [u32; 2]| corner.map(f64::from);
        // Along any line of the grid, an edge starts at one corner and ends at the next.
        let mut edges: Vec<[Point; 2]> = corners.as_chunks().0.iter().map(|pair| pair.map(point)).collect();
        corners.sort_unstable_by_key(|&[x, y]| [y, x]);
        edges.extend(corners.as_chunks().0.iter().map(|pair| pair.map(point)));
        Self::of_parts([join(&edges)].into_iter())
    }

    /// All rings in one, joined by edges that run there and back. Under the even-odd rule it has the same area,
    /// unless parts overlap.
    pub fn as_one_polygon(&self) -> Vec<Point> {
        let mut polygon: Vec<Point> = Vec::new();
        for ring in self.parts.iter().flatten() {
            polygon.extend(ring.iter().chain(&ring[..1]));
            if polygon.last() != polygon.first() {
                polygon.push(polygon[0]);
            }
        }
        polygon.pop();
        polygon
    }

    /// The vertices of all its rings.
    pub fn vertices(&self) -> impl Iterator<Item = Point> {
        self.parts.iter().flatten().flatten().copied()
    }

    /// Moves every point.
    #[must_use]
    pub fn map(&self, transform: impl Fn(Point) -> Point) -> Self {
        let moved = |ring: &Ring| ring.iter().map(|&point| transform(point)).collect();
        Self::of_parts(self.parts.iter().map(|part| part.iter().map(moved).collect()))
    }

    /// What lies inside `window`.
    #[must_use]
    pub fn clipped_to(&self, window: &Rect) -> Self {
        let clipped = |part: &Vec<Ring>| match around(part.iter()) {
            Some(envelope) if window.holds(&envelope) => part.clone(),
            Some(envelope) if window.area() > 0.0 && window.meets(&envelope) => clip(part, window),
            _ => Vec::new(),
        };
        Self::of_parts(self.parts.iter().map(clipped))
    }

    /// The smallest upright box that holds it; `None` if nothing is left.
    pub fn envelope(&self) -> Option<Rect> {
        around(self.parts.iter().flatten()).filter(|envelope| envelope.area() > 0.0)
    }

    /// Gives the row and columns of each span of pixels whose centres are inside, in an image of this size.
    /// Spans of different parts may overlap. The cost follows the vertices and rows, not the pixels.
    pub fn fill(&self, width: u32, height: u32, mut span: impl FnMut(u32, Range<u32>)) {
        let first_centre_from = |position: f64, end: u32| ((position - 0.5).ceil() as u32).min(end);
        let mut crossings: Vec<u64> = Vec::new();
        for part in &self.parts {
            crossings.clear();
            for [a, b] in part.iter().flat_map(|ring| edges(ring)) {
                let [top, bottom] = if a[1] < b[1] { [a, b] } else { [b, a] };
                let slope = (bottom[0] - top[0]) / (bottom[1] - top[1]);
                for row in first_centre_from(top[1], height)..first_centre_from(bottom[1], height) {
                    let x = top[0] + (f64::from(row) + 0.5 - top[1]) * slope;
                    crossings.push(u64::from(row) << 32 | u64::from(first_centre_from(x, width)));
                }
            }
            crossings.sort_unstable();
            for &[enters, leaves] in crossings.as_chunks().0.iter().filter(|[enters, leaves]| enters < leaves) {
                span((enters >> 32) as u32, enters as u32..leaves as u32);
            }
        }
    }

    pub(crate) fn union(outlines: Vec<Self>) -> Self {
        Self { parts: outlines.into_iter().flat_map(|outline| outline.parts).collect() }
    }

    pub(crate) fn parts(&self) -> &[Vec<Ring>] {
        &self.parts
    }

    fn of_parts(parts: impl ExactSizeIterator<Item = Vec<Ring>>) -> Self {
        // Sized exactly, since a data set holds one of these for every object.
        let mut kept = Vec::with_capacity(parts.len());
        for mut part in parts {
            part.retain(|ring| ring.len() >= 3 && ring.as_flattened().iter().all(|value| value.is_finite()));
            if !part.is_empty() {
                kept.push(part);
            }
        }
        Self { parts: kept }
    }
}

pub(super) fn edges(ring: &[Point]) -> impl Iterator<Item = [Point; 2]> {
    ring.iter().zip(ring.iter().cycle().skip(1)).map(|(&a, &b)| [a, b])
}

fn around<'a>(rings: impl Iterator<Item = &'a Ring>) -> Option<Rect> {
    rings.map(|ring| Rect::around(ring)).reduce(|a, b| Rect::around([a.corners(), b.corners()].as_flattened()))
}

/// Cutting a concave ring leaves edges that run along the border and back, and cutting a hole leaves one
/// on top of the outer ring's. They enclose nothing but would widen the envelope, so they are cancelled.
fn clip(part: &[Ring], window: &Rect) -> Vec<Ring> {
    let sides = [(0, window.x1, 1.0), (0, window.x2, -1.0), (1, window.y1, 1.0), (1, window.y2, -1.0)];
    let (mut kept, mut on_sides) = (Vec::new(), [const { Vec::new() }; 4]);
    for ring in part {
        let inside = sides.iter().fold(ring.clone(), |ring, &(axis, bound, inward)| cut(&ring, axis, bound, inward));
        for [a, b] in edges(&inside).filter(|[a, b]| a != b) {
            match sides.iter().position(|&(axis, bound, _)| a[axis] == bound && b[axis] == bound) {
                Some(side) => on_sides[side].extend([a, b]),
                None => kept.push([a, b]),
            }
        }
    }
    for mut ends in on_sides {
        ends.sort_unstable_by(order);
        cancel_pairs(&mut ends);
        kept.extend(ends.as_chunks().0);
    }
    join(&kept)
}

/// One step of Sutherland-Hodgman: keeps the side of `bound` that `inward` points to.
fn cut(ring: &[Point], axis: usize, bound: f64, inward: f64) -> Ring {
    let mut kept = Vec::with_capacity(ring.len() + 2);
    for [a, b] in edges(ring) {
        let [depth_a, depth_b] = [a, b].map(|point| (point[axis] - bound) * inward);
        if depth_a >= 0.0 {
            kept.push(a);
        }
        if depth_a.min(depth_b) < 0.0 && depth_a.max(depth_b) > 0.0 {
            let mut crossing = [bound; 2];
            crossing[1 - axis] = a[1 - axis] + depth_a / (depth_a - depth_b) * (b[1 - axis] - a[1 - axis]);
            kept.push(crossing);
        }
    }
    kept
}

/// Chains edges into rings. An even number must end at every point; which of them are linked there makes
/// no difference to the area.
fn join(edges: &[[Point; 2]]) -> Vec<Ring> {
    let ends = edges.as_flattened();
    let mut sorted: Vec<usize> = (0..ends.len()).collect();
    sorted.sort_unstable_by(|&a, &b| order(&ends[a], &ends[b]));
    let mut linked = vec![0; ends.len()];
    for &[a, b] in sorted.as_chunks().0 {
        (linked[a], linked[b]) = (b, a);
    }
    let (mut rings, mut used) = (Vec::new(), vec![false; edges.len()]);
    for start in 0..edges.len() {
        let (mut ring, mut end) = (Vec::new(), 2 * start);
        while !std::mem::replace(&mut used[end / 2], true) {
            ring.push(ends[end]);
            end = linked[end ^ 1];
        }
        if !ring.is_empty() {
            ring.shrink_to_fit();
            rings.push(ring);
        }
    }
    rings
}

/// By x, then y. Adding zero makes -0 sort as 0.
pub(super) fn order(a: &Point, b: &Point) -> std::cmp::Ordering {
    (a[0] + 0.0).total_cmp(&(b[0] + 0.0)).then((a[1] + 0.0).total_cmp(&(b[1] + 0.0)))
}
