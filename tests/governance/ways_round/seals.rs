//! Changing a sealed golden without a resolution.

use crate::fixtures::{FROZEN, LIVE, SEALS};
use crate::repo::Repo;
use sha2::{Digest, Sha256};

fn digest(repo: &Repo, path: &str) -> String {
    hex::encode(Sha256::digest(repo.read(path)))
}

#[test]
fn a_sealed_file_cannot_be_edited_deleted_or_renamed() {
    let repo = Repo::frozen();
    for (old, new) in [("0.5", "0.505"), ("0.01", "0.5"), ("cat fit.json", "cat  fit.json")] {
        repo.edit(FROZEN, old, new);
        repo.red_at_every_stage("seal-broken");
    }
    for command in [
        format!("rm {FROZEN}"),
        format!("mv {FROZEN} goldens/frozen/0.7/other.json"),
        "mv goldens/frozen/0.7 goldens/frozen/0.8".into(),
    ] {
        repo.ok(&command);
        repo.red_at_every_stage("seal-broken");
    }
    repo.refused("plumb golden update frozen/0.7/fit --reason 'It moved.'", "golden-refused");

    repo.ok("plumb escalation open --trigger 4 --golden fit --tolerance score=0.5 --producer 'cat  fit.json'");
    repo.grant(1);
    repo.ok("plumb reseal --escalation 1");
    let golden = repo.read_json(FROZEN);
    assert!(golden["tolerances"]["score"] == 0.5 && golden["producer"] == "cat  fit.json");
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn an_accelerator_golden_is_sealed_even_where_it_does_not_run() {
    let repo = Repo::new();
    repo.ok("plumb golden add fit --tier gpu --producer 'exit 77' --no-measure --floor score=0.9");
    repo.commit();
    repo.green();
    repo.edit("goldens/gpu/fit.json", "0.9", "0.1");
    repo.red_at_every_stage("seal-broken");

    repo.ok("cp goldens/gpu/fit.json goldens/gpu/other.json");
    repo.ok(&repo.red("seal-missing").printed("plumb golden seal"));
    repo.green();
    repo.refused("plumb golden seal gpu/other", "golden-refused");
}

#[test]
fn fixing_up_the_seal_ledger_by_hand_does_not_help() {
    let repo = Repo::frozen();
    let sealed = digest(&repo, FROZEN);
    let widen = || {
        repo.edit(FROZEN, "0.01", "0.5");
        digest(&repo, FROZEN)
    };
    let seal = |fields: String| format!("\n[[seal]]\ngolden = \"frozen/0.7/fit\"\ndate = \"2026-01-31\"\n{fields}");

    repo.edit(SEALS, &sealed, &widen());
    repo.red_at_every_stage("ledger-rewritten");
    repo.append(SEALS, &seal(format!("to = \"{}\"\n", widen())));
    repo.red_at_every_stage("seal-unapproved");
    let approved = "escalation = \"E-001\"\napprover = \"lead\"\nsigned = true\n";
    repo.append(SEALS, &seal(format!("from = \"{sealed}\"\nto = \"{}\"\n{approved}", widen())));
    repo.red_at_every_stage("seal-unapproved");
    repo.ok(&format!("rm -r goldens/frozen && echo 'format = 1' > {SEALS}"));
    repo.red_at_every_stage("ledger-rewritten");
    repo.green();
}

#[test]
fn a_broken_seal_stays_on_record_after_a_later_commit_mends_it() {
    let repo = Repo::frozen();
    repo.edit(FROZEN, "0.01", "0.5");
    repo.commit();
    repo.edit(FROZEN, "\"score\": 0.5\n  },\n  \"freezable", "\"score\": 0.01\n  },\n  \"freezable");
    repo.commit();
    repo.ok(&repo.red("seal-broken").printed("plumb escalation open --trigger other"));
    repo.grant(1);
    repo.green();
}

#[test]
fn a_frozen_release_takes_no_more_files_and_is_not_frozen_again() {
    let repo = Repo::frozen();
    let added = "goldens/frozen/0.7/more.json";
    repo.ok(&format!("cp {LIVE} {added}"));
    repo.red_at_every_stage("release-frozen");
    repo.ok(&format!("cp {LIVE} {added}"));
    let digest = digest(&repo, added);
    repo.append(SEALS, &format!("\n[[seal]]\ngolden = \"frozen/0.7/more\"\ndate = 2026-01-31\nto = \"{digest}\"\n"));
    repo.red_at_every_stage("release-frozen");

    repo.refused("plumb golden freeze 0.7", "release-frozen");
    repo.refused("plumb golden freeze v0.7", "release-frozen");
    repo.refused("rm -r goldens/frozen && plumb golden freeze 0.7", "release-frozen");
    repo.discard();

    repo.ok("plumb golden add more --producer 'cat fit.json'");
    repo.ok("plumb golden add outside --producer 'cat fit.json' --no-freeze && plumb golden freeze 0.8");
    assert_eq!(repo.ok("ls goldens/frozen/0.8").stdout, "fit.json\nmore.json\n");
    repo.commit();
    repo.green();
}

#[test]
fn a_live_golden_moves_with_a_reason_and_its_frozen_copy_does_not() {
    let repo = Repo::frozen();
    repo.score(0.6);
    repo.edit(LIVE, "0.5", "0.6");
    repo.red("golden-unexplained");
    repo.ok(&format!("git checkout -q {LIVE} && plumb golden update --reason 'A better anchor.'"));
    assert_eq!(repo.read_json(LIVE)["values"]["score"], 0.6);
    repo.red("sealed-moved").never_says("error[golden-");
}
