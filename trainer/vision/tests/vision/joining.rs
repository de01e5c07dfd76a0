//! A perfect detector sees only what lies in its tile. Joining must give back the objects as they were.

use crate::support::{random, rect};
use plumbline_vision::geometry::{Detection, Keypoint, Mask, Outline, Rect, RotatedBox, Shape};
use plumbline_vision::tiling::{Tile, Tiling, join};
use rand::RngExt;

const SIDE: u32 = 256;

fn mask_of(bar: &RotatedBox, side: u32) -> Mask {
    Mask::of_outline(&Outline::polygons(vec![bar.corners().to_vec()]), side, side)
}

/// The bar's two ends.
fn ends(bar: &RotatedBox) -> [[f64; 2]; 2] {
    [-0.45, 0.45].map(|along| [bar.cx + along * bar.w * bar.angle.cos(), bar.cy + along * bar.w * bar.angle.sin()])
}

fn seen_in(tile: &Tile, bar: &RotatedBox, task: &str) -> Option<Detection> {
    let bar = RotatedBox { cx: bar.cx - f64::from(tile.x), cy: bar.cy - f64::from(tile.y), ..*bar };
    let window = rect(0.0, 0.0, tile.width.into(), tile.height.into());
    let (turned, upright) =
        bar.clipped_to(&window).filter(|(_, upright)| upright.width().min(upright.height()) > 2.0)?;
    let shape = if task == "obb" { Shape::Quad(turned.corners()) } else { Shape::Upright(upright) };
    let mut found = Detection::new(shape, 0, 0.5 + upright.area() / 1e4);
    found.mask = (task == "segment").then(|| mask_of(&bar, tile.width));
    if task == "pose" {
        // It is as sure of a point that it cannot see, and puts it at the tile's edge or a little past it.
        found.keypoints =
            ends(&bar).map(|at| Keypoint { at: at.map(|value| value.clamp(-1.0, 65.0)), visibility: 0.9 }).into();
    }
    Some(found)
}

fn joined(bars: &[RotatedBox], overlap: u32, task: &str) -> Vec<Detection> {
    let tiles = Tiling::new(64, overlap).unwrap().tiles(SIDE, SIDE);
    join(&tiles, tiles.iter().map(|tile| bars.iter().filter_map(|bar| seen_in(tile, bar, task)).collect()).collect())
}

#[track_caller]
fn assert_whole(bars: &[RotatedBox], overlap: u32, task: &str) {
    let found = joined(bars, overlap, task);
    assert_eq!(found.len(), bars.len(), "{task}, overlap {overlap}: {bars:?}");
    for bar in bars {
        let shape =
            if task == "obb" { Shape::Quad(bar.corners()) } else { Shape::Upright(Rect::around(&bar.corners())) };
        let best = found.iter().max_by(|a, b| a.shape.iou(&shape).total_cmp(&b.shape.iou(&shape))).unwrap();
        assert!(best.shape.iou(&shape) > 0.88, "{task}, overlap {overlap}: {bar:?} as {:?}", best.shape);
        assert!(best.mask.as_ref().is_none_or(|mask| mask.iou(&mask_of(bar, SIDE)) > 0.95));
        for (point, [x, y]) in best.keypoints.iter().zip(ends(bar)) {
            assert!((point.at[0] - x).hypot(point.at[1] - y) < 1e-6, "{bar:?}");
        }
        assert_eq!(
            (best.mask.is_some(), best.keypoints.len()),
            (task == "segment", if task == "pose" { 2 } else { 0 })
        );
    }
}

#[test]
fn objects_of_any_size_come_out_once_and_whole_in_every_task() {
    let bar = |cx, cy, w, h| RotatedBox { cx, cy, w, h, angle: 0.0 };
    let bars = [
        bar(96.0, 22.0, 20.0, 20.0),
        bar(112.0, 60.0, 56.0, 20.0),
        bar(125.0, 240.0, 150.0, 20.0),
        bar(128.0, 150.0, 140.0, 110.0),
    ];
    for task in ["detect", "obb", "segment", "pose"] {
        [0, 3, 12, 32, 48].into_iter().for_each(|overlap| assert_whole(&bars, overlap, task));
    }
}

#[test]
fn slanted_objects_are_joined() {
    let mut random = random();
    for _ in 0..40 {
        let [cx, cy, w, angle] =
            [100.0..150.0, 100.0..150.0, 30.0..170.0, 0.0..3.0].map(|range| random.random_range(range));
        for task in ["detect", "obb", "segment", "pose"] {
            assert_whole(&[RotatedBox { cx, cy, w, h: 16.0, angle }], 32, task);
        }
    }
}

#[test]
fn neighbours_that_touch_stay_apart() {
    let cell = |index: u32| RotatedBox {
        cx: f64::from(index % 16 * 14 + 13),
        cy: f64::from(index / 16 * 14 + 13),
        w: 14.0,
        h: 14.0,
        angle: 0.0,
    };
    let lane = |index: u32| RotatedBox { cx: 128.0, cy: f64::from(index * 12 + 41), w: 200.0, h: 12.0, angle: 0.0 };
    for task in ["detect", "obb", "segment"] {
        assert_whole(&Vec::from_iter((0..256).map(cell)), 32, task);
        assert_whole(&Vec::from_iter((0..12).map(lane)), 32, task);
    }
}

#[test]
fn another_class_and_a_weak_guess_are_not_joined() {
    let tiles = Tiling::new(64, 32).unwrap().tiles(96, 64);
    let found = |x1, x2, class, score| Detection::new(Shape::Upright(rect(x1, 10.0, x2, 30.0)), class, score);
    for (class, score, wanted) in [(0, 0.5, 1), (1, 0.5, 2), (0, 0.1, 2)] {
        let all = join(&tiles, vec![vec![found(5.0, 64.0, 0, 0.9)], vec![found(0.0, 60.0, class, score)]]);
        assert_eq!((all.len(), all[0].shape.envelope().x2), (wanted, if wanted == 1 { 92.0 } else { 64.0 }));
    }
}

#[test]
fn a_duplicate_in_a_tile_leaves_no_second_object_but_a_small_object_on_a_large_one_stays() {
    let tiles = Tiling::new(64, 32).unwrap().tiles(128, 64);
    let found = |[x1, y1, x2, y2]: [f64; 4], score| Detection::new(Shape::Upright(rect(x1, y1, x2, y2)), 0, score);
    let (across, small) = ([0.0, 10.0, 64.0, 30.0], [28.0, 14.0, 36.0, 22.0]);
    let middle = vec![found(across, 0.9), found([0.0, 12.0, 40.0, 29.0], 0.4), found(small, 0.3)];
    let all = join(
        &tiles,
        vec![vec![found([5.0, 10.0, 64.0, 30.0], 0.8)], middle, vec![found([0.0, 10.0, 60.0, 30.0], 0.8)]],
    );
    assert_eq!(all, [found([5.0, 10.0, 124.0, 30.0], 0.9), found([60.0, 14.0, 68.0, 22.0], 0.3)]);
}
