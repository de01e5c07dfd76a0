//! From an anchor's coefficients and the prototypes to a mask in the source image.

use super::head::{MASK_STRIDE, PROTOTYPES};
use crate::tasks::RawDetection;
use plumbline_vision::geometry::{Mask, Rect};
use std::ops::Range;

/// Upsamples the probabilities to the input's size, crops them to the box, and thresholds last. That order keeps the
/// edges finer than the prototypes' grid. Only the pixels inside the box are computed.
pub fn mask(raw: &RawDetection<'_>) -> Mask {
    let (letterbox, Rect { x1, y1, x2, y2 }) = (raw.letterbox, raw.upright);
    let (columns, rows) = (Axis::new(x1, x2, letterbox.input.width), Axis::new(y1, y2, letterbox.input.height));
    let cells = letterbox.input.width / MASK_STRIDE;
    let mix: Vec<_> = raw.own.iter().map(|coefficient| coefficient.tanh()).collect();
    let probability = |row: usize, column: usize| {
        let prototypes = &raw.shared[(row * cells + column) * PROTOTYPES as usize..];
        1.0 / (1.0 + (-mix.iter().zip(prototypes).map(|(a, b)| a * b).sum::<f32>()).exp())
    };
    let widened: Vec<Vec<f32>> = (rows.cells.clone())
        .map(|row| {
            let coarse: Vec<_> = columns.cells.clone().map(|column| probability(row, column)).collect();
            columns.taps.iter().map(|tap| tap.blend(|cell| coarse[cell])).collect()
        })
        .collect();

    let size = [letterbox.source.width(), letterbox.source.height()].map(|length| length as u32);
    let [across, down] = [(0, &columns), (1, &rows)].map(|(index, axis)| -> Vec<_> {
        let in_input = |pixel: u32| letterbox.to_input([f64::from(pixel) + 0.5; 2])[index] as usize;
        (0..size[index])
            .map(|pixel| in_input(pixel).checked_sub(axis.first).filter(|&at| at < axis.taps.len()))
            .collect()
    });
    // The input's pixels in the box may reach half a pixel past it.
    let window = Rect::around(&[[x1 - 1.0, y1 - 1.0], [x2 + 1.0, y2 + 1.0]].map(|corner| letterbox.to_source(corner)));
    Mask::from_fn(size[0], size[1], &window, |x, y| {
        let place = across[x as usize].zip(down[y as usize]);
        place.is_some_and(|(column, row)| rows.taps[row].blend(|cell| widened[cell][column]) > 0.5)
    })
}

/// Along one side of a box: the input pixels whose centres lie in it, and the cells that they are resized from.
struct Axis {
    first: usize,
    taps: Vec<Tap>,
    cells: Range<usize>,
}

/// Two cells, counted from the axis's first, and the second's share.
struct Tap([usize; 2], f32);

impl Axis {
    fn new(from: f64, to: f64, side: usize) -> Self {
        let ([first, end], last_cell) =
            ([from, to].map(|edge| ((edge - 0.5).ceil() as usize).min(side)), side / MASK_STRIDE - 1);
        let on_grid = |pixel: usize| ((pixel as f32 + 0.5) / MASK_STRIDE as f32 - 0.5).clamp(0.0, last_cell as f32);
        let cells = on_grid(first) as usize..(on_grid(end) as usize + 1).min(last_cell) + 1;
        let tap =
            |at: f32| Tap([at as usize, (at as usize + 1).min(last_cell)].map(|cell| cell - cells.start), at.fract());
        Self { first, taps: (first..end).map(on_grid).map(tap).collect(), cells }
    }
}

impl Tap {
    fn blend(&self, value: impl Fn(usize) -> f32) -> f32 {
        let [low, high] = self.0.map(value);
        low + (high - low) * self.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Letterbox;
    use crate::testing::uniform;

    use tch::{Kind, Tensor};

    #[test]
    fn a_mask_equals_libtorchs_resize_cropped_and_read_from_the_original() {
        let [prototypes, raw] = [&[256, 32][..], &[32]].map(|shape| uniform(3, shape, -1.0..1.0).to_kind(Kind::Float));
        let resized = prototypes.matmul(&raw.tanh()).sigmoid().view([1, 1, 16, 16]).upsample_bilinear2d(
            [64, 64],
            false,
            None,
            None,
        );
        let [shared, own] = [prototypes, raw].map(|values: Tensor| Vec::<f32>::try_from(values.view([-1])).unwrap());
        for (width, height, top, [x1, y1, x2, y2]) in [
            (160, 100, 12.0, [10.3, 20.6, 41.4, 47.5]),
            (40, 30, 8.0, [-9.0, -3.0, 70.0, 80.0]),
            (64, 64, 0.0, [60.2, 0.0, 64.0, 2.0]),
        ] {
            let (upright, scale) = (Rect { x1, y1, x2, y2 }, 64.0 / f64::from(width));
            let letterbox = Letterbox::new(width.into(), height.into(), 64);
            let found =
                mask(&RawDetection { anchor: [0.0; 2], stride: 8.0, upright, own: &own, shared: &shared, letterbox });
            let expected = Mask::from_fn(width, height, &letterbox.source, |u, v| {
                let (x, y) = (((f64::from(u) + 0.5) * scale).floor(), ((f64::from(v) + 0.5) * scale + top).floor());
                let inside = (x1..x2).contains(&(x + 0.5)) && (y1..y2).contains(&(y + 0.5));
                inside && resized.double_value(&[0, 0, y as i64, x as i64]) > 0.5
            });
            assert!(found == expected && (expected.area() > 100 || width == 64), "{width}");
        }
    }
}
