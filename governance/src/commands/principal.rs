//! `principal add`: registers who may decide.

use crate::output::Report;
use crate::project::Project;
use crate::records::logs::appended;
use crate::records::policy::{POLICY_FILE, Policy, Principal, public_key};
use crate::text::decode;
use anyhow::{Context, Result};
use serde_json::json;
use std::fs;
use std::path::PathBuf;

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
        let bytes = fs::read(&key).with_context(|| format!("cannot read {}", key.display()))?;
        let key = public_key(&decode(&bytes))
            .with_context(|| format!("{} is not an OpenSSH public key; give the .pub file", key.display()))?;
        let principal = Principal { name: name.clone(), key };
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
        let (effect, next) = match project.verdict.lineage.principals.is_empty() {
            true => ("Once this is committed, resolutions need their signature.", None),
            false => ("This changes who may decide, so ask:", Some("escalation open --trigger policy".into())),
        };
        Ok(Report::new(format!("Listed {name}. {effect}"), json!({ "name": name })).then(next))
    }
}
