//! Maps of the plane. Coordinates are continuous: pixel i covers [i, i + 1).

use crate::config::InputSize;
use plumbline_vision::geometry::{Point, Rect};

/// p ↦ linear · p + shift.
#[derive(Clone, Copy, Debug)]
pub struct Affine {
    pub linear: [[f64; 2]; 2],
    pub shift: Point,
}

impl Affine {
    pub fn scale_then_shift(scale: f64, shift: Point) -> Self {
        Self { linear: [[scale, 0.0], [0.0, scale]], shift }
    }

    pub fn linear(linear: [[f64; 2]; 2]) -> Self {
        Self { linear, shift: [0.0; 2] }
    }

    pub fn apply(&self, [x, y]: Point) -> Point {
        [0, 1].map(|row| self.linear[row][0] * x + self.linear[row][1] * y + self.shift[row])
    }

    /// The upright box around the image of `rect`.
    pub fn envelope(&self, rect: &Rect) -> Rect {
        Rect::around(&rect.corners().map(|corner| self.apply(corner)))
    }

    pub fn then(&self, next: &Self) -> Self {
        let linear = next
            .linear
            .map(|row| [0, 1].map(|column| row[0] * self.linear[0][column] + row[1] * self.linear[1][column]));
        Self { linear, shift: next.apply(self.shift) }
    }

    pub fn inverse(&self) -> Self {
        let [[a, b], [c, d]] = self.linear;
        let undo = Self::linear([[d, -b], [-c, a]].map(|row| row.map(|entry| entry / (a * d - b * c))));
        Self { shift: undo.apply(self.shift.map(|offset| -offset)), ..undo }
    }
}

pub fn frame(width: f64, height: f64) -> Rect {
    Rect { x1: 0.0, y1: 0.0, x2: width, y2: height }
}

/// An image scaled to fit the input, enlarging if need be, and centred on whole pixels.
#[derive(Clone, Copy, Debug)]
pub struct Letterbox {
    pub(super) map: Affine,
    /// The image's own extent.
    pub source: Rect,
    pub input: InputSize,
}

impl Letterbox {
    pub fn new(width: f64, height: f64, input: impl Into<InputSize>) -> Self {
        let input = input.into();
        let scale = (input.width as f64 / width).min(input.height as f64 / height);
        let margin = |room: usize, length: f64| ((room as f64 - (scale * length).round()) / 2.0).floor();
        let margins = [margin(input.width, width), margin(input.height, height)];
        Self { map: Affine::scale_then_shift(scale, margins), source: frame(width, height), input }
    }

    /// The input's pixels for each pixel of the image.
    pub(super) fn scale(self) -> f64 {
        self.map.linear[0][0]
    }

    pub fn to_input(self, point: Point) -> Point {
        self.map.apply(point)
    }

    pub fn to_source(self, point: Point) -> Point {
        [0, 1].map(|axis| (point[axis] - self.map.shift[axis]) / self.scale())
    }
}
