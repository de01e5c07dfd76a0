//! Taking in ledgers that were kept by hand. The samples in `old_ledgers` are made up.

use crate::fixtures::{DENYLIST, GUIDE};
use crate::repo::{Repo, workspace};
use serde_json::{Value, json};

const PENDING: &str = "ledgers/escalations/E-002.md";

fn sample(name: &str) -> String {
    std::fs::read_to_string(workspace("tests/governance/old_ledgers").join(name)).unwrap()
}

/// The five ledgers in `docs/`, and a live and a frozen golden in `goldens`.
fn with_ledgers(repo: Repo, goldens: &str) -> Repo {
    for name in ["ROADMAP.md", "ESCALATION.md", "PROVENANCE.md", "ASSUMPTIONS.md", "DECISIONS.md"] {
        repo.write(&format!("docs/{name}"), sample(name));
    }
    repo.write("docs/GUIDE.md", GUIDE);
    repo.write("checks/overlap.py", "def measure():\n    return {'iou': 0.5}\n");
    let golden = r#"{"producer": "checks.overlap:measure", "values": {"iou": 0.501}, "tolerances": {"iou": 0.002}}"#;
    repo.write(&format!("{goldens}/overlap.json"), golden);
    repo.write(&format!("{goldens}/frozen/0.1/overlap.json"), golden);
    repo.ok(&format!("cd {goldens}/frozen && sha256sum 0.1/overlap.json > MANIFEST.sha256"));
    repo
}

fn imported() -> Repo {
    let repo = with_ledgers(Repo::new(), "docs/goldens");
    repo.ok("plumb import docs");
    repo.commit();
    repo
}

fn fields(list: &Value, keys: &[&str]) -> Value {
    list.as_array().unwrap().iter().map(|item| keys.iter().map(|key| item[key].clone()).collect::<Value>()).collect()
}

fn entries(repo: &Repo) -> Value {
    let all = repo.json("plumb escalation list")["escalations"].take();
    fields(&all, &["date", "wp", "title", "trigger", "status", "options"])
}

fn work_packages(repo: &Repo) -> Value {
    fields(&repo.json("plumb wp list")["work_packages"], &["id", "title", "status", "dependencies", "tags"])
}

#[test]
fn every_record_is_accounted_for_and_the_gate_is_green() {
    let repo = with_ledgers(Repo::new(), "docs/goldens");
    repo.commit();
    let dry = repo.json("plumb import docs --dry-run");
    assert_eq!(repo.ok("git status --short").stdout, "");
    let account = repo.json("plumb import docs");
    assert_eq!((&account["records"], &account["unplaced"]), (&dry["records"], &json!(0)));
    let ids: Vec<_> =
        account["records"].as_array().unwrap().iter().map(|record| record["id"].as_str().unwrap()).collect();
    assert_eq!(
        ids.join(" "),
        "WP-001 WP-154b WP-002 WP-200 WP-017 WP-018 WP-019 E-001 E-002 E-003 R1 R2 R9 R3 A1 A2 D1 D12 D13 frozen/0.1/overlap overlap"
    );
    assert_eq!([&account["pending"], &account["stubs"]], [&json!(["E-002"]), &json!(["WP-099", "WP-300"])]);
    assert_eq!(
        work_packages(&repo),
        json!([
            ["WP-001", "feat(geometry): add boxes", "done", [], []],
            ["WP-002", "fix: <script>alert(1)</script>", "planned", ["WP-001"], ["principal"]],
            ["WP-017", "perf: cache images", "deferred", ["WP-099"], []],
            ["WP-018", "feat: add masks", "blocked", ["WP-154b"], []],
            ["WP-019", "feat: add depth", "dropped", [], []],
            ["WP-099", "Work package 099", "deferred", [], []],
            ["WP-154b", "feat(head): decode angles", "open", ["WP-001", "WP-200"], ["gpu", "data"]],
            ["WP-200", "feat(train): add the loop", "done", ["WP-001", "WP-002"], ["principal"]],
            ["WP-300", "Work package 300", "deferred", [], []],
        ])
    );
    assert_eq!(repo.outcome("plumb gate", "golden frozen/0.1/overlap"), "passed");
    repo.commit();
    repo.green_in_a_fresh_clone();
    assert!(!repo.path("executed").exists());
    assert!(repo.read("work_packages/wp-001.md").contains("`a | b` unions, as in [the guide](../docs/GUIDE.md)"));
    assert!(repo.read("work_packages/wp-200.md").contains("`steps[0](batch)`"));
    repo.ok("plumb source check example.org/paper && plumb why A1").says("R2: Müller's notes | part 2");
    repo.run("plumb source check example.org/sequel").exits(1).says("unregistered");
    repo.ok("plumb assume revise A1 --choice 0.5 && plumb decide Tabs --reason Taste --supersedes D12a && plumb gate");
}

#[test]
fn no_word_of_the_prose_is_lost() {
    let repo = imported();
    let written = repo.ok("ls work_packages && cat work_packages/* ledgers/*.md ledgers/*/*").stdout.to_lowercase();
    let frame = "commit subject dod dep human gap in papers public id wp";
    for name in ["ROADMAP.md", "ESCALATION.md", "PROVENANCE.md", "ASSUMPTIONS.md", "DECISIONS.md"] {
        let text = sample(name).to_lowercase();
        let mut words =
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| !frame.split(' ').any(|own| own == *word));
        assert_eq!(words.find(|word| !written.contains(word) && *word != "\u{fe0f}"), None, "{name}");
    }
    assert!(written.contains("&lt;img src=x>") && written.contains("three entries so far"));
}

#[test]
fn a_pending_entry_stays_pending_until_it_is_resolved_here() {
    let repo = imported();
    let options =
        |texts: &[&str]| texts.iter().zip(1..).map(|(text, n)| json!({ "number": n, "text": text })).collect::<Value>();
    let three = options(&["reseal at the new value,", "widen the tolerance, or", "seal several seeds."]);
    assert_eq!(
        entries(&repo),
        json!([
            [
                "2026-09-03",
                "WP-154b",
                "the frozen overlap moves",
                "4",
                "resolved",
                options(&["Reseal the seven.", "Revert the corners."])
            ],
            ["2026-09-10", "WP-018", "the keypoint score wanders", "other", "pending", three],
            ["2026-09-12", "WP-300", "a dependency from git", "other", "resolved", []],
        ])
    );
    repo.refused("plumb wp open 18 --reason Early", "wp-blocked");
    repo.refused("plumb reseal --escalation 1", "reseal-refused");
    repo.edit(PENDING, "status = \"pending\"", "status = \"resolved\"");
    repo.edit(PENDING, "[imported]", "[imported]\nanswered = true");
    repo.red_at_every_stage("ledger-rewritten");
    repo.ok("plumb escalation resolve 2 --option 3 --by lead && plumb gate");
    assert!(repo.read(PENDING).contains("the principal is away"));
}

#[test]
fn a_log_reads_alike_however_it_was_copied_or_saved() {
    let expected = entries(&imported());
    let (markdown, copied) = (sample("ESCALATION.md"), sample("copied.txt"));
    let indented = copied.replace("• ", "    •\t").replace("◦ ", "        • ");
    for text in [
        format!("\u{feff}{}", markdown.replace('\n', "\r\n")),
        markdown
            .replace("\n- ", "\n* ")
            .replace("**:", ":**")
            .replace("## 2026", "### 🔥 2026")
            .replace("Symptom", "SYMPTOM"),
        markdown.replace("\n- **", "\n### ").replace("**:", ":").replace("** (", " ("),
        copied
            .replace('\n', "\n\n")
            .replace("the frozen\n\n", "the frozen ")
            .replace("of\n\n2026", "of 2026")
            .replace("the\n\nseven", "the seven"),
        copied.replace("• ", "").replace(" — WP-154b", "\u{a0}- WP\u{2011}154b"),
        copied.replace("◦", "•"),
        copied
            .replace(['•', '◦'], "")
            .replace("1. Reseal the\nseven", "Reseal the seven")
            .replace("2. Revert", "Revert"),
        copied.replace("• Resolution", "     • Resolution").replace(" (principal, 2026-09-04)", ", 2026-09-04"),
        indented,
        copied,
    ] {
        let repo = Repo::new();
        repo.write("../pasted/page.txt", &text);
        repo.ok("plumb import ~/pasted").says("Pending: E-002.").says("stubs: WP-018, WP-154b, WP-300.");
        assert_eq!(entries(&repo), expected, "{text}");
        repo.green();
    }
}

#[test]
fn tables_read_alike_with_tabs_without_a_frame_or_with_empty_rows() {
    let (expected, roadmap) = (work_packages(&imported()), sample("ROADMAP.md").replace(r"\|", "or"));
    let rows = |text: &str, edit: &dyn Fn(&str) -> String| -> String {
        text.lines().map(|line| if line.starts_with('|') { edit(line) } else { line.to_owned() } + "\n").collect()
    };
    let tabs = |text: &str| {
        let text: String = text
            .lines()
            .filter(|line| !line.starts_with("|-") && !line.starts_with("|:"))
            .map(|line| format!("{line}\n"))
            .collect();
        rows(&text, &|line| line.trim_matches(['|', ' ']).replace(" | ", "\t"))
            .replace('`', "")
            .replace("## ", "")
            .replace("# ", "")
    };
    for text in [
        tabs(&roadmap),
        rows(&roadmap, &|line| format!("\u{1b}[32m{line}\u{1b}[0m")),
        rows(&roadmap, &|line| line.trim_matches('|').to_owned()),
        rows(&roadmap, &|line| {
            if line.starts_with("| WP") { line.to_uppercase() } else { format!("{line}\n\n| | | | | | |") }
        }),
        sample("ROADMAP.md").replace(r"\|", "|").replace("| 154b |", "| **WP-154b** |").replace('✅', "Done"),
    ] {
        let repo = Repo::new();
        repo.write("../old/roadmap.md", &text);
        repo.write("../old/escalations.txt", sample("copied.txt"));
        repo.write("../old/Provenance.txt", tabs(&sample("PROVENANCE.md")));
        repo.ok("plumb import ~/old && plumb why R3 && ! plumb why R9");
        assert_eq!(work_packages(&repo), expected, "{text}");
    }
}

#[test]
fn what_cannot_be_placed_is_named_at_its_line_and_a_second_import_adds_only_that() {
    let repo = with_ledgers(Repo::new(), "docs/goldens");
    let slips = [
        ("docs/ROADMAP.md", "| ⛔ |", "| 🚧 |", "🚧"),
        ("docs/ROADMAP.md", "| Depth |", "| Near | far |", "Near"),
        ("docs/ESCALATION.md", "## 2026-09-12", "## 2026-13-12", "2026-13-12"),
        ("docs/ESCALATION.md", "## 2026-09-10 — WP-018", "Tenth of September, WP-018", "sealed at"),
        ("docs/DECISIONS.md", "| D1 |", "| first |", "first"),
        ("docs/goldens/frozen/0.1/overlap.json", "0.501", "0.502", "0.502"),
    ];
    slips.iter().for_each(|(path, old, new, _)| repo.edit(path, old, new));
    let run = repo.refused("plumb import docs", "import-unplaced").says("6 records could not be placed");
    slips.iter().fold(run, |run, (path, .., line)| run.says(&repo.place_of(path, line)));
    repo.ok("cat ledgers/imports/*").says("Near | far").says("the principal is away");
    repo.commit();
    repo.green();

    slips.iter().for_each(|(path, old, new, _)| repo.edit(path, new, old));
    repo.ok("plumb import docs");
    repo.commit();
    repo.green();
    assert_eq!(work_packages(&repo), work_packages(&imported()));
    let again = repo.json("plumb import docs");
    assert_eq!((&again["written"], again["records"].as_array().unwrap().len()), (&json!([]), 21));
}

#[test]
fn a_roadmap_fills_the_stubs_of_a_log_and_replaces_no_other_work() {
    let repo = with_ledgers(Repo::new(), "docs/goldens");
    repo.ok("plumb import docs/ESCALATION.md && plumb wp new 19 --title Ours").says("GUIDE.md sec. 6.5");
    repo.commit();
    repo.refused("plumb import docs/ROADMAP.md", "import-unplaced").says("WP-019 is taken here by `Ours`");
    assert_eq!(repo.status_of("154b"), "open");
    repo.commit();
    repo.green_in_a_fresh_clone();
    repo.edit("work_packages/wp-019.md", "status = \"planned\"", "status = \"done\"\nimported = { from = \"x:1\" }");
    repo.red("receipt").says("was here before");
    repo.discard();
    repo.edit("work_packages/wp-154b.md", "\"open\"", "\"done\"");
    repo.red("receipt");
}

#[test]
fn with_a_principal_finished_work_arrives_only_by_approval() {
    let repo = with_ledgers(Repo::new().with_principal(), "docs/goldens");
    repo.ok("plumb import docs");
    let red = repo.red("policy-weakened").says("import 3 work packages as open or done and 2 escalations as resolved");
    repo.ok(&red.printed("plumb escalation open"));
    repo.grant(4);
    repo.commit();
    repo.green_in_a_fresh_clone();
    repo.write("work_packages/wp-400.md", "+++\ntitle = 'Mine'\nstatus = 'done'\nimported = { from = 'x:1' }\n+++\n");
    repo.red("policy-weakened");
}

#[test]
fn goldens_are_adopted_where_they_lie_and_run_through_the_policys_template() {
    let repo = with_ledgers(Repo::ungoverned(), "goldens");
    repo.edit("goldens/overlap.json", "{", r#"{"comment": "By hand", "#);
    repo.append("docs/PROVENANCE.md", "\nNever open github.com/acme/net.\n");
    repo.commit();
    repo.ok("plumb init");
    repo.append("plumb.toml", DENYLIST);
    repo.ok("plumb import . && cd goldens/frozen && sha256sum -c MANIFEST.sha256").says("no place for comment");
    repo.ok("cat ledgers/imports/*").says("By hand").never_says("github.com/acme");
    repo.commit();
    repo.green_in_a_fresh_clone();
    repo.append("plumb.toml", "\n[producers]\ntemplate = \"echo {module} {function} > ~/called; cat fit.json\"\n");
    repo.write("fit.json", r#"{"iou": 0.6}"#);
    repo.red("sealed-moved").says("the template of producers");
    assert_eq!(repo.read("../called"), "checks.overlap measure\n");
}

#[test]
fn what_is_no_ledger_is_refused_with_the_cause() {
    let repo = Repo::new();
    repo.write("../old/notes.md", "# Notes\n\n## 2026-01-01 — a day\n");
    repo.refused("plumb import ~/old", "import-unplaced").says("no record to import");
    repo.write("../odd.md", "| No. | Task |\n|---|---|\n| 001 | Boxes |\n| 002 | Masks |\n");
    repo.refused("plumb import ~/odd.md", "import-unplaced").says("under no header that is known").says("odd.md:3\n");
    repo.run("plumb import ~/nowhere").exits(2).says("cannot read");
    repo.run("plumb import ledgers").exits(2).says("plumb's own records");
    repo.write("../old/ROADMAP.md", b"# Roadmap\nM\xfcller\n");
    repo.run("plumb import ~/old").exits(2).says("not UTF-8").says("ROADMAP.md:2");
    repo.run("plumb import /dev/zero").exits(2).says("larger than 32 MiB");
    assert_eq!(repo.ok("git status --short").stdout, "");
}
