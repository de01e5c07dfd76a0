//! CVAT's XML, for images and for video.

use super::catalogue::Catalogue;
use super::xml::{self, Xml, children};
use super::{Place, Sheet, ellipse, left_out, malformed, outlined, stated_size, turned};
use crate::dataset::report::Report;
use crate::dataset::{Object, split_name, vet};
use crate::geometry::{Keypoint, Mask, Outline, Point, Rect, Shape};
use plumbline_findings::Finding;
use roxmltree::Node;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

struct Reader<'a, 'r> {
    xml: &'r Xml<'r>,
    file: &'a Path,
    catalogue: &'r mut Catalogue,
    report: &'r mut Report,
}

pub(super) fn parse<'a>(
    file: &'a Path,
    text: &str,
    catalogue: &mut Catalogue,
    report: &mut Report,
) -> Result<Vec<Sheet<'a>>, Finding> {
    let xml = Xml::parse(file, text, "annotations")?;
    let meta = || children(xml.root(), "meta").flat_map(|meta| meta.descendants());
    // A label with a parent is a point of a skeleton.
    let labels = meta().filter(|&node| xml::is(node, "label") && xml::text(node, "parent").is_none());
    for (rank, name) in (0..).zip(labels.filter_map(|label| xml::text(label, "name"))) {
        catalogue.class(name, Some(rank)).map_err(|finding| finding.in_file(file))?;
    }
    let mut reader = Reader { xml: &xml, file, catalogue, report };
    let mut sheets = Vec::new();
    for image in children(xml.root(), "image") {
        let unnamed = || xml.mark(malformed("the image has no `name`", "give its path"), image);
        let Some(name) = reader.report.check(xml::text(image, "name").ok_or_else(unnamed)) else { continue };
        let shapes = image.children().filter(Node::is_element).map(|shape| (shape, shape));
        sheets.push(reader.sheet(name, image, Some(image), shapes));
    }
    // A video's tracks have a shape for each frame, and its frames are exported under their numbers.
    let mut frames: BTreeMap<_, Vec<(Node, Node)>> = BTreeMap::new();
    for track in children(xml.root(), "track") {
        for shape in track.children().filter(|&shape| shape.is_element() && !xml::flag(shape, "outside")) {
            let Some([frame]) = reader.report.check(xml.numbers(shape, ["frame"])) else { continue };
            frames.entry((track.attribute("subset"), frame as u64)).or_default().push((track, shape));
        }
    }
    let size = meta().find(|&node| xml::is(node, "original_size"));
    for ((_, frame), shapes) in frames {
        sheets.push(reader.sheet(&format!("frame_{frame:06}"), shapes[0].0, size, shapes.into_iter()));
    }
    Ok(sheets)
}

impl<'a> Reader<'a, '_> {
    /// Each shape comes after the element that has its label: itself, or its track.
    fn sheet<'n>(
        &mut self,
        name: &str,
        holder: Node,
        size: Option<Node>,
        shapes: impl Iterator<Item = (Node<'n, 'n>, Node<'n, 'n>)>,
    ) -> Sheet<'a> {
        let mut sheet = Sheet::new(self.file, self.xml.line(holder), name.to_owned());
        sheet.size = size.and_then(|size| stated_size(xml::number(size, "width"), xml::number(size, "height")));
        if let Some(subset) = holder.attribute("subset") {
            sheet.split = split_name(subset);
            sheet.images.insert(0, format!("{subset}/{name}"));
        }
        // The outlines of one class in one group are parts of one object.
        let mut groups: HashMap<(&str, usize), (Place, Vec<Outline>)> = HashMap::new();
        let mut order = Vec::new();
        for (owner, shape) in shapes {
            let place = Place { line: self.xml.line(shape), id: None };
            let object = self.object(owner, shape);
            let Some(object) = self.report.check(object).flatten() else { continue };
            match (owner.attribute("group_id").filter(|&group| group != "0"), &object.outline) {
                (Some(group), Some(outline)) => {
                    let key = (group, object.class);
                    order.extend((!groups.contains_key(&key)).then_some(key));
                    groups.entry(key).or_insert((place, Vec::new())).1.push(Outline::clone(outline));
                }
                _ => sheet.objects.push((place, object)),
            }
        }
        let joined = |key| groups.remove(&key).map(|(place, parts)| (place, outlined(key.1, Outline::union(parts))));
        sheet.objects.extend(order.into_iter().filter_map(joined));
        sheet
    }

    /// `None` for what is no object.
    fn object(&mut self, owner: Node, shape: Node) -> Result<Option<Object>, Finding> {
        let (xml, form) = (self.xml, shape.tag_name().name());
        let here = |finding| xml.mark(finding, shape);
        let label = match (form, xml::text(owner, "label")) {
            ("tag", _) => return Ok(None),
            ("box" | "polygon" | "ellipse" | "mask" | "skeleton", Some(label)) => label,
            (_, label) => {
                self.report.tally(here(left_out(label.map(|_| form))));
                return Ok(None);
            }
        };
        let class = self.catalogue.class(label, None).map_err(here)?;
        let [degrees] = if shape.has_attribute("rotation") { xml.numbers(shape, ["rotation"])? } else { [0.0] };
        Ok(Some(match form {
            "box" => {
                let [x1, y1, x2, y2] = xml.numbers(shape, ["xtl", "ytl", "xbr", "ybr"])?;
                Object::new(class, turned(Rect::around(&[[x1, y1], [x2, y2]]), degrees))
            }
            "ellipse" => {
                let [cx, cy, rx, ry] = xml.numbers(shape, ["cx", "cy", "rx", "ry"])?;
                outlined(class, ellipse([cx, cy], [rx, ry], degrees))
            }
            "polygon" => outlined(class, Outline::polygons(vec![points(shape).map_err(here)?])),
            "mask" => {
                outlined(class, mask(shape, xml.numbers(shape, ["left", "top", "width", "height"])?).map_err(here)?)
            }
            _ => self.skeleton(class, shape).map_err(here)?,
        }))
    }

    /// Its box is that of its points.
    fn skeleton(&mut self, class: usize, shape: Node) -> Result<Object, Finding> {
        let name = |point| xml::text(point, "label").unwrap_or_default().to_owned();
        let slots = self.catalogue.slots(&Vec::from_iter(children(shape, "points").map(name)))?;
        let mut keypoints = vec![Keypoint::default(); slots.iter().max().map_or(0, |last| last + 1)];
        for (slot, point) in slots.into_iter().zip(children(shape, "points")) {
            if let (false, &[at]) = (xml::flag(point, "outside"), &points(point)?[..]) {
                keypoints[slot] = Keypoint { at, visibility: if xml::flag(point, "occluded") { 1.0 } else { 2.0 } };
            }
        }
        let labelled = Vec::from_iter(keypoints.iter().filter(|point| point.is_labelled()).map(|point| point.at));
        Ok(Object { keypoints, ..Object::new(class, Shape::Upright(Rect::around(&labelled))) })
    }
}

/// From `x,y;x,y`.
fn points(shape: Node) -> Result<Vec<Point>, Finding> {
    let point = |pair: &str| match pair.split(',').collect::<Vec<_>>()[..] {
        [x, y] => Ok([xml::coordinate(x, "points")?, xml::coordinate(y, "points")?]),
        _ => Err(malformed("`points` is not a list of pairs", "write `x,y;x,y;x,y`")),
    };
    xml::text(shape, "points")
        .unwrap_or_default()
        .split(';')
        .filter(|pair| !pair.trim().is_empty())
        .map(point)
        .collect()
}

/// The runs go along the rows of the mask's own box.
fn mask(shape: Node, [left, top, width, height]: [f64; 4]) -> Result<Outline, Finding> {
    let (width, height) = (width as u32, height as u32);
    vet::mask_size(width, height)?;
    let lengths = xml::text(shape, "rle").unwrap_or_default().split(',').map(|length| length.trim().parse().ok());
    let transposed =
        lengths.collect::<Option<Vec<u32>>>().and_then(|lengths| Mask::from_lengths(height, width, &lengths));
    let message = || format!("`rle` is not the runs of {width} × {height} pixels");
    let transposed = transposed.ok_or_else(|| malformed(message(), "export the mask again"))?;
    Ok(Outline::of_mask(&transposed).map(|[y, x]| [left + x, top + y]))
}
