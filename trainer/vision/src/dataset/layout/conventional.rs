//! Recognising splits by what their folders and lists are called.

use super::{IMAGE_FOLDERS, Layout};
use crate::Code;
use crate::dataset::report::Report;
use crate::dataset::split_names::split_in_words;
use crate::dataset::text::label_folders_named_like;
use crate::dataset::{source, split_name};
use crate::{files, image};
use plumbline_findings::Finding;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Where the images of a split are. The first of these that exists in `root` is taken:
///
/// 1. folders named as the split, such as `train/images`, `train` or `images/train`;
/// 2. lists, such as `train.txt`;
/// 3. for train, an `images` folder that holds images itself;
/// 4. labelled folders or lists with the split as a word of their name, such as `val_night`.
pub(super) fn sources(root: &Path, split: &str) -> Vec<PathBuf> {
    let listing = files::list(root).unwrap_or_default();
    let images = listing.folders.iter().find(|folder| is_image_folder(folder));
    let inner = images.and_then(|folder| files::list(folder).ok()).unwrap_or_default();
    let named = |paths: &[PathBuf]| -> Vec<PathBuf> {
        let of_split = |path: &&PathBuf| split_of(path) == Some(split);
        let mut found: Vec<PathBuf> = paths.iter().filter(of_split).cloned().collect();
        // Beside `train`, `trainval` repeats it and adds the validation images.
        if found.len() > 1 {
            found.retain(|path| !files::lower_name(path).starts_with("trainval"));
        }
        found
    };
    let lists: Vec<PathBuf> = listing.files.iter().filter(|file| is_list(file)).cloned().collect();
    let has_other_splits = listing.folders.iter().chain(&lists).any(|path| split_of(path).is_some());
    let loose = split == "train"
        && has_other_splits
        && lists.is_empty()
        && inner.files.iter().any(|file| image::is_named_as_image(file));
    let choices = [
        named(&inner.folders),
        named(&listing.folders).iter().map(|folder| image_folder(folder)).collect(),
        named(&lists),
        images.filter(|_| loose).into_iter().cloned().collect(),
    ];
    if let Some(found) = choices.into_iter().find(|choice| !choice.is_empty()) {
        return found;
    }
    let others = inner.folders.iter().chain(&listing.folders).chain(&listing.files);
    let mut worded = Vec::from_iter(others.filter_map(|path| Some((split_in_words(&files::lower_name(path))?, path))));
    worded.retain(|(_, path)| if path.is_dir() { is_labelled(path) } else { names_images(path) });
    // One folder such as `crash_test` does not make a data set with splits.
    let has_train = worded.iter().any(|(name, _)| *name == "train");
    let has_others = worded.iter().any(|(name, _)| *name != "train");
    worded.retain(|(name, _)| has_train && has_others && *name == split);
    worded.into_iter().map(|(_, path)| path.clone()).collect()
}

/// Warns of the labelled folders and the lists that lie beside those of the splits, and are not read. If a YAML
/// file has chosen the splits, only those that are named like a split are reported.
pub(super) fn warn_of_unread_folders(layout: &Layout, splits_are_listed: bool, report: &mut Report) {
    let images = layout.splits.iter().flat_map(|(_, images)| images);
    let folders: HashSet<&Path> = images.map(|image| files::parent(image)).collect();
    let read: HashSet<PathBuf> =
        folders.iter().flat_map(|folder| folder.ancestors()).flat_map(Path::canonicalize).collect();
    let listing = files::list(&layout.root).unwrap_or_default();
    let inner = listing.folders.iter().filter(|folder| is_image_folder(folder));
    let inner = Vec::from_iter(inner.flat_map(|folder| files::list(folder).unwrap_or_default().folders));
    let is_named_like_a_split = |path: &Path| split_in_words(&files::lower_name(path)).is_some();
    let unread = |path: &Path| {
        let message = "labelled images that are in no split, and are not used";
        let help = "to use them, list them under `train`, `val` or `test` in a data.yaml";
        Finding::warning(Code::SplitUnknown, message, help).in_file(path)
    };
    for folder in listing.folders.iter().chain(&inner) {
        // `trainval` only repeats other splits.
        let could_be_meant = split_of(folder).is_none() && (!splits_are_listed || is_named_like_a_split(folder));
        if could_be_meant && folder.canonicalize().is_ok_and(|real| !read.contains(&real)) && is_labelled(folder) {
            report.add(unread(folder));
        }
    }
    if splits_are_listed {
        return;
    }
    for list in listing.files.iter().filter(|file| split_of(file).is_none()) {
        let split = split_in_words(&files::lower_name(list));
        if split.is_some_and(|split| names_images(list) && !sources(&layout.root, split).contains(list)) {
            let message = "this list is named like a split, but another folder or list is read for that split";
            let help = "to use it, list it under `train`, `val` or `test` in a data.yaml";
            report.add(Finding::warning(Code::SplitUnknown, message, help).in_file(list));
        }
    }
}

/// Whether the folder holds images, and labels lie in it or in a folder that goes with it.
fn is_labelled(folder: &Path) -> bool {
    let inside = files::walk(folder).unwrap_or_default();
    let name = folder.file_name().unwrap_or_default();
    inside.iter().any(|file| image::is_named_as_image(file))
        && (inside.iter().any(|file| files::has_extension(file, &["txt"]))
            || !label_folders_named_like(folder).is_empty()
            || label_folders_named_like(files::parent(folder)).iter().any(|labels| labels.join(name).is_dir()))
}

/// The `images` folder in `folder` if there is one, so that masks and previews beside it are not read. If `folder`
/// has labelled images of its own, it is returned itself.
pub(super) fn image_folder(folder: &Path) -> PathBuf {
    let listing = files::list(folder).unwrap_or_default();
    let labelled = |file: &PathBuf| image::is_named_as_image(file) && file.with_extension("txt").exists();
    let inner = listing.folders.into_iter().find(|folder| is_image_folder(folder));
    inner.filter(|_| !listing.files.iter().any(labelled)).unwrap_or_else(|| folder.to_owned())
}

/// Whether the folder's name shows that it is a part of a data set, and not the whole.
pub(super) fn is_part_of_dataset(folder: &Path) -> bool {
    is_image_folder(folder) || split_of(folder).is_some()
}

/// `test.txt` could also hold the labels of `test.jpg`, so its content is checked too.
pub(super) fn is_list(file: &Path) -> bool {
    split_of(file).is_some() && names_images(file)
}

fn names_images(file: &Path) -> bool {
    let names_an_image = |(_, line): (usize, &str)| image::is_named_as_image(Path::new(line.trim_matches('"')));
    files::has_extension(file, &["txt"])
        && source::load(file).map_or(true, |text| source::lines(&text).any(names_an_image))
}

pub(super) fn split_of(path: &Path) -> Option<&'static str> {
    split_name(files::lower_name(path).trim_end_matches(".txt"))
}

fn is_image_folder(folder: &Path) -> bool {
    IMAGE_FOLDERS.contains(&files::lower_name(folder).as_str())
}
