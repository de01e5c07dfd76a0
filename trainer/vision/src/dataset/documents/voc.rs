//! Pascal VOC: an XML file for each image, with upright boxes or one of several rotated forms.

use super::catalogue::Catalogue;
use super::xml::{self, Xml, child, children};
use super::{Place, Sheet, malformed, stated_size, turned};
use crate::Code;
use crate::dataset::Object;
use crate::dataset::report::Report;
use crate::geometry::{Outline, Point, Rect, RotatedBox, Shape};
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

pub(super) fn parse<'a>(
    file: &'a Path,
    text: &str,
    catalogue: &mut Catalogue,
    report: &mut Report,
) -> Result<Vec<Sheet<'a>>, Finding> {
    let xml = Xml::parse(file, text, "annotation")?;
    // Files get renamed in pairs, so the file's own name counts for more than the one inside it.
    let stem = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut sheet = Sheet::new(file, xml.line(xml.root()), stem);
    if let Some(written) = xml::text(xml.root(), "filename") {
        let agrees = Path::new(written).file_stem() == file.file_stem();
        sheet.images.insert(usize::from(!agrees), written.to_owned());
    }
    sheet.size =
        child(xml.root(), "size").and_then(|size| stated_size(xml::number(size, "width"), xml::number(size, "height")));
    let lists = [xml.root()].into_iter().chain(children(xml.root(), "objects"));
    for node in lists.flat_map(|list| children(list, "object")).filter(|&node| !xml::flag(node, "deleted")) {
        let place = Place { line: xml.line(node), id: None };
        sheet.objects.extend(report.check(object(&xml, node, catalogue)).map(|object| (place, object)));
    }
    Ok(vec![sheet])
}

fn object(xml: &Xml, node: Node, catalogue: &mut Catalogue) -> Result<Object, Finding> {
    let here = |finding| xml.mark(finding, node);
    let name = xml::text(node, "name").ok_or_else(|| here(malformed("the object has no `name`", "give its class")))?;
    let outline = child(node, "polygon").map(|polygon| vertices(xml, polygon)).transpose()?;
    let outline = outline.map(|points| Outline::polygons(vec![points])).filter(|outline| outline.envelope().is_some());
    let shape = match ["robndbox", "rotated_bndbox", "bndbox"].into_iter().find_map(|name| child(node, name)) {
        Some(bounds) => shape(xml, bounds, node)?,
        None => Shape::Upright(outline.as_ref().and_then(Outline::envelope).ok_or_else(|| {
            here(malformed("the object has no `bndbox`, `robndbox`, `rotated_bndbox` or `polygon`", "give it a box"))
        })?),
    };
    let object = Object::new(catalogue.class(name, None).map_err(here)?, shape);
    Ok(Object { difficult: xml::flag(node, "difficult"), outline: outline.map(Arc::new), ..object })
}

fn shape(xml: &Xml, bounds: Node, object: Node) -> Result<Shape, Finding> {
    let has = |name| child(bounds, name).is_some();
    if let Some(names) = CORNERS.into_iter().find(|names| has(names[0]) && has(names[7])) {
        let values = xml.numbers(bounds, names)?;
        return Ok(Shape::Quad(std::array::from_fn(|corner| [values[2 * corner], values[2 * corner + 1]])));
    }
    let [cx, cy, w, h, angle] = if xml::is(bounds, "robndbox") {
        xml.numbers(bounds, ["cx", "cy", "w", "h", "angle"])?
    } else if xml::is(bounds, "rotated_bndbox") {
        let names = ["rotated_bbox_cx", "rotated_bbox_cy", "rotated_bbox_w", "rotated_bbox_h", "rotated_bbox_theta"];
        let [cx, cy, w, h, degrees] = xml.numbers(bounds, names)?;
        [cx, cy, w, h, (degrees % 360.0).to_radians()]
    } else {
        let [x1, y1, x2, y2] = xml.numbers(bounds, ["xmin", "ymin", "xmax", "ymax"])?;
        // CVAT writes a rotated box as the box before turning, and the angle.
        let mut attributes = children(object, "attributes").flat_map(|list| children(list, "attribute"));
        let rotation = attributes.find(|&attribute| xml::text(attribute, "name") == Some("rotation"));
        let degrees = rotation.and_then(|rotation| xml::number(rotation, "value"));
        return Ok(turned(Rect::around(&[[x1, y1], [x2, y2]]), degrees.unwrap_or(0.0)));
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
    let value = |name: String| xml::coordinate(values.get(&name).map_or("", String::as_str), &name);
    let points =
        (1..=values.len().div_ceil(2)).map(|point| Ok([value(format!("x{point}"))?, value(format!("y{point}"))?]));
    points.collect::<Result<_, _>>().map_err(|finding| xml.mark(finding, polygon))
}
