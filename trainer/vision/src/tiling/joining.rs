//! Joining what was found in tiles, so that each object is returned once and whole.
//!
//! Two tiles that overlap both see the part of an object that lies in the overlap. So detections of neighbouring
//! tiles are matched by that part alone, and a chain of matches is one object, however many tiles it crosses.

use super::Tile;
use super::duplicates::{self, Joined};
use crate::geometry::{Detection, Keypoint, Mask, Outline, Point, Rect, RotatedBox, Shape};
use crate::partition::Partition;
use std::collections::HashMap;

/// The IoU, within the overlap of their tiles, from which two detections are one object.
const SAME_OBJECT: f64 = 0.5;
/// The same for two boxes that are both cut by their tiles. Around a slanted object, these overlap less.
const SAME_CUT_OBJECT: f64 = 0.25;
/// A detection is not joined to one that scores this many times more, so that a weak guess cannot distort it.
const MOST_SCORE_RATIO: f64 = 5.0;
/// A detection counts as cut if it comes this near to its tile's edge, as a share of the tile's side.
const EDGE_MARGIN: f64 = 0.04;

/// A detection in the whole image's pixels.
struct Part<'a> {
    tile: &'a Tile,
    found: Detection,
    envelope: Rect,
}

/// The objects in an image. `found` holds each tile's detections in that tile's own pixels. Both are by falling score.
pub fn join(tiles: &[Tile], found: Vec<Vec<Detection>>) -> Vec<Detection> {
    let [first_tile, ..] = tiles else { return Vec::new() };
    let (mut parts, mut by_tile) = (Vec::new(), Vec::new());
    for (tile, detections) in tiles.iter().zip(found) {
        let first = parts.len();
        parts.extend(detections.into_iter().map(|detection| Part::new(tile, detection)));
        by_tile.push(first..parts.len());
    }

    let mut matches = Vec::new();
    for (index, (tile, ours)) in tiles.iter().zip(&by_tile).enumerate() {
        // Tiles come row by row, so none after the first that starts below this one can touch it.
        let later = tiles.iter().zip(&by_tile).skip(index + 1).take_while(|(other, _)| other.y <= tile.y + tile.height);
        for (other, theirs) in later {
            let Some(seam) = Seam::between(tile, other) else { continue };
            let near = |&part: &usize| parts[part].envelope.meets(&seam.surroundings);
            let theirs = Vec::from_iter(theirs.clone().filter(near));
            for a in ours.clone().filter(near) {
                matches.extend(theirs.iter().filter_map(|&b| Some((seam.strength(&parts[a], &parts[b])?, a, b))));
            }
        }
    }

    // Strongest first. An object takes one detection from each tile, which keeps close neighbours apart.
    matches.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut objects = Partition::new(parts.len());
    let mut tiles_of: HashMap<usize, Vec<&Tile>> = HashMap::new();
    for (_, a, b) in matches {
        let [a, b] = [a, b].map(|part| objects.find(part));
        let [ours, theirs] = [a, b].map(|set| tiles_of.get(&set).cloned().unwrap_or_else(|| vec![parts[set].tile]));
        if !ours.iter().any(|tile| theirs.iter().any(|other| std::ptr::eq(*tile, *other))) {
            objects.join(a, b);
            tiles_of.insert(objects.find(a), [ours, theirs].concat());
        }
    }

    let mut joined = Vec::new();
    for set in objects.sets() {
        let parts = Vec::from_iter(set.into_iter().map(|part| &parts[part]));
        let is_cut = parts.iter().all(|part| part.is_cut_towards(part.tile.image()));
        joined.extend(one_object(parts).map(|found| Joined { found, is_cut }));
    }
    if tiles.len() == 1 {
        // The image was not cut, so it gets the same detections as without tiles.
        return joined.into_iter().map(|object| object.found).collect();
    }
    duplicates::remove(joined, f64::from(first_tile.width.max(first_tile.height)) / 4.0, first_tile.image())
}

impl<'a> Part<'a> {
    fn new(tile: &'a Tile, found: Detection) -> Self {
        let shift = |[x, y]: Point| [x + f64::from(tile.x), y + f64::from(tile.y)];
        let found = Detection {
            shape: found.shape.map(shift),
            mask: found.mask.map(|mask| mask.placed([tile.x, tile.y], tile.whole)),
            keypoints: found.keypoints.iter().map(|point| Keypoint { at: shift(point.at), ..*point }).collect(),
            ..found
        };
        Self { tile, envelope: found.shape.envelope(), found }
    }

    /// The tightest shape of its own kind around what lies in `window`.
    fn within(&self, window: &Rect) -> Option<Shape> {
        match self.found.shape {
            Shape::Upright(rect) => Some(Shape::Upright(rect.clamped_to(window))),
            Shape::Quad(corners) => Some(Shape::Quad(RotatedBox::fit(&corners).clipped_to(window)?.0.corners())),
        }
    }

    /// Whether it reaches an edge of its tile past which the window `beyond` goes on.
    fn is_cut_towards(&self, beyond: Rect) -> bool {
        let (own, margin) = (self.tile.window(), self.tile.margin());
        let Rect { x1, y1, x2, y2 } = self.envelope;
        (beyond.x1 < own.x1 && x1 < own.x1 + margin)
            || (beyond.y1 < own.y1 && y1 < own.y1 + margin)
            || (beyond.x2 > own.x2 && x2 > own.x2 - margin)
            || (beyond.y2 > own.y2 && y2 > own.y2 - margin)
    }
}

/// Where two tiles meet.
struct Seam {
    /// What both tiles see. It has no area if they only touch.
    shared: Rect,
    /// `shared` with a margin.
    surroundings: Rect,
    /// If the tiles share too little to compare shapes in it: the axis along which the seam runs.
    thin_along: Option<usize>,
}

impl Seam {
    fn between(a: &Tile, b: &Tile) -> Option<Self> {
        let margin = a.margin();
        let grown = |Rect { x1, y1, x2, y2 }, by: f64| Rect { x1: x1 - by, y1: y1 - by, x2: x2 + by, y2: y2 + by };
        let shared = a.window().clamped_to(&b.window());
        let thin_along =
            match (a.x != b.x && shared.width() < 2.0 * margin, a.y != b.y && shared.height() < 2.0 * margin) {
                (true, true) => return None,
                (true, false) => Some(1),
                (false, true) => Some(0),
                (false, false) => None,
            };
        // A thin seam says little, so it is not used where a tile between the two overlaps both.
        let is_used = if thin_along.is_some() { grown(a.core, 0.5).meets(&b.core) } else { shared.area() > 0.0 };
        is_used.then_some(Self { shared, surroundings: grown(shared, margin), thin_along })
    }

    /// How sure it is that the two are one object; `None` if they are not.
    fn strength(&self, a: &Part<'_>, b: &Part<'_>) -> Option<f64> {
        let (weaker, stronger) = (a.found.score.min(b.found.score), a.found.score.max(b.found.score));
        if a.found.class != b.found.class || weaker * MOST_SCORE_RATIO < stronger {
            return None;
        }
        let both_cut = a.is_cut_towards(b.tile.window()) && b.is_cut_towards(a.tile.window());
        let (iou, least) = match (self.thin_along, a.found.shape) {
            (Some(_), _) if !both_cut => return None,
            (Some(axis), _) => (self.iou_along(axis, a, b)?, SAME_OBJECT),
            (None, _) if !a.envelope.meets(&b.envelope) => return None,
            (None, Shape::Upright(_)) if both_cut && a.found.mask.is_none() => (self.iou(a, b)?, SAME_CUT_OBJECT),
            (None, _) => (self.iou(a, b)?, SAME_OBJECT),
        };
        (iou >= least).then_some(iou * weaker)
    }

    /// Of what both tiles see: by the masks if there are any, and else by the shapes.
    fn iou(&self, a: &Part<'_>, b: &Part<'_>) -> Option<f64> {
        if let (Some(ours), Some(theirs)) = (&a.found.mask, &b.found.mask)
            && ours.area() + theirs.area() > 0
        {
            return Some(ours.within(&self.shared).iou(&theirs.within(&self.shared)));
        }
        Some(a.within(&self.shared)?.iou(&b.within(&self.shared)?))
    }

    /// Of the stretches of the seam that the two touch.
    fn iou_along(&self, axis: usize, a: &Part<'_>, b: &Part<'_>) -> Option<f64> {
        let stretch = |part: &Part<'_>| {
            let near = match (&part.found.mask, part.found.shape) {
                (Some(mask), _) => Outline::of_mask(&mask.within(&self.surroundings)).envelope()?,
                (None, Shape::Upright(rect)) => rect.clamped_to(&self.surroundings),
                (None, Shape::Quad(corners)) => RotatedBox::fit(&corners).clipped_to(&self.surroundings)?.1,
            };
            Some([(near.x1, near.x2), (near.y1, near.y2)][axis])
        };
        let (ours, theirs) = (stretch(a)?, stretch(b)?);
        Some((ours.1.min(theirs.1) - ours.0.max(theirs.0)) / (ours.1.max(theirs.1) - ours.0.min(theirs.0)))
    }
}

/// `None` for what was seen only at the rims of tiles. The tile that has this place in its middle knows better.
fn one_object(mut parts: Vec<&Part<'_>>) -> Option<Detection> {
    if let [alone] = parts[..] {
        return alone.tile.owns(centre(&alone.envelope)).then(|| alone.found.clone());
    }
    if !parts.iter().any(|part| part.envelope.meets(&part.tile.core)) {
        return None;
    }
    parts.sort_by(|a, b| b.found.score.total_cmp(&a.found.score));
    let corners = Vec::from_iter(parts.iter().flat_map(|part| part.found.shape.corners()));
    let extent = Rect::around(&corners).clamped_to(&parts[0].tile.image());

    // A tile that saw all of the object knows it best, and most of all the one that has it near its middle.
    let saw_all = || parts.iter().filter(|part| part.tile.window().holds(&extent));
    if let Some(part) = saw_all().find(|part| part.tile.owns(centre(&extent))).or_else(|| saw_all().next()) {
        return Some(part.found.clone());
    }
    let best = &parts[0].found;
    let shape = match best.shape {
        Shape::Upright(_) => Shape::Upright(extent),
        Shape::Quad(_) => Shape::Quad(Outline::polygons(vec![corners]).smallest_box()?.corners()),
    };
    let mask = Mask::union(parts.iter().filter_map(|part| part.found.mask.as_ref()));
    let keypoints = (0..best.keypoints.len()).filter_map(|point| best_view(&parts, point)).collect();
    Some(Detection { shape, mask, keypoints, ..*best })
}

/// A keypoint as the tile gives it that sees it best. A tile can only guess at a point outside it.
fn best_view(parts: &[&Part<'_>], point: usize) -> Option<Keypoint> {
    let views = parts.iter().filter_map(|part| {
        let keypoint = *part.found.keypoints.get(point)?;
        let inside = part.tile.window().holds(&Rect::around(&[keypoint.at]));
        let weight = 1.0 + f64::from(inside) * 2.0 + f64::from(inside && part.tile.owns(keypoint.at));
        Some((weight * keypoint.visibility, keypoint))
    });
    views.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, keypoint)| keypoint)
}

fn centre(rect: &Rect) -> Point {
    [(rect.x1 + rect.x2) / 2.0, (rect.y1 + rect.y2) / 2.0]
}

impl Tile {
    fn window(&self) -> Rect {
        let [x1, y1, x2, y2] = [self.x, self.y, self.x + self.width, self.y + self.height].map(f64::from);
        Rect { x1, y1, x2, y2 }
    }

    fn image(&self) -> Rect {
        Rect::of_size(self.whole[0], self.whole[1])
    }

    fn margin(&self) -> f64 {
        (EDGE_MARGIN * f64::from(self.width.max(self.height))).round().clamp(2.0, 12.0)
    }

    fn owns(&self, [x, y]: Point) -> bool {
        (self.core.x1..self.core.x2).contains(&x) && (self.core.y1..self.core.y2).contains(&y)
    }
}
