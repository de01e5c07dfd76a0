//! What the gate remembers between runs. It lives in git's own folder, since the gate writes no tracked file.

use crate::records::scalars::{Format, RowId, WpId};
use crate::records::tier_run::TierRun;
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
    /// By work package and tier.
    pub attempts: BTreeMap<WpId, BTreeMap<String, Attempts>>,
    /// The hours of the last run that each work package was refused.
    pub refused_hours: BTreeMap<WpId, f64>,
    /// The assumption revisions under which each golden last passed.
    pub checked: BTreeMap<String, Vec<RowId>>,
}

impl Local {
    pub fn load(private: &Path) -> Result<Self> {
        let path = private.join(FILE);
        let Ok(bytes) = std::fs::read(&path) else { return Ok(Self::default()) };
        serde_json::from_slice(&bytes)
            .with_context(|| format!("{} is damaged: delete it and run the gate", path.display()))
    }

    pub fn save(&self, private: &Path) -> Result<()> {
        super::writer::replace(&private.join(FILE), &crate::text::json(self))
    }
}
