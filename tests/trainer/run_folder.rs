//! What a fit writes, and what it leaves alone.

use crate::sandbox::{FIT, Sandbox, fit_line};
use serde_json::json;

#[test]
fn a_fit_writes_its_files_and_nothing_into_the_data() {
    let sandbox = Sandbox::new();
    let data = sandbox.files("scenes");
    let ran = sandbox.succeed(&format!("{FIT} --epochs 2"));
    assert!(data == sandbox.files("scenes"));
    let names: Vec<_> = sandbox.files("runs/scenes").into_keys().collect();
    assert_eq!(
        names,
        [
            "best.safetensors",
            "config.toml",
            "events.out.tfevents.0.plumbline",
            "last.safetensors",
            "metrics.jsonl",
            "report.html",
            "summary.json"
        ]
    );
    for shown in ["loss", "img/s", "data wait", "left", "mAP50"] {
        assert!(ran.stderr.contains(shown), "{}", ran.stderr);
    }

    let summary = sandbox.json("runs/scenes/summary.json");
    assert_eq!(summary["steps"], json!({"replayed": 0, "eager": 6, "skipped": 0}));
    assert_eq!(summary["state_sha256"].as_str().unwrap().len(), 64);
    let [step_ms, images_per_s] = ["step_ms", "images_per_s"].map(|key| summary[key].as_f64().unwrap());
    assert!((3.0 * step_ms / 1000.0 * images_per_s - 10.0).abs() < 1e-6, "three steps hold ten images");
    assert!(summary["metrics"]["map50_95"].is_number() && summary["fit_s"].is_number());
    assert_eq!(sandbox.text("runs/scenes/metrics.jsonl").lines().count(), 2);
}

#[test]
fn a_run_is_replaced_only_on_request() {
    let sandbox = Sandbox::new();
    let first = sandbox.fit("runs/scenes", "--epochs 1");
    sandbox.write("runs/scenes/notes.txt", "mine");
    let before = sandbox.files("runs/scenes");
    sandbox.refuse(&format!("{FIT} --out runs/scenes"), "run-exists", &["--resume", "--overwrite"]);
    // Nor by a fit that fails its checks, nor by one that was given no folder.
    sandbox.refuse("fit --data nowhere --out runs/scenes --overwrite", "path-missing", &[]);
    sandbox.succeed(&format!("{FIT} --epochs 1"));
    assert!(before == sandbox.files("runs/scenes"));
    assert_eq!(sandbox.json("runs/scenes-2/summary.json")["state_sha256"], first["state_sha256"]);

    let second = sandbox.fit("runs/scenes", "--epochs 1 --seed 1 --overwrite");
    assert_ne!(second["state_sha256"], first["state_sha256"]);
    assert_eq!(sandbox.text("runs/scenes/notes.txt"), "mine");
}

#[test]
fn flags_win_over_the_file_and_the_stored_settings_repeat_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.toml", "[trainer]\nepochs = 9\n[optim]\nlr = 0.003\n");
    let first = sandbox.fit("a", "--config mine.toml --epochs 1 --task detect --data.train_limit 5");
    assert_eq!(first["steps"]["eager"], 2);
    let stored = sandbox.text("a/config.toml");
    for line in ["epochs = 1", "lr = 0.003", "task = \"detect\"", "close_mosaic = 0"] {
        assert!(stored.lines().any(|stored| stored == line), "{stored}");
    }
    sandbox.succeed("fit --config a/config.toml --out b");
    assert_eq!(sandbox.json("b/summary.json")["state_sha256"], first["state_sha256"]);
}

#[test]
fn doctor_is_content_without_a_gpu() {
    let report = Sandbox::new().succeed("doctor").stdout;
    assert!(report.contains("trains in fp32") && report.contains("training will use the CPU"), "{report}");
}

#[test]
fn bench_times_every_part_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let before = sandbox.files("");
    let line = "bench --data scenes --size 64 --batch 4 --epochs 1 --repeats 1 --data.cache_mib 0 --json";
    let report: serde_json::Value = serde_json::from_str(&sandbox.succeed(line).stdout).unwrap();
    assert_eq!(report["parts"]["images"], serde_json::json!([0, 0, 10]));
    let times = report["parts"].as_object().unwrap().iter().filter(|(key, _)| key.ends_with("_ms"));
    assert_eq!(times.filter(|(_, time)| time.as_f64().unwrap() > 0.0).count(), 11);
    assert!(report["fit"]["epochs"] == 1 && sandbox.files("") == before);
}

#[test]
fn train_takes_the_flags_of_fit() {
    let sandbox = Sandbox::new();
    sandbox.succeed(&fit_line("--epochs 1 --optim.lr 0.003 --out run").replacen("fit", "train", 1));
    assert!(sandbox.text("run/config.toml").contains("\nlr = 0.003"));
}
