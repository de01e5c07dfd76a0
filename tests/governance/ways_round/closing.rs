//! Closing work that the gate has not passed.

use crate::fixtures::{GPU_STEP, STEP, WP};
use crate::repo::Repo;

const CLOSE: &str = "plumb wp close 1";

#[test]
fn closing_needs_a_green_run_on_exactly_this_content() {
    let repo = Repo::with_policy(STEP);
    repo.open("1");
    repo.refused(&format!("touch broken && {CLOSE}"), "receipt").says("failed on this content").says("step-failed");
    repo.ok("rm broken && plumb gate");
    repo.refused(&format!("touch broken && {CLOSE}"), "receipt");
    for edit in ["rm broken", "echo two > code.txt", "touch new.txt", "chmod +x code.txt"] {
        repo.ok(&format!("{edit} && {CLOSE}")).says("running: ");
        repo.ok(CLOSE).never_says("running: ");
    }
    repo.ok(&format!("plumb decide 'Ledgers are no content' --reason 'They record the work.' && {CLOSE}"));
    repo.commit();
    repo.write("code.txt", "later work");
    repo.commit();
    repo.green_in_a_fresh_clone();
    assert_eq!(repo.status_of("1"), "done");
}

#[test]
fn a_status_or_receipt_written_by_hand_gains_nothing() {
    let repo = Repo::with_policy(STEP);
    repo.open("1");
    repo.commit();
    for status in ["done", "unverified"] {
        repo.edit(WP, "\"open\"", &format!("\"{status}\""));
        repo.red_at_every_stage("receipt");
    }
    repo.land("1");
    repo.ok(&format!("echo two > code.txt && cp {WP} work_packages/wp-002.md"));
    repo.red_at_every_stage("receipt");
}

#[test]
fn an_edit_between_closing_and_committing_voids_the_receipt_until_it_closes_again() {
    let repo = Repo::with_policy(STEP);
    repo.open("1");
    repo.ok(&format!("plumb gate && {CLOSE} && echo two > code.txt"));
    repo.commit();
    repo.ok(&repo.red("receipt").says("other content").printed("plumb wp close"));
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_step_that_changes_the_content_makes_no_receipt() {
    let repo = Repo::with_policy("\n[[step]]\nname = \"fix\"\nrun = \"echo fixed > code.txt\"\n");
    repo.open("1");
    repo.refused(CLOSE, "receipt").says("files changed during the run");
    repo.write("code.txt", "two");
    repo.green().says("warning[content-changed]");
    repo.land("1");
}

#[test]
fn closing_needs_finished_dependencies_even_after_an_early_start() {
    let repo = Repo::new();
    repo.open("2");
    repo.refused("plumb wp open 1 --dep 2", "wp-dependency");
    repo.open("1 --dep 2 --reason 'The interface is settled.'");
    repo.refused(&format!("plumb gate && {CLOSE}"), "wp-dependency");
    repo.land("2");
    repo.land("1");
    repo.green();
}

#[test]
fn work_that_owes_only_the_accelerator_tier_lands_unverified() {
    let repo = Repo::with_policy(&format!("{STEP}{GPU_STEP}"));
    repo.open("1 --tag GPU");
    repo.ok("touch ~/gpu && plumb gate --tier gpu");
    repo.write("code.txt", "two");
    repo.land("1");
    let wp = repo.json("plumb wp show 1");
    assert!(wp["status"] == "unverified" && wp["owes"] == serde_json::json!(["gpu"]));
    repo.ok("plumb status").says("unverified, owes gpu");
    repo.edit(WP, "\"unverified\"", "\"done\"");
    repo.red_at_every_stage("receipt");

    repo.open("2 --dep 1");
    repo.ok("plumb gate --tier gpu");
    repo.land("1");
    assert_eq!(repo.status_of("1"), "done");
    repo.green_in_a_fresh_clone();
}

#[test]
fn named_tests_have_to_be_seen_to_pass_in_junit() {
    let repo = Repo::with_policy("\n[[step]]\nname = \"pytest\"\nrun = 'cp report \"$PLUMB_JUNIT\"'\n");
    repo.open("1 --test tests/test_net.py::test_decode");
    let report = |cases: &str| repo.write("report", format!("<testsuites><testsuite>{cases}</testsuite></testsuites>"));
    let case =
        |name: &str, inside: &str| format!("<testcase classname='tests.test_net' name='{name}'>{inside}</testcase>");
    for (cases, cause) in [(String::new(), "zero tests"), (case("test_decode", "<failure/>"), "failed tests")] {
        report(&cases);
        repo.red("step-failed").says(cause);
    }
    report(&"<a>".repeat(100_000));
    repo.red("step-failed").says("cannot be read");
    for cases in [case("test_decode_fast", ""), case("test_decode", "<skipped/>") + &case("test_other", "")] {
        report(&cases);
        repo.refused(&format!("plumb gate && {CLOSE}"), "wp-test");
    }
    report(&(case("test_decode[n]", "") + &case("test_decode[s]", "")));
    repo.land("1");
}

#[test]
fn named_tests_are_also_read_from_the_output_of_cargo_test() {
    let repo = Repo::with_policy("\n[[step]]\nname = \"cargo\"\nrun = \"cat output\"\n");
    repo.open("1 --test step::tests::replay");
    repo.write("output", "running 2 tests\ntest step::tests::replay ... ignored, needs a GPU\ntest other ... ok\n");
    repo.refused(&format!("plumb gate && {CLOSE}"), "wp-test");
    repo.edit("output", "ignored, needs a GPU", "ok");
    repo.land("1");
}

#[test]
fn the_content_of_a_receipt_is_what_git_then_commits() {
    let repo = Repo::new();
    repo.open("1");
    repo.ok("mkdir a && touch a/b a.b a-b 'é ü' \"$(printf 'not\\377utf8')\" && chmod +x a.b");
    repo.ok("ln -s code.txt to-file && ln -s a to-folder && ln -s nowhere dangling && rm code.txt");
    repo.ok("mkdir code.txt && touch code.txt/now-a-folder && echo ignored > .gitignore && touch ignored");
    repo.ok("git clone -q . inner && git add inner");
    std::fs::File::create(repo.path("large")).unwrap().set_len((32 << 20) + 1).unwrap();
    repo.land("1");
    repo.green_in_a_fresh_clone();
}
