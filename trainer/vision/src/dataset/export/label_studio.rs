//! Writing Label Studio's tasks, and the labelling configuration that they fit.

use super::{Origin, cut_to, file_name, is_pose, json_list, point_names, reach, save, save_xml};
use crate::dataset::{Dataset, Item, Kind, Object, Split};
use crate::geometry::{Point, Rect, RotatedBox, Shape};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use plumbline_findings::Finding;
use serde_json::{Value, json};
use std::path::Path;

/// The names of the tags in the configuration.
const IMAGE_TAG: &str = "image";
const OBJECT_TAG: &str = "label";
const POINT_TAG: &str = "keypoints";
const ESCAPED_IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
/// The size at which a point is shown, in per cent of the image's width.
const POINT_WIDTH: f64 = 0.5;

pub(super) fn write(split: &Split, dataset: &Dataset, origin: Origin, root: &Path) -> Result<(), Finding> {
    let task = |item: &Item| {
        let name = file_name(item);
        let address =
            format!("/data/local-files/?d={}/images/{}", split.name, utf8_percent_encode(&name, ESCAPED_IN_A_URL));
        let results = (0..).zip(&item.objects).flat_map(|(number, object)| results(object, number, item, dataset));
        let results = Vec::from_iter(results);
        match origin {
            Origin::Labels => json!({"data": {"image": address}, "annotations": [{"result": results}]}),
            Origin::Predictions => {
                json!({"data": {"image": address}, "predictions": [{"model_version": "plumbline", "result": results}]})
            }
        }
    };
    save(&root.join(&split.name).join("tasks.json"), &(json_list(split.items.iter().map(task)) + "\n"))?;
    write_configuration(dataset, root)
}

/// Label Studio refuses positions past the image's edge, and has no hidden points. Tells `lose` of each change, and
/// returns whether anything is left of the object.
pub(super) fn fit(object: &mut Object, frame: Rect, lose: &mut impl FnMut(&str)) -> bool {
    if object.keypoints.iter().any(|point| point.visibility == 1.0) {
        lose("hidden keypoints, which become visible ones in these objects");
    }
    // The corners of a rotated rectangle may lie outside, except the one that it turns about.
    let reach = reach(object);
    if matches!(object.shape, Shape::Quad(_)) || frame.holds(&reach) {
        return true;
    } else if !(Rect { x1: -0.5, y1: -0.5, x2: frame.x2 + 0.5, y2: frame.y2 + 0.5 }).holds(&reach) {
        lose("objects that cross the image's edge, which are cut there");
    }
    cut_to(object, frame)
}

/// The object's first region is the parent of its other polygons and of its points.
fn results(object: &Object, number: usize, item: &Item, dataset: &Dataset) -> Vec<Value> {
    let size = [item.width, item.height].map(f64::from);
    let per_cent = |point: Point| [0, 1].map(|axis| (1e8 * point[axis] / size[axis]).round() / 1e6 + 0.0);
    let class = dataset.classes[object.class].as_str();
    let mut regions = Vec::new();
    if let Some(outline) = &object.outline {
        for polygon in outline.simple_polygons() {
            let value = json!({"points": Vec::from_iter(polygon.into_iter().map(per_cent)), "closed": true});
            regions.push((OBJECT_TAG, "polygonlabels", class, value));
        }
    } else {
        let fits = |(corner, sides, _): &(Point, [f64; 2], f64)| {
            [per_cent(*corner), per_cent(*sides)].as_flattened().iter().all(|value| (0.0..=100.0).contains(value))
        };
        let choices = rectangles(object.shape);
        let (corner, sides, degrees) = choices.iter().copied().find(fits).unwrap_or(choices[0]);
        let ([x, y], [width, height]) = (per_cent(corner), per_cent(sides));
        let value = json!({"x": x, "y": y, "width": width, "height": height, "rotation": degrees});
        regions.push((OBJECT_TAG, "rectanglelabels", class, value));
    }
    for (point, name) in object.keypoints.iter().zip(point_names(dataset)).filter(|(point, _)| point.is_labelled()) {
        let [x, y] = per_cent(point.at);
        regions.push((POINT_TAG, "keypointlabels", name, json!({"x": x, "y": y, "width": POINT_WIDTH})));
    }
    let result = |(index, (tag, form, label, mut value)): (usize, (&str, &str, &str, Value))| {
        value[form] = json!([label]);
        let mut result = json!({
            "id": format!("r{number}_{index}"),
            "type": form,
            "from_name": tag,
            "to_name": IMAGE_TAG,
            "original_width": item.width,
            "original_height": item.height,
            "image_rotation": 0,
            "value": value,
        });
        if index > 0 {
            result["parentID"] = format!("r{number}_0").into();
        }
        result
    };
    regions.into_iter().enumerate().map(result).collect()
}

/// The ways to give a shape as a corner, two sides, and the degrees by which it is turned about that corner.
fn rectangles(shape: Shape) -> Vec<(Point, [f64; 2], f64)> {
    let turned = match shape {
        Shape::Upright(rect) => return vec![([rect.x1, rect.y1], [rect.width(), rect.height()], 0.0)],
        Shape::Quad(corners) => RotatedBox::fit(&corners),
    };
    let from_corner = |(quarters, corner): (u8, Point)| {
        let sides = if quarters % 2 == 0 { [turned.w, turned.h] } else { [turned.h, turned.w] };
        (corner, sides, (turned.angle.to_degrees() + 90.0 * f64::from(quarters)).rem_euclid(360.0))
    };
    (0..).zip(turned.corners()).map(from_corner).collect()
}

fn write_configuration(dataset: &Dataset, root: &Path) -> Result<(), Finding> {
    let control = if dataset.kind == Kind::Masks { "PolygonLabels" } else { "RectangleLabels" };
    let points = is_pose(dataset).then(|| ("KeyPointLabels", POINT_TAG, point_names(dataset)));
    save_xml(&root.join("label_config.xml"), |xml| {
        let view = xml.create_element("View").write_inner_content(|xml| {
            xml.create_element("Image").with_attributes([("name", IMAGE_TAG), ("value", "$image")]).write_empty()?;
            for (control, tag, labels) in [(control, OBJECT_TAG, &dataset.classes[..])].into_iter().chain(points) {
                let element = xml.create_element(control).with_attributes([("name", tag), ("toName", IMAGE_TAG)]);
                element.write_inner_content(|xml| {
                    for label in labels {
                        xml.create_element("Label").with_attribute(("value", label.as_str())).write_empty()?;
                    }
                    Ok(())
                })?;
            }
            Ok(())
        });
        view.map(drop)
    })
}
