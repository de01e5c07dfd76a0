//! Label Studio's regions, whose coordinates are per cents of the image.

use crate::Code;
use crate::dataset::documents::groups::{NamedPoint, Part};
use crate::dataset::documents::json::{Id, Json, Number, Whole};
use crate::dataset::documents::{
    Context, Record, ellipse, malformed, outlined, shape_without_class, stated_size, unread_shape,
};
use crate::dataset::report::Report;
use crate::dataset::{Object, Place, checks};
use crate::geometry::{Keypoint, Outline, Point, Rect, Shape};
use plumbline_findings::Finding;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::HashMap;

const GEOMETRY_KEYS: [&str; 9] = ["x", "y", "width", "height", "rotation", "points", "radiusX", "radiusY", "rle"];

/// One drawn shape, with what all results about it say.
pub(super) struct Region {
    pub line: usize,
    /// The name of the `Image` tag that it is drawn on.
    pub target: Option<String>,
    /// Which image of a list it is drawn on.
    pub item: usize,
    id: Option<String>,
    parent: Option<String>,
    size: Option<[u32; 2]>,
    /// The values of [`GEOMETRY_KEYS`] that it has.
    geometry: Value,
    labels: Vec<String>,
    is_rectangle: bool,
}

/// Also returns whether a result could not be read.
///
/// Each control that applies to a region writes a result of its own, with the region's id and usually its geometry.
/// JSON-MIN has no ids, so there the geometry alone tells which results belong together.
pub(super) fn gather<'t>(json: &Json<'t>, results: Vec<&'t RawValue>, report: &mut Report) -> (Vec<Region>, bool) {
    let (mut parsed, count) = (Vec::new(), results.len());
    for result in results {
        parsed.extend(
            report.check_shape(json.entry(result, "region")).map(|value| Region::of(&value, json.line(result))),
        );
    }
    let is_damaged = parsed.len() < count;
    parsed.sort_by_key(|region| !region.is_drawn());
    let (mut regions, mut by_shape, mut by_id) = (Vec::<Region>::new(), HashMap::new(), HashMap::new());
    for region in parsed {
        let index = if region.is_drawn() {
            let key = (region.id.clone(), region.target.clone(), region.item, region.geometry.to_string());
            let index = *by_shape.entry(key).or_insert(regions.len());
            by_id.extend(region.id.clone().map(|id| (id, index)));
            index
        } else if region.labels.is_empty() {
            // A choice or a text for the whole task, or a relation.
            continue;
        } else {
            region.id.as_ref().and_then(|id| by_id.get(id).copied()).unwrap_or(regions.len())
        };
        match regions.get_mut(index) {
            Some(first) => first.labels.extend(region.labels),
            None => regions.push(region),
        }
    }
    (regions, is_damaged)
}

/// The shapes of one image, each with its group. Sets the record's size, in whose pixels they are given.
pub(super) fn parts(regions: Vec<Region>, record: &mut Record, context: &mut Context) -> Vec<(Option<String>, Part)> {
    // Regions that a script made often lack the size. Without the image, any size will do for counting them.
    record.size = regions.iter().find_map(|region| region.size);
    if record.size.is_none() && !regions.is_empty() {
        record.size = Some(context.images.size_of(record).unwrap_or([100; 2]));
    }
    let (file, size) = (record.file, record.size.unwrap_or_default());
    let mut parts = Vec::new();
    for (index, region) in regions.iter().enumerate() {
        let part = region.part(size, record, context).map_err(|finding| finding.at(file, region.line));
        parts.extend(record.check(part, context.report).flatten().map(|part| (index, part)));
    }
    // A point or a polygon inside another region is part of that object. A nested box is an object of its own.
    let mut by_id = HashMap::new();
    regions.iter().enumerate().for_each(|(index, region)| by_id.extend(region.id.as_ref().map(|id| (id, index))));
    let group = |(index, part): (usize, Part)| {
        let parent = regions[index].parent.as_ref().and_then(|parent| by_id.get(parent)).copied();
        let group = match &part {
            Part::Point(_) => parent,
            Part::Object(object) => parent.filter(|_| object.outline.is_some()).or(Some(index)),
        };
        (group.map(|group| group.to_string()), part)
    };
    parts.into_iter().map(group).collect()
}

impl Region {
    fn of(result: &Value, line: usize) -> Self {
        let value = result.get("value").unwrap_or(result);
        let text = |key: &str| Id::deserialize(&result[key]).ok().map(|id| id.to_string());
        let side = |key: &str| Number::deserialize(&result[key]).ok().map(|side| side.0);
        let geometry = GEOMETRY_KEYS
            .into_iter()
            .filter_map(|key| Some((key, value.get(key).filter(|one| !one.is_null())?.clone())));
        let label_lists = value.as_object().into_iter().flatten().filter(|(key, _)| key.ends_with("labels"));
        let labels = label_lists.flat_map(|(_, list)| list.as_array()).flatten().flat_map(Id::deserialize);
        Self {
            line,
            target: text("to_name"),
            item: Whole::deserialize(&result["item_index"]).map_or(0, |item| item.0 as usize),
            id: text("id"),
            parent: text("parentID"),
            size: stated_size(side("original_width"), side("original_height")),
            geometry: geometry.collect(),
            labels: labels.map(|label| label.to_string()).collect(),
            is_rectangle: value.get("rectanglelabels").is_some(),
        }
    }

    fn is_drawn(&self) -> bool {
        self.geometry.as_object().is_some_and(|geometry| !geometry.is_empty())
    }

    /// `None` for a shape that is left out.
    fn part(&self, size: [u32; 2], record: &Record, context: &mut Context) -> Result<Option<Part>, Finding> {
        let (place, geometry) = (Place::at(self.line), &self.geometry);
        let mut warn = |finding| context.report.tally(place.mark(finding, record.file));
        let Some(name) = self.labels.first() else {
            warn(shape_without_class());
            return Ok(None);
        };
        if self.labels.iter().any(|other| other != name) {
            let message = "regions with several labels, of which the first is read";
            warn(Finding::warning(Code::ObjectConflict, message, "give each region one label"));
        }
        let [x_unit, y_unit] = size.map(|side| f64::from(side) / 100.0);
        let pair = |x: &str, y: &str| {
            Ok::<Point, Finding>([number(&geometry[x], x)? * x_unit, number(&geometry[y], y)? * y_unit])
        };
        let has = |key: &str| geometry.get(key).is_some();
        let degrees = if has("rotation") { number(&geometry["rotation"], "rotation")? } else { 0.0 };
        let object = if let Some(points) = geometry["points"].as_array() {
            let point =
                |point: &Value| Ok([number(&point[0], "points")? * x_unit, number(&point[1], "points")? * y_unit]);
            outlined(0, Outline::polygons(vec![points.iter().map(point).collect::<Result<_, Finding>>()?]))
        } else if has("radiusX") {
            outlined(0, ellipse(pair("x", "y")?, pair("radiusX", "radiusY")?, degrees))
        } else if has("height") || self.is_rectangle {
            Object::new(0, rectangle(pair("x", "y")?, pair("width", "height")?, degrees))
        } else if has("x") {
            let keypoint = Keypoint { at: pair("x", "y")?, visibility: 2.0 };
            return Ok(Some(Part::Point(NamedPoint { name: name.clone(), keypoint, place })));
        } else {
            warn(unread_shape(if has("rle") { "brush" } else { "unknown" }));
            return Ok(None);
        };
        Ok(Some(Part::Object(Object { class: context.catalogue.class(name, None)?, place, ..object })))
    }
}

fn number(value: &Value, name: &str) -> Result<f64, Finding> {
    let not_a_number = |_| malformed(format!("`{name}` is not a number"), "draw the region again");
    let Number(number) = Number::deserialize(value).map_err(not_a_number)?;
    checks::coordinates(&[number]).map(|()| number)
}

/// A rectangle turns about its first corner.
fn rectangle([x, y]: Point, [w, h]: [f64; 2], degrees: f64) -> Shape {
    let (sin, cos) = degrees.to_radians().sin_cos();
    let corners = [[0.0, 0.0], [w, 0.0], [w, h], [0.0, h]].map(|[u, v]| [x + u * cos - v * sin, y + u * sin + v * cos]);
    if degrees % 360.0 == 0.0 { Shape::Upright(Rect::around(&corners)) } else { Shape::Quad(corners) }
}
