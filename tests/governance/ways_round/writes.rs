//! Commands at the same time, and a command that dies while it writes.

use crate::fixtures::{FROZEN, LIVE, SEALS};
use crate::repo::Repo;

#[test]
fn commands_at_the_same_time_each_get_their_own_number() {
    let repo = Repo::new();
    repo.ok("for n in 1 2 3 4 5 6; do plumb wp new Work$n & plumb decide Choice$n --reason Why & done; wait");
    let (work, decisions) = (repo.ok("plumb wp list").stdout, repo.read("ledgers/DECISIONS.md"));
    for n in 1..=6 {
        assert!(work.contains(&format!("Work{n}")) && work.contains(&format!("WP-00{n}")), "{work}");
        assert!(decisions.contains(&format!("Choice{n}")) && decisions.contains(&format!("D{n} ")), "{decisions}");
    }
    repo.green();
}

#[test]
fn of_two_reseals_at_the_same_time_one_applies() {
    let repo = Repo::escalated();
    repo.grant(1);
    repo.run("plumb reseal --escalation 1 & plumb reseal --escalation 1 & wait").says("Resealed").says("spent");
    assert_eq!(repo.read(SEALS).matches("E-001").count(), 1);
    repo.green();
}

/// Starts a reseal, and kills it after it has replaced the live golden and before the frozen one. A named pipe in
/// the place of the temporary file holds it there.
fn killed_in_mid_write() -> Repo {
    let repo = Repo::escalated();
    repo.grant(1);
    repo.ok("mkfifo goldens/frozen/0.7/.plumb-write");
    let mut reseal = repo.command("exec plumb reseal --escalation 1 2> /dev/null").spawn().unwrap();
    while repo.read_json(LIVE)["values"]["score"] != 0.6 {
        assert_eq!(reseal.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    reseal.kill().unwrap();
    reseal.wait().unwrap();
    repo.ok("rm goldens/frozen/0.7/.plumb-write");
    assert_eq!(repo.read_json(FROZEN)["values"]["score"], 0.5);
    repo
}

#[test]
fn the_next_command_finishes_a_write_that_was_killed() {
    let repo = killed_in_mid_write();
    repo.green().says("finishing a write that was interrupted");
    assert_eq!(repo.read_json(FROZEN)["values"]["score"], 0.6);
    assert_eq!(repo.read(SEALS).matches("E-001").count(), 1);
}

#[test]
fn a_killed_write_that_was_discarded_is_not_finished() {
    for discard in ["git checkout -q -- goldens", "git reset -q --hard", "git stash -q && git checkout -qb other"] {
        let repo = killed_in_mid_write();
        repo.ok(&format!("{discard} && plumb status")).says("is dropped");
        assert_eq!(repo.ok(&format!("git status --short goldens {SEALS}")).stdout, "");
    }
}

#[test]
fn finishing_a_write_never_overwrites_what_was_edited_since() {
    let repo = killed_in_mid_write();
    repo.append(SEALS, "# A note.\n");
    repo.run("plumb status").exits(2).says("changed after a write was interrupted");
    assert!(repo.read(SEALS).ends_with("# A note.\n"));
}

#[test]
fn the_gate_leaves_the_index_alone() {
    let repo = Repo::new();
    repo.ok("cp .git/index ~/index && touch -t 202001010000 code.txt && plumb gate && cmp .git/index ~/index");
}
