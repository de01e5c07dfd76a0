//! Pascal VOC: an XML file for each image, with upright boxes or one of several rotated forms.

use super::xml::{self, Xml, child, children};
use super::{Context, Record, shape_without_class, stated_size, turned};
use crate::Code;
use crate::dataset::{Object, Place, numbers};
use crate::geometry::{Outline, Point, RotatedBox, Shape};
use plumbline_findings::Finding;
use roxmltree::Node;
use std::collections::HashMap;
use std::f64::consts::TAU;
use std::path::Path;
use std::sync::Arc;

/// What the corners of a rotated box are called: by SSDD, by converters for DOTA, and by DIOR-R.
const CORNERS: [[&str; 8]; 3] = [
    ["x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"],
    ["x0", "y0", "x1", "y1", "x2", "y2", "x3", "y3"],
    [
        "x_left_top",
        "y_left_top",
        "x_right_top",
        "y_right_top",
        "x_right_bottom",
        "y_right_bottom",
        "x_left_bottom",
        "y_left_bottom",
    ],
];

pub(super) fn parse<'a>(file: &'a Path, text: &str, context: &mut Context) -> Result<Vec<Record<'a>>, Finding> {
    let xml = Xml::parse(file, text, "annotation")?;
    let mut record = Record::of_own_file(file, xml.line(xml.root()), xml::text(xml.root(), "filename"));
    record.size =
        child(xml.root(), "size").and_then(|size| stated_size(xml::number(size, "width"), xml::number(size, "height")));
    let lists = [xml.root()].into_iter().chain(children(xml.root(), "objects"));
    for node in lists.flat_map(|list| children(list, "object")).filter(|&node| !xml::flag(node, "deleted")) {
        let object = object(&xml, node, &mut record, context);
        let object = record.check(object, context.report).flatten();
        record.objects.extend(object);
    }
    Ok(vec![record])
}

/// `None` for an object that is left out.
fn object(xml: &Xml, node: Node, record: &mut Record, context: &mut Context) -> Result<Option<Object>, Finding> {
    let here = |finding| xml.mark(finding, node);
    let Some(name) = xml::text(node, "name") else {
        context.report.tally(here(shape_without_class()));
        return Ok(None);
    };
    let points = child(node, "polygon").map(|polygon| vertices(xml, polygon)).transpose()?.unwrap_or_default();
    let corners = <[Point; 4]>::try_from(&points[..]).ok();
    let outline = Some(Outline::polygons(vec![points])).filter(|outline| outline.envelope().is_some());
    let bounds = ["robndbox", "rotated_bndbox", "bndbox"].into_iter().find_map(|name| child(node, name));
    let shape = match (bounds, corners, outline.as_ref().and_then(Outline::envelope)) {
        (Some(bounds), ..) => shape(xml, bounds, node, record, context)?,
        // Aerial data sets such as DroneVehicle write a rotated box as a polygon of four points.
        (None, Some(corners), _) => Shape::Quad(corners),
        (None, None, Some(envelope)) => Shape::Upright(envelope),
        (None, None, None) => {
            let message = "objects with no `bndbox`, `robndbox`, `rotated_bndbox` or `polygon`, left out";
            context.report.tally(here(Finding::warning(Code::ObjectUnread, message, "give each a box")));
            return Ok(None);
        }
    };
    Ok(Some(Object {
        difficult: xml::flag(node, "difficult"),
        outline: outline.map(Arc::new),
        place: Place::at(xml.line(node)),
        ..Object::new(context.catalogue.class(name, None).map_err(here)?, shape)
    }))
}

/// RSDD-SAR uses roLabelImg's elements, but writes `h` first, for the side that points along the angle.
fn is_rsdd(xml: &Xml, bounds: Node) -> bool {
    let first_side = bounds.children().find(|&side| xml::is(side, "h") || xml::is(side, "w"));
    let sources =
        [xml::text(xml.root(), "folder"), child(xml.root(), "source").and_then(|source| xml::text(source, "database"))];
    first_side.is_some_and(|side| xml::is(side, "h"))
        && sources.iter().flatten().any(|name| name.to_uppercase().contains("RSDD"))
}

fn shape(xml: &Xml, bounds: Node, object: Node, record: &mut Record, context: &mut Context) -> Result<Shape, Finding> {
    let has = |name| child(bounds, name).is_some();
    if let Some(names) = CORNERS.into_iter().find(|names| has(names[0]) && has(names[7])) {
        let values = xml.numbers(bounds, names)?;
        return Ok(Shape::Quad(std::array::from_fn(|corner| [values[2 * corner], values[2 * corner + 1]])));
    }
    let [cx, cy, w, h, angle] = if xml::is(bounds, "robndbox") && is_rsdd(xml, bounds) {
        let message = "rotated boxes that are read as RSDD-SAR's, with `h` as the side along the angle";
        let help = "look at the contact sheet of `check`; if the boxes lie across the objects, write `w` before `h`";
        context.report.tally(xml.mark(Finding::warning(Code::LabelUnits, message, help), bounds));
        xml.numbers(bounds, ["cx", "cy", "h", "w", "angle"])?
    } else if xml::is(bounds, "robndbox") {
        xml.numbers(bounds, ["cx", "cy", "w", "h", "angle"])?
    } else if xml::is(bounds, "rotated_bndbox") {
        let names = ["rotated_bbox_cx", "rotated_bbox_cy", "rotated_bbox_w", "rotated_bbox_h", "rotated_bbox_theta"];
        let [cx, cy, w, h, degrees] = xml.numbers(bounds, names)?;
        [cx, cy, w, h, (degrees % 360.0).to_radians()]
    } else {
        let rect = record.rect(xml.numbers(bounds, ["xmin", "ymin", "xmax", "ymax"])?);
        // CVAT writes a rotated box as the box before turning, and the angle.
        let mut attributes = children(object, "attributes").flat_map(|list| children(list, "attribute"));
        let rotation = attributes.find(|&attribute| xml::text(attribute, "name") == Some("rotation"));
        let degrees = rotation.and_then(|rotation| xml::number(rotation, "value"));
        return Ok(turned(rect, degrees.unwrap_or(0.0)));
    };
    if angle.abs() > TAU + 0.01 {
        let message = format!("an `angle` of {angle} is more than a full turn, and looks like degrees");
        return Err(xml.mark(Finding::error(Code::LabelUnits, message, "write radians, clockwise on screen"), bounds));
    }
    Ok(Shape::Quad(RotatedBox { cx, cy, w, h, angle }.corners()))
}

/// From `x1`, `y1`, `x2` and so on, or from `pt` elements with an `x` and a `y`.
fn vertices(xml: &Xml, polygon: Node) -> Result<Vec<Point>, Finding> {
    if child(polygon, "pt").is_some() {
        return children(polygon, "pt").map(|point| xml.numbers(point, ["x", "y"])).collect();
    }
    let named =
        |node: Node<'_, '_>| (node.tag_name().name().to_lowercase(), node.text().unwrap_or_default().to_owned());
    let values: HashMap<String, String> = polygon.children().filter(Node::is_element).map(named).collect();
    let value = |name: String| numbers::coordinate(values.get(&name).map_or("", String::as_str), &name);
    let points =
        (1..=values.len().div_ceil(2)).map(|point| Ok([value(format!("x{point}"))?, value(format!("y{point}"))?]));
    points.collect::<Result<_, _>>().map_err(|finding| xml.mark(finding, polygon))
}
