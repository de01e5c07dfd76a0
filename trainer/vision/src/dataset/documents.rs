//! The formats whose label files say which images they describe: JSON, XML and CSV.
//!
//! `choice` picks the files, and a parser for each format turns them into one [`Record`] for each image. `assembly`
//! then finds the images, has `units` move the labels into their pixels, and has `splits` put them in splits.

mod assembly;
mod catalogue;
mod choice;
mod coco;
mod create_ml;
mod cvat;
mod formats;
mod groups;
mod image_sets;
mod images;
mod json;
mod label_studio;
mod labelme;
mod splits;
mod table;
mod units;
mod voc;
mod xml;

use super::layout::Layout;
use super::report::Report;
use super::{Dataset, Kind, Object, kinds, source};
use crate::geometry::{Outline, Point, Rect, RotatedBox, Shape};
use crate::{Code, files};
use catalogue::Catalogue;
use choice::{LabelFile, Role};
use formats::Format;
use images::Images;
use plumbline_findings::Finding;
use std::collections::BTreeSet;
use std::f64::consts::TAU;
use std::path::Path;
use std::sync::Arc;

pub(super) use choice::{Choice, choose};

/// About eight million annotations with polygons.
const MAX_JSON_BYTES: u64 = 4 << 30;
/// A tree of XML takes several times its file's size.
const MAX_XML_BYTES: u64 = 1 << 30;
const ELLIPSE_SIDES: u32 = 64;

/// What a label file says about one image.
struct Record<'a> {
    file: &'a Path,
    line: usize,
    /// The paths that the image may have, the likeliest first. There is at least one.
    images: Vec<String>,
    id: Option<u64>,
    /// The width and height of the image that the labels were drawn on.
    size: Option<[u32; 2]>,
    /// The name of the subset that the file gives for this image.
    subset: Option<String>,
    /// The split that the file's path or a list gives.
    split: Option<&'static str>,
    role: Role,
    /// Their classes and keypoints are numbered as in the [`Catalogue`].
    objects: Vec<Object>,
    /// Whether a shape was left out because it could not be read.
    is_damaged: bool,
    /// How many boxes were written with their right or bottom edge before the other one.
    reversed_boxes: usize,
}

impl<'a> Record<'a> {
    fn new(file: &'a Path, line: usize, image: String) -> Self {
        Self {
            file,
            line,
            images: vec![image],
            id: None,
            size: None,
            subset: None,
            split: None,
            role: Role::Main,
            objects: Vec::new(),
            is_damaged: false,
            reversed_boxes: 0,
        }
    }

    /// For a file that labels one image, which it calls `written`. Images and label files get renamed in pairs, so
    /// the file's own name counts for more than the one inside it.
    fn of_own_file(file: &'a Path, line: usize, written: Option<&str>) -> Self {
        let mut record = Self::new(file, line, file.file_stem().unwrap_or_default().to_string_lossy().into_owned());
        if let Some(written) = written.map(|written| written.replace('\\', "/")) {
            let agrees = Path::new(&written).file_stem() == file.file_stem();
            record.images.insert(usize::from(!agrees), written);
        }
        record
    }

    /// Returns what was read of one shape, or reports why the shape is left out.
    fn check<T>(&mut self, shape: Result<T, Finding>, report: &mut Report) -> Option<T> {
        self.is_damaged |= shape.is_err();
        report.check_shape(shape)
    }

    /// The box with these left, top, right and bottom edges.
    fn rect(&mut self, [x1, y1, x2, y2]: [f64; 4]) -> Rect {
        self.reversed_boxes += usize::from(x2 < x1 || y2 < y1);
        Rect::around(&[[x1, y1], [x2, y2]])
    }
}

/// What the parsers share.
struct Context<'c> {
    wanted: Option<Kind>,
    images: &'c Images<'c>,
    catalogue: &'c mut Catalogue,
    report: &'c mut Report,
}

/// `layout` is what the search for text labels found: the YAML file, and the splits that folders and lists give.
pub(super) fn read(mut choice: Choice, layout: Option<&Layout>, wanted: Option<Kind>, report: &mut Report) -> Dataset {
    layout.into_iter().for_each(|layout| choice.follow_yaml(layout));
    let (root, files) = (choice.root.clone(), std::mem::take(&mut choice.files));
    let (images, mut catalogue, mut records) = (Images::under(&root), Catalogue::default(), Vec::new());
    if let Some(config) = layout.and_then(|layout| layout.config.as_ref()).filter(|_| choice.format.uses_yaml_names()) {
        let declared = catalogue.declare(config, report);
        report.check(declared);
    }
    for file in &files {
        if file.role == Role::Unknown {
            // Only the names of its images are wanted, so it must add no classes and no findings.
            let (catalogue, report) = (&mut Catalogue::default(), &mut Report::default());
            let parsed = parse(file, choice.format, &mut Context { wanted, images: &images, catalogue, report });
            records.extend(parsed.unwrap_or_default());
            continue;
        }
        let parsed =
            parse(file, choice.format, &mut Context { wanted, images: &images, catalogue: &mut catalogue, report });
        let parsed = if choice.is_per_image { report.check_image(parsed, file.split) } else { report.check(parsed) };
        if parsed.is_none() {
            choice.unread.insert(file.path.file_stem().unwrap_or_default().to_ascii_lowercase());
        }
        records.extend(parsed.unwrap_or_default());
    }
    let splits = assembly::splits(records, &images, layout, &mut choice, report);
    let image_files = splits.iter().flat_map(|split| &split.items).map(|item| &item.image);
    let folders: BTreeSet<&Path> =
        image_files.chain(files.iter().map(|file| &file.path)).map(|file| files::parent(file)).collect();
    let folders = folders.into_iter().map(Path::to_owned).collect();
    let mut dataset =
        Dataset { classes: Vec::new(), kind: Kind::Boxes, skeleton: None, category_ids: None, splits, folders };
    catalogue.describe(&mut dataset, choice.format == Format::Coco, &root, report);
    dataset.kind = kinds::likeliest(&dataset);
    dataset
}

fn parse<'a>(file: &'a LabelFile, format: Format, context: &mut Context) -> Result<Vec<Record<'a>>, Finding> {
    let path = file.path.as_path();
    let text = match format {
        Format::Cvat | Format::Voc => source::load_xml(path, MAX_XML_BYTES)?,
        Format::Csv => source::load(path)?,
        _ => source::load_up_to(path, MAX_JSON_BYTES)?,
    };
    let parse = match format {
        Format::Coco => coco::parse,
        Format::Cvat => cvat::parse,
        Format::Voc => voc::parse,
        Format::LabelStudio => label_studio::parse,
        Format::LabelMe => labelme::parse,
        Format::CreateMl => create_ml::parse,
        Format::Csv => table::parse,
    };
    let mut records = parse(path, &text, context)?;
    for record in &mut records {
        (record.split, record.role) = (file.split, file.role);
    }
    Ok(records)
}

/// The size that a file gives. Tools write 0 × 0 if they do not know it.
fn stated_size(width: Option<f64>, height: Option<f64>) -> Option<[u32; 2]> {
    Some([width?, height?].map(|side| side.round() as u32)).filter(|size| !size.contains(&0))
}

/// The box turned clockwise on screen about its centre.
fn turned(rect: Rect, degrees: f64) -> Shape {
    if degrees % 360.0 == 0.0 {
        return Shape::Upright(rect);
    }
    let [cx, cy]: Point = [(rect.x1 + rect.x2) / 2.0, (rect.y1 + rect.y2) / 2.0];
    Shape::Quad(RotatedBox { cx, cy, w: rect.width(), h: rect.height(), angle: degrees.to_radians() }.corners())
}

fn ellipse([cx, cy]: Point, [rx, ry]: [f64; 2], degrees: f64) -> Outline {
    let (sin, cos) = degrees.to_radians().sin_cos();
    let point = |step| {
        let (v, u) = f64::sin_cos(TAU * f64::from(step) / f64::from(ELLIPSE_SIDES));
        [cx + u * rx * cos - v * ry * sin, cy + u * rx * sin + v * ry * cos]
    };
    Outline::polygons(vec![(0..ELLIPSE_SIDES).map(point).collect()])
}

/// An object with this outline and the box around it.
fn outlined(class: usize, outline: Outline) -> Object {
    let shape = Shape::Upright(outline.envelope().unwrap_or(Rect::of_size(0, 0)));
    Object { outline: Some(Arc::new(outline)), ..Object::new(class, shape) }
}

/// For a shape of a form that no task learns.
fn unread_shape(form: &str) -> Finding {
    // Findings with different messages are counted apart, so a file must not be able to make up new ones.
    let known = ["polyline", "line", "linestrip", "points", "cuboid", "brush"].into_iter().find(|&known| known == form);
    let message = format!("{} shapes, left out", known.unwrap_or("unknown"));
    Finding::warning(Code::ObjectUnread, message, "draw boxes or polygons, or export as COCO")
}

fn shape_without_class() -> Finding {
    Finding::warning(Code::ObjectUnread, "shapes with no class, left out", "give each a label")
}

fn malformed(message: impl Into<String>, help: &str) -> Finding {
    Finding::error(Code::LabelEntry, message, help)
}
