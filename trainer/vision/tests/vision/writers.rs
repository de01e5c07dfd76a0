//! Writing data sets, and reading them back.

use crate::support::{Folder, grey, rect};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{self, Dataset, Item, Kind, LabelFormat, Object, Origin, Skeleton, Split};
use plumbline_vision::geometry::{Detection, Keypoint, Mask, Outline, Rect, RotatedBox, Shape};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use strum::VariantArray;

const KINDS: [Kind; 4] = [Kind::Boxes, Kind::Oriented, Kind::Masks, Kind::Keypoints];
/// Not in sorted order, and with what each format must escape.
const CLASSES: [&str; 5] = ["oil tanker", "<a href=\"x\">&amp;'", "船, #1: [b]", "007", "unused"];
const IMAGES: [&str; 4] = ["a b (1).png", "100% & <more>?.v2.png", "test.png", "船.png"];

/// Somewhere in an image of 120 × 90 pixels or more.
fn any_object(kind: Kind, random: &mut ChaCha8Rng) -> Object {
    let [cx, cy, w, h, angle] =
        [35.0..85.0, 35.0..55.0, 12.0..45.0, 12.0..45.0, -4.0..4.0].map(|range| random.random_range(range));
    let upright = rect(cx - w / 2.0, cy - h / 2.0, cx + w / 2.0, cy + h / 2.0);
    let mut object = Object::new(random.random_range(0..4), Shape::Upright(upright));
    match kind {
        Kind::Boxes => {}
        Kind::Oriented => object.shape = Shape::Quad(RotatedBox { cx, cy, w, h, angle }.corners()),
        Kind::Masks => {
            let outline = any_outline(upright, random);
            (object.shape, object.outline) = (Shape::Upright(outline.envelope().unwrap()), Some(outline.into()));
        }
        Kind::Keypoints => {
            let mut point = |visibility: f64| {
                let at = [random.random_range(upright.x1..upright.x2), random.random_range(upright.y1..upright.y2)];
                if random.random_bool(0.3) { Keypoint::default() } else { Keypoint { at, visibility } }
            };
            object.keypoints = vec![point(2.0), point(1.0), point(2.0)];
        }
    }
    object
}

/// One polygon, two that may overlap, or pixels with holes and specks.
fn any_outline(around: Rect, random: &mut ChaCha8Rng) -> Outline {
    let form = random.random_range(0..4);
    if form == 0 {
        let noise = Vec::from_iter((0..64).map(|_| random.random_bool(0.7)));
        return Outline::of_mask(&Mask::from_fn(120, 90, &around, |x, y| noise[(x / 3 % 8 + y / 3 % 8 * 8) as usize]));
    }
    let mut star = |shift: f64| {
        let (count, centre) = (random.random_range(3..8), [around.x1 + shift, around.y1 + 9.0]);
        let vertex = |at: u32| {
            let (turn, radius) =
                (std::f64::consts::TAU * f64::from(at) / f64::from(count), random.random_range(6.0..12.0));
            [centre[0] + radius * turn.cos(), centre[1] + radius * turn.sin()]
        };
        Vec::from_iter((0..count).map(vertex))
    };
    Outline::polygons(
        [0.0, 8.0 * f64::from(form * form - 3)]
            .into_iter()
            .take(form.min(2) as usize)
            .map(|shift| star(shift.min(28.0)))
            .collect(),
    )
}

fn any_dataset(kind: Kind, seed: u64, folder: &Folder) -> Dataset {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut items = |split: &str| {
        let mut items = Vec::new();
        for (index, name) in IMAGES.iter().enumerate() {
            let [width, height] = [120..200, 90..200].map(|range| random.random_range(range));
            let image = folder.put(&format!("{split}/{name}"), grey(width, height).encoded_as(name.as_ref()).unwrap());
            items.push(Item::new(
                image,
                width,
                height,
                (0..2 * index).map(|_| any_object(kind, &mut random)).collect(),
            ));
        }
        items.sort_by(|a, b| a.image.cmp(&b.image));
        items
    };
    let skeleton = Skeleton {
        names: ["tail", "port <wing>", "starboard wing"].map(String::from).to_vec(),
        mirror: Some(vec![0, 2, 1]),
        sigmas: vec![0.1, 0.05, 0.05],
        limbs: vec![[0, 1], [0, 2]],
    };
    let mut data = Dataset::new(
        kind,
        CLASSES.map(String::from).to_vec(),
        (kind == Kind::Keypoints).then_some(skeleton),
        items("train"),
    );
    data.splits.push(Split { name: "val".into(), items: items("val") });
    data
}

fn written_and_read(data: &Dataset, format: LabelFormat, origin: Origin) -> (Dataset, Vec<Finding>) {
    let out = Folder::with(&[]);
    let losses = dataset::write(data, format, origin, out.path()).unwrap();
    (out.dataset(), losses)
}

fn is_same(read: &Object, object: &Object, item: &Item, keeps_hidden: bool) -> bool {
    let same_point = |index: usize| {
        let [a, b] = [read, object].map(|one| one.keypoints.get(index).copied().unwrap_or_default());
        let visibility = if keeps_hidden || !b.is_labelled() { b.visibility } else { 2.0 };
        a.visibility == visibility && (a.at[0] - b.at[0]).hypot(a.at[1] - b.at[1]) < 1e-3
    };
    let same_area = match [read, object].map(|one| one.mask(item.width, item.height)) {
        // Rounding a vertex can move the border past a pixel's centre.
        [Some(a), Some(b)] => a.iou(&b) > 0.98,
        [a, b] => a == b && read.shape.iou(&object.shape) > 0.9999,
    };
    read.class == object.class && same_area && (0..3).all(same_point)
}

#[test]
fn every_task_reads_back_the_same_from_every_format() {
    for (seed, kind) in (0..24).zip(KINDS.into_iter().cycle()) {
        let folder = Folder::with(&[]);
        let data = any_dataset(kind, seed, &folder);
        for &format in
            LabelFormat::VARIANTS.iter().filter(|&&format| format != LabelFormat::Dota || kind == Kind::Oriented)
        {
            let (back, losses) =
                written_and_read(&data, format, if seed < 12 { Origin::Labels } else { Origin::Predictions });
            let keeps_hidden = format != LabelFormat::LabelStudio || kind != Kind::Keypoints;
            assert_eq!(losses.len(), usize::from(!keeps_hidden), "{format}, seed {seed}: {losses:?}");
            assert_eq!((back.kind, &back.classes, &back.skeleton), (kind, &data.classes, &data.skeleton), "{format}");
            let items = |data: &Dataset| {
                Vec::from_iter(
                    data.splits
                        .iter()
                        .flat_map(|split| split.items.iter().map(|item| (split.name.clone(), item.clone()))),
                )
            };
            assert_eq!(items(&back).len(), 8, "{format}");
            for ((read_split, read), (split, item)) in items(&back).iter().zip(&items(&data)) {
                assert_eq!(
                    (read_split, read.image.file_name(), read.objects.len()),
                    (split, item.image.file_name(), item.objects.len()),
                    "{format}"
                );
                for (read, object) in read.objects.iter().zip(&item.objects) {
                    assert!(is_same(read, object, item, keeps_hidden), "{format}, seed {seed}:\n{read:?}\n{object:?}");
                }
            }
        }
    }
}

#[test]
fn what_a_format_cannot_hold_is_reported() {
    let folder = Folder::with(&[("a.png", "")]);
    let mut objects =
        [10.0, 50.0, 180.0].map(|left| Object::new(0, Shape::Upright(rect(left, 10.0, left + 30.0, 40.0))));
    (objects[0].crowd, objects[1].difficult) = (true, true);
    let boxes = Dataset::new(
        Kind::Boxes,
        vec!["cat".into()],
        None,
        vec![Item::new(folder.join("a.png"), 200, 100, objects.to_vec())],
    );
    let mut quads = boxes.clone();
    let trapezium = Shape::Quad([[10.0, 10.0], [90.0, 10.0], [60.0, 50.0], [40.0, 50.0]]);
    (quads.kind, quads.splits[0].items[0].objects) = (Kind::Oriented, vec![Object::new(0, trapezium)]);
    let cases = [
        (LabelFormat::Coco, &[][..], true),
        (LabelFormat::Labelme, &["crowds"], true),
        (LabelFormat::Cvat, &["crowds"], false),
        (LabelFormat::Yolo, &["crowds", "difficult"], true),
        (LabelFormat::LabelStudio, &["crowds", "difficult", "edge"], false),
    ];
    for (format, lost, keeps_quads) in cases {
        let (back, losses) = written_and_read(&boxes, format, Origin::Labels);
        assert!(
            losses.len() == lost.len() && losses.iter().zip(lost).all(|(loss, word)| loss.message.contains(word)),
            "{losses:?}"
        );
        let read = &back.splits[0].items[0].objects;
        assert_eq!(read.iter().any(|object| object.crowd), !lost.contains(&"crowds"), "{format}");
        assert_eq!(read.iter().any(|object| object.difficult), !lost.contains(&"difficult"), "{format}");
        assert_eq!(read[read.len() - 1].shape.envelope().x2 > 209.0, !lost.contains(&"edge"), "{format}");
        let (back, losses) = written_and_read(&quads, format, Origin::Labels);
        let is_kept = back.splits[0].items[0].objects[0].shape.iou(&trapezium) > 0.9999;
        assert_eq!((is_kept, losses.is_empty()), (keeps_quads, keeps_quads), "{format}");
    }
}

#[test]
fn objects_far_past_the_edge_leave_yolo_rows_that_can_be_read() {
    let folder = Folder::with(&[("a.png", "")]);
    let [near, high, wide] =
        [rect(-150.0, 10.0, 40.0, 40.0), rect(10.0, -130.0, 40.0, 40.0), rect(-150.0, 50.0, 350.0, 90.0)];
    let cut = [near, rect(10.0, 0.0, 40.0, 40.0), rect(0.0, 50.0, 200.0, 90.0)];
    for (kind, expected) in [(Kind::Boxes, &cut[..]), (Kind::Oriented, &[near, wide])] {
        let shape = |rect: Rect| if kind == Kind::Boxes { Shape::Upright(rect) } else { Shape::Quad(rect.corners()) };
        let objects = [near, high, wide].map(|rect| Object::new(0, shape(rect))).to_vec();
        let data =
            Dataset::new(kind, vec!["cat".into()], None, vec![Item::new(folder.join("a.png"), 200, 100, objects)]);
        let (back, losses) = written_and_read(&data, LabelFormat::Yolo, Origin::Predictions);
        assert!(matches!(&losses[..], [loss] if loss.message.contains("far past")), "{losses:?}");
        let read = &back.splits[0].items[0].objects;
        assert_eq!(read.len(), expected.len());
        assert!(read.iter().zip(expected).all(|(object, &rect)| object.shape.iou(&shape(rect)) > 0.9999), "{read:?}");
    }
}

#[test]
fn images_of_one_name_keep_their_own_labels_and_nothing_is_replaced() {
    let folder = Folder::with(&[("x/a.png", ""), ("y/A.jpg", "")]);
    let item = |name: &str, left: f64| {
        Item::new(folder.join(name), 200, 100, vec![Object::new(0, Shape::Upright(rect(left, 0.0, 90.0, 50.0)))])
    };
    let data = Dataset::new(Kind::Boxes, vec!["cat".into()], None, vec![item("x/a.png", 10.0), item("y/A.jpg", 20.0)]);
    for &format in LabelFormat::VARIANTS {
        let (back, findings) = written_and_read(&data, format, Origin::Labels);
        let found = Vec::from_iter(back.splits[0].items.iter().map(|item| {
            format!("{} {:.0}", item.image.file_name().unwrap().display(), item.objects[0].shape.envelope().x1)
        }));
        assert_eq!(
            (found.join(", "), &*findings[0].code),
            ("A_1.jpg 20, a.png 10".into(), "image-renamed"),
            "{format}"
        );
        assert_eq!(dataset::write(&data, format, Origin::Labels, folder.path()).unwrap_err().code, "folder-in-use");
    }
}

#[test]
fn a_detection_becomes_a_label_that_can_be_edited() {
    let in_ring = |x: u32, y: u32| (10.0..40.0).contains(&(f64::from(x) - 50.0).hypot(f64::from(y) - 50.0));
    let mask = Mask::from_fn(200, 100, &rect(0.0, 0.0, 100.0, 100.0), in_ring);
    let mut detection = Detection::new(Shape::Upright(rect(9.0, 9.0, 91.0, 91.0)), 1, 0.8);
    detection.keypoints = [0.7, 0.2].map(|visibility| Keypoint { at: [1.0, 2.0], visibility }).to_vec();
    detection.mask = Some(mask.clone());
    let object = Object::of_detection(&detection).unwrap();
    assert_eq!(Vec::from_iter(object.keypoints.iter().map(|point| point.visibility)), [2.0, 0.0]);
    assert!(object.mask(200, 100).unwrap().iou(&mask) > 0.97);
    assert!(3 * object.outline.unwrap().vertices().count() < Outline::of_mask(&mask).vertices().count());
    detection.mask = Some(Mask::from_fn(200, 100, &rect(0.0, 0.0, 9.0, 9.0), |_, _| false));
    assert_eq!(Object::of_detection(&detection), None);
}
