//! Recognising splits by what their folders and lists are called.

use super::IMAGE_FOLDERS;
use crate::dataset::{source, split_name};
use crate::{files, image};
use std::path::{Path, PathBuf};

/// The folders in `root` that hold a split's images, as `train/images`, `train` or `images/train`; failing
/// those its lists, as `train.txt`; failing those, for train, an `images` folder with images of its own.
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
    choices.into_iter().find(|choice| !choice.is_empty()).unwrap_or_default()
}

/// The `images` folder in `folder` if there is one, which keeps masks and previews beside it out;
/// but `folder` itself if it has labelled images of its own.
pub(super) fn image_folder(folder: &Path) -> PathBuf {
    let listing = files::list(folder).unwrap_or_default();
    let labelled = |file: &PathBuf| image::is_named_as_image(file) && file.with_extension("txt").exists();
    let inner = listing.folders.into_iter().find(|folder| is_image_folder(folder));
    inner.filter(|_| !listing.files.iter().any(labelled)).unwrap_or_else(|| folder.to_owned())
}

/// Whether the folder's name places it inside a data set, not at its root.
pub(super) fn is_part_of_dataset(folder: &Path) -> bool {
    is_image_folder(folder) || split_of(folder).is_some()
}

/// `test.txt` may as well hold the labels of `test.jpg`, so its content counts too.
pub(super) fn is_list(file: &Path) -> bool {
    let names_an_image = |(_, line): (usize, &str)| image::is_named_as_image(Path::new(line.trim_matches('"')));
    files::has_extension(file, &["txt"])
        && split_of(file).is_some()
        && source::load(file).map_or(true, |text| source::lines(&text).any(names_an_image))
}

pub(super) fn split_of(path: &Path) -> Option<&'static str> {
    split_name(files::lower_name(path).trim_end_matches(".txt"))
}

fn is_image_folder(folder: &Path) -> bool {
    IMAGE_FOLDERS.contains(&files::lower_name(folder).as_str())
}
