//! Each trigger ends in one printed command, which opens an entry that can be resolved as it stands.

use crate::fixtures::{DENYLIST, ENTRY, FROZEN, GUIDE, LIVE, STEP, escalate};
use crate::repo::{Repo, TRAILERS};
use serde_json::json;

fn failing_work() -> Repo {
    let repo = Repo::with_policy(STEP).with_principal();
    repo.open("1");
    repo.ok("plumb assume add 'The gain is not given' --choice 1.0 && touch broken");
    repo.red("step-failed");
    repo
}

#[test]
fn trigger_1_keeps_the_gate_red_after_two_failed_iterations() {
    let repo = failing_work();
    repo.ok("plumb assume revise A1 --choice 0.5");
    // Running again without a revision is no iteration.
    for _ in 0..3 {
        repo.red("step-failed").never_says("iterations-spent");
    }
    repo.ok("plumb assume revise A1 --choice 0.25");
    let command = repo.red("iterations-spent").printed("plumb escalation open");

    repo.ok("plumb assume revise A1 --choice 0 && rm broken");
    repo.red("iterations-spent");
    repo.refused("plumb wp close 1", "iterations-spent");
    repo.ok(&command);
    assert_eq!(repo.json("plumb escalation show 1")["request"]["revisions"], json!(["A1.2", "A1.3"]));
    repo.refused("plumb escalation withdraw 1 --reason 'It passes now.'", "entry-refused");
    repo.commit();
    repo.refused("git clone -q . ~/other && cd ~/other && plumb gate", "iterations-spent");

    repo.grant(1);
    repo.land("1");
    repo.green_in_a_fresh_clone();
}

#[test]
fn trigger_1_spares_a_second_iteration_that_passes_and_other_work() {
    let repo = failing_work();
    repo.run("plumb assume revise A1 --choice 0.5 && plumb gate").exits(1);
    repo.ok("plumb assume revise A1 --choice 0.25 && rm broken");
    repo.green();

    repo.ok("touch broken");
    for _ in 0..2 {
        repo.run("plumb assume revise A1 --choice other && plumb gate").exits(1);
    }
    repo.open("2");
    repo.ok("rm broken && plumb gate --wp 2 && plumb wp close 2");
    repo.red("iterations-spent").says("WP-001");
}

#[test]
fn trigger_2_finds_a_denylisted_source_wherever_it_comes_in() {
    let repo = Repo::with_policy(DENYLIST);
    for (path, text) in [
        ("src/net.py", "import math\n# after https://GitHub.com/acme/net/blob/main/net.py\n"),
        ("requirements.txt", "numpy\nAcme_Net>=8\n"),
        ("Cargo.lock", "[[package]]\nname = \"acme-net\"\n"),
    ] {
        repo.write(path, text);
        repo.red("denylisted").says(&format!("{path}:2\n"));
        repo.red_at_every_stage("denylisted");
    }
    repo.refused("plumb source add 'Net, https://github.com/acme/net'", "denylisted");
    repo.append("ledgers/PROVENANCE.md", "| R1 | [Net](https://github.com/acme/net) | AGPL | code | opened |\n");
    repo.red_at_every_stage("denylisted");
    repo.commit_as(&format!("fix: a\n\n{TRAILERS}\nSee-also: https://github.com/acme/net"));
    repo.red("denylisted");
    repo.ok("git reset -q --hard HEAD~");

    repo.write("NOTES.md", "We never read Acme's acme-net. See https://github.com/acme-fans/list.\n");
    repo.commit();
    repo.green();
}

#[test]
fn trigger_2_opens_an_entry_that_may_name_the_source() {
    let repo = Repo::with_policy(DENYLIST).with_principal();
    repo.open("1");
    repo.write("net.py", "# https://github.com/acme/net\n");
    repo.ok(&repo.red("denylisted").printed("plumb escalation open"));
    let entry = repo.json("plumb escalation show 1");
    assert_eq!((&entry["wp"], &entry["request"]["sources"]), (&json!("WP-001"), &json!(["github.com/acme/net"])));
    assert!(repo.read(ENTRY).contains("net.py:1"));
    repo.grant(1);
    repo.red("denylisted");
    repo.ok("rm net.py");
    repo.land("1");
    repo.green();
}

#[test]
fn trigger_2_spares_a_path_that_a_decision_exempts() {
    let repo = Repo::with_policy(DENYLIST);
    repo.write("docs/peers.md", "Never open https://github.com/acme/net.\n");
    repo.append("plumb.toml", "\n[[exempt]]\npath = \"docs/peers.md\"\ndecision = \"D1\"\n");
    repo.red("denylisted");
    repo.ok("plumb decide 'The page on peers may give their addresses' --reason 'It warns readers off.'");
    repo.commit();
    repo.green();
    repo.ok("cp docs/peers.md docs/other.md");
    repo.red("denylisted");
}

#[test]
fn trigger_3_needs_two_passages_that_resolve() {
    let repo = Repo::new().with_principal();
    repo.write("GUIDE.md", GUIDE);
    repo.ok("plumb source add 'The paper'");
    repo.open("1");
    let open = "plumb escalation open --trigger 3 --wp 1";
    for passages in [
        "",
        "--passage 'GUIDE.md sec. 2'",
        "--passage 'GUIDE.md sec. 9' --passage 'R1 eq. 4'",
        "--passage 'GUIDE.md#roles' --passage 'R1 eq. 4'",
        "--passage 'GUIDE.md sec. 2' --passage 'R2 eq. 4'",
    ] {
        repo.refused(&format!("{open} {passages}"), "citation");
    }
    repo.ok(&format!("{open} --passage 'GUIDE.md#2-roles' --passage 'R1 eq. 4'"));
    assert_eq!(repo.status_of("1"), "blocked");
    repo.green();

    let entry = repo.read(ENTRY);
    repo.edit(ENTRY, ", \"R1 eq. 4\"", "");
    repo.red("entry-incomplete");
    repo.write(ENTRY, entry);
    repo.ok("plumb escalation resolve 1 --option 2 --by lead --key ~/lead --note 'The paper wins.'");
    repo.land("1");
}

#[test]
fn trigger_4_offers_three_options_and_never_asks_twice() {
    let repo = Repo::escalated();
    repo.ok("plumb escalation open --trigger 4").says("E-001 asks this already");
    assert_eq!(repo.json("plumb escalation list")["escalations"].as_array().unwrap().len(), 1);
    repo.commit();
    let resolve = |option| format!("plumb escalation resolve 1 --option {option} --by lead --key ~/lead");
    repo.refused(&resolve(4), "entry-refused");

    repo.ok(&resolve(3));
    repo.refused("plumb reseal --escalation 1", "reseal-refused");
    repo.refused(&resolve(1), "entry-refused");
    repo.discard();

    repo.ok(&format!("{} && plumb reseal --escalation 1", resolve(2)));
    assert!(!repo.path(FROZEN).exists() && !repo.path(LIVE).exists());
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn trigger_4_without_a_principal_records_a_name_and_is_called_unsigned() {
    let repo = Repo::new();
    repo.score(0.5);
    repo.ok("plumb golden add fit --producer 'cat fit.json' && plumb golden freeze 0.7");
    repo.commit();
    repo.score(0.6);
    escalate(&repo);
    for command in ["escalation resolve 1 --option 1 --by lead", "reseal --escalation 1", "escalation list", "why fit"]
    {
        repo.ok(&format!("plumb {command}")).says("unsigned");
    }
    repo.commit();
    repo.green().says("1 unsigned");
    repo.ok("plumb status").says("1 resolution unsigned");
}

#[test]
fn trigger_5_refuses_on_the_estimate_until_hours_are_granted() {
    let repo = Repo::new().with_principal();
    repo.open("1");
    repo.ok("plumb run --wp 1 --gpu-hours 4 -- echo 'at  the limit'").says("at  the limit");
    let run = "plumb run --wp 1 --gpu-hours 6 -- touch ran";
    repo.ok(&repo.refused(run, "over-budget").printed("plumb escalation open"));
    repo.refused(run, "wp-blocked");
    assert!(!repo.path("ran").exists());

    repo.grant(1);
    repo.refused("plumb run --wp 1 --gpu-hours 6.5 -- true", "over-budget");
    repo.open("2");
    repo.refused("plumb run --wp 2 --gpu-hours 6 -- true", "over-budget");
    repo.ok(run);
    assert!(repo.path("ran").exists());
    repo.commit();
    repo.green();
}

#[test]
fn trigger_5_sums_over_devices_and_stops_a_run_with_sigterm() {
    let repo = Repo::new();
    repo.open("1");
    // 7,200 devices use the four hours in two seconds.
    let run = "plumb run --wp 1 --gpu-hours 1 --devices 7200 -- sh -c 'trap \"touch saved; exit\" TERM; while :; do sleep 0.1; done'";
    repo.refused(run, "over-budget").says("was stopped");
    assert!(repo.path("saved").exists());
    assert!(repo.json("plumb wp show 1")["gpu_hours"]["used"].as_f64().unwrap() >= 4.0);
    repo.refused("plumb run --wp 1 --gpu-hours 0.1 -- true", "over-budget");
}

#[test]
fn trigger_5_charges_a_killed_run_its_estimate_and_a_failed_run_its_time() {
    let repo = Repo::new();
    repo.open("1");
    repo.run("plumb run --wp 1 --gpu-hours 3 -- sh -c 'kill -9 $PPID'");
    repo.refused("plumb run --wp 1 --gpu-hours 1.5 -- true", "over-budget").says("has used 3");
    repo.refused("plumb run --wp 1 --gpu-hours 0.5 -- false", "run-failed");
    repo.commit();
    repo.ok("sed -i 's/estimate = 3.0/estimate = 0.3/' ledgers/runs/*");
    repo.refused("plumb run --wp 1 --gpu-hours 1.5 -- true", "ledger-rewritten");
}

#[test]
fn trigger_5_sets_no_limit_on_the_principals_own_work() {
    let repo = Repo::new().with_principal();
    repo.open("1 --tag principal --by lead --key ~/lead");
    repo.ok("plumb run --wp 1 --gpu-hours 100 -- true");
    repo.open("2");
    repo.commit();
    repo.edit("work_packages/wp-002.md", "tags = []", "tags = [\"principal\"]");
    repo.refused("plumb run --wp 2 --gpu-hours 100 -- true", "policy-weakened");
}
