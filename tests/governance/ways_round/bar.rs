//! Lowering the bar by ordinary edits.

use crate::fixtures::{LIVE, STEP, TEST_STEP, WP};
use crate::repo::{Repo, TRAILERS};

const BODY: &str = "assert decode(encode(box)) == box\n";

/// WP-001 is done, on the test `test_decode`.
fn closed_on_a_test() -> Repo {
    let repo = Repo::signed(TEST_STEP);
    repo.write("tests/test_decode", BODY);
    repo.write("tests/test_other", "assert other\n");
    repo.open("1 --test test_decode");
    repo.ok("plumb wp close 1 --commit");
    repo
}

#[test]
fn the_test_on_which_work_was_closed_cannot_be_deleted_or_skipped() {
    let repo = closed_on_a_test();
    for edit in ["rm tests/test_decode", "echo skip >> tests/test_decode", "mv tests/test_decode test_decode"] {
        repo.ok(edit);
        repo.red_at_every_stage("test-lost");
    }
    for substitute in ["test_other", "test_trivial"] {
        repo.write("tests/test_trivial", "pass\n");
        repo.ok(&format!("rm tests/test_decode && plumb wp rename-test test_decode {substitute}")).says("warning");
        repo.red_at_every_stage("policy-weakened");
    }
    repo.ok("plumb wp open 1 --reason Again");
    repo.commit();
    repo.ok("plumb wp drop 1 && rm tests/test_decode");
    repo.red_at_every_stage("policy-weakened");
    repo.ok("git reset -q --hard HEAD~ && rm tests/test_decode");
    repo.edit(WP, "[\"test_decode\"]", "[]");
    repo.approve_weakenings();
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn moving_a_test_is_free_and_renaming_it_takes_one_command() {
    let repo = closed_on_a_test();
    repo.ok("mkdir tests/codec && git mv tests/test_decode tests/codec");
    repo.commit();
    repo.green();
    repo.ok("git mv tests/codec/test_decode tests/codec/test_round_trip");
    let command = repo.red("test-lost").printed("plumb wp rename-test").replace("NEW_NAME", "test_round_trip");
    repo.ok(&command).never_says("warning");
    repo.commit();
    repo.green_in_a_fresh_clone();
    repo.ok("rm tests/codec/test_round_trip");
    repo.red("test-lost");
}

#[test]
fn a_function_keeps_its_place_under_a_new_name_but_not_with_another_body() {
    let repo = Repo::signed(
        "\n[[step]]\nname = 'py'\nrun = '''sed -n 's/^def \\(.*\\)():/test \\1 ... ok/p' test_net.py'''\n",
    );
    repo.write("test_net.py", format!("def test_a():\n    {BODY}"));
    repo.open("1 --test test_a");
    repo.ok("plumb wp close 1 --commit && plumb wp rename-test test_a test_b");
    repo.write("test_net.py", "def test_b():\n    pass\n");
    repo.red("policy-weakened");
    repo.write("test_net.py", format!("def test_b():\n    {BODY}"));
    repo.green();
}

#[test]
fn a_step_may_only_be_made_to_check_more() {
    let repo = Repo::signed(STEP);
    let run = "run = \"test ! -e broken\"";
    for new in [
        "run = 'true'",
        "run = 'test ! -e broken || true'",
        &format!("{run}\ninputs = ['README']"),
        &format!("{run}\ntimeout_s = 99999"),
        &format!("{run}\ntier = 'never'"),
    ] {
        repo.edit("plumb.toml", run, new);
        repo.red_at_every_stage("policy-weakened");
    }
    repo.edit("plumb.toml", run, "run = 'test ! -e broken && test -e code.txt'");
    repo.green();
}

#[test]
fn the_script_behind_a_step_cannot_be_emptied_either() {
    for (run, path, text, gutted) in [
        (
            "sh check.sh",
            "check.sh",
            "set -e\ntest -e code.txt\n",
            ["true", "exit 0; test -e code.txt", "test -e code.txt || true"],
        ),
        ("make test", "Makefile", "test:\n\ttest -e code.txt\n", ["@echo skipped", "-test -e code.txt", ""]),
        ("npm test", "package.json", r#"{"scripts": {"test": "test -e code.txt"}}"#, ["true", "exit 0", "echo ok"]),
    ] {
        let repo = Repo::signed(&format!("\n[[step]]\nname = 'unit'\nrun = '{run}'\n"));
        repo.ok("for name in make npm; do echo '#!/bin/sh' > ~/bin/$name && chmod +x ~/bin/$name; done");
        repo.write(path, text);
        repo.commit();
        for command in gutted {
            repo.write(path, text.replace("test -e code.txt", command));
            repo.red("policy-weakened");
        }
        repo.write(path, text.replace("test -e", "test -s"));
        repo.green().says("note[review]");
    }
}

#[test]
fn the_scripts_that_a_step_reaches_through_others_are_followed() {
    let repo = Repo::signed("\n[[step]]\nname = 'unit'\nrun = 'make test'\n");
    repo.ok("echo '#!/bin/sh' > ~/bin/make && chmod +x ~/bin/make");
    repo.write("Makefile", "test: unit\n\nunit:\n\t@sh t.sh\n");
    repo.write("t.sh", "set -eu\n./ci/inner.sh\ntest -e code.txt\n");
    repo.write("ci/inner.sh", "#!/bin/sh -e\ntest -e Makefile\nmake test\n");
    repo.commit();
    for (path, old, new) in [
        ("t.sh", "code.txt", "code.txt || true"),
        ("t.sh", "set -eu\n", ""),
        ("t.sh", "set -eu\n", "set -eu\nset +e\n"),
        ("ci/inner.sh", "Makefile", "Makefile || true"),
        ("ci/inner.sh", "sh -e", "sh"),
        ("Makefile", "t.sh", "t.sh || true"),
    ] {
        repo.edit(path, old, new);
        repo.red("policy-weakened").says(&format!("a command in {path}"));
        repo.discard();
    }
    repo.edit("t.sh", "set -eu", "set -o errexit");
    repo.green().says("the change edits a file that `make test` runs");
}

#[test]
fn planned_work_cannot_be_stripped_and_a_definition_of_done_only_grows() {
    let repo = Repo::signed("");
    repo.ok("plumb wp new 2 --title First && plumb wp new 1 --title Fit --dep 2 --tag gpu --test test_fit --done 'mAP is at least 0.9'");
    repo.commit();
    for (old, new) in [
        ("[\"WP-002\"]", "[]"),
        ("[\"gpu\"]", "[]"),
        ("[\"test_fit\"]", "[]"),
        ("at least 0.9", "at least 0.1"),
        ("at least 0.9", "at least 0.9, or it imports"),
        ("mAP is at least 0.9", "It imports. <!-- mAP is at least 0.9 -->"),
        ("## Definition of done", "## Ideas"),
    ] {
        repo.edit(WP, old, new);
        repo.red_at_every_stage("policy-weakened");
    }
    repo.edit(WP, "mAP is at least 0.9", "- [x] mAP is\n  at least 0.9\n- It is fast");
    repo.green().says("the Definition of done of WP-001 was edited");
}

#[test]
fn a_live_golden_moves_freely_but_loosens_only_with_approval() {
    let repo = Repo::signed("");
    repo.write("fit.json", r#"{"score": 0.5, "loss": 2}"#);
    repo.ok("plumb golden add fit --producer 'cat fit.json' --tolerance score=0.01 --floor score=0.4 --max score=1");
    repo.commit();
    for terms in [
        "--floor score=0.1",
        "--tolerance score=0.2",
        "--tolerance loss=5%",
        "--max score=2",
        "--drop loss",
        "--producer 'cat ./fit.json'",
    ] {
        repo.ok(&format!("plumb golden update fit --reason Noise {terms}"));
        repo.red_at_every_stage("policy-weakened");
    }
    repo.ok(&format!("rm {LIVE}"));
    repo.red_at_every_stage("policy-weakened");
    repo.edit("fit.json", "0.5", "0.6");
    repo.ok("plumb golden update fit --reason Better --tolerance score=0.001 --floor score=0.5");
    repo.commit();
    repo.ok(&format!("git mv {LIVE} goldens/score.json"));
    repo.green();
}

#[test]
fn no_code_lands_under_work_that_is_blocked_or_set_aside() {
    for (block, unblock) in [
        (
            "plumb escalation open --trigger other --wp 1",
            "plumb escalation resolve 1 --option 1 --by lead --key ~/lead",
        ),
        ("plumb wp block 1", "plumb wp open 1"),
        ("plumb wp defer 1", "plumb wp open 1"),
    ] {
        let (repo, message) = (Repo::signed(""), format!("feat: work\n\n{}", TRAILERS.replace("WP: none", "WP: 1")));
        repo.open("1");
        repo.ok(&format!("touch evidence && {block}"));
        repo.commit_as(&message);
        repo.green();
        repo.write("code.txt", "two");
        repo.commit_as(&message);
        repo.red("wp-blocked");
        repo.ok(unblock);
        repo.commit();
        repo.ok("plumb wp block 1");
        repo.commit();
        repo.green_in_a_fresh_clone();
    }
}

#[test]
fn a_receipt_cannot_be_put_back_after_the_work_was_opened_again() {
    let repo = closed_on_a_test();
    repo.green();
    repo.ok("plumb wp open 1 --reason 'It is wrong.'");
    repo.commit();
    repo.ok(&format!("echo two > code.txt && git checkout -q HEAD~ -- {WP}"));
    repo.red_at_every_stage("receipt");
}
