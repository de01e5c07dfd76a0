//! Finding each image's label file.

use crate::Code;
use crate::dataset::classes::is_names_file;
use crate::dataset::layout::{IMAGE_FOLDERS, Layout};
use crate::dataset::report::Report;
use crate::dataset::split_name;
use crate::{files, image};
use plumbline_findings::Finding;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// What folders of labels are called, in lower case.
const DOTA_FOLDERS: [&str; 2] = ["labeltxt", "annfiles"];
const OTHER_FOLDERS: [&str; 3] = ["labels", "label", "annotations"];

pub(super) fn is_dota_folder(folder: &Path) -> bool {
    DOTA_FOLDERS.contains(&files::lower_name(folder).as_str()) || is_dota_release(folder)
}

/// As in `labelTxt-v1.5`.
fn is_dota_release(folder: &Path) -> bool {
    let name = files::lower_name(folder);
    let version = name.strip_prefix("labeltxt").map(|rest| rest.trim_start_matches(['-', '_', 'v']));
    version.is_some_and(|version| version.starts_with(|character: char| character.is_ascii_digit()))
}

/// The folders beside `folder` that have its name with a word for labels in place of the word for images, as
/// `train_labels` has for `train_images`, and `trainlabelr` for `trainimgr`.
pub(in crate::dataset) fn label_folders_named_like(folder: &Path) -> Vec<PathBuf> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let lower = name.to_ascii_lowercase();
    let Some((start, word)) = IMAGE_FOLDERS.iter().find_map(|word| Some((lower.find(word)?, word))) else {
        return Vec::new();
    };
    let words = OTHER_FOLDERS.into_iter().chain(["annotation", "anns", "ann", "xml", "json", "Labels", "Annotations"]);
    let renamed =
        words.map(|new| folder.with_file_name(format!("{}{new}{}", &name[..start], &name[start + word.len()..])));
    renamed.filter(|other| other.is_dir()).collect()
}

pub(super) struct Pair<'a> {
    pub image: &'a Path,
    pub labels: Option<PathBuf>,
}

/// The images of each split with their label files. All images of one folder take them from one folder.
pub(super) fn pair<'a>(layout: &'a Layout, report: &mut Report) -> Vec<Vec<Pair<'a>>> {
    let images = || layout.splits.iter().flat_map(|(_, images)| images);
    let folders: BTreeSet<&Path> = images().map(|image| files::parent(image)).collect();
    // Where a data set has both kinds, its YAML file was written for `labels`.
    let names = match layout.config {
        Some(_) => [&OTHER_FOLDERS[..], &DOTA_FOLDERS].concat(),
        None => [&DOTA_FOLDERS[..], &OTHER_FOLDERS].concat(),
    };
    let mut search = Search { names, label_folders: HashMap::new(), text_files: BTreeMap::new() };
    let mut labels: HashMap<PathBuf, PathBuf> = HashMap::new();
    let mut used = BTreeSet::new();
    for folder in folders {
        used.extend(search.pair_folder(folder, &mut labels, report));
    }

    let claimed: HashSet<&PathBuf> = labels.values().collect();
    for file in used.iter().flat_map(|folder| &search.text_files[folder].files) {
        if !claimed.contains(file) && !is_about_the_set(file) {
            let help = format!("add the images, as {}, or remove the label files", image::FORMATS);
            report
                .tally(Finding::warning(Code::LabelOrphan, "label files with no image, left out", help).in_file(file));
        }
    }
    let key = |image: &Path| files::parent(image).join(image.file_name().unwrap_or_default());
    let mut owners = HashMap::new();
    for image in images() {
        if let Some(file) = labels.get(&key(image))
            && owners.insert(file, image).is_some_and(|other| other != image)
        {
            let help = "give images that differ only in their extension different names";
            report.tally(Finding::warning(Code::LabelShared, "label files that serve two images", help).in_file(file));
        }
    }
    let pair = |image: &'a PathBuf| Pair { image, labels: labels.get(&key(image)).cloned() };
    layout.splits.iter().map(|(_, images)| images.iter().map(pair).collect()).collect()
}

/// Remembers every folder that it lists, since thousands of image folders can share one parent.
struct Search {
    names: Vec<&'static str>,
    /// The folders of labels directly in a folder, the preferred first.
    label_folders: HashMap<PathBuf, Vec<PathBuf>>,
    text_files: BTreeMap<PathBuf, TextFiles>,
}

impl Search {
    /// Pairs every image in the folder, listed or not, so that the labels of an unlisted image are not reported.
    /// Returns the folder of labels.
    fn pair_folder(
        &mut self,
        folder: &Path,
        labels: &mut HashMap<PathBuf, PathBuf>,
        report: &mut Report,
    ) -> Option<PathBuf> {
        let mut images = report.check(files::list(folder))?.files;
        images.retain(|file| image::is_named_as_image(file));
        let candidates = self.candidates(folder);
        for candidate in &candidates {
            if !self.text_files.contains_key(candidate) {
                self.text_files.insert(candidate.clone(), TextFiles::new(report.check(files::list(candidate))?.files));
            }
        }
        let serves =
            |candidate: &&PathBuf| images.iter().any(|image| self.text_files[*candidate].find(image).is_some());
        let mut serving = candidates.iter().filter(serves);
        let Some(chosen) = serving.next() else {
            return candidates.into_iter().find(|candidate| candidate != folder);
        };
        if let Some(other) = serving.next() {
            let message = "folders of labels passed over for another that fits the same images";
            let help = format!("{} is read; move it away to use this one", chosen.display());
            report.tally(Finding::note(Code::LabelFolder, message, help).in_file(other));
        }
        labels.extend(
            images.iter().filter_map(|image| Some((image.clone(), self.text_files[chosen].find(image)?.clone()))),
        );
        Some(chosen.clone())
    }

    /// The folders that could hold the labels of the images in `folder`, the likeliest first.
    fn candidates(&mut self, folder: &Path) -> Vec<PathBuf> {
        // `.` does not say what it is called, or what lies beside it.
        let named = folder.file_name().map_or_else(|| folder.canonicalize().ok(), |_| None);
        let named = named.as_deref().unwrap_or(folder);
        let mut candidates = Vec::new();
        // images/train -> labels/train, and train/images -> train/labels
        if let Some(images) = named.ancestors().find(|up| IMAGE_FOLDERS.contains(&files::lower_name(up).as_str())) {
            let below = named.strip_prefix(images).unwrap_or(Path::new(""));
            candidates.extend(self.label_folders(files::parent(images)).iter().map(|labels| labels.join(below)));
        }
        // DOTA's images unpack into images/part1/images and so on, and its labels into one folder.
        for images in named.ancestors().take(3).filter(|up| IMAGE_FOLDERS.contains(&files::lower_name(up).as_str())) {
            let releases = self.label_folders(files::parent(images)).iter();
            candidates.extend(releases.filter(|labels| labels.ancestors().take(2).any(is_dota_release)).cloned());
        }
        // train -> train/labels, labels/train, and train itself
        candidates.extend(self.label_folders(folder).to_vec());
        let beside = self.label_folders(files::parent(named)).to_vec();
        candidates.extend(beside.iter().map(|labels| labels.join(named.file_name().unwrap_or_default())));
        candidates.push(folder.to_owned());
        candidates.extend(label_folders_named_like(named));
        // photos -> labels. Not for a split's folder, since the images of two splits often have the same names.
        if split_name(&files::lower_name(named)).is_none() {
            candidates.extend(beside);
        }
        let mut seen = HashSet::new();
        let tidy = candidates.iter().map(|candidate| candidate.components().collect::<PathBuf>());
        tidy.filter(|candidate| candidate.is_dir() && seen.insert(candidate.clone())).collect()
    }

    fn label_folders(&mut self, folder: &Path) -> &[PathBuf] {
        self.label_folders.entry(folder.to_owned()).or_insert_with(|| {
            let inside = files::list(folder).unwrap_or_default().folders;
            let called = |name| inside.iter().filter(move |folder| files::lower_name(folder) == name).cloned();
            let mut found: Vec<PathBuf> = self.names.iter().copied().flat_map(called).collect();
            for release in inside.iter().filter(|folder| is_dota_release(folder)) {
                // Each release has oriented boxes, and the same as upright ones for its second task.
                let mut unpacked = files::list(release).unwrap_or_default().folders;
                unpacked
                    .sort_by_key(|folder| ["hbb", "task2"].iter().any(|word| files::lower_name(folder).contains(word)));
                found.extend([release.clone()].into_iter().chain(unpacked));
            }
            found
        })
    }
}

/// The text files of one folder.
struct TextFiles {
    files: Vec<PathBuf>,
    by_stem: HashMap<OsString, usize>,
    by_lower_stem: HashMap<OsString, usize>,
}

impl TextFiles {
    fn new(mut files: Vec<PathBuf>) -> Self {
        files.retain(|file| files::has_extension(file, &["txt"]));
        let stems = || files.iter().enumerate().filter_map(|(index, file)| Some((file.file_stem()?, index)));
        let by_stem = stems().map(|(stem, index)| (stem.to_owned(), index)).collect();
        let by_lower_stem = stems().map(|(stem, index)| (stem.to_ascii_lowercase(), index)).collect();
        Self { files, by_stem, by_lower_stem }
    }

    /// For `a.jpg`: `a.txt`, else `a.jpg.txt`, else `a.txt` in other letter case.
    fn find(&self, image: &Path) -> Option<&PathBuf> {
        let stem = image.file_stem()?;
        let exact = self.by_stem.get(stem).or_else(|| self.by_stem.get(image.file_name()?));
        Some(&self.files[*exact.or_else(|| self.by_lower_stem.get(&stem.to_ascii_lowercase()))?])
    }
}

fn is_about_the_set(file: &Path) -> bool {
    let name = files::lower_name(file);
    is_names_file(file)
        || split_name(name.trim_end_matches(".txt")).is_some()
        || ["readme", "license", "licence", "notes"].iter().any(|start| name.starts_with(start))
}
