//! Recognising an image by its content, also after it has been renamed, saved again or resized.
//!
//! Checkpoints store fingerprints, so the way in which they are computed is part of that format. No picture can be
//! recovered from one: it holds two digests, 256 signs, 16 grey levels, a mean colour and a box.

mod search;

use crate::dataset::Item;
use crate::files;
use crate::geometry::Rect;
use crate::image::{self, Decoded, Depth, Image, Levels};
use plumbline_findings::Finding;
use sha2::{Digest, Sha256};
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

pub use search::{copies, copies_in};

/// The side of the grey thumbnail from which the layout and the texture are taken.
const SIDE: usize = 32;
const TEXTURE_BITS: usize = 256;
/// Unrelated images differ in half of the texture bits, give or take 8.
const COPY_TEXTURE_BITS: u32 = 56;
const SIMILAR_TEXTURE_BITS: u32 = 92;
/// In grey levels, for each of the 16 cells.
const COPY_LAYOUT_LEVELS: u8 = 3;
/// JPEG keeps colours less exactly than greys.
const COPY_COLOUR_LEVELS: u8 = 4;
/// In 255ths of the image's side.
const COPY_LABEL_SHIFT: u8 = 6;

/// What an image file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// The start of the SHA-256 of the file.
    file: [u8; 8],
    /// The same of its decoded pixels.
    pixels: [u8; 8],
    /// The signs of random projections of the thumbnail's fine detail (a SimHash).
    texture: [u8; TEXTURE_BITS / 8],
    /// The mean grey in a grid of 4 × 4 cells.
    layout: [u8; 16],
    /// The box around all labelled objects, in 255ths of the image's sides. All 0 without objects.
    labels: [u8; 4],
    /// The mean red, green and blue.
    colour: [u8; 3],
}

/// What one decoding of an image tells.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Scan {
    /// To find its copies.
    pub fingerprint: Fingerprint,
    /// Of an image of more than 8 bits.
    pub levels: Option<Levels>,
    /// Of a JPEG that is cut short: the part that is there.
    pub cut_to: Option<Rect>,
}

/// Decodes every image once. Each thread holds one image at a time, and very large ones are decoded one by one.
pub fn scan(items: &[Item]) -> Vec<Result<Scan, Finding>> {
    const LARGE_PIXELS: u64 = 30_000_000;
    let is_large = |item: &Item| u64::from(item.width) * u64::from(item.height) > LARGE_PIXELS;
    let others = files::in_parallel(items, |item| (!is_large(item)).then(|| scan_one(item)));
    items.iter().zip(others).map(|(item, scan)| scan.unwrap_or_else(|| scan_one(item))).collect()
}

fn scan_one(item: &Item) -> Result<Scan, Finding> {
    let (image, levels) = match image::decode(&item.image)? {
        Decoded::Bytes(image) => (image, None),
        Decoded::Deep(samples) => (samples.to_image(Depth::OwnRange), Levels::of(&samples)),
    };
    let file = file_digest(&item.image).map_err(|error| files::unreadable(&item.image, &error))?;
    let cut_to = image::is_cut_short(&item.image)?.then(|| decoded_part(&image));
    Ok(Scan { fingerprint: Fingerprint { file, ..Fingerprint::of(&image, item) }, levels, cut_to })
}

impl Fingerprint {
    /// The length of [`Fingerprint::to_bytes`].
    pub const BYTES: usize = 71;

    /// Of an image in memory, with the labels of `item`.
    pub fn of(image: &Image, item: &Item) -> Self {
        let mut thumbnail = Vec::with_capacity(SIDE * SIDE);
        let scale = [image.width, image.height].map(|side| SIDE as f64 / f64::from(side));
        image.area_means(scale, [SIDE as u32; 2], |pixel| thumbnail.push(pixel));
        // JPEG keeps this mix of the colours most exactly.
        let grey = Vec::from_iter(thumbnail.iter().map(|[r, g, b]| 0.299 * r + 0.587 * g + 0.114 * b));
        let mean = |channel: usize| thumbnail.iter().map(|pixel| pixel[channel]).sum::<f32>() / (SIDE * SIDE) as f32;
        let colour = [0, 1, 2].map(|channel| mean(channel).round() as u8);
        let pixels = shortened(Sha256::new().chain_update(image.width.to_le_bytes()).chain_update(&image.rgb));
        Self {
            file: pixels,
            pixels,
            texture: texture(&grey),
            layout: layout(&grey),
            labels: label_extent(item),
            colour,
        }
    }

    /// The start of the SHA-256 of the file.
    pub fn file_digest(&self) -> [u8; 8] {
        self.file
    }

    /// Whether the two have the same pixels, or are one picture that was compressed again or resized.
    ///
    /// In the second case the labels must lie in the same place too. Otherwise two photographs of one circuit board,
    /// with small faults in different places, would count as copies.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        let near = |a: &[u8], b: &[u8], most: u8| a.iter().zip(b).all(|(a, b)| a.abs_diff(*b) <= most);
        self.pixels == other.pixels
            || (near(&self.layout, &other.layout, COPY_LAYOUT_LEVELS)
                && near(&self.colour, &other.colour, COPY_COLOUR_LEVELS)
                && near(&self.labels, &other.labels, COPY_LABEL_SHIFT)
                && self.texture_distance(other) <= COPY_TEXTURE_BITS)
    }

    /// Whether the two look as alike as neighbouring frames of a video do.
    pub fn resembles(&self, other: &Self) -> bool {
        let squares = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>();
        let mean = self.layout.iter().map(|&level| f64::from(level)).sum::<f64>() / 16.0;
        let contrast = squares(&mut self.layout.iter().map(|&level| f64::from(level) - mean));
        let change = squares(&mut self.layout.iter().zip(other.layout).map(|(a, b)| f64::from(a.abs_diff(b))));
        self.texture_distance(other) <= SIMILAR_TEXTURE_BITS || change < contrast / 10.0
    }

    /// For storing.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.file[..], &self.pixels, &self.texture, &self.layout, &self.labels, &self.colour].concat()
    }

    /// The inverse of [`Fingerprint::to_bytes`].
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        fn field<const N: usize>(bytes: &[u8], start: usize) -> [u8; N] {
            std::array::from_fn(|index| bytes[start + index])
        }
        let (file, pixels, texture) = (field(bytes, 0), field(bytes, 8), field(bytes, 16));
        Self { file, pixels, texture, layout: field(bytes, 48), labels: field(bytes, 64), colour: field(bytes, 68) }
    }

    fn texture_distance(&self, other: &Self) -> u32 {
        self.texture.iter().zip(other.texture).map(|(a, b)| (a ^ b).count_ones()).sum()
    }
}

/// The `index`th number of SplitMix64. It is written out so that no library update can change stored fingerprints.
fn random(index: usize) -> u64 {
    let mut value = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

fn texture(grey: &[f32]) -> [u8; TEXTURE_BITS / 8] {
    static SIGNS: LazyLock<Vec<i16>> = LazyLock::new(|| {
        (0..TEXTURE_BITS * SIDE * SIDE).map(|index| if random(index) >> 63 == 0 { 1 } else { -1 }).collect()
    });
    let mut detail = Vec::with_capacity(SIDE * SIDE);
    for y in 0..SIDE {
        for x in 0..SIDE {
            let near = |at: usize| [at.saturating_sub(1), at, (at + 1).min(SIDE - 1)];
            let around: f32 = near(y).iter().flat_map(|row| near(x).map(|column| grey[row * SIDE + column])).sum();
            let difference = grey[y * SIDE + x] - around / 9.0;
            // Limited to ±30, so that a few strong edges do not outweigh the texture of the rest.
            detail.push((30.0 * difference / (difference.abs() + 2.0)).round() as i16);
        }
    }
    let mut bits = [0; TEXTURE_BITS / 8];
    for (bit, signs) in SIGNS.chunks_exact(SIDE * SIDE).enumerate() {
        // At most 30 × 1024, so it cannot wrap. Unchecked arithmetic lets the loop use vector instructions.
        let projection = signs.iter().zip(&detail).fold(0i16, |sum, (a, b)| sum.wrapping_add(a.wrapping_mul(*b)));
        bits[bit / 8] |= u8::from(projection > 0) << (bit % 8);
    }
    bits
}

fn layout(grey: &[f32]) -> [u8; 16] {
    let (mut sums, cell) = ([0f32; 16], SIDE / 4);
    for (index, level) in grey.iter().enumerate() {
        sums[index / SIDE / cell * 4 + index % SIDE / cell] += level;
    }
    sums.map(|sum| (sum / (cell * cell) as f32).round() as u8)
}

fn label_extent(item: &Item) -> [u8; 4] {
    let extent = Rect::around(&Vec::from_iter(item.objects.iter().flat_map(|object| object.shape.corners())));
    let edges = [(extent.x1, item.width), (extent.y1, item.height), (extent.x2, item.width), (extent.y2, item.height)];
    edges.map(|(edge, side)| (255.0 * edge / f64::from(side)).round() as u8)
}

/// The box around the pixels that are not the grey with which the decoder fills what is missing.
fn decoded_part(image: &Image) -> Rect {
    let mut corners = Vec::new();
    for (y, row) in image.rgb.as_chunks::<3>().0.chunks(image.width as usize).enumerate() {
        let is_there = |pixel: &[u8; 3]| *pixel != [128; 3];
        if let Some((first, last)) = row.iter().position(is_there).zip(row.iter().rposition(is_there)) {
            corners.extend([[first as f64, y as f64], [last as f64 + 1.0, y as f64 + 1.0]]);
        }
    }
    Rect::around(&corners)
}

fn file_digest(path: &Path) -> std::io::Result<[u8; 8]> {
    let (mut file, mut digest, mut buffer) = (std::fs::File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(shortened(digest)),
            length => digest.update(&buffer[..length]),
        }
    }
}

fn shortened(digest: Sha256) -> [u8; 8] {
    let whole = digest.finalize();
    std::array::from_fn(|index| whole[index])
}
