//! `init`: a policy that fits the repository, and empty ledgers.

use crate::code::Code;
use crate::output::Report;
use crate::project::discover;
use crate::records::logs::{SEALS_FILE, SEALS_HEADER};
use crate::records::policy::{POLICY_FILE, Policy};
use crate::records::scalars::Register;
use crate::repo::writer::Writer;
use crate::text::{decode, json, list, pattern};
use anyhow::{Context, Result};
use plumbline_findings::Finding;
use serde_json::json;
use std::fs;
use std::path::Path;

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
            Ok(bytes) => {
                let text = decode(&bytes);
                if Policy::parse(&text)?.steps.is_empty() {
                    let found = steps(&root, &mut findings);
                    let warning =
                        Finding::warning(Code::Setup, "the policy has no step", format!("add this to it:{found}"));
                    findings.extend((!found.is_empty()).then(|| warning.in_file(POLICY_FILE)));
                }
                text
            }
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
            written.push(super::hook::install(&repo, &root, program)?.display().to_string());
        }
        for folder in [paths.ledger("escalations"), paths.work_packages, paths.goldens] {
            fs::create_dir_all(root.join(&folder)).with_context(|| format!("cannot create {folder}"))?;
        }
        writer.write(files.into_iter().map(|(path, text)| (path, Some(text))).collect())?;
        let text = match written.is_empty() {
            true => "Everything is in place already.".to_owned(),
            false => format!(
                "Wrote {}.\nThe rules apply to the commits after the one that adds the policy. Check with:",
                list(&written)
            ),
        };
        let next = (!written.is_empty()).then(|| "gate".into());
        Ok(Report::new(text, json!({ "written": written })).then(next).with(findings))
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
        // `-m` puts the root on the path, where a flat repository keeps its modules. Bare `pytest` has to be told.
        match ["python3 -m pytest", "python -m pytest", "PYTHONPATH=\".:$PYTHONPATH\" pytest"].into_iter().find(runs) {
            Some(runner) => steps.push(("pytest", format!("{runner} --junitxml=\"$PLUMB_JUNIT\""))),
            None => findings.push(
                Finding::warning(
                    Code::Setup,
                    "there are Python tests, but pytest is not installed",
                    "install it, and `init` prints the [[step]] to add",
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
