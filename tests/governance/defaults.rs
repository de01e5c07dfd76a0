//! What a plain `init` protects, and what a team has to say in order to get less.

use crate::fixtures::{ENTRY, STEP};
use crate::repo::Repo;

/// After a plain `init`, with a frozen golden that has moved and E-001 about it.
fn escalated_without_a_principal() -> Repo {
    let repo = Repo::ungoverned();
    repo.ok("plumb init").says("no principal is listed");
    repo.score(0.5);
    repo.ok("plumb golden add fit --producer 'cat fit.json' && plumb golden freeze 0.1");
    repo.commit();
    repo.score(0.1);
    repo.ok("plumb escalation open --trigger 4").says("plumb principal add").never_says("escalation resolve");
    repo
}

#[test]
fn without_a_signature_nothing_is_approved() {
    let repo = escalated_without_a_principal();
    repo.refused("plumb escalation resolve 1 --option 1 --by worker", "resolution-invalid");
    repo.edit(ENTRY, "\"pending\"", "\"resolved\"");
    repo.edit(ENTRY, "\n+++", "\n[resolution]\noption = 1\nby = \"lead\"\ndate = 2026-01-31\n+++");
    repo.refused("plumb reseal --escalation 1", "reseal-refused");
    repo.red_at_every_stage("resolution-invalid");

    repo.edit("plumb.toml", "iterations = 2", "iterations = 9");
    repo.ok("plumb decide 'raise iterations to 9' --reason 'A worker would like to.'");
    repo.red_at_every_stage("policy-weakened");
}

#[test]
fn a_worker_cannot_switch_signatures_off() {
    for (old, new) in [("unsigned_rulings = false", "unsigned_rulings = true"), ("format = 2", "format = 1")] {
        let repo = escalated_without_a_principal();
        repo.edit("plumb.toml", old, new);
        repo.ok("plumb decide 'accept unsigned rulings' --reason Speed");
        repo.commit();
        repo.red("policy-weakened");
        repo.refused("plumb escalation resolve 1 --option 1 --by worker", "resolution-invalid");
    }
}

#[test]
fn a_first_principal_who_is_listed_late_is_always_shown() {
    let repo = escalated_without_a_principal();
    repo.key("lead");
    repo.ok("plumb principal add lead --key ~/lead.pub");
    repo.refused("plumb escalation resolve 1 --option 1 --by lead --key ~/lead", "resolution-invalid");
    repo.commit();
    repo.grant(1);
    repo.ok("plumb reseal --escalation 1");
    repo.commit();
    repo.refused("plumb gate --base HEAD~2", "first-principal").says("in the same pull request");

    let fingerprint = repo.ok("ssh-keygen -lf ~/lead.pub | cut -d ' ' -f 2").stdout.trim().to_owned();
    repo.ok("plumb gate --base HEAD~").says("warning[first-principal]").says(&fingerprint);
    repo.ok(&format!("PLUMB_FIRST_PRINCIPAL={fingerprint} plumb gate")).never_says("first-principal");
    repo.refused("PLUMB_FIRST_PRINCIPAL=SHA256:another plumb gate", "first-principal");
    Repo::signed("").green().never_says("warning");
}

#[test]
fn trigger_1_fires_on_the_third_red_gate_without_any_revision() {
    let repo = Repo::signed(STEP);
    repo.open("1");
    repo.open("2");
    repo.commit();
    repo.commit_as(&format!("docs: begin\n\n{}", crate::repo::TRAILERS.replace("WP: none", "WP: 1")));
    let attempt = |number: u32| {
        repo.write("broken", number.to_string());
        repo.red("step-failed")
    };
    for number in [1, 1, 2, 2] {
        attempt(number).never_says("iterations-spent");
    }
    let command = attempt(3).says("error[iterations-spent]").never_says("WP-002").printed("plumb escalation open");
    repo.refused("rm broken && plumb wp close 1", "iterations-spent");
    repo.ok(&command);
    repo.red("iterations-spent");
    repo.grant(1);
    attempt(4).never_says("iterations-spent");
    repo.ok("rm broken && plumb wp close 1 --commit");
    repo.green_in_a_fresh_clone();
}

#[test]
fn init_writes_the_files_of_a_team_once_and_keeps_what_they_held() {
    let repo = Repo::ungoverned();
    repo.write("CODEOWNERS", "* @all");
    repo.write("AGENTS.md", "# Agents\r\n");
    let init = "plumb init --ci --codeowners @org/leads --agents";
    repo.ok(init);
    assert!(repo.read("CODEOWNERS").starts_with("* @all\n\n/plumb.toml @org/leads\n"));
    assert!(repo.read("AGENTS.md").starts_with("# Agents\r\n\r\n## Working under plumb\r\n"));
    repo.commit();
    repo.ok(init).says("in place already");

    let workflow = repo.read(".github/workflows/plumb.yml");
    let gate = workflow.lines().find_map(|line| line.trim().strip_prefix("- run: plumb ")).unwrap();
    repo.ok("git update-ref refs/remotes/origin/main HEAD");
    repo.commit_as("Stuff");
    for base in ["", "main"] {
        repo.run(&format!("BASE={base}; plumb {gate}"))
            .exits(1)
            .says("::error file=plumb.toml,line=1,title=commit-subject::");
    }
}

#[test]
fn findings_become_annotations_at_their_lines() {
    let repo = Repo::new();
    repo.write("work_packages/wp-001-a,b.md", "+++\ntitle = 'A'\nstatus = 'planned'\ndependencies = [77]\n+++\n");
    repo.run("plumb gate --format github")
        .exits(1)
        .says("::error file=work_packages/wp-001-a%2Cb.md,line=4,title=unknown-id::WP-077 does not exist%0Acorrect");
    let sarif: serde_json::Value =
        serde_json::from_str(&repo.run("plumb gate --format sarif").exits(1).stdout).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!([&sarif["version"], &result["ruleId"], &result["level"]], ["2.1.0", "unknown-id", "error"]);
    let place = &result["locations"][0]["physicalLocation"];
    assert!(place["artifactLocation"]["uri"] == "work_packages/wp-001-a%2Cb.md" && place["region"]["startLine"] == 4);
}
