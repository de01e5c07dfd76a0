//! The lock, and writes that leave the old state or the new one even if the process is killed.

use super::location::Location;
use crate::output::progress;
use crate::records::scalars::Format;
use crate::text::{digest, json};
use anyhow::{Context, Result, bail};
use plumbline_findings::files::AtomicFile;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

/// The name under which a file is written before it takes its place. The lock makes one name enough.
pub const TEMPORARY: &str = ".plumb-write";
const JOURNAL: &str = "journal.json";

/// Holds the repository's lock for as long as it lives.
pub struct Writer {
    root: PathBuf,
    private: PathBuf,
    position: String,
    _lock: File,
}

/// A path in the working tree and its new text, or `None` to remove it.
pub type FileWrite = (String, Option<String>);

#[derive(Serialize, Deserialize)]
struct Journal {
    format: Format,
    /// Where git stood when the write began. Version 0.1 did not record it.
    position: Option<String>,
    files: Vec<Planned>,
}

#[derive(Serialize, Deserialize)]
struct Planned {
    path: String,
    old_digest: Option<String>,
    text: Option<String>,
}

impl Writer {
    /// Waits for the lock, then finishes any write that a killed command had begun.
    pub fn lock(location: &Location) -> Result<Self> {
        let (root, private) = (location.root.clone(), location.private.clone());
        let lock = wait_for_lock(&private, "lock")?;
        let writer = Self { root, private, position: location.position(), _lock: lock };
        let path = writer.private.join(JOURNAL);
        let Ok(journal) = fs::read(&path) else { return Ok(writer) };
        let journal: Journal = serde_json::from_slice(&journal)?;
        // After a reset, a checkout or a restore, the user has already chosen what becomes of the write.
        let is_written = |file: &Planned| writer.digest_of(&file.path) == file.text.as_ref().map(digest);
        if journal.position.as_ref().is_none_or(|position| *position == writer.position)
            && journal.files.iter().any(is_written)
        {
            progress("finishing a write that was interrupted");
            writer.apply(&journal)?;
        } else {
            progress("a write was interrupted, and is dropped: give that command again if you still want it");
            fs::remove_file(path)?;
            for file in &journal.files {
                let _ = fs::remove_file(writer.root.join(&file.path).with_file_name(TEMPORARY));
            }
        }
        Ok(writer)
    }

    fn digest_of(&self, path: &str) -> Option<String> {
        fs::read(self.root.join(path)).ok().map(digest)
    }

    /// Writes all of the files or none. Each keeps its line ends and byte-order mark.
    pub fn write(&self, files: Vec<FileWrite>) -> Result<()> {
        let mut journal = Journal { format: Format, position: Some(self.position.clone()), files: Vec::new() };
        for (path, mut text) in files {
            let old = fs::read(self.root.join(&path)).ok();
            if let (Some(old), Some(text)) = (&old, &mut text) {
                let old = str::from_utf8(old).with_context(|| format!("{path} is not UTF-8: save it as that first"))?;
                if old.contains("\r\n") {
                    *text = text.replace('\n', "\r\n");
                }
                if old.starts_with('\u{feff}') {
                    text.insert(0, '\u{feff}');
                }
            }
            journal.files.push(Planned { path, old_digest: old.map(digest), text });
        }
        // Creating a folder is what fails most often, so it comes before the journal is written.
        for folder in journal.files.iter().filter_map(|file| Some(self.root.join(&file.path).parent()?.to_owned())) {
            fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        replace(&self.private.join(JOURNAL), &json(&journal))?;
        self.apply(&journal)
    }

    fn apply(&self, journal: &Journal) -> Result<()> {
        let journal_path = self.private.join(JOURNAL);
        for Planned { path, old_digest, text } in &journal.files {
            let now = self.digest_of(path);
            if now != *old_digest && now != text.as_ref().map(digest) {
                bail!("{path} changed after a write was interrupted; undo that, or delete {}", journal_path.display());
            }
        }
        for Planned { path, text, .. } in &journal.files {
            let path = self.root.join(path);
            match text {
                Some(text) => replace(&path, text)?,
                None if path.exists() => fs::remove_file(&path)?,
                None => {}
            }
        }
        Ok(fs::remove_file(journal_path)?)
    }
}

/// Takes the lock of this name, which lasts as long as the file is open.
pub fn wait_for_lock(private: &Path, name: &str) -> Result<File> {
    let open = || fs::create_dir_all(private).and_then(|()| File::create(private.join(name)));
    let lock = open().with_context(|| format!("cannot write to {}", private.display()))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            progress("waiting for another plumb command");
            lock.lock()?;
        }
        other => other?,
    }
    Ok(lock)
}

/// Replaces one file in one step.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let temporary = path.with_file_name(TEMPORARY);
    let write = || {
        fs::create_dir_all(std::path::absolute(&temporary)?.with_file_name(""))?;
        let mut file = AtomicFile::with_draft(path, temporary)?;
        file.write_all(text.as_bytes())?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
