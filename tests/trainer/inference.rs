//! `val` and `predict`, on a detector that has learnt its four training scenes.

use crate::sandbox::Sandbox;
use serde_json::Value;

const WEIGHTS: &str = "--weights run/last.safetensors";

/// Returns the fit's last metrics, which are of the training images.
fn overfit(sandbox: &Sandbox, task: &str) -> Value {
    plumbline_vision::scenes::write(&sandbox.path("few"), 1, 192, 4, 1).unwrap();
    sandbox.write(
        "few/data.yaml",
        "train: train/images\nval: train/images\nnames: [circle, rectangle, square, triangle, never seen]\n",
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
    assert!(metrics["map50"].as_f64().unwrap() > 0.5, "{metrics}");
    assert!(val("--nms --split train")["map50"].as_f64().unwrap() > 0.5);

    sandbox.succeed(&format!("predict {WEIGHTS} few/train/images --out found --conf 0.01 --pictures"));
    let share = share_found(&sandbox, &sandbox.json("found/predictions.json"));
    assert!(share > 0.7, "{share}");
    assert_eq!(sandbox.files("found/pictures").len(), 4);
    sandbox
}

#[test]
fn an_upright_detector_learns() {
    check_learns("detect");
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

    sandbox.write("broken.jpg", "no image");
    sandbox.refuse(&format!("predict {WEIGHTS} broken.jpg scenes/val --out found"), "images-skipped", &["broken.jpg"]);
    assert_eq!(sandbox.json("found/predictions.json")["images"].as_array().unwrap().len(), 4);
}
