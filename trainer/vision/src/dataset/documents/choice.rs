//! Picking the label files among a folder's JSON and XML files.

use super::image_sets::ImageSets;
use crate::Code;
use crate::dataset::report::Report;
use crate::dataset::{Kind, config, source, split_name, split_of_folder};
use crate::{files, image};
use plumbline_findings::Finding;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Enough of a file to tell its format.
const HEAD_BYTES: u64 = 64 << 10;
const LABEL_FOLDERS: [&str; 9] =
    ["annotations", "annotation", "annots", "labels", "label", "json", "jsons", "xml", "xmls"];

/// Of a folder with several, the first is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    Coco,
    Cvat,
    Voc,
    LabelStudio,
}

/// Label files of one format.
pub(in crate::dataset) struct Choice {
    /// The folder under which their images are looked for.
    pub(super) root: PathBuf,
    pub(super) format: Format,
    /// Each with the split that its path or a list names.
    pub(super) files: Vec<(PathBuf, Option<&'static str>)>,
    /// Whether the user named the one file.
    pub(super) named: bool,
    pub(super) image_sets: Vec<ImageSets>,
}

/// `None` if `path` neither is nor holds such a file.
pub(in crate::dataset) fn choose(path: &Path, wanted: Option<Kind>, report: &mut Report) -> Option<Choice> {
    let folder = if path.is_dir() { path } else { files::parent(path) };
    let named = path.is_file() && !files::has_extension(path, &config::EXTENSIONS);
    let mut candidates =
        if named { vec![path.to_owned()] } else { files::walk(path.exists().then_some(folder)?).ok()? };
    candidates.retain(|file| files::has_extension(file, &["json", "xml"]));
    let formats = files::in_parallel(&candidates, |file| format_of(file));
    let found = || formats.iter().zip(&candidates).filter_map(|(format, file)| Some(((*format)?, file)));

    let below = |file: &Path| file.strip_prefix(folder).unwrap_or(file).to_string_lossy().to_lowercase();
    let rank =
        |format, file: &Path| (format, if format == Format::Coco { unlikeliness(&below(file), wanted) } else { 0 });
    let best = found().map(|(format, file)| rank(format, file)).min()?;
    let (chosen, passed): (Vec<_>, Vec<_>) = found().partition(|(format, file)| rank(*format, file) == best);
    let [chosen, mut passed] =
        [chosen, passed].map(|files| Vec::from_iter(files.into_iter().map(|(_, file)| file.clone())));
    let (format, root) = (best.0, root_of(folder));
    let name = match format {
        Format::Coco => "COCO JSON",
        Format::Cvat => "CVAT XML",
        Format::Voc => "Pascal VOC XML",
        Format::LabelStudio => "Label Studio JSON",
    };
    let mut choice = Choice { root, format, files: Vec::new(), named, image_sets: Vec::new() };
    if format == Format::Voc {
        // An XML file among the labels that does not look like one is a damaged one.
        let folders: BTreeSet<&Path> = chosen.iter().map(|file| files::parent(file)).collect();
        let is_label = |(format, file): &(&Option<Format>, &PathBuf)| match format {
            Some(format) => *format == Format::Voc,
            None => files::has_extension(file, &["xml"]) && folders.contains(files::parent(file)),
        };
        choice.take_one_an_image(
            formats.iter().zip(&candidates).filter(is_label).map(|(_, file)| file).collect(),
            report,
        );
    } else {
        // A file that is named like the others but does not look like them is a damaged one.
        let pattern = |file: &Path| {
            let name = files::lower_name(file);
            String::from_iter(
                name.split(|c: char| !c.is_alphanumeric()).map(|word| split_name(word).map_or(word, |_| "*")),
            )
        };
        let patterns: BTreeSet<String> = chosen.iter().map(|file| pattern(file)).collect();
        let unknown = formats.iter().zip(&candidates).filter(|(format, _)| format.is_none()).map(|(_, file)| file);
        let damaged = unknown.filter(|file| patterns.contains(&pattern(file))).cloned();
        passed.extend(choice.take_one_a_split(chosen.into_iter().chain(damaged).collect()));
    }
    let place = if let [(only, _)] = &choice.files[..] { only } else { folder };
    report.add(Finding::note(Code::Format, format!("the labels are {name}"), "").in_file(place));
    for file in passed {
        let (message, help) = match below(&file).contains("keypoint") {
            true => ("files of keypoints passed over", "to train on them, pass --task pose"),
            false => ("label files passed over for others", "to read one, give its path as the data set"),
        };
        report.tally(Finding::note(Code::LabelChoice, message, help).in_file(file));
    }
    Some(choice)
}

impl Choice {
    /// Returns the files that are passed over.
    fn take_one_a_split(&mut self, mut chosen: Vec<PathBuf>) -> Vec<PathBuf> {
        let top = if self.named { Path::new("") } else { &self.root };
        let split = |file: &Path| split_in_name(file).or_else(|| split_of_folder(file, top));
        // Beside a file for train, one for all images or for train and val would put val into train.
        let is_whole = |file: &Path| split(file).is_none() || files::lower_name(file).contains("trainval");
        let has_train = chosen.iter().any(|file| split(file) == Some("train") && !is_whole(file));
        let passed = chosen.extract_if(.., |file| has_train && is_whole(file)).collect();
        self.files = chosen.into_iter().map(|file| (file.clone(), split(&file))).collect();
        passed
    }

    fn take_one_an_image(&mut self, chosen: Vec<&PathBuf>, report: &mut Report) {
        let above = chosen.iter().flat_map(|file| file.ancestors().skip(1).take(3));
        let homes: BTreeSet<&Path> = above.filter(|home| !self.named && home.starts_with(&self.root)).collect();
        self.image_sets = homes.into_iter().rev().filter_map(|home| ImageSets::read(home, report)).collect();
        for file in chosen {
            let splits = self.splits_of(file);
            if splits.is_empty() {
                let message = "label files that no list in ImageSets names, left out";
                report.tally(Finding::warning(Code::LabelUnlisted, message, "add them to a list").in_file(file));
            }
            self.files.extend(splits.into_iter().map(|split| (file.clone(), split)));
        }
    }

    /// Those of a VOC label file or image: from the nearest lists, else from its folder.
    pub(super) fn splits_of(&mut self, file: &Path) -> Vec<Option<&'static str>> {
        match self.image_sets.iter_mut().find(|sets| file.starts_with(&sets.home)) {
            Some(sets) => sets.splits_of(file).into_iter().map(Some).collect(),
            None => vec![split_of_folder(file, &self.root)],
        }
    }
}

/// The images of a folder that holds only labels lie beside it.
fn root_of(folder: &Path) -> PathBuf {
    let bare = folder == Path::new(".");
    let named = if bare { folder.canonicalize().unwrap_or_default() } else { folder.to_owned() };
    let only_labels = LABEL_FOLDERS.contains(&files::lower_name(&named).as_str())
        && image::under(folder).is_ok_and(|images| images.is_empty());
    if only_labels { files::parent(&named) } else { folder }.to_owned()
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
    let head = source::head(file, HEAD_BYTES)?.to_ascii_lowercase();
    if files::has_extension(file, &["xml"]) {
        let (_, rest) = head.split_once("<annotation")?;
        return Some(if rest.starts_with('s') { Format::Cvat } else { Format::Voc });
    }
    let has_key = |keys: &[&str]| keys.iter().any(|key| head.contains(&format!("\"{key}\"")));
    // A long list of categories can come before everything else.
    let is_long = head.len() as u64 > HEAD_BYTES / 4;
    if has_key(&["from_name", "rectanglelabels", "polygonlabels", "was_cancelled", "total_annotations"]) {
        Some(Format::LabelStudio)
    } else if !head.trim_start().starts_with('[') && has_key(&["images", "annotations", "categories"]) {
        (has_key(&["file_name", "image_id", "coco_url"]) || is_long && has_key(&["categories"])).then_some(Format::Coco)
    } else {
        None
    }
}

/// As in `instances_val2017.json`.
fn split_in_name(file: &Path) -> Option<&'static str> {
    files::lower_name(file).rsplit(|character: char| !character.is_alphanumeric()).find_map(split_name)
}
