//! The label that an object gets in a tile.

use super::Tile;
use crate::dataset::Object;
use crate::geometry::{Keypoint, Mask, Outline, Rect, Region, RotatedBox, Shape};
use std::sync::Arc;

/// The share of an object that a tile must hold for it to count as whole.
const WHOLE: f64 = 0.7;
/// In square pixels. An object that only touches a tile can seem to have this much area in it, by rounding.
const SLIVER: f64 = 1e-2;
/// An outline longer than this is scaled down before its pixels are counted.
const FINEST: f64 = 4096.0;

pub(super) struct Cutter<'a> {
    object: &'a Object,
    /// Of its outline, counted once it is needed.
    pixels: Option<f64>,
}

impl<'a> Cutter<'a> {
    pub fn of(object: &'a Object) -> Self {
        Self { object, pixels: None }
    }

    pub fn in_tile(&mut self, tile: &Tile) -> Option<Object> {
        let window = Rect::of_size(tile.width, tile.height);
        let object = self.object.map(|[x, y]| [x - f64::from(tile.x), y - f64::from(tile.y)]);
        if window.holds(&object.shape.envelope()) {
            return Some(object);
        }
        let outline = object.outline.as_ref().map(|outline| outline.clipped_to(&window));
        let share = self.share_of_pixels(outline.as_ref()).unwrap_or_else(|| {
            let region = Region::of(&object.shape);
            region.intersection(&Region::of(&Shape::Upright(window))) / region.area
        });
        if share >= WHOLE {
            return Some(object);
        }
        let shape = match (&outline, object.shape) {
            (Some(outline), _) => Shape::Upright(outline.envelope()?),
            (None, Shape::Upright(rect)) => Shape::Upright(rect.clamped_to(&window)),
            (None, Shape::Quad(corners)) => Shape::Quad(RotatedBox::fit(&corners).clipped_to(&window)?.0.corners()),
        };
        let inside =
            |point: Keypoint| if window.holds(&Rect::around(&[point.at])) { point } else { Keypoint::default() };
        (share > 0.0 && Region::of(&shape).area > SLIVER).then(|| Object {
            shape,
            difficult: true,
            area: object.area.map(|area| area * share),
            outline: outline.map(Arc::new),
            keypoints: object.keypoints.into_iter().map(inside).collect(),
            ..object
        })
    }

    /// `None` without an outline, or with one too thin to cover a pixel's centre.
    fn share_of_pixels(&mut self, inside: Option<&Outline>) -> Option<f64> {
        let whole = self.object.outline.as_ref()?;
        let whole = *self.pixels.get_or_insert_with(|| pixels(whole));
        (whole > 0.0).then_some(pixels(inside?) / whole)
    }
}

fn pixels(outline: &Outline) -> f64 {
    let Some(envelope) = outline.envelope() else { return 0.0 };
    let scale = (FINEST / envelope.width().max(envelope.height())).min(1.0);
    let moved = outline.map(|[x, y]| [(x - envelope.x1.floor()) * scale, (y - envelope.y1.floor()) * scale]);
    let side = FINEST as u32 + 2;
    Mask::of_outline(&moved, side, side).area() as f64 / (scale * scale)
}
