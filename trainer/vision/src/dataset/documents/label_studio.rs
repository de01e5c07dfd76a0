//! Label Studio's JSON and JSON-MIN exports: a list of tasks, with regions in per cent of the image.

use super::catalogue::Catalogue;
use super::json::{Json, Number};
use super::{Place, Sheet, ellipse, left_out, malformed, outlined, stated_size};
use crate::Code;
use crate::dataset::report::Report;
use crate::dataset::{Object, vet};
use crate::geometry::{Outline, Point, Rect, Shape};
use crate::image;
use plumbline_findings::Finding;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

/// The members of an object, unparsed, so that each knows its line.
type Members<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Deserialize)]
struct Annotation<'a> {
    #[serde(borrow)]
    result: Vec<&'a RawValue>,
    was_cancelled: Option<bool>,
    ground_truth: Option<bool>,
    updated_at: Option<String>,
}

pub(super) fn parse<'a>(
    file: &'a Path,
    text: &str,
    catalogue: &mut Catalogue,
    report: &mut Report,
) -> Result<Vec<Sheet<'a>>, Finding> {
    let json = Json::new(file, text);
    let tasks: Vec<&RawValue> = if text.trim_start().starts_with('[') { json.whole()? } else { vec![json.whole()?] };
    let mut sheets = Vec::new();
    for task in tasks {
        let sheet = sheet(file, &json, task, catalogue, report);
        sheets.extend(report.check(sheet).flatten());
    }
    Ok(sheets)
}

/// `None` for a task that nobody has labelled, which is no background.
fn sheet<'a, 't>(
    file: &'a Path,
    json: &Json<'t>,
    task: &'t RawValue,
    catalogue: &mut Catalogue,
    report: &mut Report,
) -> Result<Option<Sheet<'a>>, Finding> {
    let line = json.line(task);
    let members: Members = json.entry(task, "task")?;
    let data = members.get("data").map(|data| json.entry::<Members>(data, "task's data")).transpose()?;
    let written = image_in(data.as_ref().unwrap_or(&members));
    let written = written.ok_or_else(|| malformed("the task names no image", "give its `image`").at(file, line))?;
    let entries = match members.get("annotations").or(members.get("completions")) {
        Some(annotations) => {
            let mut annotations: Vec<Annotation> = json.entry(annotations, "annotations")?;
            annotations.retain(|annotation| annotation.was_cancelled != Some(true));
            if annotations.len() > 1 {
                let message = "tasks with several annotations, of which the ground truth or else the latest is read";
                report.tally(Finding::note(Code::LabelChoice, message, "").at(file, line));
            }
            let best =
                annotations.into_iter().max_by_key(|one| (one.ground_truth == Some(true), one.updated_at.clone()));
            best.map(|annotation| annotation.result)
        }
        // JSON-MIN has a list of regions under the name of each control.
        None if data.is_none() => {
            let lists = members.values().filter(|list| list.get().contains("\"original_width\""));
            let regions: Vec<Vec<&RawValue>> =
                lists.map(|list| json.entry(list, "regions")).collect::<Result<_, _>>()?;
            (!regions.is_empty() || members.contains_key("annotation_id")).then(|| regions.concat())
        }
        None => None,
    };
    let Some(entries) = entries else {
        let message = "tasks that were skipped or not labelled, left out";
        report.tally(
            Finding::warning(Code::LabelMissing, message, "submit an empty annotation for a background").at(file, line),
        );
        return Ok(None);
    };
    let mut sheet = Sheet { images: spellings(&written), relative: true, ..Sheet::new(file, line, written) };
    let mut regions = Vec::new();
    for entry in entries {
        regions.extend(report.check(json.entry::<Value>(entry, "region")).map(|region| (json.line(entry), region)));
    }
    // A shape and its labels can be two results with one id, of which the second repeats the shape.
    let named: HashSet<&Value> =
        regions.iter().filter(|(_, one)| label(one).is_some()).map(|(_, one)| &one["id"]).collect();
    for (line, region) in &regions {
        let here = |finding: Finding| finding.at(file, *line);
        if region.get("original_width").is_none() && label(region).is_none() {
            continue;
        }
        let Some(name) = label(region) else {
            if region["id"].is_null() || !named.contains(&region["id"]) {
                report.tally(here(left_out(None)));
            }
            continue;
        };
        let object = catalogue.class(name, None).and_then(|class| object(region, class, &mut sheet.size));
        match report.check(object.map_err(here)) {
            Some(Some(object)) => sheet.objects.push((Place { line: *line, id: None }, object)),
            Some(None) => {
                report.tally(here(left_out(Some(if value(region)["rle"].is_null() { "point" } else { "brush" }))))
            }
            None => {}
        }
    }
    Ok(Some(sheet))
}

fn image_in(data: &Members) -> Option<String> {
    let text = |raw: &&RawValue| serde_json::from_str::<String>(raw.get()).ok();
    let is_image = |text: &String| spellings(text).iter().any(|path| image::is_named_as_image(path.as_ref()));
    data.get("image").and_then(text).or_else(|| data.values().filter_map(text).find(is_image))
}

/// The paths that an address may stand for. An upload's name has eight hexadecimal digits put before it.
fn spellings(address: &str) -> Vec<String> {
    let path = match address.split_once('?') {
        Some((path, query)) => query.strip_prefix("d=").unwrap_or(path),
        None => address,
    };
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned();
    let name = decoded.rsplit('/').next().unwrap_or_default();
    let is_prefix = |prefix: &str| prefix.len() == 8 && prefix.bytes().all(|digit| digit.is_ascii_hexdigit());
    let original = name.split_once('-').filter(|(prefix, _)| is_prefix(prefix)).map(|(_, name)| name.to_owned());
    [Some(decoded), original].into_iter().flatten().collect()
}

fn value(region: &Value) -> &Value {
    region.get("value").unwrap_or(region)
}

fn label(region: &Value) -> Option<&str> {
    value(region)
        .as_object()?
        .iter()
        .filter(|(key, _)| key.ends_with("labels"))
        .find_map(|(_, names)| names[0].as_str())
}

/// `None` for a shape that is not read. `size` is that of the sheet, in whose pixels the object is given.
fn object(region: &Value, class: usize, size: &mut Option<[u32; 2]>) -> Result<Option<Object>, Finding> {
    let number = |value: &Value, name: &str| {
        let number =
            Number::deserialize(value).map_err(|_| malformed(format!("`{name}` is no number"), "export it again"));
        number.and_then(|Number(number)| vet::coordinates(&[number]).map(|()| number))
    };
    let own = ["original_width", "original_height"].map(|name| number(&region[name], name).ok());
    *size = size.or(stated_size(own[0], own[1]));
    let unsized_region = || malformed("the region has no `original_width` and `original_height`", "export it again");
    let [width, height] = size.ok_or_else(unsized_region)?.map(|side| f64::from(side) / 100.0);
    let value = value(region);
    let pair = |x: &str, y: &str| Ok::<Point, Finding>([number(&value[x], x)? * width, number(&value[y], y)? * height]);
    let degrees = if value["rotation"].is_null() { 0.0 } else { number(&value["rotation"], "rotation")? };
    if let Some(points) = value["points"].as_array() {
        let point = |point: &Value| Ok([number(&point[0], "points")? * width, number(&point[1], "points")? * height]);
        let points = points.iter().map(point).collect::<Result<_, Finding>>()?;
        return Ok(Some(outlined(class, Outline::polygons(vec![points]))));
    } else if !value["radiusX"].is_null() {
        return Ok(Some(outlined(class, ellipse(pair("x", "y")?, pair("radiusX", "radiusY")?, degrees))));
    } else if value["height"].is_null() && value["rectanglelabels"].is_null() {
        return Ok(None);
    }
    // A rectangle turns about its first corner.
    let ([x, y], [w, h], (sin, cos)) = (pair("x", "y")?, pair("width", "height")?, degrees.to_radians().sin_cos());
    let corners = [[0.0, 0.0], [w, 0.0], [w, h], [0.0, h]].map(|[u, v]| [x + u * cos - v * sin, y + u * sin + v * cos]);
    let shape = if degrees % 360.0 == 0.0 { Shape::Upright(Rect::around(&corners)) } else { Shape::Quad(corners) };
    Ok(Some(Object::new(class, shape)))
}
