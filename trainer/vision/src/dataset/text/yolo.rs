//! YOLO rows: a class id, then a box, corners, a polygon, or a box and keypoints, as fractions of the image's size.

use super::format::Format;
use super::pose::PointShape;
use super::rows::Row;
use crate::Code;
use crate::dataset::Object;
use crate::dataset::classes::{Classes, MAX_CLASSES};
use crate::dataset::numbers::number;
use crate::dataset::report::quoted;
use crate::geometry::{Keypoint, Outline, Point, Rect, Shape};
use plumbline_findings::Finding;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// An object on the border can reach far past the image's edge. A value outside this range must be in other units.
pub(in crate::dataset) const FRACTIONS: RangeInclusive<f64> = -1.0..=2.0;
pub(super) const VISIBILITIES: [f64; 3] = [0.0, 1.0, 2.0];

pub(super) fn object(row: &Row, format: Format, frame: &Rect, classes: &Classes) -> Result<Object, Finding> {
    check_length(row.fields.len(), format)?;
    let id = class_id(row)?;
    let point = |start: usize| fractions(row, start).map(|[x, y]| [x * frame.x2, y * frame.y2]);
    let object = match format {
        Format::YoloOriented => Object::new(0, Shape::Quad([point(1)?, point(3)?, point(5)?, point(7)?])),
        Format::YoloPolygons if row.fields.len() > 5 => {
            let points: Vec<Point> = (1..row.fields.len()).step_by(2).map(point).collect::<Result<_, _>>()?;
            let shape = Shape::Upright(Rect::around(&points));
            Object { outline: Some(Arc::new(Outline::polygons(vec![points]))), ..Object::new(0, shape) }
        }
        Format::YoloPose(shape) => {
            let upright = Object::new(0, upright(row, frame)?);
            let starts = (5..row.fields.len()).step_by(shape.values);
            Object {
                keypoints: starts.map(|start| keypoint(row, start, shape, frame)).collect::<Result<_, _>>()?,
                ..upright
            }
        }
        _ => Object::new(0, upright(row, frame)?),
    };
    Ok(Object { class: classes.by_id(id)?, ..object })
}

fn check_length(found: usize, format: Format) -> Result<(), Finding> {
    let (wanted, form) = match format {
        Format::YoloPolygons if found >= 5 && found % 2 == 1 => return Ok(()),
        Format::YoloPolygons => {
            let message = format!("the row has {found} fields, which are not a class and three points or more");
            return Err(Finding::error(
                Code::LabelRow,
                message,
                "write `class x1 y1 x2 y2 x3 y3 …`, with no confidence score",
            ));
        }
        // An object with no labelled point.
        Format::YoloPose(_) if found == 5 => return Ok(()),
        Format::YoloPose(PointShape { count, values }) => {
            (5 + count * values, format!("`class cx cy w h` and {values} values for each of {count} points"))
        }
        Format::YoloOriented => (9, "`class x1 y1 x2 y2 x3 y3 x4 y4`".to_owned()),
        _ => (5, "`class cx cy w h`".to_owned()),
    };
    if found == wanted {
        return Ok(());
    }
    let aside =
        if found == wanted + 1 { "; a confidence, an angle or a track id does not belong in a label" } else { "" };
    Err(Finding::error(
        Code::LabelRow,
        format!("the row has {found} fields, not {wanted}"),
        format!("write {form}{aside}"),
    ))
}

fn upright(row: &Row, frame: &Rect) -> Result<Shape, Finding> {
    let [cx, cy, w, h] = fractions(row, 1)?;
    if w < 0.0 || h < 0.0 {
        return Err(Finding::error(Code::LabelRow, "the width or height is negative", "write `class cx cy w h`"));
    }
    let [x1, x2] = [cx - w / 2.0, cx + w / 2.0].map(|x| x * frame.x2);
    let [y1, y2] = [cy - h / 2.0, cy + h / 2.0].map(|y| y * frame.y2);
    Ok(Shape::Upright(Rect { x1, y1, x2, y2 }))
}

fn keypoint(row: &Row, start: usize, shape: PointShape, frame: &Rect) -> Result<Keypoint, Finding> {
    let [x, y] = fractions(row, start)?;
    let [visibility] = match shape.values {
        3 => row.numbers(start + 2)?,
        // With no flag, a point that is not labelled is put at the origin or before it.
        _ => [if x <= 0.0 && y <= 0.0 { 0.0 } else { 2.0 }],
    };
    if !VISIBILITIES.contains(&visibility) {
        let message = format!("field {} is {}, which is not a visibility", start + 3, quoted(row.fields[start + 2]));
        return Err(Finding::error(Code::LabelRow, message, "write 0 (not labelled), 1 (hidden) or 2 (visible)"));
    }
    Ok(Keypoint { at: [x * frame.x2, y * frame.y2], visibility })
}

/// Scripts that save a whole array write ids as `3.0`.
pub(super) fn class_id(row: &Row) -> Result<usize, Finding> {
    let id = number(row.fields[0]).filter(|id| id.fract() == 0.0 && (0.0..MAX_CLASSES as f64).contains(id));
    id.map(|id| id as usize).ok_or_else(|| {
        let help = format!("start the row with a whole number from 0 to {}", MAX_CLASSES - 1);
        Finding::error(Code::ClassId, format!("{} is not a class id", quoted(row.fields[0])), help)
    })
}

/// Pixels are refused, not converted: the row cannot say whether they are a centre and size or two corners.
fn fractions<const N: usize>(row: &Row, start: usize) -> Result<[f64; N], Finding> {
    let values: [f64; N] = row.numbers(start)?;
    match values.iter().position(|value| !FRACTIONS.contains(value)) {
        None => Ok(values),
        Some(index) => {
            let message = format!("{} is far outside 0 to 1, and looks like pixels", quoted(row.fields[start + index]));
            Err(Finding::error(
                Code::LabelUnits,
                message,
                "divide x and width by the image's width, and y and height by its height",
            ))
        }
    }
}
