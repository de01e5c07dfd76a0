//! Bilinear resizing without rotation, one axis after the other. It samples as `render` does, and is much faster.

use plumbline_vision::image::Image;

/// The image scaled by `scale`, as `size` pixels from its top left corner. Its edge pixels repeat.
pub(super) fn resized(image: &Image, scale: f64, [width, height]: [u32; 2]) -> Image {
    let columns = taps(image.width, scale, width);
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
    for tap in taps(image.height, scale, height) {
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

/// Rounds a level from 0 to 255, halves up. Unlike `as u8`, this compiles to vector instructions.
fn to_byte(level: f32) -> u8 {
    // From 2²³ on, a float's lowest bits are its whole part. The addition rounds to the nearest, and halves to even.
    const WHOLE: f32 = 8_388_608.0;
    let nearest = level + WHOLE;
    nearest.to_bits() as u8 + u8::from(level - (nearest - WHOLE) == 0.5)
}

/// The two old pixels around a new one's centre, and the second's share.
struct Tap {
    first: usize,
    second: usize,
    share: f32,
}

impl Tap {
    fn blend(&self, first: f32, second: f32) -> f32 {
        first + (second - first) * self.share
    }
}

fn taps(length: u32, scale: f64, count: u32) -> Vec<Tap> {
    let last = length as usize - 1;
    let tap = |index: u32| {
        let at = ((f64::from(index) + 0.5) / scale - 0.5).clamp(0.0, last as f64);
        Tap { first: at as usize, second: (at as usize + 1).min(last), share: at.fract() as f32 }
    };
    (0..count).map(tap).collect()
}
