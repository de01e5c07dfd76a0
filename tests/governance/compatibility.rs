//! A repository that version 0.1 wrote stays valid, and can move to the current rules.

use crate::repo::Repo;

/// The history in `written_by_0_1.txt`, a stream for `git fast-import`. It has receipts, signed and unsigned
/// resolutions, a reseal, a grant, a run, a waiver, a renumbered merge, and edits that only format 2 forbids.
fn written_by_0_1() -> Repo {
    let repo = Repo::folder();
    repo.write("../history", include_str!("written_by_0_1.txt"));
    repo.ok("git init -q && git fast-import --quiet < ~/history && git reset -q --hard main");
    repo
}

#[test]
fn its_history_signatures_and_budgets_hold() {
    let repo = written_by_0_1();
    repo.green().never_says("warning");
    assert_eq!(repo.json("plumb escalation show 2")["signed"], true);
    let budget = &repo.json("plumb wp show 2")["gpu_hours"];
    assert!(budget["allowed"] == 10.0 && budget["used"].as_f64().unwrap() > 0.0, "{budget}");
    repo.ok("plumb run --wp 2 --gpu-hours 9 -- true && plumb wp close 2 --commit");
    repo.green_in_a_fresh_clone();
}

#[test]
fn the_newer_rules_are_notes_until_the_policy_asks_for_them() {
    let repo = written_by_0_1();
    let gut_the_step = || repo.edit("plumb.toml", "test -e code.txt", "true");
    gut_the_step();
    repo.green().says("note[policy-weakened]");
    repo.ok("git checkout -qb early");
    repo.commit();

    repo.ok("git checkout -q main");
    repo.edit("plumb.toml", "format = 1", "format = 2");
    repo.commit();
    repo.green_in_a_fresh_clone();
    gut_the_step();
    repo.red_at_every_stage("policy-weakened");
    // A branch from before the upgrade is no way round it.
    repo.ok("git merge -q --no-edit early");
    repo.red("policy-weakened");
}
