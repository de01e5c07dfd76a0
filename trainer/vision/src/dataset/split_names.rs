//! Recognising a split from the name of a folder, a file or a subset.

use crate::files;
use std::path::Path;

pub(super) const SPLITS: [&str; 3] = ["train", "val", "test"];

/// The split that the whole name stands for. A number may follow, as in `train2017`.
pub(super) fn split_name(name: &str) -> Option<&'static str> {
    match name.to_lowercase().trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches(['_', '-']) {
        "train" | "training" | "trainval" => Some("train"),
        "val" | "valid" | "validation" => Some("val"),
        "test" | "testing" => Some("test"),
        _ => None,
    }
}

/// The split that a word of the name stands for, as in `val_night`, `Test set` or `instances_val2017.json`.
/// Of several such words, the last one decides.
pub(super) fn split_in_words(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let words = Vec::from_iter(name.split(|character: char| !character.is_alphanumeric()));
    let usual = |word: &&str| {
        let endings = ["set", "data", "images", "imgs", "img"];
        split_name(endings.iter().find_map(|ending| word.strip_suffix(ending)).unwrap_or(word))
    };
    let joined = words.concat();
    let is_held_out = joined.contains("holdout") || joined.contains("heldout");
    let is_for_scoring = words.iter().any(|word| matches!(*word, "eval" | "evaluation"));
    words.iter().rev().find_map(usual).or(is_held_out.then_some("test")).or(is_for_scoring.then_some("val"))
}

/// Whether it is what CVAT and Datumaro call the images that were given no subset.
pub(super) fn is_default(name: &str) -> bool {
    name.split(|character: char| !character.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case("default"))
}

/// The split of the nearest folder above `file` that is named as one.
pub(super) fn split_of_folder(file: &Path, root: &Path) -> Option<&'static str> {
    folder_names(file, root).find_map(|name| split_name(&name))
}

/// The names of up to three folders above `file` and below `root`, nearest first, in lower case.
pub(super) fn folder_names(file: &Path, root: &Path) -> impl Iterator<Item = String> {
    file.strip_prefix(root).unwrap_or(file).ancestors().skip(1).take(3).map(files::lower_name)
}
