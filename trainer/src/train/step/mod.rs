//! One training step, eager or replayed. The capture modes `step`, `network` and `off` give the same bytes.

mod graphs;
mod inputs;
mod meter;
#[cfg(test)]
mod rank_tests;
#[cfg(test)]
mod tests;
mod work;

pub use inputs::{DeviceRenderer, Inputs, Loaded};
pub use meter::Losses;
pub use work::Work;

use crate::config::{Capture, RunConfig};
use crate::data::{DeviceCache, Sample};
use crate::loss::{BatchCounts, Objective};
use crate::runtime::Ranks;
use crate::{Code, Error, Result};
use graphs::{NetworkGraphs, StepGraphs};
use plumbline_accel::{Recorder, cuda};
use plumbline_findings::Finding;

/// The values that the schedules give for one step.
#[derive(Clone, Copy)]
pub struct StepParams {
    pub learning_rate: f64,
    pub one_to_many_share: f64,
    /// The number of steps that share this step's update.
    pub steps_in_update: usize,
    pub ends_update: bool,
    /// The counts over all ranks' samples. `None` with a single rank.
    pub batch_counts: Option<BatchCounts>,
}

impl StepParams {
    /// A step that is an update of its own.
    pub fn single(learning_rate: f64, one_to_many_share: f64) -> Self {
        Self { learning_rate, one_to_many_share, steps_in_update: 1, ends_update: true, batch_counts: None }
    }
}

/// Exchanges the batch's counts among the ranks. Returns the combined counts, and whether any rank has been asked to
/// stop. It does not wait for the device.
pub fn sync_batch_counts(ranks: &Ranks, samples: &[Sample], asked_to_stop: bool) -> Result<(BatchCounts, bool)> {
    let BatchCounts { images, objects, points } = counts_of(samples);
    let all = ranks.all_gather([images, objects, points, asked_to_stop.into()])?;
    let all_counts = all.iter().map(|&[images, objects, points, _]| BatchCounts { images, objects, points });
    Ok((all_counts.reduce(BatchCounts::and).expect("there is a rank"), all.iter().any(|&[.., stop]| stop > 0)))
}

pub fn counts_of(samples: &[Sample]) -> BatchCounts {
    BatchCounts::of(samples.iter().map(|sample| &sample.labels[..]))
}

/// How a step was run.
pub struct Outcome {
    pub replayed: bool,
    /// Set on the step at which capture was given up.
    pub fallback: Option<Finding>,
}

enum Mode {
    Step(StepGraphs),
    Network(NetworkGraphs),
    Eager,
}

pub struct Step<'a> {
    /// First, so that the graphs are dropped before the buffers that they point into.
    mode: Mode,
    /// Whether a failed capture may switch to eager steps. It may not if the user named the mode.
    may_fall_back: bool,
    pub work: Work,
    inputs: Inputs,
    objective: Option<Box<dyn Objective + 'a>>,
}

/// The capture mode to use: the one that was `asked` for, or for `auto` the best that is possible.
pub fn choose_capture(asked: Option<Capture>, can_record: bool, own_objective: bool) -> Result<Capture> {
    let refuse = |reason: &str, help: &str| {
        Err(Finding::error(Code::Capture, format!("the whole step cannot be replayed: {reason}"), help).into())
    };
    match (asked, can_record, own_objective) {
        (Some(Capture::Step), _, true) => refuse("your own objective runs eagerly", "use --model.capture network"),
        (Some(Capture::Step), false, _) => refuse("graphs need a GPU", "use --device cuda, or --model.capture auto"),
        (Some(capture), ..) => Ok(capture),
        (None, false, _) => Ok(Capture::Off),
        (None, true, true) => Ok(Capture::Network),
        (None, true, false) => Ok(Capture::Step),
    }
}

impl<'a> Step<'a> {
    /// Without a recorder, `network` makes the same calls as `off`.
    pub fn new(
        config: &RunConfig,
        work: Work,
        resident: Option<&DeviceCache>,
        recorder: Option<Recorder>,
        objective: Option<Box<dyn Objective + 'a>>,
    ) -> Result<Self> {
        let capture = choose_capture(Some(config.model.capture), recorder.is_some(), objective.is_some())?;
        let mode = match (capture, recorder) {
            (Capture::Step, Some(recorder)) => Mode::Step(StepGraphs::new(recorder, config.trainer.accumulate > 1)),
            (Capture::Network, Some(recorder)) => Mode::Network(NetworkGraphs::new(recorder)),
            _ => Mode::Eager,
        };
        let renderer = resident.zip(work.kernels.render).map(|(resident, grid)| DeviceRenderer::new(resident, grid));
        let shard = work.reducer().ranks.shard();
        let (batch, device) = (shard.longest(config.trainer.batch), work.state.weights.device());
        let inputs = Inputs::new(work.task().clone(), batch, config.data.size, device, renderer);
        Ok(Self { mode, may_fall_back: false, work, inputs, objective })
    }

    /// Makes a failed capture lead to eager steps, and not to an error.
    pub fn allow_fallback(&mut self) {
        // Several ranks never fall back: after a failed warm-up, this rank's collectives would not match the others'.
        self.may_fall_back = self.work.reducer().ranks.shard().count == 1;
    }

    /// What is being replayed now.
    pub fn capture(&self) -> Capture {
        match self.mode {
            Mode::Step(_) => Capture::Step,
            Mode::Network(_) => Capture::Network,
            Mode::Eager => Capture::Off,
        }
    }

    /// Queues the step. On a GPU it returns before the work is done.
    pub fn run(&mut self, samples: &[Sample], params: StepParams) -> Result<Outcome> {
        self.run_sharing_memory(samples, params, || {})
    }

    /// [`Step::run`], where other graphs use this step's recorder. If capture is given up, `drop_other_graphs` must drop
    /// them and their recorder, so that the eager steps can have the memory.
    pub fn run_sharing_memory(
        &mut self,
        samples: &[Sample],
        params: StepParams,
        drop_other_graphs: impl FnOnce(),
    ) -> Result<Outcome> {
        let batch = self.load(samples, params)?;
        let fallback = self.prepare(&batch)?;
        if fallback.is_some() && batch.images.device().is_cuda() {
            drop_other_graphs();
            cuda::release_cached_memory()?;
        }
        let objective = self.objective.as_deref_mut().map(|objective| objective as &mut dyn Objective);
        match &self.mode {
            Mode::Step(graphs) => graphs.replay(&batch, params.ends_update)?,
            Mode::Network(graphs) => graphs.accumulate(&self.work, &batch, objective)?,
            Mode::Eager => self.work.accumulate(&batch.images, &batch.targets, objective)?,
        }
        if params.ends_update && self.capture() != Capture::Step {
            self.work.update();
        }
        Ok(Outcome { replayed: self.capture() != Capture::Off, fallback })
    }

    /// Runs other eager work between two steps, in the memory that the graphs hold. It must keep no tensor that it makes.
    pub fn in_graph_memory(&self, work: impl FnOnce()) -> Result<()> {
        match &self.mode {
            Mode::Step(StepGraphs { recorder, .. }) | Mode::Network(NetworkGraphs { recorder, .. }) => {
                recorder.warm_up(work)?;
            }
            Mode::Eager => work(),
        }
        Ok(())
    }

    /// Fills the step's fixed buffers.
    pub fn load(&mut self, samples: &[Sample], params: StepParams) -> Result<Loaded> {
        let _ = self.work.learning_rate.fill_(params.learning_rate);
        let _ = self.work.one_to_many_share.fill_(params.one_to_many_share);
        let _ = self.work.loss_scale.fill_(if samples.is_empty() { 0.0 } else { 1.0 / params.steps_in_update as f64 });
        let batch_counts = params.batch_counts.unwrap_or_else(|| counts_of(samples));
        if let Some(portion) = &self.work.reducer().portion {
            let _ = portion.shallow_clone().fill_(samples.len() as f64 / batch_counts.images as f64);
        }
        self.inputs.load(samples, batch_counts)
    }

    fn prepare(&mut self, batch: &Loaded) -> Result<Option<Finding>> {
        let prepared = match &mut self.mode {
            Mode::Step(graphs) => graphs.prepare(&self.work, batch),
            Mode::Network(graphs) => graphs.prepare(&self.work, batch),
            Mode::Eager => Ok(()),
        };
        prepared.err().map(|error| self.give_up_capture(error)).transpose()
    }

    fn give_up_capture(&mut self, error: Error) -> Result<Finding> {
        let message = format!("the {} could not be captured: {}", self.capture(), error.findings()[0].message);
        if self.may_fall_back {
            self.mode = Mode::Eager;
            return Ok(Finding::warning(Code::Capture, message, "training goes on eagerly, with the same results"));
        }
        if error.is_out_of_memory() || error.is_about_ranks() {
            return Err(error);
        }
        Err(Finding::error(Code::Capture, message, "use --model.capture off").into())
    }
}
