//! A plan's pixels: one bilinear resampling, then colour, then rounding.

use super::affine::Affine;
use super::canvas::Tile;
use super::plan::{Layer, Plan};
use crate::Result;
use plumbline_vision::geometry::Rect;
use plumbline_vision::image::Image;
use std::ops::{Deref, Range};

/// What shows where no image does.
pub(super) const GREY: f32 = 114.0;

/// (side, side, 3) bytes.
pub fn render<'a, I: Deref<Target = Image>>(
    plan: &'a Plan,
    side: usize,
    image_of: impl Fn(usize) -> Result<I>,
) -> Result<Vec<u8>> {
    let with_images = |layers: &'a [Layer]| -> Result<Vec<_>> {
        let tiles = layers.iter().flat_map(|layer| layer.tiles.iter().map(move |tile| (layer, tile)));
        tiles.map(|(layer, tile)| Ok((layer, tile, tile.to_sample.inverse(), image_of(tile.item)?))).collect()
    };
    let tiles = with_images(&plan.layers)?;
    let pasted_tiles = with_images(plan.pasted.as_ref().map_or(&[], |(layer, _)| std::slice::from_ref(layer)))?;
    let draw_row = |tiles: &[(&Layer, &Tile, Affine, I)], y: f64, planes: &mut [Vec<f32>; 3]| {
        planes.iter_mut().for_each(|plane| plane.fill(GREY));
        for (layer, tile, to_source, image) in
            tiles.iter().filter(|(_, tile, ..)| (tile.window.y1..tile.window.y2).contains(&y))
        {
            let line = Line { start: to_source.apply([0.5, y]), step: to_source.linear.map(|row| row[0]) };
            let columns = line.columns_within(&tile.visible, &tile.window, side);
            line.blend(image, layer.weight, columns, planes);
        }
    };
    let mut pixels = vec![0; side * side * 3];
    // A plane for each channel, so that the colour loop vectorises.
    let [mut planes, mut pasted] = [(); 2].map(|()| [(); 3].map(|()| vec![GREY; side]));
    for (row, bytes) in pixels.chunks_exact_mut(side * 3).enumerate() {
        draw_row(&tiles, row as f64 + 0.5, &mut planes);
        if let Some((_, stencil)) = &plan.pasted {
            draw_row(&pasted_tiles, row as f64 + 0.5, &mut pasted);
            for column in (0..side).filter(|&column| stencil.get(row, column)) {
                planes.iter_mut().zip(&pasted).for_each(|(plane, pasted)| plane[column] = pasted[column]);
            }
        }
        let [red, green, blue] = &mut planes;
        if let Some(recolouring) = plan.recolouring {
            for ((red, green), blue) in red.iter_mut().zip(green.iter_mut()).zip(blue.iter_mut()) {
                [*red, *green, *blue] = recolouring.apply([*red, *green, *blue]);
            }
        }
        for (((pixel, red), green), blue) in bytes.chunks_exact_mut(3).zip(&*red).zip(&*green).zip(&*blue) {
            pixel.copy_from_slice(&[red, green, blue].map(|level| (level + 0.5) as u8));
        }
    }
    Ok(pixels)
}

/// A row of the sample in a source's coordinates: column i's centre is at start + i · step.
struct Line {
    start: [f64; 2],
    step: [f64; 2],
}

impl Line {
    /// The columns whose centres lie in `window` and land in `visible`.
    fn columns_within(&self, visible: &Rect, window: &Rect, side: usize) -> Range<usize> {
        let (mut first, mut end) = (window.x1 - 0.5, window.x2 - 0.5);
        for (axis, (low, high)) in [(visible.x1, visible.x2), (visible.y1, visible.y2)].into_iter().enumerate() {
            let (start, step) = (self.start[axis], self.step[axis]);
            if step != 0.0 {
                let (a, b) = ((low - start) / step, (high - start) / step);
                (first, end) = (first.max(a.min(b)), end.min(a.max(b)));
            } else if !(low..high).contains(&start) {
                return 0..0;
            }
        }
        let column = |edge: f64| (edge.ceil() as usize).min(side);
        column(first)..column(end).max(column(first))
    }

    /// Replaces `weight` of the grey by the image. Near its border the image's edge pixels repeat.
    fn blend(&self, image: &Image, weight: f32, columns: Range<usize>, [red, green, blue]: &mut [Vec<f32>; 3]) {
        let row_bytes = image.width as usize * 3;
        let [mut x, mut y] = [0, 1].map(|axis| fixed(self.start[axis] + columns.start as f64 * self.step[axis] - 0.5));
        let [step_x, step_y] = self.step.map(fixed);
        let targets = red[columns.clone()].iter_mut().zip(&mut green[columns.clone()]).zip(&mut blue[columns]);
        for ((red, green), blue) in targets {
            let ((left, right, across), (top, bottom, down)) =
                (neighbours(x, image.width), neighbours(y, image.height));
            let [a, b, c, d] = [(top, left), (top, right), (bottom, left), (bottom, right)]
                .map(|(row, column)| &image.rgb[row * row_bytes + column * 3..][..3]);
            for (channel, level) in [red, green, blue].into_iter().enumerate() {
                let [a, b, c, d] = [a[channel], b[channel], c[channel], d[channel]].map(f32::from);
                let (upper, lower) = (a + (b - a) * across, c + (d - c) * across);
                *level += weight * (upper + (lower - upper) * down - GREY);
            }
            (x, y) = (x + step_x, y + step_y);
        }
    }
}

/// A coordinate with 32 fractional bits. Walking in these avoids a float-to-integer conversion for every pixel.
pub(super) fn fixed(coordinate: f64) -> i64 {
    (coordinate * 4_294_967_296.0).round() as i64
}

/// The two pixel indices around a [`fixed`] coordinate, and the second's share, which has 16 bits.
#[inline]
pub(super) fn neighbours(fixed: i64, length: u32) -> (usize, usize, f32) {
    let last = i64::from(length) - 1;
    let fixed = (fixed >> 16).clamp(0, last << 16);
    ((fixed >> 16) as usize, ((fixed >> 16) + 1).min(last) as usize, (fixed & 0xffff) as f32 / 65536.0)
}
