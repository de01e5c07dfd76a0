use crate::support::Folder;
use plumbline_vision::dataset::Dataset;
use plumbline_vision::merge::{align, align_keypoints, match_classes};

fn dataset(yaml: &str, rows: &str) -> Dataset {
    Folder::with(&[("data.yaml", yaml), ("train/images/a.png", ""), ("train/labels/a.txt", rows)]).dataset()
}

#[test]
fn classes_are_merged_by_name() {
    let rows = "0 0.2 0.2 0.1 0.1\n1 0.6 0.6 0.1 0.1";
    let mut both = [dataset("names: [cat, dog]", rows), dataset("names: [owl, Cat]", rows)];
    align(&mut both).unwrap();
    for (data, wanted) in both.iter().zip([[0, 1], [2, 0]]) {
        assert_eq!(data.classes, ["cat", "dog", "owl"]);
        assert_eq!(Vec::from_iter(data.splits[0].items[0].objects.iter().map(|object| object.class)), wanted);
    }
}

#[test]
fn letter_case_and_separators_count_only_where_they_tell_classes_apart() {
    let list = |names: &str| Vec::from_iter(names.split(',').map(str::to_owned));
    let found = match_classes(&list("Small car,a,A,b,c+"), &list("small-car,a,B,b_,c"));
    assert_eq!(found, [Some(0), Some(1), None, None, None]);
}

#[test]
fn keypoints_are_matched_by_name_and_else_by_place() {
    let yaml = "names: [cat]\nkpt_shape: [3, 3]\nkpt_names: [left_ear, nose, right_ear]";
    let aligned = |names: &[&str]| {
        let mut data = dataset(yaml, "0 0.5 0.5 0.9 0.9 0.25 0.5 2 0.5 0.5 2 0.75 0.5 2");
        align_keypoints(&mut data, &Vec::from_iter(names.iter().map(|&name| name.to_owned())))?;
        let xs = Vec::from_iter(data.splits[0].items[0].objects[0].keypoints.iter().map(|point| point.at[0]));
        Ok::<_, String>((xs, data.skeleton.unwrap().mirror.unwrap()))
    };
    assert_eq!(aligned(&["Nose", "Right Ear", "leftEar"]), Ok((vec![100.0, 150.0, 50.0], vec![0, 2, 1])));
    assert_eq!(aligned(&["point_0", "point_1", "point_2"]), Ok((vec![50.0, 100.0, 150.0], vec![2, 1, 0])));
    assert!(aligned(&["nose", "tail", "left_ear"]).unwrap_err().contains("`tail`"));
    assert!(aligned(&["nose"]).unwrap_err().contains("3 keypoints"));
}
