//! A folder in which results are written until they are complete, so that a failure leaves earlier results alone.

use crate::{Code, Error, Result, files};
use plumbline_findings::Finding;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// The name is fixed, so the next run removes a draft that a kill has left behind.
const NAME: &str = ".plumb-draft";

/// It is removed when it is dropped.
pub struct Draft {
    pub folder: PathBuf,
    _lock: File,
}

impl Draft {
    /// Inside `out`, so that its files can be moved there without copying.
    pub fn new(out: &Path) -> Result<Self> {
        let busy =
            || Finding::error(Code::RunBusy, "another process is writing to this folder", "choose another --out");
        files::create_folder(&out.join(NAME))?;
        let draft = Self { _lock: files::lock(&out.join(NAME), busy)?, folder: out.join(NAME) };
        for file in draft.files()? {
            fs::remove_file(draft.folder.join(&file)).map_err(|cause| Error::io("remove the file", &file, cause))?;
        }
        Ok(draft)
    }

    /// Its files, by their paths within it.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let list = || -> io::Result<_> {
            let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
            while let Some(folder) = folders.pop() {
                for entry in fs::read_dir(self.folder.join(&folder))? {
                    let entry = entry?;
                    if entry.file_type()?.is_dir() { &mut folders } else { &mut found }
                        .push(folder.join(entry.file_name()));
                }
            }
            Ok(found)
        };
        list().map_err(|cause| Error::io("list the folder", &self.folder, cause))
    }

    /// Moves every file to the same path within `out`, replacing what is there.
    pub fn publish(self, out: &Path) -> Result<()> {
        let moves = Vec::from_iter(self.files()?.iter().map(|file| (self.folder.join(file), out.join(file))));
        for (from, to) in &moves {
            to.parent().map_or(Ok(()), files::create_folder)?;
            // A full disk may show only now. So nothing is replaced until all that replaces something is on the disk.
            if to.exists() {
                File::open(from)
                    .and_then(|file| file.sync_all())
                    .map_err(|cause| Error::io("write the file", to, cause))?;
            }
        }
        moves
            .iter()
            .try_for_each(|(from, to)| fs::rename(from, to).map_err(|cause| Error::io("write the file", to, cause)))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // If this fails, the next run removes it.
        let _ = fs::remove_dir_all(&self.folder);
    }
}
