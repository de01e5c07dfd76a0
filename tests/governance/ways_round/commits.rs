//! Commit messages that name what does not exist, and history that is not shown to the gate.

use crate::repo::{Repo, TRAILERS};

fn with_records() -> Repo {
    let repo = Repo::new();
    repo.open("7");
    repo.ok("plumb source add 'The paper' && plumb assume add Gain --choice 1 && plumb assume revise A1 --choice 2");
    repo.write("tests/test_net.py", "# def test_old():\ndef test_decode():\n    pass\n");
    repo.score(0.5);
    repo.ok("plumb golden add fit --producer 'cat fit.json'");
    repo.commit();
    repo
}

/// A message in which one trailer is `line`.
fn message(line: &str) -> String {
    let key = line.split(':').next().unwrap();
    format!("fix(head): decode\n\nWhy.\n\n{}", TRAILERS.replace(&format!("{key}: none"), line))
}

#[test]
fn a_trailer_has_to_name_what_exists_in_its_own_commit() {
    let repo = with_records();
    for line in [
        "WP: 999",
        "WP: 7, 7",
        "Provenance: R1, R999",
        "Provenance: A1",
        "Assumptions: A1.3",
        "Gate: test_dec",
        "Gate: test_old",
        "Gate: tests/test_gone.py",
        "Gate: tests/test_net.py::test_encode",
    ] {
        repo.commit_as(&message(line));
        repo.red("trailer-unknown");
        repo.ok("git reset -q --hard HEAD~");
    }
    for line in [
        "WP: wp-007",
        "Provenance: R1; equation 4, on an A100",
        "Assumptions: A1, a1.2",
        "Gate: test_decode, tests/test_net.py, tests/test_net.py::test_decode, fit, goldens/fit.json",
    ] {
        repo.commit_as(&message(line));
    }
    repo.ok("rm -r tests");
    repo.commit();
    repo.green();

    repo.commit_as(&message("WP: 8"));
    repo.open("8");
    repo.commit();
    repo.red("trailer-unknown");
}

#[test]
fn the_gate_catches_what_skipped_the_hook() {
    let repo = Repo::new();
    repo.ok("plumb init --hook");
    repo.refused("git commit -q --allow-empty -m Stuff", "trailer-missing");
    repo.commit();
    repo.ok("git commit -q --allow-empty --no-verify -m Stuff");
    repo.red("trailer-missing").says("error[commit-subject]");
    repo.ok("git commit -q --amend --allow-empty -m 'fix: a' -m 'WP: none' -m 'provenance: None' -m 'Assumptions: none' -m 'Gate: none'");
    repo.green();
}

#[test]
fn a_waiver_answers_one_finding_on_one_commit() {
    let repo = Repo::new().with_principal();
    repo.commit_as(&format!("Stuff\n\n{TRAILERS}"));
    repo.ok(&repo.red("commit-subject").printed("plumb escalation open"));
    repo.red("commit-subject");
    repo.grant(1);
    repo.commit();
    repo.green_in_a_fresh_clone();

    repo.commit_as("Stuff");
    repo.ok("plumb escalation open --trigger other --waive trailer-missing@HEAD");
    repo.grant(2);
    repo.red("commit-subject").never_says("trailer-missing");
}

#[test]
fn the_gate_says_which_range_it_examined() {
    let repo = Repo::new();
    repo.commit_as("Stuff");
    repo.commit();
    repo.commit();
    let id = |revision: &str| repo.ok(&format!("git rev-parse {revision}")).stdout[..10].to_owned();
    repo.red("commit-subject").says(&format!("{}..{}", id("HEAD~3"), id("HEAD")));
    repo.ok("plumb gate --base HEAD~2").says(&format!("{}..{} (2 commits)", id("HEAD~2"), id("HEAD")));
    repo.refused("plumb gate --base HEAD~3", "commit-subject");
    repo.run("plumb gate --base nowhere").exits(2);
}

#[test]
fn a_shallow_clone_that_hides_the_base_is_an_error() {
    let repo = Repo::new();
    (0..3).for_each(|_| repo.commit());
    let base = repo.ok("git rev-parse HEAD~3").stdout;
    repo.ok("git clone -q --depth 2 \"file://$PWD\" ~/shallow");
    for flags in [String::new(), format!("--base {base}")] {
        repo.run(&format!("cd ~/shallow && plumb gate {flags}")).exits(2).says("git fetch --unshallow");
    }
    repo.ok("cd ~/shallow && plumb gate --base HEAD~ && git fetch -q --unshallow && plumb gate");
}

#[test]
fn the_switches_for_sign_off_and_one_commit_are_enforced() {
    let repo = with_records();
    repo.edit("plumb.toml", "sign_off = false\none_per_wp = false", "sign_off = true\none_per_wp = true");
    repo.commit();
    repo.commit();
    repo.red("trailer-missing").says("Signed-off-by");
    repo.ok("git reset -q --hard HEAD~");
    for (text, status) in [("two", 0), ("three", 1)] {
        repo.write("code.txt", text);
        repo.commit_as(&(message("WP: 7") + "\nSigned-off-by: worker <worker@example.org>"));
        repo.run("plumb gate").exits(status);
    }
    repo.red("commit-second");
}

#[test]
fn the_switch_for_separate_reseals_yields_only_to_the_resolution() {
    for (flag, status) in [("", 1), ("--with-code", 0)] {
        let repo = Repo::frozen();
        repo.edit("plumb.toml", "separate_reseals = false", "separate_reseals = true");
        repo.commit();
        repo.score(0.6);
        repo.ok("plumb escalation open --trigger 4");
        repo.ok(&format!("plumb escalation resolve 1 --option 1 --by lead --key ~/lead {flag}"));
        repo.ok("plumb reseal --escalation 1");
        repo.commit();
        assert_eq!(repo.run("plumb gate").exits(status).text.contains("commit-mixed"), status == 1);
    }
}
