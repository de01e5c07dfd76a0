//! The JSON of LabelMe and X-AnyLabeling: one file for each image, with a list of shapes in pixels.

use super::groups::{self, NamedPoint, Part};
use super::json::{Flag, Id, Json, Number};
use super::{Context, Record, ellipse, malformed, outlined, shape_without_class, stated_size, unread_shape};
use crate::dataset::{Object, Place, checks};
use crate::geometry::{Keypoint, Mask, Outline, Point, Rect, Shape};
use base64::prelude::{BASE64_STANDARD, Engine};
use plumbline_findings::Finding;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::path::Path;

/// LabelMe's own names for regions that are not objects.
const NOT_OBJECTS: [&str; 2] = ["__ignore__", "_background_"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(borrow)]
    shapes: Vec<&'a RawValue>,
    image_path: Option<String>,
    image_width: Option<Number>,
    image_height: Option<Number>,
}

#[derive(Deserialize)]
struct Entry {
    label: Option<Id>,
    points: Vec<[Number; 2]>,
    /// Old files have only polygons, and no such key.
    shape_type: Option<String>,
    group_id: Option<Id>,
    /// On a point it means that the point is hidden.
    difficult: Option<Flag>,
    #[serde(default)]
    flags: Value,
    /// A PNG file in Base64.
    mask: Option<String>,
}

pub(super) fn parse<'a>(file: &'a Path, text: &str, context: &mut Context) -> Result<Vec<Record<'a>>, Finding> {
    let json = Json::new(file, text);
    let contents: File = json.whole()?;
    let mut record = Record::of_own_file(file, 1, contents.image_path.as_deref().filter(|path| !path.is_empty()));
    record.size = stated_size(contents.image_width.map(|side| side.0), contents.image_height.map(|side| side.0));
    let mut parts = Vec::new();
    for shape in contents.shapes {
        let place = Place::at(json.line(shape));
        let Some(entry) = record.check(json.entry::<Entry>(shape, "shape"), context.report) else { continue };
        let part = entry.part(place, file, context).map_err(|finding| place.mark(finding, file));
        let group = entry.group_id.map(|id| id.to_string()).filter(|id| !id.is_empty());
        parts.extend(record.check(part, context.report).flatten().map(|part| (group, part)));
    }
    groups::join(parts, &mut record, context);
    Ok(vec![record])
}

impl Entry {
    /// `None` for a shape that is left out.
    fn part(&self, place: Place, file: &Path, context: &mut Context) -> Result<Option<Part>, Finding> {
        let name = self.label.as_ref().map(Id::to_string).unwrap_or_default();
        if name.trim().is_empty() || NOT_OBJECTS.contains(&name.as_str()) {
            context.report.tally(place.mark(shape_without_class(), file));
            return Ok(None);
        }
        let points = Vec::from_iter(self.points.iter().map(|point| point.map(|value| value.0)));
        checks::coordinates(points.as_flattened())?;
        let difficult = self.difficult.is_some_and(|flag| flag.0) || self.flags["difficult"] == true;
        let form = self.shape_type.as_deref().unwrap_or("polygon").to_lowercase();
        let object = match (form.as_str(), &points[..]) {
            ("point", &[at]) => {
                let keypoint = Keypoint { at, visibility: if difficult { 1.0 } else { 2.0 } };
                return Ok(Some(Part::Point(NamedPoint { name, keypoint, place })));
            }
            ("rectangle", [_, _] | [_, _, _, _]) => Object::new(0, Shape::Upright(Rect::around(&points))),
            ("rotation" | "oriented_rectangle" | "quadrilateral", &[a, b, c, d]) => {
                Object::new(0, Shape::Quad([a, b, c, d]))
            }
            ("polygon", &[a, b, c, d]) if self.flags["oriented"] == true => Object::new(0, Shape::Quad([a, b, c, d])),
            ("polygon", _) => outlined(0, Outline::polygons(vec![points])),
            ("circle", &[centre, rim]) => {
                outlined(0, ellipse(centre, [(rim[0] - centre[0]).hypot(rim[1] - centre[1]); 2], 0.0))
            }
            ("mask", &[corner, _]) => outlined(0, mask(self.mask.as_deref().unwrap_or_default(), corner)?),
            ("point" | "rectangle" | "rotation" | "oriented_rectangle" | "quadrilateral" | "circle" | "mask", _) => {
                return Err(malformed(format!("the {form} has {} points", points.len()), "draw it again"));
            }
            _ => {
                context.report.tally(place.mark(unread_shape(&form), file));
                return Ok(None);
            }
        };
        Ok(Some(Part::Object(Object { class: context.catalogue.class(&name, None)?, difficult, place, ..object })))
    }
}

/// The picture covers the mask's own box, whose top left corner is given.
fn mask(encoded: &str, [left, top]: Point) -> Result<Outline, Finding> {
    let unreadable = || malformed("`mask` is not a PNG picture in Base64", "draw it again");
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| unreadable())?;
    let picture = image::load_from_memory_with_format(&bytes, image::ImageFormat::Png).map_err(|_| unreadable())?;
    let (width, height, picture) = (picture.width(), picture.height(), picture.into_luma8());
    checks::mask_size(width, height)?;
    let mask = Mask::from_fn(width, height, &Rect::of_size(width, height), |x, y| picture[(x, y)].0[0] > 0);
    Ok(Outline::of_mask(&mask).map(|[x, y]| [left.floor() + x, top.floor() + y]))
}
