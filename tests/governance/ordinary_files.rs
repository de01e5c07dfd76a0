//! Records as editors, Windows and people save them read like the clean ones.

use crate::fixtures::{DENYLIST, ENTRY, FROZEN, GUIDE, LIVE, SEALS, WP, escalate};
use crate::repo::{Repo, TRAILERS};
use serde_json::Value;

const REGISTERS: [&str; 3] = ["ledgers/PROVENANCE.md", "ledgers/ASSUMPTIONS.md", "ledgers/DECISIONS.md"];

/// One of every record, committed, with a signed reseal.
fn with_every_record() -> Repo {
    let repo = Repo::frozen();
    repo.append("plumb.toml", DENYLIST);
    repo.write("GUIDE.md", GUIDE);
    repo.ok("plumb source add 'Boxes | masks' && plumb assume add Gain --choice '|x|' --source R1");
    repo.ok("plumb decide Tabs --reason Taste");
    repo.open("1 --cite A1,D1 --test fit");
    repo.score(0.6);
    escalate(&repo);
    repo.edit(ENTRY, "<!-- What was read. -->", "- GUIDE.md sec. 4");
    repo.grant(1);
    repo.ok("plumb reseal --escalation 1");
    repo.commit();
    repo
}

fn understanding(repo: &Repo) -> [Value; 4] {
    ["why 1", "escalation list", "wp list", "golden check"].map(|command| repo.json(&format!("plumb {command}")))
}

fn each_line(text: &str, change: impl Fn(&str) -> Option<String>) -> String {
    text.lines().map(|line| change(line).unwrap_or(line.to_owned()) + "\n").collect()
}

#[test]
fn records_read_alike_however_they_are_saved() {
    let repo = with_every_record();
    let clean = understanding(&repo);
    let all = [&REGISTERS[..], &["plumb.toml", "GUIDE.md", WP, ENTRY, SEALS, LIVE, FROZEN]].concat();
    // A seal forgives what a checkout does to a file, and nothing that an editor does.
    let unsealed = &all[..all.len() - 1];
    let documents = [WP, ENTRY, "GUIDE.md"];
    type Variant = fn(&str) -> String;
    let variants: [(&str, &[&str], Variant); 13] = [
        ("CR", &all, |text| text.replace('\n', "\r")),
        ("CRLF", &all, |text| text.replace('\n', "\r\n")),
        ("byte-order mark", &all, |text| format!("\u{feff}{text}")),
        ("no final line end", unsealed, |text| text.trim_end().to_owned()),
        ("empty lines at the end", unsealed, |text| format!("{text}\n\n")),
        ("spaces at line ends", unsealed, |text| text.replace('\n', " \n")),
        ("emoji", &documents, |text| text.replace("\n## ", "\n## 🔍 ")),
        ("capitals", &documents, |text| each_line(text, |line| line.starts_with("## ").then(|| line.to_uppercase()))),
        ("deeper headings", &documents, |text| text.replace("\n## ", "\n### ")),
        ("other bullets", &documents, |text| text.replace("\n- ", "\n* ").replace("\n  - ", "\n  + ")),
        ("bullets as sections", &[WP, ENTRY], |text| {
            each_line(text, |line| line.strip_prefix("## ").map(|name| format!("- **{name}**:")))
        }),
        ("compact tables", &REGISTERS, |text| text.replace(" | ", "|")),
        ("aligned tables", &REGISTERS, |text| text.replace(" | ", "     |  ").replace("---|", " :------ |")),
    ];
    for (name, paths, variant) in variants {
        paths.iter().for_each(|path| repo.write(path, variant(&repo.read(path))));
        assert_ne!(repo.ok("git status --short").stdout, "", "{name}");
        assert_eq!(understanding(&repo), clean, "{name}");
        repo.ok("plumb gate && plumb wp close 1 && plumb escalation amend 1 --note Later && plumb decide B --reason C");
        repo.green();
        repo.discard();
    }
}

#[test]
fn a_command_keeps_the_line_ends_and_mark_of_what_it_edits() {
    let repo = Repo::escalated();
    for path in [ENTRY, SEALS, FROZEN] {
        repo.write(path, format!("\u{feff}{}", repo.read(path).replace('\n', "\r\n")));
    }
    repo.grant(1);
    repo.ok("plumb reseal --escalation 1");
    for text in [ENTRY, SEALS, FROZEN].map(|path| repo.read(path)) {
        assert!(text.starts_with('\u{feff}') && !text.replace("\r\n", "").contains(['\r', '\n']), "{text:?}");
    }
    repo.green();
}

#[test]
fn a_checkout_that_converts_line_ends_keeps_seals_signatures_and_receipts() {
    let repo = with_every_record();
    repo.ok("git clone -q -c core.autocrlf=true . ~/windows && cd ~/windows && printf 'two\\r\\n' > code.txt");
    assert!(repo.read(&format!("../windows/{FROZEN}")).contains("\r\n"));
    repo.write("../message", format!("fix: two\r\n\r\n{}\r\n", TRAILERS.replace('\n', "\r\n")));
    repo.ok("cd ~/windows && plumb gate && plumb wp close 1 && git commit -qa --cleanup=verbatim -F ~/message");
    repo.ok("git pull -q ~/windows");
    repo.green();
}

#[test]
fn requirements_that_powershell_wrote_are_held_to_the_denylist() {
    let repo = Repo::with_policy(DENYLIST);
    let utf16 = "\u{feff}numpy==2\r\nacme-net==8\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    repo.write("requirements.txt", utf16.collect::<Vec<_>>());
    repo.red("denylisted").says("requirements.txt:2\n");
}

#[test]
fn a_row_after_an_empty_line_is_reported_and_not_dropped() {
    let repo = Repo::new();
    repo.append(REGISTERS[2], "| D1 | | Tabs | Taste | |\n\n| D2 | | Spaces | Taste | D1 |\n");
    repo.red("malformed").says(&repo.place_of(REGISTERS[2], "D2")).says("empty line");
}
