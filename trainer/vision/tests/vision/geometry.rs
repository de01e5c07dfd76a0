use crate::support::{any_box, assert_near, random, rect};
use plumbline_vision::geometry::{Detection, Point, Rect, RotatedBox, Shape, suppress};
use rand::RngExt;
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

fn turned(cx: f64, cy: f64, w: f64, h: f64, angle: f64) -> RotatedBox {
    RotatedBox { cx, cy, w, h, angle }
}

fn contains(shape: &RotatedBox, [x, y]: Point) -> bool {
    let (dx, dy, (sin, cos)) = (x - shape.cx, y - shape.cy, shape.angle.sin_cos());
    (dx * cos + dy * sin).abs() <= shape.w / 2.0 && (dy * cos - dx * sin).abs() <= shape.h / 2.0
}

#[track_caller]
fn assert_same(a: RotatedBox, b: RotatedBox) {
    for (a, b) in [(a.cx, b.cx), (a.cy, b.cy), (a.w, b.w), (a.h, b.h), (a.angle, b.angle)] {
        assert_near(a, b, 1e-9);
    }
}

#[test]
fn upright_boxes_use_continuous_areas() {
    let (a, b) = (rect(0.0, 0.0, 4.0, 2.0), rect(2.0, 1.0, 6.0, 5.0));
    assert_eq!(a.iou(&b), 2.0 / 22.0);
    assert_eq!(a.clamped_to(&b), rect(2.0, 1.0, 4.0, 2.0));
    assert_eq!(Rect::around(&[[4.0, 0.0], [0.0, 2.0], [1.0, 1.0]]), a);
    assert_eq!(rect(4.0, 2.0, 0.0, 0.0).area(), 0.0);
    assert_eq!(Shape::Upright(a).map(|[x, y]| [10.0 - x, y]), Shape::Upright(rect(6.0, 0.0, 10.0, 2.0)));
}

#[test]
fn a_positive_angle_turns_clockwise_on_screen() {
    let corners = turned(10.0, 20.0, 10.0, 5.0, 3f64.atan2(4.0)).corners();
    for (found, wanted) in corners.as_flattened().iter().zip([7.5, 15.0, 15.5, 21.0, 12.5, 25.0, 4.5, 19.0]) {
        assert_near(*found, wanted, 1e-12);
    }
}

#[test]
fn the_canonical_form_is_the_same_rectangle_and_is_stable() {
    let mut random = random();
    let edges = (-8..8).map(|eighth| f64::from(eighth) * FRAC_PI_4).flat_map(|at| [at.next_down(), at, at.next_up()]);
    let edges = edges.flat_map(|angle| [3.0, 4.0, 5.0].map(|w| turned(0.0, 0.0, w, 4.0, angle)));
    for shape in edges.chain((0..500).map(|_| any_box(&mut random))) {
        let canonical = shape.canonical();
        let end = if shape.w == shape.h { FRAC_PI_4 } else { 3.0 * FRAC_PI_4 };
        assert!(canonical.w >= canonical.h && (-FRAC_PI_4..end).contains(&canonical.angle), "{shape:?}");
        assert_eq!(canonical.canonical(), canonical);
        assert_near(canonical.iou(&shape), 1.0, 1e-12);
    }
    assert_same(turned(1.0, 2.0, 3.0, 4.0, FRAC_PI_2).canonical(), turned(1.0, 2.0, 4.0, 3.0, 0.0));
}

#[test]
fn a_rectangle_is_fitted_exactly_from_its_corners_in_any_order() {
    let mut random = random();
    let orders = (0..256).map(|code| [0, 2, 4, 6].map(|shift| code >> shift & 3));
    for order in orders.filter(|order| (0..4).all(|corner| order.contains(&corner))) {
        let shape = any_box(&mut random);
        let corners = order.map(|corner: usize| shape.corners()[corner]);
        assert_same(RotatedBox::fit(&corners), shape.canonical());
        assert_near(Shape::Quad(corners).iou(&Shape::Quad(shape.corners())), 1.0, 1e-12);
    }
}

#[test]
fn a_trapezium_is_fitted_by_its_mean_sides() {
    let fitted = RotatedBox::fit(&[[0.0, 0.0], [12.0, 0.0], [9.0, 4.0], [3.0, 4.0]]);
    assert_same(fitted, turned(6.0, 2.0, 9.0, 5.0, 0.0));
}

#[test]
fn clipping_keeps_the_direction_and_tightens_the_sides() {
    let window = rect(0.0, 0.0, 100.0, 100.0);
    let inside = turned(50.0, 50.0, 4.0, 9.0, 7.0);
    assert_eq!(inside.clipped_to(&window), Some((inside, Rect::around(&inside.corners()))));
    assert_eq!(turned(-3.0, -3.0, 20.0, 2.0, -FRAC_PI_4).clipped_to(&window), None);

    // What is left of a long box is narrower than it is high, so it stands on end.
    let (stub, envelope) = turned(-8.0, 50.0, 20.0, 6.0, 0.0).clipped_to(&window).unwrap();
    assert_same(stub, turned(1.0, 50.0, 6.0, 2.0, FRAC_PI_2));
    assert_near(envelope.iou(&rect(0.0, 47.0, 2.0, 53.0)), 1.0, 1e-12);

    // A diagonal box centred on the window's corner keeps its outer half.
    let (half, envelope) = turned(0.0, 0.0, 20.0 * SQRT_2, 2.0 * SQRT_2, FRAC_PI_4).clipped_to(&window).unwrap();
    assert_same(half, turned(5.0, 5.0, 10.0 * SQRT_2, 2.0 * SQRT_2, FRAC_PI_4));
    assert_near(envelope.iou(&rect(0.0, 0.0, 11.0, 11.0)), 1.0, 1e-12);
}

#[test]
fn overlaps_match_worked_values() {
    // A square and its eighth turn share a regular octagon, however far from the origin.
    for far in [0.0, 1e6] {
        assert_near(turned(far, far, 2.0, 2.0, 0.0).iou(&turned(far, far, 2.0, 2.0, FRAC_PI_4)), 1.0 / SQRT_2, 1e-9);
    }
    let bar = turned(0.0, 0.0, 10.0, 2.0, 0.3);
    assert_near(bar.iou(&RotatedBox { angle: 0.3 + FRAC_PI_2, ..bar }), 4.0 / 36.0, 1e-12);
    assert_near(bar.iou(&RotatedBox { angle: 0.3 + PI, ..bar }), 1.0, 1e-12);
    // A dart counts as the triangle around it, which is half of the square.
    let dart = Shape::Quad([[0.0, 0.0], [4.0, 0.0], [1.0, 1.0], [0.0, 4.0]]);
    assert_eq!(dart.iou(&Shape::Upright(rect(0.0, 0.0, 4.0, 4.0))), 0.5);
}

#[test]
fn overlaps_match_counting_points() {
    let mut random = random();
    for _ in 0..40 {
        let (a, b) = (any_box(&mut random), any_box(&mut random));
        let grid = (0..160_000).map(|i| [f64::from(i % 400) / 4.0, f64::from(i / 400) / 4.0]);
        let both = grid.filter(|&point| contains(&a, point) && contains(&b, point)).count() as f64 / 16.0;
        assert_near(a.iou(&b), both / (a.w * a.h + b.w * b.h - both), 0.005);
        assert_near(a.iou(&b), b.iou(&a), 1e-12);
    }
}

#[test]
fn degenerate_shapes_overlap_nothing() {
    let sound = turned(0.0, 0.0, 4.0, 2.0, 0.5);
    for (w, h) in [(0.0, 2.0), (-4.0, -2.0), (f64::NAN, 2.0), (f64::INFINITY, 2.0)] {
        let broken = RotatedBox { w, h, ..sound };
        assert_eq!([sound.iou(&broken), broken.iou(&broken)], [0.0; 2]);
        assert_eq!(broken.clipped_to(&rect(-9.0, -9.0, 9.0, 9.0)), None);
    }
    // Corners that coincide, line up or overflow.
    let mut random = random();
    let values = [0.0, -0.0, 0.1, 0.2, 0.3, 0.1 + 0.2, 1.0, 1e300, -1e300, f64::NAN];
    let mut quad = || Shape::Quad([(); 4].map(|()| [(); 2].map(|()| values[random.random_range(0..values.len())])));
    for _ in 0..50_000 {
        let (a, b) = (quad(), quad());
        assert!((0.0..=1.0 + 1e-12).contains(&a.iou(&b)), "{a:?} {b:?}");
    }
}

#[test]
fn suppression_matches_the_plain_algorithm() {
    let mut random = random();
    let candidates: Vec<Detection> =
        (0..400).map(|i| Detection::new(Shape::Quad(any_box(&mut random).corners()), i % 3, random.random())).collect();
    let (mut rest, mut wanted) = (candidates.clone(), Vec::new());
    while let Some(best) = rest.iter().max_by(|a, b| a.score.total_cmp(&b.score)).cloned() {
        rest.retain(|other| other.class != best.class || other.shape.iou(&best.shape) <= 0.4);
        wanted.push(best);
    }
    assert!((20..200).contains(&wanted.len()));
    assert_eq!(suppress(candidates.clone(), 0.4, usize::MAX), wanted);
    assert_eq!(suppress(candidates, 0.4, 10), wanted[..10]);
}

#[test]
fn suppression_drops_what_cannot_be_an_object() {
    let at = |x2, score| Detection::new(Shape::Upright(rect(0.0, 0.0, x2, 1.0)), 0, score);
    let candidates = vec![at(0.0, 0.9), at(-1.0, 0.9), at(f64::INFINITY, 0.9), at(1.0, f64::NAN), at(1.0, 0.1)];
    assert_eq!(suppress(candidates, 0.7, 300), [at(1.0, 0.1)]);
}
