//! Paired runs across commits.

use crate::fixtures::{ENTRY, KEYPOINTS, ORIENTED};
use crate::repo::Repo;
use serde_json::{Value, json};

const COMPARE: &str = "TMPDIR=~/tmp plumb compare base second head --seeds 3 --margin 0.05 --golden";

/// Three tagged commits, each with its column of the two real tables.
fn three_commits() -> Repo {
    let repo = Repo::new();
    for (index, tag) in ["base", "second", "head"].into_iter().enumerate() {
        repo.scores("keypoints", &KEYPOINTS[index]);
        repo.scores("oriented", &ORIENTED[index]);
        repo.commit();
        repo.ok(&format!("git tag {tag}"));
    }
    for name in ["keypoints", "oriented"] {
        repo.ok(&format!("plumb golden add {name} --producer 'sh seeded.sh {name}' --tolerance score=0.05"));
    }
    repo.commit();
    repo.ok("mkdir ~/tmp && rm ~/runs");
    repo
}

fn verdicts(report: &Value) -> Value {
    let rows = report["comparisons"].as_array().unwrap_or_else(|| panic!("{report:#}")).iter();
    rows.map(|row| json!([row["to"], row["from"], row["verdict"], row["pairs_needed"]])).collect()
}

#[track_caller]
fn assert_no_work_tree(repo: &Repo) {
    assert_eq!(repo.ok("ls -A ~/tmp && git worktree list | wc -l").stdout.trim(), "1");
}

/// Commits scores whose second seed hangs for as long as `~/stuck` exists.
fn with_a_hang(repo: &Repo) {
    let hang = "while test $PLUMB_SEED = 1 -a -e ~/stuck; do touch ~/hanging; sleep 0.05; done";
    repo.edit("seeded.sh", "case", &format!("{hang}\ncase"));
    repo.commit();
    repo.write("../stuck", "");
}

#[test]
fn the_real_tables_get_their_verdicts_and_a_second_call_runs_no_producer() {
    let repo = three_commits();
    repo.scores("keypoints", &["crash"]);
    let keypoints = repo.json(&format!("{COMPARE} keypoints"));
    assert_eq!(repo.seeds_run(), "0 1 2 0 1 2 0 1 2");
    assert_eq!(verdicts(&keypoints)[0], json!(["second", "base", "underpowered", 16]));
    assert_eq!(verdicts(&keypoints)[1], json!(["head", "second", "underpowered", 20]));
    assert_eq!(keypoints["commits"][2]["values"]["score"], json!(KEYPOINTS[2]));
    assert_eq!(keypoints["comparisons"][1]["sufficient_price"]["runs"], 40);
    let oriented = verdicts(&repo.json(&format!("{COMPARE} oriented")));
    assert_eq!(oriented[0], json!(["second", "base", "no shift", null]));
    assert_eq!(oriented[2], json!(["head", "base", "underpowered", 6]));

    repo.seeds_run();
    assert_eq!(repo.json(&format!("{COMPARE} keypoints"))["comparisons"], keypoints["comparisons"]);
    repo.ok(&format!("{COMPARE} oriented")).says("no shift as large as 0.05").says("0.1780").says("all are cached");
    repo.ok(&format!("{COMPARE} keypoints")).says("Only commits were measured");
    assert_eq!(repo.seeds_run(), "");
    assert_no_work_tree(&repo);
    assert_eq!(repo.ok("git status --short").stdout, " M keypoints\n");
}

#[test]
fn a_true_drop_is_a_shift_and_only_what_the_cache_lacks_is_run() {
    let repo = three_commits();
    repo.ok("echo H100 > ~/device && plumb golden update keypoints --reason Devices --probe 'device=cat ~/device'");
    repo.scores("keypoints", &[0.6; 5]);
    repo.commit();
    repo.scores("keypoints", &[0.51, 0.49, 0.5, 0.52, 0.48]);
    repo.commit();
    repo.open("1");
    repo.commit();
    repo.seeds_run();
    let compare = "plumb compare HEAD~2 HEAD~ HEAD --golden keypoints --margin score=0.05";
    repo.ok(&format!("{compare} --seeds 3"));
    let report = verdicts(&repo.json(compare));
    assert_eq!([&report[0][2], &report[1][2]], ["shift", "identical"]);
    assert_eq!(repo.seeds_run(), "0 1 2 0 1 2 3 4 3 4");
    repo.ok(&format!("echo A100 > ~/device && {compare} --dry-run")).says("10 runs");
    assert_eq!(repo.seeds_run(), "");
}

#[test]
fn a_run_sees_its_own_commit_and_can_reach_ignored_files() {
    let repo = three_commits();
    repo.write("../repo/.git/info/exclude", "data\n");
    repo.write("data", "7");
    repo.write(
        "count.sh",
        r#"echo "{\"commits\": $(git rev-list --count HEAD), \"data\": $(cat "$PLUMB_ROOT/data")}""#,
    );
    repo.ok(r#"plumb golden add count --producer 'sh "$PLUMB_ROOT/count.sh"'"#);
    let report = repo.json(&format!("{COMPARE} count"));
    assert_eq!([&report["comparisons"][4]["mean"], &report["commits"][0]["values"]["data"][0]], [2.0, 7.0]);
    repo.ok(&format!("{COMPARE} count")).says("No spread between seeds in commits, data");
}

#[test]
fn the_table_is_attached_to_an_entry_that_has_landed() {
    let repo = three_commits();
    repo.ok("plumb escalation open --trigger other --symptom 'The score wanders.'");
    repo.commit();
    repo.ok(
        "git tag '<b>|x' head && plumb compare base '<b>|x' --golden oriented --seeds 3 --margin 0.05 --escalation 1",
    );
    let row = r"| score | \<b>\|x - base | -0.0344 | 0.033572 | 0.2179 | -0.090997 to 0.022197 | underpowered | 6 |";
    assert!(repo.read(ENTRY).contains(row), "{}", repo.read(ENTRY));
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn evidence_for_a_pending_entry_is_charged_to_the_work_that_it_blocks() {
    let repo = three_commits();
    repo.ok("plumb golden add fit --tier gpu --producer 'sh seeded.sh oriented'");
    repo.open("1");
    repo.ok("plumb escalation open --trigger other --wp 1");
    repo.refused(&format!("{COMPARE} fit --wp 1"), "wp-blocked");
    repo.ok(&format!("{COMPARE} fit --escalation 1"));
    assert!(repo.json("plumb wp show 1")["gpu_hours"]["used"].as_f64().unwrap() > 0.0);
}

#[test]
fn the_price_is_held_to_the_budget_before_anything_runs() {
    let repo = three_commits();
    repo.open("1");
    repo.refused(&format!("{COMPARE} oriented --gpu-hours 6"), "over-budget").says("the limit is 4");
    let priced = format!("{COMPARE} oriented --gpu-hours 6 --wp 1");
    repo.ok(&repo.refused(&priced, "over-budget").printed("plumb escalation open --trigger 5"));
    assert_eq!(repo.seeds_run(), "");
    repo.ok(&format!("plumb escalation resolve 1 --option 1 --by lead && {priced}"));
    let used = repo.json("plumb wp show 1")["gpu_hours"]["used"].as_f64().unwrap();
    assert!(used > 0.0 && used < 1.0 && repo.ok("cat ledgers/runs/*").stdout.contains("--golden oriented --seeds 3"));

    // With no estimate, one run sets the price of the rest. Very many devices make a short run expensive.
    repo.seeds_run();
    let many = "plumb compare base head --golden keypoints --margin 0.05 --seeds 1000 --devices 100000";
    repo.refused(many, "over-budget").says("price: 1999 runs");
    assert_eq!(repo.seeds_run(), "0");
    assert_no_work_tree(&repo);
}

#[test]
fn a_failing_seed_is_named_with_its_commit() {
    let repo = three_commits();
    for (fault, code) in [("crash", "producer-failed"), ("NaN", "metric-missing")] {
        repo.scores("oriented", &["0.9", fault, "0.9"]);
        repo.commit();
        let head = repo.ok("git rev-parse --short=10 HEAD").stdout;
        let line = "TMPDIR=~/tmp plumb compare base HEAD --golden oriented --margin 0.05";
        repo.refused(line, code).says("with seed 1").says(&format!("commit {}", head.trim())).never_says("Verdict");
        assert_no_work_tree(&repo);
    }
}

#[test]
fn an_interrupted_or_killed_comparison_resumes_and_leaves_no_work_tree() {
    for (signal, message) in [("TERM", "interrupted with 2 of 6 runs to go"), ("KILL", "")] {
        let repo = three_commits();
        with_a_hang(&repo);
        let line = "TMPDIR=~/tmp plumb compare base HEAD --golden oriented --seeds 3 --margin 0.05";
        let stop = format!("until test -e ~/hanging; do sleep 0.02; done; kill -{signal} $!; wait $! || true");
        repo.ok(&format!("{line} > ~/log 2>&1 & {stop}; rm ~/stuck ~/runs; cat ~/log")).says(message);
        if signal == "TERM" {
            assert_no_work_tree(&repo);
        }
        // The producer reads ~/stuck, so removing that counts as a change of its data.
        assert_eq!(verdicts(&repo.json(&format!("{line} --reuse")))[0][3], 6);
        assert_eq!(repo.seeds_run(), "1 2");
        assert_no_work_tree(&repo);
    }
}

#[test]
fn misuse_is_explained_before_anything_runs() {
    let repo = three_commits();
    for (arguments, cause) in [
        ("base head --margin 0.05 --seeds 2", "at least 3 seeds"),
        ("base head --margin 0", "a positive number"),
        ("base head --margin map=0.05", "has no metric `map`, only score"),
        ("base nowhere --margin 0.05", "`nowhere` is no commit"),
        ("base --margin 0.05", "2 values required"),
    ] {
        repo.run(&format!("plumb compare --golden oriented {arguments}")).exits(2).says(cause);
    }
    repo.refused(&format!("{COMPARE} oriented --escalation 9"), "unknown-id");
    assert_eq!(repo.seeds_run(), "");
}
