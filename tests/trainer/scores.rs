//! Scores and results have their right values under the default settings.

use crate::pictures::picture;
use crate::sandbox::{Sandbox, fit_line};
use plumbline_vision::dataset::Kind;
use safetensors::SafeTensors;
use serde_json::{Value, json};

const WEIGHTS: &str = "--weights run/best.safetensors";

fn write_coco(sandbox: &Sandbox, folder: &str, image: &str, id: Value, categories: Value, annotations: Vec<Value>) {
    sandbox.write(format!("{folder}/a.png"), std::fs::read(sandbox.path(image)).unwrap());
    let numbered = annotations.into_iter().zip(1..).map(|(mut annotation, number)| {
        (annotation["id"], annotation["image_id"]) = (number.into(), id.clone());
        annotation
    });
    let labels = json!({"images": [{"id": id, "file_name": "a.png"}], "categories": categories, "annotations": Vec::from_iter(numbered)});
    sandbox.write(format!("{folder}/_annotations.coco.json"), labels.to_string());
}

/// A model of one class after one step, and its best detections in `new.png` as COCO results.
fn own_detections(sandbox: &Sandbox, flags: &str, count: usize) -> Vec<Value> {
    picture(50, 64, [9, 9, 20, 20]).write(&sandbox.path("new.png")).unwrap();
    sandbox
        .succeed(&format!("predict {WEIGHTS} new.png --out own --format coco --conf 0 --max-detections 999 {flags}"));
    sandbox.json("own/results.json").as_array().unwrap()[..count].to_vec()
}

fn one_class_model(size: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    (0..4).for_each(|id| {
        sandbox.put_scene(&format!("set/{}/images/{id}.png", if id < 3 { "train" } else { "val" }), id, 0)
    });
    sandbox.fit("run", &format!("--data set --epochs 1 --size {size}"));
    sandbox
}

#[test]
fn perfect_detections_of_many_objects_score_1_and_a_difficult_box_excuses_only_its_match() {
    let sandbox = one_class_model(192);
    let (found, categories) = (own_detections(&sandbox, "", 400), json!([{"id": 0, "name": "class_0"}]));
    write_coco(&sandbox, "dense/val", "new.png", json!(1), categories.clone(), found.clone());
    let report = sandbox.val(&format!("{WEIGHTS} --data dense"));
    assert!(
        report["map50"] == 1.0 && report["max_detections"] == 1200 && report["max_detections_per_class"] == 1200,
        "{report}"
    );
    assert!(sandbox.succeed(&format!("val {WEIGHTS} --data dense")).stdout.contains("cap of 1200 detections"));

    let map50 = |set: &str, flag: &str| {
        let everything = json!({"category_id": 0, "bbox": [0, 0, 64, 64], flag: 1});
        write_coco(
            &sandbox,
            &format!("{set}/val"),
            "new.png",
            json!(1),
            categories.clone(),
            vec![found[30].clone(), everything],
        );
        sandbox.val(&format!("{WEIGHTS} --data {set}"))["map50"].as_f64().unwrap()
    };
    write_coco(&sandbox, "alone/val", "new.png", json!(1), categories.clone(), vec![found[30].clone()]);
    let alone = sandbox.val(&format!("{WEIGHTS} --data alone"))["map50"].as_f64().unwrap();
    assert!(alone < 0.6, "{alone}");
    assert_eq!([map50("crowd", "iscrowd"), map50("difficult", "difficult")], [1.0, alone]);
}

#[test]
fn coco_results_have_the_ids_of_the_images_own_label_file() {
    let sandbox = one_class_model(64);
    let object = |category| vec![json!({"category_id": category, "bbox": [8, 8, 20, 20]})];
    let ours = |id| json!([{"id": 9, "name": "other"}, {"id": id, "name": "class_0"}]);
    write_coco(&sandbox, "coco/train", "set/train/images/0.png", json!(7), ours(3), object(3));
    write_coco(&sandbox, "coco/val", "set/train/images/1.png", json!("frame-b"), ours(0), object(0));
    write_coco(&sandbox, "coco/test", "set/train/images/2.png", json!("12"), ours(3), object(3));
    sandbox.write("copy/a.png", std::fs::read(sandbox.path("coco/val/a.png")).unwrap());
    let predict = |source: &str| format!("predict {WEIGHTS} {source} --data coco --format coco --conf 0 --out found");
    for (source, wanted) in [
        ("coco/train", json!([7, 3])),
        ("coco/val", json!(["frame-b", 0])),
        ("coco/test", json!(["12", 3])),
        ("copy", json!(["frame-b", 0])),
    ] {
        sandbox.succeed(&predict(source));
        let first = &sandbox.json("found/results.json")[0];
        assert_eq!(json!([first["image_id"], first["category_id"]]), wanted);
    }
    sandbox.write("copy/a.png", std::fs::read(sandbox.path("set/val/images/3.png")).unwrap());
    sandbox.refuse(&predict("copy"), "name-clash", &["has no id"]);
}

#[test]
fn keypoints_are_scored_by_name() {
    let sandbox = Sandbox::of(Kind::Keypoints);
    sandbox.fit("run", "--epochs 1");
    let header: Value =
        serde_json::from_str(&crate::format_1::metadata(&sandbox, "run/best.safetensors")["plumbline"]).unwrap();
    let mut best = own_detections(&sandbox, "", 1).remove(0);
    let mut points = Vec::from_iter(
        best["keypoints"].as_array().unwrap().chunks(3).map(|point| [point[0].clone(), point[1].clone(), json!(2)]),
    );
    let mut names = header["skeleton"]["names"].as_array().unwrap().clone();
    points.rotate_left(1);
    names.rotate_left(1);
    // So small an area that only the exact points match.
    (best["keypoints"], best["area"]) = (json!(points.concat()), json!(4));
    let class = header["classes"][best["category_id"].as_u64().unwrap() as usize].clone();
    let write = |names: &[Value]| {
        let categories = json!([{"id": best["category_id"], "name": class, "keypoints": names}]);
        write_coco(&sandbox, "turned/val", "new.png", json!(1), categories, vec![best.clone()]);
    };
    write(&names);
    assert_eq!(sandbox.val(&format!("{WEIGHTS} --data turned"))["pose_map50"], 1.0);
    names[0] = "tail".into();
    write(&names);
    sandbox.refuse(&format!("val {WEIGHTS} --data turned"), "classes", &["no keypoint named"]);
}

/// The first norm follows the first convolution, so its true mean is the kernel applied to the images' mean.
#[test]
fn the_saved_norm_statistics_are_those_of_the_saved_weights() {
    let sandbox = Sandbox::new();
    for (id, level) in (0..5).zip([100, 120, 180, 200, 30]) {
        let mut flat = picture(0, 64, [0; 4]);
        flat.rgb.fill(level);
        sandbox.put(&format!("set/{}/images/{id}.png", if id < 4 { "train" } else { "val" }), &flat, 0, [9, 9, 20, 20]);
    }
    let plain = ["mosaic", "zoom", "translate", "hue", "saturation", "brightness"].map(|key| format!("--data.{key} 0"));
    sandbox.fit("run", &format!("--data set --epochs 2 --batch 2 {}", plain.join(" ")));
    let bytes = std::fs::read(sandbox.path("run/last.safetensors")).unwrap();
    let stored = SafeTensors::deserialize(&bytes).unwrap();
    let is_first =
        |name: &&str| name.starts_with("average.backbone") && stored.tensor(name).unwrap().shape().get(1) == Some(&3);
    let kernel = stored.names().into_iter().find(is_first).unwrap();
    let values = |name: &str| {
        Vec::from_iter(stored.tensor(name).unwrap().data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)))
    };
    for (taps, mean) in values(kernel).chunks(27).zip(values(&kernel.replace("kernel", "mean"))) {
        // At stride 2, the first row and column of taps meet the padding at one of 32 places.
        let inside = |place: usize| if place == 0 { 31.0 / 32.0 } else { 1.0 };
        let gain: f32 =
            taps.iter().enumerate().map(|(tap, weight)| weight * inside(tap % 3) * inside(tap / 3 % 3)).sum();
        assert!((mean - gain * 150.0 / 255.0).abs() < 1e-4, "{mean}, not {}", gain * 150.0 / 255.0);
    }
}

#[test]
fn one_range_serves_all_deep_images_and_travels_with_the_checkpoint() {
    let sandbox = Sandbox::new();
    for (id, file) in
        (0..).zip(["train/images/0", "train/images/1", "train/images/2", "val/images/3", "other/images/4"])
    {
        let (place, base) = ([4 + 8 * id, 16, 16, 32], if id < 4 { 7000 } else { 40000 });
        let mut values =
            Vec::from_iter(picture(0, 64, place).rgb.chunks(3).map(|pixel| base + 2000 * u16::from(pixel[0] == 220)));
        values[0] = if id == 1 { 17000 } else { base };
        let file = format!("{}/{file}.png", if id < 4 { "set" } else { "." });
        sandbox.put(&file, &picture(0, 64, place), 0, place);
        image::ImageBuffer::<image::Luma<u16>, _>::from_raw(64, 64, values).unwrap().save(sandbox.path(file)).unwrap();
    }
    assert!(
        sandbox
            .succeed(&fit_line("--data set --epochs 1 --out run"))
            .stderr
            .contains("7000 is black and 9000 is white")
    );
    sandbox.succeed(&format!("export {WEIGHTS} --out m.onnx --probe set/train/images/1.png"));
    let input = sandbox.probe_input("m");
    assert_eq!([input[64 * 60], input[64 * 30 + 20]], [0.0, 255.0]);
    let model = std::fs::read(sandbox.path("m.onnx")).unwrap();
    assert!(String::from_utf8_lossy(&model[model.len() - 4000..]).contains(r#""value_range":[7000.0,9000.0]"#));
    sandbox.refuse(&format!("predict {WEIGHTS} other/images --out found"), "value-range", &["40000 to 42000"]);
}

#[test]
fn an_image_larger_than_the_training_images_is_tiled_or_gets_a_hint() {
    let sandbox = one_class_model(64);
    picture(9, 160, [20, 20, 20, 20]).write(&sandbox.path("large.png")).unwrap();
    let predict = |run: &str, flags: &str| {
        let said = sandbox
            .succeed(&format!("predict --weights {run}/best.safetensors large.png --conf 0 --out found {flags}"))
            .stderr;
        (said, sandbox.json("found/predictions.json"))
    };
    assert!(predict("run", "").0.contains("add --tile 64"));
    sandbox.succeed("tile --data scenes --out tiles --tile 64");
    sandbox.fit("tiled", "--data tiles --epochs 1 --data.train_limit 4 --data.val_limit 2");
    assert_eq!(predict("tiled", "").1, predict("tiled", "--tile 64").1);
    assert_ne!(predict("tiled", "").1, predict("tiled", "--tile 160").1);
}

#[test]
fn fine_tuning_keeps_the_size_and_never_ships_less_than_it_began_with() {
    let sandbox = one_class_model(96);
    let categories = json!([{"id": 0, "name": "class_0"}]);
    write_coco(&sandbox, "next/val", "new.png", json!(1), categories.clone(), own_detections(&sandbox, "", 3));
    write_coco(
        &sandbox,
        "next/train",
        "set/val/images/3.png",
        json!(1),
        categories,
        vec![json!({"category_id": 0, "bbox": [8, 8, 40, 40]})],
    );
    let ran = sandbox
        .succeed(&format!("fit --data next --out tuned --epochs 9 --trainer.patience 2 --optim.lr 0.5 {WEIGHTS}"));
    assert!(ran.stderr.contains(" 96 px") && ran.stdout.contains("mAP50-95 1.000"), "{}{}", ran.stderr, ran.stdout);
    let summary = sandbox.json("tuned/summary.json");
    assert!(
        summary["best_epoch"] == 0 && summary["best_metrics"]["map50"] == 1.0 && summary["metrics"]["map50_95"] != 1.0
    );
    assert_eq!(sandbox.text("tuned/metrics.jsonl").lines().count(), 2);
    assert_eq!(sandbox.val("--weights tuned/best.safetensors --data next")["map50"], 1.0);
    assert!(sandbox.text("tuned/report.html").contains("<b>mAP50 1.000, mAP50-95 1.000"));
}

#[test]
fn patience_ends_a_run_that_scores_0() {
    let sandbox = Sandbox::new();
    (0..3).for_each(|id| sandbox.put_scene(&format!("set/train/images/{id}.png"), id, 0));
    // No detection is this small.
    sandbox.put("set/val/images/a.png", &picture(9, 64, [0; 4]), 0, [30, 30, 1, 1]);
    let summary = sandbox.fit("run", "--data set --epochs 30 --trainer.patience 2");
    assert_eq!(
        (sandbox.text("run/metrics.jsonl").lines().count(), summary["metrics"]["map50"].as_f64()),
        (3, Some(0.0))
    );
}
