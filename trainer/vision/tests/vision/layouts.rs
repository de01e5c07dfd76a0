//! Finding splits, images and label files.

use crate::support::Folder;
use plumbline_findings::Severity::{Error, Note, Warning};
use plumbline_vision::dataset::{self, Item, Split};

const BOX: &str = "0 0.5 0.5 0.25 0.5";

/// Images with one object each. `{}` in a path is `images` for the image and `labels` for its label file.
fn labelled(stems: &[&str], others: &[(&str, &str)]) -> Folder {
    let pair =
        |stem: &&str| [(stem.replace("{}", "images") + ".png", ""), (stem.replace("{}", "labels") + ".txt", BOX)];
    let files: Vec<_> = stems.iter().flat_map(pair).collect();
    let files = files.iter().map(|(name, text)| (name.as_str(), *text)).chain(others.iter().copied());
    Folder::with(&Vec::from_iter(files))
}

/// Such as `train a1 b0, val c1`: each image's stem and its number of objects.
#[track_caller]
fn contents(folder: &Folder) -> String {
    let item = |item: &Item| format!(" {}{}", item.image.file_stem().unwrap().display(), item.objects.len());
    let split = |split: &Split| split.name.clone() + &String::from_iter(split.items.iter().map(item));
    Vec::from_iter(folder.dataset().splits.iter().map(split)).join(", ")
}

#[test]
fn conventional_layouts_need_no_yaml() {
    let cases: [(&[&str], &str); 9] = [
        (&["train/{}/b", "train/{}/sub/a", "valid/{}/c", "test/{}/d"], "train a1 b1, val c1, test d1"),
        (&["{}/train2017/a", "{}/val2017/b"], "train a1, val b1"),
        (&["Training/a", "VALIDATION/b"], "train a1, val b1"),
        (&["train/{}/a", "trainval/{}/a", "trainval/{}/b", "val/{}/b"], "train a1, val b1"),
        (&["{}/a", "test/{}/b"], "train a1, test b1"),
        (&["{}/b", "{}/a.v2"], "train a.v21 b1"),
        (&["a", "test", "img/b"], "train a1 b1 test1"),
        (&["monday/{}/b", "tuesday/{}/a"], "train a1 b1"),
        (&["export/train/{}/a", "export/val/{}/b"], "train a1, val b1"),
    ];
    for (stems, wanted) in cases {
        let folder = labelled(stems, &[("README.txt", "hello")]);
        assert_eq!((contents(&folder).as_str(), folder.findings(Warning)), (wanted, vec![]), "{stems:?}");
    }
}

#[test]
fn a_label_file_is_found_under_its_usual_names() {
    let cases = [
        ("Images/A.JPG", "Labels/a.TXT"),
        ("images/A.png", "labels/A.png.txt"),
        ("photos/A.png", "labels/A.txt"),
        ("train/A.png", "labels/train/A.txt"),
        ("train/A.png", "train/labels/A.txt"),
        ("JPEGImages/A.jpg", "annfiles/A.txt"),
    ];
    for (image, labels) in cases {
        assert_eq!(contents(&Folder::with(&[(image, ""), (labels, BOX)])), "train A1", "{labels}");
    }
}

#[test]
fn the_yaml_file_leads_to_its_splits_from_anywhere() {
    let configs = [
        "train: one/images\nval: two/images",
        "path: .\ntrain: ./one/\nValid: [two/images/b.png]",
        "path: /home/gone/set\ntrain: one\\images\nvalidation: two/images",
        "path: one\ntrain: images\nval: ../two/images",
        "train: ../one/images\nval: C:\\sets\\two\\images",
        "train: lists/first.txt\nval: lists/second.txt",
    ];
    let lists = [("lists/first.txt", "../one/images/a.png\r\n\r\n"), ("lists/second.txt", "\"D:\\old\\b.png\"")];
    for config in configs {
        let folder = labelled(&["one/{}/a", "two/{}/b", "spare/{}/c"], &lists);
        let file = folder.put("data.yaml", config);
        assert_eq!((contents(&folder).as_str(), folder.findings(Warning)), ("train a1, val b1", vec![]), "{config}");
        assert_eq!(dataset::read(&file).0, Some(folder.dataset()));
    }
}

#[test]
fn a_list_picks_from_a_folder_without_orphaning_the_rest() {
    let folder =
        labelled(&["{}/a", "{}/b", "{}/c"], &[("train.txt", "images/c.png\n./images/c.png"), ("val.txt", "a.png")]);
    assert_eq!((contents(&folder).as_str(), folder.findings(Warning)), ("train c1, val a1", vec![]));
    assert_eq!(folder.dataset().folders, ["images", "labels"].map(|name| folder.join(name)));
    assert_eq!(folder.dataset().split("Validation").unwrap().name, "val");
}

#[test]
fn a_listed_image_is_not_guessed_among_several() {
    let folder = labelled(&["x/{}/a", "y/{}/a", "y/{}/b"], &[("train.txt", "old/b.png\nold/a.png\nc.png")]);
    assert_eq!(folder.findings(Error), ["image-missing train.txt:2", "image-missing train.txt:3"]);
}

#[test]
fn an_unlisted_split_is_read_unless_it_already_serves() {
    let folder = labelled(&["{}/train/a", "{}/test/b"], &[("data.yaml", "train: images/train")]);
    assert_eq!(contents(&folder), "train a1, test b1");
    assert!(folder.findings(Note).contains(&"split-unlisted images/test".to_owned()));
    folder.put("data.yaml", "train: images/train\nval: images/test");
    assert_eq!(contents(&folder), "train a1, val b1");
    folder.put("data.yaml", "train: [images/train, images/test]\nval: images/test");
    assert_eq!(folder.findings(Warning), ["split-overlap images/test/b.png"]);
}

#[test]
fn a_missing_split_never_turns_into_another() {
    let folder = labelled(&["{}/a"], &[("data.yaml", "train: images\nval: ../valid/images")]);
    assert_eq!(contents(&folder), "train a1");
    assert_eq!(folder.findings(Warning), ["split-missing data.yaml:2"]);
    folder.put("data.yaml", "\ntrain: [images, more]");
    assert_eq!(folder.findings(Error), ["split-missing data.yaml:2"]);
}

#[test]
fn backgrounds_are_kept_and_counted_apart() {
    let others = [
        ("images/b.png", ""),
        ("labels/b.txt", "\n"),
        ("images/c.png", ""),
        ("images/d.png", ""),
        ("labels/e.txt", BOX),
    ];
    let folder = labelled(&["{}/a"], &others);
    assert_eq!(contents(&folder), "train a1 b0 c0 d0");
    assert_eq!(folder.findings(Warning), ["label-orphan labels/e.txt", "label-missing images/c.png"]);
    let findings = dataset::read(folder.path()).1;
    let message = |code: &str| &findings.iter().find(|finding| finding.code == code).unwrap().message;
    assert!(message("label-missing").contains(": 2") && message("label-empty").ends_with(": 1"));
}

#[test]
fn only_the_test_split_may_lack_labels() {
    let folder = labelled(&["train/{}/a"], &[("test/images/a.png", "")]);
    assert_eq!(contents(&folder), "train a1");
    assert!(folder.findings(Note).contains(&"split-unlabelled test/images".to_owned()));
    folder.put("train/labels/a.txt", "");
    assert_eq!(folder.findings(Error), ["split-unlabelled train/images"]);
    assert_eq!(
        labelled(&["val/{}/a"], &[("train/images/a.png", "")]).findings(Error),
        ["split-unlabelled train/images"]
    );
}

#[test]
fn what_is_no_readable_data_set_says_why() {
    let cases: [(&[(&str, &str)], &str); 5] = [
        (&[], "no-images"),
        (&[("a.png", "")], "split-unlabelled"),
        (
            &[("train/a.png", ""), ("train/_annotations.coco.json", "{}")],
            "format-unsupported train/_annotations.coco.json",
        ),
        (&[("JPEGImages/a.jpg", ""), ("Annotations/a.xml", "<a/>")], "format-unsupported Annotations/a.xml"),
        (&[("a.yaml", "names: [a]"), ("b.yaml", "names: [b]")], "config-ambiguous"),
    ];
    for (files, error) in cases {
        assert_eq!(Folder::with(files).findings(Error), [error]);
    }
    let folder = Folder::with(&[("set.zip", "PK")]);
    let codes = ["absent", "set.zip"].map(|name| dataset::read(&folder.join(name)).1.remove(0).code);
    assert_eq!(codes, ["path-missing", "not-a-dataset"]);
}

#[test]
fn dota_unpacks_into_releases_and_parts() {
    let [one, two] = [1, 2].map(|rows| "0 0 9 0 9 9 0 9 ship 0\n".repeat(rows));
    let folder = Folder::with(&[
        ("train/images/part1/images/a.png", ""),
        ("train/images/part2/b.png", ""),
        ("train/labelTxt-v1.5/DOTA-v1.5_train/a.txt", &one),
        ("train/labelTxt-v1.5/DOTA-v1.5_train/b.txt", &one),
        ("val/images/c.png", ""),
        ("val/labelTxt-v1.0/Val_Task2_gt/c.txt", &two),
        ("val/labelTxt-v1.0/labelTxt/c.txt", &one),
        ("val/labelTxt-v1.5/c.txt", &two),
    ]);
    assert_eq!((contents(&folder).as_str(), folder.findings(Warning)), ("train a1 b1, val c1", vec![]));
}

#[test]
fn a_darknet_file_says_which_list_is_which() {
    let config =
        "classes= 1\r\ntrain = data/first.txt\r\nvalid  = data/test.txt\r\nnames = data/my.list\r\nbackup = backup/";
    let others =
        [("obj.data", config), ("first.txt", "data/obj/a.png"), ("test.txt", "data/obj/b.png"), ("my.list", "cat")];
    let folder = labelled(&["obj/a", "obj/b"], &others);
    assert_eq!((contents(&folder).as_str(), folder.dataset().classes), ("train a1, val b1", vec!["cat".to_owned()]));
    assert_eq!(dataset::read(&folder.join("obj.data")).0, Some(folder.dataset()));
}

#[test]
fn labels_with_no_image_at_all_are_an_error_but_are_returned() {
    let folder =
        Folder::with(&[("labels/val/a.txt", BOX), ("classes.txt", "cat"), ("README.txt", "1 set of 2 cats, 2024")]);
    assert_eq!(folder.findings(Error), ["no-images"]);
    let data = dataset::read(folder.path()).0.unwrap();
    assert_eq!(
        (&data.classes[0][..], data.splits.len(), data.split("val").unwrap().items[0].objects.len()),
        ("cat", 1, 1)
    );
}
