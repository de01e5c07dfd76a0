//! Bringing samples of more than 8 bits down to 8.

/// What the samples' type says about their range.
#[derive(Clone, Copy)]
pub(super) enum Samples {
    /// Whole numbers up to this one.
    Whole(f64),
    Float,
}

/// `bands` are one for grey or three for RGB, and `sample(pixel, band)` reads the image.
///
/// Sensors of 10 to 14 bits are saved in 16, so white is the end of the fewest bits that hold the image.
/// A type's greatest value does not count, since it marks saturated or absent pixels.
pub(super) fn to_rgb(pixels: usize, bands: usize, samples: Samples, sample: impl Fn(usize, usize) -> f64) -> Vec<u8> {
    let all = (0..pixels)
        .flat_map(|pixel| (0..bands).map(move |band| (pixel, band)))
        .map(|(pixel, band)| sample(pixel, band));
    let greatest_below = |end: f64| all.filter(|&value| value < end).fold(0.0, f64::max);
    let white = match samples {
        Samples::Whole(end) => {
            let greatest = greatest_below(end);
            (4..=32).map(|pairs| 4f64.powi(pairs) - 1.0).find(|&white| white >= greatest).unwrap_or(end).min(end)
        }
        Samples::Float => greatest_below(f32::MAX.into()).max(1.0),
    };
    let byte = |pixel, band: usize| (sample(pixel, band.min(bands - 1)) * (255.0 / white) + 0.5) as u8;
    (0..pixels).map(|pixel| [0, 1, 2].map(|band| byte(pixel, band))).collect::<Vec<_>>().into_flattened()
}
