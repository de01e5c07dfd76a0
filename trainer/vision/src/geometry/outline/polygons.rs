//! Outlines as the plain polygons that label formats hold and people edit.

use super::{Outline, Ring, around};
use crate::geometry::{Mask, Point, Rect};

/// Sorting rings into pieces takes quadratic time, so a part with more rings than this stays one piece.
const MOST_RINGS_SORTED: usize = 500;

impl Outline {
    /// Polygons whose union is this outline. A hole is joined to the ring around it by an edge that runs there and back.
    pub(crate) fn simple_polygons(&self) -> Vec<Vec<Point>> {
        self.pieces().iter().map(|rings| bridged(rings)).collect()
    }

    /// Whether a piece needs more than one ring, as one with a hole does.
    pub(crate) fn has_holes(&self) -> bool {
        self.pieces().iter().any(|rings| rings.len() > 1)
    }

    /// One polygon that covers the same pixels of an image of this size.
    pub(crate) fn joined(&self, width: u32, height: u32) -> Vec<Point> {
        let envelopes = Vec::from_iter(self.parts.iter().filter_map(|part| around(part.iter())));
        let meets_a_later_one =
            |(index, one): (usize, &Rect)| envelopes[index + 1..].iter().any(|other| one.meets(other));
        // In one polygon, the area that two parts share would be a hole.
        if envelopes.len() > MOST_RINGS_SORTED || envelopes.iter().enumerate().any(meets_a_later_one) {
            return Self::of_mask(&Mask::as_scored(self, width, height)).joined(width, height);
        }
        bridged(&Vec::from_iter(self.parts.iter().flatten()))
    }

    /// With fewer vertices, and no point of the border moved by more than a pixel.
    #[must_use]
    pub(crate) fn simplified(&self) -> Self {
        Self::of_parts(self.parts.iter().map(|part| part.iter().map(|ring| simplified(ring)).collect()))
    }

    /// Sets of rings. Those of one part are in the same set if their boxes overlap, so that no hole loses its ring.
    fn pieces(&self) -> Vec<Vec<&Ring>> {
        let mut all = Vec::new();
        for part in &self.parts {
            if part.len() > MOST_RINGS_SORTED {
                all.push(part.iter().collect());
                continue;
            }
            let mut pieces: Vec<Vec<(&Ring, Rect)>> = Vec::new();
            for ring in part {
                let envelope = Rect::around(ring);
                let overlaps = |piece: &mut Vec<(&Ring, Rect)>| piece.iter().any(|(_, other)| other.meets(&envelope));
                let mut piece = Vec::from_iter(pieces.extract_if(.., overlaps).flatten());
                piece.push((ring, envelope));
                pieces.push(piece);
            }
            all.extend(pieces.into_iter().map(|piece| piece.into_iter().map(|(ring, _)| ring).collect()));
        }
        all
    }
}

/// The longest ring, with each other ring joined to its nearest vertex by an edge that runs there and back.
fn bridged(rings: &[&Ring]) -> Vec<Point> {
    let Some(longest) = (0..rings.len()).max_by_key(|&index| rings[index].len()) else { return Vec::new() };
    let main = rings[longest];
    let searched = if rings.len() > MOST_RINGS_SORTED { 1 } else { main.len() };
    let mut joined_at: Vec<Vec<&Ring>> = vec![Vec::new(); searched];
    for (_, ring) in rings.iter().enumerate().filter(|(index, _)| *index != longest) {
        let distance = |&vertex: &usize| (main[vertex][0] - ring[0][0]).hypot(main[vertex][1] - ring[0][1]);
        joined_at[(0..searched).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)].push(ring);
    }
    let mut polygon = Vec::new();
    for (index, &vertex) in main.iter().enumerate() {
        polygon.push(vertex);
        for ring in joined_at.get(index).into_iter().flatten() {
            polygon.extend(ring.iter().chain([&ring[0], &vertex]));
        }
    }
    polygon
}

/// The algorithm of Douglas and Peucker. A narrow ring gets a lower tolerance, so that it keeps its area.
fn simplified(ring: &[Point]) -> Ring {
    let envelope = Rect::around(ring);
    let tolerance = (envelope.width().min(envelope.height()) / 12.0).min(1.0);
    let vertex = |index: usize| ring[index % ring.len()];
    let (mut is_kept, mut stretches) = (vec![false; ring.len()], vec![(0, ring.len())]);
    is_kept[0] = true;
    while let Some((start, end)) = stretches.pop() {
        let distances =
            (start + 1..end).map(|index| (index, distance_to_edge(vertex(index), vertex(start), vertex(end))));
        if let Some((farthest, _)) =
            distances.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, distance)| *distance > tolerance)
        {
            is_kept[farthest] = true;
            stretches.extend([(start, farthest), (farthest, end)]);
        }
    }
    let kept = Vec::from_iter(ring.iter().zip(is_kept).filter(|(_, is_kept)| *is_kept).map(|(point, _)| *point));
    // A thin slanted line can shrink to its two ends.
    if kept.len() < 4 { ring.to_vec() } else { kept }
}

fn distance_to_edge([x, y]: Point, from: Point, to: Point) -> f64 {
    let [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    let along =
        (((x - from[0]) * dx + (y - from[1]) * dy) / (dx * dx + dy * dy).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
    (from[0] + along * dx - x).hypot(from[1] + along * dy - y)
}
