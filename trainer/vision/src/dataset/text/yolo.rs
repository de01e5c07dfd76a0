//! YOLO rows: a class id, then `cx cy w h` or four corners, as fractions of the image's size.

use super::format::Format;
use super::rows::{Row, number};
use crate::dataset::Object;
use crate::dataset::classes::{Classes, MAX_CLASSES};
use crate::dataset::report::quoted;
use crate::geometry::{Rect, Shape};
use plumbline_findings::Finding;
use std::ops::RangeInclusive;

/// An object on the border can overhang by much of the image. Anything further out is in other units.
pub(super) const FRACTIONS: RangeInclusive<f64> = -1.0..=2.0;

pub(super) fn object(row: &Row, format: Format, frame: &Rect, classes: &Classes) -> Result<Object, Finding> {
    let (wanted, form) = match format {
        Format::YoloOriented => (9, "class x1 y1 x2 y2 x3 y3 x4 y4"),
        _ => (5, "class cx cy w h"),
    };
    let found = row.fields.len();
    if found != wanted {
        let aside = match found {
            _ if found == wanted + 1 => "; a confidence, an angle or a track id does not belong in a label",
            7.. => "; polygons and keypoints are not read yet, and formats cannot be mixed",
            _ => "",
        };
        let message = format!("the row has {found} fields, not {wanted}");
        return Err(Finding::error("label-row", message, format!("write `{form}`{aside}")));
    }
    let id = class_id(row)?;
    let shape = if format == Format::YoloOriented {
        let values: [f64; 8] = fractions(row)?;
        Shape::Quad(std::array::from_fn(|corner| [values[2 * corner] * frame.x2, values[2 * corner + 1] * frame.y2]))
    } else {
        let [cx, cy, w, h] = fractions(row)?;
        if w < 0.0 || h < 0.0 {
            return Err(Finding::error("label-row", "the width or height is negative", format!("write `{form}`")));
        }
        let [x1, x2] = [cx - w / 2.0, cx + w / 2.0].map(|x| x * frame.x2);
        let [y1, y2] = [cy - h / 2.0, cy + h / 2.0].map(|y| y * frame.y2);
        Shape::Upright(Rect { x1, y1, x2, y2 })
    };
    Ok(Object::new(classes.by_id(id)?, shape))
}

/// Scripts that save a whole array write ids as `3.0`.
pub(super) fn class_id(row: &Row) -> Result<usize, Finding> {
    let id = number(row.fields[0]).filter(|id| id.fract() == 0.0 && (0.0..MAX_CLASSES as f64).contains(id));
    id.map(|id| id as usize).ok_or_else(|| {
        let help = format!("start the row with a whole number from 0 to {}", MAX_CLASSES - 1);
        Finding::error("class-id", format!("{} is no class id", quoted(row.fields[0])), help)
    })
}

/// Pixels are refused, not converted: the row cannot say whether they are a centre and size or two corners.
fn fractions<const N: usize>(row: &Row) -> Result<[f64; N], Finding> {
    let values: [f64; N] = row.numbers(1)?;
    match values.iter().position(|value| !FRACTIONS.contains(value)) {
        None => Ok(values),
        Some(index) => {
            let message = format!("{} is far outside 0 to 1, and looks like pixels", quoted(row.fields[index + 1]));
            Err(Finding::error(
                "label-units",
                message,
                "divide x and width by the image's width, and y and height by its height",
            ))
        }
    }
}
