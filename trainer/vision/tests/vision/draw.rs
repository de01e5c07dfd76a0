use crate::support::{grey, rect};
use plumbline_vision::draw;
use plumbline_vision::geometry::{Detection, Keypoint, Mask, Shape};
use plumbline_vision::image::Image;

fn drawn(shape: Shape, class: usize) -> Image {
    let mut image = grey(200, 100);
    draw::detections(&mut image, &[Detection::new(shape, class, 0.87)], &["ship".into(), "car".into()], &[]);
    image
}

fn pixel(image: &Image, x: usize, y: usize) -> [u8; 3] {
    image.rgb.as_chunks().0[y * image.width as usize + x]
}

#[test]
fn an_outline_follows_the_shape_in_its_class_colour_under_a_caption() {
    let diamond = Shape::Quad([[100.0, 30.0], [130.0, 60.0], [100.0, 90.0], [70.0, 60.0]]);
    let (ship, car) = (drawn(diamond, 0), drawn(diamond, 1));
    let colour = pixel(&ship, 115, 45);
    assert!(colour != [90; 3] && colour != pixel(&car, 115, 45));
    assert_eq!([(115, 74), (85, 75), (84, 45), (100, 15)].map(|(x, y)| pixel(&ship, x, y)), [colour; 4]);
    assert_eq!([(100, 60), (128, 88), (5, 5)].map(|(x, y)| pixel(&ship, x, y)), [[90; 3]; 3]);
    let dark = (100..160).flat_map(|x| (15..28).map(move |y| (x, y))).filter(|&(x, y)| pixel(&ship, x, y)[0] < 80);
    assert!(dark.count() > 40, "the caption has no letters");
}

#[test]
fn shapes_off_the_image_leave_it_alone() {
    for outside in [rect(300.0, 0.0, 400.0, 50.0), rect(f64::NAN, 0.0, 9.0, 9.0), rect(0.0, 0.0, f64::INFINITY, 9.0)] {
        assert_eq!(drawn(Shape::Upright(outside), 0), grey(200, 100));
    }
    let vast = drawn(Shape::Upright(rect(-1e15, -1e15, 1e15, 50.5)), 0);
    assert!(pixel(&vast, 150, 50) != [90; 3] && pixel(&vast, 150, 80) == [90; 3]);
}

#[test]
fn a_caption_moves_rather_than_hide_a_small_detection() {
    let at = |shape, score| Detection::new(Shape::Upright(shape), 0, score);
    let (large, small) = (at(rect(20.0, 40.0, 120.0, 70.0), 0.9), at(rect(50.0, 26.0, 60.0, 36.0), 0.1));
    let mut image = grey(200, 100);
    draw::detections(&mut image, &[large, small], &["ship".into()], &[]);
    assert_eq!([pixel(&image, 55, 31), pixel(&image, 20, 78)], [[90; 3], [255, 200, 40]]);
}

#[test]
fn masks_are_tinted_and_only_visible_points_are_joined() {
    let mut found = Detection::new(Shape::Upright(rect(10.0, 20.0, 190.0, 95.0)), 0, 0.9);
    found.mask = Some(Mask::from_fn(200, 100, &rect(20.0, 30.0, 40.0, 50.0), |_, _| true));
    let points = [([100.5, 40.5], 0.9), ([160.5, 40.5], 0.6), ([160.5, 80.5], 0.1)];
    found.keypoints = points.map(|(at, visibility)| Keypoint { at, visibility }).to_vec();
    let mut image = grey(200, 100);
    draw::detections(&mut image, &[found], &[], &[[0, 1], [1, 2], [2, 7]]);
    assert_eq!(
        [(39, 49), (130, 40), (160, 40)].map(|(x, y)| pixel(&image, x, y)),
        [[164, 140, 68], [255, 200, 40], [50, 215, 255]]
    );
    assert_eq!([(40, 49), (160, 60), (160, 80)].map(|(x, y)| pixel(&image, x, y)), [[90; 3]; 3]);
}
