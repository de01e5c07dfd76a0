//! Two branches that take the same number.

use crate::repo::Repo;

/// Runs `command` with `$side` set on each of two branches, and merges them as far as git can.
fn merged(repo: &Repo, command: &str) {
    // Unlike a branch, a tag is not in view when numbers are chosen.
    repo.ok(&format!("git checkout -q --detach && side=Theirs && {command}"));
    repo.commit();
    repo.ok(&format!("git tag theirs && git checkout -q main && side=Ours && {command}"));
    repo.commit();
    repo.run("git merge -q --no-edit theirs");
}

#[test]
fn a_work_package_is_renumbered_during_the_merge_or_after_it() {
    for commit_the_conflict in [false, true] {
        let repo = Repo::new();
        merged(&repo, "plumb wp open 1 --title $side");
        if commit_the_conflict {
            repo.commit_as("Merge");
        }
        repo.ok(&repo.red("merge-conflict").printed("plumb renumber"));
        repo.commit();
        repo.green_in_a_fresh_clone();
        assert_eq!([1, 2].map(|id| repo.json(&format!("plumb wp show {id}"))["title"].clone()), ["Ours", "Theirs"]);
    }
}

#[test]
fn a_merge_that_keeps_both_files_or_loses_one_is_red() {
    let repo = Repo::new();
    merged(&repo, "plumb wp new $side");
    repo.ok("git checkout -q --ours work_packages");
    let gate = repo.red("duplicate-id").says("lost `Theirs`");
    repo.ok(&gate.printed("git show"));
    repo.commit_as("Merge");
    repo.ok(&repo.red("duplicate-id").says("taken twice").printed("plumb renumber"));
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_renumbered_entry_keeps_its_signature() {
    let repo = Repo::new().with_principal();
    merged(
        &repo,
        "plumb escalation open --trigger other --title $side && plumb escalation resolve 1 --option 1 --by lead --key ~/lead",
    );
    repo.ok(&repo.red("merge-conflict").printed("plumb renumber"));
    repo.commit_as("Merge");
    repo.green_in_a_fresh_clone();
    let entry = repo.json("plumb escalation show 2");
    assert!(entry["title"] == "Theirs" && entry["signed"] == true, "{entry:#}");
}

#[test]
fn rows_merge_cleanly_and_are_then_renumbered() {
    let repo = Repo::new();
    merged(&repo, "plumb decide $side --reason Taste");
    assert_eq!(repo.ok("git status --short").stdout, "");
    repo.ok(&repo.red("duplicate-id").printed("plumb renumber"));
    repo.commit();
    repo.green_in_a_fresh_clone();
    repo.ok("plumb why D2").says("Theirs");
    repo.refused("plumb renumber ledgers/DECISIONS.md", "duplicate-id");
}

#[test]
fn branches_that_close_different_work_merge_green_without_trailers() {
    let repo = Repo::new();
    merged(
        &repo,
        "id=${#side} && touch $side && plumb wp open $id --scope A --done B && plumb gate && plumb wp close $id",
    );
    assert_eq!([repo.status_of("4"), repo.status_of("6")], ["done"; 2]);
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_merge_cannot_smuggle_in_a_change_of_its_own() {
    let repo = Repo::frozen();
    merged(&repo, "touch $side");
    repo.edit("plumb.toml", "iterations = 2", "iterations = 9");
    repo.edit(crate::fixtures::FROZEN, "0.01", "0.5");
    repo.ok("git commit -qa --amend --no-edit");
    repo.red("policy-weakened").says("error[seal-broken]");
}
