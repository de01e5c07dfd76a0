//! Noticing that the four numbers of a box are in another order than their format says.

use crate::Code;
use crate::geometry::Rect;
use plumbline_findings::Finding;
use std::collections::HashSet;

/// A box counts as crossing the image's edge if it passes it by more than this share of the image.
const MARGIN: f64 = 0.02;

/// What the four numbers of a box mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BoxOrder {
    /// The left and top edges, the width and the height.
    TopLeft,
    /// The left, top, right and bottom edges.
    Corners,
    /// The centre, the width and the height.
    Centre,
}

impl BoxOrder {
    pub const ALL: [Self; 3] = [Self::TopLeft, Self::Corners, Self::Centre];

    /// The box as written, so its edges may be the wrong way round.
    pub fn rect(self, [a, b, c, d]: [f64; 4]) -> Rect {
        match self {
            Self::TopLeft => Rect { x1: a, y1: b, x2: a + c, y2: b + d },
            Self::Corners => Rect { x1: a, y1: b, x2: c, y2: d },
            Self::Centre => Rect { x1: a - c / 2.0, y1: b - d / 2.0, x2: a + c / 2.0, y2: b + d / 2.0 },
        }
    }

    /// The box with its edges in order. One that was dragged up or to the left has a negative side in its file.
    pub fn ordered_rect(self, values: [f64; 4]) -> Rect {
        Rect::around(&self.rect(values).corners())
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::TopLeft => "the top left corner and the size",
            Self::Corners => "two corners",
            Self::Centre => "the centre and the size",
        }
    }
}

/// Counts how well boxes fit into their images under each order.
pub(super) struct OrderCheck {
    expected: BoxOrder,
    boxes: usize,
    /// For each of [`BoxOrder::ALL`], the boxes that have an area and lie inside the image.
    fitting: [usize; 3],
    /// Some different boxes that do not fit under the expected order. Copies of one box prove nothing.
    misfits: HashSet<[u64; 4]>,
}

impl OrderCheck {
    /// Few boxes can pass for corners by chance, but most pass for the other two orders, which need more proof.
    const MISFITS_NEEDED: [usize; 3] = [20, 3, 20];

    pub fn new(expected: BoxOrder) -> Self {
        Self { expected, boxes: 0, fitting: [0; 3], misfits: HashSet::new() }
    }

    /// `fractions` are the four numbers, divided by the image's size.
    pub fn add(&mut self, fractions: [f64; 4]) {
        let image = Rect { x1: -MARGIN, y1: -MARGIN, x2: 1.0 + MARGIN, y2: 1.0 + MARGIN };
        self.boxes += 1;
        for order in BoxOrder::ALL {
            let rect = order.rect(fractions);
            self.fitting[order as usize] += usize::from(rect.area() > 0.0 && image.holds(&rect));
            if order == self.expected && !image.holds(&rect) && self.misfits.len() < Self::MISFITS_NEEDED[0] {
                self.misfits.insert(fractions.map(f64::to_bits));
            }
        }
    }

    /// An error if a quarter of the boxes leave their images, while all of them would fit in another order.
    pub fn finding(&self) -> Option<Finding> {
        let misfits = self.boxes - self.fitting[self.expected as usize];
        let explains = |order: &BoxOrder| {
            let index = *order as usize;
            100 * self.fitting[index] >= 99 * self.boxes && self.misfits.len() >= Self::MISFITS_NEEDED[index]
        };
        let likelier = BoxOrder::ALL.into_iter().find(explains).filter(|_| 4 * misfits >= self.boxes)?;
        let message = format!(
            "{misfits} of {} boxes leave their images, and would fit if their numbers were {}",
            self.boxes,
            likelier.describe()
        );
        Some(Finding::error(Code::LabelUnits, message, format!("write {} of each box", self.expected.describe())))
    }
}
