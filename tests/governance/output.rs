//! What the commands print.

use crate::fixtures::{DENYLIST, ENTRY, GPU_STEP, STEP};
use crate::repo::Repo;

/// Masks what differs from run to run. Table rows lose their padding, which follows the widest cell.
fn snapshot(name: &str, text: &str) {
    let filters = vec![
        (r"\d{4}-\d{2}-\d{2}", "[date]"),
        (r"\b[0-9a-f]{64}\b", "[digest]"),
        (r"\b[0-9a-f]{40}\b|\b[0-9a-f]{10}\b", "[commit]"),
        (r"\b[0-9a-f]{16}\b", "[uid]"),
        (r" # [0-9a-f]{6}\b", " # [mark]"),
        (r"\d+\.\d s", "[time]"),
        (r"for \d days?", "for [days]"),
        (r"signature = .*", "signature = [signature]"),
        (r" +([┆│])", " $1"),
        (r"([─═])[─═]+", "$1"),
    ];
    insta::with_settings!({ filters => filters, omit_expression => true }, { insta::assert_snapshot!(name, text) });
}

#[test]
fn a_moved_golden_from_the_gate_to_the_reseal() {
    let repo = Repo::frozen();
    repo.append("plumb.toml", &format!("{STEP}{GPU_STEP}{DENYLIST}"));
    repo.open("7 --title 'Move the anchors' --test unit");
    repo.commit();
    repo.score(0.6);
    repo.commit_as("Move them");
    let transcript = [
        "gate",
        "escalation open --trigger 4 --wp 7",
        "status",
        "reseal --escalation 1",
        "escalation resolve 1 --option 1 --by lead --key ~/lead --note 'The anchors were wrong.'",
        "reseal --escalation 1",
        "golden check",
        "escalation list",
        "wp list",
        "why frozen/0.7/fit",
        "release check 0.7.0",
    ]
    .map(|command| format!("$ plumb {command}\n{}", repo.run(&format!("plumb {command}")).text));
    snapshot("transcript", &transcript.join("\n"));
    snapshot("entry", &repo.read(ENTRY));
    snapshot("seals", &repo.read(crate::fixtures::SEALS));
}

#[test]
fn a_green_gate_as_json() {
    snapshot("gate_json", &Repo::frozen().ok("plumb gate --json").stdout);
}

#[test]
fn help() {
    snapshot("help", &Repo::folder().ok("plumb --help").stdout);
}

#[test]
fn every_read_command_prints_one_json_object_whose_ok_is_its_status() {
    let repo = Repo::escalated();
    repo.open("1");
    for command in [
        "gate",
        "status",
        "why fit",
        "why R9",
        "wp list",
        "wp next",
        "wp show 1",
        "escalation list",
        "escalation show 1",
        "golden check",
        "source check example.org",
        "release check 0.7",
    ] {
        let run = repo.run(&format!("plumb {command} --json"));
        let report: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
        assert!(report["findings"].is_array());
        run.exits(if report["ok"] == true { 0 } else { 1 });
    }
}

#[test]
fn completions_are_scripts_that_know_the_commands() {
    let repo = Repo::folder();
    repo.ok("plumb completions bash | bash -n");
    for shell in ["bash", "zsh", "fish"] {
        repo.ok(&format!("plumb completions {shell}")).says("reseal");
    }
}
