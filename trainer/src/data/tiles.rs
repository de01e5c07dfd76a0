//! Cutting a data set of large images into tiles.

use super::read_dataset;
use crate::{Result, files};
use plumbline_findings::Finding;
use plumbline_vision::Code;
use plumbline_vision::dataset::{Dataset, Kind};
use plumbline_vision::tiling::{self, Tiling, Written};
use std::path::{Path, PathBuf};

/// Tiles of `side` pixels. They overlap by half a tile unless `overlap` is given.
pub fn tiling(side: u32, overlap: Option<u32>) -> Result<Tiling> {
    Ok(Tiling::new(side, overlap.unwrap_or(side / 2))?)
}

/// A data set that has been read and is ready to be cut into tiles.
pub struct Tiler {
    path: PathBuf,
    dataset: Dataset,
    findings: Vec<Finding>,
    tiling: Tiling,
}

impl Tiler {
    /// Reads the data set at `path`. Tiles have `side` pixels, and overlap by half a tile unless `overlap` is given.
    pub fn new(path: &Path, kind: Option<Kind>, side: u32, overlap: Option<u32>) -> Result<Self> {
        let tiling = tiling(side, overlap)?;
        let (dataset, findings) = read_dataset(path, kind)?;
        Ok(Self { path: path.to_owned(), dataset, findings, tiling })
    }

    /// The notes and warnings from reading it.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The number of images in all splits.
    pub fn images(&self) -> usize {
        self.dataset.splits.iter().map(|split| split.items.len()).sum()
    }

    /// Writes the tiles and their labels to a new folder, and calls `on_image` after each image.
    /// If it fails, it leaves no part of a data set behind.
    pub fn write(&self, out: &Path, on_image: impl Fn() + Sync) -> Result<Written> {
        files::refuse_writing_into(&self.dataset, &self.path, out)?;
        let draft = files::Draft::new(out)?;
        if out.read_dir().into_iter().flatten().flatten().any(|entry| entry.path() != draft.folder) {
            let finding = Finding::error(Code::FolderInUse, "the folder is not empty", "choose a new or empty folder");
            return Err(finding.in_file(out).into());
        }
        let written = tiling::write(&self.dataset, self.tiling, &draft.folder, |_| on_image())?;
        draft.publish(out).map(|()| written)
    }
}
