//! Writing a data set in one of the formats that labelling tools import, so that it reads back the same.

mod coco;
mod cvat;
mod dota;
mod label_studio;
mod labelme;
mod yaml;
mod yolo;

use super::report::{Report, quoted};
use super::{Dataset, Item, Kind, Object, Split};
use crate::geometry::{Rect, RotatedBox, Shape};
use crate::{Code, files, image};
use plumbline_findings::Finding;
use quick_xml::Writer;
use serde_json::Value;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

pub(crate) use coco::coco;
pub(crate) use dota::dota;

/// A format that [`write()`] can write. Its name is in kebab case, as in `label-studio`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray, strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum LabelFormat {
    /// `SPLIT/labels/NAME.txt`
    Yolo,
    /// `SPLIT/_annotations.coco.json`
    Coco,
    /// `SPLIT/annotations.xml`, in the format "CVAT for images 1.1"
    Cvat,
    /// `SPLIT/tasks.json`, and the project's `label_config.xml`
    LabelStudio,
    /// `SPLIT/images/NAME.json`
    Labelme,
    /// `SPLIT/labelTxt/NAME.txt`
    Dota,
}

/// Who made the labels. Label Studio keeps a model's predictions apart from annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// They are a data set's own labels.
    Labels,
    /// A model made them, and they are still to be corrected.
    Predictions,
}

/// Fails unless [`write()`] may write into this folder, which must be new or hold no files but hidden ones.
pub fn check_folder_is_free(folder: &Path) -> Result<(), Finding> {
    let listing = files::list(folder).unwrap_or_default();
    let holds_files = |inner: &PathBuf| !files::walk(inner).is_ok_and(|files| files.is_empty());
    if !listing.files.is_empty() || listing.folders.iter().any(holds_files) {
        let message = "the folder is not empty, and labels are never replaced";
        return Err(Finding::error(Code::FolderInUse, message, "choose a new or empty folder").in_file(folder));
    }
    Ok(())
}

/// Copies the images to `SPLIT/images` in a new or empty folder, and writes their labels beside them.
///
/// Returns a warning for each kind of thing that the format cannot hold.
pub fn write(dataset: &Dataset, format: LabelFormat, origin: Origin, folder: &Path) -> Result<Vec<Finding>, Finding> {
    check_folder_is_free(folder)?;
    check_names(dataset, format)?;
    let (mut report, mut splits) = (Report::default(), Vec::new());
    for split in &dataset.splits {
        let mut items = copy_images(split, &folder.join(&split.name).join("images"), &mut report)?;
        for (item, original) in items.iter_mut().zip(&split.items) {
            let mut lose = |what: &str| report.tally(loss(format, what).in_file(&original.image));
            let frame = Rect::of_size(item.width, item.height);
            item.objects.retain_mut(|object| fit_to_format(object, format, frame, &mut lose));
        }
        splits.push(Split { name: split.name.clone(), items });
    }
    for split in &splits {
        match format {
            LabelFormat::Yolo => yolo::write(split, dataset, folder)?,
            LabelFormat::Coco => coco(dataset, split, folder)?,
            LabelFormat::Cvat => cvat::write(split, dataset, origin, folder)?,
            LabelFormat::LabelStudio => label_studio::write(split, dataset, origin, folder)?,
            LabelFormat::Labelme => labelme::write(split, dataset)?,
            LabelFormat::Dota => dota(dataset, split, folder)?,
        }
    }
    if !matches!(format, LabelFormat::Coco | LabelFormat::Dota) {
        save(&folder.join("data.yaml"), &yaml::describe(dataset, format == LabelFormat::Yolo))?;
    }
    Ok(report.finish())
}

/// XML cannot hold control characters, even as escapes.
fn check_names(dataset: &Dataset, format: LabelFormat) -> Result<(), Finding> {
    let mut names = dataset.classes.iter().chain(dataset.skeleton.iter().flat_map(|skeleton| &skeleton.names));
    match names.find(|name| name.contains(char::is_control)) {
        Some(name) if matches!(format, LabelFormat::Cvat | LabelFormat::LabelStudio) => {
            let message = format!("the name {} has a control character, which XML cannot hold", quoted(name));
            Err(Finding::error(Code::ClassNames, message, "rename it, or choose another format"))
        }
        _ => Ok(()),
    }
}

/// Returns the items with the paths of the copies. No two of those differ only in letter case or extension, since a
/// label file is named after its image.
fn copy_images(split: &Split, folder: &Path, report: &mut Report) -> Result<Vec<Item>, Finding> {
    fs::create_dir_all(folder).map_err(|error| files::unwritable(folder, error))?;
    let (mut items, mut stems) = (Vec::new(), HashSet::new());
    for (index, item) in split.items.iter().enumerate() {
        let stem = item.image.file_stem().unwrap_or_default().to_string_lossy();
        // A name that starts with a dot would hide the image, and a backslash would be read as a separator.
        let mut stem = stem.trim_start_matches(['.', ' ']).replace(|c: char| c.is_control() || c == '\\', "_");
        while stem.is_empty() || !stems.insert(stem.to_lowercase()) {
            stem += &format!("_{index}");
        }
        // An image's format is told by its content, so any known extension will do.
        let extension = item.image.extension().filter(|_| image::is_named_as_image(&item.image));
        let copy = folder.join(format!("{stem}.{}", extension.unwrap_or("jpg".as_ref()).display()));
        if copy.file_name() != item.image.file_name() {
            let message = "images whose copies have another name, since theirs was taken or not usable";
            let help = format!("the copy is {}", copy.file_name().unwrap_or_default().display());
            report.tally(Finding::note(Code::ImageRenamed, message, help).in_file(&item.image));
        }
        let mut source = fs::File::open(&item.image).map_err(|error| files::unreadable(&item.image, &error))?;
        let copied = fs::File::create(&copy).and_then(|mut target| io::copy(&mut source, &mut target));
        copied.map_err(|error| files::unwritable(&copy, error))?;
        items.push(Item { image: copy, ..item.clone() });
    }
    Ok(items)
}

fn loss(format: LabelFormat, what: &str) -> Finding {
    Finding::warning(Code::FormatLoss, format!("{format} cannot hold {what}"), "COCO JSON holds everything")
}

/// Changes what the format cannot hold, and tells `lose` of each change. Returns whether the object is written.
fn fit_to_format(object: &mut Object, format: LabelFormat, frame: Rect, lose: &mut impl FnMut(&str)) -> bool {
    use LabelFormat::{Coco, Cvat, Dota, LabelStudio, Yolo};
    if object.crowd && format == Dota {
        lose("crowds, which are marked difficult instead");
    } else if object.crowd && format != Coco {
        lose("crowds, which are left out");
        return false;
    }
    if object.difficult && matches!(format, Yolo | LabelStudio) {
        lose("the flag of difficult objects, which become ordinary ones");
    }
    if format == Dota && (object.outline.is_some() || !object.keypoints.is_empty()) {
        lose("outlines or keypoints, so only the boxes of these objects are written");
    }
    if let (Shape::Quad(corners), Cvat | LabelStudio) = (object.shape, format)
        && object.shape.iou(&Shape::Quad(RotatedBox::fit(&corners).corners())) < 0.99
    {
        lose("quadrilaterals that are not rectangles, which become rotated rectangles");
    }
    match format {
        LabelStudio => label_studio::fit(object, frame, lose),
        Yolo => yolo::fit(object, frame, lose),
        _ => true,
    }
}

/// The box around an object's shape, outline and labelled keypoints.
fn reach(object: &Object) -> Rect {
    let points = object.keypoints.iter().filter(|point| point.is_labelled()).map(|point| point.at);
    let vertices = object.outline.iter().flat_map(|outline| outline.vertices());
    Rect::around(&Vec::from_iter(points.chain(vertices).chain(object.shape.corners())))
}

/// Cuts an object at the image's edge, and returns whether anything is left. An oriented box cannot be cut.
fn cut_to(object: &mut Object, frame: Rect) -> bool {
    let Shape::Upright(rect) = &mut object.shape else { return false };
    *rect = rect.clamped_to(&frame);
    object.outline = object.outline.as_ref().map(|outline| Arc::new(outline.clipped_to(&frame)));
    for point in &mut object.keypoints {
        point.at = Rect::around(&[point.at]).clamped_to(&frame).corners()[0];
    }
    rect.area() > 0.0
}

fn is_pose(dataset: &Dataset) -> bool {
    dataset.kind == Kind::Keypoints
}

fn point_names(dataset: &Dataset) -> &[String] {
    dataset.skeleton.as_ref().map_or(&[], |skeleton| &skeleton.names)
}

fn file_name(item: &Item) -> String {
    item.image.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The file in `folder` that is named like the image.
fn label_file(folder: &Path, item: &Item, extension: &str) -> PathBuf {
    folder.join(file_name(item)).with_extension(extension)
}

/// To four decimals, which keeps files short.
fn rounded(value: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (value * 1e4).round() / 1e4 + 0.0
}

/// A JSON list with an entry on each line.
fn json_list(entries: impl Iterator<Item = Value>) -> String {
    let lines = entries.enumerate().map(|(index, entry)| format!("{}\n{entry}", if index == 0 { "" } else { "," }));
    format!("[{}\n]", String::from_iter(lines))
}

type Xml = Writer<Vec<u8>>;

fn save_xml(file: &Path, write: impl FnOnce(&mut Xml) -> io::Result<()>) -> Result<(), Finding> {
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    write(&mut xml).map_err(|error| files::unwritable(file, error))?;
    save(file, &(String::from_utf8_lossy(&xml.into_inner()) + "\n"))
}

/// The folder is new, so there is no older file that a failed write could damage.
fn save(file: &Path, text: &str) -> Result<(), Finding> {
    let saved = fs::create_dir_all(files::parent(file)).and_then(|()| fs::write(file, text));
    saved.map_err(|error| files::unwritable(file, error))
}
