//! `gate`: every rule, then one tier, then one table.

mod annotations;
pub mod running;
pub mod table;

use super::advice;
use crate::output::Report;
use crate::project::Project;
use crate::records::policy::{DEFAULT_TIER, Policy};
use crate::records::scalars::WpId;
use crate::text::list;
use anyhow::{Result, ensure};
use running::Ran;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Gate {
    /// The tier whose steps and goldens to run
    #[arg(long, default_value = DEFAULT_TIER, value_parser = |tier: &str| Ok::<_, String>(tier.to_lowercase()))]
    tier: String,
    /// Report only on the commits after this one [default: all since the policy was added]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// The work package that this run is an attempt at [default: every open one]
    #[arg(long, value_name = "ID")]
    wp: Option<WpId>,
    /// Also write the receipt to this file [default without git: plumb-receipt.json]
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
    /// Also run the steps that passed before, and for which nothing has changed
    #[arg(long)]
    fresh: bool,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    format: annotations::Format,
}

impl Gate {
    pub fn run(self) -> Result<Report> {
        if let Some(root) = super::receipt::offline_root()? {
            let report = super::receipt::offline_gate(&root, &self.tier, self.receipt)?;
            return Ok(self.format.apply(report, "", |_| true));
        }
        let mut project = Project::since(self.base.as_deref())?.with_history()?;
        require_tier(&project.records.policy, &self.tier)?;
        self.wp.map(|id| project.work_package(id)).transpose()?;
        let mut findings = project.findings()?;
        let Ran { checks, on_records, on_tier } = running::run_tier(&mut project, &self.tier, self.wp, self.fresh)?;
        if let Some(path) = &self.receipt {
            crate::repo::writer::replace(path, &crate::text::pretty_json(&project.local.runs[&self.tier]))?;
        }
        findings.extend(on_records);
        findings.extend(super::status::suspects(&project));
        let checks = table::rule_checks(&project, &findings).into_iter().chain(checks).collect();
        findings.extend(on_tier);
        advice::complete(&project, &mut findings, self.wp);
        let report = table::conclude(&self.tier, &project.range, checks, findings);
        Ok(self.format.apply(report, &project.store.prefix, |path| project.files().blob(path).is_some()))
    }
}

pub fn require_tier(policy: &Policy, tier: &str) -> Result<()> {
    ensure!(policy.tiers().contains(tier), "there is no tier `{tier}`; the tiers are {}", list(policy.tiers()));
    Ok(())
}
