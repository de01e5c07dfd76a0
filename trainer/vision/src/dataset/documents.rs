//! The formats whose label files say which images they describe: JSON and XML.
//!
//! `choice` picks the files, a parser for each format turns them into sheets, and `assembly` finds the
//! sheets' images and makes the splits.

mod assembly;
mod catalogue;
mod choice;
mod coco;
mod images;
mod json;

use super::report::Report;
use super::{Dataset, Kind, Object, source};
use crate::geometry::{Point, Rect, RotatedBox, Shape};
use catalogue::Catalogue;
use choice::Format;
use plumbline_findings::Finding;
use std::path::Path;

pub(super) use choice::{Choice, choose};

/// About eight million annotations with polygons.
const MAX_BYTES: u64 = 4 << 30;

/// What a label file says about one image.
struct Sheet<'a> {
    file: &'a Path,
    line: usize,
    /// The image's path as it is written.
    image: String,
    id: Option<u64>,
    /// The width and height that the labels were drawn on.
    size: Option<[u32; 2]>,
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
        Self { file, line, image, id: None, size: None, split: None, objects: Vec::new() }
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

pub(super) fn read(choice: &Choice, wanted: Option<Kind>, report: &mut Report) -> Option<Dataset> {
    let (mut catalogue, mut sheets) = (Catalogue::default(), Vec::new());
    for (file, split) in &choice.files {
        let Some(text) = report.check(source::load_up_to(file, MAX_BYTES)) else { continue };
        let parsed = match choice.format {
            Format::Coco => coco::parse(file, &text, wanted, &mut catalogue, report),
        };
        let parsed = report.check(parsed).unwrap_or_default();
        sheets.extend(parsed.into_iter().map(|sheet| Sheet { split: sheet.split.or(*split), ..sheet }));
    }
    assembly::assemble(sheets, catalogue, choice, report)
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

fn malformed(message: impl Into<String>, help: &str) -> Finding {
    Finding::error("label-entry", message, help)
}
