//! Sources, assumptions and decisions, and what rests on them.

use crate::fixtures::{DENYLIST, WP};
use crate::repo::Repo;
use serde_json::json;

#[test]
fn a_source_is_allowed_unregistered_or_denied() {
    let repo = Repo::with_policy(DENYLIST);
    repo.ok("plumb source add 'A paper, https://arxiv.org/abs/1234.5678' --second-hand");
    for (source, verdict, status) in [
        ("http://www.arxiv.org/abs/1234.5678/", "allowed", 0),
        ("https://arxiv.org/abs/1234.56789", "unregistered", 1),
        ("git@github.com:Acme/net.git", "denied", 1),
        ("acme_net", "denied", 1),
    ] {
        repo.run(&format!("plumb source check {source}")).exits(status).says(verdict);
    }
    assert!(repo.read("ledgers/PROVENANCE.md").ends_with("| second-hand |\n"));
}

#[test]
fn ids_in_fields_have_to_exist_and_prose_holds_none() {
    let repo = Repo::new();
    repo.refused("plumb assume add Gain --choice 1 --source R1", "unknown-id");
    repo.refused("plumb decide Tabs --reason Taste --supersedes D4", "unknown-id");
    repo.ok("plumb assume add Gain --choice 'As on the A100' --source 'measured on an A100' && plumb wp new A100");
    repo.green();
    repo.edit(WP, "cites = []", "cites = [\"A100\"]");
    repo.red("unknown-id").says(&repo.place_of(WP, "cites"));
}

#[test]
fn a_revision_makes_what_cites_it_suspect_until_it_is_checked_again() {
    let repo = Repo::new();
    repo.score(0.5);
    repo.ok("plumb assume add Gain --choice 1 && plumb golden add fit --producer 'cat fit.json' --cite A1");
    repo.open("1 --cite A1");
    repo.land("1");
    repo.ok("plumb status").never_says("suspect");
    repo.ok("plumb assume revise A1 --choice 2");
    repo.ok("plumb status").says("fit has not been checked since A1.2").says("WP-001 has not been checked");
    repo.green().never_says("fit has not been checked").says("WP-001 has not been checked");
    repo.land("1");
    repo.green().never_says("suspect");
}

#[test]
fn why_follows_a_golden_to_its_sources_and_a_source_to_its_users() {
    let repo = Repo::new();
    repo.score(0.5);
    repo.ok("plumb source add Paper && plumb source add Unrelated && plumb assume add Gain --choice 1 --source R1");
    repo.ok("plumb golden add fit --producer 'cat fit.json' --cite A1 && plumb wp new Fit --test fit");
    let chain = repo.json("plumb why 1");
    let ids: Vec<_> = chain["chain"].as_array().unwrap().iter().map(|link| &link["id"]).collect();
    assert_eq!(ids, ["WP-001", "goldens/fit.json", "A1", "R1"]);
    assert_eq!(repo.json("plumb why r1")["used_by"], json!(["A1"]));
}
