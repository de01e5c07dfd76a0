use crate::support::{any_box, assert_near, random, rect};
use plumbline_vision::geometry::{Detection, Keypoint, Mask, RotatedBox, Shape};
use plumbline_vision::metrics::{Counts, Scored, Scores, Truth, coco_boxes, coco_keypoints, coco_masks, rotated};
use rand::RngExt;

/// A box ten pixels high from `x1` to `x2`.
fn strip(x1: f64, x2: f64) -> Shape {
    Shape::Upright(rect(x1, 0.0, x2, 10.0))
}

fn truth(shape: Shape, ignore: bool) -> Truth {
    Truth::new(shape, 0, ignore, shape.envelope().area())
}

/// One image whose detections are given best first.
fn image(truths: &[Truth], found: &[Shape]) -> [Scored; 1] {
    let detection = |(rank, &shape)| Detection::new(shape, 0, 1.0 / f64::from(rank));
    [Scored { truths: truths.to_vec(), detections: (1..).zip(found).map(detection).collect() }]
}

fn detail(scores: &Scores, name: &str) -> Option<f64> {
    scores.details.iter().find(|detail| detail.0 == name).map(|detail| detail.1)
}

#[test]
fn precision_is_sampled_at_101_recalls() {
    // Right, a duplicate, right: precision 1 up to recall 0.5 (51 levels), then 2/3 (50 levels).
    let (a, b) = (strip(0.0, 10.0), strip(20.0, 30.0));
    let images = image(&[truth(a, false), truth(b, false)], &[a, a, b]);
    for scores in [coco_boxes(&images, 2), rotated(&images, 2)] {
        assert_near(scores.map50_95, (51.0 + 50.0 * 2.0 / 3.0) / 101.0, 1e-12);
        assert_eq!(Vec::from_iter(scores.classes.iter().map(|class| (class.class, class.objects))), [(0, 2)]);
    }
    let scores = coco_boxes(&images, 2);
    let details = ["ar1", "ar10", "ar_small", "ar_large"].map(|name| detail(&scores, name));
    assert_eq!(details, [Some(0.5), Some(1.0), Some(1.0), None]);
}

#[test]
fn an_overlap_on_a_threshold_passes_it() {
    let scores = coco_boxes(&image(&[truth(strip(0.0, 100.0), false)], &[strip(0.0, 75.0)]), 1);
    assert_eq!((scores.map50, detail(&scores, "ap75"), scores.map50_95), (1.0, Some(1.0), 0.6));
}

#[test]
fn a_crowd_hides_what_lies_in_it_and_a_difficult_object_only_its_own_match() {
    let (object, region, part) = (strip(0.0, 10.0), strip(100.0, 200.0), strip(100.0, 110.0));
    for (difficult, wanted) in [(false, 1.0), (true, 0.5)] {
        let ignored = Truth { difficult, ..truth(region, true) };
        assert_eq!([region, part].map(|found| ignored.excuses(&found, 0.5)), [true, !difficult]);
        let [plain] = image(&[truth(object, false), ignored], &[region, region, part, object]);
        let images = [with_masks(plain)];
        assert_eq!([coco_boxes, coco_masks, rotated].map(|score| score(&images, 1).map50), [wanted; 3]);
    }
}

/// Each shape gets its box as its mask, and its first corner as its one keypoint.
fn with_masks(mut image: Scored) -> Scored {
    let mask = |shape: Shape| Some(Mask::from_fn(4000, 10, &shape.envelope(), |_, _| true));
    let points = |shape: Shape| vec![Keypoint { at: shape.corners()[0], visibility: 2.0 }];
    image.truths.iter_mut().for_each(|one| (one.mask, one.keypoints) = (mask(one.shape), points(one.shape)));
    image.detections.iter_mut().for_each(|one| (one.mask, one.keypoints) = (mask(one.shape), points(one.shape)));
    image
}

#[test]
fn perfect_detections_score_1_however_many_objects_there_are() {
    for (count, box_cap, keypoint_cap) in [(20, 100, 20), (21, 100, 63), (100, 100, 300), (150, 450, 450)] {
        let shapes =
            Vec::from_iter((0..count).map(|index| strip(f64::from(index) * 20.0, f64::from(index) * 20.0 + 10.0)));
        let images = image(&Vec::from_iter(shapes.iter().map(|&shape| truth(shape, false))), &shapes).map(with_masks);
        let all = [coco_boxes(&images, 1), coco_masks(&images, 1), coco_keypoints(&images, 1, &[0.05])];
        assert_eq!(all.each_ref().map(|scores| scores.map50_95), [1.0; 3]);
        assert_eq!(all.each_ref().map(|scores| scores.max_detections.unwrap()), [box_cap, box_cap, keypoint_cap]);
        assert_near(detail(&all[0], "ar100").unwrap(), (100.0 / f64::from(count)).min(1.0), 1e-12);
        assert_eq!(detail(&all[0], "ar"), (count > 100).then_some(1.0));
    }
}

#[test]
fn an_object_that_counts_is_taken_before_a_closer_ignored_one() {
    let images = image(&[truth(strip(0.0, 10.0), true), truth(strip(0.0, 16.0), false)], &[strip(0.0, 10.0)]);
    assert_eq!([coco_boxes(&images, 1).map50, rotated(&images, 1).map50], [1.0, 1.0]);
}

#[test]
fn only_coco_stops_at_100_detections() {
    let mut found = vec![strip(50.0, 60.0); 100];
    found.push(strip(0.0, 10.0));
    let images = image(&[truth(strip(0.0, 10.0), false)], &found);
    assert_eq!(coco_boxes(&images, 1).map50, 0.0);
    assert_near(rotated(&images, 1).map50, 1.0 / 101.0, 1e-12);
}

#[test]
fn only_rotated_scores_see_the_angle() {
    let bar = |angle| Shape::Quad(RotatedBox { cx: 0.0, cy: 0.0, w: 20.0, h: 2.0, angle }.corners());
    let images = image(&[truth(bar(0.7), false)], &[bar(-0.7)]);
    assert_eq!([coco_boxes(&images, 1).map50, rotated(&images, 1).map50], [1.0, 0.0]);
}

#[test]
fn without_objects_nothing_is_defined() {
    let images = image(&[truth(strip(0.0, 9.0), true)], &[strip(20.0, 30.0)]);
    for scores in [coco_boxes(&images, 1), rotated(&images, 1), rotated(&images, 0), coco_boxes(&[], 3)] {
        assert_eq!(Scores { max_detections: None, matches: Default::default(), ..scores }, Scores::default());
    }
}

/// The rotated protocol for one class and threshold, with no thought for speed.
fn plain_ap(images: &[Scored], class: usize, threshold: f64) -> f64 {
    let mut found: Vec<_> =
        images.iter().flat_map(|image| image.detections.iter().map(move |one| (image, one))).collect();
    found.retain(|(_, one)| one.class == class);
    found.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    let objects = images.iter().flat_map(|image| &image.truths).filter(|t| t.class == class && !t.ignore).count();
    let (mut taken, mut curve) = (Vec::<&Truth>::new(), Vec::new());
    for (image, one) in found {
        let near = || image.truths.iter().filter(|t| t.class == class && t.shape.iou(&one.shape) >= threshold);
        let free = near().filter(|t| !t.ignore && !taken.contains(t));
        match free.max_by(|a, b| a.shape.iou(&one.shape).total_cmp(&b.shape.iou(&one.shape))) {
            Some(best) => taken.push(best),
            None if near().any(|t| t.ignore) => continue,
            None => {}
        }
        curve.push((taken.len() as f64 / objects as f64, taken.len() as f64 / (curve.len() + 1) as f64));
    }
    let best_from = |level: f64| curve.iter().filter(|point| point.0 >= level).map(|point| point.1).fold(0.0, f64::max);
    (0..=100).map(|step| best_from(f64::from(step) * 0.01)).sum::<f64>() / 101.0
}

#[test]
fn rotated_scores_match_the_plain_protocol() {
    let mut random = random();
    let mut images = vec![Scored::default(); 12];
    for image in &mut images {
        for class in [0, 1].repeat(5) {
            let shape = any_box(&mut random);
            image.truths.push(Truth {
                class,
                difficult: true,
                ..truth(Shape::Quad(shape.corners()), random.random_bool(0.2))
            });
            for _ in 0..random.random_range(0..4) {
                let moved = RotatedBox { cx: shape.cx + random.random_range(-4.0..4.0), ..shape };
                image.detections.push(Detection::new(Shape::Quad(moved.corners()), class, random.random()));
            }
        }
    }
    let scores = rotated(&images, 2);
    assert!(0.05 < scores.map50_95 && scores.map50_95 < scores.map50 && scores.map50 < 0.95);
    for (class, ours) in scores.classes.iter().enumerate() {
        let plain: Vec<f64> = (10..20).map(|step| plain_ap(&images, class, f64::from(step) / 20.0)).collect();
        assert_near(ours.ap50, plain[0], 1e-12);
        assert_near(ours.ap50_95, plain.iter().sum::<f64>() / 10.0, 1e-12);
    }
    assert_near(scores.map50, (scores.classes[0].ap50 + scores.classes[1].ap50) / 2.0, 1e-12);
}

/// Images with up to five objects of two classes, some ignored, and detections near them and elsewhere.
fn random_images(random: &mut impl RngExt) -> Vec<Scored> {
    let image = |_| {
        let mut image = Scored::default();
        for place in 0..random.random_range(0..6) {
            let (x, class) = (20.0 * f64::from(place), random.random_range(0..2));
            image.truths.push(Truth { class, ..truth(strip(x, x + 10.0), random.random_bool(0.15)) });
            for _ in 0..random.random_range(0..3) {
                let shape = strip(x + random.random_range(0.0..7.0), x + 10.0);
                image.detections.push(Detection::new(shape, random.random_range(0..2), random.random()));
            }
        }
        image
    };
    (0..12).map(image).collect()
}

#[test]
fn a_resample_scores_as_the_repeated_images_do() {
    let mut random = random();
    for round in 0..20 {
        let images = random_images(&mut random);
        let copies = Vec::from_iter(images.iter().map(|_| random.random_range(0..3)));
        let repeated =
            Vec::from_iter(images.iter().zip(&copies).flat_map(|(image, &count)| vec![image.clone(); count]));
        let mut expected = vec![None; 2];
        for class in coco_boxes(&repeated, 2).classes {
            expected[class.class] = Some([class.ap50, class.ap50_95]);
        }
        assert_eq!(coco_boxes(&images, 2).matches.resampled(&copies), expected, "round {round}");
    }
}

#[test]
fn the_best_threshold_lies_between_the_last_detection_worth_keeping_and_the_next() {
    // Scores 1, 1/2, 1/3, 1/4 and 1/5 for right, wrong, right, wrong, wrong. F1 is 2/4, 2/5, 4/6, 4/7 and 4/8.
    let [a, b, c, nowhere] = [0.0, 20.0, 40.0, 60.0].map(|x| strip(x, x + 10.0));
    let images = image(&[a, b, c].map(|shape| truth(shape, false)), &[a, a, b, nowhere, nowhere]);
    let best = coco_boxes(&images, 1).best_threshold.unwrap();
    assert_eq!((best.score, best.total), (0.292, Counts { right: 2, wrong: 1, missed: 1 }));
    assert_eq!(best.classes, [best.total]);
    assert_eq!(coco_boxes(&image(&[truth(a, false)], &[nowhere]), 1).best_threshold, None);
}

#[test]
fn a_detection_of_a_class_without_objects_lowers_the_precision() {
    let [mut scored] = image(&[truth(strip(0.0, 10.0), false)], &[strip(20.0, 30.0), strip(0.0, 10.0)]);
    scored.detections[0].class = 1;
    assert_eq!(coco_boxes(&[scored], 2).best_threshold.unwrap().total.precision(), Some(0.5));
}
