//! Reading labelled data sets in place, whatever their layout, and writing them in other formats.
//!
//! There are two families of format. For `text` (DOTA and YOLO), `layout` first finds each split's images, with the
//! help of `config`. In `documents` (JSON, XML and CSV) the label files name their images. Both pass each image
//! through `checks`. Then `kinds` turns what was read into the kind of label that is wanted, and `usable` checks the
//! whole. Every step adds its findings to one `report` and goes on as far as it can.

mod box_order;
mod checks;
mod classes;
mod config;
mod documents;
pub(crate) mod export;
mod kinds;
mod layout;
mod locate;
mod numbers;
mod predicted;
mod report;
mod skeleton;
mod source;
mod split_names;
mod survey;
mod text;
mod unsupported;
mod usable;

use crate::files;
use crate::geometry::{Keypoint, Mask, Outline, Point, Shape};
use plumbline_findings::Finding;
use report::Report;
use serde::{Deserialize, Serialize};
use split_names::{SPLITS, split_name, split_of_folder};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use export::{LabelFormat, Origin, check_folder_is_free, write};
pub use skeleton::Skeleton;
pub use survey::{ClassCounts, Counts, Sizes, SplitCounts, Survey, Twin, contact_sheet, survey};
pub use usable::{check_flags, images_passed_over, judge_unreadable, leave_out_undecodable};

/// Reads a data set as the kind that its labels most likely are. See [`read_for`].
pub fn read(path: &Path) -> (Option<Dataset>, Vec<Finding>) {
    read_for(path, None)
}

/// Reads the data set in a folder, or the one that a YAML, JSON, XML or CSV file describes. Nothing is written.
///
/// `wanted` is the kind of the result. It also chooses among label files, and among ways to read them.
///
/// One pass reports every problem. The data set holds what could be read, and may be trained on only if no finding
/// [is an error](Finding::is_error). If it is `None`, there is an error. Labels without any image are an error too,
/// but they are returned so that they can be counted. Before training, also call
/// [`leave_out_undecodable`] and [`check_flags`].
pub fn read_for(path: &Path, wanted: Option<Kind>) -> (Option<Dataset>, Vec<Finding>) {
    let mut report = Report::default();
    let layout = layout::find(path, &mut report);
    let mut dataset = layout.as_ref().and_then(|layout| text::read(layout, wanted, &mut report));
    let has_images = layout.as_ref().is_some_and(|layout| !layout.splits.is_empty());
    let fits = |dataset: &Dataset| wanted.is_none_or(|kind| kinds::can_be(dataset, kind));
    if !has_images || !dataset.as_ref().is_some_and(fits) {
        // The findings from the search for text labels do not apply to these files.
        let mut new_report = Report::default();
        if let Some(choice) = documents::choose(path, wanted, &mut new_report) {
            dataset = Some(documents::read(choice, layout.as_ref(), wanted, &mut new_report));
            report = new_report;
        }
    }
    let nearby_files = match &layout {
        Some(layout) if path.is_dir() => files::walk(&layout.root).unwrap_or_default(),
        _ => {
            let folders = dataset.iter().flat_map(|dataset| &dataset.folders);
            folders.flat_map(|folder| files::list(folder).unwrap_or_default().files).collect()
        }
    };
    usable::count_other_images(&nearby_files, &mut report);
    let dataset = dataset.and_then(|dataset| finish(dataset, wanted, path, &mut report));
    (dataset, report.finish())
}

fn finish(mut dataset: Dataset, wanted: Option<Kind>, path: &Path, report: &mut Report) -> Option<Dataset> {
    report.judge_losses(&dataset.splits);
    usable::check_objects_inside(&dataset, path, report);
    usable::remove_empty_splits(&mut dataset, path, report);
    kinds::convert_all(dataset, wanted, path, report)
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
    /// The file that its labels were read from.
    pub label_file: Option<PathBuf>,
    /// Its id in a COCO file.
    pub id: Option<u64>,
    /// Its width once the EXIF orientation is applied; 0 if neither the image nor a label file tells it.
    pub width: u32,
    /// Its height once the EXIF orientation is applied.
    pub height: u32,
    /// Empty for a background image.
    pub objects: Vec<Object>,
}

impl Item {
    /// An image of the given size with its objects.
    pub fn new(image: PathBuf, width: u32, height: u32, objects: Vec<Object>) -> Self {
        Self { image, label_file: None, id: None, width, height, objects }
    }
}

/// A labelled object. Two objects can be equal although their places differ.
#[derive(Clone, Debug)]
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
    /// Where it is in its image's [`Item::label_file`].
    pub place: Place,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        let Self { class, shape, difficult, crowd, area, outline, keypoints, place: _ } = self;
        (*class, *shape, *difficult, *crowd, *area)
            == (other.class, other.shape, other.difficult, other.crowd, other.area)
            && (outline, keypoints) == (&other.outline, &other.keypoints)
    }
}

/// Where an object is in its label file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// Counted from 1; 0 for an object that was not read from a file.
    pub line: usize,
    /// The id of a COCO annotation, which helps because a JSON file is often a single line.
    pub id: Option<u64>,
}

impl Place {
    fn at(line: usize) -> Self {
        Self { line, id: None }
    }

    fn mark(self, mut finding: Finding, file: &Path) -> Finding {
        if let Some(id) = self.id {
            let colon = if finding.help.is_empty() { "" } else { ": " };
            finding.help = format!("annotation {id}{colon}{}", finding.help);
        }
        finding.at(file, self.line)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.id {
            Some(id) => write!(f, "annotation {id}"),
            None => write!(f, "line {}", self.line),
        }
    }
}

impl Object {
    /// A plain box that is neither difficult nor a crowd.
    pub fn new(class: usize, shape: Shape) -> Self {
        Self {
            class,
            shape,
            difficult: false,
            crowd: false,
            area: None,
            outline: None,
            keypoints: Vec::new(),
            place: Place::default(),
        }
    }

    /// Its mask as COCO's scorer sees it in an image of this size: run lengths as they are, and polygons by
    /// the scorer's fill, which differs from [`Mask::of_outline`] along the border.
    pub fn mask(&self, width: u32, height: u32) -> Option<Mask> {
        self.outline.as_ref().map(|outline| Mask::as_scored(outline, width, height))
    }

    /// Moves its shape, its outline and its labelled keypoints. The file's `area` stays as it is.
    pub(crate) fn map(&self, transform: impl Fn(Point) -> Point) -> Self {
        let moved = |point: &Keypoint| {
            if point.is_labelled() { Keypoint { at: transform(point.at), ..*point } } else { *point }
        };
        Self {
            shape: self.shape.map(&transform),
            outline: self.outline.as_ref().map(|outline| Arc::new(outline.map(&transform))),
            keypoints: self.keypoints.iter().map(moved).collect(),
            ..*self
        }
    }
}
