//! Extending a run, its best threshold, and comparing runs.

use crate::sandbox::Sandbox;
use plumbline_trainer::Model;
use serde_json::{Value, json};

/// Enough training for some detections to be right.
const LEARNS: &str = "--epochs 12 --data.mosaic 0";

#[test]
fn a_finished_run_is_extended_and_keeps_its_past_and_its_best() {
    let sandbox = Sandbox::new();
    let before = sandbox.fit("run", "--epochs 2");
    let past = sandbox.text("run/metrics.jsonl");
    sandbox.refuse("fit --resume run --epochs 1", "cannot-resume", &["`trainer.epochs` was 2, not 1"]);
    sandbox.succeed("fit --resume run --epochs 4");

    let (after, all) = (sandbox.json("run/summary.json"), sandbox.text("run/metrics.jsonl"));
    assert!(all.starts_with(&past) && all.lines().count() == 4, "{all}");
    assert!(after["best_metrics"]["map50_95"].as_f64() >= before["best_metrics"]["map50_95"].as_f64());
    assert_ne!(after["state_sha256"], before["state_sha256"]);
    assert!(sandbox.succeed("fit --resume run").stderr.contains("the run is complete"));
    assert_eq!(sandbox.json("run/summary.json")["state_sha256"], after["state_sha256"]);
}

#[test]
fn a_checkpoint_carries_the_threshold_that_val_finds_and_predict_uses_it() {
    let sandbox = Sandbox::new();
    sandbox.fit("run", LEARNS);
    let report = sandbox.val("--weights run/best.safetensors --data scenes");
    let figure = |name: &str| report["metrics"][name].as_f64().unwrap();
    let threshold = figure("best_threshold");
    assert_eq!(Model::load(sandbox.path("run/best.safetensors")).unwrap().best_threshold(), Some(threshold));
    assert!(
        sandbox.succeed("val --weights run --data scenes").stdout.contains(&format!("predict --conf {threshold},"))
    );

    assert!(sandbox.succeed("val --weights run --data scenes --size 160").stderr.contains("was trained with 64"));

    // The right detections are both the recall's share of the objects, and the precision's share of all detections.
    let objects: f64 =
        report["classes"].as_array().unwrap().iter().map(|class| class["objects"].as_f64().unwrap()).sum();
    let kept = (objects * figure("recall") / figure("precision")).round();
    let said = sandbox.succeed("predict --weights run scenes/val/images --conf best --out found").stdout;
    assert!(said.starts_with(&format!("{kept} detection")), "{kept}: {said}");

    std::fs::rename(sandbox.path("scenes/val"), sandbox.path("scenes/test")).unwrap();
    std::fs::remove_file(sandbox.path("scenes/data.yaml")).ok();
    sandbox.fit("tested", LEARNS);
    sandbox.refuse("predict --weights tested scenes/test/images --conf best --out found", "no-threshold", &[]);
}

#[test]
fn runs_are_compared_on_the_same_images() {
    let sandbox = Sandbox::new();
    sandbox.fit("long<b>", LEARNS);
    sandbox.fit("short", "--epochs 1");
    let said = sandbox.succeed("compare short long<b> short --json").stdout;
    let comparison: Value = serde_json::from_str(&said).unwrap();
    let map50 = |run| sandbox.val(&format!("--weights {run} --data scenes"))["map50"].as_f64().unwrap();
    let (short, long, row) = (map50("short"), map50("long<b>"), &comparison["rows"][0]);
    assert!(long > short);
    assert_eq!((&row["metric"], &row["values"]), (&json!("map50"), &json!([short, long, short])));

    // A run differs from itself in no resample.
    assert_eq!(row["intervals"][1], json!([0.0, 0.0]));
    let [low, high] = [0, 1].map(|end| row["intervals"][0][end].as_f64().unwrap());
    assert!(low < long - short && long - short < high, "{row}");
    assert_eq!(
        comparison["settings"],
        json!([
            ["data.mosaic", ["1.0", "0.0", "1.0"]],
            ["optim.warmup_epochs", ["0.1", "1.2", "0.1"]],
            ["trainer.epochs", ["1", "12", "1"]]
        ])
    );
    let page = sandbox.text("comparison.html");
    assert!(page.contains("long&lt;b&gt;") && !page.contains("long<b>") && page.contains("trainer.epochs"));

    sandbox.refuse("compare short", "compare", &["2 to 7 runs"]);
    sandbox.fit("upright", "--epochs 1 --task detect");
    sandbox.refuse("compare short upright", "compare", &["detect", "obb"]);
}
