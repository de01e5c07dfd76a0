//! The manual against the program.

use crate::sandbox::Sandbox;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use strum::VariantArray;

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
fn the_published_schema_is_current() {
    let published = fs::read_to_string(in_repository("docs/schemas/settings.json")).unwrap();
    let help = "run `cargo xtask train settings --schema > docs/schemas/settings.json`";
    assert!(Sandbox::new().succeed("settings --schema").stdout == published, "{help}");
}

#[test]
fn the_page_of_findings_lists_exactly_the_codes() {
    let page = fs::read_to_string(in_repository("docs/trainer/findings.md")).unwrap();
    let first_cells = page.lines().filter(|line| line.starts_with("| `")).filter_map(|row| row.split('|').nth(1));
    let listed: BTreeSet<_> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert_eq!(listed, plumbline_trainer::Code::VARIANTS.iter().map(<&str>::from).collect());
}
