//! Numbers are chosen with all branches in view, and a collision moves only what has not landed.

use crate::repo::{Repo, TRAILERS};

fn title(repo: &Repo, wp: u32) -> String {
    repo.json(&format!("plumb wp show {wp}"))["title"].as_str().unwrap().to_owned()
}

#[test]
fn a_new_record_skips_the_numbers_of_branches_remotes_and_working_trees() {
    let repo = Repo::new();
    let records = "plumb wp new Work && plumb escalation open --trigger other --title $PWD && plumb source add Paper";
    let commit = format!("git add -A && git commit -qm 'docs: plan\n\n{TRAILERS}'");
    repo.ok(&format!("git clone -q . ~/clone && cd ~/clone && {records} && {commit}"));
    repo.ok(&format!(
        "git remote add other ~/clone && git fetch -q other && git checkout -qb topic && {records} && {commit}"
    ));
    repo.ok(&format!("git checkout -q main && git worktree add -q ~/linked && cd ~/linked && {records}"));
    repo.ok(records).says("WP-004").says("E-004").says("R4");
    repo.ok("plumb wp open 2").says("on the branch topic too");
    repo.ok("plumb wp open 200").never_says("warning");
}

/// Main and `topic` each make WP-001, with a grant, a run, a source, an assumption and a dependant.
fn collided() -> Repo {
    let repo = Repo::signed("");
    repo.ok("git clone -q . ~/other");
    for (folder, name, hours) in [("~/repo", "Landed", 100), ("~/other", "Topic", 7)] {
        let commit = format!("git add -A && git commit -qm 'docs: plan\n\n{}'", TRAILERS.replace("WP: none", "WP: 1"));
        repo.ok(&format!(
            "cd {folder} && plumb source add {name} && plumb wp open 1 --title {name} --scope A --done B --cite R1
             plumb assume add Gain --choice {name} --source R1 --wp 1 && plumb escalation open --trigger 5 --gpu-hours {hours}
             plumb escalation resolve 1 --option 1 --by lead --key ~/lead && {commit}
             plumb run --wp 1 --gpu-hours 5 -- true && plumb wp new {hours} --title After --dep 1
             touch {name} && plumb wp close 1 --commit"
        ));
    }
    repo.ok("git fetch -q ~/other main:topic");
    repo
}

#[test]
fn the_landed_record_keeps_its_number_and_each_keeps_its_own_grant() {
    let merge = |other: &str| format!("git merge -q {other} || plumb renumber; git add -A && git commit -q --no-edit");
    let rebase = "git checkout -q topic; git rebase -q main || while test -d .git/rebase-merge; do
        plumb renumber; git add -A; git rebase --continue || true; done";
    for fix in [merge("topic"), format!("git checkout -q topic; {}", merge("main")), rebase.into()] {
        let repo = collided();
        repo.ok(&fix);
        repo.green_in_a_fresh_clone();
        repo.ok("plumb gate --base main");
        assert_eq!([title(&repo, 1), title(&repo, 101)], ["Landed", "Topic"]);
        for (wp, dependant, hours, source) in [("WP-001", 100, 100.0, "R1"), ("WP-101", 7, 7.0, "R2")] {
            let shown = repo.json(&format!("plumb wp show {wp}"));
            assert!(
                shown["gpu_hours"]["allowed"] == hours && shown["cites"][0] == source && shown["status"] == "done",
                "{shown:#}"
            );
            assert_eq!(repo.json(&format!("plumb wp show {dependant}"))["dependencies"][0], wp);
        }
        assert_eq!(repo.ok("ls work_packages | wc -l").stdout.trim(), "4");
        assert!(
            repo.read("ledgers/ASSUMPTIONS.md")
                .lines()
                .any(|row| row.starts_with("| A2 ") && row.contains("| Topic | R2 |") && row.contains("WP-101"))
        );
        assert_eq!(
            repo.ok("git log --format=%B").stdout.matches("WP: WP-101").count(),
            if fix == rebase { 2 } else { 0 }
        );
    }
}

#[test]
fn a_grant_cannot_be_handed_to_another_work_package() {
    let repo = Repo::signed("");
    repo.open("1");
    repo.open("2");
    repo.ok("plumb escalation open --trigger 5 --wp 1 --gpu-hours 100");
    repo.grant(1);
    repo.ok("git add -A && git stash -q");
    let swap = "cd work_packages && mv wp-001.md x && mv wp-002.md wp-001.md && mv x wp-002.md";
    repo.ok(&format!("git stash apply -q && {swap}"));
    repo.red("unknown-id");
    repo.refused("plumb run --wp 1 --gpu-hours 50 -- true", "over-budget");
    repo.discard();

    repo.ok("git stash apply -q");
    repo.commit();
    repo.ok(swap);
    repo.red_at_every_stage("ledger-rewritten");
    let uid = |wp: &str| repo.json(&format!("plumb wp show {wp}"))["uid"].as_str().unwrap().to_owned();
    repo.edit(crate::fixtures::ENTRY, &uid("1"), &uid("2"));
    repo.red("resolution-invalid");
}

#[test]
fn records_written_by_hand_are_told_apart_by_title() {
    let repo = Repo::signed("");
    repo.ok("git branch topic");
    for (branch, hours) in [("main", 100), ("topic", 7)] {
        repo.ok(&format!("git checkout -q {branch}"));
        repo.write(crate::fixtures::WP, format!("+++\ntitle = '{branch}'\nstatus = 'open'\n+++\n"));
        let id = repo.json(&format!("plumb escalation open --trigger 5 --gpu-hours {hours}"))["id"].clone();
        repo.ok(&format!("plumb escalation resolve {id} --option 1 --by lead --key ~/lead"));
        repo.commit();
    }
    repo.ok("git merge -q main || plumb renumber; git add -A && git commit -q --no-edit");
    repo.green_in_a_fresh_clone();
    let hours = [1, 2].map(|wp| repo.json(&format!("plumb wp show {wp}"))["gpu_hours"]["allowed"].clone());
    assert!(title(&repo, 1) == "main" && hours == [100.0, 7.0], "{hours:?}");
}

#[test]
fn runs_and_seals_of_two_branches_merge_whole() {
    let repo = Repo::new();
    repo.open("1");
    repo.write("fit.json", r#"{"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}"#);
    repo.commit();
    for side in ["ours", "theirs"] {
        repo.ok(&format!(
            "git checkout -qb {side} main && plumb golden add {side} --tier gpu --producer 'cat fit.json'"
        ));
        repo.run("plumb run --wp 1 --gpu-hours 1 -- sh -c 'kill -9 $PPID'");
        repo.commit();
    }
    repo.ok("git merge -q --no-edit ours");
    repo.green_in_a_fresh_clone();
    assert_eq!(repo.json("plumb wp show 1")["gpu_hours"]["used"], 2.0);
}
