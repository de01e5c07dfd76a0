//! The formats whose label files say which images they describe: JSON and XML.
//!
//! `choice` picks the files, a parser for each format turns them into sheets, and `assembly` finds the
//! sheets' images and makes the splits.

mod assembly;
mod catalogue;
mod choice;
mod coco;
mod cvat;
mod image_sets;
mod images;
mod json;
mod label_studio;
mod voc;
mod xml;

use super::report::Report;
use super::{Dataset, Kind, Object, kinds, source};
use crate::Code;
use crate::files;
use crate::geometry::{Outline, Point, Rect, RotatedBox, Shape};
use catalogue::Catalogue;
use choice::Format;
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
struct Sheet<'a> {
    file: &'a Path,
    line: usize,
    /// The paths that may be the image's, the likeliest first; one at least.
    images: Vec<String>,
    id: Option<u64>,
    /// The width and height that the labels were drawn on.
    size: Option<[u32; 2]>,
    /// Whether the file gave shares of that size, which hold for any other.
    relative: bool,
    /// The split that the file names for it.
    split: Option<&'static str>,
    /// Their classes and keypoints are numbered as in the [`Catalogue`].
    objects: Vec<(Place, Object)>,
}

/// Where an object is in its file.
#[derive(Clone, Copy)]
struct Place {
    line: usize,
    /// A JSON file is often a single line, so an annotation's id is given too.
    id: Option<u64>,
}

impl<'a> Sheet<'a> {
    fn new(file: &'a Path, line: usize, image: String) -> Self {
        Self {
            file,
            line,
            images: vec![image],
            id: None,
            size: None,
            relative: false,
            split: None,
            objects: Vec::new(),
        }
    }
}

impl Place {
    fn mark(self, mut finding: Finding, file: &Path) -> Finding {
        if let Some(id) = self.id {
            finding.help =
                format!("annotation {id}{}{}", if finding.help.is_empty() { "" } else { ": " }, finding.help);
        }
        finding.at(file, self.line)
    }
}

pub(super) fn read(mut choice: Choice, wanted: Option<Kind>, report: &mut Report) -> Dataset {
    let (mut catalogue, mut sheets) = (Catalogue::default(), Vec::new());
    let files = std::mem::take(&mut choice.files);
    for (file, split) in &files {
        let most = if files::has_extension(file, &["json"]) { MAX_JSON_BYTES } else { MAX_XML_BYTES };
        let parsed = source::load_up_to(file, most).and_then(|text| match choice.format {
            Format::Coco => coco::parse(file, &text, wanted, &mut catalogue, report),
            Format::Cvat => cvat::parse(file, &text, &mut catalogue, report),
            Format::Voc => voc::parse(file, &text, &mut catalogue, report),
            Format::LabelStudio => label_studio::parse(file, &text, &mut catalogue, report),
        });
        let parsed = report.check(parsed).unwrap_or_default();
        sheets.extend(parsed.into_iter().map(|sheet| Sheet { split: sheet.split.or(*split), ..sheet }));
    }
    let splits = assembly::splits(sheets, &mut choice, report);
    let images = splits.iter().flat_map(|split| &split.items).map(|item| &item.image);
    let folders: BTreeSet<&Path> =
        images.chain(files.iter().map(|(file, _)| file)).map(|file| files::parent(file)).collect();
    let folders = folders.into_iter().map(Path::to_owned).collect();
    let mut dataset =
        Dataset { classes: Vec::new(), kind: Kind::Boxes, skeleton: None, category_ids: None, splits, folders };
    catalogue.describe(&mut dataset, choice.format == Format::Coco, &choice.root, report);
    dataset.kind = kinds::likeliest(&dataset);
    dataset
}

/// A stated size, unless it is the 0 × 0 that tools write when they do not know.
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

fn outlined(class: usize, outline: Outline) -> Object {
    let shape = Shape::Upright(outline.envelope().unwrap_or(Rect::of_size(0, 0)));
    Object { outline: Some(Arc::new(outline)), ..Object::new(class, shape) }
}

/// For a shape of a form that no task learns, or with `None` for one that has no class.
fn left_out(form: Option<&str>) -> Finding {
    let (message, help) = match form {
        None => ("shapes with no class, left out".to_owned(), "give each a label"),
        Some(form) => {
            // The messages are counted by their text, so there must be few.
            let form = ["polyline", "points", "point", "cuboid", "brush"].into_iter().find(|&known| known == form);
            (format!("{} shapes, left out", form.unwrap_or("unknown")), "draw boxes or polygons, or export as COCO")
        }
    };
    Finding::warning(Code::ObjectUnread, message, help)
}

fn malformed(message: impl Into<String>, help: &str) -> Finding {
    Finding::error(Code::LabelEntry, message, help)
}
