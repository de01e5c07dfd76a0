//! Measures this repository's goldens on generated scenes, and prints them as one JSON object.
//!
//! `measure_goldens NAME`: each task and `tensors` train on the CPU, `nodes` needs the null GPU, and
//! `replay` needs a real one.

use plumbline_trainer::{Config, Event, Fit, Summary};
use plumbline_vision::dataset::Kind;
use safetensors::SafeTensors;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

/// The status with which a producer tells the gate that it cannot run here.
const SKIPPED: u8 = 77;
const TASKS: [(&str, Kind); 4] =
    [("detect", Kind::Boxes), ("obb", Kind::Oriented), ("segment", Kind::Masks), ("pose", Kind::Keypoints)];

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    plumbline_vision::scenes::write(&scratch.path().join("scenes"), 0, 128, 14, 2)
        .map_err(|cause| cause.to_string())?;
    let values = match std::env::args().nth(1).as_deref() {
        Some(task @ ("detect" | "obb")) => first_epoch(scratch.path(), task)?,
        Some("segment") => first_epoch_on(Kind::Masks, scratch.path(), "segment")?,
        Some("pose") => first_epoch_on(Kind::Keypoints, scratch.path(), "pose")?,
        Some("tensors") => tensors(scratch.path())?,
        Some("nodes") => nodes(scratch.path())?,
        Some("replay") if !tch::Cuda::is_available() => return Ok(SKIPPED.into()),
        Some("replay") => replay(scratch.path())?,
        _ => return Err("name one of detect, obb, segment, pose, tensors, nodes and replay".into()),
    };
    println!("{values}");
    Ok(ExitCode::SUCCESS)
}

fn fit<'a>(scratch: &Path, name: &str, settings: &[(&str, &str)]) -> Result<Fit<'a>, Box<dyn Error>> {
    let (mut config, scenes) = (Config::default(), scratch.join("scenes"));
    for (key, value) in [("data", &*scenes.to_string_lossy()), ("size", "128"), ("batch", "4")].iter().chain(settings) {
        config.set(key, value)?;
    }
    Ok(Fit::new(config, scratch.join(name)))
}

/// The mean losses of four small updates. They follow the initial weights, the augmentation, the assignment and the
/// losses, and are too few for a processor's rounding to grow.
fn first_epoch(scratch: &Path, task: &str) -> Result<Value, Box<dyn Error>> {
    let mut losses = Value::Null;
    let settings =
        [("task", task), ("device", "cpu"), ("epochs", "1"), ("optim.lr", "0.0001"), ("trainer.threads", "1")];
    let keep = |event: Event<'_>| {
        if let Event::Validated(epoch) = event {
            losses = json!(epoch.loss);
        }
    };
    fit(scratch, task, &settings)?.on_event(keep).run()?;
    Ok(losses)
}

/// The same on scenes that are labelled with masks or keypoints.
fn first_epoch_on(kind: Kind, scratch: &Path, task: &str) -> Result<Value, Box<dyn Error>> {
    let folder = scratch.join(task);
    plumbline_vision::scenes::write_as(&folder.join("scenes"), kind, 0, 128, 14, 2)
        .map_err(|cause| cause.to_string())?;
    first_epoch(&folder, task)
}

/// For each task, with the published heads and with ours: the numbers in a checkpoint, and a digest of its tensors' names
/// and shapes. While these stand, stored checkpoints fit the network. No arithmetic enters them.
fn tensors(scratch: &Path) -> Result<Value, Box<dyn Error>> {
    let mut values = json!({});
    for (task, kind) in TASKS {
        let folder = scratch.join(task);
        plumbline_vision::scenes::write_as(&folder.join("scenes"), kind, 0, 64, 2, 1)
            .map_err(|cause| cause.to_string())?;
        for (heads, ours) in [("published", "false"), ("shared", "true")] {
            let own = ["model.continuous_angle", "model.shared_stems", "model.visibility"].map(|key| (key, ours));
            let brief = [("task", task), ("device", "cpu"), ("epochs", "1"), ("size", "64"), ("trainer.threads", "1")];
            fit(&folder, heads, &[&own[..], &brief].concat())?.run()?;
            let bytes = std::fs::read(folder.join(heads).join("best.safetensors"))?;
            let stored = SafeTensors::deserialize(&bytes)?;
            let shapes: BTreeMap<_, _> = stored.iter().map(|(name, tensor)| (name, tensor.shape().to_vec())).collect();
            let numbers: usize = shapes.values().map(|shape| shape.iter().product::<usize>()).sum();
            values[format!("{task}_{heads}_numbers")] = numbers.into();
            values[format!("{task}_{heads}_crc32c")] = crc32c::crc32c(json!(shapes).to_string().as_bytes()).into();
        }
    }
    Ok(values)
}

/// For each task, the nodes of a step's graph under the null GPU: scale n, 1024 px, batch 16, with our kernels.
fn nodes(scratch: &Path) -> Result<Value, Box<dyn Error>> {
    let report = std::env::var("NULL_GPU_REPORT").map_err(|_| "run `sh goldens/measure.sh nodes`")?;
    let mut values = json!({});
    for (task, kind) in TASKS {
        let folder = scratch.join(task);
        plumbline_vision::scenes::write_as(&folder.join("scenes"), kind, 0, 128, 16, 1)
            .map_err(|cause| cause.to_string())?;
        std::fs::write(&report, "")?;
        let work = [("task", task), ("device", "cuda"), ("epochs", "1"), ("size", "1024"), ("batch", "16")];
        fit(&folder, "run", &[&work[..], &[("model.kernels", "fused"), ("model.capture", "step")]].concat())?.run()?;
        let lines = std::fs::read_to_string(&report)?;
        let first: Value = serde_json::from_str(lines.lines().next().ok_or("nothing was captured")?)?;
        values[format!("{task}_null_gpu_nodes")] = first["nodes"].as_u64().ok_or_else(|| first.to_string())?.into();
    }
    Ok(values)
}

fn replay(scratch: &Path) -> Result<Value, Box<dyn Error>> {
    let run = |mode| -> Result<Summary, Box<dyn Error>> {
        Ok(fit(scratch, mode, &[("device", "cuda"), ("epochs", "3"), ("model.capture", mode)])?.run()?)
    };
    let (off, network, step) = (run("off")?, run("network")?, run("step")?);
    Ok(json!({
        "modes_agree": off.state_sha256 == network.state_sha256 && off.state_sha256 == step.state_sha256,
        "eager_steps": network.steps.eager + step.steps.eager,
        "skipped_updates": step.steps.skipped,
    }))
}
