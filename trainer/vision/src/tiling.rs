//! Cutting large images into overlapping tiles, and putting detections together again.
//!
//! ```
//! use plumbline_vision::tiling::Tiling;
//!
//! let tiles = Tiling::new(1024, 200)?.tiles(2000, 600);
//! assert_eq!(Vec::from_iter(tiles.iter().map(|tile| (tile.x, tile.width, tile.height))), [
//!     (0, 1024, 600),
//!     (824, 1024, 600),
//!     (976, 1024, 600)
//! ]);
//! # Ok::<(), plumbline_findings::Finding>(())
//! ```

mod duplicates;
mod joining;
mod labels;
mod writing;

use crate::Code;
use crate::dataset::{Item, Object};
use crate::geometry::Rect;
use crate::image::Image;
use plumbline_findings::Finding;
use std::ops::Range;

pub use joining::join;
pub use writing::{Written, write};

const LEAST_SIDE: u32 = 32;

/// A way to cut images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    side: u32,
    overlap: u32,
}

/// A window on an image.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tile {
    /// Its left edge in the image.
    pub x: u32,
    /// Its top edge in the image.
    pub y: u32,
    /// The tiling's side, or the image's width if that is less.
    pub width: u32,
    /// The tiling's side, or the image's height if that is less.
    pub height: u32,
    /// The part of the image that is nearer to this tile's middle than to another's, without its right and bottom
    /// edges. It ends in the middle of each overlap, and is unbounded where there is no neighbour.
    pub core: Rect,
    /// The image's width and height.
    whole: [u32; 2],
}

impl Tiling {
    /// Square tiles that share `overlap` pixels with their neighbours.
    pub fn new(side: u32, overlap: u32) -> Result<Self, Finding> {
        // Beyond that, every pixel would be in hundreds of tiles.
        let most = side - side / 10;
        if side < LEAST_SIDE || overlap > most {
            let message = format!("tiles cannot be {side} pixels wide and overlap by {overlap}");
            let help = format!("choose a side of {LEAST_SIDE} or more, and an overlap of at most nine tenths of it");
            return Err(Finding::error(Code::TileSize, message, help));
        }
        Ok(Self { side, overlap })
    }

    /// The tiles of an image, row by row. The last on each axis is flush with the far edge.
    pub fn tiles(&self, width: u32, height: u32) -> Vec<Tile> {
        let (columns, rows) = (self.starts(width), self.starts(height));
        let core = |starts: &[u32], index: usize| {
            let middle =
                |after: usize| (f64::from(starts[after - 1]) + f64::from(self.side) + f64::from(starts[after])) / 2.0;
            let from = if index == 0 { f64::NEG_INFINITY } else { middle(index) };
            [from, if index + 1 == starts.len() { f64::INFINITY } else { middle(index + 1) }]
        };
        let tile = |index: usize| {
            let (column, row) = (index % columns.len(), index / columns.len());
            let ([x1, x2], [y1, y2]) = (core(&columns, column), core(&rows, row));
            let whole = [width, height];
            let [width, height] = whole.map(|length| length.min(self.side));
            Tile { x: columns[column], y: rows[row], width, height, core: Rect { x1, y1, x2, y2 }, whole }
        };
        (0..columns.len() * rows.len()).map(tile).collect()
    }

    /// The tiles of an image, each with its objects in its own pixels.
    ///
    /// An object with 70% or more of its area in a tile is only shifted, and may overhang. One with less is
    /// clipped and marked difficult.
    pub fn labelled(&self, item: &Item) -> Vec<(Tile, Vec<Object>)> {
        let mut tiles: Vec<_> =
            self.tiles(item.width, item.height).into_iter().map(|tile| (tile, Vec::new())).collect();
        let (columns, rows) = (self.starts(item.width), self.starts(item.height));
        for object in &item.objects {
            let Rect { x1, y1, x2, y2 } = object.shape.envelope();
            let mut cutter = labels::Cutter::of(object);
            for row in self.meeting(&rows, y1, y2) {
                for column in self.meeting(&columns, x1, x2) {
                    let (tile, objects) = &mut tiles[row * columns.len() + column];
                    objects.extend(cutter.in_tile(tile));
                }
            }
        }
        tiles
    }

    /// The most objects that one tile of the image touches, crowds apart.
    pub fn most_objects(&self, item: &Item) -> usize {
        let (columns, rows) = (self.starts(item.width), self.starts(item.height));
        let mut counts = vec![0; columns.len() * rows.len()];
        for object in item.objects.iter().filter(|object| !object.crowd) {
            let Rect { x1, y1, x2, y2 } = object.shape.envelope();
            for row in self.meeting(&rows, y1, y2) {
                for column in self.meeting(&columns, x1, x2) {
                    counts[row * columns.len() + column] += 1;
                }
            }
        }
        counts.into_iter().max().unwrap_or(0)
    }

    fn starts(&self, length: u32) -> Vec<u32> {
        let last = length.saturating_sub(self.side);
        (0..last).step_by((self.side - self.overlap) as usize).chain([last]).collect()
    }

    fn meeting(&self, starts: &[u32], from: f64, to: f64) -> Range<usize> {
        let before = starts.partition_point(|&start| f64::from(start) + f64::from(self.side) <= from);
        before..starts.partition_point(|&start| f64::from(start) < to)
    }
}

impl Tile {
    /// Its pixels. `image` must have the size that the tile was made for.
    pub fn crop(&self, image: &Image) -> Image {
        let row = |y: u32| {
            let start = 3 * (y as usize * image.width as usize + self.x as usize);
            &image.rgb[start..start + 3 * self.width as usize]
        };
        Image {
            width: self.width,
            height: self.height,
            rgb: Vec::from_iter((self.y..self.y + self.height).map(row)).concat(),
        }
    }
}
