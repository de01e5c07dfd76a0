//! A work package from plan to end.

use crate::fixtures::WP;
use crate::repo::Repo;

#[test]
fn opening_creates_a_template_that_is_green_and_cannot_close() {
    let repo = Repo::new();
    repo.ok("plumb wp open 200");
    repo.green();
    repo.refused("plumb wp close WP-200", "wp-unfilled").says("Scope").says("Definition of done");
    let path = "work_packages/wp-200.md";
    repo.edit(path, "<!-- What changes, and what is left out. -->", "The decoder.");
    repo.append(path, "It decodes.\n");
    repo.ok("plumb wp close wp-200");
    repo.refused("plumb wp open 200", "wp-status");
    repo.refused("plumb wp drop 200", "wp-status");
    repo.ok("plumb wp open 200 --reason 'It does not decode.'");
    assert_eq!(repo.json("plumb wp show 200")["receipts"], serde_json::json!([]));
}

#[test]
fn next_is_the_lowest_ready_one_that_is_not_the_principals() {
    let repo = Repo::new();
    for plan in ["2 --tag principal", "154b", "154", "10 --dep 154", "9"] {
        repo.ok(&format!("plumb wp new {plan} --title Work --scope A --done B"));
    }
    for (expected, then) in [
        ("WP-009", "plumb wp defer 9 --reason Later"),
        ("WP-154", "plumb wp open 154 && plumb gate && plumb wp close 154"),
        ("WP-010", "plumb escalation open --trigger other --wp 10"),
        ("WP-154b", "plumb wp block 154B --reason 'No data.'"),
    ] {
        assert_eq!(repo.json("plumb wp next")["id"], expected);
        repo.ok(then);
    }
    assert!(repo.json("plumb wp next")["id"].is_null());
    repo.refused("plumb wp open 10", "wp-blocked");
    repo.refused("plumb wp close 9", "wp-status");
}

#[test]
fn dependencies_exist_form_no_cycle_and_bind_an_opening_by_hand() {
    let repo = Repo::new();
    repo.ok("plumb wp new First && plumb wp new Second --dep 1");
    repo.commit();
    repo.refused("plumb wp open 3 --dep 99", "unknown-id");
    repo.refused("plumb wp open 1 --dep 2 --reason Anyway", "wp-cycle").says("WP-001 -> WP-002 -> WP-001");
    repo.edit(WP, "dependencies = []", "dependencies = [2]");
    repo.red_at_every_stage("wp-cycle");
    repo.edit("work_packages/wp-002.md", "planned", "open");
    repo.red_at_every_stage("wp-dependency");
}

#[test]
fn the_principals_work_opens_only_with_the_principal() {
    let repo = Repo::new().with_principal();
    repo.ok("plumb wp new Release --tag principal");
    repo.commit();
    repo.edit(WP, "planned", "open");
    repo.red_at_every_stage("wp-principal");
    repo.edit(WP, "[\"principal\"]", "[]");
    repo.red_at_every_stage("policy-weakened");
    repo.refused("plumb wp open 1 --by lead", "resolution-invalid");

    repo.ok(&repo.refused("plumb wp open 1", "wp-principal").printed("plumb escalation open"));
    repo.grant(1);
    repo.ok("plumb wp open 1");
    repo.green();
}

#[test]
fn commands_keep_the_comments_and_order_of_what_they_edit() {
    let repo = Repo::new();
    let written =
        "+++\n# Keep this.\nstatus = 'planned'  # and this\ntitle = 'Decoder'\n+++\n\nScope\n-----\n<!-- c -->\n";
    repo.write(WP, written);
    repo.ok("plumb wp open 1");
    assert_eq!(repo.read(WP), written.replace("'planned'", "\"open\""));
}

#[test]
fn a_malformed_record_is_a_finding_at_its_line_and_hides_no_other() {
    let repo = Repo::new();
    repo.write(WP, "+++\ntitle = 'A'\nstatus = 'finished'\n+++\n");
    repo.write("work_packages/wp-002.md", b"\xff\xfe\x00no front matter");
    repo.write("work_packages/wp-003.md", "+++\ntitle = 'C'\nstatus = 'planned'\ndependencies = [77]\n+++\n");
    repo.write("work_packages/wp-004.md", format!("+++\nformat = 1\ntags = {}\n+++\n", "[".repeat(100_000)));
    repo.write("work_packages/wp-005.md", "+++\nformat = 2\ntitle = 'E'\nstatus = 'open'\n+++\n");
    repo.write("goldens/fit.json", format!("{{\n\"bands\": {}", "[".repeat(100_000)));
    repo.append("ledgers/DECISIONS.md", "| first | | Use tabs | Taste | |\n");
    repo.append("ledgers/seals.toml", "[[seal]\n");
    let mut gate = repo.red("malformed");
    for place in ["wp-001.md:3", "wp-002.md:1", "wp-003.md:4", "wp-004.md:3", "wp-005.md:2", "fit.json:2"] {
        gate = gate.says(&format!("{place}\n"));
    }
    gate.says("DECISIONS.md:9\n").says("seals.toml:3\n").says("reads format 1, not 2");
    repo.ok("plumb wp list").says("WP-003").says("warning[malformed]");
    repo.refused("plumb wp open 1", "malformed");
    repo.ok("plumb wp new Next").says("WP-006");
}
