//! Rows and class names.

use crate::support::{Folder, rect};
use plumbline_findings::Severity::{Error, Note, Warning};
use plumbline_vision::dataset::{self, Kind, Object};
use plumbline_vision::geometry::Shape;

const BOX: &str = "1 0.5 0.5 0.25 0.5";
const SHIP: &str = "10 20 50.5 20 50.5 40 10 40 oil-tanker 1";

/// One image of 200 × 100 pixels with these labels.
fn labelled(text: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::with(&[("images/a.png", ""), ("data.yaml", "names: [cat, oil tanker]")]);
    folder.put("labels/a.txt", text);
    folder
}

/// The same row as tools, spreadsheets and people save it.
fn spellings(row: &str, columns: &str) -> Vec<Vec<u8>> {
    let decimal_commas = row.replace('.', ",");
    let texts = [
        row.to_owned(),
        format!("\u{feff}{row}\r\n"),
        format!("\"{row}\""),
        format!("\r\r  {row} \r\u{1a}"),
        format!("imagesource:GoogleEarth\ngsd: null\n# checked\n{row} # twice\n"),
        format!("Labels of 2024\n\n{columns}\n{row}\n;;;;\n,,,,\n"),
        format!("\"{}\"", decimal_commas.replace(' ', "\",\"")),
        decimal_commas.replace(' ', ";"),
        decimal_commas,
    ];
    let separated =
        ["\t", "   ", ",", ", ", " ,", " , ", ";", "|", "\u{a0}"].map(|separator| row.replace(' ', separator));
    let utf16 = format!("\u{feff}{row}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.into_iter().chain(separated).map(String::into_bytes).chain([utf16]).collect()
}

#[test]
fn rows_mean_the_same_however_they_are_saved() {
    let quad = |y1, y2| Shape::Quad(rect(10.0, y1, 50.5, y2).corners());
    let mut ship = Object::new(1, quad(20.0, 40.0));
    ship.difficult = true;
    let oriented = Object::new(1, Shape::Quad([[100.0, 0.0], [200.0, 50.0], [100.0, 100.0], [50.0, 50.0]]));
    let cases = [
        (BOX, "class x_center y_center width height", Object::new(1, Shape::Upright(rect(75.0, 25.0, 125.0, 75.0)))),
        ("1.0 5e-1 0 1 0.5 0.5 1 0.25 0.5", "id x1 y1 x2 y2 x3 y3 x4 y4", oriented),
        (SHIP, "X1 Y1 X2 Y2 X3 Y3 X4 Y4 Category Difficulty", ship),
    ];
    for (row, columns, wanted) in cases {
        for bytes in spellings(row, columns) {
            let folder = labelled(&bytes);
            assert_eq!(folder.objects(), std::slice::from_ref(&wanted), "{:?}", String::from_utf8_lossy(&bytes));
            assert_eq!(folder.dataset().kind == Kind::Oriented, row != BOX);
        }
    }
}

#[test]
fn a_dota_name_may_be_words_in_any_case_or_an_id() {
    for (end, difficult) in [("Oil Tanker 0", false), ("oil_tanker", false), ("1 2", true), ("OIL-TANKER TRUE", true)] {
        let object = labelled(format!("0 0 9 0 9 9 0 9 {end}")).objects().remove(0);
        assert_eq!((object.class, object.difficult), (1, difficult), "{end}");
    }
}

#[test]
fn each_bad_row_is_an_error_at_its_line() {
    let cases = [
        (BOX, "0 0.5 0.5 0.2", "label-row"),
        (BOX, "0 0.5 0.5 0.2 0.2 0.93", "label-row"),
        (BOX, "0 0.1 0.1 0.4 0.1 0.4 0.5 0.93", "label-row"),
        (BOX, "0 0.5 0.5 -0.2 0.2", "label-row"),
        (BOX, "some words", "label-row"),
        (BOX, "0 0.5 NaN 0.2 0.2", "label-number"),
        (BOX, "0 0.5 0.5 1e999 0.2", "label-number"),
        (BOX, "0 100 50 20 20", "label-units"),
        (BOX, "2 0.5 0.5 0.2 0.2", "class-id"),
        (BOX, "-1 0.5 0.5 0.2 0.2", "class-id"),
        (BOX, "0.5 0.5 0.5 0.2 0.2", "class-id"),
        (BOX, "cat 0.5 0.5 0.2 0.2", "class-id"),
        (SHIP, BOX, "label-row"),
        (SHIP, "0 0 9 0 9 9 0 9 cat 0.93", "label-row"),
        (SHIP, "0 0 9 0 9 9 0 9 7 cat 0", "label-row"),
        (SHIP, "0 0 9 0 9 9 0 cat 0", "label-number"),
        (SHIP, "0 0 1,200 0 9 9 0 9 cat 0", "label-number"),
        (SHIP, "0 0 1e30 0 9 9 0 9 cat 0", "label-units"),
        (SHIP, "0 0 9 0 9 9 0 9 dog 0", "class-unknown"),
        (SHIP, "0,0,9,0,9,9,0,9,,1", "class-unknown"),
    ];
    for (good, bad, code) in cases {
        let folder = labelled(format!("{good}\r\n\r\n{bad}\r\n{good}"));
        assert_eq!(folder.findings(Error), [format!("{code} labels/a.txt:3")], "{bad}");
    }
}

#[test]
fn a_bad_first_row_does_not_pass_for_a_title() {
    for bad in ["0,about 0.5,0.5,0.2,0.2", "O 0.5 0.5 0.2", "cat,0.5,0.5", "\"x 0.5 0.5 0.2 0.2\",,"] {
        let errors = labelled(format!("{bad}\n{BOX}")).findings(Error);
        assert!(errors.len() == 1 && errors[0].ends_with("a.txt:1"), "{bad}: {errors:?}");
    }
}

#[test]
fn a_file_that_cannot_be_trusted_is_an_error() {
    let cases: [(&[u8], &str); 7] = [
        (b"404 Not Found", "label-row labels/a.txt:1"),
        (b"no objects", "label-row labels/a.txt:1"),
        (b"0 0 9 0 9 9 0 9 cat 0\n0 0 9 0 9 9 0 9 K\xe4fer 0", "file-encoding labels/a.txt:2"),
        (b"class xmin ymin xmax ymax\n0 0.1 0.1 0.4 0.4", "label-columns labels/a.txt:1"),
        (b"0.1 0.1 0.4 0.1 0.4 0.4 0.1 0.4 cat 0", "label-units labels/a.txt:1"),
        (b"0 0.1 0.1 0.4 0.1 0.4 0.4 0.1 0.4\n0 0.1 0.1 0.4 0.1 0.4 0.5 0.9", "label-row labels/a.txt:2"),
        (b"0 10 10 40 10 40 40 10 40", "label-units labels/a.txt:1"),
    ];
    for (text, error) in cases {
        assert_eq!(labelled(text).findings(Error), [error]);
    }
}

#[test]
fn border_objects_stay_and_empty_ones_go() {
    let folder = labelled("0 1 0.5 0.25 0.5\n0 0.5 0.5 0 0.5\n0 1.5 0.5 0.25 0.5");
    assert_eq!(folder.objects(), [Object::new(0, Shape::Upright(rect(175.0, 25.0, 225.0, 75.0)))]);
    assert_eq!(folder.findings(Warning), ["object-empty labels/a.txt:2", "object-outside labels/a.txt:3"]);
    assert!(folder.findings(Note).contains(&"object-overhang labels/a.txt:1".to_owned()));
}

#[test]
fn one_pass_reports_every_file_and_counts_a_flood() {
    let folder = labelled("9 0.5 0.5 0.2 0.2\n".repeat(130));
    folder.put("images/b.png", "not an image");
    folder.put("labels/b.txt", "0 0.5");
    let errors = folder.findings(Error);
    assert_eq!(errors[..2], ["image-unreadable images/b.png", "class-id labels/a.txt:1"]);
    assert_eq!(errors[101..], ["label-row labels/b.txt:1", "class-id"]);
    assert_eq!(dataset::read(folder.path()).1[102].message, "30 more of this kind are not listed");
}

#[test]
fn class_names_stay_as_typed() {
    let cases: [(&str, &str, &[&str], usize); 11] = [
        ("data.yaml", "names: [007, no, null, 1.50, 船, '<b>']", &["007", "no", "null", "1.50", "船", "<b>"], 1),
        ("sets.YML", "\u{feff}Names:\r\n  1: dog\r\n  '0': cat\r\nNC: '2'\r\ntest:\r\n", &["cat", "dog"], 1),
        ("data.yaml", "names: {1: cat, 2: dog}", &["class_0", "cat", "dog"], 1),
        ("data.yaml", "names:\u{a0}\n\u{a0}\u{a0}0:\u{a0}cat\n\u{a0} 1: dog\u{a0}# pasted", &["cat", "dog"], 1),
        ("data.yaml", "names:\u{a0}[cat,\u{a0}hot\u{a0}dog]", &["cat", "hot\u{a0}dog"], 1),
        ("data.yaml", "names: [cat, cat, dog]", &["cat", "dog"], 0),
        ("data.yaml", "nc: 3", &["class_0", "class_1", "class_2"], 1),
        ("classes.txt", "cat\r\nhot dog\r\n\r\n", &["cat", "hot dog"], 1),
        ("labels/classes.txt", "cat\ndog", &["cat", "dog"], 1),
        ("obj.names", "cat\ndog", &["cat", "dog"], 1),
        ("hyp.yaml", "lr: 0.01", &["class_0", "class_1"], 1),
    ];
    for (file, text, names, class) in cases {
        let folder = Folder::with(&[("images/a.png", ""), ("labels/a.txt", BOX), (file, text)]);
        assert_eq!(folder.dataset().classes, names);
        assert_eq!((folder.objects()[0].class, folder.findings(Warning)), (class, vec![]), "{text}");
    }
}

#[test]
fn a_faulty_yaml_file_is_an_error_at_its_line() {
    let deep = format!("names: {}", "[".repeat(10_000));
    let cases = [
        ("nc: 3\nnames: [cat, dog]", "class-names data.yaml:2"),
        ("\nnames: cat, dog", "class-names data.yaml:2"),
        ("names: {cat: 0, dog: 1}", "class-names data.yaml:1"),
        ("names: {4000000000: cat}", "class-names data.yaml:1"),
        ("nc: 2\nnames: [cat, [dog]]", "config data.yaml:2"),
        ("names: [a, b]\nnames: [c, d]", "config data.yaml:2"),
        ("names: [a, b]\nkpt_shape: [17, 4]", "skeleton data.yaml:2"),
        ("epochs: 3", "config data.yaml"),
        (&deep, "config data.yaml:1"),
    ];
    for (text, error) in cases {
        let folder = labelled(BOX);
        folder.put("data.yaml", text);
        assert_eq!(folder.findings(Error), [error], "{text:.40}");
    }
}

#[test]
fn dota_classes_are_sorted_over_all_splits() {
    let folder = Folder::with(&[
        ("train/images/a.png", ""),
        ("train/labelTxt/a.txt", "0 0 9 0 9 9 0 9 ship 0\n0 0 5 0 5 5 0 5 Ship 0"),
        ("val/images/a.png", ""),
        ("val/labelTxt/a.txt", "0 0 9 0 9 9 0 9 plane 0"),
    ]);
    assert_eq!(folder.dataset().classes, ["Ship", "plane", "ship"]);
    assert_eq!((folder.objects()[0].class, folder.findings(Warning)), (2, vec!["class-spelling".to_owned()]));
}

#[test]
fn names_files_must_agree() {
    let folder =
        Folder::with(&[("a.png", ""), ("labels/a.txt", BOX), ("classes.txt", "a\nb"), ("labels/classes.txt", "b\na")]);
    assert_eq!(folder.findings(Error), ["class-names labels/classes.txt"]);
}

#[test]
fn the_lengths_of_rows_and_the_wish_decide_the_kind() {
    let (triangle, square) = ("0 0.1 0.1 0.4 0.1 0.4 0.5", "0 0.1 0.1 0.4 0.1 0.4 0.4 0.1 0.4");
    let cases = [
        (triangle.to_owned(), Kind::Masks),
        (square.to_owned(), Kind::Oriented),
        (format!("{square}\n{triangle}"), Kind::Masks),
        (format!("{BOX}\n{triangle}\n0 0.9 0.9 0.1 0.1"), Kind::Boxes),
        (format!("{BOX} 0.5 0.5 2 0 0 0"), Kind::Keypoints),
    ];
    for (text, kind) in cases {
        let folder = labelled(&text);
        assert_eq!((folder.dataset().kind, folder.objects().len()), (kind, text.lines().count()), "{text}");
    }
    assert_eq!(labelled(square).objects_for(Kind::Masks)[0].mask(200, 100).unwrap().area(), 60 * 30);
    let points = labelled(format!("{BOX} 0.5 0.25 0 0")).objects_for(Kind::Keypoints).remove(0).keypoints;
    assert_eq!(
        Vec::from_iter(points.iter().map(|point| (point.at, point.visibility))),
        [([100.0, 25.0], 2.0), ([0.0; 2], 0.0)]
    );
}

#[test]
fn a_skeleton_comes_from_the_yaml_file_and_is_checked() {
    let folder = labelled(format!("{BOX} 0.5 0.5 2 0.4 0.4 1 0.6 0.4 0"));
    let with = |keys: &str| folder.put("data.yaml", format!("names: [a, b]\nkpt_shape: [3, 3]\n{keys}"));
    let mirrors = [
        ("", None),
        ("flip_idx: [1, 0, 2]", Some(vec![1, 0, 2])),
        ("kpt_names:\n  0: [nose, Left Eye, Right Eye]", Some(vec![0, 2, 1])),
        ("kpt_names: [nose, left_eye, tail]", None),
    ];
    for (keys, mirror) in mirrors {
        with(keys);
        assert_eq!(folder.dataset().skeleton.unwrap().mirror, mirror, "{keys}");
    }
    let faults = [
        "flip_idx: [1, 2, 0]",
        "flip_idx: [0, 1]",
        "flip_idx: [0, 1, 3]",
        "sigmas: [0.1, 0, 0.1]",
        "kpt_names: [a]",
        "skeleton: [[0, 5]]",
    ];
    for keys in faults {
        with(keys);
        assert_eq!(folder.findings(Error), ["skeleton data.yaml:3"], "{keys}");
    }
    with("");
    folder.put("labels/a.txt", format!("{BOX} 0.5 0.5 2\n{BOX} 0.5 0.5 0.5 0.4 0.4 1 0.6 0.4 0"));
    assert_eq!(folder.findings(Error), ["label-row labels/a.txt:1", "label-row labels/a.txt:2"]);

    folder.put("data.yaml", "kpt_shape: [17, 2]\nflip_idx: [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]");
    folder.put("labels/a.txt", BOX.to_owned() + &" 0.5 0.5".repeat(17));
    let person = folder.dataset().skeleton.unwrap();
    assert_eq!((person.names[11].as_str(), person.sigmas[11]), ("left_hip", 0.107));
}
