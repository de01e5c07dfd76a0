//! Moving labels into the pixels of their image, where they were written in other units or for another size.

use super::Record;
use super::formats::Format;
use crate::Code;
use crate::dataset::Object;
use crate::dataset::report::Report;
use crate::geometry::{Point, Rect, Shape};
use crate::image::Header;
use image::metadata::Orientation;
use plumbline_findings::Finding;
use std::path::Path;

/// Where fractions of an image lie. An object may cross the edge a little.
const UNIT_SQUARE: Rect = Rect { x1: -0.1, y1: -0.1, x2: 1.1, y2: 1.1 };
/// In a smaller image, fractions cannot be told from pixels.
const LEAST_SIDE: u32 = 16;

/// What all records together show about their coordinates.
pub(super) struct Units {
    format: Format,
    /// Whether nearly every image's coordinates are fractions of its size.
    are_fractions: bool,
    /// Whether the labelling tool showed the images as they are stored, without applying their EXIF orientation.
    ignores_exif: bool,
}

impl Units {
    pub fn judge(
        records: &[Record],
        headers: &[Option<Result<Header, Finding>>],
        format: Format,
        report: &mut Report,
    ) -> Self {
        let (mut labelled, mut in_fractions, mut before_turning, mut after_turning) = (0, 0, 0, 0);
        for (record, header) in records.iter().zip(headers).filter(|(record, _)| !record.objects.is_empty()) {
            let Some(Ok(header)) = header else { continue };
            labelled += 1;
            in_fractions += usize::from(is_in_fractions(record, header, format));
            if let Some(stated) = record.size.filter(|_| swaps_sides(header.orientation)) {
                let is_turned = same_aspect(stated, [header.width, header.height]);
                let is_stored = same_aspect(stated, [header.height, header.width]);
                before_turning += usize::from(is_stored && !is_turned && !only_the_size_is_wrong(record, header));
                after_turning += usize::from(is_turned && !is_stored);
            }
        }
        check_edge_order(records, report);
        let (are_fractions, ignores_exif) =
            (10 * in_fractions >= 9 * labelled, before_turning > 0 && after_turning == 0);
        Self { format, are_fractions, ignores_exif }
    }

    /// Fails if the labels do not fit the image, and the files do not say how to move them.
    pub fn move_to_pixels(
        &self,
        record: &mut Record,
        image: &Path,
        header: &Header,
        report: &mut Report,
    ) -> Result<(), Finding> {
        if record.objects.is_empty() {
            return Ok(());
        }
        let (file, line, actual) = (record.file, record.line, [header.width, header.height]);
        if is_in_fractions(record, header, self.format) {
            return self.scale_fractions(record, actual, report);
        }
        for object in std::mem::take(&mut record.objects) {
            let checked = check_one_unit(&object).map_err(|finding| object.place.mark(finding, file));
            if record.check(checked, report).is_some() {
                record.objects.push(object);
            }
        }
        let stored = if swaps_sides(header.orientation) { [actual[1], actual[0]] } else { actual };
        let stated = record.size.unwrap_or(if self.ignores_exif { stored } else { actual });
        let sizes = format!("{} is {} × {}, not {} × {}", image.display(), actual[0], actual[1], stated[0], stated[1]);
        let is_before_turning = header.orientation != Orientation::NoTransforms
            && same_aspect(stated, stored)
            && (self.ignores_exif || !same_aspect(stated, actual));
        // Label Studio gives per cents, which stay right when an image is stretched, but not when it is turned.
        let is_stretched = self.format == Format::LabelStudio && !same_aspect(stated, [actual[1], actual[0]]);
        let message = if stated == actual && !is_before_turning {
            return Ok(());
        } else if only_the_size_is_wrong(record, header) {
            "images whose width and height the labels give the other way round; the labels fit, and are not moved"
        } else if is_before_turning {
            transform(record, stated, actual, header.orientation);
            "images that were labelled without their EXIF orientation; the labels are turned with them"
        } else if same_aspect(stated, actual) || is_stretched {
            transform(record, stated, actual, Orientation::NoTransforms);
            "images of another size than the labels give; the labels are scaled to them"
        } else {
            let message = format!("the labels are for an image of another size and shape: {sizes}");
            let help = "use the image that was labelled; it is not known whether this one was stretched, cut or turned";
            return Err(Finding::error(Code::LabelSize, message, help).at(file, line));
        };
        report.tally(Finding::warning(Code::LabelSize, message, sizes).at(file, line));
        Ok(())
    }

    fn scale_fractions(&self, record: &mut Record, size: [u32; 2], report: &mut Report) -> Result<(), Finding> {
        let (file, line) = (record.file, record.line);
        if self.format == Format::LabelStudio {
            let message = "every position is under 1%, so the regions look like fractions of the image";
            return Err(Finding::error(Code::LabelUnits, message, "write per cents").at(file, line));
        }
        // COCO does not name a box's numbers, and fractions are often YOLO's centre and size. Scaling would also
        // change the angle of a rotated box.
        let is_rotated = record.objects.iter().any(|object| matches!(object.shape, Shape::Quad(_)));
        if !self.are_fractions || self.format == Format::Coco || is_rotated {
            let message = "every coordinate is from 0 to 1, so the labels look like fractions of the image";
            return Err(Finding::error(Code::LabelUnits, message, "write pixels").at(file, line));
        }
        transform(record, [1, 1], size, Orientation::NoTransforms);
        let message = "images whose labels are fractions of their size, and are scaled to pixels";
        report.tally(Finding::note(Code::LabelUnits, message, "").at(file, line));
        Ok(())
    }
}

/// A width and a height in the fields for the right and bottom edges often come before the left and top ones.
fn check_edge_order(records: &[Record], report: &mut Report) {
    let reversed: usize = records.iter().map(|record| record.reversed_boxes).sum();
    let boxes: usize = records.iter().map(|record| record.objects.len()).sum();
    if let Some(first) =
        records.iter().find(|record| record.reversed_boxes > 0 && reversed >= 3 && 4 * reversed >= boxes)
    {
        let message =
            format!("{reversed} of {boxes} boxes end before they start, so `xmax` and `ymax` look like sizes");
        let help = "write the right and bottom edges";
        report.add(Finding::error(Code::LabelUnits, message, help).at(first.file, first.line));
    }
}

fn is_in_fractions(record: &Record, header: &Header, format: Format) -> bool {
    let per_cent = record.size.filter(|_| format == Format::LabelStudio);
    let [x_unit, y_unit] = per_cent.map_or([1.0; 2], |size| size.map(|side| f64::from(side) / 100.0));
    let in_units = |object: &Object| object.shape.map(|[x, y]| [x / x_unit, y / y_unit]).envelope();
    header.width.max(header.height) >= LEAST_SIDE
        && record.objects.iter().any(|object| object.shape.envelope().area() > 0.0)
        && record.objects.iter().all(|object| UNIT_SQUARE.holds(&in_units(object)))
}

/// Fails if an object's box is in pixels and its outline or keypoints are in fractions, or the other way round.
fn check_one_unit(object: &Object) -> Result<(), Finding> {
    let points = Vec::from_iter(object.keypoints.iter().filter(|point| point.is_labelled()).map(|point| point.at));
    let around_points = (points.len() > 1).then(|| Rect::around(&points)).filter(|rect| rect.area() > 0.0);
    let rect = object.shape.envelope();
    let is_in_pixels = |rect: &Rect| rect.x2.max(rect.y2) > 4.0;
    let differ = |a: &Rect, b: &Rect| a.area() > 0.0 && UNIT_SQUARE.holds(a) && is_in_pixels(b);
    let mut others = object.outline.iter().flat_map(|outline| outline.envelope()).chain(around_points);
    if others.any(|other| differ(&rect, &other) || differ(&other, &rect)) {
        let message = "part of the object is in pixels, and part in fractions of the image";
        return Err(Finding::error(Code::LabelUnits, message, "write its box, outline and keypoints in pixels"));
    }
    Ok(())
}

/// Whether the stated width and height are swapped, and the labels fit the image but not the stated size.
fn only_the_size_is_wrong(record: &Record, header: &Header) -> bool {
    let fit_in = |[width, height]: [u32; 2]| {
        let (right, bottom) = (1.02 * f64::from(width), 1.02 * f64::from(height));
        record.objects.iter().map(|object| object.shape.envelope()).all(|rect| rect.x2 <= right && rect.y2 <= bottom)
    };
    let swapped = [header.height, header.width];
    record.size == Some(swapped) && !fit_in(swapped) && fit_in([header.width, header.height])
}

/// Whether one size is the other one scaled, with its sides rounded.
fn same_aspect(a: [u32; 2], b: [u32; 2]) -> bool {
    let ([aw, ah], [bw, bh]) = (a.map(f64::from), b.map(f64::from));
    (aw * bh - ah * bw).abs() <= (0.01 * aw * bh).max(aw.max(ah).max(bw).max(bh))
}

fn swaps_sides(orientation: Orientation) -> bool {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
}

/// Moves the objects from an image of size `from` to where they are once it is turned and scaled to `to`.
fn transform(record: &mut Record, from: [u32; 2], to: [u32; 2], orientation: Orientation) {
    let ([width, height], to) = (from.map(f64::from), to.map(f64::from));
    let turned_size = if swaps_sides(orientation) { [height, width] } else { [width, height] };
    let scale = [to[0] / turned_size[0], to[1] / turned_size[1]];
    let moved = |[x, y]: Point| {
        let [x, y] = match orientation {
            Orientation::NoTransforms => [x, y],
            Orientation::FlipHorizontal => [width - x, y],
            Orientation::Rotate180 => [width - x, height - y],
            Orientation::FlipVertical => [x, height - y],
            Orientation::Rotate90FlipH => [y, x],
            Orientation::Rotate90 => [height - y, x],
            Orientation::Rotate270FlipH => [height - y, width - x],
            Orientation::Rotate270 => [y, width - x],
        };
        [x * scale[0], y * scale[1]]
    };
    for object in &mut record.objects {
        *object = Object { area: object.area.map(|area| area * scale[0] * scale[1]), ..object.map(moved) };
    }
}
