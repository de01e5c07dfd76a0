//! Scaling samples of more than 8 bits to 8 bits.

use super::samples::{Number, Samples};
use super::{Decoded, decode};
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Percentiles are estimated from about this many pixels of an image.
const PIXELS_SAMPLED: usize = 1 << 16;

/// Which value becomes black and which white, in an image of more than 8 bits. 8-bit images are never changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    /// The same black and white in every image, so that a value always has the same grey.
    Range([f64; 2]),
    /// From the image alone. If it looks like a photograph, black is 0 and white is the end of the bits that it
    /// uses. If its values are negative or lie in a narrow band, its [`Levels`] are black and white.
    OwnRange,
    /// From the image alone: black is 0, and white is the end of the bits that its greatest value uses. Checkpoints
    /// of format 1 were trained with this rule.
    OwnBits,
}

impl Depth {
    /// One range for all images of a training set; `OwnRange` if there are none.
    ///
    /// It covers the levels of 95% of the images, so that a few frames with a fire or the sun in them do not darken
    /// the others. It also covers the bulk of the pixels in 99% of the images.
    pub fn covering(images: &[Levels]) -> Self {
        let Some(last) = images.len().checked_sub(1) else { return Self::OwnRange };
        let ranked = |rank: usize, value: &dyn Fn(&Levels) -> f64| {
            *Vec::from_iter(images.iter().map(value)).select_nth_unstable_by(rank, f64::total_cmp).1
        };
        // Without two images that agree, neither can be called the outlier.
        let (most, nearly_all) = (if last < 2 { last } else { last * 95 / 100 }, (last * 99).div_ceil(100));
        let black = ranked(last - most, &|own| own.range[0]).min(ranked(last - nearly_all, &|own| own.bulk[0]));
        let white = ranked(most, &|own| own.range[1]).max(ranked(nearly_all, &|own| own.bulk[1]));
        Self::Range([black, if white > black { white } else { black + black.abs().max(1.0) }])
    }

    /// The rule in words, for a model's metadata.
    pub fn rule(self) -> String {
        const BITS: &str = "whole numbers: white is 2^n - 1 for the least n of 8, 10, 12, ... that holds the image's \
            values, not counting the type's greatest; floating point: white is 1, or the greatest value if that is more";
        match self {
            Self::Range([black, white]) => format!(
                "images of more than 8 bits: round(255 * (value - {black}) / ({white} - {black})), clipped to 0..255; \
                NaN is 0"
            ),
            Self::OwnRange => "the model was trained on 8-bit images: convert others to 8 bits first".to_owned(),
            Self::OwnBits => BITS.to_owned(),
        }
    }

    /// Black and white.
    pub(super) fn range_for(self, samples: &Samples) -> [f64; 2] {
        match self {
            Self::Range(range) => range,
            Self::OwnBits => {
                let end = match samples.number {
                    Number::Whole { greatest, .. } => greatest,
                    Number::Float => f32::MAX.into(),
                };
                let greatest = samples.window([0, 0], samples.size).filter(|&value| value < end).fold(0.0, f64::max);
                [0.0, white_above(greatest, samples.number)]
            }
            Self::OwnRange => {
                let [low, high] = Levels::of(samples).map_or([0.0; 2], |levels| levels.range);
                let white = white_above(high, samples.number);
                let is_measurement = low < 0.0 || high - low < white / 4.0;
                if is_measurement && high > low { [low, high] } else { [0.0, white] }
            }
        }
    }
}

/// Sensors of 10 to 14 bits are saved in 16, so white is the end of the fewest bits that hold `value`.
fn white_above(value: f64, number: Number) -> f64 {
    let Number::Whole { greatest, .. } = number else { return value.max(1.0) };
    let mut ends = (4..=32).map(|pairs_of_bits| 4f64.powi(pairs_of_bits) - 1.0);
    ends.find(|&end| end >= value).unwrap_or(greatest).min(greatest)
}

/// The values that an image of more than 8 bits uses, apart from those that stand for "no data".
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    /// The lowest and the highest value that a block of 2 × 2 pixels reaches. So hot and dead pixels do not count,
    /// but small objects do.
    pub range: [f64; 2],
    /// The 1st and the 99th percentile, within `range`.
    pub bulk: [f64; 2],
}

impl Levels {
    /// `None` for an 8-bit image, and for one that holds no data.
    pub fn read(path: &Path) -> Result<Option<Self>, Finding> {
        Ok(match decode(path)? {
            Decoded::Bytes(_) => None,
            Decoded::Deep(samples) => Self::of(&samples),
        })
    }

    /// How many of the 255 steps of grey are left to the image between this black and white.
    pub fn contrast(&self, [black, white]: [f64; 2]) -> f64 {
        255.0 * (self.range[1].min(white) - self.range[0].max(black)).max(0.0) / (white - black)
    }

    pub(crate) fn of(samples: &Samples) -> Option<Self> {
        let mut values = some_values(samples);
        // Borders and saturated pixels are often marked with 0 or the type's greatest value. Such a value is real if
        // it fills most of the image, or if nothing else varies.
        let mut markers = vec![0.0];
        if let Number::Whole { greatest, .. } = samples.number {
            markers.push(greatest);
        }
        markers.retain(|marker| 2 * values.iter().filter(|&value| value == marker).count() < values.len());
        let mut others = values.iter().filter(|value| !markers.contains(value));
        if others.next().is_none_or(|first| others.all(|value| value == first)) {
            markers.clear();
        }
        values.retain(|value| !markers.contains(value));
        values.sort_unstable_by(f64::total_cmp);

        let last = values.len().checked_sub(1)?;
        let range = match block_range(samples, |value| is_data(value) && !markers.contains(&value)) {
            [low, high] if low < high => [low, high],
            // Only single pixels or thin lines differ from the background.
            _ => [values[0], values[last]],
        };
        let bulk = [last / 100, last - last / 100].map(|rank| values[rank].clamp(range[0], range[1]));
        Some(Self { range, bulk })
    }
}

/// False for NaN, infinities, and the numbers that geographic files use for "no data".
fn is_data(value: f64) -> bool {
    value.abs() < 1e30 && ![-9999.0, -32767.0, -32768.0, -99999.0, f64::from(i32::MIN)].contains(&value)
}

/// The data of pixels that are spread evenly over the image.
fn some_values(samples: &Samples) -> Vec<f64> {
    let [width, height] = samples.size;
    let step = (width as usize * height as usize / PIXELS_SAMPLED).isqrt().max(1);
    let mut values = Vec::new();
    for y in (0..height).step_by(step) {
        for x in (0..width).step_by(step) {
            values.extend((0..samples.bands).map(|band| samples.at(x, y, band)).filter(|&value| is_data(value)));
        }
    }
    values
}

/// Over blocks of 2 × 2 pixels: the lowest of their maxima, and the highest of their minima.
fn block_range(samples: &Samples, counts: impl Fn(f64) -> bool) -> [f64; 2] {
    let ([width, height], mut low, mut high) = (samples.size, f64::INFINITY, f64::NEG_INFINITY);
    for y in (1..height).step_by(2) {
        for x in (1..width).step_by(2) {
            for band in 0..samples.bands {
                let block = [(x - 1, y - 1), (x, y - 1), (x - 1, y), (x, y)].map(|(x, y)| samples.at(x, y, band));
                if block.into_iter().all(&counts) {
                    low = low.min(block.into_iter().fold(f64::NEG_INFINITY, f64::max));
                    high = high.max(block.into_iter().fold(f64::INFINITY, f64::min));
                }
            }
        }
    }
    [low, high]
}
