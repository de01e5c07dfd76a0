//! The four numbers of COCO's `bbox`, which converters often fill in another order.

use crate::Code;
use crate::dataset::box_order::{BoxOrder, OrderCheck};
use crate::dataset::documents::json::Id;
use crate::dataset::documents::{Record, malformed, turned};
use crate::dataset::report::{Report, quoted};
use crate::geometry::{Rect, Shape};
use plumbline_findings::Finding;
use std::path::Path;

/// The box of an annotation whose `bbox_mode` says what its numbers are, as Detectron2's do.
pub(super) fn by_mode(mode: &Id, values: &[f64], size: Option<[u32; 2]>) -> Result<Shape, Finding> {
    let mode = mode.to_string();
    let in_pixels = |order: BoxOrder, values| Shape::Upright(order.ordered_rect(values));
    let in_fractions = |order, values, [width, height]: [u32; 2]| {
        in_pixels(order, values).map(|[x, y]| [x * f64::from(width), y * f64::from(height)])
    };
    Ok(match (mode.trim_start_matches("BoxMode."), values, size) {
        ("0" | "XYXY_ABS", &[a, b, c, d], _) => in_pixels(BoxOrder::Corners, [a, b, c, d]),
        ("1" | "XYWH_ABS", &[a, b, c, d], _) => in_pixels(BoxOrder::TopLeft, [a, b, c, d]),
        ("2" | "XYXY_REL", &[a, b, c, d], Some(size)) => in_fractions(BoxOrder::Corners, [a, b, c, d], size),
        ("3" | "XYWH_REL", &[a, b, c, d], Some(size)) => in_fractions(BoxOrder::TopLeft, [a, b, c, d], size),
        // Its angle runs anticlockwise.
        ("4" | "XYWHA_ABS", &[a, b, c, d, degrees], _) => turned(BoxOrder::Centre.ordered_rect([a, b, c, d]), -degrees),
        _ => {
            let message = format!("a `bbox` of {} numbers cannot be read in the mode {}", values.len(), quoted(&mode));
            return Err(malformed(message, "write [x, y, width, height] in pixels, and remove `bbox_mode`"));
        }
    })
}

/// The plain boxes of one file, and what their outlines and areas say about the order of their numbers.
pub(super) struct Boxes {
    /// The index of the record, the index of the object in it, and the numbers.
    written: Vec<(usize, usize, [f64; 4])>,
    /// For each of [`BoxOrder::ALL`], the boxes that agree with their outline or area in that order and not in COCO's.
    votes: [usize; 3],
    /// The boxes that agree in COCO's order and in another one, such as those at the origin.
    undecided: usize,
    fit: OrderCheck,
}

impl Boxes {
    pub fn new() -> Self {
        Self { written: Vec::new(), votes: [0; 3], undecided: 0, fit: OrderCheck::new(BoxOrder::TopLeft) }
    }

    /// Notes the box of the last object of `records[index]`. `around_outline` is its outline's envelope.
    pub fn add(&mut self, records: &[Record], index: usize, values: [f64; 4], around_outline: Option<Rect>) {
        let (record, last) = (&records[index], records[index].objects.len() - 1);
        self.written.push((index, last, values));
        let agrees = BoxOrder::ALL.map(|order| match (around_outline, record.objects[last].area) {
            (Some(envelope), _) => order.rect(values).iou(&envelope) > 0.8,
            (None, Some(area)) => order != BoxOrder::Centre && (order.rect(values).area() - area).abs() <= 0.01 * area,
            (None, None) => false,
        });
        if agrees[BoxOrder::TopLeft as usize] {
            self.undecided += usize::from(agrees[1] || agrees[2]);
        } else {
            self.votes.iter_mut().zip(agrees).for_each(|(votes, agrees)| *votes += usize::from(agrees));
        }
        // An outline proves a box right, but an area does not, since converters compute it from the box.
        let is_proved = around_outline.is_some() && agrees[BoxOrder::TopLeft as usize];
        if let Some([width, height]) = record.size.filter(|_| !is_proved).map(|size| size.map(f64::from)) {
            self.fit.add([values[0] / width, values[1] / height, values[2] / width, values[3] / height]);
        }
    }

    /// Reads the boxes again if most of them show that they are in another order, or fails if that is only likely.
    pub fn correct(self, records: &mut [Record], file: &Path, report: &mut Report) {
        let decided = self.written.len() - self.undecided;
        let Some(order) = BoxOrder::ALL.into_iter().find(|&order| 2 * self.votes[order as usize] > decided) else {
            return self.fit.finding().into_iter().for_each(|finding| report.add(finding.in_file(file)));
        };
        for (record, object, values) in self.written {
            records[record].objects[object].shape = Shape::Upright(order.ordered_rect(values));
        }
        let message =
            format!("each `bbox` is read as {}, since only that fits the areas and outlines", order.describe());
        let help = "COCO's order is [x, y, width, height], and other programs will misread this file";
        report.add(Finding::warning(Code::LabelUnits, message, help).in_file(file));
    }
}
