//! The reproduction's checks that a task can be learnt, on generated scenes. Prints one JSON object.
//!
//! `overfit CHECK DEVICE SEEDS [KEY VALUE]...`
//!
//! A check is a task, which is fitted to 100 scenes and scored on those, or `held-out`, which scores a detector on
//! scenes that it has not seen. Figures are the means over that many seeds, from SEEDS × `PLUMB_SEED` on.

use plumbline_trainer::{Config, Fit};
use plumbline_vision::dataset::{self, Item, Kind};
use plumbline_vision::geometry::{Mask, Rect};
use plumbline_vision::scenes;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, ExitCode};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The status with which a producer tells the gate that it cannot run here.
const SKIPPED: u8 = 77;

/// A constant learning rate and no mosaic.
const OVERFIT: &str = "epochs 100 batch 4 data.mosaic 0 optim.warmup_epochs 0 optim.final_lr 1";
const HELD_OUT: &str = "epochs 6 batch 16 data.close_mosaic 1 data.val_limit 1";
const BOTH: &str = "size 320 optim.lr 0.01 optim.ema_decay 0 trainer.precision fp32";

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (check, device, seeds, settings) = match &arguments[..] {
        // It runs itself for `val` and `predict`, so that a GPU machine needs this one file.
        [command, ..] if command == "val" || command == "predict" => return Ok(plumbline_trainer::main()),
        [check, device, seeds, settings @ ..] => (check, device, seeds.parse::<u32>()?, settings),
        _ => return Err("usage: overfit CHECK DEVICE SEEDS [KEY VALUE]...".into()),
    };
    if device != "cpu" && !tch::Cuda::is_available() {
        return Ok(SKIPPED.into());
    }
    let mut means = BTreeMap::<_, f64>::new();
    let first = seeds * std::env::var("PLUMB_SEED").map_or(Ok(0), |seed| seed.parse())?;
    for seed in first..first + seeds {
        for (name, value) in measure(check, device, seed, settings)? {
            *means.entry(name).or_default() += value / f64::from(seeds);
        }
    }
    println!("{}", json!(means));
    Ok(ExitCode::SUCCESS)
}

fn measure(check: &str, device: &str, seed: u32, settings: &[String]) -> Result<Vec<(&'static str, f64)>> {
    let (kind, task, side, [train, val], recipe) = match check {
        "detect" => (Kind::Boxes, check, 128, [100, 1], OVERFIT),
        "obb" => (Kind::Oriented, check, 128, [100, 1], OVERFIT),
        "segment" => (Kind::Masks, check, 128, [100, 1], OVERFIT),
        "pose" => (Kind::Keypoints, check, 128, [100, 1], OVERFIT),
        "held-out" => (Kind::Boxes, "detect", 320, [1800, 200], HELD_OUT),
        _ => return Err("name one of detect, obb, segment, pose and held-out".into()),
    };
    let scratch = tempfile::tempdir()?;
    let (folder, data) = (scratch.path(), scratch.path().join("scenes"));
    scenes::write_as(&data, kind, 0, side, train, val).map_err(|cause| cause.to_string())?;
    let (mut config, recipe) = (Config::default(), format!("{BOTH} {recipe} task {task} device {device} seed {seed}"));
    let words: Vec<_> = recipe.split(' ').chain(settings.iter().map(String::as_str)).collect();
    words.chunks_exact(2).try_for_each(|pair| config.set(pair[0], pair[1]))?;
    config.set("data", &data.to_string_lossy())?;
    Fit::new(config, folder.join("run")).run()?;

    let score = |flags: &str, metric: &str| -> Result<f64> {
        let report: Value =
            serde_json::from_slice(&trainer(folder, device, &format!("val --data scenes --json {flags}"))?)?;
        Ok(report[metric].as_f64().ok_or("no such metric")?)
    };
    let matched = |most: usize| -> Result<Vec<Option<f64>>> {
        trainer(folder, device, &format!("predict scenes/train --out found --conf 0 --max-detections {most}"))?;
        let found: Value = serde_json::from_slice(&std::fs::read(folder.join("found/predictions.json"))?)?;
        let items = &dataset::read_for(&data, Some(kind)).0.ok_or("the scenes cannot be read")?.splits[0].items;
        Ok(items
            .iter()
            .zip(0..)
            .flat_map(|(item, index)| match_greedily(item, &found["images"][index]["detections"]))
            .collect())
    };
    let mean = |all: Vec<Option<f64>>, value: fn(f64) -> f64| {
        all.iter().flatten().copied().map(value).sum::<f64>() / all.len() as f64
    };
    Ok(match check {
        "detect" => vec![("recall", mean(matched(300)?, |_| 1.0))],
        "obb" => vec![("map50", score("--split train", "map50")?)],
        "segment" => vec![("mask_iou", mean(matched(50)?, |overlap| overlap))],
        "pose" => vec![("oks_ap", score("--split train", "pose_map50_95")?)],
        _ => vec![
            ("ap", score("", "map50_95")?),
            ("ap50", score("", "map50")?),
            ("ap_with_nms", score("--nms", "map50_95")?),
        ],
    })
}

/// The standard output of a command of `plumb-train` on the run in `folder`.
fn trainer(folder: &Path, device: &str, line: &str) -> Result<Vec<u8>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.current_dir(folder).args(line.split_whitespace()).args([
        "--weights",
        "run/last.safetensors",
        "--device",
        device,
    ]);
    let output = command.output()?;
    if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

/// For each object: `None` if no detection of its class takes it at a box IoU of 0.5, and else their masks' IoU.
fn match_greedily(item: &Item, detections: &Value) -> Vec<Option<f64>> {
    let mut matches = vec![None; item.objects.len()];
    for detection in detections.as_array().into_iter().flatten() {
        let [x1, y1, x2, y2] = [0, 1, 2, 3].map(|edge| detection["box"][edge].as_f64().unwrap_or(0.0));
        let free = item
            .objects
            .iter()
            .enumerate()
            .filter(|(index, object)| matches[*index].is_none() && detection["class"] == object.class);
        let overlaps = free.map(|(index, object)| (object.shape.envelope().iou(&Rect { x1, y1, x2, y2 }), index));
        if let Some((_, index)) = overlaps.filter(|(overlap, _)| *overlap >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)) {
            let found = detection["mask"]["counts"]
                .as_str()
                .and_then(|counts| Mask::from_coco_counts(item.width, item.height, counts));
            let pair = found.zip(item.objects[index].mask(item.width, item.height));
            matches[index] = Some(pair.map_or(0.0, |(found, truth)| found.iou(&truth)));
        }
    }
    matches
}
