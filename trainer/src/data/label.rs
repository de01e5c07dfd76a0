//! An object as training sees it, and how geometry moves it.

use super::affine::Affine;
use plumbline_vision::geometry::{Rect, RotatedBox};

/// Pixels. An object whose clipped box has a shorter side is no longer a target.
const SHORTEST_SIDE: f64 = 2.0;
/// Nor is one that keeps less than this share of its box.
const SMALLEST_SHARE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label {
    pub class: usize,
    /// Around what is visible of the object.
    pub upright: Rect,
    /// Canonical. `None` in upright tasks.
    pub rotated: Option<RotatedBox>,
}

impl Label {
    pub fn oriented(class: usize, rotated: RotatedBox) -> Self {
        Self { class, upright: Rect::around(&rotated.corners()), rotated: Some(rotated) }
    }

    pub fn rotated_or_upright(&self) -> RotatedBox {
        let Rect { x1, y1, x2, y2 } = self.upright;
        self.rotated.unwrap_or(RotatedBox {
            cx: (x1 + x2) / 2.0,
            cy: (y1 + y2) / 2.0,
            w: x2 - x1,
            h: y2 - y1,
            angle: 0.0,
        })
    }

    pub(super) fn moved(&self, map: &Affine) -> Self {
        let upright = map.envelope(&self.upright);
        let Some(rotated) = self.rotated else { return Self { upright, ..*self } };
        let moved = Self::oriented(self.class, RotatedBox::fit(&rotated.corners().map(|corner| map.apply(corner))));
        // Both boxes hold the object: the first is tighter after a clip, the second after a turn.
        Self { upright: upright.clamped_to(&moved.upright), ..moved }
    }

    /// What `window` leaves of the object, if that is enough to learn from.
    pub(super) fn clipped(&self, window: &Rect) -> Option<Self> {
        let (rotated, visible) = match self.rotated {
            Some(rotated) => rotated.clipped_to(window).map(|(rotated, visible)| (Some(rotated), visible))?,
            None => (None, *window),
        };
        let upright = self.upright.clamped_to(&visible);
        let enough = upright.width().min(upright.height()) >= SHORTEST_SIDE
            && upright.area() >= SMALLEST_SHARE * self.upright.area();
        enough.then_some(Self { class: self.class, upright, rotated })
    }
}
