//! What the gate remembers between runs. It lives in git's own folder, since the gate writes no tracked file.

use crate::records::scalars::{Format, RowId, WpId};
use crate::records::tier_run::{Outcome, TierRun};
use crate::records::work_package::WorkPackage;
use crate::rules::attempts::Attempts;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const FILE: &str = "state.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Local {
    format: Format,
    /// The last run of each tier.
    pub runs: BTreeMap<String, TierRun>,
    /// By the identity of the work package, and by tier.
    pub attempts: BTreeMap<String, BTreeMap<String, Attempts>>,
    /// The hours of the last run that each work package was refused.
    pub refused_hours: BTreeMap<WpId, f64>,
    /// The assumption revisions under which each golden last passed.
    pub checked: BTreeMap<String, Vec<RowId>>,
    /// The steps that passed in the last run of the default tier, by name.
    #[serde(default)]
    pub passed_steps: BTreeMap<String, PassedStep>,
    /// The stamp of the surroundings as that run left them.
    #[serde(default)]
    pub surroundings: Option<String>,
    /// The content on which each work package was closed here, until a commit is seen to have it. By identity.
    #[serde(default)]
    pub uncommitted_closings: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PassedStep {
    /// A digest of the step and of the tracked files that it depends on.
    pub key: String,
    /// Seconds since 1970.
    pub time: i64,
    pub tests: BTreeMap<String, Outcome>,
}

impl Local {
    pub fn load(private: &Path) -> Result<Self> {
        let path = private.join(FILE);
        let Ok(bytes) = std::fs::read(&path) else { return Ok(Self::default()) };
        serde_json::from_slice(&bytes)
            .with_context(|| format!("{} is damaged: delete it and run the gate", path.display()))
    }

    /// The work package's log of attempts, for each tier.
    pub fn attempts_at(&self, wp: &WorkPackage) -> impl Iterator<Item = &Attempts> + Clone {
        self.attempts.get(&wp.identity()).into_iter().flat_map(|logs| logs.values())
    }

    pub fn save(&self, private: &Path) -> Result<()> {
        super::writer::replace(&private.join(FILE), &crate::text::json(self))
    }
}
