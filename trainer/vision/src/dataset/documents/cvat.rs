//! CVAT's XML, for images and for video.

mod shapes;
mod tracks;

use super::groups::{self, NamedPoint, Part};
use super::xml::{self, Xml, children};
use super::{Context, Record, malformed, shape_without_class, stated_size, unread_shape};
use crate::dataset::{Object, Place};
use crate::geometry::Keypoint;
use plumbline_findings::Finding;
use roxmltree::Node;
use shapes::Drawing;
use std::collections::BTreeMap;
use std::path::Path;

/// A shape in one image or frame.
#[derive(Clone)]
struct Labelled<'n> {
    label: &'n str,
    group: Option<&'n str>,
    difficult: bool,
    place: Place,
    drawing: Drawing,
}

pub(super) fn parse<'a>(file: &'a Path, text: &str, context: &mut Context) -> Result<Vec<Record<'a>>, Finding> {
    let xml = Xml::parse(file, text, "annotations")?;
    declare_labels(&xml, context).map_err(|finding| finding.in_file(file))?;
    let mut records = Vec::new();
    for image in children(xml.root(), "image") {
        let unnamed = || xml.mark(malformed("the image has no `name`", "give its path"), image);
        let Some(name) = context.report.check_image(xml::text(image, "name").ok_or_else(unnamed), None) else {
            continue;
        };
        let mut record = record(file, xml.line(image), name, image.attribute("subset"));
        record.size = size_in(image);
        let mut shapes = Vec::new();
        for shape in image.children().filter(Node::is_element) {
            let shape = labelled(&xml, shape, shape, context);
            shapes.extend(record.check(shape, context.report).flatten());
        }
        add_shapes(shapes, &mut record, context);
        records.push(record);
    }
    records.extend(tracks::records(&xml, file, context));
    // A task's export names its subset once, and a project's names it on each image.
    let task =
        children(xml.root(), "meta").flat_map(|meta| meta.children()).find(|&node| xml::text(node, "subset").is_some());
    let has_subsets = records.iter().any(|record| record.subset.is_some());
    let subset = task.and_then(|task| xml::text(task, "subset")).or(has_subsets.then_some("default"));
    for record in records.iter_mut().filter(|record| record.subset.is_none()) {
        record.subset = subset.map(str::to_owned);
    }
    Ok(records)
}

fn meta<'n>(xml: &'n Xml) -> impl Iterator<Item = Node<'n, 'n>> {
    children(xml.root(), "meta").flat_map(|meta| meta.descendants())
}

/// Enters the classes and keypoints in the project's order. A label with a parent is a point of a skeleton.
fn declare_labels(xml: &Xml, context: &mut Context) -> Result<(), Finding> {
    let (mut classes, mut points) = (Vec::new(), BTreeMap::<&str, Vec<String>>::new());
    for label in meta(xml).filter(|&node| xml::is(node, "label")) {
        match (xml::text(label, "name"), xml::text(label, "parent")) {
            (Some(name), Some(parent)) => points.entry(parent).or_default().push(name.to_owned()),
            (Some(name), None) => classes.push(name),
            (None, _) => {}
        }
    }
    for (rank, name) in (0..).zip(classes) {
        let class = context.catalogue.class(name, Some(rank))?;
        if let Some(points) = points.get(name) {
            context.catalogue.slots(points)?;
        } else if name.strip_suffix("_box").is_some_and(|skeleton| points.contains_key(skeleton)) {
            context.catalogue.mark_as_box_label(class);
        }
    }
    Ok(())
}

fn record<'a>(file: &'a Path, line: usize, name: &str, subset: Option<&str>) -> Record<'a> {
    let mut record = Record::new(file, line, name.to_owned());
    if let Some(subset) = subset.map(str::trim).filter(|subset| !subset.is_empty()) {
        record.subset = Some(subset.to_owned());
        record.images.insert(0, format!("{subset}/{name}"));
    }
    record
}

fn size_in(node: Node) -> Option<[u32; 2]> {
    stated_size(xml::number(node, "width"), xml::number(node, "height"))
}

/// `owner` is the element that has the label: the shape itself, or its track. `None` for what is left out.
fn labelled<'n>(
    xml: &Xml,
    owner: Node<'n, 'n>,
    shape: Node,
    context: &mut Context,
) -> Result<Option<Labelled<'n>>, Finding> {
    let form = shape.tag_name().name();
    if form == "tag" {
        return Ok(None);
    }
    let Some(label) = xml::text(owner, "label") else {
        context.report.tally(xml.mark(shape_without_class(), shape));
        return Ok(None);
    };
    let Some(drawing) = Drawing::read(xml, shape, context.catalogue)? else {
        context.report.tally(xml.mark(unread_shape(form), shape));
        return Ok(None);
    };
    let is_difficult = |attribute: Node| {
        attribute.attribute("name") == Some("difficult") && attribute.text().is_some_and(crate::dataset::numbers::flag)
    };
    Ok(Some(Labelled {
        label,
        group: owner.attribute("group_id").filter(|&group| group != "0" && !group.is_empty()),
        difficult: children(shape, "attribute").any(is_difficult),
        place: Place::at(xml.line(shape)),
        drawing,
    }))
}

fn add_shapes(shapes: Vec<Labelled>, record: &mut Record, context: &mut Context) {
    let mut parts = Vec::new();
    for Labelled { label, group, difficult, place, drawing } in shapes {
        let group = group.map(str::to_owned);
        if let Drawing::Points(points, visibility) = &drawing {
            // One point is named by its label, and several by their order.
            for (index, &at) in points.iter().enumerate() {
                let name = if points.len() == 1 { label.to_owned() } else { format!("point_{index}") };
                let keypoint = Keypoint { at, visibility: *visibility };
                parts.push((group.clone(), Part::Point(NamedPoint { name, keypoint, place })));
            }
            continue;
        }
        let class = context.catalogue.class(label, None).map_err(|finding| place.mark(finding, record.file));
        let object = record.check(class, context.report).and_then(|class| drawing.object(class));
        parts.extend(object.map(|object| (group, Part::Object(Object { difficult, place, ..object }))));
    }
    groups::join(parts, record, context);
}
