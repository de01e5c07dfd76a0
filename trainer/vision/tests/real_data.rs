//! Published data sets and reference scores, from the folder that `PLUMB_TEST_DATA` names.

use libtest_mimic::{Arguments, Trial};
use plumbline_vision::dataset::{self, Dataset, Kind, Object};
use plumbline_vision::geometry::{Detection, Keypoint, Mask, Outline, Rect, Shape};
use plumbline_vision::image::Image;
use plumbline_vision::metrics::{self, Scored, Scores, Truth};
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
        trial("mask_scores_equal_pycocotools", mask_scores_equal_pycocotools),
        trial("keypoint_scores_equal_pycocotools", keypoint_scores_equal_pycocotools),
        trial("coco_sets_read_unedited", coco_sets_read_unedited),
        trial("published_sets_read_unedited", published_sets_read_unedited),
        trial("exported_samples_read_unedited", exported_samples_read_unedited),
        trial("xml_sets_read_unedited", xml_sets_read_unedited),
        trial("labels_without_images_are_counted", labels_without_images_are_counted),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn box_scores_equal_pycocotools(data: &Path) {
    compare(data, "bbox", Kind::Boxes, |images, labels| metrics::coco_boxes(images, labels.classes.len()));
}

fn mask_scores_equal_pycocotools(data: &Path) {
    compare(data, "segm", Kind::Masks, |images, labels| metrics::coco_masks(images, labels.classes.len()));
}

fn keypoint_scores_equal_pycocotools(data: &Path) {
    compare(data, "keypoints", Kind::Keypoints, |images, labels| {
        metrics::coco_keypoints(images, labels.classes.len(), &labels.skeleton.as_ref().unwrap().sigmas)
    });
}

/// Scores results against labels as the reader gives them, with blank images in place. The gate runs this on the
/// cases that `tests/interop/test_scores.py` generates.
fn compare(data: &Path, key: &str, kind: Kind, score: fn(&[Scored], &Dataset) -> Scores) {
    let vectors = data.join("coco-eval-vectors");
    let json = |file: &Path| -> Value { serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap() };
    let expected = &json(&vectors.join("expected.json"))[key];
    let [truth, results] = ["ground_truth", "results"].map(|key| vectors.join(expected[key].as_str().unwrap()));
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(&truth, folder.path().join("labels.json")).unwrap();
    for image in json(&truth)["images"].as_array().unwrap() {
        let file = folder.path().join(image["file_name"].as_str().unwrap()).with_extension("png");
        let [width, height] = ["width", "height"].map(|side| image[side].as_u64().unwrap() as u32);
        Image { width, height, rgb: vec![0; (3 * width * height) as usize] }.write(&file).unwrap();
    }
    let labels = dataset::read_for(folder.path(), Some(kind)).0.unwrap();
    let mut images: BTreeMap<u64, Scored> = BTreeMap::new();
    for item in &labels.splits[0].items {
        let truth = |object: &Object| Truth {
            mask: object.mask(item.width, item.height),
            keypoints: object.keypoints.clone(),
            ..Truth::of(object, object.shape)
        };
        images.entry(item.id.unwrap()).or_default().truths = item.objects.iter().map(truth).collect();
    }
    for row in json(&results).as_array().unwrap() {
        images.get_mut(&row["image_id"].as_u64().unwrap()).unwrap().detections.push(detection(row, &labels));
    }
    let scores = score(&Vec::from_iter(images.into_values()), &labels);
    let ours = [vec![("ap", scores.map50_95), ("ap50", scores.map50)], scores.details].concat();
    let theirs = expected["stats"].as_array().unwrap();
    // At a raised cap, only the first three figures are given.
    assert_eq!(theirs.len(), if matches!(scores.max_detections, Some(20 | 100)) { ours.len() } else { 3 });
    for ((name, ours), theirs) in ours.iter().zip(theirs) {
        assert!((ours - theirs.as_f64().unwrap()).abs() < 1e-12, "{name}: {ours}, not {theirs}");
    }
}

fn detection(row: &Value, labels: &Dataset) -> Detection {
    let numbers = |list: &Value| Vec::from_iter(list.as_array().into_iter().flatten().map(|n| n.as_f64().unwrap()));
    let mask = row["segmentation"]["counts"].as_str().map(|counts| {
        let size = numbers(&row["segmentation"]["size"]);
        let mask = Mask::from_coco_counts(size[1] as u32, size[0] as u32, counts).unwrap();
        assert_eq!(mask.coco_counts(), counts);
        mask
    });
    let rect = match numbers(&row["bbox"])[..] {
        [x, y, w, h] => Rect { x1: x, y1: y, x2: x + w, y2: y + h },
        _ => Outline::of_mask(mask.as_ref().unwrap()).envelope().unwrap(),
    };
    let points = numbers(&row["keypoints"]);
    let keypoints =
        points.as_chunks().0.iter().map(|&[x, y, visibility]| Keypoint { at: [x, y], visibility }).collect();
    let class = labels.category_ids.iter().flatten().position(|&id| row["category_id"] == id).unwrap();
    Detection { mask, keypoints, ..Detection::new(Shape::Upright(rect), class, row["score"].as_f64().unwrap()) }
}

/// Checks the images and objects of each split, and that a sample of the images decode to their stated size.
fn check(folder: &Path, kind: Kind, counts: &[(&str, usize, usize)]) -> Dataset {
    check_for(folder, None, kind, counts)
}

fn check_for(folder: &Path, wanted: Option<Kind>, kind: Kind, counts: &[(&str, usize, usize)]) -> Dataset {
    let (data, findings) = dataset::read_for(folder, wanted);
    assert!(!findings.iter().any(|finding| finding.is_error()), "{findings:#?}");
    let data = data.unwrap();
    let count = |split: &dataset::Split| split.items.iter().map(|item| item.objects.len()).sum();
    let found: Vec<_> =
        data.splits.iter().map(|split| (split.name.as_str(), split.items.len(), count(split))).collect();
    assert_eq!((data.kind, &found[..]), (kind, counts), "{folder:?}");
    for item in data.splits.iter().flat_map(|split| split.items.iter().step_by(25)) {
        let image = Image::read(&item.image).unwrap();
        assert_eq!((image.width, image.height), (item.width, item.height));
    }
    data
}

fn published_sets_read_unedited(data: &Path) {
    let ssdd = check(&data.join("ssdd-obb"), Kind::Oriented, &[("train", 348, 772), ("test", 116, 249)]);
    assert_eq!(ssdd.classes, ["ship"]);
    let stem = |twin: &dataset::Twin| Path::new(&twin.image).file_stem().unwrap().display().to_string();
    let twins =
        Vec::from_iter(dataset::survey(&ssdd).0.identical.iter().map(|twins| Vec::from_iter(twins.iter().map(stem))));
    assert_eq!(twins, [["000502", "000501"], ["000598", "000618"], ["001122", "001121"]]);

    let dota = check(&data.join("dota-samples"), Kind::Oriented, &[("train", 2, 600)]);
    assert_eq!(dota.classes, ["harbor", "large-vehicle", "ship", "small-vehicle"]);
    assert_eq!(dota.splits[0].items[0].objects.iter().filter(|object| object.difficult).count(), 6);

    let counts = [("train", 6, 40), ("val", 2, 16), ("test", 1, 3)];
    assert_eq!(check(&data.join("houses-courts-yolo-obb"), Kind::Oriented, &counts).classes, ["house", "tennis court"]);

    let screws = check(&data.join("screws-yolo"), Kind::Boxes, &[("train", 9, 21), ("val", 10, 29), ("test", 5, 16)]);
    assert_eq!(screws.classes, ["Black screw", "Long screw", "Medium screw", "Short screw"]);
}

fn count(data: &Dataset, test: impl Fn(&Object) -> bool) -> usize {
    data.splits.iter().flat_map(|split| &split.items).flat_map(|item| &item.objects).filter(|one| test(one)).count()
}

fn coco_sets_read_unedited(data: &Path) {
    let food = check(&data.join("food-coco-seg"), Kind::Masks, &[("train", 110, 441)]);
    assert_eq!(food.classes, ["food", "carbs", "meat", "veg"]);
    assert_eq!([0, 1, 2, 3].map(|class| count(&food, |object| object.class == class)), [0, 126, 153, 162]);

    let tiny = data.join("coco-tiny");
    let masks = check(&tiny, Kind::Masks, &[("train", 50, 470)]);
    assert_eq!((masks.classes.len(), masks.category_ids.as_ref().unwrap()[79]), (80, 90));
    assert_eq!(count(&masks, |object| object.crowd), 5);
    assert_eq!(dataset::read(&tiny.join("annotations/instances_train2017.json")).0, Some(masks));
    for kind in [Kind::Boxes, Kind::Oriented] {
        check_for(&tiny, Some(kind), kind, &[("train", 50, 470)]);
    }
    let people = check_for(&tiny, Some(Kind::Keypoints), Kind::Keypoints, &[("train", 50, 99)]);
    assert_eq!(count(&people, |object| object.keypoints.iter().any(Keypoint::is_labelled)), 57);
    assert_eq!(people.skeleton.unwrap().mirror.unwrap(), [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]);
}

fn exported_samples_read_unedited(data: &Path) {
    let cvat = data.join("format-samples/cvat-yolo");
    let styles = ["", "_with_list_of_imgs", "_with_list_of_names", "_with_subset_txt"];
    for name in styles.map(|style| format!("yolov8_detection{style}")).into_iter().chain(["yolo".to_owned()]) {
        let sample = check(&cvat.join(name), Kind::Boxes, &[("train", 1, 2)]);
        assert_eq!(sample.classes[sample.splits[0].items[0].objects[1].class], "label_4");
    }
    check(&cvat.join("yolov8_oriented_boxes"), Kind::Oriented, &[("train", 1, 2)]);
    check(&cvat.join("yolov8_segmentation"), Kind::Masks, &[("train", 1, 2)]);
    for name in ["yolov8_pose", "yolov8_pose_two_values_per_point"] {
        let sample = check(&cvat.join(name), Kind::Keypoints, &[("train", 1, 1)]);
        assert_eq!(sample.splits[0].items[0].objects[0].keypoints[2], Keypoint { at: [7.5, 6.0], visibility: 2.0 });
    }
    check(&data.join("format-samples/roboflow/yolo_obb"), Kind::Oriented, &[("train", 2, 2), ("val", 1, 2)]);
}

fn xml_sets_read_unedited(data: &Path) {
    // Of 970 and 385 boxes, one each has no area.
    let blood = check(&data.join("bccd-voc"), Kind::Boxes, &[("train", 70, 969), ("val", 30, 384), ("test", 24, 301)]);
    assert_eq!(blood.classes, ["Platelets", "RBC", "WBC"]);
    assert_eq!([0, 1, 2].map(|class| count(&blood, |object| object.class == class)), [106, 1426, 122]);

    let samples = data.join("format-samples");
    check(&samples.join("roboflow/voc"), Kind::Boxes, &[("train", 2, 2), ("val", 1, 2)]);
    check(&samples.join("cvat-xml/export_task"), Kind::Boxes, &[("train", 2, 1)]);
    check(&samples.join("cvat-xml/export_project"), Kind::Boxes, &[("train", 2, 2), ("val", 2, 2), ("test", 2, 2)]);
}

fn labels_without_images_are_counted(data: &Path) {
    let cases = [
        ("coco-eval-vectors", Kind::Masks, 100, 839),
        ("coco-eval-vectors/keypoints", Kind::Keypoints, 1, 14),
        ("dota-samples/labelTxt-without-images", Kind::Oriented, 5, 384),
        ("format-samples/ssdd-rotated-voc", Kind::Oriented, 5, 6),
        ("format-samples/label-studio/data.json", Kind::Boxes, 2, 4),
        ("format-samples/label-studio/data_obb.json", Kind::Oriented, 3, 25),
        ("format-samples/label-studio/data_polygons.json", Kind::Masks, 1, 1),
    ];
    for (path, kind, images, objects) in cases {
        let (labels, findings) = dataset::read(&data.join(path));
        let errors = Vec::from_iter(findings.iter().filter(|finding| finding.is_error()).map(|finding| &*finding.code));
        assert_eq!(errors, ["no-images"], "{path}");
        let labels = labels.unwrap();
        assert_eq!(
            (labels.kind, labels.splits[0].items.len(), count(&labels, |_| true)),
            (kind, images, objects),
            "{path}"
        );
    }
}
