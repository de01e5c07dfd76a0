//! Measuring the batch norms' statistics for the averaged weights ("precise batch norm").
//!
//! The running statistics of training trail the weights. They start at a variance of 1, far above the true one, and
//! need about 100 steps to forget that. A model that is scored or saved with them can be far worse than its weights.

use super::run::Run;
use super::step::StepParams;
use crate::Result;
use crate::data;
use crate::graph::{Engine, NORM_MOMENTUM, Phase};
use crate::runtime::store;
use plumbline_accel::kernels::Grid;

/// How many samples to measure on, in full batches: the variance within a batch of one or two images is far too low.
/// The last epoch gets more, since its weights are the likeliest to be used.
fn sample_count(images: usize, batch: usize, is_last_epoch: bool) -> usize {
    if is_last_epoch { (4 * images).clamp(32, 256) } else { images.min(64) }.next_multiple_of(batch)
}

impl Run<'_, '_> {
    /// Replaces the statistics that go with the averaged weights. The live ones, and so the training, are not affected.
    ///
    /// It uses the first batches of the current epoch, augmented as in training. So the result is the same after a resume.
    pub fn recompute_norm_statistics(&mut self) -> Result<()> {
        let (config, data, shard) = (self.config, self.data, self.ranks.shard());
        let (work, epoch, batch) = (&self.step.work, self.progress.epochs.len(), config.trainer.batch);
        let (network, state) = (&work.engine.network, &work.state);
        // Frozen norms keep the statistics that they have.
        let first = network.first_trained_statistic() as i64;
        if first == network.statistics.len as i64 {
            return Ok(());
        }
        let statistics = state.average_statistics.copy();
        let [mut of_batch, stored] = [&statistics, &state.average_statistics].map(|all| all.slice(0, first, None, 1));
        // Our kernels keep every activation for a backward pass. On a GPU, the step's graphs hold that memory already.
        let kernels = work.kernels.norm.filter(|grid| matches!(grid, Grid::Cpu));
        let buffers = [&state.average_weights, &statistics];
        let engine = Engine::new(network.clone(), buffers, config.trainer.precision.kind(), Phase::Training, kernels);

        let count = sample_count(data.train.items.len(), batch, epoch + 1 >= config.trainer.epochs);
        let (task, mut sum) = (work.task().clone(), stored.zeros_like());
        std::thread::scope(|scope| -> Result<()> {
            let mut samples = data::first_samples(scope, config, task, &data.train, epoch, count, shard);
            for _ in 0..count / batch {
                let samples = samples.by_ref().take(shard.of(batch).len()).collect::<Result<Vec<_>>>()?;
                let images = self.step.load(&samples, StepParams::single(0.0, 0.0))?.images;
                // From zero, a pass leaves the batch's statistics times the momentum.
                let _ = of_batch.zero_();
                self.step.in_graph_memory(|| drop(tch::no_grad(|| engine.forward(&images))))?;
                sum += &of_batch * (samples.len() as f64 / count as f64 / NORM_MOMENTUM);
            }
            Ok(())
        })?;
        if self.ranks.is_distributed() {
            self.ranks.sum(&sum);
        }
        store(&stored, &sum.where_self(&sum.isfinite().all(), &stored));
        Ok(())
    }
}
