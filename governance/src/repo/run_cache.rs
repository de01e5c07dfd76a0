//! The runs that `compare` has made of one producer in one environment, by content and seed.

use crate::records::band::Environment;
use crate::records::golden::Metrics;
use crate::records::scalars::Format;
use crate::text::{digest, json};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

const STAMP: &str = "surroundings";

#[derive(Serialize, Deserialize)]
pub struct CachedRun {
    pub format: Format,
    pub metrics: Metrics,
    pub seconds: f64,
}

pub struct RunCache {
    folder: PathBuf,
    /// Whether runs from other surroundings count too.
    uses_stale: bool,
}

impl RunCache {
    pub fn open(private: &Path, producer: &str, environment: &Environment, uses_stale: bool) -> Self {
        Self { folder: private.join("compare").join(digest(json(&(producer, environment)))), uses_stale }
    }

    /// Whether there are runs that were made in other surroundings, such as on other data.
    pub fn is_stale(&self, stamp: Option<&str>) -> bool {
        self.seconds_a_run().is_some()
            && stamp.is_none_or(|now| fs::read(self.folder.join(STAMP)).unwrap_or_default() != now.as_bytes())
    }

    /// Records the surroundings as a run has left them.
    pub fn set_stamp(&self, stamp: Option<&str>) -> Result<()> {
        super::writer::replace(&self.folder.join(STAMP), stamp.unwrap_or(""))
    }

    /// Marks every run as made in other surroundings.
    pub fn set_aside(&self) -> Result<()> {
        for path in
            fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path()).filter(|path| path.extension().is_some())
        {
            fs::rename(&path, path.with_extension("stale"))?;
        }
        Ok(())
    }

    pub fn load(&self, content: &str, seed: u32) -> Option<CachedRun> {
        let path = self.path(content, seed);
        read(&path).or_else(|| read(&path.with_extension("stale")).filter(|_| self.uses_stale))
    }

    pub fn save(&self, content: &str, seed: u32, run: &CachedRun) -> Result<()> {
        super::writer::replace(&self.path(content, seed), &json(run))
    }

    /// How long a run has taken on average, at any commit.
    pub fn seconds_a_run(&self) -> Option<f64> {
        let files = fs::read_dir(&self.folder).ok()?.flatten();
        let seconds: Vec<f64> = files.filter_map(|file| Some(read(&file.path())?.seconds)).collect();
        (!seconds.is_empty()).then(|| crate::statistics::mean(&seconds))
    }

    fn path(&self, content: &str, seed: u32) -> PathBuf {
        self.folder.join(format!("{content}-{seed}.json"))
    }
}

/// A file that cannot be read counts as absent, and its run is made again.
fn read(path: &Path) -> Option<CachedRun> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
