//! The commit-msg hook: installing it, and the `check-message` that it runs.

use crate::code::Code;
use crate::output::{Report, refusal};
use crate::project::Project;
use crate::records::message::Message;
use crate::records::policy::POLICY_FILE;
use crate::repo::{git, location::Location};
use crate::rules::commits;
use crate::text::read;
use anyhow::{Context, Result};
use plumbline_findings::Finding;
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Returns the hook's path. A hook of someone else's is left alone.
pub fn install(Location { repo, prefix, .. }: &Location, program: &str) -> Result<PathBuf> {
    let top = repo.workdir().context("a bare repository has no working tree")?;
    let folder = repo
        .config()?
        .get_path("core.hooksPath")
        .map_or_else(|_| repo.commondir().join("hooks"), |path| top.join(path));
    // Git may run the hook from an editor that does not have plumb on its PATH.
    let own_path = std::env::current_exe().ok().filter(|_| program == "plumb");
    let command = own_path.map_or(program.to_owned(), |path| crate::text::quote(&path.to_string_lossy()));
    let path = folder.join("commit-msg");
    let check = match &**prefix {
        "" => format!("{command} check-message \"$1\""),
        // Git runs the hook at the repository's top, on every branch.
        folder => {
            let folder = crate::text::quote(folder);
            format!(
                "(test -d {folder} || exit 0; file=$(realpath \"$1\") && cd {folder} && {command} check-message \"$file\")"
            )
        }
    };
    if read(&path).is_ok_and(|hook| !hook.contains(" check-message ") || !hook.contains(prefix)) {
        let help = format!("add this line to it:\n{check} || exit 1");
        return Err(refusal(Finding::error(Code::Setup, "there is a commit-msg hook already", help).in_file(path)));
    }
    if !path.exists() {
        crate::repo::writer::replace(&path, &format!("#!/bin/sh\n{check}\n"))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    }
    Ok(path)
}

#[derive(clap::Args)]
pub struct CheckMessage {
    /// The file that holds the message
    file: PathBuf,
}

impl CheckMessage {
    pub fn run(self) -> Result<Report> {
        let text = read(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        let report = Report::new("", json!({}));
        // The hook is shared with branches from before the policy, and runs for the commit that adds it.
        let Location { repo, root, prefix, .. } = Location::here()?;
        let governed = repo.revparse_single(&format!("HEAD:{prefix}{POLICY_FILE}")).is_ok();
        // A rebase folds these away, and the gate reports any that it did not.
        let is_temporary = ["fixup! ", "squash! ", "amend! "].iter().any(|start| text.starts_with(start));
        let is_ours = || prefix.is_empty() || git::run(&root, &["diff", "--cached", "--quiet", "--", "."]).is_err();
        if !governed || is_temporary || !is_ours() || repo.state() == git2::RepositoryState::Merge {
            return Ok(report);
        }
        let project = Project::open()?;
        let kept = text
            .lines()
            .take_while(|line| !line.starts_with("# ------------------------ >8"))
            .filter(|line| !line.starts_with('#'));
        let message = Message::parse(&crate::text::list_with(kept, "\n"));
        // Only the gate, which sees the commit, can tell whether it is a revert.
        if message.claims_revert() {
            return Ok(report);
        }
        let (records, strict) = (&project.records, project.verdict.history.strict);
        let context =
            commits::Context { policy: &records.policy, records, files: project.files(), changed: &[], strict };
        let findings = commits::of_message(&message, &context, &Default::default());
        let help = "correct the message; a trailer with nothing to name takes `none`";
        let reworded = |mut finding: Finding| {
            finding.help = if finding.code == Code::Denylisted { finding.help } else { help.into() };
            finding.at(&self.file, 1)
        };
        Ok(report.with(findings.into_iter().map(reworded).collect()))
    }
}
