//! The workspace's own rules: licences, and what each crate may know.

mod layers;

use serde_json::Value;
use std::collections::BTreeSet;
use std::process::Command;

/// None asks for more than attribution.
const PERMISSIVE: [&str; 12] = [
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CC0-1.0",
    "ISC",
    "MIT",
    "MIT-0",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
];

fn cargo(arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO"));
    let output = command.args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The name and licence of every crate that is built for `selection`. Only those are at hand without the network.
fn crates(selection: &str) -> BTreeSet<(String, String)> {
    let tree = cargo(&format!("tree --frozen --prefix none --format {{p}}|{{l}}| {selection}"));
    let parse = |line: &str| Some((line.split(' ').next()?.to_owned(), line.split('|').nth(1)?.to_owned()));
    tree.lines().filter_map(parse).collect()
}

fn is_permissive(licence: &str) -> bool {
    let allowed = |term: &spdx::LicenseReq| term.license.id().is_some_and(|id| PERMISSIVE.contains(&id.name));
    spdx::Expression::parse_mode(licence, spdx::ParseMode::LAX).is_ok_and(|expression| expression.evaluate(allowed))
}

#[test]
fn licence_expressions_are_judged_as_a_whole() {
    assert!(
        ["MIT/Apache-2.0", "MIT OR LGPL-2.1-or-later", "(MIT OR Apache-2.0) AND Zlib"].map(is_permissive) == [true; 3]
    );
    assert!(["", "AGPL-3.0", "MPL-2.0", "MIT AND GPL-2.0-only"].map(is_permissive) == [false; 4]);
}

#[test]
fn every_dependency_is_permissively_licensed() {
    let mut crates = crates("--workspace --edges normal,build,dev");
    assert!(crates.iter().any(|(name, _)| name == "tch"));
    crates.retain(|(_, licence)| !is_permissive(licence));
    assert_eq!(crates, BTreeSet::new());
}

#[test]
fn crates_do_not_know_what_they_must_not() {
    let uses = |package: &str, other: &str| {
        crates(&format!("--package {package} --edges normal,build,dev")).iter().any(|(name, _)| name == other)
    };
    assert!(uses("plumbline-trainer", "torch-sys"));
    for package in ["plumbline-governance", "plumbline-vision", "xtask"] {
        assert!(!uses(package, "torch-sys"), "{package} must build without libtorch");
    }
    assert!(!uses("plumbline-trainer", "plumbline-governance"));
    assert!(!uses("plumbline-accel", "plumbline-vision"));
}

#[test]
fn only_one_crate_may_hold_unsafe_code() {
    let metadata: Value = serde_json::from_str(&cargo("metadata --frozen --no-deps --format-version 1")).unwrap();
    let is_exempt = |package: &&Value| {
        let manifest = std::fs::read_to_string(package["manifest_path"].as_str().unwrap()).unwrap();
        !manifest.contains("[lints]\nworkspace = true")
    };
    let exempt: Vec<_> = metadata["packages"].as_array().unwrap().iter().filter(is_exempt).collect();
    assert_eq!(exempt.iter().map(|package| &package["name"]).collect::<Vec<_>>(), ["plumbline-accel"]);
    assert!(include_str!("../../Cargo.toml").contains("unsafe_code = \"forbid\""));
}
