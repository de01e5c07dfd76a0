//! `val` and `predict`, on a detector that has learnt its four training scenes.

use crate::sandbox::Sandbox;
use plumbline_vision::image::Image;
use serde_json::Value;

const WEIGHTS: &str = "--weights run/last.safetensors";

/// Returns the fit's last metrics.
fn overfit(sandbox: &Sandbox, task: &str) -> Value {
    plumbline_vision::scenes::write(&sandbox.path("few"), 1, 192, 4, 1).unwrap();
    sandbox.write(
        "few/data.yaml",
        "train: train/images\nval: val/images\nnames: [circle, rectangle, square, triangle, never seen]\n",
    );
    let plain = ["mosaic", "zoom", "translate", "hue", "saturation", "brightness", "flip"];
    let plain = plain.map(|key| format!("--data.{key} 0")).join(" ");
    sandbox.succeed(&format!("fit --data few --out run --task {task} --size 96 --batch 2 --epochs 60 {plain}"));
    sandbox.json("run/summary.json")["metrics"].clone()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

/// The share of the labels that have a prediction of their class within 6 pixels of their centre, read from the files.
fn share_found(sandbox: &Sandbox, predictions: &Value) -> f64 {
    let (mut found, mut all) = (0, 0);
    for (image, labels) in
        predictions["images"].as_array().unwrap().iter().zip(sandbox.files("few/train/labelTxt").values())
    {
        for row in str::from_utf8(labels).unwrap().lines() {
            let fields: Vec<_> = row.split(' ').collect();
            let quarter = |field: &&str| field.parse::<f64>().unwrap() / 4.0;
            let [x, y]: [f64; 2] = [0, 1].map(|first| fields[first..8].iter().step_by(2).map(quarter).sum());
            let hits = |detection: &Value| {
                let edges = numbers(&detection["box"]);
                let apart = ((edges[0] + edges[2]) / 2.0 - x).hypot((edges[1] + edges[3]) / 2.0 - y);
                detection["name"] == fields[8] && apart < 6.0
            };
            found += u32::from(image["detections"].as_array().unwrap().iter().take(20).any(hits));
            all += 1;
        }
    }
    f64::from(found) / f64::from(all)
}

fn check_learns(task: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let metrics = overfit(&sandbox, task);
    let val = |flags: &str| -> Value {
        serde_json::from_str(&sandbox.succeed(&format!("val {WEIGHTS} --data few --json {flags}")).stdout).unwrap()
    };
    assert_eq!(val("--batch 2")["metrics"], metrics);
    assert!(val("--split train")["map50"].as_f64().unwrap() > 0.5);
    assert!(val("--nms --split train")["map50"].as_f64().unwrap() > 0.5);

    sandbox.succeed(&format!("predict {WEIGHTS} few/train/images --out found --conf 0.01 --pictures"));
    let share = share_found(&sandbox, &sandbox.json("found/predictions.json"));
    assert!(share > 0.7, "{share}");
    assert_eq!(sandbox.files("found/pictures").len(), 4);
    sandbox
}

#[test]
fn an_upright_detector_learns() {
    let sandbox = check_learns("detect");
    tiles_merge_to_the_detections_of_their_scenes(&sandbox);
    another_size_still_finds_the_objects(&sandbox);
    only_the_chosen_classes_are_kept_and_scored(&sandbox);

    sandbox.succeed(&format!("predict {WEIGHTS} few/train/images --out yolo --conf 0.01 --format yolo"));
    let rows = sandbox.text("yolo/labels/train_000000.txt");
    let fields: Vec<f64> = rows.lines().next().unwrap().split(' ').map(|field| field.parse().unwrap()).collect();
    let best = &sandbox.json("found/predictions.json")["images"][0]["detections"][0];
    let edges = numbers(&best["box"]);
    assert!(best["class"].as_f64() == Some(fields[0]) && best["score"] == fields[5]);
    assert!((192.0 * (fields[1] - fields[3] / 2.0) - edges[0]).abs() < 0.02);
    assert!((192.0 * (fields[2] + fields[4] / 2.0) - edges[3]).abs() < 0.02);
}

/// A wider or taller input shows a square scene at the training scale, with more padding.
fn another_size_still_finds_the_objects(sandbox: &Sandbox) {
    for size in ["160x96", "96X160"] {
        sandbox.succeed(&format!("predict {WEIGHTS} few/train/images --out sized --conf 0.01 --size {size}"));
        let predictions = sandbox.json("sized/predictions.json");
        let share = share_found(sandbox, &predictions);
        assert!(share > 0.4 && predictions != sandbox.json("found/predictions.json"), "{size}: {share}");
    }
    let map50 = |flags| sandbox.val(&format!("{WEIGHTS} --data few --split train {flags}"))["map50"].as_f64().unwrap();
    assert!(map50("--size 96") == map50("") && map50("--size 32") < map50("") / 2.0);
    let output = sandbox.command(&format!("val {WEIGHTS} --data few --size 1920x1080")).output().unwrap();
    assert!(output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains("1920x1088"));
}

fn only_the_chosen_classes_are_kept_and_scored(sandbox: &Sandbox) {
    sandbox.succeed(&format!("predict {WEIGHTS} few/train/images --out some --conf 0.01 --classes Square,0"));
    let mut expected = sandbox.json("found/predictions.json");
    for image in expected["images"].as_array_mut().unwrap() {
        let detections = image["detections"].as_array_mut().unwrap();
        detections.retain(|detection| detection["name"] == "square" || detection["name"] == "circle");
    }
    assert!(sandbox.json("some/predictions.json") == expected && expected != sandbox.json("found/predictions.json"));

    let [all, one] =
        ["", "--classes square"].map(|flags| sandbox.val(&format!("{WEIGHTS} --data few --split train {flags}")));
    let square = all["classes"].as_array().unwrap().iter().find(|class| class["name"] == "square").unwrap();
    assert_eq!((&one["map50"], one["classes"].as_array().unwrap().len()), (&square["ap50"], 1));
    sandbox.refuse(&format!("export {WEIGHTS} --out a.onnx --classes boat"), "classes", &["`boat`", "triangle"]);
}

#[test]
fn a_runs_folder_stands_for_its_best_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.fit("run", "--epochs 1");
    sandbox.fit("other", "--epochs 1 --weights run");
    assert!(sandbox.text("other/config.toml").contains("best.safetensors"));
    std::fs::copy(sandbox.path("other/last.safetensors"), sandbox.path("run/last.safetensors")).unwrap();
    let exported = |weights: &str| {
        sandbox.succeed(&format!("export --weights {weights} --out model.onnx"));
        std::fs::read(sandbox.path("model.onnx")).unwrap()
    };
    let [folder, best, last] = ["run", "run/best.safetensors", "run/last.safetensors"].map(exported);
    assert!(folder == best && best != last);
}

/// The four scenes, one above the other in a single image.
fn tiles_merge_to_the_detections_of_their_scenes(sandbox: &Sandbox) {
    let scene =
        |number: usize| Image::read(&sandbox.path(format!("few/train/images/train_00000{number}.png"))).unwrap();
    sandbox.write("tall/labelTxt/tall.txt", "10 10 50 10 50 50 10 50 square 0\n");
    sandbox.write("tall/images/tall.png", "");
    let tall = Image { width: 192, height: 4 * 192, rgb: (0..4).flat_map(|number| scene(number).rgb).collect() };
    tall.write(&sandbox.path("tall/images/tall.png")).unwrap();
    sandbox
        .succeed(&format!("predict {WEIGHTS} tall/images --out merged --conf 0.01 --tile 192 --overlap 0 --batch 3"));

    let (merged, apart) = (sandbox.json("merged/predictions.json"), sandbox.json("found/predictions.json"));
    let merged = merged["images"][0]["detections"].as_array().unwrap();
    for number in 0..4 {
        let edges = numbers(&apart["images"][number]["detections"][0]["box"]);
        let expected = [0, 1, 2, 3].map(|edge| edges[edge] + (edge % 2 * number * 192) as f64);
        assert!(
            merged.iter().any(|found| numbers(&found["box"]).iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.05))
        );
    }
    let scored = sandbox.succeed(&format!("val {WEIGHTS} --data tall --split train --tile 192")).stdout;
    assert!(
        scored
            .starts_with("1 image from train: COCO box AP, cap of 300 detections, 100 of a class, without NMS, tiles"),
        "{scored}"
    );
}

#[test]
fn an_oriented_detector_learns_and_both_formats_agree() {
    let sandbox = check_learns("obb");
    sandbox.succeed(&format!("predict {WEIGHTS} few/train/images --out dota --conf 0.01 --format dota"));
    let names: Vec<_> = sandbox.files("dota").into_keys().collect();
    assert_eq!(
        names,
        ["circle", "never-seen", "rectangle", "square", "triangle"].map(|name| format!("Task1_{name}.txt"))
    );

    let predictions = sandbox.json("found/predictions.json");
    let best = &predictions["images"][0]["detections"][0];
    let rows = sandbox.text(format!("dota/Task1_{}.txt", best["name"].as_str().unwrap()));
    let (image, fields) = rows.lines().next().unwrap().split_once(' ').unwrap();
    assert!(predictions["images"][0]["image"].as_str().unwrap().contains(&format!("/{image}.")));
    let corners = best["corners"].as_array().unwrap().iter().flat_map(numbers);
    let expected: Vec<_> = best["score"].as_f64().into_iter().chain(corners).collect();
    assert_eq!(fields.split(' ').map(|field| field.parse().unwrap()).collect::<Vec<f64>>(), expected);
}

#[test]
fn mistakes_in_inference_lose_nothing() {
    let sandbox = Sandbox::new();
    sandbox.fit("run", "--epochs 1");
    sandbox.refuse(&format!("val {WEIGHTS} --data scenes --split test"), "no-split", &["train, val"]);
    sandbox.refuse(&format!("predict {WEIGHTS} scenes --out scenes/found"), "out-in-data", &[]);
    sandbox.refuse(&format!("predict {WEIGHTS} scenes/val scenes/gone --out found"), "path-missing", &["gone"]);

    sandbox.refuse(&format!("export {WEIGHTS} --out run/last.safetensors"), "out-name", &[".onnx"]);
    sandbox.refuse(&format!("predict {WEIGHTS} scenes/val --out found --tile 64 --overlap 64"), "tile-size", &[]);

    sandbox.write("scenes/val/labels/val_000000.txt", "mine");
    sandbox.refuse(&format!("predict {WEIGHTS} scenes/val/images --out scenes/val --format yolo"), "out-in-data", &[]);
    assert_eq!(sandbox.text("scenes/val/labels/val_000000.txt"), "mine");
    // New data without splits is scored whole.
    plumbline_vision::scenes::write(&sandbox.path("other"), 3, 96, 5, 0).unwrap();
    assert!(sandbox.succeed(&format!("val {WEIGHTS} --data other")).stdout.starts_with("5 images"));

    sandbox.write("broken.jpg", "no image");
    sandbox.refuse(&format!("predict {WEIGHTS} broken.jpg scenes/val --out found"), "images-skipped", &["broken.jpg"]);
    assert_eq!(sandbox.json("found/predictions.json")["images"].as_array().unwrap().len(), 4);
}

#[test]
fn a_runs_own_unsplit_data_is_known_wherever_it_lies() {
    let sandbox = Sandbox::new();
    sandbox.succeed("fit --data scenes/train --out run --size 64 --epochs 1");
    std::fs::rename(sandbox.path("scenes"), sandbox.path("moved")).unwrap();
    for weights in ["last", "best"] {
        let scored = |data| sandbox.succeed(&format!("val --weights run/{weights}.safetensors --data {data}")).stdout;
        assert!(scored("moved/train").starts_with("1 image from held-out train"), "{weights}");
        assert!(scored("moved/val").starts_with("4 images"));
    }
}
