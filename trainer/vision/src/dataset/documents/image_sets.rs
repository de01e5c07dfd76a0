//! Pascal VOC's lists of the images in each split.

use crate::Code;
use crate::dataset::report::Report;
use crate::dataset::source;
use crate::dataset::split_names::{is_default, split_in_words, split_name};
use crate::{files, image};
use plumbline_findings::Finding;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The lists of one `ImageSets` folder.
pub(super) struct ImageSets {
    /// The folder that holds it.
    pub home: PathBuf,
    /// By [`key`].
    entries: BTreeMap<String, Entry>,
    lists_train: bool,
}

struct Entry {
    splits: Vec<&'static str>,
    list: PathBuf,
    line: usize,
    met: bool,
}

impl ImageSets {
    /// `None` if `home` has no list that names a split.
    pub fn read(home: &Path, report: &mut Report) -> Option<Self> {
        let inside = |folder: &Path, name: &str| {
            files::list(folder).ok()?.folders.into_iter().find(|inner| files::lower_name(inner) == name)
        };
        let sets = inside(home, "imagesets")?;
        let folders = [inside(&sets, "main"), Some(sets.clone()), inside(&sets, "segmentation")];
        let mut lists =
            folders.into_iter().flatten().map(|folder| lists_in(&folder)).find(|lists| !lists.is_empty())?;
        // `trainval` and `default` only add the images that no other list has.
        let adds_the_rest =
            |list: &Path| files::lower_name(list).contains("trainval") || is_default(&files::lower_name(list));
        lists.sort_by_key(|(_, list)| adds_the_rest(list));
        let mut entries: BTreeMap<String, Entry> = BTreeMap::new();
        for (split, list) in lists {
            let text = report.check(source::load(&list)).unwrap_or_default();
            for (line, row) in source::lines(&text).filter(|(_, row)| !row.starts_with('#')) {
                // A class's list follows each image with 1, 0 or -1, for whether it shows the class.
                let of_class = row
                    .rsplit_once([' ', '\t'])
                    .filter(|(_, flag)| !is_plain(&list) && ["1", "0", "-1"].contains(flag));
                let path = of_class.map_or(row, |(path, _)| path.trim_end()).trim_matches(['"', ',', ';']);
                let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
                let new = || Entry { splits: vec![split], list: list.clone(), line, met: false };
                let entry = entries.entry(key(Path::new(name))).or_insert_with(new);
                if !adds_the_rest(&list) && !entry.splits.contains(&split) {
                    entry.splits.push(split);
                    // VoTT splits each class's images on their own, so its lists can disagree.
                    entry.splits.retain(|&split| of_class.is_none() || split != "train");
                }
            }
        }
        let lists_train = entries.values().any(|entry| entry.splits.contains(&"train"));
        Some(Self { home: home.to_owned(), entries, lists_train })
    }

    /// The splits of an image or a label file. If train has no list, it gets every file that is not listed.
    pub fn splits_of(&mut self, file: &Path) -> Vec<&'static str> {
        match self.entries.get_mut(&key(file)) {
            Some(entry) => {
                entry.met = true;
                entry.splits.clone()
            }
            None => Vec::from_iter((!self.lists_train).then_some("train")),
        }
    }

    /// Warns of the entries that [`Self::splits_of`] was never asked about.
    pub fn report_unmet(&self, report: &mut Report) {
        for entry in self.entries.values().filter(|entry| !entry.met) {
            let message = "listed images that have neither a label file nor an image, left out";
            let finding = Finding::warning(Code::ImageMissing, message, "add the files, or remove the lines");
            report.tally(finding.at(&entry.list, entry.line));
        }
    }
}

/// The lists in a folder, each with its split. A list such as `cat_val.txt` or `val_night.txt` counts only for a split
/// that has no list of its own.
fn lists_in(folder: &Path) -> Vec<(&'static str, PathBuf)> {
    let mut all = files::list(folder).unwrap_or_default().files;
    all.retain(|file| files::has_extension(file, &["txt"]));
    let split_of = |file: &Path| split_in_words(&files::lower_name(file));
    let with_own_list = Vec::from_iter(all.iter().filter(|file| is_plain(file)).filter_map(|file| split_of(file)));
    let mut lists = Vec::from_iter(all.iter().filter_map(|file| Some((split_of(file)?, file.clone()))));
    lists.retain(|(split, file)| is_plain(file) || !with_own_list.contains(split));
    let default = all.into_iter().find(|file| files::lower_name(file) == "default.txt").filter(|_| !lists.is_empty());
    lists.extend(default.map(|file| ("train", file)));
    lists
}

/// Whether the list has only a split for its name.
fn is_plain(list: &Path) -> bool {
    split_name(files::lower_name(list).trim_end_matches(".txt")).is_some()
}

/// A file's name in lower case without its extension. Names in lists have dots but often no extension.
fn key(file: &Path) -> String {
    let extended = image::is_named_as_image(file) || files::has_extension(file, &["xml", "json"]);
    let name = if extended { file.file_stem() } else { file.file_name() };
    source::composed(&name.unwrap_or_default().to_string_lossy()).to_lowercase()
}
