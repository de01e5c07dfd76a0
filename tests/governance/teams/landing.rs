//! A pull request that is green stays green on the main branch, however it lands.

use crate::fixtures::{TEST_STEP, WP};
use crate::repo::{Repo, TRAILERS};

const MERGE_REF: &str = "git checkout -q --detach main && git merge -q --no-ff --no-edit topic";
const LANDINGS: [&str; 3] = [
    "git merge -q --no-ff --no-edit topic",
    "git merge -q --squash topic && git commit -q --no-edit",
    "git checkout -q --detach topic && git rebase -q main && git checkout -q -B main",
];

/// Moves main on, and lands `topic` in each way.
fn lands_green(repo: &Repo) {
    repo.ok("git checkout -q main && echo more >> README");
    repo.commit();
    repo.ok(&format!("git tag -f start && {MERGE_REF} && plumb gate && plumb gate --base main"));
    for landing in LANDINGS {
        repo.ok(&format!("git checkout -q -B main start && {landing}"));
        repo.green();
        // A clone through a transport has none of the commits that the landing replaced.
        repo.ok("rm -rf ~/clone && git clone -q --no-local --single-branch . ~/clone && cd ~/clone && plumb gate");
    }
}

#[test]
fn receipts_survive_later_commits_and_a_main_branch_that_has_moved() {
    let repo = Repo::signed(TEST_STEP);
    repo.ok("git checkout -qb topic");
    for (id, flags) in [(1, ""), (2, "--dep 1")] {
        repo.write(&format!("tests/test_{id}"), "assert it works\n");
        repo.open(&format!("{id} --test test_{id} {flags}"));
        repo.ok(&format!("plumb wp close {id} --commit"));
    }
    repo.ok("git mv tests/test_1 tests/test_one && plumb wp rename-test test_1 test_one");
    repo.ok("plumb escalation open --trigger other --wp 2");
    repo.commit();
    lands_green(&repo);
}

#[test]
fn a_squash_that_is_not_committed_yet_is_green() {
    let repo = Repo::new();
    repo.ok("git checkout -qb topic && touch work");
    repo.open("1");
    repo.ok("plumb wp close 1 --commit && git checkout -q main && touch README");
    repo.commit();
    repo.ok("git merge -q --squash topic");
    repo.green();
}

#[test]
fn a_trailer_that_a_rebase_would_break_is_red_on_the_pull_request() {
    let repo = Repo::new();
    repo.write("test_net.py", "def test_a(): pass\n");
    repo.commit();
    repo.ok("git checkout -qb topic && touch work");
    repo.commit_as(&format!("feat: work\n\n{}", TRAILERS.replace("Gate: none", "Gate: test_a")));
    repo.ok(&format!("{MERGE_REF} && plumb gate && git checkout -q main"));
    repo.edit("test_net.py", "test_a", "test_b");
    repo.commit();
    repo.refused(&format!("{MERGE_REF} && plumb gate"), "trailer-unknown").says("no longer has");
}

#[test]
fn approvals_and_waivers_of_earlier_commits_survive() {
    let repo = Repo::signed("");
    repo.ok("git checkout -qb topic");
    repo.edit("plumb.toml", "iterations = 2", "iterations = 3");
    repo.commit_as(&format!("Stuff\n\n{TRAILERS}"));
    repo.approve_weakenings();
    repo.ok("plumb escalation open --trigger other --waive commit-subject@HEAD");
    repo.grant(2);
    repo.commit();
    lands_green(&repo);
}

#[test]
fn what_a_squash_would_turn_red_is_red_on_the_pull_request() {
    let repo = Repo::signed("");
    repo.open("1");
    repo.commit();
    repo.ok("git checkout -qb topic && touch work");
    repo.commit_as(&format!("feat: work\n\n{}", TRAILERS.replace("WP: none", "WP: 1")));
    repo.ok("git checkout -q main && plumb escalation open --trigger other --wp 1");
    repo.commit();
    repo.refused(&format!("{MERGE_REF} && plumb gate"), "wp-blocked").says("taking the commits together");

    // Each commit is allowed, but no approval names the limit at which they end.
    repo.ok("git checkout -q -B topic main");
    repo.edit("plumb.toml", "iterations = 2", "iterations = 9");
    repo.approve_weakenings();
    repo.commit();
    repo.edit("plumb.toml", "iterations = 9", "iterations = 5");
    repo.commit();
    repo.refused("plumb gate --base main", "policy-weakened");
    repo.approve_weakenings();
    repo.commit();
    lands_green(&repo);
}

#[test]
fn trailers_are_found_above_a_footer_and_in_a_squash_message() {
    let repo = Repo::new();
    repo.open("1");
    repo.open("2");
    let of = |wp: &str| TRAILERS.replace("WP: none", &format!("WP: {wp}"));
    let squash = |first: &str| {
        format!(
            "Decode boxes (#7)\n\n* feat: a\n\n{}\n\n* fix: b\n\n{}\n\n---------\n\nCo-authored-by: A <a@example.org>",
            of(first),
            of("2")
        )
    };
    let footer = |wp: &str| format!("fix: a\n\n{}\n\nMade with a tool.\n\nCo-authored-by: A <a@example.org>", of(wp));
    for message in [squash("1"), footer("1"), format!("fix: a\n\n{TRAILERS}\n(cherry picked from commit 0123abc)")] {
        repo.commit_as(&message);
        repo.green();
    }
    for (message, code) in [
        (squash("99"), "trailer-unknown"),
        (footer("99"), "trailer-unknown"),
        (format!("Decode boxes (#7)\n\n{TRAILERS}"), "commit-subject"),
        ("fix: a\n\nIt was red.\nGate: it hung.\n\nThat is all.".into(), "trailer-missing"),
    ] {
        repo.commit_as(&message);
        repo.red(code);
        repo.ok("git reset -q --hard HEAD~");
    }
}

#[test]
fn a_plain_revert_and_a_cherry_pick_are_green() {
    for planned_before in [false, true] {
        let repo = Repo::signed(TEST_STEP);
        repo.ok("plumb init --hook && git branch stable");
        if planned_before {
            repo.ok("plumb wp new 1 --title Decoder");
            repo.commit();
        }
        repo.write("tests/test_decode", "assert it decodes\n");
        repo.score(0.5);
        repo.open("1 --test test_decode");
        repo.ok("plumb golden add fit --producer 'cat fit.json' && plumb wp close 1 --commit && git tag work");
        repo.ok("git checkout -qb topic && git revert --no-edit HEAD");
        lands_green(&repo);
        repo.ok("git checkout -q stable && touch other");
        repo.commit();
        repo.ok(if planned_before { "git cherry-pick -x work~ work" } else { "git cherry-pick -x work" });
        repo.green();
    }
}

#[test]
fn a_message_alone_makes_no_revert() {
    let repo = Repo::new();
    repo.write("code.txt", "two\n");
    repo.commit();
    let head = repo.ok("git rev-parse HEAD").stdout;
    repo.write("code.txt", "three\n");
    repo.commit_as(&format!("Revert \"chore: change\"\n\nThis reverts commit {head}"));
    repo.red("trailer-missing");
}

#[test]
fn revert_keeps_the_ledgers_and_opens_the_work_again() {
    let repo = Repo::signed(TEST_STEP);
    repo.write("tests/test_decode", "assert it decodes\n");
    repo.open("1 --test test_decode");
    repo.ok("plumb decide 'Decode in place' --reason Speed && plumb wp close 1 --commit");
    repo.refused("git revert --no-edit HEAD && plumb gate", "ledger-rewritten").says("plumb revert");
    repo.ok("git reset -q --hard HEAD~ && plumb revert HEAD --reason 'It is slow.'");
    assert!(!repo.path("tests/test_decode").exists() && repo.read("ledgers/DECISIONS.md").contains("D1"));
    assert!(repo.status_of("1") == "open" && repo.read(WP).contains("It is slow."));
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_bot_needs_no_trailers_but_only_for_the_files_of_bots() {
    let repo = Repo::new();
    let as_author = |name: &str, path: &str| {
        repo.ok(&format!(
            "echo numpy==2.1 >> {path} && git add -A && git commit -qm 'Bump numpy' --author '{name} <bot@example.org>'"
        ));
    };
    as_author("dependabot[bot]", "requirements.txt");
    repo.green();
    for (name, path) in [("dependabot[bot]", "code.txt"), ("other[bot]", "requirements.txt")] {
        as_author(name, path);
        repo.red("trailer-missing").says("`bots`");
        repo.ok("git reset -q --hard HEAD~");
    }
    repo.edit("plumb.toml", "bots = [", "bots = ['worker', ");
    repo.red("policy-weakened");
}
