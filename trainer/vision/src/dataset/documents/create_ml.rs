//! CreateML's JSON: a list of images, each with boxes given by their centre and size in pixels.

use super::json::{Id, Json, Number};
use super::{Context, Record};
use crate::dataset::box_order::BoxOrder;
use crate::dataset::{Object, Place, checks};
use crate::geometry::Shape;
use plumbline_findings::Finding;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::path::Path;

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(alias = "imagefilename")]
    image: String,
    #[serde(borrow, alias = "annotation")]
    annotations: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Annotation {
    label: Id,
    coordinates: Coordinates,
}

#[derive(Deserialize)]
struct Coordinates {
    x: Number,
    y: Number,
    width: Number,
    height: Number,
}

pub(super) fn parse<'a>(file: &'a Path, text: &str, context: &mut Context) -> Result<Vec<Record<'a>>, Finding> {
    let json = Json::new(file, text);
    let mut records = Vec::new();
    for raw in json.whole::<Vec<&RawValue>>()? {
        let Some(entry) = context.report.check_image(json.entry::<Entry>(raw, "image"), None) else { continue };
        let mut record = Record::new(file, json.line(raw), entry.image);
        for raw in entry.annotations {
            let place = Place::at(json.line(raw));
            let object = json.entry::<Annotation>(raw, "annotation").and_then(|annotation| {
                object(&annotation, place, context).map_err(|finding| place.mark(finding, file))
            });
            let object = record.check(object, context.report);
            record.objects.extend(object);
        }
        records.push(record);
    }
    Ok(records)
}

fn object(annotation: &Annotation, place: Place, context: &mut Context) -> Result<Object, Finding> {
    let Coordinates { x, y, width, height } = annotation.coordinates;
    let values = [x.0, y.0, width.0, height.0];
    checks::coordinates(&values)?;
    let class = context.catalogue.class(&annotation.label.to_string(), None)?;
    Ok(Object { place, ..Object::new(class, Shape::Upright(BoxOrder::Centre.ordered_rect(values))) })
}
