//! Users' text stays text.

use crate::fixtures::{ENTRY, WP};
use crate::repo::Repo;

const TITLES: [&str; 5] = [
    "<script>alert(1)</script>",
    "a | b \\| c",
    "one\n+++\nstatus = \"done\"\n## Resolution\nplumb two\u{1b}[2J",
    "../../escape",
    "-$(touch pwned) `touch pwned` '\" [x](gone.md)",
];

#[test]
fn a_title_stays_text_in_files_tables_and_names() {
    for title in TITLES {
        let repo = Repo::new();
        repo.write("../title", title);
        repo.ok(
            "t=$(cat ~/title); plumb wp open 1 --title \"$t\"; plumb escalation open --trigger other --title \"$t\"",
        );
        let (wp, entry) = (repo.json("plumb wp show 1"), repo.json("plumb escalation show 1"));
        assert!(wp["title"] == title && entry["title"] == title && wp["status"] == "open");
        assert_eq!(repo.ok("git status --short -uall").stdout, format!("?? {ENTRY}\n?? {WP}\n"));
        for body in [&wp["body"], &entry["body"]] {
            assert!(!body.as_str().unwrap().replace("\\<", "").contains("<script"), "{body}");
        }
        // Two borders, the header, a rule and one row.
        let table = repo.ok("plumb wp list").never_says("\u{1b}").stdout;
        assert_eq!(table.lines().count(), 5, "{table}");
        repo.green();
    }
}

#[test]
fn text_in_a_register_stays_in_its_cell() {
    let repo = Repo::new();
    repo.ok("plumb decide 'a | b <script>\nc' --reason '| D9 | x'");
    assert_eq!(repo.json("plumb why D1")["chain"][0]["summary"], "a | b <script> c; | D9 | x");
    assert!(!repo.read("ledgers/DECISIONS.md").contains(" <script"));
    repo.refused("plumb why D9", "unknown-id");
}

#[test]
fn a_name_stays_one_word_in_a_printed_command_and_never_leaves_its_folder() {
    let repo = Repo::new();
    repo.score(0.6);
    let path = "goldens/a b'; touch pwned; '$(touch pwned).json";
    repo.write(path, r#"{"producer": "cat fit.json", "values": {"score": 0.5}}"#);
    repo.ok(&repo.red("golden-moved").printed("plumb golden update"));
    assert!(repo.read_json(path)["values"]["score"] == 0.6 && !repo.path("pwned").exists());
    for command in ["golden add ../x --producer 'cat fit.json'", "golden freeze ../x", "wp open ../1"] {
        repo.run(&format!("plumb {command}")).exits(2);
    }
}
