//! A decoded image whose samples keep their own values, such as 16-bit counts or decibels.

use super::{Depth, Image};
use crate::files;
use image::metadata::Orientation;
use plumbline_findings::Finding;
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use tiff::encoder::TiffEncoder;
use tiff::encoder::colortype::{Gray16, Gray32Float, RGB16, RGB32Float};

/// The type of number that a file stores.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Number {
    Whole { least: f64, greatest: f64 },
    Float,
}

impl Number {
    pub fn unsigned(bits: i32) -> Self {
        Self::Whole { least: 0.0, greatest: 2f64.powi(bits) - 1.0 }
    }

    pub fn signed(bits: i32) -> Self {
        Self::Whole { least: -(2f64.powi(bits - 1)), greatest: 2f64.powi(bits - 1) - 1.0 }
    }
}

/// Gives the value of a pixel, counted row by row as the file stores them, in a band.
type Reader = Box<dyn Fn(usize, usize) -> f64 + Send + Sync>;

pub(crate) struct Samples {
    /// The width and height once the orientation is applied.
    pub size: [u32; 2],
    /// 1 for grey, or 3 for red, green and blue.
    pub(super) bands: usize,
    pub(super) number: Number,
    /// The stored index of the pixel at the top left, and how it changes with x and with y.
    layout: [isize; 3],
    read: Reader,
}

impl Samples {
    /// `stored` is the width and height in the file.
    pub(super) fn new(stored: [u32; 2], orientation: Orientation, bands: usize, number: Number, read: Reader) -> Self {
        let [width, height] = stored.map(|side| side as isize);
        let (last_column, last_row, swapped) = (width - 1, (height - 1) * width, [stored[1], stored[0]]);
        let (size, layout) = match orientation {
            Orientation::NoTransforms => (stored, [0, 1, width]),
            Orientation::FlipHorizontal => (stored, [last_column, -1, width]),
            Orientation::Rotate180 => (stored, [last_row + last_column, -1, -width]),
            Orientation::FlipVertical => (stored, [last_row, 1, -width]),
            Orientation::Rotate90FlipH => (swapped, [0, width, 1]),
            Orientation::Rotate90 => (swapped, [last_row, -width, 1]),
            Orientation::Rotate270FlipH => (swapped, [last_row + last_column, -width, -1]),
            Orientation::Rotate270 => (swapped, [last_column, width, -1]),
        };
        Self { size, bands, number, layout, read }
    }

    pub(super) fn at(&self, x: u32, y: u32, band: usize) -> f64 {
        let [start, across, down] = self.layout;
        (self.read)((start + x as isize * across + y as isize * down) as usize, band)
    }

    /// The values in a window, row by row, with the bands of a pixel side by side.
    pub(super) fn window(&self, [left, top]: [u32; 2], [width, height]: [u32; 2]) -> impl Iterator<Item = f64> {
        let pixels = (top..top + height).flat_map(move |y| (left..left + width).map(move |x| (x, y)));
        pixels.flat_map(move |(x, y)| (0..self.bands).map(move |band| self.at(x, y, band)))
    }

    pub fn to_image(&self, depth: Depth) -> Image {
        let ([black, white], [width, height]) = (depth.range_for(self), self.size);
        let gain = 255.0 / (white - black);
        let mut rgb = Vec::with_capacity(3 * width as usize * height as usize);
        self.window([0, 0], self.size).for_each(|value| {
            // The cast clips to 0..=255, and makes NaN black.
            rgb.extend(std::iter::repeat_n(((value - black) * gain + 0.5) as u8, 3 / self.bands));
        });
        Image { width, height, rgb }
    }

    /// Saves a window with its values: in 16 bits if the image has them, and else in floating point.
    pub fn write_tiff(&self, corner: [u32; 2], size: [u32; 2], path: &Path) -> Result<(), Finding> {
        let whole = || Vec::from_iter(self.window(corner, size).map(|value| value as u16));
        let float = || Vec::from_iter(self.window(corner, size).map(|value| value as f32));
        let write = || -> Result<(), Box<dyn std::error::Error>> {
            let mut file = BufWriter::new(File::create(path)?);
            let (mut encoder, [width, height]) = (TiffEncoder::new(&mut file)?, size);
            match (self.number == Number::unsigned(16), self.bands) {
                (true, 1) => encoder.write_image::<Gray16>(width, height, &whole())?,
                (true, _) => encoder.write_image::<RGB16>(width, height, &whole())?,
                (false, 1) => encoder.write_image::<Gray32Float>(width, height, &float())?,
                (false, _) => encoder.write_image::<RGB32Float>(width, height, &float())?,
            }
            file.into_inner()?;
            Ok(())
        };
        write().map_err(|error| files::unwritable(path, error))
    }
}
