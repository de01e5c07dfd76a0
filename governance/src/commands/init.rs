//! Setting a repository up: `init`, `principal add`, and the hook's `check-message`.

use crate::output::{Report, refusal};
use crate::project::{Project, discover};
use crate::records::logs::{SEALS_FILE, SEALS_HEADER, appended};
use crate::records::message::Message;
use crate::records::policy::{POLICY_FILE, Policy, Principal, public_key};
use crate::records::scalars::Register;
use crate::repo::writer::Writer;
use crate::rules::commits;
use crate::text::{decode, json, list, pattern};
use anyhow::{Context, Result};
use plumbline_findings::Finding;
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Init {
    /// Also install a commit-msg hook that checks trailers
    #[arg(long)]
    hook: bool,
}

impl Init {
    pub fn run(self, program: &str) -> Result<Report> {
        let (repo, root) = discover()?;
        let writer = Writer::lock(&root, &repo.path().join("plumb"))?;
        let mut findings = Vec::new();
        let text = match fs::read(root.join(POLICY_FILE)) {
            Ok(bytes) => decode(&bytes),
            Err(_) => include_str!("policy_template.toml").replace("{steps}", &steps(&root, &mut findings)),
        };
        let paths = Policy::parse(&text)?.paths;
        // Rows from two branches then merge side by side, and the gate reports a number that both took.
        let attributes = Register::ALL.map(|register| format!("{} merge=union\n", register.file_name())).concat();
        let mut files = vec![
            (POLICY_FILE.to_owned(), text),
            (paths.ledger(SEALS_FILE), SEALS_HEADER.into()),
            (paths.ledger(".gitattributes"), attributes),
        ];
        files.extend(Register::ALL.map(|register| (paths.ledger(register.file_name()), register.template())));
        files.retain(|(path, _)| !root.join(path).exists());
        let mut written: Vec<String> = files.iter().map(|(path, _)| path.clone()).collect();
        if self.hook {
            written.push(install_hook(&repo, &root, program)?.display().to_string());
        }
        for folder in [paths.ledger("escalations"), paths.work_packages, paths.goldens] {
            fs::create_dir_all(root.join(&folder)).with_context(|| format!("cannot create {folder}"))?;
        }
        writer.write(files.into_iter().map(|(path, text)| (path, Some(text))).collect())?;
        let text = match written.is_empty() {
            true => "Everything is in place already.".to_owned(),
            false => format!(
                "Wrote {}.\nThe rules apply to the commits after the one that adds the policy. Check with:\nplumb gate",
                list(&written)
            ),
        };
        Ok(Report::new(text, json!({ "written": written })).with(findings))
    }
}

/// The test steps of the build systems that the repository uses.
fn steps(root: &Path, findings: &mut Vec<Finding>) -> String {
    let read = |name: &str| fs::read(root.join(name)).map(|bytes| decode(&bytes)).unwrap_or_default();
    let names_in =
        |folder: &str| fs::read_dir(root.join(folder)).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let is_python_test = |name: std::ffi::OsString| {
        pattern!(r"^(test_.*\.py|.*_test\.py|conftest\.py|pytest\.ini)$").is_match(&name.to_string_lossy())
    };
    let mut steps = Vec::new();
    if root.join("Cargo.toml").exists() {
        steps.push(("cargo-test", "cargo test --workspace".to_owned()));
    }
    if [".", "tests", "test"].into_iter().flat_map(names_in).any(is_python_test)
        || read("pyproject.toml").contains("[tool.pytest")
    {
        let runs = |runner: &&str| {
            crate::exec::process::shell(&format!("{runner} --version"), root, &[], 60)
                .is_ok_and(|run| run.failure.is_none())
        };
        match ["python3 -m pytest", "pytest"].into_iter().find(runs) {
            Some(runner) => steps.push(("pytest", format!("{runner} --junitxml=\"$PLUMB_JUNIT\""))),
            None => findings.push(
                Finding::warning(
                    "setup",
                    "there are Python tests, but pytest is not installed",
                    "add a [[step]] that runs them",
                )
                .in_file(POLICY_FILE),
            ),
        }
    }
    let package: serde_json::Value = serde_json::from_str(&read("package.json")).unwrap_or_default();
    if package["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified")) {
        steps.push(("npm-test", "npm test".into()));
    }
    // A Makefile beside another build system most likely calls that one.
    if let Some(target) = pattern!(r"(?m)^(test|check) *:").captures(&read("Makefile")).filter(|_| steps.is_empty()) {
        steps.push(("make", format!("make {}", &target[1])));
    }
    steps.iter().map(|(name, run)| format!("\n[[step]]\nname = \"{name}\"\nrun = {}\n", json(run))).collect()
}

fn install_hook(repo: &git2::Repository, root: &Path, program: &str) -> Result<PathBuf> {
    let folder = repo
        .config()?
        .get_path("core.hooksPath")
        .map_or_else(|_| repo.commondir().join("hooks"), |path| root.join(path));
    // Git may run the hook from an editor whose PATH does not have us.
    let own_path = std::env::current_exe().ok().filter(|_| program == "plumb");
    let command = own_path.map_or(program.to_owned(), |path| crate::text::quote(&path.to_string_lossy()));
    let path = folder.join("commit-msg");
    if fs::read(&path).is_ok_and(|hook| !decode(&hook).contains(" check-message ")) {
        let help = format!("add this line to it:\n{command} check-message \"$1\" || exit 1");
        return Err(refusal(Finding::error("setup", "there is a commit-msg hook already", help).in_file(path)));
    }
    if !path.exists() {
        crate::repo::writer::replace(&path, &format!("#!/bin/sh\nexec {command} check-message \"$1\"\n"))?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755))?;
    }
    Ok(path)
}

#[derive(clap::Subcommand)]
pub enum PrincipalCommand {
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

impl PrincipalCommand {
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
        let next = match project.verdict.lineage.principals.is_empty() {
            true => "Once this is committed, resolutions need their signature.",
            false => "This changes who may decide, so ask:\nplumb escalation open --trigger policy",
        };
        Ok(Report::new(format!("Listed {name}. {next}"), json!({ "name": name })))
    }
}

#[derive(clap::Args)]
pub struct CheckMessage {
    /// The file that holds the message
    file: PathBuf,
}

impl CheckMessage {
    pub fn run(self) -> Result<Report> {
        let text = decode(&fs::read(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?);
        let report = Report::new("", json!({}));
        // The hook is shared with branches from before the policy, and runs for the commit that adds it.
        let (repo, _) = discover()?;
        let governed = repo.revparse_single(&format!("HEAD:{POLICY_FILE}")).is_ok();
        if !governed || repo.state() == git2::RepositoryState::Merge {
            return Ok(report);
        }
        let project = Project::open()?;
        let kept = text
            .lines()
            .take_while(|line| !line.starts_with("# ------------------------ >8"))
            .filter(|line| !line.starts_with('#'));
        let message = Message::parse(&crate::text::list_with(kept, "\n"));
        let findings = commits::of_message(
            &message,
            &project.records.policy,
            &project.records,
            project.files(),
            &[],
            &Default::default(),
        );
        let help = "correct the message; a trailer with nothing to name takes `none`";
        let reworded = |mut finding: Finding| {
            finding.help = if finding.code == "denylisted" { finding.help } else { help.into() };
            finding.at(&self.file, 1)
        };
        Ok(report.with(findings.into_iter().map(reworded).collect()))
    }
}
