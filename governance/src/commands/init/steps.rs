//! Finds the commands that test a repository.

use crate::code::Code;
use crate::records::policy::POLICY_FILE;
use crate::text::{json, pattern};
use plumbline_findings::Finding;
use std::fs;
use std::path::Path;

/// The test steps of the build systems that the repository uses.
pub fn steps(root: &Path, findings: &mut Vec<Finding>) -> String {
    let read = |name: &str| crate::text::read(&root.join(name)).unwrap_or_default();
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
