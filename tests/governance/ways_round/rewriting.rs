//! Changing what is on record.

use crate::fixtures::{ENTRY, GUIDE, WP};
use crate::repo::Repo;

#[test]
fn an_old_entry_is_amended_and_never_rewritten() {
    let repo = Repo::new();
    repo.ok("plumb escalation open --trigger other --title Licence --symptom 'It fell by 3 points.'");
    repo.commit();
    repo.edit(ENTRY, "3 points", "1 point");
    repo.red("ledger-rewritten").says(&repo.place_of(ENTRY, "## Symptom"));
    repo.discard();
    repo.edit(ENTRY, "<!-- What was read. -->", "- The licence.");
    repo.ok("plumb escalation resolve 1 --option 2 --by lead --note 'Not now.'");
    repo.commit();

    for (old, new) in [
        ("3 points", "1 point"),
        ("- The licence.", "- The licence.\n- The paper."),
        ("option = 2", "option = 1"),
        ("\"resolved\"", "\"pending\""),
        ("(unsigned). Not now.", "(unsigned). Go ahead."),
    ] {
        repo.edit(ENTRY, old, new);
        repo.red_at_every_stage("ledger-rewritten");
    }
    repo.ok(&format!("rm {ENTRY}"));
    repo.red_at_every_stage("ledger-rewritten");

    repo.ok("plumb escalation amend 1 --note 'It fell by 1 point.'");
    repo.commit();
    repo.green_in_a_fresh_clone();
    assert!(repo.read(ENTRY).contains("3 points"));
    repo.edit(ENTRY, "1 point", "2 points");
    repo.red("ledger-rewritten");
}

#[test]
fn breaking_an_entry_in_one_commit_does_not_free_it_for_the_next() {
    let repo = Repo::new();
    repo.ok("plumb escalation open --trigger other --symptom 'It fell by 3 points.'");
    repo.commit();
    let entry = repo.read(ENTRY);
    repo.write(ENTRY, "unreadable");
    repo.commit();
    repo.write(ENTRY, entry.replace("3 points", "1 point"));
    repo.red("ledger-rewritten");
    repo.write(ENTRY, entry);
    repo.green();
}

#[test]
fn a_row_is_revised_and_a_work_package_dropped_but_neither_is_erased() {
    let (repo, register) = (Repo::new(), "ledgers/ASSUMPTIONS.md");
    repo.ok("plumb assume add 'The gain' --choice 'One half' && plumb wp new Decoder");
    repo.commit();
    repo.edit(register, "One half", "One quarter");
    repo.red_at_every_stage("ledger-rewritten");
    repo.ok(&format!("rm {WP}"));
    repo.red_at_every_stage("ledger-rewritten");

    repo.edit(register, "active", "revised");
    repo.ok("plumb assume revise A1 --choice 'One quarter' && plumb wp drop 1 --reason 'Not needed.'");
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn an_old_entry_cites_as_of_its_commit_and_open_work_as_of_today() {
    let repo = Repo::new();
    repo.write("docs/GUIDE.md", GUIDE);
    repo.ok(
        "plumb escalation open --trigger other --consulted 'GUIDE.md sec. 8 and [it](../../docs/GUIDE.md#8-style)'",
    );
    repo.commit();
    repo.edit("docs/GUIDE.md", "## 8. Style", "");
    repo.green();

    repo.ok("plumb wp open 1 --scope 'Follow [the guide](../docs/GUIDE.md) on an A100, as `R9` does.'");
    repo.commit();
    repo.green();
    repo.ok("rm -r docs");
    repo.red("citation").says(&repo.place_of(WP, "the guide")).never_says("E-001.md");
}
