use crate::support::{Folder, assert_near, rect};
use plumbline_findings::Severity;
use plumbline_vision::geometry::RotatedBox;
use plumbline_vision::image::Image;
use plumbline_vision::scenes;
use std::f64::consts::FRAC_PI_4;
use std::fs;

fn generated(seed: u64, train: usize) -> Folder {
    let folder = Folder::with(&[]);
    scenes::write(folder.path(), seed, 256, train, 2).unwrap();
    folder
}

#[test]
fn labels_fit_what_is_painted() {
    let folder = generated(0, 30);
    let data = folder.dataset();
    assert_eq!(data.classes, ["square", "rectangle", "triangle", "circle"]);
    assert!(data.kind == plumbline_vision::dataset::Kind::Oriented && folder.findings(Severity::Warning).is_empty());
    let mut measured = [false; 4];
    for item in &data.split("train").unwrap().items {
        assert!((1..=10).contains(&item.objects.len()));
        let image = Image::read(&item.image).unwrap();
        for object in &item.objects {
            let (bounds, envelope) = (RotatedBox::fit(&object.shape.corners()), object.shape.envelope());
            assert!((25.5..76.9).contains(&bounds.w));
            assert_near(bounds.h / bounds.w, [1.0, 0.5, 0.866, 1.0][object.class], 1e-3);
            let others = item.objects.iter().filter(|other| *other != object);
            let overlap = others.map(|other| other.shape.envelope().iou(&envelope)).fold(0.0, f64::max);
            let inside = envelope.clamped_to(&rect(0.0, 0.0, 256.0, 256.0));
            assert!(overlap < 0.101 && inside.area() > 0.949 * envelope.area());
            if object.class == 3 {
                assert_near(envelope.area(), bounds.w * bounds.h, 0.01);
            }
            if overlap == 0.0 && inside == envelope {
                // The brightest channel says how much of a pixel is covered.
                let (sin, cos) = bounds.angle.sin_cos();
                let covered = (0..).zip(image.rgb.as_chunks::<3>().0).filter_map(|(i, pixel): (u32, _)| {
                    let (x, y) = (f64::from(i % 256) + 0.5 - bounds.cx, f64::from(i / 256) + 0.5 - bounds.cy);
                    let within =
                        (x * cos + y * sin).abs() < bounds.w / 2.0 && (y * cos - x * sin).abs() < bounds.h / 2.0;
                    within.then(|| f64::from(pixel.iter().max().unwrap() - 128) / 127.0)
                });
                let share = covered.sum::<f64>() / (bounds.w * bounds.h);
                assert_near(share, [1.0, 1.0, 0.5, FRAC_PI_4][object.class], 0.04);
                measured[object.class] = true;
            }
        }
    }
    assert_eq!(measured, [true; 4]);
}

#[test]
fn a_scene_depends_on_its_seed_split_and_number_alone() {
    let first =
        |folder: &Folder, split: &str| fs::read(&folder.dataset().split(split).unwrap().items[0].image).unwrap();
    let (one, longer, other) = (generated(1, 1), generated(1, 3), generated(2, 1));
    assert!(first(&one, "train") == first(&longer, "train") && first(&one, "val") == first(&longer, "val"));
    assert!(first(&one, "train") != first(&other, "train") && first(&one, "train") != first(&one, "val"));
}

#[test]
fn only_earlier_scenes_are_replaced() {
    let folder = generated(0, 4);
    scenes::write(folder.path(), 0, 32, 2, 1).unwrap();
    assert_eq!(Vec::from_iter(folder.dataset().splits.iter().map(|split| split.items.len())), [2, 1]);
    assert!(folder.findings(Severity::Warning).is_empty());

    let theirs = Folder::with(&[("data.yaml", "names: [cat]")]);
    assert_eq!(scenes::write(theirs.path(), 0, 32, 1, 1).unwrap_err().code, "folder-in-use");
    assert_eq!(scenes::write(folder.path(), 0, 0, 1, 1).unwrap_err().code, "scene-size");
}
