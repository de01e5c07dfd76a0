//! Writing LabelMe's JSON, which X-AnyLabeling reads too.

use super::{file_name, is_pose, point_names, rounded, save};
use crate::dataset::{Dataset, Object, Split};
use crate::geometry::{Point, Shape};
use plumbline_findings::Finding;
use serde_json::{Value, json};

/// The release of LabelMe whose format this is.
const VERSION: &str = "5.5.0";

pub(super) fn write(split: &Split, dataset: &Dataset) -> Result<(), Finding> {
    for item in &split.items {
        let shapes = (1..).zip(&item.objects).flat_map(|(group, object)| shapes(object, group, dataset));
        let file = json!({
            "version": VERSION,
            "flags": {},
            "shapes": Vec::from_iter(shapes),
            "imagePath": file_name(item),
            "imageData": null,
            "imageHeight": item.height,
            "imageWidth": item.width,
        });
        save(&item.image.with_extension("json"), &format!("{file:#}\n"))?;
    }
    Ok(())
}

/// An object of several shapes gives them all the id `group`.
fn shapes(object: &Object, group: usize, dataset: &Dataset) -> Vec<Value> {
    let shape = |label: &str, form: &str, points: &[Point], difficult: bool| {
        let points = Vec::from_iter(points.iter().map(|point| point.map(rounded)));
        json!({"label": label, "points": points, "group_id": null, "shape_type": form, "flags": {}, "difficult": difficult})
    };
    let part = |form: &str, points: &[Point]| shape(&dataset.classes[object.class], form, points, object.difficult);
    let mut shapes = match (&object.outline, object.shape) {
        (Some(outline), _) => Vec::from_iter(outline.simple_polygons().iter().map(|points| part("polygon", points))),
        (None, Shape::Upright(rect)) => vec![part("rectangle", &[[rect.x1, rect.y1], [rect.x2, rect.y2]])],
        // Every release of both tools can show a polygon, but their types for a rotated box differ.
        (None, Shape::Quad(corners)) => {
            let mut polygon = part("polygon", &corners);
            polygon["flags"]["oriented"] = true.into();
            vec![polygon]
        }
    };
    for (point, name) in object.keypoints.iter().zip(point_names(dataset)).filter(|(point, _)| point.is_labelled()) {
        shapes.push(shape(name, "point", &[point.at], point.visibility < 2.0));
    }
    if shapes.len() > 1 || is_pose(dataset) {
        shapes.iter_mut().for_each(|shape| shape["group_id"] = group.into());
    }
    shapes
}
