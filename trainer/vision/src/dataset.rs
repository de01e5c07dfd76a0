//! Reading labelled data sets in place, whatever their layout.
//!
//! There are two families of format. For `text` (DOTA and YOLO), `layout` first finds each split's images,
//! with the help of `config`. In `documents` (JSON and XML) the label files name their images. `foreign` names
//! the formats that have no reader, and `kinds` turns what was read into the kind of label that is wanted.
//! Every step adds to one `report` and goes on as far as it can.

mod classes;
mod config;
mod documents;
pub(crate) mod export;
mod foreign;
mod kinds;
mod layout;
mod locate;
mod numbers;
mod report;
mod skeleton;
mod source;
mod survey;
mod text;
mod vet;

use crate::geometry::{Keypoint, Mask, Outline, Point, Shape};
use plumbline_findings::Finding;
use report::Report;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use skeleton::Skeleton;
pub use survey::{ClassCounts, Counts, Sizes, SplitCounts, Survey, Twin, contact_sheet, survey};

/// Reads a data set as the kind that its labels most likely are: [`read_for`] with no wish.
pub fn read(path: &Path) -> (Option<Dataset>, Vec<Finding>) {
    read_for(path, None)
}

/// Reads the data set in a folder, or the one that a YAML, JSON or XML file describes. Nothing is written.
///
/// `wanted` picks among label files and among readings of them, and is the kind of the result.
///
/// One pass reports everything. The data set holds what could be read, and is fit to train on only if no
/// finding [is an error](Finding::is_error); when it is `None`, one is. Labels with no image at all are such an
/// error, and are returned so that they can be counted.
pub fn read_for(path: &Path, wanted: Option<Kind>) -> (Option<Dataset>, Vec<Finding>) {
    let mut report = Report::default();
    let layout = layout::find(path, &mut report);
    let mut dataset = layout.as_ref().and_then(|layout| text::read(layout, wanted, &mut report));
    let serves = |dataset: &Dataset| wanted.is_none_or(|kind| kinds::can_be(dataset, kind));
    if layout.is_none_or(|layout| layout.splits.is_empty()) || !dataset.as_ref().is_some_and(serves) {
        // What was found on the way to text labels says nothing about these.
        let mut afresh = Report::default();
        if let Some(choice) = documents::choose(path, wanted, &mut afresh) {
            dataset = Some(documents::read(choice, wanted, &mut afresh));
            report = afresh;
        }
    }
    let dataset = dataset.and_then(|dataset| kinds::settle(dataset, wanted, path, &mut report));
    (dataset, report.finish())
}

/// What objects are labelled with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Upright boxes.
    Boxes,
    /// Quadrilaterals.
    Oriented,
    /// Upright boxes, each with an outline.
    Masks,
    /// Upright boxes with keypoints.
    Keypoints,
}

/// Labelled images.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dataset {
    /// The class names, all different.
    pub classes: Vec<String>,
    /// What its objects are labelled with.
    pub kind: Kind,
    /// What the keypoints are, if that is its kind.
    pub skeleton: Option<Skeleton>,
    /// The id of each class in a COCO file.
    pub category_ids: Option<Vec<u64>>,
    /// Those of `train`, `val` and `test` that it has, in that order.
    pub splits: Vec<Split>,
    /// Every folder that images or labels were read from.
    pub folders: Vec<PathBuf>,
}

impl Dataset {
    /// A split by name, in any letter case; `valid` and `validation` mean `val`.
    pub fn split(&self, name: &str) -> Option<&Split> {
        let name = split_name(name)?;
        self.splits.iter().find(|split| split.name == name)
    }
}

/// The images for one purpose.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    /// `train`, `val` or `test`, whatever its folder is called.
    pub name: String,
    /// In the order of their file names.
    pub items: Vec<Item>,
}

/// One image and its labels.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Item {
    /// The image file.
    pub image: PathBuf,
    /// Its id in a COCO file.
    pub id: Option<u64>,
    /// Its width once the EXIF orientation is applied; 0 if neither the image nor a label file tells it.
    pub width: u32,
    /// Its height once the EXIF orientation is applied.
    pub height: u32,
    /// None in a background image.
    pub objects: Vec<Object>,
}

impl Item {
    /// An image of the given size with its objects.
    pub fn new(image: PathBuf, width: u32, height: u32, objects: Vec<Object>) -> Self {
        Self { image, id: None, width, height, objects }
    }
}

/// A labelled object.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Object {
    /// An index into [`Dataset::classes`].
    pub class: usize,
    /// As drawn, in pixels: it may reach past the image's edge.
    pub shape: Shape,
    /// Whether scoring should ignore it.
    pub difficult: bool,
    /// Whether it is a region of many objects, which training leaves out and scoring ignores.
    pub crowd: bool,
    /// The area in square pixels that its file gives.
    pub area: Option<f64>,
    /// What it covers, in a data set of masks.
    pub outline: Option<Arc<Outline>>,
    /// Empty, or one for each of the skeleton's points.
    pub keypoints: Vec<Keypoint>,
}

impl Object {
    /// A plain box that is neither difficult nor a crowd.
    pub fn new(class: usize, shape: Shape) -> Self {
        Self { class, shape, difficult: false, crowd: false, area: None, outline: None, keypoints: Vec::new() }
    }

    /// Its mask as COCO's scorer sees it in an image of this size: run lengths as they are, and polygons by
    /// the scorer's fill, which differs from [`Mask::of_outline`] along the border.
    pub fn mask(&self, width: u32, height: u32) -> Option<Mask> {
        self.outline.as_ref().map(|outline| Mask::as_scored(outline, width, height))
    }

    /// Moves its shape, outline and keypoints. The file's `area` stays as it is.
    pub(crate) fn map(&self, transform: impl Fn(Point) -> Point) -> Self {
        Self {
            shape: self.shape.map(&transform),
            outline: self.outline.as_ref().map(|outline| Arc::new(outline.map(&transform))),
            keypoints: self.keypoints.iter().map(|point| Keypoint { at: transform(point.at), ..*point }).collect(),
            ..*self
        }
    }
}

const SPLITS: [&str; 3] = ["train", "val", "test"];

/// The split that a key, folder or list stands for. A number may follow, as in `train2017`.
fn split_name(name: &str) -> Option<&'static str> {
    match name.to_lowercase().trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches(['_', '-']) {
        "train" | "training" | "trainval" => Some("train"),
        "val" | "valid" | "validation" => Some("val"),
        "test" | "testing" => Some("test"),
        _ => None,
    }
}

/// By the nearest of the three folders above `file` that names a split, below `root`.
fn split_of_folder(file: &Path, root: &Path) -> Option<&'static str> {
    let below = file.strip_prefix(root).unwrap_or(file);
    below.ancestors().skip(1).take(3).find_map(|folder| split_name(&crate::files::lower_name(folder)))
}
