//! Published data sets and reference scores, from the folder that `PLUMB_TEST_DATA` names.

use libtest_mimic::{Arguments, Trial};
use plumbline_vision::dataset::{self, Dataset};
use plumbline_vision::geometry::{Detection, Rect, Shape};
use plumbline_vision::image::Image;
use plumbline_vision::metrics::{self, Scored, Truth};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

fn main() -> ExitCode {
    let data = std::env::var_os("PLUMB_TEST_DATA").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let trial = |name: &str, test: fn(&Path)| {
        let data = data.clone();
        let skipped = data.is_none();
        let run = move || data.map(|data| test(&data)).ok_or_else(|| "PLUMB_TEST_DATA is not set".into());
        Trial::test(name, run).with_ignored_flag(skipped)
    };
    let trials = vec![
        trial("box_scores_equal_pycocotools", box_scores_equal_pycocotools),
        trial("published_sets_read_unedited", published_sets_read_unedited),
        trial("exported_samples_read_unedited", exported_samples_read_unedited),
        trial("other_formats_are_named", other_formats_are_named),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn box_scores_equal_pycocotools(data: &Path) {
    let json = |name: &str| -> Value {
        serde_json::from_slice(&std::fs::read(data.join("coco-eval-vectors").join(name)).unwrap()).unwrap()
    };
    let expected = &json("expected.json")["bbox"];
    let [labels, results] = ["ground_truth", "results"].map(|key| json(expected[key].as_str().unwrap()));
    let id = |value: &Value| value.as_u64().unwrap() as usize;
    let shape = |row: &Value| {
        let [x, y, w, h] = [0, 1, 2, 3].map(|i| row["bbox"][i].as_f64().unwrap());
        Shape::Upright(Rect { x1: x, y1: y, x2: x + w, y2: y + h })
    };
    let mut images: BTreeMap<usize, Scored> = BTreeMap::new();
    for row in labels["annotations"].as_array().unwrap() {
        let (class, ignore, area) = (id(&row["category_id"]), row["iscrowd"] == 1, row["area"].as_f64().unwrap());
        images.entry(id(&row["image_id"])).or_default().truths.push(Truth::new(shape(row), class, ignore, area));
    }
    for row in results.as_array().unwrap() {
        let (class, score) = (id(&row["category_id"]), row["score"].as_f64().unwrap());
        images.entry(id(&row["image_id"])).or_default().detections.push(Detection::new(shape(row), class, score));
    }
    let scores = metrics::coco_boxes(&Vec::from_iter(images.into_values()), 91);
    let ours = [vec![("ap", scores.map50_95), ("ap50", scores.map50)], scores.details].concat();
    assert_eq!(ours.len(), 12);
    for ((name, ours), theirs) in ours.iter().zip(expected["stats"].as_array().unwrap()) {
        assert!((ours - theirs.as_f64().unwrap()).abs() < 1e-12, "{name}: {ours}, not {theirs}");
    }
}

/// Checks the images and objects of each split, and that every image decodes to its stated size.
fn check(folder: &Path, oriented: bool, counts: &[(&str, usize, usize)]) -> Dataset {
    let (data, findings) = dataset::read(folder);
    assert!(!findings.iter().any(|finding| finding.is_error()), "{findings:#?}");
    let data = data.unwrap();
    let count = |split: &dataset::Split| split.items.iter().map(|item| item.objects.len()).sum();
    let found: Vec<_> =
        data.splits.iter().map(|split| (split.name.as_str(), split.items.len(), count(split))).collect();
    assert_eq!((data.kind == dataset::Kind::Oriented, &found[..]), (oriented, counts), "{folder:?}");
    for item in data.splits.iter().flat_map(|split| &split.items) {
        let image = Image::read(&item.image).unwrap();
        assert_eq!((image.width, image.height), (item.width, item.height));
    }
    data
}

fn published_sets_read_unedited(data: &Path) {
    let ssdd = check(&data.join("ssdd-obb"), true, &[("train", 348, 772), ("test", 116, 249)]);
    assert_eq!(ssdd.classes, ["ship"]);

    let dota = check(&data.join("dota-samples"), true, &[("train", 2, 600)]);
    assert_eq!(dota.classes, ["harbor", "large-vehicle", "ship", "small-vehicle"]);
    assert_eq!(dota.splits[0].items[0].objects.iter().filter(|object| object.difficult).count(), 6);

    let counts = [("train", 6, 40), ("val", 2, 16), ("test", 1, 3)];
    assert_eq!(check(&data.join("houses-courts-yolo-obb"), true, &counts).classes, ["house", "tennis court"]);

    let screws = check(&data.join("screws-yolo"), false, &[("train", 9, 21), ("val", 10, 29), ("test", 5, 16)]);
    assert_eq!(screws.classes, ["Black screw", "Long screw", "Medium screw", "Short screw"]);
}

fn exported_samples_read_unedited(data: &Path) {
    let cvat = data.join("format-samples/cvat-yolo");
    let styles = ["", "_with_list_of_imgs", "_with_list_of_names", "_with_subset_txt"];
    for name in styles.map(|style| format!("yolov8_detection{style}")).into_iter().chain(["yolo".to_owned()]) {
        let sample = check(&cvat.join(name), false, &[("train", 1, 2)]);
        assert_eq!(sample.classes[sample.splits[0].items[0].objects[1].class], "label_4");
    }
    check(&cvat.join("yolov8_oriented_boxes"), true, &[("train", 1, 2)]);
    check(&data.join("format-samples/roboflow/yolo_obb"), true, &[("train", 2, 2), ("val", 1, 2)]);
}

fn other_formats_are_named(data: &Path) {
    let samples =
        ["cvat-yolo/yolov8_pose", "cvat-yolo/yolov8_segmentation", "roboflow/voc", "label-studio", "cvat-xml"];
    let samples = samples.map(|sample| data.join("format-samples").join(sample));
    for folder in ["bccd-voc", "coco-tiny", "food-coco-seg"].map(|name| data.join(name)).iter().chain(&samples) {
        let (read, findings) = dataset::read(folder);
        assert_eq!((read, &*findings[0].code), (None, "format-unsupported"), "{folder:?}");
    }
}
