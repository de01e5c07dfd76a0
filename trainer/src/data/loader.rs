//! The stream of training samples.

use super::plan::Augmenter;
use super::render::render;
use super::{Pending, Pixels, Sample, Sources, prefetch};
use crate::Result;
use crate::config::RunConfig;
use crate::data::Labeller;
use crate::runtime::Shard;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::sync::Arc;
use std::thread::Scope;

/// A place in a run.
#[derive(Clone, Copy)]
pub struct Position {
    pub epoch: usize,
    pub sample: usize,
}

enum Purpose {
    Order = 1,
    Sample = 2,
}

/// Each use gets its own generator, so that its numbers do not depend on which thread runs it or on what ran before.
fn generator(seed: usize, purpose: Purpose, epoch: usize, sample: usize) -> ChaCha8Rng {
    let words = [seed, purpose as usize, epoch, sample].map(|word| (word as u64).to_le_bytes());
    ChaCha8Rng::from_seed(bytemuck::cast(words))
}

/// One shard of each batch from `start` to the end of the run. The next epoch's are made while this one is validated.
pub fn training_samples<'scope>(
    scope: &'scope Scope<'scope, '_>,
    config: &RunConfig,
    task: Arc<dyn Labeller>,
    sources: &'scope Sources,
    start: Position,
    shard: Shard,
) -> impl Iterator<Item = Result<Sample>> + use<'scope> {
    let end = Position { epoch: config.trainer.epochs, sample: 0 };
    samples_between(scope, config, task, sources, [start, end], sources.items.len(), shard)
}

/// One shard of each batch among an epoch's first `count` samples. If the epoch has fewer, its images are repeated
/// with other augmentations.
pub fn first_samples<'scope>(
    scope: &'scope Scope<'scope, '_>,
    config: &RunConfig,
    task: Arc<dyn Labeller>,
    sources: &'scope Sources,
    epoch: usize,
    count: usize,
    shard: Shard,
) -> impl Iterator<Item = Result<Sample>> + use<'scope> {
    samples_between(
        scope,
        config,
        task,
        sources,
        [epoch, epoch + 1].map(|epoch| Position { epoch, sample: 0 }),
        count,
        shard,
    )
}

fn samples_between<'scope>(
    scope: &'scope Scope<'scope, '_>,
    config: &RunConfig,
    task: Arc<dyn Labeller>,
    sources: &'scope Sources,
    ends: [Position; 2],
    epoch_length: usize,
    shard: Shard,
) -> impl Iterator<Item = Result<Sample>> + use<'scope> {
    let augmenter = Augmenter::new(config, task, &sources.items);
    let (seed, side, batch) = (config.trainer.seed, config.data.size, config.trainer.batch);
    let of_batch = |first: usize| shard.of(batch.min(epoch_length - first)).map(move |place| first + place);
    let positions: Arc<[usize]> = (0..epoch_length).step_by(batch).flat_map(of_batch).collect();
    let per_epoch = positions.len();
    let [start, end] =
        ends.map(|at| at.epoch * per_epoch + positions.partition_point(|&position| position < at.sample));
    let mut shuffled: (Option<usize>, Vec<u32>) = (None, Vec::new());
    let make = move |index: usize| {
        let (epoch, sample) = (index / per_epoch, positions[index % per_epoch]);
        if shuffled.0 != Some(epoch) {
            shuffled = (Some(epoch), augmenter.sampler.epoch(&mut generator(seed, Purpose::Order, epoch, 0)));
        }
        let mut random = generator(seed, Purpose::Sample, epoch, sample);
        let mut plan =
            augmenter.plan(&sources.items, shuffled.1[sample % sources.items.len()] as usize, epoch, &mut random);
        sources.choose_versions(&mut plan);
        let pixels = match if sources.renders_on_device { Pending::of(&plan, side, sources)? } else { None } {
            Some(pending) => Pixels::Pending(pending),
            None => Pixels::Drawn(render(&plan, side, |item| sources.image(item))?),
        };
        Ok(Sample { pixels, labels: plan.labels })
    };
    let workers = config.data.workers;
    prefetch(scope, start..end, workers, (2 * batch.div_ceil(shard.count)).max(2 * workers), make)
}
