//! Another commit's files in a temporary folder.
//!
//! The folder is a repository of its own that borrows our objects, so a producer can ask git where it is, and git
//! keeps no record of a work tree that would have to be pruned.

use super::git;
use super::worktree::SUBMODULE;
use super::writer::wait_for_lock;
use anyhow::{Context, Result};
use git2::{Oid, Repository};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const PREFIX: &str = "plumb-compare-";

/// Holds one checkout at a time, and removes it when dropped.
pub struct Checkouts {
    current: Option<(Oid, TempDir)>,
    /// The top of our own working tree.
    top: PathBuf,
    /// Names the current folder, so that what a killed process left is removed by the next.
    marker: PathBuf,
    _lock: File,
}

impl Checkouts {
    pub fn lock(top: PathBuf, private: &Path) -> Result<Self> {
        let lock = wait_for_lock(private, "checkout.lock")?;
        let marker = private.join("checkout");
        let left = PathBuf::from(OsStr::from_bytes(&fs::read(&marker).unwrap_or_default()));
        if left.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes())) && left.exists() {
            fs::remove_dir_all(&left).with_context(|| format!("cannot remove {}", left.display()))?;
        }
        Ok(Self { current: None, top, marker, _lock: lock })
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
        check_out(&self.top, commit, folder.path())?;
        Ok(folder)
    }
}

/// Fills `target` with a commit of the repository at `source`, and with its submodules.
fn check_out(source: &Path, commit: Oid, target: &Path) -> Result<()> {
    let objects = Repository::open(source)?.commondir().join("objects");
    let own = Repository::init(target)?.path().to_owned();
    fs::write(own.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
    fs::write(own.join("HEAD"), format!("{commit}\n"))?;
    // Git runs in the source, which has the filters of LFS and can fetch what a partial clone lacks.
    let mut read =
        git::command(source, &["-c", "core.sparseCheckout=false", "-c", "core.fsmonitor=false", "--work-tree"]);
    read.arg(target).args(["read-tree", "-u", "--reset", "--no-recurse-submodules", &commit.to_string()]);
    git::output(read.env("GIT_INDEX_FILE", own.join("index")), "")?;
    for entry in Repository::open(target)?.index()?.iter().filter(|entry| entry.mode == SUBMODULE) {
        let path = Path::new(OsStr::from_bytes(&entry.path));
        // One that is not initialised is empty in the working tree as well.
        if source.join(path).join(".git").exists() {
            check_out(&source.join(path), entry.id, &target.join(path))
                .with_context(|| format!("fetch commit {} in the submodule {}", entry.id, path.display()))?;
        }
    }
    Ok(())
}
