//! Faults that any format can have, in every reader.

use crate::formats::{self, ALL, BROKEN, CAT, Format, Label, SIZED, labelled};
use crate::support::{Folder, assert_near, grey, rect};
use plumbline_findings::Severity::{Error, Warning};
use plumbline_vision::dataset;
use plumbline_vision::geometry::Rect;

#[track_caller]
fn assert_first_box(folder: &Folder, wanted: Rect, format: Format) {
    let found = folder.objects()[0].shape.envelope();
    assert!(found.iou(&wanted) > 0.9999, "{format:?}: {found:?}");
}

fn one_image(folder: &Folder, format: Format, name: &str, size: [u32; 2], label: Label) {
    formats::write(folder, format, size, &[(name.to_owned(), vec![label])]);
}

/// A JPEG of 200 × 100 stored pixels with an EXIF orientation.
fn with_orientation(tag: u8) -> Vec<u8> {
    let plain = grey(200, 100).encoded_as("a.jpg".as_ref()).unwrap();
    let exif = [&b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"[..], &[tag], &[0; 6]];
    [&plain[..2], &exif.concat(), &plain[2..]].concat()
}

#[test]
fn a_box_is_read_with_its_file_and_line() {
    for format in ALL {
        let folder = labelled(format, &[vec![CAT, ("dog", [100.0, 50.0, 150.0, 90.0])]]);
        assert_first_box(&folder, rect(20.0, 10.0, 60.0, 40.0), format);
        assert_eq!(folder.codes(Warning), [""; 0], "{format:?}");
        let item = folder.dataset().splits.remove(0).items.remove(0);
        let lines = std::fs::read_to_string(item.label_file.unwrap()).unwrap().lines().count();
        let [first, second] = [0, 1].map(|index| item.objects[index].place.line);
        assert!(0 < first && first < second && second <= lines, "{format:?}: {first} and {second}");
    }
}

#[test]
fn an_object_that_is_written_twice_is_read_once() {
    for format in ALL {
        let folder = labelled(format, &[vec![CAT, ("cat", [20.0, 50.0, 60.0, 80.0]), CAT, CAT]]);
        assert_eq!(folder.counts(), "train 1 2", "{format:?}");
        // For Label Studio, results with one id are one region.
        assert_eq!(folder.codes(Warning).len(), if format == Format::LabelStudio { 0 } else { 2 }, "{format:?}");
    }
}

#[test]
fn doubtful_boxes_are_kept_and_reported() {
    let cases = [
        (("dog", CAT.1), "object-conflict"),
        (("cat", [20.3, 10.0, 60.0, 40.0]), "object-repeated"),
        (("cat", [100.0, 10.0, 100.5, 40.0]), "object-tiny"),
    ];
    for format in ALL {
        for (other, code) in cases {
            let folder = labelled(format, &[vec![CAT, other]]);
            assert_eq!((folder.counts(), folder.codes(Warning)), ("train 1 2".into(), vec![code.into()]), "{format:?}");
        }
    }
}

#[test]
fn a_few_unreadable_shapes_are_left_out_and_many_are_an_error() {
    for format in ALL {
        let mut images = vec![vec![CAT]; 200];
        // The first image keeps its other object. The second is left out, since it is not a background.
        (images[0], images[1]) = (vec![BROKEN, CAT], vec![BROKEN]);
        let folder = labelled(format, &images);
        assert_eq!((folder.counts(), folder.codes(Warning).len()), ("train 199 199".into(), 2), "{format:?}");
        assert_eq!(labelled(format, &images[..10]).codes(Error).len(), 2, "{format:?}");
    }
}

#[test]
fn a_few_unreadable_images_are_left_out_and_many_are_an_error() {
    for format in ALL {
        let folder = labelled(format, &vec![vec![CAT]; 100]);
        folder.put("images/7.png", "not an image");
        assert_eq!(folder.findings(Warning), ["image-unreadable images/7.png"], "{format:?}");
        assert_eq!(folder.counts(), "train 99 99");
        folder.put("images/8.png", "not an image");
        assert_eq!(folder.codes(Error), ["image-unreadable"; 2], "{format:?}");
    }
}

#[test]
fn an_unreadable_label_file_costs_its_image() {
    for (format, file) in [(Format::Yolo, "7.txt"), (Format::Voc, "7.xml"), (Format::LabelMe, "7.json")] {
        let folder = labelled(format, &vec![vec![CAT]; 100]);
        folder.put(&format!("images/{file}"), b"\xff\x00{");
        assert_eq!((folder.counts(), folder.codes(Warning)), ("train 99 99".into(), vec!["file-encoding".into()]));
    }
}

#[test]
fn damage_past_the_header_is_found_by_decoding() {
    for (images, is_error) in [(100, false), (4, true)] {
        let folder = labelled(Format::Yolo, &vec![vec![CAT]; images]);
        let bytes = std::fs::read(folder.join("images/2.png")).unwrap();
        folder.put("images/2.png", &bytes[..bytes.len() - 40]);
        let mut data = folder.dataset();
        let [finding] = &dataset::leave_out_undecodable(&mut data)[..] else { panic!("not one finding") };
        assert_eq!((&*finding.code, finding.is_error()), ("image-unreadable", is_error));
        assert_eq!(data.splits[0].items.len(), images - 1);
        let unreadable = plumbline_vision::image::Image::read(&folder.join("images/2.png")).unwrap_err();
        assert_eq!(dataset::judge_unreadable(vec![unreadable], images), std::slice::from_ref(finding));
    }
}

#[test]
fn images_in_other_formats_are_counted() {
    for format in ALL {
        let folder = labelled(format, &[vec![CAT]]);
        for name in ["images/a.HEIC", "images/more/b.heic"] {
            folder.put(name, "ftypheic");
        }
        let (_, findings) = dataset::read(folder.path());
        assert_eq!((&*findings[0].code, findings[0].severity), ("image-format", Warning), "{format:?}");
        assert!(findings[0].message.contains("`.heic`") && findings[0].message.contains(": 2"));
    }
}

#[test]
fn labels_for_a_larger_copy_are_scaled_and_those_for_another_shape_refused() {
    for format in SIZED {
        let folder = Folder::with(&[]);
        one_image(&folder, format, "a.png", [400, 200], ("cat", [40.0, 20.0, 120.0, 80.0]));
        assert_first_box(&folder, rect(20.0, 10.0, 60.0, 40.0), format);
        assert_eq!(folder.codes(Warning), ["label-size"], "{format:?}");
        one_image(&folder, format, "a.png", [100, 200], CAT);
        assert_eq!(folder.codes(Error), ["label-size"], "{format:?}");
        // This box fits the image, and not the size that the file gives, so only that size is wrong.
        one_image(&folder, format, "a.png", [100, 200], ("cat", [120.0, 10.0, 160.0, 40.0]));
        assert_first_box(&folder, rect(120.0, 10.0, 160.0, 40.0), format);
    }
}

#[test]
fn labels_that_lie_outside_many_images_are_refused() {
    for format in [Format::Dota, Format::CreateMl] {
        let folder = labelled(format, &vec![vec![CAT, ("cat", [220.0, 120.0, 300.0, 180.0])]; 2]);
        assert_eq!(folder.codes(Error), ["label-size"], "{format:?}");
    }
}

#[test]
fn labels_for_the_stored_pixels_are_turned_with_the_image() {
    let turned = [
        (5, rect(10.0, 20.0, 40.0, 60.0)),
        (6, rect(60.0, 20.0, 90.0, 60.0)),
        (7, rect(60.0, 140.0, 90.0, 180.0)),
        (8, rect(10.0, 140.0, 40.0, 180.0)),
    ];
    for format in SIZED {
        for (tag, wanted) in turned {
            let folder = Folder::with(&[]);
            folder.put("a.jpg", with_orientation(tag));
            one_image(&folder, format, "a.jpg", [200, 100], CAT);
            assert_first_box(&folder, wanted, format);
            one_image(&folder, format, "a.jpg", [100, 200], CAT);
            assert_first_box(&folder, rect(20.0, 10.0, 60.0, 40.0), format);
        }
        // A half turn keeps the size, but the other image shows that the tool ignored the tags.
        let folder = Folder::with(&[]);
        folder.put("a.jpg", with_orientation(3));
        folder.put("b.jpg", with_orientation(6));
        formats::write(&folder, format, [200, 100], &["a.jpg", "b.jpg"].map(|name| (name.to_owned(), vec![CAT])));
        assert_first_box(&folder, rect(140.0, 60.0, 180.0, 90.0), format);
    }
}

#[test]
fn fractions_are_scaled_where_the_fields_are_named_and_else_refused() {
    let fractions = ("cat", [0.1, 0.1, 0.3, 0.4]);
    for format in [Format::Voc, Format::Cvat, Format::LabelMe, Format::CreateMl, Format::Csv] {
        assert_first_box(&labelled(format, &[vec![fractions]]), rect(20.0, 10.0, 60.0, 40.0), format);
        assert_eq!(labelled(format, &[vec![fractions], vec![CAT]]).codes(Error), ["label-units"], "{format:?}");
    }
    for format in [Format::Coco, Format::LabelStudio, Format::Dota] {
        assert_eq!(labelled(format, &[vec![fractions]]).codes(Error), ["label-units"], "{format:?}");
    }
}

#[test]
fn boxes_in_another_order_are_refused() {
    let corners = [[120.0, 50.0, 180.0, 90.0], [110.0, 40.0, 190.0, 80.0], [130.0, 60.0, 170.0, 95.0]];
    let as_size = Vec::from(corners.map(|[x1, y1, x2, y2]| ("cat", [x1, y1, x1 + x2, y1 + y2])));
    assert_eq!(labelled(Format::Coco, &[as_size]).codes(Error), ["label-units"]);
    let as_corners = Vec::from(corners.map(|[x1, y1, x2, y2]| ("cat", [x1, y1, x2 - x1, y2 - y1])));
    for format in [Format::Voc, Format::Csv] {
        assert_eq!(labelled(format, std::slice::from_ref(&as_corners)).codes(Error), ["label-units"], "{format:?}");
    }
    let rows = "0 0.1 0.1 0.5 0.4\n0 0.2 0.1 0.9 0.3\n0 0.05 0.5 0.4 0.9";
    assert_eq!(Folder::with(&[("a.png", ""), ("a.txt", rows)]).codes(Error), ["label-units"]);
}

#[test]
fn splits_come_from_folders_lists_and_the_yaml_file() {
    let write = |format, paths: &[&str], others: &[(&str, &str)]| {
        let folder = Folder::with(others);
        formats::write(
            &folder,
            format,
            [200, 100],
            &Vec::from_iter(paths.iter().map(|&path| (path.to_owned(), vec![CAT]))),
        );
        folder
    };
    for format in ALL {
        let worded = write(format, &["train_day/a.png", "val_night/b.png", "Test set/c.png", "holdout/d.png"], &[]);
        assert_eq!(worded.counts(), "train 1 1, val 1 1, test 2 2", "{format:?}");
        let lists = [("train.txt", "images/a.png\nimages/b.png"), ("val.txt", "images/c.png")];
        assert_eq!(
            write(format, &["images/a.png", "images/b.png", "images/c.png"], &lists).counts(),
            "train 2 2, val 1 1"
        );
        let yaml = [("data.yaml", "train: one\nval: two")];
        assert_eq!(write(format, &["one/a.png", "two/b.png"], &yaml).counts(), "train 1 1, val 1 1", "{format:?}");
        let stray = write(format, &["train/a.png", "golden/b.png"], &[]);
        assert_eq!(
            (stray.counts(), stray.codes(Warning)),
            ("train 1 1".into(), vec!["split-unknown".into()]),
            "{format:?}"
        );
        assert_eq!(write(format, &["crash_test/a.png", "other/b.png"], &[]).counts(), "train 2 2", "{format:?}");
    }
}

#[test]
fn a_folder_of_labels_goes_with_the_images_of_its_name() {
    for (format, extension) in [(Format::Yolo, "txt"), (Format::Voc, "xml"), (Format::LabelMe, "json")] {
        let folder = Folder::with(&[]);
        for (ending, left) in [("", 20.0), ("r", 30.0)] {
            one_image(
                &folder,
                format,
                &format!("train/trainimg{ending}/a.png"),
                [200, 100],
                ("cat", [left, 10.0, 60.0, 40.0]),
            );
            let moved = folder.put(&format!("train/trainlabel{ending}/a.{extension}"), "");
            std::fs::rename(folder.join(&format!("train/trainimg{ending}/a.{extension}")), moved).unwrap();
        }
        let items = folder.dataset().splits.remove(0).items;
        assert!(items.len() == 2 && items[1].image.ends_with("trainimgr/a.png"), "{format:?}");
        assert_near(items[1].objects[0].shape.envelope().x1, 30.0, 1e-9);
    }
}

#[test]
fn class_names_that_look_like_slips_are_reported() {
    for name in ["CAT", "cat.", "ｃａｔ"] {
        let folder = labelled(Format::Csv, &[vec![CAT], vec![(name, CAT.1)]]);
        assert_eq!(folder.codes(Warning), ["class-spelling"], "{name}");
    }
}
