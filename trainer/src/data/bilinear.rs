//! Bilinear resizing without rotation, one axis after the other. It gives exactly the bytes of `render`, much faster.
//!
//! Exactness matters: at a scale such as 0.3, many levels fall half-way between two bytes, and a model's scores move
//! if they all round the other way.

use super::Letterbox;
use super::render::{GREY, fixed, neighbours};
use plumbline_vision::image::Image;

/// The part of the input that the image covers, which has this width and height. The image's edge pixels repeat.
pub(super) fn resized(image: &Image, letterbox: Letterbox, [width, height]: [u32; 2]) -> Image {
    let ([left, top], to_source) = (letterbox.to_input([0.0; 2]), letterbox.map.inverse());
    let step = to_source.linear[0][0];
    let first_column = fixed(to_source.apply([0.5; 2])[0] + left * step - 0.5);
    let columns = Vec::from_iter((0..width).map(|x| Tap::at(first_column + i64::from(x) * fixed(step), image.width)));
    let rows =
        (0..height).map(|y| Tap::at(fixed(to_source.apply([0.5, top + f64::from(y) + 0.5])[1] - 0.5), image.height));
    let resize_row = |row: usize, out: &mut Vec<[f32; 3]>| {
        let pixels = &image.rgb.as_chunks::<3>().0[row * image.width as usize..];
        out.clear();
        out.extend(columns.iter().map(|tap| {
            let (left, right) = (pixels[tap.first], pixels[tap.second]);
            std::array::from_fn(|channel| tap.blend(left[channel].into(), right[channel].into()))
        }));
    };
    let mut rgb = Vec::with_capacity(3 * width as usize * height as usize);
    let (mut upper, mut lower, mut held) = (Vec::new(), Vec::new(), None);
    for tap in rows {
        // In enlarging, most rows need the same two rows as the one before, or one of them.
        if held != Some((tap.first, tap.second)) {
            if held.is_some_and(|(_, second)| second == tap.first) {
                std::mem::swap(&mut upper, &mut lower);
            } else {
                resize_row(tap.first, &mut upper);
            }
            resize_row(tap.second, &mut lower);
            held = Some((tap.first, tap.second));
        }
        let pairs = upper.as_flattened().iter().zip(lower.as_flattened());
        rgb.extend(pairs.map(|(&upper, &lower)| to_byte(tap.blend(upper, lower))));
    }
    Image { width, height, rgb }
}

/// Rounds a level as `render` does, which blends it into the grey first.
fn to_byte(level: f32) -> u8 {
    // Unlike `as u8`, this compiles to vector instructions. From 2²³ on, a float's lowest bits are a whole number.
    const WHOLE: f32 = 8_388_608.0;
    let raised = GREY + (level - GREY) + 0.5;
    let nearest = raised + WHOLE;
    (nearest.to_bits() as u8).wrapping_sub(u8::from(nearest - WHOLE > raised))
}

/// The two old pixels around a new one's centre, and the second's share.
struct Tap {
    first: usize,
    second: usize,
    share: f32,
}

impl Tap {
    fn at(coordinate: i64, length: u32) -> Self {
        let (first, second, share) = neighbours(coordinate, length);
        Self { first, second, share }
    }

    fn blend(&self, first: f32, second: f32) -> f32 {
        first + (second - first) * self.share
    }
}

#[cfg(test)]
mod tests {
    use crate::data::Preprocessing;
    use crate::data::canvas::Tile;
    use crate::data::plan::{Layer, Plan};
    use crate::data::render::render;
    use crate::testing::random;
    use plumbline_vision::image::Image;
    use rand::Rng;

    #[test]
    fn a_letterbox_has_exactly_the_bytes_that_render_gives() {
        for (width, height) in [(320, 240), (240, 320), (48, 31), (29, 64), (96, 50), (131, 97), (1, 1), (500, 7)] {
            let mut image = Image { width, height, rgb: vec![0; (3 * width * height) as usize] };
            random(0).fill_bytes(&mut image.rgb);
            let (pixels, letterbox) = Preprocessing::format_1().letterboxed(&image, 96);
            let (to_sample, visible) = (letterbox.map, letterbox.source);
            let tiles = vec![Tile { item: 0, to_sample, visible, window: to_sample.envelope(&visible) }];
            let layers = vec![Layer { tiles, weight: 1.0 }];
            let plan = Plan { layers, pasted: None, recolouring: None, labels: Vec::new() };
            assert!(pixels == render(&plan, 96, |_| Ok(&image)).unwrap(), "{width} × {height}");
        }
    }
}
