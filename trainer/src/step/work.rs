//! The tensor work of a step, the same in every mode.
//!
//! Nothing here may read a value on the host, copy from the host, or use a host number that changes
//! from step to step: a graph would freeze it. Results go only into buffers that outlive the step.

use super::tally::Tally;
use crate::config::Config;
use crate::device::Hardware;
use crate::kernels::Kernels;
use crate::model::{self, Engine, Network, Pass, Phase};
use crate::objective::{Batch, Criterion, Objective, Peers, Targets};
use crate::optim::{Optimizer, State, store};
use crate::task::{Rules, Subject, task_of};
use crate::{Error, Result};
use plumbline_findings::Finding;
use tch::{Kind, Tensor};

pub struct Work {
    pub engine: Engine,
    pub kernels: Kernels,
    pub state: State,
    pub tally: Tally,
    /// fp32 device scalars, filled before each step.
    pub learning_rate: Tensor,
    pub one_to_many_share: Tensor,
    /// One over the number of steps in this update.
    pub step_share: Tensor,
    side: usize,
    criterion: Criterion,
    optimizer: Optimizer,
}

impl Work {
    pub fn new(config: &Config, subject: &Subject, hardware: &Hardware, built_in: bool) -> Self {
        let (device, task) = (hardware.device, task_of(config, subject));
        let network = Network::new(&config.model, task.heads());
        let mut network = config.model.freeze.iter().fold(network, |network, last| {
            network.frozen_through(last).expect("the layer's name was checked with the data")
        });
        network.frozen_norms = config.model.freeze_norms;
        let state = State::new(&network, config.trainer.seed as u64, config.optim.method, device);
        let mut criterion = Criterion::new(task, model::anchors(config.side(), device), &config.loss, &subject.classes);
        criterion.peers = Peers::new(&hardware.ranks, device);
        let (kernels, kind) = (hardware.kernels, hardware.precision.kind());
        // The norm kernels' backward pass is that of a batch's statistics.
        let norm_kernels = kernels.norm.filter(|_| !network.frozen_norms);
        let scalar = || Tensor::zeros([], (Kind::Float, device));
        Self {
            tally: Tally::new(if built_in { &criterion.term_names } else { &[] }, device),
            learning_rate: scalar(),
            one_to_many_share: scalar(),
            step_share: scalar(),
            optimizer: Optimizer::new(&network, &config.optim, device, kernels.update),
            engine: Engine::new(network, [&state.weights, &state.statistics], kind, Phase::Training, norm_kernels),
            side: config.side(),
            kernels,
            criterion,
            state,
        }
    }

    pub fn task(&self) -> &Rules {
        &self.criterion.task
    }

    pub fn peers(&self) -> &Peers {
        &self.criterion.peers
    }

    /// Adds one batch's gradient to the state's.
    pub fn accumulate(&self, images: &Tensor, targets: &Targets, objective: Option<&mut dyn Objective>) -> Result<()> {
        let pass = self.engine.forward(images);
        let seeds = self.score(&pass.outputs, targets, objective)?;
        self.backward(pass, &seeds)
    }

    /// The loss's gradient by each output.
    ///
    /// The autograd graph is cut here in every mode, so that replaying only the network sums in the same
    /// order as replaying everything.
    pub fn score(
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
            let (terms, seeds) = batch.fused_terms(self.side, &self.step_share, grid);
            self.count(&terms);
            self.mark_reached(&seeds.iter().map(Some).collect::<Vec<_>>());
            return Ok(seeds);
        }
        let loss = match objective {
            Some(objective) => own_loss(objective, &batch).inspect(|loss| self.tally.add(loss, None))?,
            None => {
                let terms = batch.terms();
                self.count(&terms);
                terms.sum(None)
            }
        };
        let seeds = if loss.requires_grad() {
            plumbline_accel::gradients(&[loss], &[self.step_share.shallow_clone()], &outputs)?
        } else {
            outputs.iter().map(|_| None).collect()
        };
        self.mark_reached(&seeds.iter().map(Option::as_ref).collect::<Vec<_>>());
        // Strides decide which kernels the backward pass gets, and must not depend on the mode.
        let dense = |(seed, output): (Option<Tensor>, &Tensor)| {
            seed.map_or_else(|| output.zeros_like(), |seed| seed.contiguous())
        };
        Ok(seeds.into_iter().zip(&outputs).map(dense).collect())
    }

    fn count(&self, terms: &Tensor) {
        let terms = self.peers().total_losses(terms);
        self.tally.add(&terms.sum(None), Some(&terms));
    }

    /// A dense loss gives zeros where one on the positives alone would give no gradient at all.
    fn mark_reached(&self, seeds: &[Option<&Tensor>]) {
        let outputs = &self.engine.network.outputs;
        if seeds.iter().all(Option::is_some) && !outputs.iter().any(|output| output.stem.needs_objects()) {
            let _ = self.state.reached.shallow_clone().fill_(1);
            return;
        }
        for ((output, seed), mut reached) in outputs.iter().zip(seeds).zip(self.state.reached.unbind(0)) {
            let _ = match seed {
                Some(seed) if output.stem.needs_objects() => reached.logical_or_(&seed.any()),
                Some(_) => reached.fill_(1),
                None => continue,
            };
        }
    }

    pub fn backward(&self, pass: Pass, seeds: &[Tensor]) -> Result<()> {
        self.engine.backward(pass, seeds, &self.state.gradient)
    }

    pub fn update(&self) {
        if self.peers().ranks.are_joined() {
            self.pool();
        }
        self.optimizer.update(&self.state, &self.learning_rate);
    }

    /// Makes all that the update reads the same on every rank, so that all of them move alike, or skip it.
    fn pool(&self) {
        let (peers, State { gradient, statistics, reached, .. }) = (self.peers(), &self.state);
        peers.ranks.sum(gradient);
        // Averaging the frozen ones would round them.
        let statistics = statistics.slice(0, self.engine.network.first_trained_statistic() as i64, None, 1);
        let own = [peers.part_of_mean(statistics.shallow_clone()), reached.to_kind(Kind::Float)];
        let pooled = peers.total(Tensor::cat(&own, 0)).split_with_sizes(own.map(|part| part.size()[0]), 0);
        store(&statistics, &pooled[0]);
        store(reached, &pooled[1].gt(0.0));
    }

    /// Every buffer that the work writes.
    pub fn buffers(&self) -> impl Iterator<Item = &Tensor> {
        self.state.buffers().into_iter().chain([&self.tally.sums])
    }
}

fn own_loss(objective: &mut dyn Objective, batch: &Batch<'_>) -> Result<Tensor> {
    let failed = |cause: String| Error::from(Finding::error("objective", cause, "correct the objective"));
    let loss = objective.loss(batch).map_err(|cause| failed(format!("the objective failed: {cause}")))?;
    if loss.numel() != 1 {
        return Err(failed(format!("the objective returned a tensor of shape {:?}, not a scalar", loss.size())));
    }
    Ok(loss.reshape([]).to_kind(Kind::Float).to_device(batch.anchors().device()))
}
