//! Augmented samples from 8-bit sources: `kernels/render.cu`.

use super::{Grid, MOST_THREADS, Module, arguments, assert_dense, launch};
use crate::{Error, Staging};
use tch::{Kind, Tensor};

/// As in the kernel.
const MOST_TILES: usize = 12;
const RECIPE_FIELDS: usize = 6 + 18 * MOST_TILES;

/// Where an image's RGB bytes start.
#[derive(Clone, Copy)]
pub enum Source {
    /// In the buffer that stays on the device.
    Resident(usize),
    /// In the buffer that was uploaded for this batch.
    Passing(usize),
}

/// One source image in a sample. Rectangles are x1, y1, x2, y2.
#[derive(Clone)]
pub struct Tile {
    /// The image's bytes.
    pub source: Source,
    /// Its width and height.
    pub size: [u32; 2],
    /// The rows of the affine map from the sample to the image.
    pub to_source: [[f64; 3]; 2],
    /// The part of the image that shows.
    pub visible: [f64; 4],
    /// The part of the sample that it may cover.
    pub window: [f64; 4],
    /// How much of the grey background it replaces.
    pub weight: f32,
}

/// The part of a sample that is cut out of another.
#[derive(Clone, Copy)]
pub struct Paste {
    /// The tiles from this one on show instead of the others, where the stencil has a bit set.
    pub first_tile: usize,
    /// Where the stencil starts in the passing buffer. It has a bit for each pixel, the lowest first.
    pub stencil: usize,
}

/// One sample.
#[derive(Clone)]
pub struct Recipe {
    /// At most twelve.
    pub tiles: Vec<Tile>,
    /// With copy-paste.
    pub paste: Option<Paste>,
    /// A turn of the hue, and factors for the saturation and the brightness.
    pub colour: [f32; 3],
}

impl Recipe {
    /// The same, with its passing images `bytes` further into their buffer.
    #[must_use]
    pub fn moved(mut self, bytes: usize) -> Self {
        for tile in &mut self.tiles {
            if let Source::Passing(start) = &mut tile.source {
                *start += bytes;
            }
        }
        self.paste.iter_mut().for_each(|paste| paste.stencil += bytes);
        self
    }
}

/// Fills `out` (recipes, side, side, 3) from the flat byte buffers `resident` and `passing`.
pub fn render(
    recipes: &[Recipe],
    [resident, passing]: [&Tensor; 2],
    out: &Tensor,
    staging: &mut Staging,
    grid: Grid,
) -> Result<(), Error> {
    let (batch, side) = (recipes.len() as i64, out.size()[1]);
    assert_dense(out, &[batch, side, side, 3]);
    let mut fields = Vec::new();
    for (index, Recipe { tiles, paste, colour }) in recipes.iter().enumerate() {
        assert!(tiles.len() <= MOST_TILES);
        fields.push(tiles.len() as f64);
        fields.extend(colour.map(f64::from));
        if let Some(Paste { first_tile, stencil }) = *paste {
            assert!(first_tile <= tiles.len() && side % 8 == 0 && passing.is_contiguous());
            assert!(stencil.saturating_add((side * side / 8) as usize) <= passing.numel());
        }
        fields.extend(paste.map_or([tiles.len(), 0], |paste| [paste.first_tile, paste.stencil]).map(|n| n as f64));
        for &Tile { source, size: [width, height], to_source, visible, window, weight } in tiles {
            let (buffer, start, code) = match source {
                Source::Resident(start) => (resident, start, start as f64),
                Source::Passing(start) => (passing, start, -1.0 - start as f64),
            };
            assert!([width, height].iter().all(|length| (1..1 << 30).contains(length)) && buffer.is_contiguous());
            assert!(start.saturating_add(3 * width as usize * height as usize) <= buffer.numel());
            fields.extend(
                [&[code, width.into(), height.into()], to_source.as_flattened(), &visible, &window, &[weight.into()]]
                    .concat(),
            );
        }
        fields.resize((index + 1) * RECIPE_FIELDS, 0.0);
    }
    let table = Tensor::empty([fields.len() as i64], (Kind::Double, out.device()));
    staging.upload(&[bytemuck::cast_slice(&fields)], &table)?;
    let arguments = arguments![&table, resident, passing, out, side];
    // SAFETY: every image lies inside its buffer, and the kernel clamps what it reads to the image.
    unsafe { launch(Module::Render, c"render", batch * side, grid.threads(MOST_THREADS), &arguments) }
    Ok(())
}
