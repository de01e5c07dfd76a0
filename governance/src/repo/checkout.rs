//! Another commit's files in a temporary folder.
//!
//! The folder is a repository of its own that borrows our objects, so a producer can ask git where it is, and git
//! keeps no record of a work tree that would have to be pruned.

use super::writer::wait_for_lock;
use anyhow::{Context, Result};
use git2::{Oid, Repository, build::CheckoutBuilder};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const PREFIX: &str = "plumb-compare-";

/// Holds one checkout at a time, and removes it when dropped.
pub struct Checkouts {
    current: Option<(Oid, TempDir)>,
    objects: PathBuf,
    /// Names the current folder, so that what a killed process left is removed by the next.
    marker: PathBuf,
    _lock: File,
}

impl Checkouts {
    pub fn lock(objects: PathBuf, private: &Path) -> Result<Self> {
        let lock = wait_for_lock(private, "checkout.lock")?;
        let marker = private.join("checkout");
        let left = PathBuf::from(OsStr::from_bytes(&fs::read(&marker).unwrap_or_default()));
        if left.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes())) && left.exists() {
            fs::remove_dir_all(&left).with_context(|| format!("cannot remove {}", left.display()))?;
        }
        Ok(Self { current: None, objects, marker, _lock: lock })
    }

    pub fn of(&mut self, commit: Oid) -> Result<&Path> {
        let current = match self.current.take().filter(|(own, _)| *own == commit) {
            Some(current) => current,
            None => (commit, self.create(commit).with_context(|| format!("cannot check out {commit}"))?),
        };
        Ok(self.current.insert(current).1.path())
    }

    fn create(&self, commit: Oid) -> Result<TempDir> {
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
        fs::write(&self.marker, folder.path().as_os_str().as_bytes())?;
        let alternates = Repository::init(folder.path())?.path().join("objects/info/alternates");
        fs::write(alternates, self.objects.as_os_str().as_bytes())?;
        let repo = Repository::open(folder.path())?;
        repo.set_head_detached(commit)?;
        repo.checkout_head(Some(CheckoutBuilder::new().force()))?;
        Ok(folder)
    }
}
