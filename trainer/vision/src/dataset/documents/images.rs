//! Finding the image that a label file names, wherever it lies now.

use super::Sheet;
use crate::Code;
use crate::dataset::layout::IMAGE_FOLDERS;
use crate::dataset::locate::Located;
use crate::dataset::report::quoted;
use crate::dataset::{source, split_of_folder};
use crate::{files, image};
use plumbline_findings::Finding;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// How many parts of a path, from its end, tell images of one name apart.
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
}

impl<'a> Images<'a> {
    pub fn under(root: &'a Path) -> Self {
        Self { root, index: OnceLock::new() }
    }

    /// The first of the sheet's paths that leads to an image as it is written, else the first that leads near one.
    pub fn find(&self, sheet: &Sheet) -> Result<Option<Located>, Finding> {
        let mut near = Ok(None);
        for written in &sheet.images {
            match self.find_as(written, sheet) {
                Ok(Some(found)) if !found.moved => return Ok(Some(found)),
                other if matches!(near, Ok(None)) => near = other,
                _ => {}
            }
        }
        near
    }

    /// The image whose path ends most like `written`; of several, the nearest to the sheet's file and split.
    fn find_as(&self, written: &str, sheet: &Sheet) -> Result<Option<Located>, Finding> {
        let written = written.replace('\\', "/");
        let beside: PathBuf = files::parent(sheet.file).join(&written).components().collect();
        if beside.is_file() {
            return Ok(Some(Located { path: beside, moved: false }));
        }
        let index = self.index.get_or_init(|| Index::of(self.root)).as_ref().map_err(Finding::clone)?;
        let Some((shortened, found)) =
            keys(&written).enumerate().find_map(|(n, key)| Some((n, index.by_key.get(&key)?)))
        else {
            return Ok(None);
        };
        let mut found: Vec<&PathBuf> = found.iter().map(|&image| &index.images[image]).collect();
        if found.len() > 1 {
            found.sort_by_cached_key(|image| self.nearness(image, &written, sheet));
        }
        if let [.., other, best] = found[..]
            && self.nearness(other, &written, sheet) == self.nearness(best, &written, sheet)
        {
            let message = format!("{} could be {} or {}", quoted(&written), other.display(), best.display());
            let help = "write the image's path from the data set's folder";
            return Err(Finding::error(Code::ImageAmbiguous, message, help).at(sheet.file, sheet.line));
        }
        let bare_stem = !written.contains('/') && !image::is_named_as_image(written.as_ref());
        Ok(found.pop().map(|path| Located { path: path.clone(), moved: shortened > 0 && !bare_stem }))
    }

    fn nearness(&self, image: &Path, written: &str, sheet: &Sheet) -> impl Ord + use<> {
        let folder = files::lower_name(files::parent(image));
        (
            sheet.split.is_some() && split_of_folder(image, self.root) == sheet.split,
            image.components().zip(sheet.file.components()).take_while(|(a, b)| a == b).count(),
            files::lower_name(sheet.file).contains(&folder),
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
        Ok(Self { images, by_key })
    }
}

/// Ever shorter tails of a path in lower case, and last its file name without the extension, which is often wrong.
fn keys(path: &str) -> impl Iterator<Item = String> + use<> {
    let path = source::composed(path).to_lowercase();
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | "." | "..")).collect();
    let mut keys =
        Vec::from_iter((parts.len().saturating_sub(LONGEST_TAIL)..parts.len()).map(|at| parts[at..].join("/")));
    if let Some(name) = parts.last() {
        let stem =
            name.rsplit_once('.').filter(|_| image::is_named_as_image(name.as_ref())).map_or(*name, |(stem, _)| stem);
        keys.push(format!("/{stem}"));
    }
    keys.into_iter()
}
