//! Boxes, quadrilaterals, outlines, masks and keypoints, with exact overlaps.

mod enclosing;
mod mask;
mod outline;
mod polygon;
mod region;
mod rotated;
mod suppression;

pub use mask::Mask;
pub use outline::Outline;
pub(crate) use region::Region;
pub use rotated::RotatedBox;
pub use suppression::{suppress, suppress_by};

/// `[x, y]` in pixels.
pub type Point = [f64; 2];

/// An upright box.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Rect {
    /// The left edge.
    pub x1: f64,
    /// The top edge.
    pub y1: f64,
    /// The right edge.
    pub x2: f64,
    /// The bottom edge.
    pub y2: f64,
}

impl Rect {
    /// The smallest box that holds the points; an empty box at the origin if there are none.
    pub fn around(points: &[Point]) -> Self {
        let [x, y] = points.first().copied().unwrap_or_default();
        points.iter().fold(Self { x1: x, y1: y, x2: x, y2: y }, |rect, &[x, y]| Self {
            x1: rect.x1.min(x),
            y1: rect.y1.min(y),
            x2: rect.x2.max(x),
            y2: rect.y2.max(y),
        })
    }

    /// The width; 0 if the edges are the wrong way round.
    pub fn width(&self) -> f64 {
        (self.x2 - self.x1).max(0.0)
    }

    /// The height; 0 if the edges are the wrong way round.
    pub fn height(&self) -> f64 {
        (self.y2 - self.y1).max(0.0)
    }

    /// Width times height.
    pub fn area(&self) -> f64 {
        self.width() * self.height()
    }

    /// The corners, clockwise on screen from the top left.
    pub fn corners(&self) -> [Point; 4] {
        [[self.x1, self.y1], [self.x2, self.y1], [self.x2, self.y2], [self.x1, self.y2]]
    }

    /// The part inside `window`; an empty box on the window's border if there is none.
    #[must_use]
    pub fn clamped_to(&self, window: &Rect) -> Rect {
        // Not `f64::clamp`, which panics on a window that is NaN or the wrong way round.
        let x = |x: f64| x.max(window.x1).min(window.x2);
        let y = |y: f64| y.max(window.y1).min(window.y2);
        Rect { x1: x(self.x1), y1: y(self.y1), x2: x(self.x2), y2: y(self.y2) }
    }

    /// Intersection over union; 0 if either box is empty or not finite.
    pub fn iou(&self, other: &Rect) -> f64 {
        Shape::Upright(*self).iou(&Shape::Upright(*other))
    }

    pub(crate) fn of_size(width: u32, height: u32) -> Self {
        Self { x1: 0.0, y1: 0.0, x2: width.into(), y2: height.into() }
    }

    pub(crate) fn meets(&self, other: &Rect) -> bool {
        self.x1 < other.x2 && other.x1 < self.x2 && self.y1 < other.y2 && other.y1 < self.y2
    }

    pub(crate) fn holds(&self, other: &Rect) -> bool {
        self.x1 <= other.x1 && other.x2 <= self.x2 && self.y1 <= other.y1 && other.y2 <= self.y2
    }
}

/// The outline of a labelled or detected object.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Shape {
    /// A box whose sides follow the image's.
    Upright(Rect),
    /// Any four corners, in any order.
    Quad([Point; 4]),
}

impl Shape {
    /// The smallest upright box that holds the shape.
    pub fn envelope(&self) -> Rect {
        match self {
            Self::Upright(rect) => *rect,
            Self::Quad(corners) => Rect::around(corners),
        }
    }

    /// The four corners; a quadrilateral's come in the order in which they were given.
    pub fn corners(&self) -> [Point; 4] {
        match self {
            Self::Upright(rect) => rect.corners(),
            Self::Quad(corners) => *corners,
        }
    }

    /// Exact intersection over union; 0 if either shape is empty or not finite.
    /// A quadrilateral counts as its convex hull.
    pub fn iou(&self, other: &Shape) -> f64 {
        if !self.envelope().meets(&other.envelope()) {
            return 0.0;
        }
        Region::of(self).iou(&Region::of(other))
    }

    /// Moves every corner. An upright box stays upright: it becomes the envelope of its moved corners.
    #[must_use]
    pub fn map(&self, transform: impl Fn(Point) -> Point) -> Shape {
        let corners = self.corners().map(transform);
        match self {
            Self::Upright(_) => Self::Upright(Rect::around(&corners)),
            Self::Quad(_) => Self::Quad(corners),
        }
    }
}

/// A marked point of an object, such as an elbow.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Keypoint {
    /// Where it is.
    pub at: Point,
    /// In a label 0 (not labelled), 1 (hidden) or 2 (visible); in a detection, a probability.
    pub visibility: f64,
}

impl Keypoint {
    /// Whether a label says where the point is.
    pub fn is_labelled(&self) -> bool {
        self.visibility > 0.0
    }
}

/// An object that a model found.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Detection {
    /// Where it is.
    pub shape: Shape,
    /// The model's confidence.
    pub score: f64,
    /// An index into the class names.
    pub class: usize,
    /// Its pixels, from a model that segments.
    pub mask: Option<Mask>,
    /// One for each of the skeleton's points, from a model of poses.
    pub keypoints: Vec<Keypoint>,
}

impl Detection {
    /// A detection with no mask and no keypoints.
    pub fn new(shape: Shape, class: usize, score: f64) -> Self {
        Self { shape, score, class, mask: None, keypoints: Vec::new() }
    }
}

/// Removes equal values from a sorted list in pairs. A value that occurs an odd number of times is left once.
fn cancel_pairs<T: Copy + PartialEq>(sorted: &mut Vec<T>) {
    let mut kept = 0;
    for index in 0..sorted.len() {
        if kept > 0 && sorted[kept - 1] == sorted[index] {
            kept -= 1;
        } else {
            sorted[kept] = sorted[index];
            kept += 1;
        }
    }
    sorted.truncate(kept);
}
