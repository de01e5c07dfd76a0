//! Stretching an approval, and making one up.

use crate::fixtures::{ENTRY, FROZEN, LIVE, SEALS, escalate};
use crate::repo::Repo;

const RESEAL: &str = "plumb reseal --escalation 1";

#[test]
fn an_approval_covers_only_its_values_and_only_once() {
    let repo = Repo::escalated();
    repo.grant(1);
    // The second is within the tolerance of the approved value, and still not that value.
    for other in [0.7, 0.601] {
        repo.score(other);
        repo.refused(RESEAL, "reseal-refused").says("not the approved one");
    }
    let entry = repo.read(ENTRY);
    repo.write(ENTRY, entry.replace("score = 0.6", "score = 0.601"));
    repo.refused(RESEAL, "reseal-refused").says("does not hold");
    repo.write(ENTRY, &entry);
    assert_eq!(repo.ok(&format!("git status --short goldens {SEALS}")).stdout, "");

    repo.score(0.6);
    repo.ok(RESEAL);
    repo.refused(RESEAL, "reseal-refused").says("spent");
    repo.commit();

    // Back at the old digest, the first approval would seem to fit again.
    repo.score(0.5);
    escalate(&repo);
    repo.grant(2);
    repo.ok("plumb reseal --escalation 2");
    repo.commit();
    repo.score(0.6);
    repo.refused(RESEAL, "reseal-refused");
    repo.write("ledgers/escalations/E-003.md", entry);
    repo.refused("plumb reseal --escalation 3", "reseal-refused");
    let first_reseal = repo.read(SEALS).split("[[seal]]").nth(2).unwrap().to_owned();
    repo.ok("rm ledgers/escalations/E-003.md && git checkout -q HEAD~ -- goldens");
    repo.append(SEALS, &format!("\n[[seal]]{first_reseal}"));
    repo.red("seal-unapproved");
}

#[test]
fn an_approval_covers_only_its_files() {
    let repo = Repo::frozen();
    repo.ok("plumb golden freeze 0.8");
    repo.commit();
    repo.score(0.6);
    repo.ok("plumb escalation open --trigger 4 --golden frozen/0.7/fit");
    repo.grant(1);
    let entry = repo.read(ENTRY);
    repo.write(ENTRY, entry.replace("0.7/fit", "0.8/fit"));
    repo.refused(RESEAL, "reseal-refused");
    repo.write(ENTRY, entry);

    repo.ok(RESEAL);
    assert_eq!(repo.read_json("goldens/frozen/0.8/fit.json")["values"]["score"], 0.5);
    let ledger = repo.read(SEALS);
    repo.append(SEALS, &format!("\n[[seal]]{}", ledger.rsplit("[[seal]]").next().unwrap().replace("0.7", "0.8")));
    repo.ok(&format!("cp {FROZEN} goldens/frozen/0.8/"));
    repo.red("seal-unapproved");

    repo.write(SEALS, ledger);
    repo.ok("git checkout -q goldens/frozen/0.8");
    escalate(&repo);
    repo.grant(2);
    repo.ok("plumb reseal --escalation 2");
    repo.green();
}

#[test]
fn an_approval_holds_in_no_other_repository_even_under_the_same_key() {
    let repo = Repo::escalated();
    repo.grant(1);
    repo.ok("git clone -q . ~/twin && cd ~/twin && rm -rf .git && git init -q && git add -A && git commit -qm Twin");
    let copy = format!("cp -r fit.json ledgers ~/twin && cd ~/twin && {RESEAL}");
    repo.refused(&copy, "reseal-refused");
    repo.refused("cd ~/twin && plumb gate", "resolution-invalid").says("another repository");

    repo.ok(&format!("git clone -q . ~/same && cp -r fit.json ledgers ~/same && cd ~/same && {RESEAL}"));
}

#[test]
fn an_approval_survives_a_squash() {
    let repo = Repo::escalated();
    repo.commit();
    repo.grant(1);
    repo.commit();
    repo.ok(RESEAL);
    repo.commit();
    repo.green_in_a_fresh_clone();
    repo.ok("git reset -q --soft HEAD~3");
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_reseal_changes_all_of_its_files_or_none() {
    let repo = Repo::frozen();
    repo.ok("cp fit.json late.json && plumb golden add late --producer 'cat late.json' && plumb golden freeze 0.8");
    repo.commit();
    repo.score(0.6);
    repo.ok("cp fit.json late.json");
    escalate(&repo);
    repo.grant(1);
    repo.edit("late.json", "0.6", "0.9");
    repo.refused(RESEAL, "reseal-refused");
    assert_eq!(repo.ok(&format!("git status --short goldens {SEALS}")).stdout, "");
    repo.ok(&format!("cp fit.json late.json && {RESEAL}"));
    assert_eq!(repo.ok("git status --short goldens").stdout.lines().count(), 5);
}

#[test]
fn a_worker_cannot_write_the_resolution() {
    let repo = Repo::escalated();
    repo.commit();
    repo.edit(ENTRY, "Pending.", "Option 1. Approved by lead.");
    repo.refused(RESEAL, "reseal-refused");
    repo.red_at_every_stage("resolution-invalid");

    repo.edit(ENTRY, "\"pending\"", "\"resolved\"");
    repo.red_at_every_stage("entry-incomplete");

    repo.edit(ENTRY, "\"pending\"", "\"resolved\"");
    repo.edit(ENTRY, "\n+++", "\n[resolution]\noption = 1\nby = \"lead\"\ndate = 2026-01-31\n+++");
    repo.refused(RESEAL, "reseal-refused");
    repo.red_at_every_stage("resolution-invalid");

    repo.refused("plumb escalation resolve 1 --option 1 --by lead", "resolution-invalid");
    repo.ok("plumb escalation resolve 1 --option 3 --by lead --key ~/lead");
    repo.edit(ENTRY, "option = 3", "option = 1");
    repo.red_at_every_stage("resolution-invalid");

    repo.grant(1);
    repo.ok(RESEAL);
    repo.green();
    repo.edit(ENTRY, "(signed).", "(signed). This also covers later moves.");
    repo.red("resolution-invalid");
}

#[test]
fn a_worker_cannot_sign_with_an_unlisted_key_or_list_their_own() {
    let repo = Repo::escalated();
    repo.commit();
    repo.key("worker");
    let resolve = |name| format!("plumb escalation resolve 1 --option 1 --by {name} --key ~/worker");
    repo.refused(&resolve("lead"), "resolution-invalid");
    repo.refused(&resolve("worker"), "resolution-invalid");

    // A true signature over the right statement, made on a branch where the worker registered first.
    repo.ok("git clone -q . ~/forge && cd ~/forge && git reset -q --hard HEAD~3 && git checkout -q origin/main -- .");
    repo.ok("cd ~/forge && rm plumb.toml && plumb init && plumb principal add worker --key ~/worker.pub");
    repo.ok(&format!("cd ~/forge && {} && {RESEAL}", resolve("worker"))).says("(signed)");
    let bring_forgery = format!("for path in {ENTRY} {SEALS} {LIVE} {FROZEN}; do cp ~/forge/$path $path; done");
    let list_own_key = "plumb principal add worker --key ~/worker.pub";

    repo.ok(&bring_forgery);
    repo.red_at_every_stage("resolution-invalid");
    repo.ok(&format!("{list_own_key} && {bring_forgery}"));
    repo.red_at_every_stage("resolution-invalid");
    repo.ok(list_own_key);
    repo.commit();
    repo.refused(&resolve("worker"), "resolution-invalid");
    repo.ok(&bring_forgery);
    repo.red("policy-weakened");
    repo.red_at_every_stage("resolution-invalid");
    repo.ok("git reset -q --hard HEAD~");

    repo.ok(&format!("{list_own_key} && plumb escalation open --trigger policy"));
    repo.grant(2);
    repo.commit();
    repo.ok(&format!("{} && {RESEAL}", resolve("worker")));
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_branch_from_before_the_principal_cannot_bring_in_an_unsigned_resolution() {
    let repo = Repo::new().with_principal();
    repo.ok("git checkout -q -b early HEAD~ && plumb escalation open --trigger other");
    repo.ok("plumb escalation resolve 1 --option 1 --by lead");
    repo.commit();
    repo.green();
    repo.ok("git checkout -q main && git merge -q --no-edit early");
    repo.red("resolution-invalid").says("not signed");
}

#[test]
fn a_signed_answer_cannot_be_put_under_another_question() {
    let repo = Repo::new().with_principal();
    for (old, new) in [("title = \"Tabs", "title = \"Licence"), ("- May we use tabs?", "- May we copy their code?")] {
        repo.ok("plumb escalation open --trigger other --title Tabs --symptom 'May we use tabs?'");
        repo.grant(1);
        repo.green();
        repo.edit(ENTRY, old, new);
        repo.red_at_every_stage("resolution-invalid");
    }
}
