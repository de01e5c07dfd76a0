//! Many images through a detector, whole or in tiles, with few of them in memory.

use crate::Result;
use crate::config::RunConfig;
use crate::data::{letterboxed, prefetch};
use crate::infer::Detector;
use crate::runtime::Shard;
use plumbline_vision::geometry::Detection;
use plumbline_vision::image::Image;
use plumbline_vision::tiling::Tiling;
use std::sync::Arc;

/// How images are loaded and grouped for inference.
#[derive(Clone, Copy)]
pub struct Batching {
    /// Images or tiles in one pass.
    pub batch: usize,
    /// Threads that load.
    pub workers: usize,
    pub tiling: Option<Tiling>,
}

impl Batching {
    /// For one rank's validation during a fit.
    pub fn of_rank(config: &RunConfig, shard: Shard) -> Self {
        Self { batch: shard.longest(config.trainer.batch), workers: config.data.workers, tiling: None }
    }
}

impl Detector {
    /// Loads images 0 to `count`, and passes what `keep` leaves of each to `record` with its detections, in order.
    /// `load` may skip one.
    pub fn detect_each<Kept: Send>(
        &mut self,
        count: usize,
        batching: Batching,
        load: impl Fn(usize) -> Result<Option<Arc<Image>>> + Sync,
        keep: impl Fn(Arc<Image>) -> Kept + Sync,
        mut record: impl FnMut(usize, Kept, Vec<Detection>) -> Result<()>,
    ) -> Result<()> {
        if let Some(tiling) = batching.tiling {
            // One at a time, since one may take a gigabyte.
            return (0..count).try_for_each(|index| {
                let Some(image) = load(index)? else { return Ok(()) };
                let found = self.detect_in_tiles(&image, tiling, batching)?;
                record(index, keep(image), found)
            });
        }
        let side = self.side;
        std::thread::scope(|scope| {
            let prepare = |index| Ok(load(index)?.map(|image| (letterboxed(&image, side), (index, keep(image)))));
            let mut prepared =
                prefetch(scope, 0..count, batching.workers, 2 * batching.batch, prepare).filter_map(Result::transpose);
            loop {
                let (inputs, originals): (Vec<_>, Vec<_>) =
                    prepared.by_ref().take(batching.batch).collect::<Result<_>>()?;
                if inputs.is_empty() {
                    return Ok(());
                }
                for ((index, image), found) in originals.into_iter().zip(self.detect(&inputs)?) {
                    record(index, image, found)?;
                }
            }
        })
    }

    fn detect_in_tiles(&mut self, image: &Image, tiling: Tiling, batching: Batching) -> Result<Vec<Detection>> {
        let (tiles, side, mut all) = (tiling.tiles(image.width, image.height), self.side, Vec::new());
        std::thread::scope(|scope| -> Result<()> {
            let prepare = |index: usize| letterboxed(&tiles[index].crop(image), side);
            let mut inputs = prefetch(scope, 0..tiles.len(), batching.workers, batching.batch, prepare);
            for batch in tiles.chunks(batching.batch) {
                let found = self.detect(&inputs.by_ref().take(batch.len()).collect::<Vec<_>>())?;
                for (tile, found) in batch.iter().zip(found) {
                    all.extend(found.into_iter().filter_map(|detection| tile.keep(detection)));
                }
            }
            Ok(())
        })?;
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(all)
    }
}
