//! The tensor work of a step, the same in every mode.
//!
//! Nothing here may read a value on the host, copy from the host, or use a host number that changes
//! from step to step: a graph would freeze it. Results go only into buffers that outlive the step.

use super::meter::LossMeter;
use crate::config::RunConfig;
use crate::data::LabelSchema;
use crate::graph::{Engine, Pass, Phase};
use crate::loss::{Batch, Criterion, Objective, Reducer, Targets};
use crate::optim::{Optimizer, State};
use crate::runtime::{Hardware, Kernels, store};
use crate::tasks::{SharedTask, task_of};
use crate::{Code, Error, Result, model};
use plumbline_findings::Finding;
use tch::{Kind, Tensor};

/// The network, the loss and the optimizer, with the buffers that they work on.
pub struct Work {
    pub engine: Engine,
    pub kernels: Kernels,
    pub state: State,
    pub meter: LossMeter,
    /// fp32 device scalars, filled before each step.
    pub learning_rate: Tensor,
    pub one_to_many_share: Tensor,
    /// One over the number of steps in this update.
    pub loss_scale: Tensor,
    side: usize,
    task: SharedTask,
    criterion: Criterion,
    optimizer: Optimizer,
}

impl Work {
    pub fn new(config: &RunConfig, schema: &LabelSchema, hardware: &Hardware, built_in: bool) -> Self {
        let (device, task) = (hardware.device, task_of(config, schema));
        let mut network = model::build(&config.model, task.head());
        if let Some(last) = &config.model.freeze.0 {
            network = model::frozen_through(network, last).expect("the layer's name was checked with the data");
        }
        network.frozen_norms = config.model.freeze_norms;
        let state = State::new(&network, config.trainer.seed as u64, config.optim.method, device);
        let mut criterion =
            Criterion::new(task.clone(), model::anchors(config.data.size, device), &config.loss, &schema.classes);
        criterion.reducer = Reducer::new(&hardware.ranks, device);
        let (kernels, kind) = (hardware.kernels, hardware.precision.kind());
        // The norm kernels' backward pass assumes batch statistics, so frozen norms cannot use them.
        let norm_kernels = kernels.norm.filter(|_| !network.frozen_norms);
        let scalar = || Tensor::zeros([], (Kind::Float, device));
        Self {
            meter: LossMeter::new(if built_in { &criterion.term_names } else { &[] }, device),
            learning_rate: scalar(),
            one_to_many_share: scalar(),
            loss_scale: scalar(),
            optimizer: Optimizer::new(&network, &config.optim, device, kernels.update),
            engine: Engine::new(network, [&state.weights, &state.statistics], kind, Phase::Training, norm_kernels),
            side: config.data.size,
            kernels,
            task,
            criterion,
            state,
        }
    }

    pub fn task(&self) -> &SharedTask {
        &self.task
    }

    pub fn reducer(&self) -> &Reducer {
        &self.criterion.reducer
    }

    /// Adds one batch's gradient to the state's.
    pub fn accumulate(&self, images: &Tensor, targets: &Targets, objective: Option<&mut dyn Objective>) -> Result<()> {
        let pass = self.engine.forward(images);
        let output_grads = self.output_grads(&pass.outputs, targets, objective)?;
        self.backward(pass, &output_grads)
    }

    /// Computes the loss, and returns its gradient with respect to each of the network's outputs.
    ///
    /// The autograd graph is cut here in every mode, so that replaying only the network sums in the same
    /// order as replaying everything.
    pub fn output_grads(
        &self,
        outputs: &[Tensor],
        targets: &Targets,
        objective: Option<&mut dyn Objective>,
    ) -> Result<Vec<Tensor>> {
        let outputs: Vec<_> = outputs.iter().map(|output| output.data().set_requires_grad(true)).collect();
        let batch = Batch {
            criterion: &self.criterion,
            outputs: &outputs,
            targets,
            one_to_many_share: &self.one_to_many_share,
        };
        if let (None, Some(grid)) = (&objective, self.kernels.loss) {
            let (terms, output_grads) = batch.fused_terms(self.side, &self.loss_scale, grid);
            self.record_losses(&terms);
            self.mark_has_gradient(&output_grads.iter().map(Some).collect::<Vec<_>>());
            return Ok(output_grads);
        }
        let loss = match objective {
            Some(objective) => own_loss(objective, &batch).inspect(|loss| self.meter.add(loss, None))?,
            None => {
                let terms = batch.terms();
                self.record_losses(&terms);
                terms.sum(None)
            }
        };
        let output_grads = if loss.requires_grad() {
            plumbline_accel::gradients(&[loss], &[self.loss_scale.shallow_clone()], &outputs)?
        } else {
            outputs.iter().map(|_| None).collect()
        };
        self.mark_has_gradient(&output_grads.iter().map(Option::as_ref).collect::<Vec<_>>());
        // The memory layout decides which kernels the backward pass uses, so it must not depend on the mode.
        let dense = |(grad, output): (Option<Tensor>, &Tensor)| {
            grad.map_or_else(|| output.zeros_like(), |grad| grad.contiguous())
        };
        Ok(output_grads.into_iter().zip(&outputs).map(dense).collect())
    }

    fn record_losses(&self, terms: &Tensor) {
        let terms = self.reducer().total_losses(terms);
        self.meter.add(&terms.sum(None), Some(&terms));
    }

    /// Records which outputs got a gradient; the optimizer leaves the layers of the others unchanged. For an output that
    /// needs objects, a gradient of all zeros counts as none.
    fn mark_has_gradient(&self, output_grads: &[Option<&Tensor>]) {
        let head = self.task.head();
        let stems = head.outputs();
        if output_grads.iter().all(Option::is_some) && !stems.iter().any(|&stem| head.needs_objects(stem)) {
            let _ = self.state.reached.shallow_clone().fill_(1);
            return;
        }
        for ((&stem, grad), mut reached) in stems.iter().zip(output_grads).zip(self.state.reached.unbind(0)) {
            let _ = match grad {
                Some(grad) if head.needs_objects(stem) => reached.logical_or_(&grad.any()),
                Some(_) => reached.fill_(1),
                None => continue,
            };
        }
    }

    pub fn backward(&self, pass: Pass, output_grads: &[Tensor]) -> Result<()> {
        self.engine.backward(pass, output_grads, &self.state.gradient)
    }

    pub fn update(&self) {
        if self.reducer().ranks.is_distributed() {
            self.all_reduce();
        }
        self.optimizer.update(&self.state, &self.learning_rate);
    }

    /// Makes everything that the update reads equal on all ranks, so that they all apply the same update or all skip it.
    fn all_reduce(&self) {
        let (reducer, State { gradient, statistics, reached, .. }) = (self.reducer(), &self.state);
        reducer.ranks.sum(gradient);
        // Averaging the frozen ones would round them.
        let statistics = statistics.slice(0, self.engine.network.first_trained_statistic() as i64, None, 1);
        let own = [reducer.part_of_mean(statistics.shallow_clone()), reached.to_kind(Kind::Float)];
        let pooled = reducer.total(Tensor::cat(&own, 0)).split_with_sizes(own.map(|part| part.size()[0]), 0);
        store(&statistics, &pooled[0]);
        store(reached, &pooled[1].gt(0.0));
    }

    /// Every buffer that the work writes.
    pub fn buffers(&self) -> impl Iterator<Item = &Tensor> {
        self.state.buffers().into_iter().chain([&self.meter.sums])
    }
}

fn own_loss(objective: &mut dyn Objective, batch: &Batch<'_>) -> Result<Tensor> {
    let failed = |cause: String| Error::from(Finding::error(Code::Objective, cause, "correct the objective"));
    let loss = objective.loss(batch).map_err(|cause| failed(format!("the objective failed: {cause}")))?;
    if loss.numel() != 1 {
        return Err(failed(format!("the objective returned a tensor of shape {:?}, not a scalar", loss.size())));
    }
    Ok(loss.reshape([]).to_kind(Kind::Float).to_device(batch.anchors().device()))
}
