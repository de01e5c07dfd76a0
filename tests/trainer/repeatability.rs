//! What may and may not change a run's result.

use crate::sandbox::{FIT, Ran, Sandbox};
use plumbline_vision::dataset::Kind;
use serde_json::Value;
use std::process::{Child, Command, Stdio};

#[test]
fn only_the_seed_changes_the_result() {
    let sandbox = Sandbox::new();
    let digest = |out, flags| sandbox.fit(out, &format!("--epochs 2 --data.mixup 0.5 {flags}"))["state_sha256"].clone();
    let reference = digest("a", "--data.workers 0");
    assert_eq!(digest("b", "--data.workers 3 --data.cache_mib 0"), reference);
    assert_eq!(digest("c", "--data.workers 1 --model.capture network"), reference);
    assert_ne!(digest("d", "--data.workers 0 --seed 1"), reference);
}

/// Mosaic closes, and updates span steps, on both sides of the break.
const LONG: &str = "--epochs 5 --data.close_mosaic 2 --trainer.accumulate 2";

/// Starts a fit in `broken`, and returns once its first checkpoint is there.
fn started(sandbox: &Sandbox, flags: &str) -> Child {
    let mut command = sandbox.command(&format!("{FIT} --out broken {LONG} {flags}"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !sandbox.path("broken/last.safetensors").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    child
}

fn assert_resumes_to_the_unbroken_result(sandbox: &Sandbox, flags: &str) {
    assert!(!sandbox.path("broken/summary.json").exists(), "the fit ended before it was stopped");
    assert!(sandbox.succeed("fit --resume broken --data.workers 2").stderr.contains("resuming after step"));
    let (resumed, unbroken) = (sandbox.json("broken/summary.json"), sandbox.fit("whole", &format!("{LONG} {flags}")));
    for key in ["state_sha256", "metrics", "steps", "best_epoch"] {
        assert_eq!(resumed[key], unbroken[key], "{key}");
    }
    let losses = |run: &str| -> Vec<_> {
        let lines = sandbox.text(format!("{run}/metrics.jsonl"));
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["loss"].clone()).collect()
    };
    assert_eq!(losses("broken").len(), 5);
    assert_eq!(losses("broken"), losses("whole"));
}

#[test]
fn a_killed_run_resumes_to_the_same_bytes() {
    for (kind, flags) in [
        (Kind::Oriented, ""),
        (Kind::Boxes, "--data.balance 0.5"),
        (Kind::Masks, "--data.copy_paste 0.5"),
        (Kind::Keypoints, "--optim.method adamw"),
    ] {
        let sandbox = Sandbox::of(kind);
        let mut child = started(&sandbox, flags);
        child.kill().unwrap();
        child.wait().unwrap();
        assert_resumes_to_the_unbroken_result(&sandbox, flags);
    }
}

#[test]
fn ctrl_c_saves_and_says_how_to_resume() {
    let sandbox = Sandbox::new();
    let child = started(&sandbox, "");
    assert!(Command::new("sh").arg("-c").arg(format!("kill -INT {}", child.id())).status().unwrap().success());
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!(ran.status, Some(130));
    assert!(ran.stderr.contains("`plumb-train fit --resume broken`"), "{}", ran.stderr);
    assert_resumes_to_the_unbroken_result(&sandbox, "");
}

#[test]
fn a_run_killed_before_its_first_checkpoint_starts_again() {
    let sandbox = Sandbox::new();
    let whole = sandbox.fit("whole", "--epochs 1");
    sandbox.write("early/config.toml", sandbox.text("whole/config.toml"));
    sandbox.write("early/last.safetensors.partial", "cut short");
    sandbox.succeed("fit --resume early");
    assert_eq!(sandbox.json("early/summary.json")["state_sha256"], whole["state_sha256"]);
}

#[test]
fn resuming_follows_moved_data_and_refuses_another_experiment() {
    let sandbox = Sandbox::new();
    let digest = sandbox.fit("run", "--epochs 1")["state_sha256"].clone();
    sandbox.refuse("fit --resume run --optim.lr 0.5", "cannot-resume", &["`optim.lr` was 0.01, not 0.5"]);

    std::fs::rename(sandbox.path("scenes"), sandbox.path("moved")).unwrap();
    sandbox.succeed("fit --resume run --data moved");
    assert_eq!(sandbox.json("run/summary.json")["state_sha256"], digest);

    sandbox.write(sandbox.first_in("moved/train/labelTxt"), "");
    sandbox.refuse("fit --resume run", "cannot-resume", &["the labels of this image have changed", "train_000000.png"]);
}

#[test]
fn where_the_sources_live_changes_nothing() {
    let sandbox = Sandbox::new();
    let digest = |out: &str, flags: &str| sandbox.fit(out, &format!("--epochs 1 {flags}"))["state_sha256"].clone();
    let resident = digest("resident", "");
    assert_eq!(digest("on-disk", "--data.cache_mib 0"), resident);
    assert_ne!(digest("plain", "--model.kernels plain"), resident);
}

#[test]
fn the_first_lines_say_what_the_cpu_has_proved_and_the_run_records_it() {
    let sandbox = Sandbox::new();
    let fit = |flags: &str| {
        let mut command = sandbox.command(&format!("{FIT} --epochs 1 {flags}"));
        Ran::from(command.env("XDG_CACHE_HOME", sandbox.path("cache")).output().unwrap()).stderr
    };
    let said = fit("--out checked");
    assert!(said.contains("proved   on this CPU: the kernels render+norm+loss+update match"), "{said}");
    assert!(sandbox.text("checked/config.toml").contains("kernels = \"fused\""));

    // As if the loss kernel had failed.
    let verdicts = sandbox.files("cache/plumbline/checks");
    let (name, json) = verdicts.iter().find(|(_, json)| String::from_utf8_lossy(json).contains("\"loss\"")).unwrap();
    let file = format!("cache/plumbline/checks/{name}");
    sandbox.write(&file, String::from_utf8_lossy(json).replace("\"passed\"", "{\"wrong\": \"planted\"}"));
    let said = fit("--out partly");
    assert!(
        said.contains("warning[kernels]: the loss kernel failed") && said.contains("failed, and off: loss"),
        "{said}"
    );
    assert!(sandbox.text("partly/config.toml").contains("kernels = \"render+norm+update\""));
    fit("--out named --model.kernels render+norm+update");
    let digest = |run: &str| sandbox.json(&format!("{run}/summary.json"))["state_sha256"].clone();
    assert!(digest("partly") == digest("named") && digest("partly") != digest("checked"));

    // A damaged verdict is made again, and the resumed run still keeps the kernels that it began with.
    sandbox.write(&file, "{");
    assert!(fit("--out again").contains("kernels render+norm+loss+update\n"));
    assert!(sandbox.succeed("fit --resume partly").stderr.contains("kernels render+norm+update\n"));
}
