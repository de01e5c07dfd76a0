//! The training loop.

use super::agreement;
use super::folder::RunFolder;
use super::prepare::Data;
use crate::checkpoint::{Checkpoint, Epoch, PartialEpoch, Progress, Snapshot};
use crate::config::RunConfig;
use crate::data::{self, Position, Sample};
use crate::infer::{Detector, Evaluation};
use crate::optim::schedule;
use crate::runtime::{Ranks, store};
use crate::train::Event;
use crate::train::step::{Losses, Step, StepParams, sync_batch_counts};
use crate::{Code, Result};
use plumbline_findings::Finding;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};
use tch::Tensor;

/// Reading the losses waits for the device, so it is done only this often.
const REPORT_EVERY: Duration = Duration::from_secs(1);
const MAX_SKIPS_IN_A_ROW: usize = 20;

pub struct Run<'a, 'objective> {
    pub config: &'a RunConfig,
    pub data: &'a Data,
    pub step: Step<'objective>,
    pub detector: Detector,
    pub ranks: &'a Ranks,
    /// Only rank 0 has these two.
    pub last_evaluation: Option<Evaluation>,
    pub folder: Option<RunFolder>,
    pub progress: Progress,
    /// When `progress.fit_s` was last updated.
    pub clock: Instant,
    pub listener: &'a mut dyn FnMut(Event<'_>),
    pub stop: Option<&'a AtomicBool>,
}

impl Run<'_, '_> {
    /// Trains to the last epoch. Returns false if it was asked to stop first. Either way the state is on disk.
    pub fn train(&mut self) -> Result<bool> {
        let (config, data) = (self.config, self.data);
        let start =
            Position { epoch: self.progress.epochs.len(), sample: self.progress.current.steps * config.trainer.batch };
        let finished = std::thread::scope(|scope| -> Result<bool> {
            let mut samples = data::training_samples(
                scope,
                config,
                self.step.work.task().clone(),
                &data.train,
                start,
                self.ranks.shard(),
            );
            while self.progress.epochs.len() < config.trainer.epochs {
                if let Some(note) = self.out_of_patience() {
                    (self.listener)(Event::Finding(&note));
                    break;
                }
                if !self.train_epoch(&mut samples)? {
                    self.progress.current.loss_sums =
                        Vec::try_from(self.step.work.meter.sums.view([-1])).expect("f64 sums");
                    self.recompute_norm_statistics()?;
                    // With --overwrite, the old run's files are kept until this run has finished an epoch.
                    if !self.folder.as_ref().is_some_and(RunFolder::holds_old_run) {
                        self.save(false)?;
                    }
                    return Ok(false);
                }
                self.end_epoch()?;
            }
            Ok(true)
        })?;
        self.folder.as_mut().map_or(Ok(()), RunFolder::wait)?;
        self.progress.fit_s += lap(&mut self.clock);
        Ok(finished)
    }

    fn out_of_patience(&self) -> Option<Finding> {
        let patience = self.config.trainer.patience.0.filter(|_| !self.progress.scores_only_reported)?;
        let since = self.progress.last_improvement().max(self.progress.extension.map_or(0, |more| more.from));
        let message =
            format!("the score has not risen in the {patience} epochs since epoch {since}, so the run ends here");
        (self.progress.epochs.len() - since >= patience).then(|| Finding::note(Code::Patience, message, ""))
    }

    /// Runs the remaining steps of the current epoch. Returns false if it was asked to stop first.
    fn train_epoch(&mut self, samples: &mut impl Iterator<Item = Result<Sample>>) -> Result<bool> {
        let batch = self.config.trainer.batch;
        let mut last_report = Instant::now();
        let mut stopped = false;
        while self.progress.current.steps < self.steps_per_epoch() {
            let index = self.progress.current.steps;
            let waiting = Instant::now();
            let images = self.ranks.shard().of(batch.min(self.data.train.items.len() - index * batch)).len();
            let samples = samples.take(images).collect::<Result<Vec<_>>>()?;
            self.progress.current.wait_s += waiting.elapsed().as_secs_f64();

            let (batch_counts, stop) =
                sync_batch_counts(self.ranks, &samples, self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed)))?;
            // Stop only between updates. The accumulated gradient is then zero, and need not be saved.
            stopped = stop && index.is_multiple_of(self.config.trainer.accumulate);
            if stopped {
                break;
            }
            let params = StepParams { batch_counts: Some(batch_counts), ..self.params(index) };
            // If capture is given up, the closure frees validation's graphs too, since they hold the same memory pool.
            let outcome = self.step.run_sharing_memory(&samples, params, || self.detector.set_recorder(None))?;
            self.progress.current.steps += 1;
            if outcome.replayed {
                self.progress.steps.replayed += 1;
            } else {
                self.progress.steps.eager += 1;
            }
            if let Some(warning) = &outcome.fallback {
                (self.listener)(Event::Finding(warning));
            }
            if last_report.elapsed() >= REPORT_EVERY {
                self.report(&mut last_report)?;
            }
        }
        self.report(&mut last_report)?;
        Ok(!stopped)
    }

    /// The learning rate and the other scheduled values for step `index` of the current epoch.
    fn params(&self, index: usize) -> StepParams {
        let (epoch, epochs, accumulate) =
            (self.progress.epochs.len(), self.config.trainer.epochs, self.config.trainer.accumulate);
        let updates_per_epoch = self.steps_per_epoch().div_ceil(accumulate);
        let first = index - index % accumulate;
        let steps_in_update = accumulate.min(self.steps_per_epoch() - first);
        let update = epoch * updates_per_epoch + index / accumulate;
        StepParams {
            learning_rate: schedule::learning_rate(&self.config.optim, update, updates_per_epoch, epochs),
            one_to_many_share: schedule::one_to_many_share(epoch, epochs, self.config.loss.final_share),
            steps_in_update,
            ends_update: index + 1 == first + steps_in_update,
            batch_counts: None,
        }
    }

    /// Waits for the device, brings `progress` up to date, and tells the listener.
    fn report(&mut self, last_report: &mut Instant) -> Result<()> {
        let state = &self.step.work.state;
        [self.progress.updates, self.progress.steps.skipped, self.progress.skipped_in_a_row] =
            [&state.updates, &state.skipped, &state.skipped_in_a_row].map(|count| count.int64_value(&[]) as usize);
        self.progress.current.train_s += lap(last_report);
        let losses = self.step.work.meter.read();
        if self.progress.skipped_in_a_row >= MAX_SKIPS_IN_A_ROW {
            let message = format!(
                "{} updates in a row were not finite{}",
                self.progress.skipped_in_a_row,
                non_finite_terms(&losses)
            );
            let help = "start again with a lower --optim.lr or --trainer.precision fp32; last.safetensors holds only finite updates";
            return Err(Finding::error(Code::Diverged, message, help).into());
        }
        if self.progress.current.steps > 0 {
            let (steps_done, epoch) = (self.steps_done(), self.epoch_so_far(&losses));
            (self.listener)(Event::Stepped { steps_done, epoch: &epoch });
        }
        Ok(())
    }

    fn epoch_so_far(&self, losses: &Losses) -> Epoch {
        let PartialEpoch { steps, train_s, wait_s, .. } = self.progress.current;
        let images = self.data.train.items.len().min(steps * self.config.trainer.batch);
        let finite = losses.means.iter().filter(|(_, mean)| mean.is_finite());
        Epoch {
            epoch: self.progress.epochs.len() + 1,
            loss: finite.map(|&(name, mean)| (name.to_owned(), mean)).collect(),
            lr: self.params(steps - 1).learning_rate,
            step_ms: 1000.0 * train_s / steps as f64,
            images_per_s: images as f64 / train_s,
            data_wait: wait_s / train_s,
            unix_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            metrics: Default::default(),
        }
    }

    /// Validates, records the epoch, and saves a checkpoint.
    fn end_epoch(&mut self) -> Result<()> {
        let losses = self.step.work.meter.read();
        if !losses.non_finite.is_empty() || self.progress.skipped_in_a_row > 0 {
            let message = format!(
                "{} updates have been skipped as not finite{}",
                self.progress.steps.skipped,
                non_finite_terms(&losses)
            );
            (self.listener)(Event::Finding(&Finding::warning(
                Code::Skipped,
                message,
                "if it goes on, lower --optim.lr",
            )));
        }
        self.recompute_norm_statistics()?;
        let epoch = Epoch { metrics: self.validate()?, ..self.epoch_so_far(&losses) };
        (self.listener)(Event::Validated(&epoch));
        self.progress.epochs.push(epoch);
        self.progress.current = PartialEpoch::default();
        self.step.work.meter.clear();
        let epochs = self.progress.epochs.len();
        self.save(self.progress.best_epoch() == epochs)?;
        // Ranks whose processors round differently drift apart. Check now and then, so that it shows early.
        if epochs.is_power_of_two() {
            self.ranks.agree(&format!("state {epochs}"), || agreement::on_state(self))?;
        }
        Ok(())
    }

    fn save(&mut self, is_best: bool) -> Result<()> {
        self.progress.fit_s += lap(&mut self.clock);
        let Some(folder) = &mut self.folder else { return Ok(()) };
        folder.save(Snapshot::of(&self.step.work.engine.network, &self.step.work.state), self.progress.clone(), is_best)
    }

    /// Takes over a checkpoint's tensors. `progress` must be that checkpoint's already.
    pub fn restore(&self, checkpoint: &Checkpoint) -> Result<()> {
        let (work, progress) = (&self.step.work, &self.progress);
        checkpoint.restore(&work.engine.network, &work.state)?;
        store(&work.state.updates, &Tensor::from(progress.updates as i64));
        store(&work.state.skipped, &Tensor::from(progress.steps.skipped as i64));
        store(&work.state.skipped_in_a_row, &Tensor::from(progress.skipped_in_a_row as i64));
        if !progress.current.loss_sums.is_empty() {
            store(&work.meter.sums, &Tensor::from_slice(&progress.current.loss_sums).view_as(&work.meter.sums));
        }
        Ok(())
    }

    pub fn state_sha256(&self) -> String {
        Snapshot::of(&self.step.work.engine.network, &self.step.work.state).tensors().sha256()
    }

    pub fn steps_per_epoch(&self) -> usize {
        self.data.train.items.len().div_ceil(self.config.trainer.batch)
    }

    pub fn steps_done(&self) -> usize {
        self.progress.epochs.len() * self.steps_per_epoch() + self.progress.current.steps
    }
}

/// The seconds since `clock`, which starts again.
fn lap(clock: &mut Instant) -> f64 {
    std::mem::replace(clock, Instant::now()).elapsed().as_secs_f64()
}

fn non_finite_terms(losses: &Losses) -> String {
    match &losses.non_finite[..] {
        [] => String::new(),
        terms => format!(" (losses concerned: {})", terms.join(", ")),
    }
}
