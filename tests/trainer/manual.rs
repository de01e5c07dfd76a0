//! The manual against the program.

use crate::sandbox::Sandbox;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

fn in_repository(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[test]
fn the_settings_page_lists_todays_settings() {
    let listing = format!("```toml\n{}```", Sandbox::new().succeed("settings").stdout);
    let page = fs::read_to_string(in_repository("docs/trainer/settings.md")).unwrap();
    assert!(page.contains(&listing), "paste the output of `cargo xtask train settings` into docs/trainer/settings.md");
}

#[test]
fn every_code_is_in_the_manual() {
    let pages = ["docs/trainer/findings.md", "docs/trainer/data.md"];
    let pages = pages.map(|page| fs::read_to_string(in_repository(page)).unwrap()).concat();
    let mut codes = BTreeSet::new();
    for entry in walkdir::WalkDir::new(in_repository("trainer")).into_iter().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(entry.path()).unwrap();
            let calls =
                ["Finding::error(", "Finding::warning(", "Finding::note("].map(|call| source.split(call).skip(1));
            let literal = |call: &str| Some(call.trim_start().strip_prefix('"')?.split_once('"')?.0.to_owned());
            codes.extend(calls.into_iter().flatten().filter_map(literal));
        }
    }
    assert!(codes.contains("run-exists"));
    codes.retain(|code| !pages.contains(&format!("`{code}`")));
    assert_eq!(codes, BTreeSet::new());
}
