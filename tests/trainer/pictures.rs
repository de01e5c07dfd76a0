//! Hand-made data: a bright box on noise, with its YOLO row.

use crate::sandbox::Sandbox;
use plumbline_vision::image::Image;

/// `[x, y, width, height]`.
pub type Place = [u32; 4];

pub fn picture(seed: u32, side: u32, [left, top, width, height]: Place) -> Image {
    let mut state = u64::from(seed);
    let mut level = |index: u32| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let inside =
            (left..left + width).contains(&(index / 3 % side)) && (top..top + height).contains(&(index / 3 / side));
        if inside { 220 } else { ((state >> 40) % 60) as u8 }
    };
    Image { width: side, height: side, rgb: (0..3 * side * side).map(&mut level).collect() }
}

/// An uncompressed BMP of 24 bits. The width must be a multiple of 4.
pub fn bmp(image: &Image) -> Vec<u8> {
    let length = image.rgb.len() as u32;
    let header = [54 + length, 0, 54, 40, image.width, image.height, 24 << 16 | 1, 0, length, 0, 0, 0, 0];
    let rows = image.rgb.chunks(3 * image.width as usize).rev().flatten().copied();
    b"BM".iter().copied().chain(header.into_iter().flat_map(u32::to_le_bytes)).chain(rows).collect()
}

impl Sandbox {
    /// Writes `…/images/NAME`, and its row to `…/labels`.
    pub fn put(&self, file: &str, image: &Image, class: u32, [x, y, width, height]: Place) {
        self.write(file, if file.ends_with(".bmp") { bmp(image) } else { image.encoded_as(file.as_ref()).unwrap() });
        let [x, y, width, height] = [2 * x + width, 2 * y + height, 2 * width, 2 * height]
            .map(|twice| f64::from(twice) / 2.0 / f64::from(image.width));
        let labels = std::path::PathBuf::from(file.replace("images/", "labels/")).with_extension("txt");
        self.write(labels, format!("{class} {x} {y} {width} {height}\n"));
    }

    /// A picture of 64 pixels that depends on `seed` alone.
    pub fn put_scene(&self, file: &str, seed: u32, class: u32) {
        let place = [2 + seed * 7 % 29, 2 + seed * 11 % 27, 16 + seed * 5 % 13, 16 + seed * 3 % 14];
        self.put(file, &picture(seed, 64, place), class, place);
    }
}
