//! The checks of a data set as a whole: whether enough of it was read, and whether it can be learnt and scored.

use super::report::{Report, is_tolerated, quoted};
use super::{Dataset, Item, Kind, Object, Split};
use crate::image::{self, Image};
use crate::{Code, files};
use plumbline_findings::Finding;
use std::path::{Path, PathBuf};

/// Images of more pixels are decoded one at a time, since each can take a gigabyte.
const LARGE_IMAGE: u64 = 50_000_000;
/// Formats that cameras and other programs save images in, and that have no decoder here.
const OTHER_IMAGE_FORMATS: [&str; 24] = [
    "heic", "heif", "hif", "avif", "jxl", "jp2", "j2k", "jpe", "gif", "ppm", "pgm", "pbm", "pnm", "tga", "exr", "psd",
    "dcm", "dng", "cr2", "cr3", "nef", "arw", "orf", "raf",
];

/// Decodes every image, and leaves out those that fail.
///
/// [`read_for`](super::read_for) opens only each image's header, so it misses damage further into a file. As there,
/// the findings are warnings if the images are few, and else errors.
pub fn leave_out_undecodable(dataset: &mut Dataset) -> Vec<Finding> {
    let mut report = Report::default();
    let is_large = |item: &Item| u64::from(item.width) * u64::from(item.height) > LARGE_IMAGE;
    let decode = |item: &Item| Image::read(&item.image).map(drop);
    for split in &mut dataset.splits {
        // An image that is not there was reported when the labels were read.
        let used = Vec::from_iter(split.items.iter().map(|item| Some(item).filter(|item| item.image.exists())));
        let small = files::in_parallel(&used, |item| item.filter(|item| !is_large(item)).map(decode));
        let results = used.iter().zip(small).map(|(item, result)| result.or_else(|| item.map(decode)));
        let mut results = Vec::from_iter(results).into_iter();
        split.items.retain(|_| {
            let result = results.next().flatten().unwrap_or(Ok(()));
            report.check_image(result, Some(&split.name)).is_some()
        });
    }
    report.judge_losses(&dataset.splits);
    report.finish()
}

/// For a caller that has decoded a part of a data set itself, and could not read some of its images. The findings
/// become warnings if those images are few beside the `images_in_set`, and stay errors otherwise.
pub fn judge_unreadable(unreadable: Vec<Finding>, images_in_set: usize) -> Vec<Finding> {
    let (mut report, lost) = (Report::default(), unreadable.len());
    for finding in unreadable {
        report.check_image::<()>(Err(finding), None);
    }
    if is_tolerated(lost, images_in_set.saturating_sub(lost)) {
        report.tolerate_lost_images();
    }
    report.finish()
}

/// Warnings that count the files under these folders that are in an image format that is not read.
pub fn images_passed_over(folders: &[PathBuf]) -> Vec<Finding> {
    let mut report = Report::default();
    count_other_images(
        &Vec::from_iter(folders.iter().flat_map(|folder| files::walk(folder).unwrap_or_default())),
        &mut report,
    );
    report.finish()
}

/// Counts the files that look like images but are not read.
pub(super) fn count_other_images(files: &[PathBuf], report: &mut Report) {
    for file in files.iter().filter(|file| files::has_extension(file, &OTHER_IMAGE_FORMATS)) {
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        let message = format!("`.{}` files passed over, since that image format is not read", extension.display());
        let help = format!("convert them to {}", image::FORMATS);
        report.tally(Finding::warning(Code::ImageFormat, message, help).in_file(file));
    }
}

/// Objects outside their images show that the labels were drawn on larger ones, where no file gives a size.
pub(super) fn check_objects_inside(dataset: &Dataset, place: &Path, report: &mut Report) {
    let (outside, inside) = (report.objects_outside, dataset.splits.iter().flat_map(objects).count());
    if outside >= 2 && 5 * outside >= outside + inside {
        let message = format!("{outside} of {} objects lie outside their images", outside + inside);
        let help = "the labels seem to be for images of another size or orientation; use the images that were labelled";
        report.add(Finding::error(Code::LabelSize, message, help).in_file(place));
    }
}

/// A split without objects is an error. `test` often comes without labels, and is only removed.
pub(super) fn remove_empty_splits(dataset: &mut Dataset, place: &Path, report: &mut Report) {
    dataset.splits.retain(|split| !split.items.is_empty());
    // After an error, the objects may be in what could not be read.
    if report.has_errors() {
        return;
    }
    let is_labelled = |split: &Split| objects(split).next().is_some();
    for split in dataset.splits.iter().filter(|split| !is_labelled(split)) {
        report.add(unlabelled_split(&split.name, "label its images").in_file(files::parent(&split.items[0].image)));
    }
    if !dataset.splits.iter().any(is_labelled) && !report.has_errors() {
        let message = "no split has a labelled object";
        report.add(Finding::error(Code::SplitUnlabelled, message, "label the images").in_file(place));
    }
    // A data set that is refused keeps all its images, so that they can be counted.
    if !report.has_errors() {
        dataset.splits.retain(is_labelled);
    }
}

pub(super) fn unlabelled_split(split: &str, help: &str) -> Finding {
    match split {
        "test" => Finding::note(Code::SplitUnlabelled, "the test split has no labelled object, and is left out", ""),
        _ => Finding::error(Code::SplitUnlabelled, format!("the {split} split has no labelled object"), help),
    }
}

/// Finds each split and class that has objects, but none that training learns or that scoring counts. `place` is
/// the data set's path, for the findings.
pub fn check_flags(dataset: &Dataset, place: &Path) -> Vec<Finding> {
    let mut report = Report::default();
    for split in &dataset.splits {
        let has_points = |object: &Object| object.keypoints.iter().any(|point| point.is_labelled());
        if dataset.kind == Kind::Keypoints && !objects(split).any(has_points) {
            let message = format!("no object of the {} split has a labelled keypoint", split.name);
            let help = "label the keypoints, or pass --task detect";
            report.add(Finding::error(Code::SplitUnlabelled, message, help).in_file(place));
            continue;
        }
        let is_train = split.name == "train";
        let is_learnable = !is_train || check_counted(dataset, split, Purpose::Learning, place, &mut report);
        // With no other split, a part of `train` is scored.
        if is_learnable && (!is_train || dataset.splits.len() == 1) {
            check_counted(dataset, split, Purpose::Scoring, place, &mut report);
        }
    }
    report.finish()
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Learning,
    Scoring,
}

/// Returns whether the split and each of its classes have an object that counts for this purpose.
fn check_counted(dataset: &Dataset, split: &Split, purpose: Purpose, place: &Path, report: &mut Report) -> bool {
    let (mut all, mut counted) = (vec![0; dataset.classes.len()], vec![0; dataset.classes.len()]);
    for object in objects(split) {
        all[object.class] += 1;
        counted[object.class] += usize::from(!object.crowd && (purpose == Purpose::Learning || !object.difficult));
    }
    let (flags, verb) = match purpose {
        Purpose::Learning => ("a crowd", "learnt"),
        Purpose::Scoring => ("difficult or a crowd", "scored"),
    };
    let (name, help) = (&split.name, "remove the flag (`iscrowd`, `difficult`) from the objects that should count");
    if counted.iter().all(|&count| count == 0) {
        let message = format!("every object of the {name} split is marked as {flags}, so nothing can be {verb}");
        report.add(Finding::error(Code::SplitUnlabelled, message, help).in_file(place));
        return false;
    }
    let mut is_usable = true;
    for class in (0..all.len()).filter(|&class| all[class] > 0 && counted[class] == 0) {
        let class_name = quoted(&dataset.classes[class]);
        let message = format!("every {class_name} of the {name} split is marked as {flags}, so it cannot be {verb}");
        // The only example of a rare class can be difficult by chance.
        let by_chance = purpose == Purpose::Scoring && all[class] == 1;
        let finding = if by_chance { Finding::warning } else { Finding::error };
        report.add(finding(Code::ClassIgnored, message, help).in_file(place));
        is_usable &= by_chance;
    }
    is_usable
}

fn objects(split: &Split) -> impl Iterator<Item = &Object> {
    split.items.iter().flat_map(|item| &item.objects)
}
