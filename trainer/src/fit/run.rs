//! The training loop.

use super::agreement;
use super::folder::RunFolder;
use super::prepare::Data;
use super::records::{self, Epoch, Event, PartialEpoch, Progress};
use crate::Result;
use crate::checkpoint::{Checkpoint, Snapshot};
use crate::config::Config;
use crate::data::{self, Position, Sample};
use crate::evaluate::{Evaluation, evaluate_among};
use crate::optim::{schedule, store};
use crate::predict::Detector;
use crate::ranks::Ranks;
use crate::step::{Controls, Losses, Step, confer};
use plumbline_findings::Finding;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};
use tch::Tensor;

/// Reading the losses waits for the device.
const REPORT_EVERY: Duration = Duration::from_secs(1);
const MOST_SKIPS_IN_A_ROW: usize = 20;

pub struct Run<'a, 'objective> {
    pub config: &'a Config,
    pub data: &'a Data,
    pub step: Step<'objective>,
    pub detector: Detector,
    pub ranks: &'a Ranks,
    /// Only rank 0 has these two.
    pub last_evaluation: Option<Evaluation>,
    pub folder: Option<RunFolder>,
    pub progress: Progress,
    /// Since when `progress.fit_s` has not been brought up to date.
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
            let mut samples =
                data::training_samples(scope, config, self.step.work.task(), &data.train, start, self.ranks.part());
            while self.progress.epochs.len() < config.trainer.epochs {
                if let Some(note) = self.out_of_patience() {
                    (self.listener)(Event::Finding(&note));
                    break;
                }
                if !self.train_epoch(&mut samples)? {
                    self.progress.current.loss_sums =
                        Vec::try_from(self.step.work.tally.sums.view([-1])).expect("f64 sums");
                    self.save(false)?;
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
        let (best, patience) = (self.progress.best_epoch(), self.config.trainer.patience?);
        let message = format!("no epoch has been better in the {patience} since epoch {best}, so the run ends here");
        (self.progress.epochs.len() - best >= patience).then(|| Finding::note("patience", message, ""))
    }

    fn train_epoch(&mut self, samples: &mut impl Iterator<Item = Result<Sample>>) -> Result<bool> {
        let batch = self.config.trainer.batch;
        let mut unreported = Instant::now();
        let mut stopped = false;
        while self.progress.current.steps < self.steps_per_epoch() {
            let index = self.progress.current.steps;
            let waiting = Instant::now();
            let images = self.ranks.part().of(batch.min(self.data.train.items.len() - index * batch)).len();
            let samples = samples.take(images).collect::<Result<Vec<_>>>()?;
            self.progress.current.wait_s += waiting.elapsed().as_secs_f64();

            let (demand, stop) =
                confer(self.ranks, &samples, self.stop.is_some_and(|stop| stop.load(Ordering::Relaxed)))?;
            // Only between updates, where the gradient is empty and need not be saved.
            stopped = stop && index.is_multiple_of(self.config.trainer.accumulate);
            if stopped {
                break;
            }
            let outcome = self.step.run(&samples, Controls { demand: Some(demand), ..self.controls(index) })?;
            self.progress.current.steps += 1;
            *if outcome.replayed { &mut self.progress.steps.replayed } else { &mut self.progress.steps.eager } += 1;
            if let Some(warning) = &outcome.fallback {
                (self.listener)(Event::Finding(warning));
            }
            if unreported.elapsed() >= REPORT_EVERY {
                self.report(&mut unreported)?;
            }
        }
        self.report(&mut unreported)?;
        Ok(!stopped)
    }

    fn controls(&self, index: usize) -> Controls {
        let (epoch, epochs, accumulate) =
            (self.progress.epochs.len(), self.config.trainer.epochs, self.config.trainer.accumulate);
        let updates_per_epoch = self.steps_per_epoch().div_ceil(accumulate);
        let first = index - index % accumulate;
        let steps_in_update = accumulate.min(self.steps_per_epoch() - first);
        let update = epoch * updates_per_epoch + index / accumulate;
        Controls {
            learning_rate: schedule::learning_rate(&self.config.optim, update, updates_per_epoch, epochs),
            one_to_many_share: schedule::one_to_many_share(epoch, epochs, self.config.loss.final_share),
            steps_in_update,
            ends_update: index + 1 == first + steps_in_update,
            demand: None,
        }
    }

    /// Waits for the device, brings `progress` up to date, and tells the listener.
    fn report(&mut self, unreported: &mut Instant) -> Result<()> {
        let state = &self.step.work.state;
        [self.progress.updates, self.progress.steps.skipped, self.progress.skipped_in_a_row] =
            [&state.updates, &state.skipped, &state.skipped_in_a_row].map(|count| count.int64_value(&[]) as usize);
        self.progress.current.train_s += lap(unreported);
        let losses = self.step.work.tally.read();
        if self.progress.skipped_in_a_row >= MOST_SKIPS_IN_A_ROW {
            let message =
                format!("{} updates in a row were not finite{}", self.progress.skipped_in_a_row, culprits(&losses));
            let help = "start again with a lower --optim.lr or --trainer.precision fp32; last.safetensors holds only finite updates";
            return Err(Finding::error("diverged", message, help).into());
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
            lr: self.controls(steps - 1).learning_rate,
            step_ms: 1000.0 * train_s / steps as f64,
            images_per_s: images as f64 / train_s,
            data_wait: wait_s / train_s,
            unix_s: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            metrics: Default::default(),
        }
    }

    fn end_epoch(&mut self) -> Result<()> {
        let losses = self.step.work.tally.read();
        if !losses.non_finite.is_empty() || self.progress.skipped_in_a_row > 0 {
            let message =
                format!("{} updates have been skipped as not finite{}", self.progress.steps.skipped, culprits(&losses));
            (self.listener)(Event::Finding(&Finding::warning("skipped", message, "if it goes on, lower --optim.lr")));
        }
        self.validate()?;
        // Every rank needs them, to know when patience runs out.
        let metrics = self.last_evaluation.as_ref().map(|evaluation| records::metrics_of(&evaluation.measures));
        let epoch = Epoch { metrics: self.ranks.broadcast(metrics.unwrap_or_default())?, ..self.epoch_so_far(&losses) };
        (self.listener)(Event::Validated(&epoch));
        self.progress.epochs.push(epoch);
        self.progress.current = PartialEpoch::default();
        self.step.work.tally.clear();
        let epochs = self.progress.epochs.len();
        self.save(self.progress.best_epoch() == epochs)?;
        // Processors that round unlike drift apart, which should not wait for the end of the run to show.
        if epochs.is_power_of_two() {
            self.ranks.agree(&format!("state {epochs}"), || agreement::on_state(self))?;
        }
        Ok(())
    }

    pub fn validate(&mut self) -> Result<()> {
        // Masks take memory, so two evaluations are never held at once.
        self.last_evaluation = None;
        let (classes, pace) = (self.data.subject.classes.len(), self.config.pace(self.ranks.part()));
        self.last_evaluation = evaluate_among(self.ranks, &mut self.detector, &self.data.validation, classes, pace)?;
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
            store(&work.tally.sums, &Tensor::from_slice(&progress.current.loss_sums).view_as(&work.tally.sums));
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

fn culprits(losses: &Losses) -> String {
    match &losses.non_finite[..] {
        [] => String::new(),
        terms => format!(" (losses concerned: {})", terms.join(", ")),
    }
}
