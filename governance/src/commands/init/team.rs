//! The files that make a forge and its coding agents follow the policy.

use crate::records::policy::{POLICY_FILE, Paths};
use crate::repo::location::Location;
use crate::repo::writer::replace;
use crate::text::{decode, json};
use anyhow::{Context, Result};
use std::path::Path;

#[derive(clap::Args)]
pub struct TeamFiles {
    /// Also write a GitHub Actions workflow that runs the gate
    #[arg(long)]
    ci: bool,
    /// Also make this user or team the code owner of the policy, the seals and the workflow
    #[arg(long, value_name = "@OWNER", value_parser = owner)]
    codeowners: Option<String>,
    /// Also add a section on plumb to AGENTS.md
    #[arg(long)]
    agents: bool,
}

fn owner(text: &str) -> Result<String, String> {
    let is_valid = text.contains('@') && !text.contains(|c: char| c.is_whitespace() || c == '#');
    is_valid.then(|| text.to_owned()).ok_or("write @user, @organisation/team or an email address".into())
}

impl TeamFiles {
    /// Writes what is asked for and missing. Returns the paths, relative to the project's folder.
    pub fn write(&self, location: &Location, paths: &Paths) -> Result<Vec<String>> {
        let (prefix, top) =
            (&location.prefix, location.repo.workdir().context("a bare repository has no working tree")?);
        let name = format!("plumb-{}", prefix.replace('/', "-")).trim_end_matches('-').to_owned();
        let workflow = format!(".github/workflows/{name}.yml");
        let mut written = Vec::new();
        if self.ci && !top.join(&workflow).exists() {
            let template = include_str!("workflow_template.yml");
            replace(
                &top.join(&workflow),
                &template.replace("{name}", &json(&name)).replace("{folder}", &json(&format!("./{prefix}"))),
            )?;
            written.push(workflow.clone());
        }
        if let Some(owner) = &self.codeowners {
            // GitHub reads only the first of these that exists.
            let places = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"];
            let file = places.into_iter().find(|place| top.join(place).exists()).unwrap_or(places[0]);
            let own = [
                POLICY_FILE.into(),
                paths.ledger(crate::records::logs::SEALS_FILE),
                format!("{}/frozen/", paths.goldens),
                format!("{}/gpu/", paths.goldens),
            ];
            let owned = own.map(|path| format!("{prefix}{path}")).into_iter().chain([workflow, file.to_owned()]);
            let lines: String = owned.map(|path| format!("/{} {owner}\n", path.replace(' ', "\\ "))).collect();
            written.extend(append(&top.join(file), &lines)?.then(|| file.to_owned()));
        }
        let mut written: Vec<String> =
            written.iter().map(|path| "../".repeat(prefix.matches('/').count()) + path).collect();
        if self.agents && append(&location.root.join("AGENTS.md"), include_str!("agents_template.md"))? {
            written.push("AGENTS.md".into());
        }
        Ok(written)
    }
}

/// Adds a block to a file, unless its first line is there already. Returns whether it did.
fn append(path: &Path, block: &str) -> Result<bool> {
    let old = if path.exists() {
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?
    } else {
        Vec::new()
    };
    if decode(&old).lines().any(|line| Some(line) == block.lines().next()) {
        return Ok(false);
    }
    let old = String::from_utf8(old).with_context(|| format!("{} is not UTF-8", path.display()))?;
    let added = format!(
        "{}{block}",
        if old.is_empty() {
            ""
        } else if old.ends_with('\n') {
            "\n"
        } else {
            "\n\n"
        }
    );
    let added = if old.contains("\r\n") { added.replace('\n', "\r\n") } else { added };
    // AGENTS.md is often a link to another agent's file, and has to stay one.
    replace(&path.canonicalize().unwrap_or(path.to_owned()), &(old + &added)).map(|()| true)
}
