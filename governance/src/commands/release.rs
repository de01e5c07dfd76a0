//! `release check`.

use super::gate::table::check_table;
use crate::exec::tier::Check;
use crate::output::Report;
use crate::project::Project;
use crate::records::tier_run::Outcome;
use crate::rules::release::{identity, requirements, waiver};
use crate::text::{count, list, quote};
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the version, the changelog, the frozen snapshot, the ledgers, the other tiers and the dependencies
    Check {
        /// Such as 0.7.0
        #[arg(value_name = "VERSION", value_parser = super::stated)]
        release: String,
    },
}

impl Command {
    pub fn run(self) -> Result<Report> {
        let Self::Check { release } = self;
        let version = release.trim_start_matches('v');
        let project = Project::open()?.with_history()?;
        let waivers = project.state().waivers(Some(version));
        // An entry without identities names its subjects by number alone.
        let is_waived = |waiver| {
            waivers.iter().any(|request| match request.identities.is_empty() {
                true => request.waive.contains(&waiver),
                false => request.identities.contains(&identity(&project.records, &waiver)),
            })
        };
        let mut findings = project.findings()?;
        findings.retain(Finding::is_error);
        let outcome = if findings.is_empty() { Outcome::Passed } else { Outcome::Failed };
        let mut checks = vec![Check { name: "ledgers and commits".into(), outcome, detail: project.range.clone() }];
        for requirement in requirements(project.state(), project.files(), &project.local.runs, version) {
            let (waived, unwaived): (Vec<_>, Vec<_>) =
                requirement.findings.into_iter().partition(|(subject, finding)| is_waived(waiver(subject, finding)));
            let (outcome, detail) = match (unwaived.len(), waived.len()) {
                (0, 0) if !requirement.applies => (Outcome::Skipped, "nothing to check it on".into()),
                (0, 0) => (Outcome::Passed, String::new()),
                (0, _) => (Outcome::Skipped, format!("waived for {}", list(waived.iter().map(|(subject, _)| subject)))),
                (errors, _) => (Outcome::Failed, count(errors, "error")),
            };
            checks.push(Check { name: requirement.name.into(), outcome, detail });
            findings.extend(unwaived.into_iter().map(|(subject, mut finding)| {
                let waiver = quote(&waiver(&subject, &finding).to_string());
                finding.help += &format!(
                    "\nor ask for a waiver:\nplumb escalation open --trigger other --release {} --waive {waiver}",
                    quote(version)
                );
                finding
            }));
        }
        let text = format!(
            "{}\nVersion {version} {} be released, as far as the records go. No step or golden was run: the gate does that.",
            check_table(&checks),
            if findings.is_empty() { "may" } else { "may not" }
        );
        Ok(Report::new(text, json!({ "version": version, "checks": checks })).with(findings))
    }
}
