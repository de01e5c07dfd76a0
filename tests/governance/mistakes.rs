//! Small mistakes of a new user, and whether the help leads out of them.

use crate::fixtures::WP;
use crate::repo::Repo;

const SOURCES: &str = "ledgers/PROVENANCE.md";

#[test]
fn an_entry_blocks_the_only_open_work_and_the_gate_follows_it_to_the_reseal() {
    let repo = Repo::frozen();
    repo.open("1");
    repo.score(0.6);
    repo.red("golden-moved").says("have frozen/0.7/fit resealed, which moves this one too");
    repo.ok("plumb escalation open --trigger 4").says("which blocks WP-001");
    repo.ok("plumb wp new Other && plumb escalation open --trigger 4 --wp 2").says("It does not block WP-002");
    repo.red("sealed-moved").says("E-001 asks about it, and waits");
    repo.refused("plumb wp close 1", "wp-blocked").says("--by NAME --key FILE");
    repo.ok("plumb why 1").says("E-001").never_says("see above").never_says("Used by");
    repo.grant(1);
    repo.ok("plumb escalation open --trigger 4").says("plumb reseal --escalation E-001");
    repo.ok(&repo.red("sealed-moved").printed("plumb reseal"));
    repo.green();

    repo.score(0.7);
    repo.ok("plumb escalation open --trigger 4 && plumb escalation resolve 2 --option 3 --by lead --key ~/lead");
    repo.red("sealed-moved").says("E-002 approves no change");
}

#[test]
fn a_mistyped_test_tag_or_number_shows_at_once() {
    let repo = Repo::with_policy("\n[[step]]\nname = \"unit\"\nrun = \"echo 'test stats::test_mean ... ok'\"\n");
    let opened = repo.ok("plumb wp open 1 --test test_maen --tag gup").says("wp-001.md (new)\n");
    opened.says("Fill in Scope and Definition of done.").says("for tier default.").says("Did you mean `gpu`?");
    repo.ok("plumb wp open 1 --scope Means. --done 'It averages.'").never_says("created").never_says("Fill in");
    repo.run("plumb wp open 1 --scope Other.").exits(2).says("has its Scope already");
    repo.green().says("note[wp-test]").says("did you mean `test_mean`?");
    repo.refused("plumb wp close 1", "wp-test").says("did you mean `test_mean`?");
    repo.edit(WP, "test_maen", "test_mean");
    repo.green().never_says("wp-test");
    repo.ok("plumb wp close 1");
}

#[test]
fn a_committed_rewrite_is_not_told_to_restore_in_another_commit() {
    let repo = Repo::new();
    repo.ok("plumb source add 'Smiht 2020'");
    repo.commit();
    repo.edit(SOURCES, "Smiht", "Smith");
    repo.red("ledger-rewritten").says("help: restore it");
    repo.commit();
    repo.red("ledger-rewritten").says("help: amend or drop that commit").says("add a row that corrects it");
}

#[test]
fn a_freeze_can_be_taken_back_until_it_is_committed() {
    let repo = Repo::frozen();
    repo.ok("plumb golden freeze 0.l && rm -r goldens/frozen/0.l").says("ledgers/seals.toml");
    repo.red("seal-broken").says("not committed yet").never_says("escalation open");
    repo.ok("git checkout -q ledgers && plumb gate && rm -r goldens/frozen/0.7");
    repo.red("seal-broken").says("escalation open").never_says("not committed yet");
}

#[test]
fn a_row_in_a_windows_code_page_is_red_at_its_line_and_may_be_recoded() {
    let repo = Repo::new();
    let empty = repo.read(SOURCES);
    repo.write(SOURCES, [empty.as_bytes(), b"| R1 | M\xfcller | x | y | opened |\n"].concat());
    repo.commit();
    repo.red("malformed").says("not UTF-8").says("PROVENANCE.md:9\n");
    repo.write(SOURCES, format!("{empty}| R1 | Möllar | x | y | opened |\n"));
    repo.red("ledger-rewritten");
    repo.edit(SOURCES, "Möllar", "Müller");
    repo.append("ledgers/DECISIONS.md", "| D1 | 26/12/2026 | Tabs | Taste | |\n");
    repo.green().says("`26/12/2026` is not a date");
}

#[test]
fn init_runs_a_bare_pytest_with_the_root_on_its_path_and_offers_the_step_later() {
    let repo = Repo::ungoverned();
    repo.write("tests/test_m.py", "");
    repo.ok("for name in python3 python pytest; do echo 'exit 1' > ~/bin/$name; chmod +x ~/bin/$name; done");
    repo.ok("plumb init").says("pytest is not installed");
    repo.write("../bin/pytest", "case $PYTHONPATH in .:*) ;; *) exit 1 ;; esac");
    repo.ok("plumb init").says("the policy has no step").says("PYTHONPATH=");
}

#[test]
fn the_hook_lets_a_fixup_through_and_the_gate_does_not() {
    let repo = Repo::new();
    repo.ok("plumb init --hook && echo two > code.txt && git commit -qa --fixup HEAD");
    repo.red("commit-subject");
}

#[test]
fn a_name_that_is_not_found_comes_with_those_that_are() {
    let repo = Repo::frozen();
    let add = "plumb golden add other --producer 'cat fit.json' --tolerance scoer=0.1";
    repo.refused(add, "golden-invalid").says("which has score").never_says("other.json");
    for command in ["why fitt", "golden check fitt"] {
        repo.refused(&format!("plumb {command}"), "unknown-id").says("among the goldens are fit");
    }
    repo.run("plumb why").exits(2).says("WP-007");
    repo.ok("plumb assume add 'The gain' --choice 0.25 && plumb why A1").says("The gain: 0.25");
    repo.ok("plumb wp new One && plumb wp new Two && plumb status | grep -c 'ready to open'").says("2");
    repo.append(SOURCES, "\n| R1 | Smith | | | |\n");
    repo.refused("plumb why R1", "unknown-id").says("outside the table").says("fix that first");
}

#[test]
fn no_break_spaces_in_the_policy_are_named_at_their_line() {
    let repo = Repo::new();
    repo.write("plumb.toml", format!("\u{a0}{}", repo.read("plumb.toml")));
    repo.red("malformed").says("no-break spaces").says("plumb.toml:1\n");
}
