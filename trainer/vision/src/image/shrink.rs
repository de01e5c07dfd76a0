//! Shrinking by area: a new pixel is the mean of the area that it covers, so no thin line is lost.

use super::Image;

impl Image {
    /// The image scaled by `scale`, which is at most 1, as `size` pixels from its top left corner.
    /// Each pixel must cover some of the image. One that reaches past the edge is the mean of the part inside.
    #[must_use]
    pub fn shrunk(&self, scale: f64, size: [u32; 2]) -> Image {
        let mut rgb = Vec::with_capacity(3 * size[0] as usize * size[1] as usize);
        self.area_means([scale; 2], size, |pixel| rgb.extend(pixel.map(|level| (level + 0.5) as u8)));
        Image { width: size[0], height: size[1], rgb }
    }

    /// The image at half its size, rounded up.
    #[must_use]
    pub fn halved(&self) -> Image {
        self.shrunk(0.5, [self.width.div_ceil(2), self.height.div_ceil(2)])
    }

    /// Passes each new pixel to `emit`, row by row and not rounded. `scale` and `size` are for x and y.
    pub(crate) fn area_means(&self, scale: [f64; 2], size: [u32; 2], mut emit: impl FnMut([f32; 3])) {
        let (columns, row_bytes) = (spans(self.width, scale[0], size[0]), 3 * self.width as usize);
        let mut blended = vec![0f32; row_bytes];
        for rows in spans(self.height, scale[1], size[1]) {
            blended.fill(0.0);
            for (row, weight) in self.rgb.chunks_exact(row_bytes).skip(rows.first).zip(&rows.weights) {
                for (sum, &level) in blended.iter_mut().zip(row) {
                    *sum += weight * f32::from(level);
                }
            }
            let pixels = blended.as_chunks::<3>().0;
            for span in &columns {
                let mut mean = [0.0; 3];
                for (pixel, weight) in pixels[span.first..].iter().zip(&span.weights) {
                    mean = [0, 1, 2].map(|channel| mean[channel] + weight * pixel[channel]);
                }
                emit(mean);
            }
        }
    }
}

/// The old pixels that a new one covers along one axis. The weights sum to 1.
struct Span {
    first: usize,
    weights: Vec<f32>,
}

fn spans(length: u32, scale: f64, count: u32) -> Vec<Span> {
    let span = |index: u32| {
        let [from, to] = [index, index + 1].map(|edge| (f64::from(edge) / scale).min(length.into()));
        let weight = |pixel: usize| ((to.min(pixel as f64 + 1.0) - from.max(pixel as f64)) / (to - from)) as f32;
        Span { first: from as usize, weights: (from as usize..to.ceil() as usize).map(weight).collect() }
    };
    (0..count).map(span).collect()
}
