//! Recording the work of a step, once for each shape, and replaying it.

use super::inputs::{BatchShape, Loaded};
use super::work::Work;
use crate::Result;
use crate::error::catching;
use crate::loss::Objective;
use crate::runtime::store;
use plumbline_accel::{Recorder, Recording};
use std::collections::HashMap;
use tch::Tensor;

/// The whole step as graphs.
pub struct StepGraphs {
    pub recorder: Recorder,
    steps: HashMap<BatchShape, Recording>,
    /// With accumulation, the update is a graph of its own. Without, it is the end of each step's graph.
    accumulating: bool,
    update: Option<Recording>,
}

impl StepGraphs {
    pub fn new(recorder: Recorder, accumulating: bool) -> Self {
        Self { recorder, steps: HashMap::new(), accumulating, update: None }
    }

    /// Records the graphs that `batch` needs, unless they exist. Leaves the state as it was, also on failure.
    pub fn prepare(&mut self, work: &Work, batch: &Loaded) -> Result<()> {
        if !self.steps.contains_key(&batch.shape) {
            let graph = self.record(work, || {
                work.accumulate(&batch.images, &batch.targets, None)?;
                if !self.accumulating {
                    work.update();
                }
                Ok(())
            })?;
            self.steps.insert(batch.shape.clone(), graph);
        }
        if self.accumulating && self.update.is_none() {
            self.update = Some(self.record(work, || {
                work.update();
                Ok(())
            })?);
        }
        Ok(())
    }

    pub fn replay(&self, batch: &Loaded, ends_update: bool) -> Result<()> {
        self.steps[&batch.shape].replay()?;
        if let Some(update) = self.update.as_ref().filter(|_| ends_update) {
            update.replay()?;
        }
        Ok(())
    }

    fn record(&self, work: &Work, run: impl Fn() -> Result<()>) -> Result<Recording> {
        with_state_restored(work, || {
            self.recorder.warm_up(&run)??;
            let (graph, outcome) = self.recorder.record(&run)?;
            outcome.map(|()| graph)
        })
    }
}

/// The network's two passes as graphs, for each batch size, with an eager objective between them.
pub struct NetworkGraphs {
    pub recorder: Recorder,
    passes: HashMap<usize, Passes>,
}

struct Passes {
    forward: Recording,
    backward: Recording,
    /// In the graphs' pool: a forward replay writes them, and any graph but the matching backward pass may overwrite them.
    outputs: Vec<Tensor>,
    output_grads: Vec<Tensor>,
}

impl NetworkGraphs {
    pub fn new(recorder: Recorder) -> Self {
        Self { recorder, passes: HashMap::new() }
    }

    /// Records the graphs that `batch` needs, unless they exist. It does not call the objective, which may have a state.
    pub fn prepare(&mut self, work: &Work, batch: &Loaded) -> Result<()> {
        if self.passes.contains_key(&batch.shape.images) {
            return Ok(());
        }
        let passes = with_state_restored(work, || {
            let output_grads = self.recorder.warm_up(|| {
                let pass = work.engine.forward(&batch.images);
                let output_grads: Vec<_> = pass.outputs.iter().map(|output| output.zeros_like().contiguous()).collect();
                work.backward(pass, &output_grads).map(|()| output_grads)
            })??;
            // Back to back, so that the pool keeps the activations for the backward pass.
            let (forward, pass) = self.recorder.record(|| work.engine.forward(&batch.images))?;
            let outputs = pass.outputs.iter().map(Tensor::data).collect();
            let (backward, outcome) = self.recorder.record(|| work.backward(pass, &output_grads))?;
            outcome.map(|()| Passes { forward, backward, outputs, output_grads })
        })?;
        self.passes.insert(batch.shape.images, passes);
        Ok(())
    }

    pub fn accumulate(&self, work: &Work, batch: &Loaded, objective: Option<&mut dyn Objective>) -> Result<()> {
        let passes = &self.passes[&batch.shape.images];
        passes.forward.replay()?;
        for (buffer, grad) in
            passes.output_grads.iter().zip(work.output_grads(&passes.outputs, &batch.targets, objective)?)
        {
            store(buffer, &grad);
        }
        Ok(passes.backward.replay()?)
    }
}

/// Runs a warm-up and a recording, and then undoes what they did to the state.
fn with_state_restored<T>(work: &Work, dry_run: impl FnOnce() -> Result<T>) -> Result<T> {
    let saved: Vec<_> = work.buffers().map(Tensor::copy).collect();
    let outcome = catching(dry_run);
    for (buffer, value) in work.buffers().zip(&saved) {
        store(buffer, value);
    }
    outcome
}
