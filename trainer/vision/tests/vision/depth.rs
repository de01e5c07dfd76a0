//! Images of more than 8 bits.

use crate::support::Folder;
use plumbline_vision::image::{Depth, Image, Levels};
use plumbline_vision::tiling::{self, Tiling};
use std::fs::File;
use std::path::PathBuf;
use tiff::encoder::TiffEncoder;
use tiff::encoder::colortype::{Gray16, Gray32Float};

/// 64 × 64 values: a background, an object at (20, 20), and whatever `change` does to them.
fn frame(background: f32, object: f32, change: impl Fn(&mut [f32])) -> Vec<f32> {
    let is_object = |index: usize| (18..24).contains(&(index % 64)) && (18..24).contains(&(index / 64));
    let mut values = Vec::from_iter((0..64 * 64).map(|index| if is_object(index) { object } else { background }));
    change(&mut values);
    values
}

fn save(folder: &Folder, name: &str, values: &[f32], whole: bool) -> PathBuf {
    let mut encoder = TiffEncoder::new(File::create(folder.join(name)).unwrap()).unwrap();
    match whole {
        true => encoder.write_image::<Gray16>(64, 64, &Vec::from_iter(values.iter().map(|&value| value as u16))),
        false => encoder.write_image::<Gray32Float>(64, 64, values),
    }
    .unwrap();
    folder.join(name)
}

/// The range of a training set of these frames.
fn range(frames: &[Vec<f32>], whole: bool) -> Depth {
    let folder = Folder::with(&[]);
    let levels = |values: &Vec<f32>| Levels::read(&save(&folder, "a.tif", values, whole)).unwrap().unwrap();
    Depth::covering(&Vec::from_iter(frames.iter().map(levels)))
}

#[test]
fn hot_pixels_dead_pixels_and_no_data_do_not_stretch_the_range() {
    let faults = |values: &mut [f32]| (0..20).for_each(|at| values[3000 + 7 * at] = [17000.0, 12.0][at % 2]);
    let border = |marker| move |values: &mut [f32]| values[..640].fill(marker);
    for values in
        [frame(7000.0, 9000.0, faults), frame(7000.0, 9000.0, border(0.0)), frame(7000.0, 9000.0, border(65535.0))]
    {
        assert_eq!(range(&[values], true), Depth::Range([7000.0, 9000.0]));
    }
    for marker in [f32::NAN, -9999.0, f32::MIN, f32::NEG_INFINITY] {
        assert_eq!(range(&[frame(-25.0, -3.0, border(marker))], false), Depth::Range([-25.0, -3.0]));
    }
}

#[test]
fn the_range_covers_all_but_a_rare_frame_and_keeps_a_background_of_zero() {
    let mut frames = vec![frame(7000.0, 9000.0, |_| {}); 30];
    frames.extend([frame(7000.0, 60000.0, |_| {}), frame(6000.0, 6500.0, |_| {})]);
    assert_eq!(range(&frames, true), Depth::Range([6000.0, 9000.0]));
    let two_objects = frame(0.0, 9000.0, |values| values[..256].fill(4000.0));
    assert_eq!(range(&[two_objects], true), Depth::Range([0.0, 9000.0]));
    assert_eq!(range(&[frame(5.0, 5.0, |values| values[99] = 50.0)], true), Depth::Range([5.0, 50.0]));
}

#[test]
fn a_value_has_one_grey_in_every_image_and_8_bits_stay() {
    let (folder, depth) = (Folder::with(&[("bytes.png", "")]), Depth::Range([7000.0, 9000.0]));
    let greys = |values: Vec<f32>, depth| {
        let image = Image::read_with(&save(&folder, "a.tif", &values, true), depth).unwrap();
        [image.rgb[3 * 64 * 40], image.rgb[3 * (64 * 20 + 20)]]
    };
    assert_eq!(greys(frame(7400.0, 8600.0, |_| {}), depth), [51, 204]);
    assert_eq!(greys(frame(7400.0, 8600.0, |values| values[..256].fill(30000.0)), depth), [51, 204]);
    assert_eq!(Image::read_with(&folder.join("bytes.png"), depth).unwrap().rgb[0], 90);

    // Without a range: a 16-bit photograph keeps its greys, and a thermal frame gets contrast.
    assert_eq!(greys(frame(257.0 * 30.0, 257.0 * 200.0, |_| {}), Depth::OwnRange), [30, 200]);
    assert_eq!(greys(frame(7000.0, 9000.0, |values| values[9] = 17000.0), Depth::OwnRange), [0, 255]);
    assert_eq!(greys(frame(7000.0, 9000.0, |_| {}), Depth::OwnBits), [109, 140]);
}

#[test]
fn tiles_keep_the_values_of_their_image() {
    for (whole, [black, object, white]) in [(true, [7000.0, 8600.0, 9000.0]), (false, [-25.0, -7.5, -3.0])] {
        let (data, tiles) = (Folder::with(&[("a.txt", "0 0.3 0.3 0.1 0.1")]), Folder::with(&[]));
        let (image, tiling) = (save(&data, "a.tif", &frame(black, object, |_| {}), whole), Tiling::new(48, 0).unwrap());
        tiling::write(&data.dataset(), tiling, tiles.path(), |_| {}).unwrap();
        let read = |path: &PathBuf| Image::read_with(path, Depth::Range([black.into(), white.into()])).unwrap();
        assert_eq!(read(&tiles.join("train/images/a__16_0.tif")), tiling.tiles(64, 64)[1].crop(&read(&image)));
        assert_eq!(tiles.dataset().splits[0].items.len(), 4);
    }
}
