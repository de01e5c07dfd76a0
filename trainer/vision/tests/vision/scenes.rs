use crate::support::{Folder, assert_near, rect};
use plumbline_findings::Severity;
use plumbline_vision::dataset::Kind;
use plumbline_vision::geometry::{Mask, Outline, RotatedBox};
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
    assert!(data.kind == Kind::Oriented && folder.findings(Severity::Warning).is_empty());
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

#[test]
fn outlines_boxes_and_points_fit_what_is_painted() {
    let folder = generated(0, 1);
    let as_kind = |kind| {
        scenes::write_as(folder.path(), kind, 3, 200, 4, 1).unwrap();
        let mut data = folder.dataset();
        assert_eq!((data.kind, folder.findings(Severity::Warning)), (kind, vec![]));
        (data.splits.remove(0).items, data.skeleton)
    };
    let iou_with_paint = |file, outlines: Vec<Outline>| {
        let image = Image::read(file).unwrap();
        let is_painted = |x, y| image.rgb.as_chunks::<3>().0[(y * 200 + x) as usize].iter().any(|&value| value < 65);
        let mut covered = vec![false; 200 * 200];
        for outline in outlines {
            outline.fill(200, 200, |y, xs| xs.for_each(|x| covered[(y * 200 + x) as usize] = true));
        }
        let frame = rect(0.0, 0.0, 200.0, 200.0);
        let labelled = Mask::from_fn(200, 200, &frame, |x, y| covered[(y * 200 + x) as usize]);
        labelled.iou(&Mask::from_fn(200, 200, &frame, is_painted))
    };
    let ((boxes, _), (masks, _)) = (as_kind(Kind::Boxes), as_kind(Kind::Masks));
    for (item, boxed) in masks.iter().zip(&boxes) {
        let outlines = item.objects.iter().map(|object| object.outline.as_deref().unwrap().clone());
        assert!(iou_with_paint(item.image.as_path(), outlines.collect()) > 0.95);
        assert!(
            item.objects.iter().zip(&boxed.objects).all(|(a, b)| a.class == b.class && a.shape.iou(&b.shape) > 0.999)
        );
    }
    let (kites, skeleton) = as_kind(Kind::Keypoints);
    assert_eq!(skeleton.unwrap().mirror.unwrap(), [0, 1, 2, 4, 3, 6, 5]);
    for item in &kites {
        let outlines = item.objects.iter().map(|kite| {
            assert_eq!(
                Vec::from_iter(kite.keypoints.iter().map(|point| point.visibility as u8)),
                [2, 2, 2, 2, 2, 0, 0]
            );
            Outline::polygons(vec![[0, 3, 2, 4].map(|point| kite.keypoints[point].at).to_vec()])
        });
        assert!(iou_with_paint(item.image.as_path(), outlines.collect()) > 0.92);
    }
}
