//! Finding the image that a label file names, even if it has moved.

use super::Record;
use crate::Code;
use crate::dataset::layout::IMAGE_FOLDERS;
use crate::dataset::locate::Located;
use crate::dataset::report::quoted;
use crate::dataset::{source, split_of_folder};
use crate::{files, image};
use plumbline_findings::Finding;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

/// How many of a path's last parts are compared to tell images of the same name apart.
const LONGEST_TAIL: usize = 4;

pub(super) struct Images<'a> {
    root: &'a Path,
    /// Made only once an image is not beside its label file.
    index: OnceLock<Result<Index, Finding>>,
}

struct Index {
    images: Vec<PathBuf>,
    /// By each of [`keys`].
    by_key: HashMap<String, Vec<usize>>,
    /// The numbers of the images called `frame_000007` and so on, by the name of their folder.
    frames: HashMap<String, Vec<u64>>,
}

impl<'a> Images<'a> {
    pub fn under(root: &'a Path) -> Self {
        Self { root, index: OnceLock::new() }
    }

    /// The image of the first of the record's paths that is right as written. If none is, that of the first path for
    /// which a similar one exists.
    pub fn find(&self, record: &Record) -> Result<Option<Located>, Finding> {
        let mut near = Ok(None);
        for written in &record.images {
            match self.find_as(written, record) {
                Ok(Some(found)) if !found.moved => return Ok(Some(found)),
                other if matches!(near, Ok(None)) => near = other,
                _ => {}
            }
        }
        near
    }

    /// The size of the record's image, if that can be found and opened.
    pub fn size_of(&self, record: &Record) -> Option<[u32; 2]> {
        let header = image::header(&self.find(record).ok()??.path).ok()?;
        Some([header.width, header.height])
    }

    /// The numbers of the images that are named as a video's frames. With a subset, only those in its folder.
    pub fn frames(&self, subset: Option<&str>) -> Vec<u64> {
        let Ok(index) = self.index() else { return Vec::new() };
        let in_subset = subset.and_then(|subset| index.frames.get(&subset.to_lowercase()));
        in_subset.cloned().unwrap_or_else(|| index.frames.values().flatten().copied().collect())
    }

    fn index(&self) -> Result<&Index, Finding> {
        self.index.get_or_init(|| Index::of(self.root)).as_ref().map_err(Finding::clone)
    }

    /// The image whose path has the longest end in common with `written`. Of several, the one that is nearest to the
    /// record's file and split.
    fn find_as(&self, written: &str, record: &Record) -> Result<Option<Located>, Finding> {
        let written = written.replace('\\', "/");
        let beside: PathBuf = files::parent(record.file).join(&written).components().collect();
        if beside.is_file() {
            return Ok(Some(Located { path: without_parent_steps(beside), moved: false }));
        }
        let index = self.index()?;
        let Some((shortened, found)) =
            keys(&written).enumerate().find_map(|(n, key)| Some((n, index.by_key.get(&key)?)))
        else {
            return Ok(None);
        };
        let mut found: Vec<&PathBuf> = found.iter().map(|&image| &index.images[image]).collect();
        if found.len() > 1 {
            found.sort_by_cached_key(|image| self.nearness(image, &written, record));
        }
        if let [.., other, best] = found[..]
            && self.nearness(other, &written, record) == self.nearness(best, &written, record)
        {
            let message = format!("{} could be {} or {}", quoted(&written), other.display(), best.display());
            let help = "write the image's path from the data set's folder";
            return Err(Finding::error(Code::ImageAmbiguous, message, help).at(record.file, record.line));
        }
        let bare_stem = !written.contains('/') && !image::is_named_as_image(written.as_ref());
        Ok(found.pop().map(|path| Located { path: path.clone(), moved: shortened > 0 && !bare_stem }))
    }

    fn nearness(&self, image: &Path, written: &str, record: &Record) -> impl Ord + use<> {
        let folder = files::lower_name(files::parent(image));
        (
            record.split.is_some() && split_of_folder(image, self.root) == record.split,
            image.components().zip(record.file.components()).take_while(|(a, b)| a == b).count(),
            own_part(&folder) == own_part(&files::lower_name(files::parent(record.file))),
            files::lower_name(record.file).contains(&folder),
            IMAGE_FOLDERS.contains(&folder.as_str()),
            image.file_name() == Path::new(written).file_name(),
        )
    }
}

impl Index {
    fn of(root: &Path) -> Result<Self, Finding> {
        let images = image::under(root)?;
        let mut by_key: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, image) in images.iter().enumerate() {
            keys(&image.to_string_lossy().replace('\\', "/"))
                .for_each(|key| by_key.entry(key).or_default().push(index));
        }
        let mut frames: HashMap<String, Vec<u64>> = HashMap::new();
        for image in &images {
            if let Some(number) = image.file_stem().and_then(|stem| stem.to_str()?.strip_prefix("frame_")?.parse().ok())
            {
                frames.entry(files::lower_name(files::parent(image))).or_default().push(number);
            }
        }
        Ok(Self { images, by_key, frames })
    }
}

/// `labels/../images/a.jpg` as `images/a.jpg`, so that one image has one spelling.
fn without_parent_steps(path: PathBuf) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && plain.file_name().is_some() && !plain.is_symlink() {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

/// A folder's name without its word for images or labels, so that `trainimgr` and `trainlabelr` give the same.
fn own_part(name: &str) -> String {
    let words =
        ["jpegimages", "images", "image", "imgs", "img", "annotations", "annotation", "labels", "label", "xml", "json"];
    words.iter().fold(name.to_owned(), |name, word| name.replace(word, ""))
}

/// What an image is looked up by, in lower case, the best first: ever shorter tails of its path; its name without
/// the extension, which is often wrong; and that name as an upload to a web server changes it.
fn keys(path: &str) -> impl Iterator<Item = String> + use<> {
    let path = source::composed(path).to_lowercase();
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
    let mut keys =
        Vec::from_iter((parts.len().saturating_sub(LONGEST_TAIL)..parts.len()).map(|at| parts[at..].join("/")));
    if let Some(name) = parts.last() {
        let stem =
            name.rsplit_once('.').filter(|_| image::is_named_as_image(name.as_ref())).map_or(*name, |(stem, _)| stem);
        let uploaded = stem.trim().replace(' ', "_").replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "");
        keys.extend([format!("/{stem}"), format!("//{uploaded}")]);
    }
    keys.into_iter()
}
