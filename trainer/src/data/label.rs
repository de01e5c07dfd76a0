//! An object as training sees it, and how geometry moves it.

use super::Bitmap;
use super::affine::Affine;
use plumbline_vision::dataset::Object;
use plumbline_vision::geometry::{Keypoint, Outline, Rect, RotatedBox};

/// An object is dropped if a side of its clipped box is shorter than this many pixels.
const SHORTEST_SIDE: f64 = 2.0;
/// It is also dropped if less than this share of its box is left.
const SMALLEST_SHARE: f64 = 0.1;

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub class: usize,
    /// Around what is visible of the object.
    pub upright: Rect,
    /// Canonical. `None` in upright tasks.
    pub rotated: Option<RotatedBox>,
    /// The box is fitted to it again after each rotation and crop. Copy-paste copies the pixels inside it.
    pub outline: Option<Outline>,
    /// The outline on the prototypes' grid, once the sample is made.
    pub mask: Option<Bitmap>,
    /// A point outside the sample is not moved to its edge, since that would be a false label.
    pub points: Vec<Keypoint>,
}

impl Label {
    pub fn boxed(class: usize, upright: Rect) -> Self {
        Self { class, upright, rotated: None, outline: None, mask: None, points: Vec::new() }
    }

    pub fn upright_of(object: &Object) -> Self {
        Self { outline: object.outline.as_deref().cloned(), ..Self::boxed(object.class, object.shape.envelope()) }
    }

    pub fn oriented(class: usize, rotated: RotatedBox) -> Self {
        Self { rotated: Some(rotated), ..Self::boxed(class, Rect::around(&rotated.corners())) }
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
        let rotated = self.rotated.map(|rotated| RotatedBox::fit(&rotated.corners().map(|corner| map.apply(corner))));
        let outline = self.outline.as_ref().map(|outline| outline.map(|point| map.apply(point)));
        let around = rotated.map(|rotated| Rect::around(&rotated.corners())).or_else(|| outline.as_ref()?.envelope());
        // Both boxes hold the object: the first is tighter after a clip, the second after a turn.
        let upright = map.envelope(&self.upright);
        let upright = around.map_or(upright, |around| upright.clamped_to(&around));
        let points = self.points.iter().map(|point| Keypoint { at: map.apply(point.at), ..*point }).collect();
        Self { rotated, outline, points, ..Self::boxed(self.class, upright) }
    }

    /// What `window` leaves of the object, if that is enough to learn from.
    pub(super) fn clipped(self, window: &Rect) -> Option<Self> {
        let outline = self.outline.as_ref().map(|outline| outline.clipped_to(window));
        let (rotated, visible) = match (self.rotated, &outline) {
            (Some(rotated), _) => rotated.clipped_to(window).map(|(rotated, visible)| (Some(rotated), visible))?,
            (None, Some(outline)) => (None, outline.envelope()?),
            (None, None) => (None, *window),
        };
        let upright = self.upright.clamped_to(&visible);
        let enough = upright.width().min(upright.height()) >= SHORTEST_SIDE
            && upright.area() >= SMALLEST_SHARE * self.upright.area();
        enough.then_some(Self { upright, rotated, outline, ..self })
    }
}

/// How a task turns objects into training labels. The provided methods are those of upright boxes.
pub trait Labeller: Send + Sync {
    /// The label of an object in its source image.
    fn label(&self, object: &Object) -> Label {
        Label::upright_of(object)
    }

    /// Completes a label after augmentation. `mirrored` says whether the sample is a mirror image.
    fn finish(&self, _label: &mut Label, _mirrored: bool) {}
}
