//! Getting rid of a named test by opening its work again, or by passing the deletion off as a revert.

use crate::fixtures::{TEST_STEP, WP};
use crate::repo::{Repo, TRAILERS};

const REOPEN: &str = "plumb wp open 1 --reason Again";
const RELEASED: &str = "this counts as a revert of WP-001, so the gate no longer requires `test_a`";

/// WP-001 is open, and names `test_a`, which is written.
fn started() -> Repo {
    let repo = Repo::signed(TEST_STEP);
    repo.write("tests/test_0", "assert other\n");
    repo.commit();
    repo.write("tests/test_a", "assert it decodes\n");
    repo.open("1 --test test_a");
    repo
}

fn closed_with_a_feature() -> Repo {
    let repo = started();
    repo.ok("echo decode > feature.py && plumb wp close 1 --commit");
    repo
}

#[test]
fn reopened_work_keeps_its_tests_while_its_code_stays() {
    let repo = closed_with_a_feature();
    for reopen in [REOPEN, &format!("sed -i 's/\"done\"/\"open\"/' {WP}"), &format!("{REOPEN} && mv feature.py b.py")] {
        repo.ok(&format!("{reopen} && rm tests/test_a"));
        repo.red("test-lost").never_says("wp-test");
        repo.red_at_every_stage("test-lost");
    }
    // A test that is named after the reopening may still be unwritten.
    repo.ok(&format!("{REOPEN} --test test_more"));
    repo.commit();
    repo.green();
    repo.ok("plumb wp block 1 && rm tests/test_a");
    repo.red_at_every_stage("test-lost");
    repo.ok("git mv tests/test_a tests/test_b && plumb wp rename-test test_a test_b");
    repo.commit();
    repo.green();
    repo.ok("rm tests/test_b");
    repo.red_at_every_stage("test-lost");
}

#[test]
fn a_revert_releases_the_tests_before_with_or_after_the_reopening() {
    let (repo, revert) = (closed_with_a_feature(), "rm feature.py tests/test_a");
    repo.ok("git tag closed");
    for steps in [[REOPEN, revert], [revert, REOPEN], ["true", &format!("{REOPEN} && {revert}")]] {
        repo.ok("git reset -q --hard closed");
        for step in steps {
            repo.ok(step);
            repo.commit();
        }
        repo.green().says(RELEASED).says("note[wp-test]").never_says("test_0").never_says("before you commit");
        repo.ok("echo decode > feature.py");
        repo.commit();
        repo.green_in_a_fresh_clone();
    }
}

#[test]
fn undoing_work_that_was_only_a_test_is_pointed_out() {
    let repo = started();
    repo.ok("plumb wp close 1 --commit");
    for undo in [format!("rm {WP}"), format!("{REOPEN} && plumb wp drop 1")] {
        repo.ok(&format!("{undo} && rm tests/test_a"));
        repo.commit();
        repo.green().says(RELEASED).says("the work added only tests");
        repo.ok("git reset -q --hard HEAD~");
    }
}

#[test]
fn deleting_a_test_is_no_revert_if_the_code_came_in_an_earlier_commit() {
    let repo = started();
    repo.ok("mv tests/test_a ~ && echo decode > feature.py");
    repo.commit_as(&format!("feat: decode\n\n{}", TRAILERS.replace("WP: none", "WP: 1")));
    repo.ok("mv ~/test_a tests && plumb wp close 1 --commit");
    repo.ok(&format!("{REOPEN} && rm tests/test_a"));
    repo.red("test-lost");
    repo.ok("rm feature.py");
    repo.green().says(RELEASED);
}

#[test]
fn reverting_the_commit_that_planned_the_work_does_not_remove_it() {
    let repo = started();
    repo.ok("mv tests/test_a ~ && touch sketch");
    repo.commit();
    repo.ok("mv ~/test_a tests && echo decode > feature.py && plumb wp close 1 --commit");
    repo.ok(&format!("rm sketch tests/test_a {WP}"));
    repo.red_at_every_stage("ledger-rewritten");
}

#[test]
fn the_note_on_an_unseen_test_knows_whether_its_name_is_committed() {
    let repo = started();
    repo.ok("mv tests/test_a tests/test_b");
    repo.green().says("before you commit");
    repo.commit();
    repo.green().says("needs approval").never_says("before you commit");
}
