//! Pascal VOC's lists of the images in each split.

use crate::Code;
use crate::dataset::report::Report;
use crate::dataset::{source, split_name};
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
        let lists_in = |folder: PathBuf| {
            let split = |file: &Path| split_name(files::lower_name(file).strip_suffix(".txt")?);
            let files = files::list(&folder).unwrap_or_default().files;
            Vec::from_iter(files.into_iter().filter_map(|file| Some((split(&file)?, file))))
        };
        let mut lists = folders.into_iter().flatten().map(lists_in).find(|lists| !lists.is_empty())?;
        let is_joint = |list: &Path| files::lower_name(list).starts_with("trainval");
        lists.sort_by_key(|(_, list)| is_joint(list));
        let mut entries: BTreeMap<String, Entry> = BTreeMap::new();
        for (split, list) in lists {
            let text = report.check(source::load(&list)).unwrap_or_default();
            for (line, row) in source::lines(&text).filter(|(_, row)| !row.starts_with('#')) {
                let name = row.trim_matches(['"', ',', ';']).rsplit(['/', '\\']).next().unwrap_or(row);
                let new = || Entry { splits: vec![split], list: list.clone(), line, met: false };
                let entry = entries.entry(key(Path::new(name))).or_insert_with(new);
                // `trainval` only adds the images that no other list has.
                if !is_joint(&list) && !entry.splits.contains(&split) {
                    entry.splits.push(split);
                }
            }
        }
        let lists_train = entries.values().any(|entry| entry.splits.contains(&"train"));
        Some(Self { home: home.to_owned(), entries, lists_train })
    }

    /// The splits of an image or a label file. With no list for train, that is whatever is not listed.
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

/// A file's name in lower case without its extension. Names in lists have dots but often no extension.
fn key(file: &Path) -> String {
    let extended = image::is_named_as_image(file) || files::has_extension(file, &["xml"]);
    let name = if extended { file.file_stem() } else { file.file_name() };
    source::composed(&name.unwrap_or_default().to_string_lossy()).to_lowercase()
}
