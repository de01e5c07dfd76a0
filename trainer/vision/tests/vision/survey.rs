use crate::support::{Folder, grey};
use plumbline_findings::Severity::{Note, Warning};
use plumbline_vision::dataset;
use serde_json::json;

fn sample() -> Folder {
    let folder = Folder::with(&[
        ("data.yaml", "names: [cat, dog, owl]"),
        ("train/a.png", ""),
        ("train/a.txt", "0 0.5 0.5 0.05 0.1\n0 0.5 0.5 0.25 0.5"),
        ("train/b.png", ""),
        ("train/b.txt", "\n"),
        ("val/c.png", ""),
        ("val/c.txt", "1 0.5 0.5 0.5 1"),
        ("val/d.txt", "\n"),
    ]);
    grey(100, 200).write(&folder.join("val/d.png")).unwrap();
    folder
}

#[test]
fn a_survey_counts_images_classes_sizes_and_copies() {
    let folder = sample();
    let (survey, findings) = dataset::survey(&folder.dataset());
    let json = serde_json::to_value(&survey).unwrap();
    assert_eq!(
        ["images", "objects", "backgrounds", "most_objects", "images_missing"].map(|key| &json[key]),
        [4, 3, 2, 2, 0]
    );
    assert_eq!(json["splits"][1], json!({"name": "val", "images": 2, "objects": 1, "backgrounds": 1}));
    assert_eq!(json["classes"][0], json!({"name": "cat", "images": 1, "objects": 2, "by_split": [2, 0]}));
    let sizes = survey.sizes.unwrap();
    assert_eq!(([sizes.small, sizes.medium, sizes.large], sizes.pixels[2], sizes.shares[4]), ([1; 3], 50.0, 0.5));
    assert_eq!(Vec::from_iter(survey.identical.iter().map(Vec::len)), [3]);
    let found = Vec::from_iter(findings.iter().map(|finding| (&*finding.code, finding.severity)));
    assert_eq!(found[..2], [("image-identical", Warning), ("class-untrained", Warning)]);
    assert_eq!(found[2..], [("image-identical", Note), ("class-empty", Note)]);
    assert_eq!(findings[3].message, "classes without objects: 1 of 3; the first is `owl`");
}

#[test]
fn a_contact_sheet_shows_the_labelled_images_with_their_boxes() {
    let sheet = dataset::contact_sheet(&sample().dataset(), 9).unwrap();
    assert_eq!((sheet.width, sheet.height), (812, 408));
    let pixel = |x: usize, y: usize| sheet.rgb.as_chunks::<3>().0[y * 812 + x];
    assert_eq!(pixel(4, 4), [255; 3], "the file name's ground");
    // The margin, the first image, the left edge of a cat, and that of the dog.
    let drawn = [pixel(50, 50), pixel(50, 200), pixel(154, 230), pixel(508, 200)];
    // A stroke on the border between two pixels covers most of each.
    let wanted = [[32; 3], [90; 3], [255, 200, 40], [50, 215, 255]];
    assert!(drawn.as_flattened().iter().zip(wanted.as_flattened()).all(|(a, b)| a.abs_diff(*b) < 45), "{drawn:?}");
}
