//! Making the rules ask for less.

use crate::fixtures::{DENYLIST, STEP, WP};
use crate::repo::Repo;

const POLICY: &str = "plumb.toml";

fn strict() -> Repo {
    let repo = Repo::with_policy(&format!("{STEP}{DENYLIST}"));
    repo.ok("plumb wp new Earlier");
    repo.ok("plumb wp new Other");
    repo.edit(WP, "planned", "open");
    repo.edit(WP, "dependencies = []", "dependencies = [2]\nstarted_early = \"It can.\"");
    repo.edit(WP, "tags = []\ntests = []", "tags = [\"gpu\"]\ntests = [\"unit\"]");
    repo.commit();
    repo
}

#[test]
fn each_kind_of_weakening_needs_a_signed_resolution() {
    let repo = strict().with_principal();
    let weakenings = [
        (POLICY, STEP, ""),
        (POLICY, "package = \"acme-net\"\n", ""),
        (POLICY, "\"Provenance\", ", ""),
        (POLICY, "conventional = true", "conventional = false"),
        (POLICY, "gpu_hours = 4.0", "gpu_hours = 40.0"),
        (POLICY, "\nname = \"lead\"", "\nname = \"head\""),
        (WP, "tags = [\"gpu\"", "tags = [\"principal\", \"gpu\""),
        (WP, "\"gpu\"", ""),
        (WP, "dependencies = [2]", "dependencies = []"),
        (WP, "[\"unit\"]", "[]"),
    ];
    for (path, old, new) in weakenings {
        repo.edit(path, old, new);
        repo.red_at_every_stage("policy-weakened");
    }
    weakenings.iter().for_each(|(path, old, new)| repo.edit(path, old, new));
    repo.ok("plumb decide 'Relax everything' --reason 'A worker would like to.'");
    repo.ok(&repo.red("policy-weakened").printed("plumb escalation open"));
    assert_eq!(repo.json("plumb escalation show 1")["request"]["weakenings"].as_array().unwrap().len(), 10);
    repo.red("policy-weakened");
    repo.grant(1);
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_change_is_judged_by_the_policy_before_it() {
    let repo = strict();
    repo.edit(POLICY, "conventional = true", "conventional = false");
    repo.edit(POLICY, DENYLIST, "");
    repo.write("net.py", "# github.com/acme/net\n");
    repo.commit_as("Whatever");
    repo.red("policy-weakened").says("error[commit-subject]").says("error[denylisted]");
}

#[test]
fn a_weakening_in_an_earlier_commit_stays_red_until_it_is_approved() {
    for repo in [strict(), strict().with_principal()] {
        repo.edit(POLICY, STEP, "");
        repo.commit();
        repo.ok("touch broken");
        repo.commit();
        repo.commit();
        let command = repo.red("policy-weakened").printed("plumb ");
        repo.ok(&command);
        if command.starts_with("plumb escalation") {
            repo.grant(1);
        }
        repo.commit();
        repo.green_in_a_fresh_clone();
    }
}

#[test]
fn an_approval_of_a_weakening_is_exact_and_serves_once() {
    let repo = strict().with_principal();
    repo.edit(POLICY, "iterations = 2", "iterations = 3");
    repo.ok("plumb escalation open --trigger policy");
    repo.grant(1);
    repo.edit(POLICY, "iterations = 3", "iterations = 9");
    repo.red("policy-weakened");
    for (old, new) in [(9, 3), (3, 2)] {
        repo.edit(POLICY, &format!("iterations = {old}"), &format!("iterations = {new}"));
        repo.commit();
        repo.green();
    }
    repo.edit(POLICY, "iterations = 2", "iterations = 3");
    repo.red("policy-weakened");
}

#[test]
fn without_a_principal_a_new_decision_approves_and_an_old_one_does_not() {
    let repo = strict();
    repo.ok("plumb decide 'Use tabs' --reason Taste");
    repo.commit();
    repo.edit(POLICY, STEP, "");
    repo.red("policy-weakened");
    repo.ok("plumb decide 'Drop the unit step' --reason 'The goldens cover it.'").says("D2 approves: drop step unit");
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn deleting_the_policy_or_moving_the_ledgers_resets_nothing() {
    let repo = Repo::frozen();
    repo.ok("rm plumb.toml");
    repo.red_at_every_stage("policy-weakened");
    repo.ok("rm plumb.toml && plumb init");
    repo.red_at_every_stage("policy-weakened");
    repo.ok("git rm -qr plumb.toml ledgers goldens");
    repo.commit();
    repo.ok("plumb init");
    repo.commit();
    repo.red("policy-weakened").says("error[ledger-rewritten]");
    repo.ok("git reset -q --hard HEAD~2");

    repo.append(POLICY, "\n[paths]\nledgers = \"records\"\n");
    repo.red("ledger-rewritten");
    repo.ok("git mv ledgers records");
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn stricter_rules_and_longer_steps_are_free_and_shown() {
    let repo = strict().with_principal();
    repo.edit(POLICY, "gpu_hours = 4.0", "gpu_hours = 1");
    repo.edit(POLICY, "test ! -e broken", "test ! -e broken && cat code.txt");
    repo.green().says("note[review]: step unit was added or edited");
    repo.commit();
    repo.write("code.txt", "true");
    repo.green().says("note[review]: the change edits a file that `test ! -e broken && cat code.txt` runs");
}
