//! Writing "CVAT for images 1.1".

use super::{Origin, Xml, file_name, is_pose, point_names, rounded, save_xml};
use crate::dataset::{Dataset, Item, Object, Split};
use crate::geometry::{Mask, Outline, Point, Rect, RotatedBox, Shape};
use plumbline_findings::Finding;
use quick_xml::events::{BytesDecl, BytesText, Event};
use std::io;
use std::path::Path;

type Attributes = Vec<(&'static str, String)>;

pub(super) fn write(split: &Split, dataset: &Dataset, origin: Origin, root: &Path) -> Result<(), Finding> {
    let has_difficult = split.items.iter().flat_map(|item| &item.objects).any(|object| object.difficult);
    save_xml(&root.join(&split.name).join("annotations.xml"), |xml| {
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("utf-8"), None)))?;
        nest(xml, &["annotations"], &[], &mut |xml| {
            texts(xml, &[("version", "1.1")])?;
            nest(xml, &["meta", "task", "labels"], &[], &mut |xml| labels(xml, dataset, has_difficult))?;
            for (id, item) in split.items.iter().enumerate() {
                let size = [("width", item.width.to_string()), ("height", item.height.to_string())];
                let attributes = [[("id", id.to_string()), ("name", file_name(item))], size].concat();
                nest(xml, &["image"], &attributes, &mut |xml| {
                    (1..)
                        .zip(&item.objects)
                        .try_for_each(|(group, object)| shapes(xml, object, group, item, dataset, origin))
                })?;
            }
            Ok(())
        })
    })
}

/// Writes elements inside one another. The innermost has the attributes and the content.
fn nest(
    xml: &mut Xml,
    names: &[&str],
    attributes: &[(&str, String)],
    content: &mut dyn FnMut(&mut Xml) -> io::Result<()>,
) -> io::Result<()> {
    let Some((name, inner)) = names.split_first() else { return content(xml) };
    let own = attributes.iter().filter(|_| inner.is_empty()).map(|(key, value)| (*key, value.as_str()));
    xml.create_element(*name).with_attributes(own).write_inner_content(|xml| nest(xml, inner, attributes, content))?;
    Ok(())
}

fn texts(xml: &mut Xml, elements: &[(&str, &str)]) -> io::Result<()> {
    elements
        .iter()
        .try_for_each(|(name, text)| xml.create_element(*name).write_text_content(BytesText::new(text)).map(drop))
}

/// A label is for one type of shape, so the box around a skeleton needs one of its own.
fn box_label(class: &str) -> String {
    format!("{class}_box")
}

fn labels(xml: &mut Xml, dataset: &Dataset, has_difficult: bool) -> io::Result<()> {
    let flag = [
        ("name", "difficult"),
        ("mutable", "False"),
        ("input_type", "checkbox"),
        ("default_value", "false"),
        ("values", "false"),
    ];
    let mut label = |fields: &[(&str, &str)], has_flag: bool| {
        nest(xml, &["label"], &[], &mut |xml| {
            texts(xml, fields)?;
            if has_flag { nest(xml, &["attributes", "attribute"], &[], &mut |xml| texts(xml, &flag)) } else { Ok(()) }
        })
    };
    for class in &dataset.classes {
        label(
            &[("name", class), ("type", if is_pose(dataset) { "skeleton" } else { "any" })],
            has_difficult && !is_pose(dataset),
        )?;
        for point in point_names(dataset) {
            label(&[("name", point), ("type", "points"), ("parent", class)], false)?;
        }
    }
    for class in dataset.classes.iter().filter(|_| is_pose(dataset)) {
        label(&[("name", &box_label(class)), ("type", "rectangle")], has_difficult)?;
    }
    Ok(())
}

/// An object of several shapes gives them all the id `group`.
fn shapes(
    xml: &mut Xml,
    object: &Object,
    group: usize,
    item: &Item,
    dataset: &Dataset,
    origin: Origin,
) -> io::Result<()> {
    let class = &dataset.classes[object.class];
    let drawn = match (&object.outline, object.shape) {
        (Some(outline), _)
            if outline.has_holes()
                && let Some(mask) = mask(outline, item) =>
        {
            vec![("mask", mask)]
        }
        (Some(outline), _) => Vec::from_iter(
            outline.simple_polygons().iter().map(|polygon| ("polygon", vec![("points", points(polygon))])),
        ),
        (None, shape) => vec![("box", edges(shape))],
    };
    let source = if origin == Origin::Predictions { "auto" } else { "manual" };
    let group = (drawn.len() > 1 || is_pose(dataset)).then(|| ("group_id", group.to_string()));
    let common = |label: String| {
        let fixed = [("label", label), ("source", source.into()), ("occluded", "0".into()), ("z_order", "0".into())];
        Vec::from_iter(fixed.into_iter().chain(group.clone()))
    };
    for (form, geometry) in drawn {
        let label = if is_pose(dataset) { box_label(class) } else { class.clone() };
        nest(xml, &[form], &[common(label), geometry].concat(), &mut |xml| {
            if object.difficult {
                xml.create_element("attribute")
                    .with_attribute(("name", "difficult"))
                    .write_text_content(BytesText::new("true"))?;
            }
            Ok(())
        })?;
    }
    if !is_pose(dataset) {
        return Ok(());
    }
    nest(xml, &["skeleton"], &common(class.clone()), &mut |xml| {
        for (index, name) in point_names(dataset).iter().enumerate() {
            let point = object.keypoints.get(index).copied().unwrap_or_default();
            let [outside, occluded] =
                [!point.is_labelled(), point.visibility == 1.0].map(|flag| if flag { "1" } else { "0" });
            let position = points(&[point.at]);
            let attributes =
                [("label", name.as_str()), ("outside", outside), ("occluded", occluded), ("points", &position)];
            xml.create_element("points").with_attributes(attributes).write_empty()?;
        }
        Ok(())
    })
}

fn points(points: &[Point]) -> String {
    Vec::from_iter(points.iter().map(|&[x, y]| format!("{},{}", rounded(x), rounded(y)))).join(";")
}

/// A rotated box is written as the box before it is turned about its centre, and the angle.
fn edges(shape: Shape) -> Attributes {
    let (rect, degrees) = match shape {
        Shape::Upright(rect) => (rect, None),
        Shape::Quad(corners) => {
            let turned = RotatedBox::fit(&corners);
            (
                Rect::around(&RotatedBox { angle: 0.0, ..turned }.corners()),
                Some(turned.angle.to_degrees().rem_euclid(360.0)),
            )
        }
    };
    let values = [("xtl", rect.x1), ("ytl", rect.y1), ("xbr", rect.x2), ("ybr", rect.y2)];
    let values = values.into_iter().chain(degrees.map(|degrees| ("rotation", degrees)));
    values.map(|(name, value)| (name, rounded(value).to_string())).collect()
}

/// The runs go along the rows of the mask's own box. `None` if no pixel of the image is inside.
fn mask(outline: &Outline, item: &Item) -> Option<Attributes> {
    let around = outline.envelope()?.clamped_to(&Rect::of_size(item.width, item.height));
    let [left, top] = [around.x1, around.y1].map(f64::floor);
    let [width, height] = [around.x2.ceil() - left, around.y2.ceil() - top].map(|side| side as u32);
    let transposed = Mask::of_outline(&outline.map(|[x, y]| [y - top, x - left]), height, width);
    let lengths = Vec::from_iter(transposed.lengths().iter().map(i64::to_string)).join(", ");
    let place = [("left", left), ("top", top), ("width", width.into()), ("height", height.into())];
    (transposed.area() > 0)
        .then(|| [("rle", lengths)].into_iter().chain(place.map(|(name, value)| (name, value.to_string()))).collect())
}
