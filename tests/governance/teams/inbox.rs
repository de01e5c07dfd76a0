//! The principal answers from one place.

use crate::repo::{Repo, TRAILERS};

#[test]
fn the_inbox_lists_every_branch_and_signs_where_the_entry_is() {
    let repo = Repo::signed("");
    let ask =
        |title: &str| format!("plumb escalation open --trigger other --title {title} --symptom 'Seen in {title}.'");
    let commit = format!("git add -A && git commit -qm 'docs: ask\n\n{TRAILERS}'");
    repo.ok("git clone -q --bare . ~/origin && git remote add origin ~/origin && git clone -q ~/origin ~/worker");
    repo.ok(&format!("cd ~/worker && git checkout -qb far && {} && {commit} && git push -q origin far", ask("Far")));
    repo.ok(&format!("git checkout -qb near && {} && {commit} && git checkout -q main", ask("Near")));
    repo.ok(&format!("git worktree add -q ~/linked && cd ~/linked && {}", ask("Linked")));
    repo.ok("git fetch -q origin && plumb inbox")
        .says("E-001 on origin/far: Far")
        .says("E-001 on near: Near")
        .says("E-002 on linked: Linked")
        .says("- Seen in Far.");

    let resolve = |which: &str| format!("plumb inbox resolve {which} --option 1 --by lead --key ~/lead");
    repo.refused(&resolve("1"), "entry-refused").says("different entry");
    repo.ok(&repo.ok(&resolve("1 --branch origin/far")).printed("git push"));
    repo.ok(&resolve("1"));
    repo.ok(&resolve("2"));
    repo.ok("plumb inbox").says("Nothing is pending");
    assert_eq!(repo.ok("git status --short").stdout, "");
    for (place, entry) in
        [("cd ~/worker && git pull -q origin far", 1), ("cd ~/linked", 2), ("git checkout -q near", 1)]
    {
        repo.ok(&format!("{place} && plumb gate && plumb escalation show {entry}")).says("resolved (signed)");
    }
}

#[test]
fn an_entry_on_other_branches_is_not_hidden_until_each_has_the_answer() {
    let repo = Repo::signed("");
    repo.ok("git checkout -qb first && plumb escalation open --trigger other");
    repo.commit();
    repo.ok("git checkout -qb second && touch work");
    repo.commit();
    repo.ok("git checkout -q main && plumb status").says("E-001 is pending on first, second: see `plumb inbox`");
    repo.refused("plumb escalation show 1", "unknown-id").says("plumb inbox");
    repo.refused("plumb escalation show 2", "unknown-id").never_says("plumb inbox");

    let resolve = "plumb inbox resolve 1 --option 1 --by lead --key ~/lead";
    repo.ok(resolve).says("E-001 stays pending on second");
    repo.refused(&format!("{resolve} --branch second"), "entry-refused").says("has an answer already");
    let copy = repo.ok("plumb inbox").says("answered on first, but still pending on second").printed("git checkout");
    repo.ok(&format!("git checkout -q second && {copy}"));
    repo.commit();
    repo.ok("plumb gate && plumb escalation show 1").says("resolved (signed)");
    repo.ok("plumb inbox").says("Nothing is pending");
}

#[test]
fn a_pending_imported_entry_is_linked_to_its_golden_and_can_reseal_it() {
    for (options, answer) in
        [("move it.", "--option 1"), ("(1) Keep it. (2) Take the new value.", "--option 2 --reseal")]
    {
        let repo = Repo::signed("");
        repo.write("../old/goldens/gpu/kp.json", r#"{"producer": "cat fit.json", "values": {"score": 0.5}}"#);
        let entry =
            "## 2026-09-19 — WP-183 it moves\n\n- **Symptom**: `goldens/gpu/kp.json` moved. This is trigger 4.\n";
        repo.write(
            "../old/ESCALATION.md",
            format!("{entry}- **Decision requested**: {options}\n- **Resolution**: pending\n"),
        );
        repo.score(0.7);
        repo.ok("plumb import ~/old && plumb why gpu/kp").says("E-001");
        repo.commit();
        repo.ok(&format!("plumb escalation resolve 1 {answer} --by lead --key ~/lead")).says("score 0.5 -> 0.7");
        repo.ok("plumb reseal --escalation 1");
        assert_eq!(repo.read_json("goldens/gpu/kp.json")["values"]["score"], 0.7);
        repo.commit();
        repo.green_in_a_fresh_clone();
    }
}
