//! `principal add`: registers who may decide.

use crate::output::Report;
use crate::project::Project;
use crate::records::logs::appended;
use crate::records::policy::{POLICY_FILE, Policy, Principal};
use anyhow::{Context, Result};
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a principal in the policy. Any but the first needs a resolved `policy` escalation
    Add {
        /// The name to resolve under
        #[arg(value_parser = super::stated)]
        name: String,
        /// An OpenSSH public key
        #[arg(long, value_name = "FILE.pub")]
        key: PathBuf,
    },
}

impl Command {
    pub fn run(self) -> Result<Report> {
        let Self::Add { name, key } = self;
        let project = Project::open()?;
        let principal = read(name.clone(), &key)?;
        if !project.records.policy.principals.contains(&principal) {
            let text = appended(
                &project.files().text(POLICY_FILE).context("the policy is missing")?,
                "",
                "principal",
                &[principal],
            )?;
            Policy::parse(&text)?;
            project.write(vec![(POLICY_FILE.into(), Some(text))])?;
        }
        let history = &project.verdict.history;
        let (effect, next) =
            match history.principals.is_empty() || history.registrations.iter().eq([crate::rules::UNCOMMITTED]) {
                true => ("Once this is committed, resolutions need their signature.", None),
                false => ("This changes who may decide, so ask:", Some("escalation open --trigger policy".into())),
            };
        Ok(Report::new(format!("Listed {name}. {effect}"), json!({ "name": name })).then(next))
    }
}

/// A principal with the key in a `.pub` file.
pub fn read(name: String, key: &Path) -> Result<Principal> {
    let text = crate::text::read(key).with_context(|| format!("cannot read {}", key.display()))?;
    Some(Principal::new(name, &text))
        .filter(|principal| principal.fingerprint().is_some())
        .with_context(|| format!("{} is not an OpenSSH public key; give the .pub file", key.display()))
}
