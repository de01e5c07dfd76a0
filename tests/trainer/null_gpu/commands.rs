//! Every command, task and mode runs to its end.

use super::{FIT, Machine, TASKS, TUNED};
use plumbline_vision::dataset::Kind;
use serde_json::json;
use std::fs;

/// Each kernel choice in each capture mode, and then the commands that use the run.
fn run_everything((task, kind): (&str, Kind)) {
    let machine = Machine::new(kind);
    for (kernels, capture) in
        ["plain", "fused"].into_iter().flat_map(|kernels| ["off", "network", "step"].map(|mode| (kernels, mode)))
    {
        let fit = |out: &str| {
            let observed =
                machine.succeed(&format!("{FIT} --model.kernels {kernels} --model.capture {capture} --out {out}"));
            observed.assert_says(&[&format!("network  {task}"), "cuda:0 (null GPU), bf16"]);
            let steps = &machine.summary(out)["steps"];
            assert_eq!([&steps["replayed"], &steps["eager"]], if capture == "off" { [0, 6] } else { [6, 0] }, "{out}");
            Vec::from_iter(observed.all("graph").into_iter().map(|graph| graph["by_name"].clone()))
        };
        let _ = fs::remove_dir_all(machine.sandbox.path("cache"));
        let cold = fit(&format!("cold-{kernels}-{capture}"));
        assert_eq!(cold.is_empty(), capture == "off");
        // Neither we nor libtorch compile anything for the plain path, so its cache is never warm.
        assert_eq!(machine.sandbox.path("cache").exists(), kernels == "fused");
        if kernels == "fused" {
            assert_eq!(fit(&format!("warm-{capture}")), cold);
        }
    }
    // The second time with the norm kernel, which its check turns off the first time.
    let weights = "--weights warm-step/last.safetensors --batch 1";
    for line in [format!("val {weights} --data scenes"), format!("predict {weights} scenes/val/images --out found")] {
        machine.succeed(&line).assert_says(&["warning[kernels]: the norm kernel failed its check"]);
    }
    machine.forge_passes();
    let predicted = machine.succeed(&format!("predict {weights} scenes/val/images --out found --conf 0"));
    assert!(!predicted.says("warning[kernels]"));
    assert!(predicted.all("graph")[0]["by_name"]["norm_apply"].as_u64() > Some(0));
}

#[test]
fn each_family_of_backbones_is_replayed_whole() {
    for (name, (_, kind)) in ["mobilenetv4_conv_small", "resnet18", "efficientnet_b0"].into_iter().zip(&TASKS[1..]) {
        let machine = Machine::new(*kind);
        machine.succeed(&format!("{FIT} {TUNED} --model.architecture {name} --model.input_norm imagenet --out run"));
        assert_eq!(machine.summary("run")["steps"]["replayed"], 6, "{name}");
    }
}

#[test]
fn detect_runs_in_every_mode() {
    run_everything(TASKS[0]);
}

#[test]
fn obb_runs_in_every_mode() {
    run_everything(TASKS[1]);
}

#[test]
fn segment_runs_in_every_mode() {
    run_everything(TASKS[2]);
}

#[test]
fn pose_runs_in_every_mode() {
    run_everything(TASKS[3]);
}

#[test]
fn the_other_settings_of_the_step_are_fit_to_capture() {
    let mut machine = Machine::new(Kind::Masks);
    let variants = [
        "--trainer.accumulate 2 --optim.method adamw --model.freeze backbone --data.copy_paste 0.5",
        "--trainer.deterministic false --optim.method sgd --model.shared_stems false --data.device_cache_mib 0",
    ];
    for (index, flags) in variants.into_iter().enumerate() {
        machine.succeed(&format!("{FIT} {TUNED} {flags} --out run{index}"));
        assert_eq!(machine.summary(&format!("run{index}"))["steps"]["replayed"], 6);
    }
    machine.succeed(&format!("bench --data scenes --size 64 --batch 4 --repeats 1 {TUNED}"));
    // A T4.
    machine.set("CAPABILITY", 75);
    machine.succeed(&format!("{FIT} {TUNED} --out turing")).assert_says(&["(null GPU), fp32"]);
}

#[test]
fn batches_cross_to_the_gpu_beside_the_running_step() {
    let machine = Machine::new(Kind::Oriented);
    let uploads = |epochs: usize| {
        let observed = machine
            .succeed(&format!("{FIT} --model.kernels plain --model.capture step --epochs {epochs} --out run{epochs}"));
        ["blocking_upload_bytes", "overlapped_upload_bytes"].map(|total| observed.total(total))
    };
    let ([blocking_before, overlapped_before], [blocking, overlapped]) = (uploads(1), uploads(2));
    assert_eq!(blocking, blocking_before);
    assert!(overlapped - overlapped_before >= f64::from(14 * 64 * 64 * 3));
}

#[test]
fn doctor_goes_through_all_its_checks() {
    let observed = Machine::new(Kind::Oriented).run("doctor");
    assert_eq!(observed.ran.status, Some(1));
    observed.assert_says(&[
        "null GPU, capability 9.0",
        "loss, pose",
        "replay of the network",
        "error[kernels]",
        "error[capture]",
    ]);
}

#[test]
fn gpu_check_goes_through_all_its_checks() {
    let mut machine = Machine::new(Kind::Oriented);
    machine.set("COUNT", 2);
    machine.sandbox.write("peer.sh", r#"echo '{"step_ms": 1e6, "fit_s": 1e6, "reserved_mib": 1e6}'"#);
    let work = "--train-images 8 --val-images 2 --epochs 2 --batch 2 --size 64";
    let observed =
        machine.run(&format!("gpu-check scenes {work} --speed --out check -- sh peer.sh {{images}} {{batch}}"));
    // Nothing computes, so no kernel agrees with its reference.
    assert_eq!(observed.ran.status, Some(1));
    let checks = &machine.sandbox.json("check/report.json")["checks"];
    let holds = |part: &str| {
        let matching =
            checks.as_array().unwrap().iter().filter(|check| check["check"].as_str().unwrap().contains(part));
        json!(Vec::from_iter(matching.map(|check| &check["holds"])))
    };
    assert_eq!(holds("start-up check"), json!([false, false, false, false, false]), "{}", observed.ran.stderr);
    assert_eq!(holds("kernel render"), json!([false]), "{}", observed.ran.stderr);
    assert_eq!(holds("NCCL on"), json!([true, true]), "{}", observed.ran.stderr);
    assert_eq!(holds("than the peer at the large batch"), json!([true]), "{}", observed.ran.stderr);
    assert!(holds("1,000 objects")[0].is_boolean());
}

#[test]
fn an_unusable_gpu_is_an_error_that_names_the_way_out() {
    for (setting, value, cause) in [("DRIVER", 12040, "supports CUDA 12.4"), ("CAPABILITY", 70, "capability 7.0")] {
        let mut machine = Machine::new(Kind::Oriented);
        machine.set(setting, value);
        machine.succeed(&format!("{FIT} --epochs 1 --device cpu --model.kernels fused --out on-cpu"));
        for line in [&format!("{FIT} --out run"), "val --weights on-cpu/last.safetensors --data scenes", "doctor"] {
            let observed = machine.run(line);
            assert_eq!(observed.ran.status, Some(1), "{line}");
            observed.assert_says(&["error[no-cuda]", cause, "--device cpu"]);
        }
    }
    let mut without_gpu = Machine::new(Kind::Oriented);
    without_gpu.set("COUNT", 0);
    without_gpu.succeed(&format!("{FIT} --epochs 1 --model.kernels fused --out run")).assert_says(&["device   cpu"]);
}
