//! The two tasks with more than a box, from labels to COCO's results.

use crate::sandbox::{FIT, Sandbox};
use plumbline_vision::dataset::{self, Item, Kind, Object};
use plumbline_vision::geometry::Mask;
use serde_json::{Value, json};

/// Fits four scenes, and returns them with their COCO results.
fn learnt(kind: Kind, prefix: &str, flags: &str) -> (Vec<Item>, Vec<Value>) {
    let sandbox = Sandbox::new();
    plumbline_vision::scenes::write_as(&sandbox.path("few"), kind, 1, 192, 4, 1).unwrap();
    let plain = ["mosaic", "zoom", "translate", "hue", "saturation", "brightness", "flip", "copy_paste"];
    let plain = plain.map(|key| format!("--data.{key} 0")).join(" ");
    sandbox.succeed(&format!("fit --data few --out run --size 96 --batch 2 --epochs 60 {plain} {flags}"));
    let weights = "--weights run/last.safetensors";
    let report = sandbox.succeed(&format!("val {weights} --data few --split train --json")).stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    assert!(report[format!("{prefix}_map50")].as_f64().unwrap() > 0.2, "{report}");
    assert!(sandbox.json("run/summary.json")["metrics"][format!("{prefix}_map50_95")].is_number());

    sandbox.succeed(&format!("predict {weights} few/train --out found --format coco --conf 0.01 --nms --pictures"));
    assert_eq!(sandbox.files("found/pictures").len(), 4);
    let items = dataset::read(&sandbox.path("few")).0.unwrap().splits.remove(0).items;
    (items, serde_json::from_value(sandbox.json("found/results.json")).unwrap())
}

fn of_image<'a>(results: &'a [Value], item: &'a Item) -> impl Iterator<Item = &'a Value> {
    results.iter().filter(|result| result["image_id"] == item.image.file_stem().unwrap().to_str().unwrap()).take(20)
}

#[test]
fn masks_are_learnt_and_written_in_the_originals_pixels() {
    let (items, results) = learnt(Kind::Masks, "mask", "");
    let best =
        items.iter().flat_map(|item| item.objects.iter().map(move |object| (item, object))).map(|(item, object)| {
            let overlap = |result: &Value| {
                let found = Mask::from_coco_counts(192, 192, result["segmentation"]["counts"].as_str().unwrap());
                found.unwrap().iou(&object.mask(192, 192).unwrap())
            };
            of_image(&results, item).map(overlap).fold(0.0, f64::max)
        });
    let best: Vec<_> = best.collect();
    assert!(best.iter().sum::<f64>() > 0.65 * best.len() as f64, "{best:?}");
}

#[test]
fn keypoints_and_their_visibility_are_learnt() {
    let (items, results) = learnt(Kind::Keypoints, "pose", "");
    for item in &items {
        let points: Vec<f64> =
            serde_json::from_value(of_image(&results, item).next().unwrap()["keypoints"].clone()).unwrap();
        assert_eq!(
            points.chunks(3).map(|point| point[2] > 0.5).collect::<Vec<_>>(),
            [true, true, true, true, true, false, false]
        );
        // So short a fit places a kite, and does not always know which way it points.
        let off = |object: &Object, axis: usize| {
            (0..5).map(|point| object.keypoints[point].at[axis] - points[3 * point + axis]).sum::<f64>() / 5.0
        };
        let miss = |object| off(object, 0).hypot(off(object, 1));
        assert!(item.objects.iter().any(|object| miss(object) < 12.0));
    }
}

#[test]
fn cocos_ids_go_in_and_come_back_out() {
    let sandbox = Sandbox::new();
    let images = sandbox.files("scenes/val/images").into_values().zip(["a.png", "b.png"]);
    images.for_each(|(bytes, name)| sandbox.write(format!("coco/train/{name}"), bytes));
    let images = [(501, "a.png"), (77, "b.png")]
        .map(|(id, name)| json!({"id": id, "file_name": name, "width": 96, "height": 96}));
    let annotations = [(501, 90), (77, 3)]
        .map(|(image, class)| json!({"id": image, "image_id": image, "category_id": class, "bbox": [8, 8, 40, 30]}));
    let categories = json!([{"id": 90, "name": "brush"}, {"id": 3, "name": "car"}]);
    sandbox.write(
        "coco/train/_annotations.coco.json",
        json!({"images": images, "annotations": annotations, "categories": categories}).to_string(),
    );
    sandbox.fit("run", "--data coco --epochs 1");
    sandbox.succeed("predict --weights run/last.safetensors coco/train --out found --format coco --conf 0 --data coco");
    let results: Vec<Value> = serde_json::from_value(sandbox.json("found/results.json")).unwrap();
    assert!(results[0]["image_id"] == 501 && results[results.len() - 1]["image_id"] == 77);
    assert!(results.iter().all(|result| result["category_id"] == 3 || result["category_id"] == 90));
}

#[test]
fn keypoints_without_flip_pairs_are_never_flipped() {
    let sandbox = Sandbox::of(Kind::Keypoints);
    sandbox.write("scenes/data.yaml", "names: [kite]\nkpt_shape: [7, 3]\n");
    assert!(sandbox.succeed(&format!("{FIT} --out run --epochs 1")).stderr.contains("note[skeleton-unpaired]"));
    assert!(sandbox.text("run/config.toml").contains("\nflip = 0.0\n"));
    for flags in ["--data.flip 0.5", "--preset overhead"] {
        sandbox.refuse(&format!("{FIT} {flags}"), "setting-value", &["flip_idx"]);
    }
}
