//! The runs that `compare` has made of one producer in one environment, by content and seed.

use crate::records::band::Environment;
use crate::records::golden::Metrics;
use crate::records::scalars::Format;
use crate::text::{digest, json};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct CachedRun {
    pub format: Format,
    pub metrics: Metrics,
    pub seconds: f64,
}

pub struct RunCache(PathBuf);

impl RunCache {
    pub fn open(private: &Path, producer: &str, environment: &Environment) -> Self {
        Self(private.join("compare").join(digest(json(&(producer, environment)))))
    }

    pub fn load(&self, content: &str, seed: u32) -> Option<CachedRun> {
        read(&self.path(content, seed))
    }

    pub fn save(&self, content: &str, seed: u32, run: &CachedRun) -> Result<()> {
        super::writer::replace(&self.path(content, seed), &json(run))
    }

    /// How long a run has taken on average, at any commit.
    pub fn seconds_a_run(&self) -> Option<f64> {
        let files = fs::read_dir(&self.0).ok()?.flatten();
        let seconds: Vec<f64> = files.filter_map(|file| Some(read(&file.path())?.seconds)).collect();
        (!seconds.is_empty()).then(|| crate::statistics::mean(&seconds))
    }

    fn path(&self, content: &str, seed: u32) -> PathBuf {
        self.0.join(format!("{content}-{seed}.json"))
    }
}

/// A file that cannot be read costs a run and nothing else.
fn read(path: &Path) -> Option<CachedRun> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
