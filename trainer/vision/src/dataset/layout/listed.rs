//! Following the paths in a YAML file and in lists of images.

use super::conventional;
use crate::Code;
use crate::dataset::SPLITS;
use crate::dataset::config::Config;
use crate::dataset::locate::{by_tail, locate};
use crate::dataset::report::{Report, quoted};
use crate::dataset::source;
use crate::{files, image};
use plumbline_findings::Finding;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub(super) struct Finder<'a> {
    config: Option<&'a Config>,
    /// The folder that was given, or that holds the YAML file.
    home: PathBuf,
    /// Where `path:` leads; else `home`.
    root: PathBuf,
    /// The parents of the listed splits' folders.
    parents: Vec<PathBuf>,
    /// The images under `root` by file name; `None` for a name that several have.
    by_name: OnceCell<HashMap<OsString, Option<PathBuf>>>,
}

/// A split's images, and its paths that lead to none.
#[derive(Default)]
pub(super) struct Found {
    pub images: Vec<PathBuf>,
    pub problems: Vec<Finding>,
}

impl Found {
    /// If the split is found in another place, its wrong paths are no longer reported.
    pub fn replace_with(&mut self, images: Vec<PathBuf>) {
        if !images.is_empty() {
            *self = Self { images, problems: Vec::new() };
        }
    }
}

impl<'a> Finder<'a> {
    pub fn new(home: PathBuf, config: Option<&'a Config>, report: &mut Report) -> Self {
        let mut root = home.clone();
        if let Some(config) = config
            && let Some(setting) = config.get("path")
            && let Some(written) = setting.texts().next()
        {
            let located = locate(written, &[&home]).filter(|located| located.path.is_dir());
            let stale = located.as_ref().is_none_or(|located| located.moved);
            // If the file is kept apart from its data, its path may start at the working folder.
            let from_here = Some(PathBuf::from(written)).filter(|path| path.is_dir() && !holds_data(&home));
            root = located.map(|located| located.path).or(from_here).unwrap_or(root);
            if stale {
                let message =
                    format!("there is no {} from here, so paths start at {}", quoted(written), root.display());
                report.add(
                    Finding::note(Code::PathStale, message, "correct or remove `path`").at(&config.file, setting.line),
                );
            }
        }
        Self { config, home, root, parents: Vec::new(), by_name: OnceCell::new() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn lists_splits(&self) -> bool {
        self.config.is_some_and(|config| SPLITS.iter().any(|split| config.get(split).is_some()))
    }

    /// Where to look for a split that is not listed: beside the listed ones, else at the root.
    pub fn folders_to_search(&self) -> Vec<PathBuf> {
        if self.parents.is_empty() { vec![self.root.clone(), self.home.clone()] } else { self.parents.clone() }
    }

    /// What the YAML file gives for a split.
    pub fn listed(&mut self, split: &str, report: &mut Report) -> Found {
        let mut found = Found::default();
        let Some((config, setting)) = self.config.and_then(|config| Some((config, config.get(split)?))) else {
            return found;
        };
        let mut lost = Vec::new();
        for written in setting.texts() {
            let here = |finding: Finding| finding.at(&config.file, setting.line);
            let bases = [self.root.as_path(), &self.home];
            let Some(located) = locate(written, &bases).filter(|_| !written.is_empty()) else {
                lost.push(format!("{split} is said to be {}, which does not exist", quoted(written)));
                continue;
            };
            if located.moved {
                let message = "paths that do not exist as written, and were found by their ends";
                report.tally(here(Finding::note(
                    Code::PathStale,
                    message,
                    format!("it was read as {}", located.path.display()),
                )));
            } else if let Some(beside) = written.starts_with("..").then(|| by_tail(written, &bases)).flatten()
                && beside.canonicalize().ok() != located.path.canonicalize().ok()
            {
                let message = format!("{} is read as written, but {} exists too", quoted(written), beside.display());
                report.add(here(Finding::warning(
                    Code::PathAmbiguous,
                    message,
                    "if that one is meant, remove the `../`",
                )));
            }
            let errors = report.failures();
            let images = self.images(&located.path, report);
            if images.is_empty() && report.failures() == errors {
                lost.push(format!("{split} is said to be {}, which holds no images", quoted(written)));
            }
            found.images.extend(images);
            let named = located.path.ancestors().take(2).find(|path| conventional::split_of(path).is_some());
            if let Some(parent) = named.filter(|_| !image::is_named_as_image(&located.path)).map(files::parent)
                && !self.parents.iter().any(|known| known == parent)
            {
                self.parents.push(parent.to_owned());
            }
        }
        // Exports list all three splits even when one of them has no images.
        let optional = split != "train" && found.images.is_empty();
        let problem = |message| match optional {
            true => Finding::warning(Code::SplitMissing, message, "correct the path; until then the split is left out"),
            false => {
                Finding::error(Code::SplitMissing, message, "correct the path, which starts at the YAML file's folder")
            }
        };
        found.problems = lost.into_iter().map(|message| problem(message).at(&config.file, setting.line)).collect();
        found
    }

    /// The images that a folder, a list or an image file stands for.
    pub fn images(&self, path: &Path, report: &mut Report) -> Vec<PathBuf> {
        if path.is_dir() {
            report.check(image::under(&conventional::image_folder(path))).unwrap_or_default()
        } else if image::is_named_as_image(path) {
            vec![path.to_owned()]
        } else if let Some(finding) = crate::dataset::unsupported::by_extension(path) {
            report.add(finding);
            Vec::new()
        } else {
            let text = report.check(source::load(path)).unwrap_or_default();
            let rows =
                source::lines(&text).filter(|(_, row)| !row.starts_with('#') || image::is_named_as_image(row.as_ref()));
            rows.filter_map(|(line, row)| self.listed_image(row.trim_matches('"'), path, line, report)).collect()
        }
    }

    fn listed_image(&self, written: &str, list: &Path, line: usize, report: &mut Report) -> Option<PathBuf> {
        let located =
            locate(written, &[files::parent(list), &self.root, &self.home]).filter(|found| found.path.is_file());
        let (path, moved) = match located {
            Some(located) => (Some(located.path), located.moved),
            None => (self.named(written.rsplit(['/', '\\']).next().unwrap_or(written)), true),
        };
        match &path {
            None => {
                let message = format!("there is no image {}, nor a single one of that name elsewhere", quoted(written));
                let help = "write one image's path a line, or remove the line";
                report.check_image::<()>(Err(Finding::error(Code::ImageMissing, message, help).at(list, line)), None);
            }
            Some(path) if moved => {
                let message = "listed images that are not where the list says, and were found by name";
                report.tally(
                    Finding::note(Code::ImageMoved, message, format!("it was read as {}", path.display()))
                        .at(list, line),
                );
            }
            Some(_) => {}
        }
        path
    }

    fn named(&self, name: &str) -> Option<PathBuf> {
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = HashMap::new();
            for image in image::under(&self.root).unwrap_or_default() {
                let name = image.file_name().unwrap_or_default().to_owned();
                by_name.entry(name).and_modify(|only| *only = None).or_insert(Some(image));
            }
            by_name
        });
        by_name.get(std::ffi::OsStr::new(name))?.clone()
    }
}

fn holds_data(folder: &Path) -> bool {
    files::list(folder).unwrap_or_default().folders.iter().any(|folder| conventional::is_part_of_dataset(folder))
}
