//! A round of labelling: `convert`, `predict --dataset` and `check --weights`.

use crate::sandbox::{Sandbox, fit_line};
use plumbline_vision::dataset::Kind;
use serde_json::Value;

fn checked(sandbox: &Sandbox, flags: &str) -> Value {
    serde_json::from_str(&sandbox.succeed(&format!("check --json {flags}")).stdout).unwrap()
}

#[test]
fn a_converted_data_set_holds_the_same_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    let original = checked(&sandbox, "--data scenes");
    for format in ["yolo", "coco", "CVAT", "label-studio", "labelme", "dota"] {
        sandbox.succeed(&format!("convert --data scenes --format {format} --out {format}"));
        let copy = checked(&sandbox, &format!("--data {format}"));
        assert!(["task", "splits", "classes"].iter().all(|key| copy[key] == original[key]), "{format}: {copy:#}");
    }
    sandbox.refuse("convert --data scenes --format coco --out yolo", "folder-in-use", &[]);
    sandbox.refuse("convert --data scenes --format coco --out scenes/copy", "out-in-data", &[]);
    let said = Sandbox::of(Kind::Masks).succeed("convert --data scenes --format dota --out boxes").stderr;
    assert!(said.contains("warning[format-loss]: dota cannot hold outlines"), "{said}");
}

#[test]
fn predictions_become_labels_that_train() {
    let sandbox = Sandbox::of(Kind::Keypoints);
    sandbox.fit("run", "--epochs 1");
    let predict = "predict --weights run/last.safetensors scenes/train/images --conf 0 --max-detections 2";
    sandbox.write("scenes/train/images/phone.HEIC", "");
    for format in ["yolo", "labelme"] {
        let said = sandbox.succeed(&format!("{predict} --dataset {format} --out {format}")).stderr;
        assert!(said.contains("warning[image-format]"), "{said}");
        let report = checked(&sandbox, &format!("--data {format}"));
        assert!(
            report["task"] == "pose" && report["images"] == 10 && report["classes"][0]["name"] == "kite",
            "{report:#}"
        );
    }
    sandbox.refuse(&format!("{predict} --dataset yolo --out yolo"), "folder-in-use", &[]);
    sandbox.fit("again", "--data scenes --data labelme --weights run/last.safetensors --epochs 1");

    // Rows of seven points and a score have as many fields as a polygon.
    sandbox.succeed(&format!("{predict} --format yolo --out scored"));
    sandbox
        .files("scenes/train/images")
        .iter()
        .for_each(|(name, bytes)| sandbox.write(format!("scored/images/{name}"), bytes));
    sandbox.refuse("check --data scored", "label-row", &["7 keypoints and a score"]);
}

#[test]
fn a_model_ranks_every_label_with_its_file_and_line() {
    let sandbox = Sandbox::of(Kind::Boxes);
    sandbox.write("scenes/data.yaml", "names: [<script>, rectangle, triangle, circle]");
    sandbox.fit("run", "--epochs 1");
    let file = sandbox.first_in("scenes/val/labels");
    sandbox.write(&file, "0 0.5 0.5 0.3 0.3\n\n0 0.51 0.5 0.3 0.31\n");
    let report = checked(&sandbox, "--data scenes --weights run/last.safetensors --device cpu --out pages");
    assert!(report["findings"].to_string().contains("weak-model"), "one epoch is too few to judge labels");
    let ranking = report["mistakes"].as_array().unwrap();
    assert_eq!(report["objects"], ranking.iter().filter(|entry| !entry["label"].is_null()).count());
    assert!(ranking.is_sorted_by(|a, b| a["suspicion"].as_f64() >= b["suspicion"].as_f64()));
    let doubled = ranking.iter().find(|entry| entry["file"] == *file && entry["mistake"] == "doubled").unwrap();
    let lines = ["line", "other_line"].map(|key| doubled[key].as_u64().unwrap());
    assert!(lines == [3, 1] || lines == [1, 3], "{doubled}");
    let page = sandbox.text(report["mistakes_page"].as_str().unwrap());
    assert!(
        page.contains(&format!("{file}:{}", lines[0])) && page.contains("&lt;script&gt;") && !page.contains("<script>")
    );
}

#[test]
fn check_and_fit_agree_on_what_can_be_trained() {
    let sandbox = Sandbox::new();
    let both_refuse = |code: &str| {
        sandbox.refuse("check --data scenes", code, &[]);
        sandbox.refuse(&fit_line("--epochs 1 --out run"), code, &[]);
    };
    let image = sandbox.first_in("scenes/train/images");
    let bytes = std::fs::read(sandbox.path(&image)).unwrap();
    // The header is whole, so only decoding finds the damage.
    sandbox.write(&image, &bytes[..bytes.len() / 2]);
    both_refuse("image-unreadable");

    plumbline_vision::scenes::write(&sandbox.path("scenes"), 0, 96, 100, 4).unwrap();
    sandbox.write(&image, &bytes[..bytes.len() / 2]);
    assert_eq!(checked(&sandbox, "--data scenes")["images"], 103);
    let said = sandbox.succeed(&fit_line("--epochs 1 --data.train_limit 4 --out few")).stderr;
    assert!(said.contains("warning[image-unreadable]") && said.contains(&image), "{said}");

    for (name, rows) in sandbox.files("scenes/val/labelTxt") {
        sandbox.write(format!("scenes/val/labelTxt/{name}"), String::from_utf8(rows).unwrap().replace(" 0\n", " 1\n"));
    }
    both_refuse("split-unlabelled");

    let sandbox = Sandbox::new();
    std::fs::remove_dir_all(sandbox.path("scenes/train")).unwrap();
    sandbox.refuse("check --data scenes", "no-training-data", &[]);
}
