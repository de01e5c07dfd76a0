//! Picking the label files among a folder's JSON, XML and CSV files.

use super::formats::{EXTENSIONS, Format};
use super::image_sets::ImageSets;
use crate::dataset::layout::Layout;
use crate::dataset::locate::locate;
use crate::dataset::report::Report;
use crate::dataset::split_names::{is_default, split_in_words, split_name, split_of_folder};
use crate::dataset::{Kind, SPLITS, config, source};
use crate::{Code, files, image};
use plumbline_findings::Finding;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const LABEL_FOLDERS: [&str; 9] =
    ["annotations", "annotation", "annots", "labels", "label", "json", "jsons", "xml", "xmls"];

/// Label files of one format.
pub(in crate::dataset) struct Choice {
    /// The folder under which their images are looked for.
    pub(super) root: PathBuf,
    pub(super) format: Format,
    pub(super) files: Vec<LabelFile>,
    /// Whether the user gave the path of the one file.
    pub(super) named: bool,
    /// Whether each file labels one image.
    pub(super) is_per_image: bool,
    pub(super) image_sets: Vec<ImageSets>,
    /// The names, in lower case and without extensions, of the files that could not be read.
    pub(super) unread: HashSet<OsString>,
}

pub(super) struct LabelFile {
    pub path: PathBuf,
    /// The split that its path or a list gives.
    pub split: Option<&'static str>,
    pub role: Role,
}

/// What is taken from a file. One for no split often repeats the images of the files for `train` and `val`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// All its images.
    Main,
    /// The images that no main file has. They join `train`.
    Remainder,
    /// Nothing. It is an error if it has images that no other file has, since they could be meant for any split.
    Unknown,
}

/// `None` if `path` is not such a file, and holds none.
pub(in crate::dataset) fn choose(path: &Path, wanted: Option<Kind>, report: &mut Report) -> Option<Choice> {
    let folder = if path.is_dir() { path } else { files::parent(path) };
    let named = path.is_file() && !files::has_extension(path, &config::EXTENSIONS);
    let mut candidates =
        if named { vec![path.to_owned()] } else { files::walk(path.exists().then_some(folder)?).ok()? };
    candidates.retain(|file| files::has_extension(file, &EXTENSIONS));
    let formats = files::in_parallel(&candidates, |file| Format::of(file));

    let below = |file: &Path| file.strip_prefix(folder).unwrap_or(file).to_string_lossy().to_lowercase();
    let rank = |format, file: &Path| (format, if format == Format::Coco { coco_rank(&below(file), wanted) } else { 0 });
    let ranks = Vec::from_iter(formats.iter().zip(&candidates).map(|(format, file)| Some(rank((*format)?, file))));
    let best = *ranks.iter().flatten().min()?;
    let (mut chosen, mut passed, mut unrecognised) = (Vec::new(), Vec::new(), Vec::new());
    for (file, rank) in candidates.into_iter().zip(ranks) {
        match rank {
            Some(rank) if rank == best => chosen.push(file),
            Some(_) => passed.push(file),
            None => unrecognised.push(file),
        }
    }
    let (format, root) = (best.0, root_of(folder));
    let is_per_image = format.is_per_image(&chosen[0]);
    chosen.extend(damaged(unrecognised, &chosen, is_per_image));
    chosen.sort();
    let mut choice =
        Choice { root, format, files: Vec::new(), named, is_per_image, image_sets: Vec::new(), unread: HashSet::new() };
    if is_per_image {
        choice.take_files_of_images(chosen, report);
    } else {
        choice.take_files_of_splits(chosen);
    }
    let place = if let [only] = &choice.files[..] { &only.path } else { folder };
    report.add(Finding::note(Code::Format, format!("the labels are {}", format.name()), "").in_file(place));
    for file in passed {
        let finding = match below(&file).contains("keypoint") {
            true => {
                Finding::note(Code::LabelChoice, "files of keypoints passed over", "to train on them, pass --task pose")
            }
            false => passed_over(),
        };
        report.tally(finding.in_file(file));
    }
    Some(choice)
}

pub(super) fn passed_over() -> Finding {
    Finding::note(Code::LabelChoice, "label files passed over for others", "to read one, give its path as the data set")
}

/// The files that are placed or named like the chosen ones, although their content is not. They are read, so that
/// their damage is reported.
fn damaged(mut unrecognised: Vec<PathBuf>, chosen: &[PathBuf], is_per_image: bool) -> Vec<PathBuf> {
    if is_per_image {
        let folders: BTreeSet<&Path> = chosen.iter().map(|file| files::parent(file)).collect();
        let is_json = files::has_extension(&chosen[0], &["json"]);
        // JSON is also used for notes and settings, which are small and parse.
        let could_be_labels = |file: &Path| match is_json {
            true => files::has_extension(file, &["json"]) && !is_valid_json(file),
            false => files::has_extension(file, &["xml"]),
        };
        unrecognised.retain(|file| folders.contains(files::parent(file)) && could_be_labels(file));
    } else {
        let pattern = |file: &Path| {
            let name = files::lower_name(file);
            let words = name.split(|character: char| !character.is_alphanumeric());
            String::from_iter(words.map(|word| split_name(word).map_or(word, |_| "*")))
        };
        let patterns: BTreeSet<String> = chosen.iter().map(|file| pattern(file)).collect();
        unrecognised.retain(|file| patterns.contains(&pattern(file)));
    }
    unrecognised
}

fn is_valid_json(file: &Path) -> bool {
    source::load(file).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok())
}

impl Choice {
    fn take_files_of_splits(&mut self, chosen: Vec<PathBuf>) {
        let top = if self.named { Path::new("") } else { &self.root };
        let is_joint = |file: &Path| files::lower_name(file).replace(['_', '-'], "").contains("trainval");
        let split = |file: &Path| match is_joint(file) {
            true => Some("train"),
            false => split_in_words(&files::lower_name(file)).or_else(|| split_of_folder(file, top)),
        };
        let main_splits = Vec::from_iter(chosen.iter().filter(|file| !is_joint(file)).filter_map(|file| split(file)));
        for path in chosen {
            let split = split(&path);
            let role = if main_splits.is_empty() || split.is_some() && !is_joint(&path) {
                Role::Main
            } else if is_joint(&path) || is_default(&files::lower_name(&path)) || !main_splits.contains(&"train") {
                Role::Remainder
            } else {
                Role::Unknown
            };
            self.files.push(LabelFile { path, split, role });
        }
        self.files.sort_by_key(|file| file.role);
    }

    /// Gives a label file the split that the YAML file lists it under, as in `val: labels/b.json`.
    pub(super) fn follow_yaml(&mut self, layout: &Layout) {
        let Some(config) = layout.config.as_ref().filter(|_| !self.is_per_image) else { return };
        let mut listed = HashMap::new();
        for split in SPLITS {
            for written in config.get(split).into_iter().flat_map(|setting| setting.texts()) {
                let found = locate(written, &[&layout.root, files::parent(&config.file)]);
                listed.extend(found.and_then(|found| found.path.canonicalize().ok()).map(|path| (path, split)));
            }
        }
        for file in &mut self.files {
            if let Some(&split) = file.path.canonicalize().ok().and_then(|path| listed.get(&path)) {
                (file.split, file.role) = (Some(split), Role::Main);
            }
        }
        self.files.sort_by_key(|file| file.role);
    }

    fn take_files_of_images(&mut self, chosen: Vec<PathBuf>, report: &mut Report) {
        let above = chosen.iter().flat_map(|file| file.ancestors().skip(1).take(3));
        let homes: BTreeSet<&Path> = above.filter(|home| !self.named && home.starts_with(&self.root)).collect();
        self.image_sets = homes.into_iter().rev().filter_map(|home| ImageSets::read(home, report)).collect();
        for path in chosen {
            let splits = self.splits_of(&path);
            if splits.is_empty() {
                let message = "label files that no list in ImageSets names, left out";
                report.tally(Finding::warning(Code::LabelUnlisted, message, "add them to a list").in_file(&path));
            }
            self.files.extend(splits.into_iter().map(|split| LabelFile {
                path: path.clone(),
                split,
                role: Role::Main,
            }));
        }
    }

    /// The splits of an image or of its own label file: those of the nearest lists, or else that of its folder.
    pub(super) fn splits_of(&mut self, file: &Path) -> Vec<Option<&'static str>> {
        match self.image_sets.iter_mut().find(|sets| file.starts_with(&sets.home)) {
            Some(sets) => sets.splits_of(file).into_iter().map(Some).collect(),
            None => vec![split_of_folder(file, &self.root)],
        }
    }
}

/// If a folder holds only labels, their images are looked for in its parent.
fn root_of(folder: &Path) -> PathBuf {
    let bare = folder == Path::new(".");
    let named = if bare { folder.canonicalize().unwrap_or_default() } else { folder.to_owned() };
    let only_labels = LABEL_FOLDERS.contains(&files::lower_name(&named).as_str())
        && image::under(folder).is_ok_and(|images| images.is_empty());
    if only_labels { files::parent(&named) } else { folder }.to_owned()
}

/// COCO has several files for each split, which their names tell apart. Those of the lowest rank are read.
fn coco_rank(path: &str, wanted: Option<Kind>) -> u8 {
    if ["captions", "panoptic", "stuff_", "image_info"].iter().any(|word| path.contains(word)) {
        2
    } else {
        u8::from(path.contains("keypoint") != (wanted == Some(Kind::Keypoints)))
    }
}
