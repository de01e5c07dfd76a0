//! COCO JSON.

use crate::support::{Folder, rect};
use plumbline_findings::Severity::{Error, Note, Warning};
use plumbline_vision::dataset::{self, Kind};
use plumbline_vision::geometry::{Keypoint, RotatedBox, Shape};

const CATS: &str = r#"{"id": 7, "name": "cat"}"#;
const BOX: &str = r#""bbox": [10, 20, 30, 40]"#;

/// The categories are on line 2, the image on line 3, and the annotations on line 4 and those after it.
fn file(image: &str, categories: &str, annotations: &[&str]) -> String {
    let entry = |fields: &&str| {
        let category = if fields.contains("category_id") { "" } else { r#""category_id": 7, "# };
        format!(r#"{{"image_id": 5, {category}{fields}}}"#)
    };
    let annotations = Vec::from_iter(annotations.iter().map(entry)).join(",\n");
    let image = format!(r#"{{"id": 5, "file_name": "{image}", "width": 200, "height": 100}}"#);
    format!("{{\n\"categories\": [{categories}],\n\"images\": [{image}],\n\"annotations\": [{annotations}]}}")
}

fn labelled(categories: &str, annotations: &[&str]) -> Folder {
    Folder::with(&[("a.png", ""), ("labels.json", &file("a.png", categories, annotations))])
}

#[test]
fn every_form_of_segmentation_gives_its_pixels() {
    let forms = [
        "[[1, 0, 3, 0, 3, 100, 1, 100]]",
        "[[1, 0, 2, 0, 2, 100, 1, 100], [2, 0, 3, 0, 3, 100, 2, 100], []]",
        "[1, 0, 3.0, 0, \"3\", 100, 1, 100]",
        "[[[1, 0], [3, 0], [3, 100], [1, 100]]]",
        r#"{"size": [100, 200], "counts": [100, 200, 19700]}"#,
        r#"{"size": [100.0, "200"], "counts": [100.0, 200.0, 19700.0]}"#,
        r#"{"counts": "T3X6dWc0", "size": [100, 200]}"#,
    ];
    for form in forms {
        let folder = labelled(CATS, &[&format!(r#""iscrowd": true, "area": 9.5, "segmentation": {form}"#)]);
        let object = folder.objects_for(Kind::Masks).remove(0);
        assert_eq!(object.mask(200, 100).unwrap().coco_counts(), "T3X6dWc0", "{form}");
        assert_eq!((object.shape.envelope(), object.crowd, object.area), (rect(1.0, 0.0, 3.0, 100.0), true, Some(9.5)));
    }
}

#[test]
fn outlines_serve_every_task_but_pose() {
    let folder = labelled(CATS, &[r#""segmentation": [[50, 10, 80, 40, 70, 50, 55, 30, 40, 20]]"#]);
    assert_eq!(folder.dataset().kind, Kind::Masks);
    assert_eq!(folder.objects_for(Kind::Boxes)[0].shape, Shape::Upright(rect(40.0, 10.0, 80.0, 50.0)));
    let tilted = Shape::Quad([[50.0, 10.0], [80.0, 40.0], [70.0, 50.0], [40.0, 20.0]]);
    assert!(folder.objects_for(Kind::Oriented)[0].shape.iou(&tilted) > 0.999_999);
    for (folder, kind) in [(folder, Kind::Keypoints), (labelled(CATS, &[BOX]), Kind::Masks)] {
        let (data, findings) = dataset::read_for(folder.path(), Some(kind));
        assert_eq!((data, &*findings[0].code), (None, "task-labels"));
    }
}

#[test]
fn a_rotation_attribute_turns_the_box() {
    let folder = labelled(CATS, &[&format!(r#"{BOX}, "segmentation": [], "attributes": {{"rotation": 30}}"#)]);
    let turned = RotatedBox { cx: 25.0, cy: 40.0, w: 30.0, h: 40.0, angle: 30f64.to_radians() };
    assert_eq!(folder.objects()[0].shape, Shape::Quad(turned.corners()));
}

#[test]
fn classes_follow_the_ids_in_use_and_are_matched_by_name() {
    let categories = r#"{"id": 0, "name": "cat"}, {"id": 7, "name": "cat"}, {"id": "3", "name": "dog"}"#;
    let folder = Folder::with(&[
        ("train/a.png", ""),
        ("train/_annotations.coco.json", &file("a.png", categories, &[BOX])),
        ("valid/a.png", ""),
        ("valid/_annotations.coco.json", &file("a.png", r#"{"id": 7.0, "name": "cat"}"#, &[BOX])),
    ]);
    let data = folder.dataset();
    assert_eq!((data.classes.join(" "), data.category_ids.clone()), ("dog cat".into(), Some(vec![3, 7])));
    let val = &data.split("val").unwrap().items[0];
    assert_eq!((val.id, val.objects[0].class, &val.image), (Some(5), 1, &folder.join("valid/a.png")));
    assert!(folder.findings(Note).contains(&"class-merged train/_annotations.coco.json:2".to_owned()));
    folder.put("valid/_annotations.coco.json", file("a.png", r#"{"id": 7, "name": "owl"}"#, &[BOX]));
    assert_eq!((folder.findings(Warning), folder.dataset().category_ids), (vec!["class-ids".to_owned()], None));
}

#[test]
fn an_image_is_found_wherever_it_went() {
    let images = ["images/train/a.png", "images/val/a.png", "x/b.png", "y/b.png", "z/c.png"].map(|name| (name, ""));
    let cases = [("a.png", "images/val/a.png"), (r"C:\\old\\y\\B.PNG", "y/b.png"), ("gone/c.jpg", "z/c.png")];
    let folder = Folder::with(&images);
    for (written, found) in cases {
        let labels = folder.put("annotations/instances_val.json", file(written, CATS, &[BOX]));
        assert_eq!(folder.dataset().split("val").unwrap().items[0].image, folder.join(found));
        assert_eq!(dataset::read(&labels).0, Some(folder.dataset()));
    }
    folder.put("annotations/instances_val.json", file("b.png", CATS, &[BOX]));
    assert_eq!(folder.findings(Error), ["image-ambiguous annotations/instances_val.json:3"]);
    folder.put("annotations/instances_val.json", file("d.png", CATS, &[BOX]));
    assert_eq!(folder.findings(Error), ["no-images"]);
    assert_eq!(folder.findings(Warning), ["image-missing annotations/instances_val.json:3"]);
}

#[test]
fn a_file_for_all_images_never_joins_train() {
    let [a, b] = ["a.png", "b.png"].map(|image| file(image, CATS, &[BOX]));
    let files =
        [("a.png", ""), ("b.png", ""), ("train.json", &a), ("val.json", &b), ("all.json", &b), ("trainval.json", &b)];
    assert_eq!(Folder::with(&files).counts(), "train 1 1, val 1 1");
}

#[test]
fn each_bad_annotation_is_an_error_at_its_line() {
    let cases = [
        (r#""bbox": [1, 2, 3]"#, "label-entry"),
        (r#""bbox": [1, 2, 3, 4, 0.5]"#, "label-entry"),
        (r#""bbox": [1, 2, 3, null]"#, "label-entry"),
        (r#""bbox": [1, 2, 3, 1e30]"#, "label-units"),
        (r#""area": 3"#, "label-entry"),
        (r#""category_id": 1, "bbox": [1, 2, 3, 4]"#, "class-id"),
        (r#""segmentation": [[1, 2, 3, 4, 5, 6, 7]]"#, "label-entry"),
        (r#""segmentation": {"size": [200, 100], "counts": [100, 200, 19700]}"#, "label-entry"),
        (r#""segmentation": {"size": [100, 200], "counts": [100, 200]}"#, "label-entry"),
        (r#""keypoints": [1, 2, 2, 4]"#, "label-entry"),
    ];
    for (bad, code) in cases {
        assert_eq!(labelled(CATS, &[BOX, bad, BOX]).findings(Error), [format!("{code} labels.json:5")], "{bad}");
    }
    let folder = labelled(CATS, &[BOX]);
    folder.put("labels.json", &file("a.png", CATS, &[BOX, BOX])[..200]);
    assert_eq!(folder.findings(Error), ["label-syntax labels.json:5"]);
    folder.put("labels.json", file("a.png", CATS, &[BOX]).replace("200, \"height\": 100", "100, \"height\": 200"));
    assert_eq!(folder.findings(Error), ["label-size labels.json:3"]);
}

#[test]
fn categories_share_one_skeleton_by_the_names_of_their_points() {
    let categories = concat!(
        r#"{"id": 7, "name": "cat", "keypoints": ["LEar", "nose", "REar"], "skeleton": [[1, 2]]}, "#,
        r#"{"id": 8, "name": "fish", "keypoints": ["fin", "nose"], "sigmas": [0.5, 0.25]}"#
    );
    let fish = format!(r#""category_id": 8, {BOX}, "keypoints": [1, 2, 1, 3, 4, 2]"#);
    let folder = labelled(categories, &[&fish, &format!(r#"{BOX}, "keypoints": [1, 2, 2, 0, 0, 0, 0, 0, 0]"#)]);
    let skeleton = folder.dataset().skeleton.unwrap();
    assert_eq!((skeleton.mirror.unwrap(), skeleton.limbs), (vec![2, 1, 0, 3], vec![[0, 1]]));
    assert_eq!(skeleton.sigmas, [0.072, 0.25, 0.072, 0.5]);
    let (none, at) = (Keypoint::default(), |at, visibility| Keypoint { at, visibility });
    assert_eq!(folder.objects()[0].keypoints, [none, at([3.0, 4.0], 2.0), none, at([1.0, 2.0], 1.0)]);
    assert_eq!(folder.objects()[1].keypoints, [at([1.0, 2.0], 2.0), none, none, none]);
}

#[test]
fn the_empty_file_of_a_split_is_not_passed_over() {
    let folder = Folder::with(&[("a.png", ""), ("set_train.json", &file("a.png", CATS, &[BOX])), ("notes.json", "")]);
    assert_eq!(folder.counts(), "train 1 1");
    folder.put("set_val.json", "");
    assert_eq!(folder.findings(Error), ["label-syntax set_val.json:1"]);
}

#[test]
fn an_accent_is_the_same_composed_or_not() {
    let categories = r#"{"id": 7, "name": "Ka\u0308fer"}, {"id": 8, "name": "Käfer"}"#;
    let folder = Folder::with(&[("a\u{308}.png", ""), ("labels.json", &file("ä.png", categories, &[BOX]))]);
    assert_eq!(folder.dataset().classes, ["Käfer"]);
}
