//! Paths, and writing files so that a kill leaves the old contents or the new.

use crate::{Error, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|cause| Error::io("create the folder", folder, cause))
}

/// The draft's name is fixed, so that the next write reclaims what a kill left behind.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let draft = path.with_added_extension("partial");
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(draft, path)
    };
    write().map_err(|cause| Error::io("write the file", path, cause))
}

/// Absolute and free of links, for a path that need not exist yet.
pub fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let through = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().find_map(through).map_or(path.clone(), |found| found.components().collect())
}

/// A path as one word of a shell command that we suggest.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).unwrap_or(text.clone()).into_owned()
}

/// A folder that is removed when it is dropped.
pub fn scratch() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|cause| Error::io("make a temporary folder", &std::env::temp_dir(), cause))
}
