//! Many images through a detector, whole or in tiles, with few of them in memory.

use crate::Result;
use crate::config::RunConfig;
use crate::data::{Letterbox, prefetch};
use crate::infer::Detector;
use crate::runtime::Shard;
use plumbline_vision::geometry::Detection;
use plumbline_vision::image::Image;
use plumbline_vision::tiling::{self, Tiling};
use plumbline_vision::video::Frame;
use std::borrow::Cow;
use std::sync::{Arc, mpsc};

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
        let (size, preprocessing) = (self.size, self.preprocessing);
        let prepare = |index| Ok(load(index)?.map(|image| (preprocessing.letterboxed(&image, size), keep(image))));
        self.detect_prepared(count, batching, prepare, record)
    }

    /// One image, whole or in tiles. A whole image needs no other thread.
    pub(super) fn detect_one(&mut self, image: &Image, batching: Batching) -> Result<Vec<Detection>> {
        match batching.tiling {
            Some(tiling) => self.detect_in_tiles(image, tiling, batching),
            None => Ok(self.detect(&[self.preprocessing.letterboxed(image, self.size)])?.remove(0)),
        }
    }

    /// Passes each frame to `record` with its detections, in order. Another thread reads one batch ahead.
    pub(super) fn detect_frames(
        &mut self,
        mut frames: impl Iterator<Item = Frame> + Send,
        batching: Batching,
        mut record: impl FnMut(Frame, Vec<Detection>) -> Result<()>,
    ) -> Result<()> {
        let at_once = if batching.tiling.is_some() { 1 } else { batching.batch };
        std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(at_once);
            scope.spawn(move || frames.try_for_each(|frame| sender.send(frame)).is_ok());
            let mut frames = receiver.into_iter();
            loop {
                let batch = Vec::from_iter(frames.by_ref().take(at_once));
                let found = match &batch[..] {
                    [] => return Ok(()),
                    [frame] => vec![self.detect_one(&frame.image, batching)?],
                    _ => self.detect_all(batch.len(), batching, |index| Cow::Borrowed(&batch[index].image))?,
                };
                batch.into_iter().zip(found).try_for_each(|(frame, found)| record(frame, found))?;
            }
        })
    }

    /// Like [`Detector::detect_each`], for whole images that `prepare` has letterboxed.
    pub(super) fn detect_prepared<Kept: Send>(
        &mut self,
        count: usize,
        batching: Batching,
        prepare: impl Fn(usize) -> Result<Option<((Vec<u8>, Letterbox), Kept)>> + Sync,
        mut record: impl FnMut(usize, Kept, Vec<Detection>) -> Result<()>,
    ) -> Result<()> {
        std::thread::scope(|scope| {
            let numbered = |index| Ok(prepare(index)?.map(|(input, kept)| (input, (index, kept))));
            let mut prepared =
                prefetch(scope, 0..count, batching.workers, 2 * batching.batch, numbered).filter_map(Result::transpose);
            loop {
                let (inputs, originals): (Vec<_>, Vec<_>) =
                    prepared.by_ref().take(batching.batch).collect::<Result<_>>()?;
                if inputs.is_empty() {
                    return Ok(());
                }
                for ((index, kept), found) in originals.into_iter().zip(self.detect(&inputs)?) {
                    record(index, kept, found)?;
                }
            }
        })
    }

    fn detect_in_tiles(&mut self, image: &Image, tiling: Tiling, batching: Batching) -> Result<Vec<Detection>> {
        let tiles = tiling.tiles(image.width, image.height);
        let by_tile = self.detect_all(tiles.len(), batching, |index| Cow::Owned(tiles[index].crop(image)))?;
        Ok(tiling::join(&tiles, by_tile))
    }

    /// The detections in each of `count` whole images.
    fn detect_all<'a>(
        &mut self,
        count: usize,
        batching: Batching,
        image: impl Fn(usize) -> Cow<'a, Image> + Sync,
    ) -> Result<Vec<Vec<Detection>>> {
        let (size, preprocessing, mut all) = (self.size, self.preprocessing, Vec::new());
        let prepare = |index| Ok(Some((preprocessing.letterboxed(&image(index), size), ())));
        self.detect_prepared(count, batching, prepare, |_, (), found| {
            all.push(found);
            Ok(())
        })?;
        Ok(all)
    }
}
