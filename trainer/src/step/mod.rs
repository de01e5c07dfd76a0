//! One training step, eager or replayed. All three modes give the same bytes.

mod graphs;
mod inputs;
mod tally;
#[cfg(test)]
mod tests;
mod work;

pub use inputs::{Inputs, Loaded, Painter};
pub use tally::Losses;
pub use work::Work;

use crate::config::{Capture, Config};
use crate::data::{Resident, Sample};
use crate::objective::{Demand, Objective};
use crate::ranks::Ranks;
use crate::{Error, Result};
use graphs::{NetworkGraphs, StepGraphs};
use plumbline_accel::Recorder;
use plumbline_findings::Finding;

/// What the schedules ask of one step.
#[derive(Clone, Copy)]
pub struct Controls {
    pub learning_rate: f64,
    pub one_to_many_share: f64,
    /// The number of steps that share this step's update.
    pub steps_in_update: usize,
    pub ends_update: bool,
    /// Of all ranks' samples; `None` if this one has them all.
    pub demand: Option<Demand>,
}

impl Controls {
    /// A step that is an update of its own.
    pub fn single(learning_rate: f64, one_to_many_share: f64) -> Self {
        Self { learning_rate, one_to_many_share, steps_in_update: 1, ends_update: true, demand: None }
    }
}

/// What all ranks' samples demand, and whether any rank has been asked to stop. It does not wait for the device.
pub fn confer(ranks: &Ranks, samples: &[Sample], asked_to_stop: bool) -> Result<(Demand, bool)> {
    let Demand { images, objects, points } = demand_of(samples);
    let all = ranks.compare([images, objects, points, asked_to_stop.into()])?;
    let demands = all.iter().map(|&[images, objects, points, _]| Demand { images, objects, points });
    Ok((demands.reduce(Demand::and).expect("there is a rank"), all.iter().any(|&[.., stop]| stop > 0)))
}

pub fn demand_of(samples: &[Sample]) -> Demand {
    Demand::of(samples.iter().map(|sample| &sample.labels[..]))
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
    /// Whether the mode was the trainer's choice, which it may take back.
    may_fall_back: bool,
    pub work: Work,
    inputs: Inputs,
    objective: Option<Box<dyn Objective + 'a>>,
}

/// The mode that `asked` stands for, or why it cannot be had.
pub fn choose_capture(asked: Option<Capture>, can_record: bool, own_objective: bool) -> Result<Capture> {
    let refuse = |reason: &str, help: &str| {
        Err(Finding::error("capture", format!("the whole step cannot be replayed: {reason}"), help).into())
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
        config: &Config,
        work: Work,
        resident: Option<&Resident>,
        recorder: Option<Recorder>,
        objective: Option<Box<dyn Objective + 'a>>,
    ) -> Result<Self> {
        let capture = choose_capture(config.model.capture, recorder.is_some(), objective.is_some())?;
        let mode = match (capture, recorder) {
            (Capture::Step, Some(recorder)) => Mode::Step(StepGraphs::new(recorder, config.trainer.accumulate > 1)),
            (Capture::Network, Some(recorder)) => Mode::Network(NetworkGraphs::new(recorder)),
            _ => Mode::Eager,
        };
        let painter = resident.zip(work.kernels.render).map(|(resident, grid)| Painter::new(resident, grid));
        let part = work.peers().ranks.part();
        let (batch, device) = (part.longest(config.trainer.batch), work.state.weights.device());
        let inputs = Inputs::new(work.task().clone(), batch, config.side(), device, painter);
        // A rank that fails in a rehearsal is out of step with the others' collectives.
        let may_fall_back = config.model.capture.is_none() && part.count == 1;
        Ok(Self { mode, may_fall_back, work, inputs, objective })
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
    pub fn run(&mut self, samples: &[Sample], controls: Controls) -> Result<Outcome> {
        let batch = self.load(samples, controls)?;
        let fallback = self.prepare(&batch)?;
        let objective = self.objective.as_deref_mut().map(|objective| objective as &mut dyn Objective);
        match &self.mode {
            Mode::Step(graphs) => graphs.replay(&batch, controls.ends_update)?,
            Mode::Network(graphs) => graphs.accumulate(&self.work, &batch, objective)?,
            Mode::Eager => self.work.accumulate(&batch.images, &batch.targets, objective)?,
        }
        if controls.ends_update && self.capture() != Capture::Step {
            self.work.update();
        }
        Ok(Outcome { replayed: self.capture() != Capture::Off, fallback })
    }

    /// Fills the step's fixed buffers.
    pub fn load(&mut self, samples: &[Sample], controls: Controls) -> Result<Loaded> {
        let _ = self.work.learning_rate.fill_(controls.learning_rate);
        let _ = self.work.one_to_many_share.fill_(controls.one_to_many_share);
        let _ =
            self.work.step_share.fill_(if samples.is_empty() { 0.0 } else { 1.0 / controls.steps_in_update as f64 });
        let demand = controls.demand.unwrap_or_else(|| demand_of(samples));
        if let Some(portion) = &self.work.peers().portion {
            let _ = portion.shallow_clone().fill_(samples.len() as f64 / demand.images as f64);
        }
        self.inputs.load(samples, demand)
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
            return Ok(Finding::warning("capture", message, "training goes on eagerly, with the same results"));
        }
        if error.is_out_of_memory() || error.is_about_ranks() {
            return Err(error);
        }
        Err(Finding::error("capture", message, "use --model.capture off").into())
    }
}
