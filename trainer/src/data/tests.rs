use super::affine::Affine;
use super::plan::{Augmenter, Plan};
use super::render::render;
use super::*;
use crate::config::{RunConfig, TaskName};
use crate::data::{Budget, DeviceCache, Label, LabelSchema, Position, Sources};
use crate::runtime::Shard;
use crate::testing::{assert_close, random, task_named};
use plumbline_vision::dataset::{Item, Object};
use plumbline_vision::geometry::{Keypoint, Mask, Outline, Rect, RotatedBox, Shape};
use plumbline_vision::image::Image;
use rand::Rng;
use std::collections::HashSet;
use std::f64::consts::{FRAC_PI_4, PI};
use tch::{Kind, Tensor};

fn config(settings: &[(&str, &str)]) -> RunConfig {
    crate::testing::config(&[&[("size", "96"), ("data.copy_paste", "0")], settings].concat())
}

/// A black image with one white shape, and its item.
fn bright(width: u32, height: u32, shape: RotatedBox) -> (Image, Item) {
    let pixel = |index: u32| [if holds(&shape, index as usize, width as usize, 0.0) { 255 } else { 0 }; 3];
    let image = Image { width, height, rgb: (0..width * height).flat_map(pixel).collect() };
    (image, Item::new("bright.png".into(), width, height, vec![Object::new(0, Shape::Quad(shape.corners()))]))
}

/// Whether a pixel's centre is in the box grown by `margin`.
fn holds(shape: &RotatedBox, pixel: usize, width: usize, margin: f64) -> bool {
    let (dx, dy) = ((pixel % width) as f64 + 0.5 - shape.cx, (pixel / width) as f64 + 0.5 - shape.cy);
    let (sin, cos) = shape.angle.sin_cos();
    (dx * cos + dy * sin).abs() <= shape.w / 2.0 + margin && (dy * cos - dx * sin).abs() <= shape.h / 2.0 + margin
}

fn draw(task: TaskName, config: &RunConfig, item: &Item, epoch: usize, seed: u64) -> Plan {
    let items = std::slice::from_ref(item);
    Augmenter::new(config, task_named(task, 96), items).plan(items, 0, epoch, &mut random(seed))
}

#[test]
fn a_tight_box_stays_tight_to_a_tenth_of_a_pixel() {
    let (image, item) = bright(150, 100, RotatedBox { cx: 60.0, cy: 45.0, w: 30.0, h: 20.0, angle: 0.0 });
    let config = config(&[("data.mosaic", "0"), ("data.brightness", "0"), ("data.zoom", "0.3")]);
    let mut error = [0.0; 2];
    for seed in 0..50 {
        let plan = draw(TaskName::Detect, &config, &item, 0, seed);
        let pixels = render(&plan, 96, |_| Ok(&image)).unwrap();
        let label = plan.labels[0].rotated_or_upright();
        let near = (0..96 * 96).filter(|&pixel| holds(&label, pixel, 96, 3.0));
        let moments = near.map(|pixel| {
            [1.0, (pixel % 96) as f64 + 0.5, (pixel / 96) as f64 + 0.5]
                .map(|m| m * f64::from(pixels[3 * pixel]) / 255.0)
        });
        let [area, x, y] = moments.fold([0.0; 3], |sum, moment| [0, 1, 2].map(|index| sum[index] + moment[index]));
        assert!((area / (label.w * label.h) - 1.0).abs() < 0.12, "seed {seed}");
        error = [error[0] + (x / area - label.cx).abs() / 50.0, error[1] + (y / area - label.cy).abs() / 50.0];
    }
    assert!(error[0] < 0.1 && error[1] < 0.1, "{error:?}");
}

#[test]
fn oriented_labels_follow_their_pixels_through_every_transform() {
    let (image, item) = bright(200, 140, RotatedBox { cx: 90.0, cy: 70.0, w: 80.0, h: 30.0, angle: 0.5 });
    let recipes: [&[(&str, &str)]; 4] = [
        &[("data.rotate", "180"), ("preset", "overhead")],
        &[("data.rotate", "180"), ("data.mosaic_view", "window")],
        &[("data.mosaic_view", "whole"), ("data.resize_sources", "false")],
        &[("data.mosaic", "0")],
    ];
    for recipe in recipes {
        let config = config(&[recipe, &[("data.brightness", "0")]].concat());
        let (mut white, mut stray, mut inner, mut dark) = (0, 0, 0, 0);
        for seed in 0..40 {
            let plan = draw(TaskName::Obb, &config, &item, 0, seed);
            let boxes: Vec<_> = plan.labels.iter().map(|label| label.rotated.unwrap()).collect();
            assert!(
                boxes.iter().all(|shape| shape.w >= shape.h && (-FRAC_PI_4..PI - FRAC_PI_4).contains(&shape.angle))
            );
            let cell_at = |[x, y]: [f64; 2]| {
                let mut windows = plan.layers[0].tiles.iter().map(|tile| tile.window);
                windows.position(|cell| (cell.x1..cell.x2).contains(&x) && (cell.y1..cell.y2).contains(&y))
            };
            for (pixel, colour) in render(&plan, 96, |_| Ok(&image)).unwrap().chunks(3).enumerate() {
                let covered = |margin| boxes.iter().any(|shape| holds(shape, pixel, 96, margin));
                white += usize::from(colour[0] > 200);
                stray += usize::from(colour[0] > 200 && !covered(0.5));
                // A corner of a cut box may jut into the next cell.
                let at = [(pixel % 96) as f64 + 0.5, (pixel / 96) as f64 + 0.5];
                let is_inner = boxes
                    .iter()
                    .any(|shape| holds(shape, pixel, 96, -1.0) && cell_at(at) == cell_at([shape.cx, shape.cy]));
                inner += usize::from(is_inner);
                dark += usize::from(is_inner && colour[0] < 50);
            }
        }
        // Slivers at the border lose their labels.
        assert!(
            white > 5000 && stray * 30 < white && dark * 1000 < inner,
            "{recipe:?}: {white} {stray} {inner} {dark}"
        );
    }
}

#[test]
fn each_cell_of_a_mosaic_shows_an_object_whole_and_no_grey() {
    // Small, and in a corner, where a blind cut would seldom find it.
    let (image, item) = bright(192, 192, RotatedBox { cx: 20.0, cy: 170.0, w: 24.0, h: 12.0, angle: 0.0 });
    let config = config(&[("data.zoom", "0"), ("data.brightness", "0")]);
    let mut places = HashSet::new();
    for seed in 0..30 {
        let plan = draw(TaskName::Detect, &config, &item, 0, seed);
        assert_eq!(plan.labels.len(), 4);
        assert!(plan.labels.iter().all(|label| (label.upright.area() - 12.0 * 6.0).abs() < 1e-6));
        places.extend(plan.labels.iter().map(|label| [label.upright.x1 as i64, label.upright.y1 as i64]));
        let pixels = render(&plan, 96, |_| Ok(&image)).unwrap();
        let light = pixels.iter().step_by(3).map(|&level| f64::from(level) / 255.0).sum::<f64>();
        assert!((light / (4.0 * 12.0 * 6.0) - 1.0).abs() < 0.25, "seed {seed}: {light}");
    }
    assert!(places.len() > 60);
}

#[test]
fn an_image_whose_object_fits_no_cell_is_shown_alone() {
    for (w, tiles) in [(130.0, 4), (140.0, 1)] {
        let (_, item) = bright(192, 100, RotatedBox { cx: 96.0, cy: 50.0, w, h: 20.0, angle: 0.0 });
        assert_eq!(draw(TaskName::Detect, &config(&[]), &item, 0, 0).layers[0].tiles.len(), tiles);
    }
}

/// A white frame and, apart from it, a white bar: one object, read from run lengths.
fn framed() -> (Image, Item) {
    let white = |x: u32, y: u32| {
        (20..90).contains(&y)
            && ((100..120).contains(&x) || (10..80).contains(&x) && !((30..60).contains(&x) && (40..70).contains(&y)))
    };
    let outline = Outline::of_mask(&Mask::from_fn(128, 100, &Rect { x1: 0.0, y1: 0.0, x2: 128.0, y2: 100.0 }, white));
    let mut object = Object::new(0, Shape::Upright(outline.envelope().unwrap()));
    object.outline = Some(outline.into());
    let rgb = (0..128 * 100).flat_map(|index| [if white(index % 128, index / 128) { 255 } else { 0 }; 3]).collect();
    (Image { width: 128, height: 100, rgb }, Item::new("framed.png".into(), 128, 100, vec![object]))
}

#[test]
fn masks_with_parts_and_holes_follow_their_pixels_through_copy_paste() {
    let (image, item) = framed();
    for (mosaic, copy_paste) in [("1", "0"), ("0", "0"), ("0", "1")] {
        let config = config(&[
            ("preset", "overhead"),
            ("data.rotate", "30"),
            ("data.brightness", "0"),
            ("data.mosaic", mosaic),
            ("data.mosaic_view", "window"),
            ("data.copy_paste", copy_paste),
        ]);
        let (mut white, mut wrong) = (0, 0);
        for seed in 0..30 {
            let plan = draw(TaskName::Segment, &config, &item, 0, seed);
            assert!(mosaic == "1" || plan.labels.len() == 1 + usize::from(copy_paste == "1"));
            let pixels = render(&plan, 96, |_| Ok(&image)).unwrap();
            for (row, column) in (0..24 * 24).map(|cell| (cell / 24, cell % 24)) {
                // A cell's centre is where its four middle pixels meet.
                let level: usize = [0, 1, 96, 97]
                    .iter()
                    .map(|step| usize::from(pixels[3 * ((4 * row + 1) * 96 + 4 * column + 1 + step)]))
                    .sum();
                let masked = plan.labels.iter().any(|label| label.mask.as_ref().unwrap().get(row, column));
                white += usize::from(masked);
                wrong += usize::from(if masked { level < 4 * 90 } else { level > 4 * 200 });
            }
        }
        // Slivers at a mosaic's border lose their labels. Sampling at a cell's corner would get a tenth wrong.
        assert!(
            white > 2000 && wrong * (if mosaic == "1" { 20 } else { 200 }) < white,
            "{mosaic} {copy_paste}: {wrong} of {white}"
        );
    }
}

#[test]
fn a_mirror_swaps_left_and_right_and_points_outside_keep_their_place() {
    let (_, mut item) = bright(96, 96, RotatedBox { cx: 48.0, cy: 48.0, w: 60.0, h: 60.0, angle: 0.0 });
    // A head, a left hand that lies outside the image, and a hidden right hand.
    item.objects[0].keypoints = [([48.0, 20.0], 2.0), ([120.0, 50.0], 2.0), ([30.0, 50.0], 1.0)]
        .map(|(at, visibility)| Keypoint { at, visibility })
        .into();
    let mut schema = LabelSchema::plain(1, 3);
    schema.skeleton.as_mut().unwrap().mirror = Some(vec![0, 2, 1]);
    let config = config(&[("task", "pose"), ("preset", "overhead"), ("data.mosaic", "0"), ("data.zoom", "0")]);
    let (items, mut swaps) = ([item], 0);
    for seed in 0..40 {
        let plan = Augmenter::new(&config, crate::testing::task_of(&config, &schema), &items).plan(
            &items,
            0,
            0,
            &mut random(seed),
        );
        let points = &plan.labels[0].points;
        let [[lx, ly], [rx, ry]] = [1, 2].map(|hand| [0, 1].map(|axis| points[hand].at[axis] - points[0].at[axis]));
        // The triangle keeps its area and, since a mirror also swaps the hands, its sense.
        assert!((lx * ry - ly * rx - 2700.0).abs() < 1e-6, "seed {seed}");
        let swapped = lx.hypot(ly) < 50.0;
        assert_eq!(points[1].visibility == 1.0, swapped);
        swaps += usize::from(swapped);
    }
    assert!((10..30).contains(&swaps));
}

#[test]
fn crowds_are_not_trained_on() {
    let (_, mut item) = framed();
    item.objects[0].crowd = true;
    assert_eq!(draw(TaskName::Detect, &config(&[]), &item, 0, 0).labels, []);
}

#[test]
fn a_clip_keeps_two_pixels_and_a_tenth() {
    let window = Rect { x1: 0.0, y1: 0.0, x2: 100.0, y2: 100.0 };
    let kept = |x1, x2| Label::boxed(0, Rect { x1, y1: 0.0, x2, y2: 9.0 }).clipped(&window);
    assert_eq!(kept(-45.0, 5.0).unwrap().upright, Rect { x1: 0.0, y1: 0.0, x2: 5.0, y2: 9.0 });
    assert_eq!([kept(-46.0, 5.0), kept(-1.0, 1.9), kept(120.0, 130.0)], [None, None, None]);
}

#[test]
fn a_flip_mirrors_and_rewraps_the_angle() {
    let label = Label::oriented(0, RotatedBox { cx: 10.0, cy: 20.0, w: 8.0, h: 4.0, angle: 1.0 });
    let flipped = label.moved(&Affine { linear: [[-1.0, 0.0], [0.0, 1.0]], shift: [96.0, 0.0] }).rotated.unwrap();
    assert!((flipped.cx - 86.0).abs() < 1e-9 && (flipped.angle - (PI - 1.0)).abs() < 1e-9, "{flipped:?}");
}

#[test]
fn mixup_blends_about_evenly_and_keeps_both_label_sets() {
    let (image, item) = bright(96, 96, RotatedBox { cx: 48.0, cy: 48.0, w: 40.0, h: 30.0, angle: 0.0 });
    let mut plan = draw(TaskName::Detect, &config(&[("data.mixup", "1"), ("data.mosaic", "0")]), &item, 0, 1);
    let shares: Vec<_> = plan.layers.iter().map(|layer| layer.weight).collect();
    assert!(plan.labels.len() == 2 && (0.3..0.7).contains(&shares[0]) && shares[0] + shares[1] == 1.0);
    plan.recolouring = None;
    let black = Image { rgb: vec![0; 96 * 96 * 3], ..image.clone() };
    let calls = std::cell::Cell::new(0);
    let pixels = render(&plan, 96, |_| Ok(if calls.replace(1) == 0 { &image } else { &black })).unwrap();
    let centre = plan.labels[0].rotated_or_upright();
    assert_eq!(pixels[3 * (centre.cy as usize * 96 + centre.cx as usize)], (255.0 * shares[0]).round() as u8);
}

#[test]
fn the_letterbox_of_format_1_equals_libtorchs_bilinear_resize_on_grey() {
    for (width, height, inner_height) in [(24, 12, 48), (256, 128, 48), (96, 31, 31)] {
        let mut image = Image { width, height, rgb: vec![0; (width * height * 3) as usize] };
        random(0).fill_bytes(&mut image.rgb);
        let (pixels, letterbox) = Preprocessing::format_1().letterboxed(&image, 96);
        let source = Tensor::from_slice(&image.rgb).view([1, height.into(), width.into(), 3]).permute([0, 3, 1, 2]);
        let top = (96 - inner_height) / 2;
        let resized = source.to_kind(Kind::Double).upsample_bilinear2d([inner_height, 96], false, None, None);
        let expected = resized.pad([0, 0, top, 96 - inner_height - top], "constant", 114.0).get(0).permute([1, 2, 0]);
        assert_close(&Tensor::from_slice(&pixels).view([96, 96, 3]), &expected, 0.51 / 250.0);
        assert_eq!(letterbox.to_source([96.0, (top + inner_height) as f64]), [f64::from(width), f64::from(height)]);
    }
}

#[test]
fn a_shrunk_letterbox_equals_libtorchs_average_pooling_whether_or_not_it_is_cached() {
    let (folder, mut image) =
        (tempfile::tempdir().unwrap(), Image { width: 288, height: 144, rgb: vec![0; 288 * 144 * 3] });
    random(0).fill_bytes(&mut image.rgb);
    let source = Tensor::from_slice(&image.rgb).view([144, 288, 3]).permute([2, 0, 1]).to_kind(Kind::Double);
    let expected = source.adaptive_avg_pool2d([48, 96]).pad([0, 0, 24, 24], "constant", 114.0).permute([1, 2, 0]);
    let pixels = Preprocessing::default().letterboxed(&image, 96).0;
    assert_close(&Tensor::from_slice(&pixels).view([96, 96, 3]), &expected, 0.51 / 200.0);

    let item = Item::new(folder.path().join("a.png"), 288, 144, Vec::new());
    image.write(&item.image).unwrap();
    let cached = on_disk(vec![item]).cached_for_scoring(|_| true, 96, &mut Budget(3 * 96 * 96)).unwrap();
    assert!(cached.spread() == [0, 1, 0] && cached.letterboxed(0, 96).unwrap().0 == pixels);
}

#[test]
fn training_samples_of_a_large_image_keep_its_thin_lines_and_its_objects_in_place() {
    let folder = tempfile::tempdir().unwrap();
    let (mut image, mut item) = bright(1201, 1201, RotatedBox { cx: 500.0, cy: 700.0, w: 600.0, h: 400.0, angle: 0.0 });
    // One column in five of the object is bright. Sampling without a filter would show it as bright or as dark.
    for (index, pixel) in image.rgb.chunks_mut(3).enumerate() {
        pixel.fill(if pixel[0] > 200 && index % 1201 % 5 == 0 { 250 } else { 0 });
    }
    item.image = folder.path().join("a.png");
    image.write(&item.image).unwrap();
    let plain = ["data.hue", "data.saturation", "data.brightness"].map(|key| (key, "0"));
    let settings = [&plain[..], &[("size", "96"), ("data.zoom", "0.6")]].concat();
    let sources = || on_disk(vec![item.clone(); 2]).for_training(&config(&settings).data);
    let cached = sources().cached(None, &mut Budget(2 * 3 * 400 * 400)).unwrap();
    assert_eq!(cached.spread(), [0, 2, 0], "the full size is never needed");

    let samples = stream(&settings, &cached, Position { epoch: 0, sample: 0 });
    assert!(samples[6..] == stream(&settings, &sources(), Position { epoch: 3, sample: 0 }));
    let mut checked = 0;
    for (pixels, labels) in &samples {
        for Rect { x1, y1, x2, y2 } in labels.iter().map(|label| label.upright) {
            for y in y1 as usize + 3..(y2 as usize).saturating_sub(2) {
                for x in x1 as usize + 3..(x2 as usize).saturating_sub(2) {
                    assert!((20..=80).contains(&pixels[3 * (96 * y + x)]), "{} at {x}, {y}", pixels[3 * (96 * y + x)]);
                    checked += 1;
                }
            }
        }
    }
    assert!(checked > 3000, "{checked}");
}

fn on_disk(items: Vec<Item>) -> Sources {
    Sources::uncached(items, Preprocessing::default())
}

/// Five scenes, each with one object whose class is the scene's number.
fn scenes(folder: &tempfile::TempDir) -> Vec<Item> {
    let scene = |class| {
        let (image, mut item) = bright(96, 96, RotatedBox { cx: 48.0, cy: 48.0, w: 30.0, h: 20.0, angle: 0.2 });
        (item.image, item.objects[0].class) = (folder.path().join(format!("{class}.png")), class);
        image.write(&item.image).unwrap();
        item
    };
    (0..5).map(scene).collect()
}

fn stream(settings: &[(&str, &str)], sources: &Sources, start: Position) -> Vec<(Vec<u8>, Vec<Label>)> {
    let config = config(&[&[("epochs", "4"), ("batch", "2"), ("data.close_mosaic", "2")], settings].concat());
    std::thread::scope(|scope| {
        let samples = training_samples(scope, &config, task_named(TaskName::Obb, 96), sources, start, Shard::WHOLE)
            .map(Result::unwrap);
        samples.map(|sample| (sample.drawn().to_vec(), sample.labels)).collect()
    })
}

#[test]
fn a_sample_depends_on_seed_epoch_and_position_alone() {
    let folder = tempfile::tempdir().unwrap();
    let cached = on_disk(scenes(&folder)).cached(None, &mut Budget(3 * 96 * 96 * 3 + 100)).unwrap();
    assert_eq!(cached.spread(), [0, 3, 2]);
    let start = Position { epoch: 0, sample: 0 };
    let all = stream(&[("data.workers", "0")], &on_disk(scenes(&folder)), start);
    assert!(all == stream(&[("data.workers", "3")], &cached, start));
    assert!(all[7..] == stream(&[("data.workers", "2")], &cached, Position { epoch: 1, sample: 2 }));

    // No worker, epoch or seed repeats another's draws.
    let other_seed = stream(&[("seed", "1")], &cached, start);
    assert_eq!(all.iter().chain(&other_seed).map(|(pixels, _)| pixels).collect::<HashSet<_>>().len(), 40);
}

#[test]
fn prefetching_workers_see_the_mosaic_close_and_each_epoch_is_a_new_order() {
    let folder = tempfile::tempdir().unwrap();
    let settings = [("data.workers", "4"), ("data.mosaic_view", "whole")];
    let all = stream(&settings, &on_disk(scenes(&folder)), Position { epoch: 0, sample: 0 });
    assert!(all[..10].iter().filter(|(_, labels)| labels.len() > 1).count() >= 8);
    assert!(all[10..].iter().all(|(_, labels)| labels.len() == 1));
    let classes: Vec<_> = all[10..].iter().map(|(_, labels)| labels[0].class).collect();
    assert_ne!(classes[..5], classes[5..]);
    assert!(classes.chunks(5).all(|epoch| epoch.iter().collect::<HashSet<_>>().len() == 5));
}

#[test]
fn a_rank_decodes_only_the_images_that_it_validates() {
    let folder = tempfile::tempdir().unwrap();
    let items = scenes(&folder);
    std::fs::write(&items[4].image, "no image").unwrap();
    let decode = |index| {
        let part = Shard { index, count: 2 };
        on_disk(items.clone()).cached_for_scoring(|image| part.takes(image, 2), 96, &mut Budget(usize::MAX))
    };
    assert_eq!(decode(1).unwrap().spread(), [0, 2, 3]);
    assert!(decode(0).is_err());
}

#[test]
fn sources_fill_the_device_then_the_host_and_large_uploads_are_drawn_on_the_host() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), 96 * 96 * 3);
    let resident = DeviceCache::new(&on_disk(scenes(&folder)), &mut Budget(2 * bytes + 1), tch::Device::Cpu);
    let sources = on_disk(scenes(&folder)).cached(Some(&resident), &mut Budget(bytes)).unwrap();
    assert_eq!((sources.spread(), resident.bytes.numel()), ([2, 1, 2], 2 * bytes));
    let uploads = |side, item| {
        let config = config(&[("size", side), ("data.mosaic", "0")]);
        let plan = Augmenter::new(&config, task_named(TaskName::Obb, 96), &sources.items).plan(
            &sources.items,
            item,
            0,
            &mut random(0),
        );
        Pending::of(&plan, config.data.size / 2, &sources).unwrap().map(|pending| pending.passing.len())
    };
    assert_eq!(
        [uploads("96", 1), uploads("96", 4), uploads("64", 1), uploads("64", 4)],
        [Some(0), Some(1), Some(0), None]
    );
}
