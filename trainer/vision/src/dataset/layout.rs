//! Finding the images of each split.

mod conventional;
mod listed;

use super::classes::is_names_file;
use super::config::{self, Config};
use super::report::Report;
use super::{SPLITS, checks, unsupported};
use crate::Code;
use crate::{files, image};
use listed::Finder;
use plumbline_findings::Finding;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// What folders of images are called, in lower case.
pub(super) const IMAGE_FOLDERS: [&str; 5] = ["images", "image", "imgs", "img", "jpegimages"];

pub(super) struct Layout {
    pub root: PathBuf,
    pub config: Option<Config>,
    /// The splits that have images, each in the order of its file names. It may be empty.
    pub splits: Vec<(&'static str, Vec<PathBuf>)>,
    /// Whether nothing names a split, so that every image is in `train`.
    pub is_flat: bool,
}

pub(super) fn find(path: &Path, report: &mut Report) -> Option<Layout> {
    let opened = open(path, report);
    let (home, config) = report.check(opened)?;
    let mut finder = Finder::new(home, config.as_ref(), report);
    let mut splits = SPLITS.map(|split| (split, finder.listed(split, report)));

    for index in 0..splits.len() {
        let (split, listed) = &splits[index];
        if listed.images.is_empty() {
            let taken: HashSet<PathBuf> = identities(splits.iter().flat_map(|(_, found)| &found.images)).collect();
            let images = unlisted(split, &mut finder, &taken, report);
            splits[index].1.replace_with(images);
        }
    }
    let root = finder.root().to_owned();
    let is_flat = splits.iter().all(|(_, found)| found.images.is_empty() && found.problems.is_empty());
    if is_flat {
        splits[0].1.images = report.check(image::under(&conventional::image_folder(&root)))?;
        if !splits[0].1.images.is_empty() {
            let help = "to choose the splits, put the images in folders called train, val and test";
            report.add(
                Finding::note(Code::SplitFlat, "there are no splits, so every image is in train", help).in_file(&root),
            );
        }
    }

    let mut layout = Layout { root, config: None, splits: Vec::new(), is_flat };
    for (split, listed::Found { mut images, problems }) in splits {
        problems.into_iter().for_each(|problem| report.add(problem));
        images.sort_by(|a, b| a.file_name().cmp(&b.file_name()).then_with(|| a.cmp(b)));
        if !images.is_empty() {
            layout.splits.push((split, images));
        }
    }
    drop_repeats(&mut layout, report);
    if !is_flat {
        conventional::warn_of_unread_folders(&layout, finder.lists_splits(), report);
    }
    if layout.splits.is_empty() {
        let help = format!("give the folder that holds the images ({}) and their labels", image::FORMATS);
        let none = || Finding::error(Code::NoImages, "no images found", help).in_file(&layout.root);
        report.add(unsupported::under(&layout.root).unwrap_or_else(none));
    }
    Some(Layout { config, ..layout })
}

/// The data set's folder and its YAML file.
fn open(path: &Path, report: &mut Report) -> Result<(PathBuf, Option<Config>), Finding> {
    let kind = path.metadata().map_err(|error| files::unreadable(path, &error))?;
    if !kind.is_dir() {
        if kind.is_file() && files::has_extension(path, &config::EXTENSIONS) {
            return Ok((files::parent(path).to_owned(), Some(Config::read(path)?)));
        }
        let help = "give the data set's folder, its YAML file or its label file, and unpack an archive first";
        let neither = || {
            Finding::error(Code::NotADataset, "this is neither a folder nor a YAML, JSON or XML file", help)
                .in_file(path)
        };
        return Err(unsupported::by_extension(path).unwrap_or_else(neither));
    }
    let listing = files::list(path)?;
    let config = Config::find(&listing.files, report)?;
    let is_data = |file: &Path| {
        image::is_named_as_image(file)
            || conventional::is_list(file)
            || is_names_file(file)
            || unsupported::by_extension(file).is_some()
    };
    // Unpacking an archive often puts the data set one folder down.
    if let (None, [only]) = (&config, &listing.folders[..])
        && !conventional::is_part_of_dataset(only)
        && !only.is_symlink()
        && !listing.files.iter().any(|file| is_data(file))
    {
        report.add(Finding::note(Code::RootNested, "the data set is in this subfolder", "").in_file(only));
        return open(only, report);
    }
    Ok((path.to_owned(), config))
}

/// The images of a split that no YAML file leads to. A folder or list is passed over if the YAML file already uses
/// one of its images for another split.
fn unlisted(split: &'static str, finder: &mut Finder, taken: &HashSet<PathBuf>, report: &mut Report) -> Vec<PathBuf> {
    let mut images = Vec::new();
    let sources =
        finder.folders_to_search().iter().map(|folder| conventional::sources(folder, split)).find(|s| !s.is_empty());
    for source in sources.unwrap_or_default() {
        let found = finder.images(&source, report);
        if found.is_empty() || (finder.lists_splits() && identities(&found).any(|image| taken.contains(&image))) {
            continue;
        }
        if finder.lists_splits() {
            let message = format!("read as the {split} split, although the YAML file does not lead here");
            let help = format!("list it as `{split}`, or move it away if it should not be used");
            report.add(Finding::note(Code::SplitUnlisted, message, help).in_file(&source));
        } else if !source.iter().rev().take(2).any(|part| part == split) {
            report.add(Finding::note(Code::SplitFound, format!("read as the {split} split"), "").in_file(&source));
        }
        images.extend(found);
    }
    images
}

/// Keeps an image once in a split, and warns of one that is in two.
fn drop_repeats(layout: &mut Layout, report: &mut Report) {
    let mut homes: HashMap<PathBuf, &str> = HashMap::new();
    for (split, images) in &mut layout.splits {
        let mut identities = identities(&*images).collect::<Vec<_>>().into_iter();
        images.retain(|image| {
            let earlier = identities.next().and_then(|identity| homes.insert(identity, split));
            let finding = match earlier {
                None => return true,
                Some(home) if home == *split => {
                    Finding::note(Code::ImageRepeated, format!("images listed again in {split}, and read once"), "")
                }
                Some(home) => checks::in_two_splits(split, home),
            };
            report.tally(finding.in_file(image));
            earlier != Some(split)
        });
    }
}

/// The same path for an image, however its folder was reached. A link to a file counts as another image.
pub(super) fn identities<'a>(images: impl IntoIterator<Item = &'a PathBuf>) -> impl Iterator<Item = PathBuf> {
    let mut folders: HashMap<&Path, PathBuf> = HashMap::new();
    images.into_iter().map(move |image| {
        let folder = files::parent(image);
        let real = folders.entry(folder).or_insert_with(|| folder.canonicalize().unwrap_or_else(|_| folder.to_owned()));
        real.join(image.file_name().unwrap_or_default())
    })
}
