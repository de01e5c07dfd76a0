//! Outlines and masks, against pixel-by-pixel answers.

use crate::support::{assert_near, random, rect};
use plumbline_vision::dataset::Object;
use plumbline_vision::geometry::{Mask, Outline, Point, Rect, Shape};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

const FRAME: Rect = Rect { x1: 0.0, y1: 0.0, x2: 24.0, y2: 17.0 };

fn mask(inside: impl Fn(u32, u32) -> bool) -> Mask {
    Mask::from_fn(24, 17, &FRAME, inside)
}

/// It crosses itself and the frame.
fn any_polygon(random: &mut ChaCha8Rng) -> Vec<Point> {
    (0..random.random_range(3..9)).map(|_| [random.random_range(-5.0..29.0), random.random_range(-5.0..22.0)]).collect()
}

fn covers(polygon: &[Point], [x, y]: Point) -> bool {
    let edges = (0..polygon.len()).map(|i| (polygon[i], polygon[(i + 1) % polygon.len()]));
    let crossed =
        edges.filter(|(a, b)| (a[1] > y) != (b[1] > y) && x < a[0] + (y - a[1]) / (b[1] - a[1]) * (b[0] - a[0]));
    crossed.count() % 2 == 1
}

fn scored(outline: Outline, width: u32, height: u32) -> Mask {
    let mut object = Object::new(0, Shape::Upright(FRAME));
    object.outline = Some(outline.into());
    object.mask(width, height).unwrap()
}

#[test]
fn filling_and_clipping_match_a_test_of_each_centre() {
    let mut random = random();
    for _ in 0..200 {
        let polygons = vec![any_polygon(&mut random), any_polygon(&mut random)];
        let window = Rect::around(&any_polygon(&mut random)[..2]);
        let inside = |window: Rect| {
            mask(|x, y| {
                let centre = [x, y].map(|value| f64::from(value) + 0.5);
                covers(&window.corners(), centre) && polygons.iter().any(|polygon| covers(polygon, centre))
            })
        };
        let outline = Outline::polygons(polygons.clone());
        assert_eq!(Mask::of_outline(&outline, 24, 17), inside(FRAME));
        assert_eq!(Mask::of_outline(&outline.clipped_to(&window), 24, 17), inside(window));
    }
}

#[test]
fn masks_survive_outlines_and_text_and_overlap_as_their_pixels_do() {
    let mut random = random();
    for density in [0.0, 0.02, 0.5, 0.98, 1.0].repeat(10) {
        let pixels: Vec<[bool; 2]> = (0..24 * 17).map(|_| [random.random_bool(density), random.random()]).collect();
        let [ours, other] = [0, 1].map(|which| mask(|x, y| pixels[(y * 24 + x) as usize][which]));
        let outline = Outline::of_mask(&ours);
        assert_eq!(Mask::of_outline(&outline, 24, 17), ours);
        assert_eq!(scored(outline.clone(), 24, 17), ours);
        assert_eq!(Mask::from_coco_counts(24, 17, &ours.coco_counts()).as_ref(), Some(&ours));
        let count = |test: fn(&&[bool; 2]) -> bool| pixels.iter().filter(test).count() as f64;
        assert_eq!(ours.area() as f64, count(|[a, _]| *a));
        assert_eq!(ours.iou(&other), count(|[a, b]| a & b) / count(|[a, b]| a | b));

        let kept = (0..24 * 17).filter(|i| pixels[*i][0] && (3..9).contains(&(i % 24)) && (2..7).contains(&(i / 24)));
        let corners: Vec<Point> =
            kept.flat_map(|i| [0, 1].map(|end| [(i % 24 + end) as f64, (i / 24 + end) as f64])).collect();
        let envelope = (!corners.is_empty()).then(|| Rect::around(&corners));
        assert_eq!(outline.clipped_to(&rect(3.0, 2.0, 9.0, 7.0)).envelope(), envelope);
    }
}

#[test]
fn a_window_in_a_hole_or_a_bend_keeps_nothing() {
    let ring = Outline::of_mask(&mask(|x, y| !(4..20).contains(&x) || !(4..13).contains(&y)));
    let bend =
        Outline::polygons(vec![vec![[0.0, 0.0], [24.0, 0.0], [24.0, 3.0], [3.0, 3.0], [3.0, 17.0], [0.0, 17.0]]]);
    for outline in [ring, bend] {
        assert_eq!(outline.clipped_to(&rect(5.5, 5.5, 15.0, 11.0)).envelope(), None);
    }
}

#[test]
fn a_mask_is_asked_only_about_its_window() {
    let whole = Mask::from_fn(24, 17, &rect(-3.0, 2.5, 4.1, 1e12), |x, y| x < 5 && (2..17).contains(&y) || panic!());
    assert_eq!((whole.area(), whole.size()), (75, [24, 17]));
    assert_eq!(Mask::from_fn(24, 17, &rect(f64::NAN, 0.0, 9.0, 9.0), |_, _| true).area(), 0);
}

#[test]
fn malformed_counts_are_refused() {
    for counts in ["", "5", "<1", "4 8", "<P", "oooooooooooooooo0", "O="] {
        assert_eq!(Mask::from_coco_counts(4, 3, counts), None, "{counts}");
    }
    assert_eq!(Mask::from_coco_counts(4, 3, "48").unwrap().area(), 8);
}

#[test]
fn the_smallest_box_is_the_best_of_all_directions() {
    let mut random = random();
    for round in 0..200 {
        let mut points = any_polygon(&mut random);
        if round % 2 == 0 {
            points.extend([[0.0, 0.0], [0.0, 9.0], [9.0, 9.0]]);
            points.iter_mut().for_each(|point| *point = point.map(f64::round));
        }
        let extents = |angle: f64| {
            let (sin, cos) = angle.sin_cos();
            Rect::around(&Vec::from_iter(points.iter().map(|[x, y]| [x * cos + y * sin, y * cos - x * sin])))
        };
        let directions = points.iter().flat_map(|a| points.iter().map(move |b| (b[1] - a[1]).atan2(b[0] - a[0])));
        let least = directions.map(|angle| extents(angle).area()).fold(f64::INFINITY, f64::min);
        let found = Outline::polygons(vec![points.clone()]).smallest_box().unwrap();
        assert_near(found.w * found.h, least, 1e-6);
        let (sin, cos) = found.angle.sin_cos();
        assert_near(extents(found.angle).x1, found.cx * cos + found.cy * sin - found.w / 2.0, 1e-6);
        assert_near(extents(found.angle).y1, found.cy * cos - found.cx * sin - found.h / 2.0, 1e-6);
    }
}
