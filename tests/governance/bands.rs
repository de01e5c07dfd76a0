//! Goldens over several seeds.

use crate::fixtures::{ENTRY, KEYPOINTS, ORIENTED, SEALS};
use crate::repo::Repo;
use serde_json::json;

const ADD: &str = "plumb golden add fit --producer 'sh seeded.sh scores'";
const SEALED: &str = "goldens/gpu/fit.json";
const GATE: &str = "plumb gate --tier gpu";
const STEADY: [f64; 3] = [0.59, 0.6, 0.61];

/// `gpu/fit` is a band of three seeds around 0.6, for the device that `~/device` names.
fn banded() -> Repo {
    let repo = Repo::new().with_principal();
    repo.scores("scores", &STEADY);
    repo.write("../device", "H100");
    repo.ok(&format!("{ADD} --tier gpu --seeds 3 --floor score=0.3 --timeout 2 --probe 'device=cat ~/device'"));
    repo.commit();
    repo.seeds_run();
    repo
}

fn resolve(repo: &Repo, option: u32) {
    repo.ok(&format!("plumb escalation resolve 1 --option {option} --by lead --key ~/lead"));
}

#[test]
fn a_golden_of_one_seed_goes_red_on_noise_and_as_a_band_passes_nine_runs_and_fails_a_true_drop() {
    let repo = Repo::new().with_principal();
    repo.scores("scores", &KEYPOINTS[0]);
    repo.ok(&format!("{ADD} --tier gpu --tolerance score=0.05 --floor score=0.3 && plumb golden freeze 0.7"));
    repo.commit();

    // The last commit's three runs, and the second's for the seeds that were never run there.
    repo.scores("scores", &[KEYPOINTS[2], KEYPOINTS[1]].concat());
    let red = repo.refused(GATE, "sealed-moved").says("score: 0.5696 -> 0.4919, tolerance 0.05");
    repo.ok(&red.printed("plumb escalation open")).says("4. Reseal as a band of 5 seeds.");
    repo.ok("plumb escalation show 1").says("the sealed 0.5696 lies inside, so noise can explain the move");
    repo.ok(&red.printed("plumb escalation open")).says("E-001 asks this already");
    resolve(&repo, 4);
    repo.ok("plumb status").says("waits for `reseal`");
    repo.ok("plumb reseal --escalation 1");
    repo.refused("plumb reseal --escalation 1", "reseal-refused").says("spent");
    repo.commit();
    repo.green_in_a_fresh_clone();
    for path in [SEALED, "goldens/frozen/0.7/gpu/fit.json"] {
        let golden = repo.read_json(path);
        assert_eq!(golden["bands"][0]["values"]["score"], json!([0.4919, 0.5668, 0.5715, 0.5486, 0.7259]));
        assert_eq!([&golden["values"], &golden["floors"]], [&json!({}), &json!({ "score": 0.3 })]);
    }

    repo.seeds_run();
    for score in KEYPOINTS.as_flattened() {
        repo.scores("scores", &[score]);
        repo.ok(GATE);
        assert_eq!(repo.seeds_run(), "0");
    }
    repo.scores("scores", &[0.25]);
    repo.refused(GATE, "sealed-moved").says("-> 0.25 (mean of seeds 5, 6, 7, 8, 9)");
}

#[test]
fn the_floor_raises_the_lower_edge_and_the_maximum_caps_the_upper() {
    let repo = Repo::new();
    repo.scores("scores", ORIENTED.as_flattened());
    repo.ok(&format!("{ADD} --seeds 9 --floor score=0.9 --max score=1")).says("passes from 0.900821 to 1");
    repo.scores("scores", &ORIENTED[2]);
    repo.ok("plumb golden update fit --reason 'Three seeds' --seeds 3").says("passes from 0.9 to 1");
    let reading = repo.json("plumb golden check")["goldens"][0]["metrics"][0].take();
    assert_eq!([&reading["value"], &reading["lower"], &reading["upper"]], [0.9379, 0.9, 1.0]);
}

#[test]
fn an_alarm_stands_only_if_the_mean_of_fresh_seeds_confirms_it() {
    let repo = banded();
    repo.scores("scores", &[0.2, 0.0, 0.0, 0.28, 0.76, 0.76]);
    repo.ok(GATE).says("note[band-alarm]").says("after an alarm that was not confirmed");
    assert_eq!(repo.seeds_run(), "0 3 4 5");
    // One run may be 0.0497 off, but the mean of three only 0.0351.
    repo.scores("scores", &[0.56]);
    repo.ok(GATE);
    repo.scores("scores", &[0.5, 0.0, 0.0, 0.56, 0.56, 0.56]);
    repo.refused(GATE, "sealed-moved").says("band from 0.564869 to 0.635131");
}

#[test]
fn a_seed_that_crashes_hangs_or_gives_nan_is_named_and_never_left_out() {
    let repo = banded();
    for (fault, code) in [("crash", "producer-failed"), ("hang", "producer-failed"), ("NaN", "metric-missing")] {
        repo.scores("scores", &["0.2", "0.6", "0.6", "0.6", fault, "0.6"]);
        repo.refused(GATE, code).says("with seed 4");
        repo.refused(&format!("{ADD} --seeds --timeout 2"), code).says("with seed 4");
        assert!(!repo.path("goldens/fit.json").exists());
    }
    repo.scores("scores", &["NaN"]);
    repo.seeds_run();
    repo.refused(GATE, "metric-missing").says("with seed 0");
    assert_eq!(repo.seeds_run(), "0");
}

#[test]
fn too_few_seeds_no_spread_and_a_mean_under_the_floor_are_refused() {
    let repo = Repo::new();
    repo.scores("scores", &[0.5]);
    repo.run(&format!("{ADD} --seeds 2")).exits(2).says("at least 3 seeds");
    repo.refused(&format!("{ADD} --seeds 3"), "band-refused").says("no spread").says("PLUMB_SEED");
    repo.scores("scores", &STEADY);
    repo.refused(&format!("{ADD} --seeds 3 --floor score=0.605"), "band-refused").says("0.6 is under its floor");
    // The floor is on the mean, and one seed may lie under it.
    repo.ok(&format!("{ADD} --seeds 3 --floor score=0.595 && plumb gate"));
}

#[test]
fn metrics_that_do_not_vary_or_have_a_tolerance_keep_single_values() {
    let repo = Repo::new();
    repo.write("fit.sh", r#"echo "{\"score\": 0.5$PLUMB_SEED, \"objects\": 412, \"seconds\": 1$PLUMB_SEED}""#);
    repo.ok("plumb golden add fit --producer 'sh fit.sh' --seeds --tolerance seconds=2").says("held exactly: objects");
    assert_eq!(repo.read_json("goldens/fit.json")["values"], json!({ "objects": 412.0, "seconds": 10.0 }));
    repo.edit("fit.sh", "412", "411");
    repo.red("golden-moved").says("objects: 412 -> 411, exact").never_says("confirming");
    repo.ok("plumb golden update fit --reason 'Steady enough' --tolerance objects=1 --drop seconds && plumb gate");
}

#[test]
fn another_environment_has_no_band_until_it_gets_its_first() {
    let repo = banded();
    repo.ok("plumb golden freeze 0.7");
    repo.commit();
    repo.refused("plumb golden band fit", "band-refused").says("has a band here already");
    repo.write("../device", "A100");
    repo.scores("scores", &[0.79, 0.8, 0.81]);
    let gate = repo.refused(GATE, "band-missing").says("no band here").says("device A100");
    assert_eq!((&*repo.outcome(GATE, "golden gpu/fit"), &*repo.seeds_run()), ("skipped", ""));

    repo.ok(&gate.printed("plumb golden band gpu/fit"));
    repo.ok(GATE);
    repo.commit();
    repo.green_in_a_fresh_clone();
    repo.write("../device", "H100");
    repo.refused(GATE, "sealed-moved");
}

#[test]
fn the_seal_of_a_new_band_can_carry_no_other_change() {
    let repo = banded();
    repo.write("../device", "A100");
    let reseal_by_hand = |edits: &[(&str, &str)]| {
        repo.ok("plumb golden band fit");
        let digest = || repo.ok(&format!("sha256sum {SEALED} | cut -c-64")).stdout.trim().to_owned();
        let honest = digest();
        edits.iter().for_each(|(old, new)| repo.edit(SEALED, old, new));
        repo.edit(SEALS, &honest, &digest());
        repo.red_at_every_stage("seal-unapproved");
    };
    reseal_by_hand(&[("0.3", "0.1")]);
    reseal_by_hand(&[("0.59", "0.09")]);
    reseal_by_hand(&[("H100", "retired"), ("A100", "H100")]);
}

#[test]
fn a_band_that_has_moved_is_resealed_from_the_runs_that_the_gate_made_and_only_as_approved() {
    let repo = banded();
    repo.scores("scores", &[0.79, 0.8, 0.81]);
    repo.ok(&repo.refused(GATE, "sealed-moved").printed("plumb escalation open")).never_says("4. Reseal");
    assert_eq!(repo.seeds_run(), "0 3 4 5");
    resolve(&repo, 1);
    repo.scores("scores", &[0.79, 0.801, 0.81]);
    repo.refused("plumb reseal --escalation 1", "reseal-refused").says("score with seed 4: 0.8 -> 0.801");
    repo.scores("scores", &[0.79, 0.8, 0.81]);
    repo.refused("echo A100 > ~/device && plumb reseal --escalation 1", "reseal-refused").says("device A100");
    repo.ok(&format!("echo H100 > ~/device && plumb reseal --escalation 1 && {GATE}"));
    assert_eq!(repo.read_json(SEALED)["bands"][0]["seeds"], json!([0, 3, 4]));

    // A reseal and a first band may land together.
    repo.ok("echo A100 > ~/device && plumb golden band fit");
    repo.commit();
    repo.green_in_a_fresh_clone();
}

#[test]
fn a_band_is_checked_on_a_box_without_git_and_resealed_from_its_receipt() {
    let repo = banded();
    repo.scores("scores", &[0.79, 0.8, 0.81]);
    repo.ok("plumb receipt manifest && cp -r . ~/box && rm -rf ~/box/.git");
    repo.refused(&format!("cd ~/box && {GATE}"), "sealed-moved");
    repo.ok("rm ~/device ~/runs");
    repo.ok(&repo.refused("plumb receipt import ~/box/plumb-receipt.json", "sealed-moved").printed("plumb escalation"));
    resolve(&repo, 1);
    repo.ok("plumb reseal --escalation 1 --from-receipt");
    assert_eq!(repo.read_json(SEALED)["bands"][0]["values"]["score"], json!([0.79, 0.79, 0.8]));
    assert_eq!(repo.seeds_run(), "");
}

#[test]
fn a_band_is_offered_only_where_the_seed_matters_and_is_covered_by_the_signature() {
    let repo = Repo::new().with_principal();
    repo.scores("scores", &[0.5]);
    repo.ok(&format!("{ADD} --tier gpu --tolerance score=0.01"));
    repo.commit();
    let open = |scores: &[f64], flags: &str| {
        repo.discard();
        repo.scores("scores", scores);
        repo.seeds_run();
        repo.ok(&format!("plumb escalation open --trigger 4 --tier gpu {flags}"))
    };
    open(&[0.6], "").never_says("4. Reseal");
    assert!(repo.read(ENTRY).contains("no band is offered: another seed gives the same result"));
    assert_eq!(repo.seeds_run(), "0 1");
    open(&STEADY, "--no-band").never_says("4. Reseal");
    assert_eq!(repo.seeds_run(), "0");
    open(&STEADY, "--seeds 3").says("4. Reseal as a band of 3 seeds.");
    assert!(repo.read(ENTRY).contains("the sealed 0.5 lies outside"));
    resolve(&repo, 4);
    repo.edit(ENTRY, "[0.59, 0.6, 0.61]", "[0.09, 0.6, 0.91]");
    repo.refused("plumb reseal --escalation 1", "reseal-refused").says("does not hold");
}

#[test]
fn a_live_band_moves_only_with_a_reason_and_a_senseless_one_is_refused_at_its_line() {
    let (repo, path) = (Repo::new(), "goldens/fit.json");
    repo.scores("scores", &STEADY);
    repo.ok(&format!("{ADD} --seeds 3"));
    repo.commit();
    repo.edit(path, "0.59", "0.5");
    repo.red("golden-unexplained");
    for (old, new, cause) in
        [("0.59,", "", "3 seeds, but 2 values"), (" 2\n", " 1\n", "a seed twice"), ("0.59", "1e308", "infinitely")]
    {
        repo.discard();
        repo.edit(path, old, new);
        repo.red("golden-invalid").says(cause).says(&repo.place_of(path, "\"bands\""));
    }
    repo.discard();
    repo.ok("plumb golden update --reason 'Nothing moved'").says("Updated nothing");
    repo.scores("scores", &[0.79, 0.8, 0.81]);
    repo.ok("plumb golden update --reason 'Longer training' && plumb gate").says("mean 0.8 of 3 seeds");
}
