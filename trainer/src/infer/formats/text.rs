//! The rows of DOTA and of YOLO.

use super::{Source, Writer, append, create, distinct};
use crate::{Result, files};
use plumbline_findings::Finding;
use plumbline_vision::geometry::{Detection, Outline, Point, Shape};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub struct Dota {
    folder: PathBuf,
    /// One for each class.
    files: Vec<PathBuf>,
}

impl Dota {
    pub fn new(folder: &Path, classes: &[String]) -> Result<Self> {
        distinct(classes.iter().map(|class| (one_word(class), class.clone())))?;
        let files: Vec<_> = classes.iter().map(|class| folder.join(format!("Task1_{}.txt", one_word(class)))).collect();
        files.iter().try_for_each(|file| create(file, ""))?;
        Ok(Self { folder: folder.to_owned(), files })
    }
}

impl Writer for Dota {
    fn add(&mut self, source: Source, _: [u32; 2], found: &[Detection]) -> Result<()> {
        let (name, mut rows) = (one_word(&source.name()), HashMap::<usize, String>::new());
        for detection in found {
            let corners = detection.shape.corners().map(|[x, y]| format!("{x:.2} {y:.2}")).join(" ");
            *rows.entry(detection.class).or_default() += &format!("{name} {:.6} {corners}\n", detection.score);
        }
        rows.iter().try_for_each(|(&class, rows)| append(&self.files[class], rows))
    }

    fn finish(&self, _: &mut Vec<Finding>) -> Result<&Path> {
        Ok(if let [only] = &self.files[..] { only } else { &self.folder })
    }
}

/// A field of a DOTA row, or a part of a file name.
pub fn one_word(text: &str) -> String {
    text.replace(
        |character: char| character.is_whitespace() || character.is_control() || "/\\".contains(character),
        "-",
    )
}

pub struct Yolo {
    labels: PathBuf,
}

impl Yolo {
    pub fn new(folder: &Path) -> Result<Self> {
        let labels = folder.join("labels");
        files::create_folder(&labels).map(|()| Self { labels })
    }
}

impl Writer for Yolo {
    fn add(&mut self, source: Source, size: [u32; 2], found: &[Detection]) -> Result<()> {
        let rows: String = found.iter().filter_map(|detection| yolo_row(detection, size)).collect();
        create(&self.labels.join(source.name() + ".txt"), &rows)
    }

    fn finish(&self, _: &mut Vec<Finding>) -> Result<&Path> {
        Ok(&self.labels)
    }
}

/// `None` for an empty mask, which has no polygon.
fn yolo_row(detection: &Detection, size: [u32; 2]) -> Option<String> {
    let shares = |point: Point| [0, 1].map(|axis| point[axis] / f64::from(size[axis]));
    let mut fields: Vec<_> = match (&detection.mask, detection.shape) {
        (Some(mask), _) => Outline::of_mask(mask).as_one_polygon().into_iter().flat_map(shares).collect(),
        (None, Shape::Quad(corners)) => corners.map(shares).concat(),
        (None, Shape::Upright(rect)) => {
            [[(rect.x1 + rect.x2) / 2.0, (rect.y1 + rect.y2) / 2.0], [rect.width(), rect.height()]].map(shares).concat()
        }
    };
    fields.extend(detection.keypoints.iter().flat_map(|point| shares(point.at).into_iter().chain([point.visibility])));
    let numbers: String = fields.iter().chain([&detection.score]).map(|number| format!(" {number:.6}")).collect();
    (!fields.is_empty()).then(|| format!("{}{numbers}\n", detection.class))
}
