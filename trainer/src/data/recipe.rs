//! A plan as the render kernel takes it.

use super::Sources;
use super::plan::Plan;
use crate::Result;
use plumbline_accel::kernels::{Paste, Recipe, Source, Tile};
use plumbline_vision::geometry::Rect;
use plumbline_vision::image::Image;
use std::sync::Arc;

/// A sample is drawn on the host if uploading its sources would take more than this many times its own bytes.
const MAX_UPLOADED_SAMPLES: usize = 4;

const SAME_COLOURS: [f32; 3] = [0.0, 1.0, 1.0];

/// A sample that the device will draw.
pub struct Pending {
    pub recipe: Recipe,
    /// The sources that are not on the device. The recipe counts their bytes from the first one's start.
    pub passing: Vec<Arc<Image>>,
    /// Copy-paste's, which follows them.
    pub stencil: Vec<u8>,
}

impl Pending {
    /// `None` where the host should draw the sample. The pixels are the same either way.
    pub fn of(plan: &Plan, side: usize, sources: &Sources) -> Result<Option<Self>> {
        let layers = || plan.layers.iter().chain(plan.pasted.iter().map(|(layer, _)| layer));
        let tiles = || layers().flat_map(|layer| layer.tiles.iter().map(move |tile| (layer, tile)));
        let absent = tiles().filter(|(_, tile)| sources.on_device(tile.item).is_none());
        if absent.map(|(_, tile)| sources.bytes(tile.item)).sum::<usize>() > MAX_UPLOADED_SAMPLES * 3 * side * side {
            return Ok(None);
        }
        let colour = plan.recolouring.map_or(SAME_COLOURS, |draw| [draw.hue, draw.saturation, draw.brightness]);
        let mut pending = Self {
            recipe: Recipe { tiles: Vec::new(), paste: None, colour },
            passing: Vec::new(),
            stencil: Vec::new(),
        };
        for (layer, tile) in tiles() {
            let source = if let Some(start) = sources.on_device(tile.item) {
                Source::Resident(start)
            } else {
                let start = pending.passing.iter().map(|image| image.rgb.len()).sum();
                pending.passing.push(sources.image(tile.item)?);
                Source::Passing(start)
            };
            let back = tile.to_sample.inverse();
            pending.recipe.tiles.push(Tile {
                source,
                size: sources.size(tile.item),
                to_source: [0, 1].map(|row| [back.linear[row][0], back.linear[row][1], back.shift[row]]),
                visible: edges(&tile.visible),
                window: edges(&tile.window),
                weight: layer.weight,
            });
        }
        if let Some((layer, stencil)) = &plan.pasted {
            let first_tile = pending.recipe.tiles.len() - layer.tiles.len();
            let start = pending.passing.iter().map(|image| image.rgb.len()).sum();
            (pending.recipe.paste, pending.stencil) =
                (Some(Paste { first_tile, stencil: start }), stencil.bytes.clone());
        }
        Ok(Some(pending))
    }
}

/// The recipe that copies a finished sample.
pub fn unchanged(side: usize) -> Recipe {
    let whole = [0.0, 0.0, side as f64, side as f64];
    let tile = Tile {
        source: Source::Passing(0),
        size: [side as u32; 2],
        to_source: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]],
        visible: whole,
        window: whole,
        weight: 1.0,
    };
    Recipe { tiles: vec![tile], paste: None, colour: SAME_COLOURS }
}

fn edges(rect: &Rect) -> [f64; 4] {
    [rect.x1, rect.y1, rect.x2, rect.y2]
}
