//! Flags and fields that do not mean what their format says.

use crate::support::{Folder, rect};
use plumbline_findings::Severity::{Error, Warning};
use plumbline_vision::dataset::{self, Kind};
use plumbline_vision::geometry::{Mask, RotatedBox, Shape};
use serde_json::{Value, json};

/// Each annotation is of a cat in the one image, unless it says otherwise.
fn coco(annotations: &[Value], supercategory: &str) -> String {
    let complete = |fields: &Value| {
        let mut annotation = json!({"image_id": 1, "category_id": 1});
        annotation.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        annotation
    };
    let categories =
        [(1, "cat"), (2, "dog")].map(|(id, name)| json!({"id": id, "name": name, "supercategory": supercategory}));
    let images = json!([{"id": 1, "file_name": "a.png", "width": 200, "height": 100}]);
    json!({"images": images, "categories": categories, "annotations": Vec::from_iter(annotations.iter().map(complete))})
        .to_string()
}

fn labelled(annotations: &[Value]) -> Folder {
    Folder::with(&[("a.png", ""), ("labels.json", &coco(annotations, ""))])
}

fn flagged_mask(has_hole: bool) -> Value {
    let inside = |x: u32, y: u32| !has_hole || x != 30 || y != 20;
    let counts = Mask::from_fn(200, 100, &rect(20.0, 10.0, 60.0, 40.0), inside).coco_counts();
    json!({"iscrowd": 1, "segmentation": {"size": [100, 200], "counts": counts}})
}

fn triangles(count: u32) -> Vec<Value> {
    (0..count).map(|at| json!({"segmentation": [[10 * at, 50, 10 * at + 9, 50, 10 * at, 70]]})).collect()
}

#[test]
fn masks_that_a_tool_flags_are_learnt_and_real_crowds_are_not() {
    let with_attributes = |attributes: Value| {
        let mut mask = flagged_mask(false);
        mask["attributes"] = attributes;
        mask
    };
    let two_parts = json!({"segmentation": [[100, 0, 109, 0, 100, 9], [120, 0, 129, 0, 120, 9]]});
    let cases = [
        (with_attributes(json!({"occluded": false})), triangles(12), "", false),
        (with_attributes(json!({"occluded": false, "is_crowd": true})), triangles(1), "", true),
        (flagged_mask(true), triangles(1), "", false),
        (flagged_mask(true), triangles(12), "common-objects", false),
        (flagged_mask(true), triangles(12), "animal", true),
        (flagged_mask(true), vec![two_parts], "common-objects", true),
        (flagged_mask(false), triangles(1), "", true),
    ];
    for (case, (mask, others, supercategory, is_crowd)) in cases.into_iter().enumerate() {
        let folder =
            Folder::with(&[("a.png", ""), ("labels.json", &coco(&[vec![mask], others].concat(), supercategory))]);
        for kind in [Kind::Masks, Kind::Boxes] {
            assert_eq!(folder.objects_for(kind)[0].crowd, is_crowd, "case {case}");
        }
        assert_eq!(folder.codes(Warning), Vec::from_iter((!is_crowd).then_some("crowd-flag")), "case {case}");
    }
}

#[test]
fn a_split_or_class_with_nothing_to_learn_or_score_is_an_error() {
    let codes = |folder: &Folder, severity| {
        let findings = dataset::check_flags(&folder.dataset(), folder.path()).into_iter();
        Vec::from_iter(findings.filter(|finding| finding.severity == severity).map(|finding| finding.code))
    };
    let crowd = json!({"category_id": 2, "iscrowd": 1, "bbox": [1, 2, 30, 40]});
    assert_eq!(codes(&labelled(std::slice::from_ref(&crowd)), Error), ["split-unlabelled"]);
    assert_eq!(codes(&labelled(&[crowd, json!({"bbox": [50, 2, 30, 40]})]), Error), ["class-ignored"]);

    let row = |left: u32, end: &str| format!("{left} 0 {0} 0 {0} 9 {left} 9 {end}\n", left + 9);
    let train = row(0, "cat 0") + &row(20, "dog 1");
    let folder = Folder::with(&[("train/a.png", ""), ("train/a.txt", &train), ("val/b.png", "")]);
    let cases = [
        (row(0, "cat 1"), vec!["split-unlabelled"], vec![]),
        (row(0, "cat 0") + &row(20, "dog 1") + &row(40, "dog 1"), vec!["class-ignored"], vec![]),
        (row(0, "cat 0") + &row(20, "dog 1"), vec![], vec!["class-ignored"]),
    ];
    for (rows, errors, warnings) in cases {
        folder.put("val/b.txt", rows);
        assert_eq!(codes(&folder, Error), errors);
        assert_eq!(codes(&folder, Warning), warnings);
    }
}

#[test]
fn a_bbox_is_read_in_the_order_that_its_file_proves() {
    let triangle = json!([[20, 10, 60, 10, 20, 40]]);
    let cases = [
        json!({"bbox": [20, 10, 60, 40], "bbox_mode": 0}),
        json!({"bbox": [0.1, 0.1, 0.2, 0.3], "bbox_mode": "BoxMode.XYWH_REL"}),
        json!({"bbox": [20, 10, 60, 40], "area": 1200}),
        json!({"bbox": [20, 10, 60, 40], "segmentation": triangle}),
        json!({"bbox": [40, 25, 40, 30], "segmentation": triangle}),
        json!({"bbox": [20, 10, 40, 30], "area": 1200}),
    ];
    for annotation in cases {
        let found = labelled(std::slice::from_ref(&annotation)).objects_for(Kind::Boxes)[0].shape.envelope();
        assert!(found.iou(&rect(20.0, 10.0, 60.0, 40.0)) > 0.9999, "{annotation}");
    }
    let turned = RotatedBox { cx: 40.0, cy: 25.0, w: 40.0, h: 30.0, angle: -30f64.to_radians() };
    let object = labelled(&[json!({"bbox": [40, 25, 40, 30, 30], "bbox_mode": 4})]).objects().remove(0);
    assert_eq!(object.shape, Shape::Quad(turned.corners()));
    let mixed = json!({"bbox": [20, 10, 40, 30], "segmentation": [[0.1, 0.1, 0.3, 0.1, 0.1, 0.4]]});
    assert_eq!(labelled(&[mixed]).codes(Error), ["label-units"]);
}

#[test]
fn a_box_is_never_learnt_as_a_mask() {
    let triangle = "0 0.1 0.1 0.4 0.1 0.4 0.5\n";
    for (images, left) in [(100, Some(99)), (3, None)] {
        let folder = crate::formats::labelled(crate::formats::Format::Yolo, &vec![vec![]; images]);
        (0..images).for_each(|number| drop(folder.put(&format!("images/{number}.txt"), triangle)));
        folder.put("images/1.txt", format!("{triangle}0 0.7 0.7 0.2 0.2"));
        let (masks, findings) = dataset::read_for(folder.path(), Some(Kind::Masks));
        assert_eq!((&*findings[0].code, findings[0].line), ("outline-missing", Some(2)));
        assert_eq!(masks.filter(|_| !findings[0].is_error()).map(|data| data.splits[0].items.len()), left);
        assert_eq!(folder.dataset().kind, if left.is_some() { Kind::Masks } else { Kind::Boxes });
    }
}

#[test]
fn a_level_skeleton_gets_a_box() {
    let points = "<points label='a' points='20,30'/><points label='b' points='60,30'/>";
    let cvat =
        format!("<annotations><image name='a.png'><skeleton label='rod'>{points}</skeleton></image></annotations>");
    let coco = coco(&[json!({"bbox": [20, 30, 40, 0], "keypoints": [20, 30, 2, 60, 30, 2]})], "");
    for file in [("a.xml", &cvat[..]), ("a.json", &coco), ("a.txt", "0 0.2 0.3 0.2 0 0.1 0.3 2 0.3 0.3 2")] {
        let found = Folder::with(&[("a.png", ""), file]).objects()[0].shape.envelope();
        assert!(found.iou(&rect(20.0, 28.0, 60.0, 32.0)) > 0.9999, "{}: {found:?}", file.0);
    }
}

#[test]
fn predicted_poses_are_not_taken_for_polygons() {
    for points in [1, 2, 3, 17] {
        let row = |score: f64| {
            let point = |at: u32| {
                format!(" {} {} 0.{}", 0.6 + 0.01 * f64::from(at * 7 % 9), 0.3 - 0.01 * f64::from(at * 5 % 7), 60 + at)
            };
            format!("0 0.62 0.28 0.2 0.25{} {score}\n", String::from_iter((0..points).map(point)))
        };
        let folder = Folder::with(&[("a.png", ""), ("a.txt", &(row(0.9) + &row(0.4)))]);
        for wanted in [None, Some(Kind::Masks), Some(Kind::Keypoints)] {
            let (data, findings) = dataset::read_for(folder.path(), wanted);
            assert!(data.is_none() && findings[0].message.contains("a score"), "{points}: {findings:?}");
        }
    }
    let heptagon = (0..7)
        .map(|at| f64::from(at) * 0.9)
        .map(|turn| format!(" {} {}", 0.5 + 0.2 * turn.cos(), 0.5 + 0.2 * turn.sin()));
    assert_eq!(
        Folder::with(&[("a.png", ""), ("a.txt", &format!("0{}", String::from_iter(heptagon)))]).dataset().kind,
        Kind::Masks
    );
}

#[test]
fn each_class_may_list_the_keypoints_in_its_own_order() {
    let yaml = "names: [a, b]\nkpt_shape: [2, 3]\nkpt_names: {0: [head, tail], 1: [tail, head]}";
    let rows = "0 0.2 0.5 0.2 0.2 0.1 0.5 2 0.3 0.5 1\n1 0.7 0.5 0.2 0.2 0.8 0.5 1 0.6 0.5 2";
    let folder = Folder::with(&[("a.png", ""), ("a.txt", rows), ("data.yaml", yaml)]);
    assert_eq!(folder.dataset().skeleton.unwrap().names, ["head", "tail"]);
    assert_eq!(Vec::from_iter(folder.objects().iter().map(|object| object.keypoints[0].at[0])), [20.0, 120.0]);
}

#[test]
fn a_file_for_no_split_joins_train_only_if_it_is_the_default_subset() {
    let file = |image: &str| coco(&[json!({"bbox": [1, 2, 30, 40]})], "").replace("a.png", image);
    let folder = Folder::with(&[("a.png", ""), ("b.png", ""), ("c.png", "")]);
    folder.put("instances_Train.json", file("a.png"));
    folder.put("instances_Validation.json", file("b.png"));
    let extra = folder.put("instances_default.json", file("c.png"));
    assert_eq!(folder.counts(), "train 2 2, val 1 1");
    std::fs::rename(extra, folder.join("instances_golden.json")).unwrap();
    assert_eq!(folder.findings(Error), ["split-unknown instances_golden.json:1"]);
    folder.put("data.yaml", "train: instances_Train.json\ntest: instances_golden.json");
    assert_eq!(folder.counts(), "train 1 1, val 1 1, test 1 1");
}
