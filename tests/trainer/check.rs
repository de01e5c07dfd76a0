//! `check` and `tile`.

use crate::pictures::picture;
use crate::sandbox::{Ran, Sandbox};
use serde_json::Value;

fn rows(sandbox: &Sandbox, folder: &str) -> usize {
    let files = sandbox.files(folder).into_iter().filter(|(name, _)| name.ends_with(".txt"));
    files.map(|(_, text)| str::from_utf8(&text).unwrap().lines().count()).sum()
}

#[test]
fn a_sound_data_set_is_counted_and_drawn_and_left_alone() {
    let sandbox = Sandbox::new();
    let before = sandbox.files("");
    let report: Value = serde_json::from_str(&sandbox.succeed("check --data scenes --json").stdout).unwrap();
    assert!(report["images"] == 14 && report["objects"] == rows(&sandbox, "scenes") && report["task"] == "obb");
    assert!(sandbox.files("") == before);

    let shown = sandbox.succeed("check --data scenes").stdout;
    assert!(shown.contains("triangle") && shown.contains("contact sheet: runs/scenes-labels.jpg"), "{shown}");
    assert!(plumbline_vision::image::Image::read(&sandbox.path("runs/scenes-labels.jpg")).is_ok());
    assert!(sandbox.succeed("check --data scenes --out sheets").stdout.contains("sheets/scenes-labels.jpg"));
    assert!(sandbox.succeed("check --data scenes --out scenes/sheet.jpg").stderr.contains("warning[no-sheet]"));
    assert!(!sandbox.path("scenes/sheet.jpg").exists());
}

#[test]
fn one_pass_lists_every_fault_and_still_counts() {
    let sandbox = Sandbox::new();
    let [first, second] = ["train", "val"].map(|split| sandbox.first_in(&format!("scenes/{split}/labelTxt")));
    sandbox.write(&first, "1 1 9 1 9 9 1 9 square 0\n1 2 3\n");
    sandbox.write(&second, "1 1 9 1 9 9 1 9 ship 0\n");
    sandbox.write(sandbox.first_in("scenes/val/images"), sandbox.files("scenes/train/images").values().next().unwrap());
    sandbox.refuse("check --data scenes", "check", &[&format!("{first}:2"), &format!("{second}:1"), "image-identical"]);

    let Ran { status, stdout, .. } = sandbox.command("check --data scenes --json").output().unwrap().into();
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert!(status == Some(1) && report["ok"] == false && report["images"] == 14);
    assert!(
        report["findings"].as_array().unwrap().iter().any(|found| found["code"] == "label-row" && found["line"] == 2)
    );
}

#[test]
fn images_without_objects_are_refused_and_still_counted() {
    let sandbox = Sandbox::new();
    for id in 0..3 {
        sandbox.write(format!("set/{id}.png"), picture(id, 64, [0; 4]).encoded_as("a.png".as_ref()).unwrap());
        sandbox.write(format!("set/{id}.json"), format!(r#"{{"shapes": [], "imagePath": "{id}.png"}}"#));
    }
    let Ran { status, stdout, .. } = sandbox.command("check --data set --json").output().unwrap().into();
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert!(status == Some(1) && report["images"] == 3 && report["objects"] == 0, "{report:#}");
    assert!(report["findings"].as_array().unwrap().iter().any(|found| found["code"] == "split-unlabelled"));
}

#[test]
fn a_tiled_data_set_trains() {
    let sandbox = Sandbox::new();
    sandbox.refuse("tile --data scenes --out scenes/tiles", "out-in-data", &[]);
    // Windows start at 0 and 32 on each axis.
    assert!(sandbox.succeed("tile --data scenes --out tiles --tile 64").stdout.starts_with("tiles: 56 tiles"));
    assert!(rows(&sandbox, "tiles") > rows(&sandbox, "scenes"));
    assert_eq!(sandbox.fit("run", "--data tiles --epochs 1 --batch 20")["steps"]["eager"], 2);
}
