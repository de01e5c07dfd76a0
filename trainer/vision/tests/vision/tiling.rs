//! Tiles, and through them the round trip from labels to files and back.

use crate::support::{Folder, any_box, assert_near, random, rect};
use plumbline_findings::Severity::Warning;
use plumbline_vision::dataset::{Item, Kind, Object};
use plumbline_vision::geometry::{Detection, Keypoint, Mask, Outline, Rect, Shape};
use plumbline_vision::image::Image;
use plumbline_vision::scenes;
use plumbline_vision::tiling::{self, Tile, Tiling, join};
use rand::RngExt;

#[test]
fn windows_step_and_end_flush_and_cores_meet_in_the_overlaps() {
    let tiling = Tiling::new(1024, 512).unwrap();
    let starts = |width| Vec::from_iter(tiling.tiles(width, 9).iter().map(|tile| tile.x));
    assert_eq!(
        [500, 1024, 1025, 2048, 2100].map(starts),
        [&[0][..], &[0], &[0, 1], &[0, 512, 1024], &[0, 512, 1024, 1076]]
    );
    let tile = tiling.tiles(2100, 9)[2];
    assert_eq!((tile.height, tile.core), (9, rect(1280.0, f64::NEG_INFINITY, 1562.0, f64::INFINITY)));
    for (side, overlap) in [(0, 0), (100, 100), (100, 91)] {
        assert_eq!(Tiling::new(side, overlap).unwrap_err().code, "tile-size");
    }
}

#[test]
fn exactly_one_tile_keeps_each_detection() {
    let mut random = random();
    for _ in 0..200 {
        let [width, height] = [0; 2].map(|_| random.random_range(10..150));
        let tiles = Tiling::new(40, random.random_range(4..30)).unwrap().tiles(width, height);
        // Halves of a pixel fall on the borders of cores.
        let [x, y] = [width, height].map(|side| f64::from(random.random_range(0..2 * side)) / 2.0);
        let around = |x: f64, y: f64| Shape::Upright(rect(x - 2.0, y - 1.0, x + 2.0, y + 1.0));
        let seen = |tile: &Tile| vec![Detection::new(around(x - f64::from(tile.x), y - f64::from(tile.y)), 0, 1.0)];
        let sees = |tile: &Tile| (x - f64::from(tile.x) - 20.0).abs().max((y - f64::from(tile.y) - 20.0).abs()) <= 20.0;
        let kept = join(&tiles, tiles.iter().map(|tile| if sees(tile) { seen(tile) } else { Vec::new() }).collect());
        assert_eq!(kept, [Detection::new(around(x, y), 0, 1.0)]);
    }
}

#[test]
fn masks_points_and_pixels_move_with_their_tile() {
    let tile = Tiling::new(32, 0).unwrap().tiles(64, 70)[3];
    let filled = |width, height, window: Rect| Some(Mask::from_fn(width, height, &window, |_, _| true));
    let mut found = Detection::new(Shape::Upright(rect(1.0, 0.0, 4.0, 32.0)), 0, 1.0);
    (found.mask, found.keypoints) =
        (filled(32, 32, found.shape.envelope()), vec![Keypoint { at: [2.0, 3.0], visibility: 0.5 }]);
    let kept = join(&[tile], vec![vec![found]]).remove(0);
    assert_eq!((kept.mask, kept.keypoints[0].at), (filled(64, 70, rect(33.0, 32.0, 36.0, 64.0)), [34.0, 35.0]));
    let image =
        Image { width: 64, height: 70, rgb: (0..70).flat_map(|y| (0..64).flat_map(move |x| [x, y, 0])).collect() };
    let cropped = tile.crop(&image).rgb;
    assert_eq!([&cropped[..3], &cropped[3 * (32 * 32 - 1)..]], [[32, 32, 0], [63, 63, 0]]);
}

/// The object in each half of an image of 100 × 50 pixels.
fn halves(object: Object) -> Vec<Option<Object>> {
    let tiles = Tiling::new(50, 0).unwrap().labelled(&Item::new("a.png".into(), 100, 50, vec![object]));
    tiles.into_iter().map(|(_, mut objects)| objects.pop()).collect()
}

#[test]
fn seven_tenths_of_an_object_are_the_whole_and_less_is_difficult() {
    let strip = |x1, x2| Shape::Upright(rect(x1, 10.0, x2, 20.0));
    let brief = |x1, x2| {
        Vec::from_iter(
            halves(Object::new(0, strip(x1, x2)))
                .iter()
                .map(|half| half.as_ref().map(|one| (one.shape, one.difficult))),
        )
    };
    assert_eq!(brief(43.0, 53.0), [Some((strip(43.0, 53.0), false)), Some((strip(0.0, 3.0), true))]);
    assert_eq!(brief(44.0, 54.0), [Some((strip(44.0, 50.0), true)), Some((strip(0.0, 4.0), true))]);
    assert_eq!(brief(40.0, 50.0), [Some((strip(40.0, 50.0), false)), None]);

    // Half of this wedge's box is on the left, but three quarters of its area.
    let mut wedge = Object::new(0, Shape::Upright(rect(30.0, 0.0, 70.0, 40.0)));
    wedge.outline = Some(Outline::polygons(vec![vec![[30.0, 0.0], [70.0, 0.0], [30.0, 40.0]]]).into());
    wedge.keypoints = [[35.0, 5.0], [55.0, 5.0]].map(|at| Keypoint { at, visibility: 2.0 }).to_vec();
    let [Some(left), Some(right)] = &halves(wedge.clone())[..] else { panic!("a half is empty") };
    assert_eq!((left, right.shape), (&wedge, Shape::Upright(rect(0.0, 0.0, 20.0, 20.0))));
    assert_eq!(right.keypoints, [Keypoint::default(), Keypoint { at: [5.0, 5.0], visibility: 2.0 }]);
}

#[test]
fn an_oriented_box_is_difficult_by_the_share_of_its_pixels() {
    let mut random = random();
    for _ in 0..100 {
        let mut bounds = any_box(&mut random);
        (bounds.cy, bounds.w, bounds.h) = (25.0, bounds.w.min(30.0), bounds.h.min(30.0));
        let fine = Outline::polygons(vec![bounds.corners().to_vec()]).map(|point| point.map(|value| 8.0 * value));
        let share = Mask::of_outline(&fine, 400, 400).area() as f64 / 64.0 / (bounds.w * bounds.h);
        match &halves(Object::new(0, Shape::Quad(bounds.corners())))[0] {
            Some(left) => assert!((share - 0.7).abs() < 0.02 || left.difficult == (share < 0.7), "{bounds:?}"),
            None => assert_near(share, 0.0, 0.001),
        }
    }
}

#[test]
fn tiles_of_every_kind_read_back_as_they_were_cut() {
    for (seed, kind) in (0..).zip([Kind::Boxes, Kind::Oriented, Kind::Masks, Kind::Keypoints]) {
        let (whole, cut, tiling) = (Folder::with(&[]), Folder::with(&[]), Tiling::new(48, 8).unwrap());
        scenes::write_as(whole.path(), kind, seed, 96, 3, 1).unwrap();
        let mut data = whole.dataset();
        data.classes =
            ["oil tanker", "3", "\"船\", #1", "1.5"][..data.classes.len()].iter().map(|&name| name.into()).collect();
        if kind == Kind::Masks {
            let frame = rect(5.0, 5.0, 60.0, 40.0);
            let ring = Mask::from_fn(96, 96, &frame, |x, y| !(20..30).contains(&x) || !(20..30).contains(&y));
            let object = &mut data.splits[0].items[0].objects[0];
            (object.shape, object.outline) = (Shape::Upright(frame), Some(Outline::of_mask(&ring).into()));
        }
        let written = tiling::write(&data, tiling, cut.path(), |_| {}).unwrap();
        let back = cut.dataset();
        assert_eq!((back.kind, &back.classes, &back.skeleton), (kind, &data.classes, &data.skeleton));
        assert_eq!((written.images, written.tiles, cut.findings(Warning)), (4, 36, vec![]));
        assert!(0 < written.difficult && written.difficult < written.objects);
        for item in &data.splits[0].items {
            for (tile, objects) in tiling.labelled(item) {
                let name = format!("{}__{}_{}.png", item.image.file_stem().unwrap().display(), tile.x, tile.y);
                let read = back.splits[0].items.iter().find(|item| item.image.ends_with(&name)).unwrap();
                assert_eq!(Image::read(&read.image).unwrap(), tile.crop(&Image::read(&item.image).unwrap()));
                let exact = |one: &Object| (one.class, one.difficult, one.keypoints.clone(), one.mask(48, 48));
                assert_eq!(Vec::from_iter(read.objects.iter().map(exact)), Vec::from_iter(objects.iter().map(exact)));
                assert!(read.objects.iter().zip(&objects).all(|(a, b)| a.shape.iou(&b.shape) > 0.99));
            }
        }
        assert_eq!(tiling::write(&data, tiling, cut.path(), |_| {}).unwrap_err().code, "folder-in-use");
    }
}

#[test]
fn an_outline_far_larger_than_its_image_is_clipped() {
    let mut vast = Object::new(0, Shape::Upright(rect(0.0, 0.0, 1e12, 1e12)));
    vast.outline = Some(Outline::polygons(vec![vast.shape.corners().to_vec()]).into());
    assert_eq!(halves(vast)[1].as_ref().unwrap().shape, Shape::Upright(rect(0.0, 0.0, 50.0, 50.0)));
}
