//! Picking the label files among a folder's JSON and XML files.

use crate::dataset::report::Report;
use crate::dataset::{Kind, config, source, split_name};
use crate::files;
use plumbline_findings::Finding;
use std::path::{Path, PathBuf};

/// Enough of a file to tell its format.
const HEAD_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    Coco,
}

/// Label files of one format.
pub(in crate::dataset) struct Choice {
    /// The folder under which their images are looked for.
    pub(super) root: PathBuf,
    pub(super) format: Format,
    /// Each with the split that its path names.
    pub(super) files: Vec<(PathBuf, Option<&'static str>)>,
}

/// `None` if `path` neither is nor holds such a file.
pub(in crate::dataset) fn choose(path: &Path, wanted: Option<Kind>, report: &mut Report) -> Option<Choice> {
    let folder = if path.is_dir() { path } else { files::parent(path) };
    let named = path.is_file() && !files::has_extension(path, &config::EXTENSIONS);
    let candidates = if named { vec![path.to_owned()] } else { files::walk(path.exists().then_some(folder)?).ok()? };
    let found: Vec<(Format, PathBuf)> =
        candidates.into_iter().filter_map(|file| Some((format_of(&file)?, file))).collect();
    let name = files::lower_name(folder);
    let holds_only_labels = ["annot", "label", "json", "xml"].iter().any(|start| name.starts_with(start))
        && files::list(folder).is_ok_and(|listing| listing.folders.is_empty())
        && crate::image::under(folder).is_ok_and(|images| images.is_empty());
    let root = if holds_only_labels { files::parent(folder) } else { folder }.to_owned();

    let below = |file: &Path| file.strip_prefix(folder).unwrap_or(file).to_string_lossy().to_lowercase();
    let rank = |(format, file): &(Format, PathBuf)| (*format, unlikeliness(&below(file), wanted));
    let best = found.iter().map(rank).min()?;
    let (mut chosen, mut passed): (Vec<_>, Vec<_>) = found.into_iter().partition(|found| rank(found) == best);
    let split =
        |file: &Path| split_in_name(file).or_else(|| split_of_folder(file, if named { Path::new("") } else { &root }));
    // Beside a file for train, one for all images or for train and val would put val into train.
    let is_whole = |file: &Path| split(file).is_none() || below(file).contains("trainval");
    if chosen.iter().any(|(_, file)| split(file) == Some("train") && !is_whole(file)) {
        passed.extend(chosen.extract_if(.., |(_, file)| is_whole(file)));
    }
    let message = match best.0 {
        Format::Coco => "the labels are COCO JSON",
    };
    report.add(Finding::note("format", message, "").in_file(&chosen[0].1));
    for (_, file) in passed {
        let (message, help) = match below(&file).contains("keypoint") {
            true => ("files of keypoints passed over", "to train on them, pass --task pose"),
            false => ("label files passed over for others", "to read one, give its path as the data set"),
        };
        report.tally(Finding::note("label-choice", message, help).in_file(file));
    }
    let files = chosen.into_iter().map(|(_, file)| (file.clone(), split(&file))).collect();
    Some(Choice { root, format: best.0, files })
}

/// COCO ships several files for each split, which their names tell apart.
fn unlikeliness(path: &str, wanted: Option<Kind>) -> u8 {
    if ["captions", "panoptic", "stuff_", "image_info"].iter().any(|word| path.contains(word)) {
        2
    } else {
        u8::from(path.contains("keypoint") != (wanted == Some(Kind::Keypoints)))
    }
}

/// Judged by words rather than by parsing, so that a label file with a slip in it is still chosen and reported.
fn format_of(file: &Path) -> Option<Format> {
    if !files::has_extension(file, &["json"]) {
        return None;
    }
    let head = source::head(file, HEAD_BYTES)?;
    let has_key = |keys: &[&str]| keys.iter().any(|key| head.contains(&format!("\"{key}\"")));
    let is_coco = head.trim_start().starts_with('{')
        && has_key(&["images", "annotations", "categories"])
        && (has_key(&["file_name", "image_id", "coco_url"])
            || head.len() as u64 > HEAD_BYTES / 4 && has_key(&["categories"]));
    is_coco.then_some(Format::Coco)
}

/// As in `instances_val2017.json`.
fn split_in_name(file: &Path) -> Option<&'static str> {
    files::lower_name(file).rsplit(|character: char| !character.is_alphanumeric()).find_map(split_name)
}

/// By the nearest of the three folders above `file` that names a split, below `root`.
pub(super) fn split_of_folder(file: &Path, root: &Path) -> Option<&'static str> {
    let below = file.strip_prefix(root).unwrap_or(file);
    below.ancestors().skip(1).take(3).find_map(|folder| split_name(&files::lower_name(folder)))
}
