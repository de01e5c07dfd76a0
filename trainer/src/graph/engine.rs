//! A network with its weights, run on libtorch's operators or with our own kernels.

use super::forward::Weights;
use super::fused::{self, Backend};
use super::{Network, Phase};
use crate::Result;
use plumbline_accel::kernels::{Grid, cpu};
use tch::{Device, Kind, Tensor};

pub struct Engine {
    pub network: Network,
    weights: Weights,
    plan: Option<fused::Plan>,
    folded: Option<fused::Folded>,
}

/// A forward pass, and what its backward pass needs.
pub struct Pass {
    /// A tensor for each of [`Network::outputs`].
    pub outputs: Vec<Tensor>,
    kept: Vec<fused::Kept>,
}

impl Engine {
    /// `buffers` are the flat parameters and statistics. The engine shares their memory, so it sees later changes.
    pub fn new(network: Network, buffers: [&Tensor; 2], kind: Kind, phase: Phase, kernels: Option<Grid>) -> Self {
        let weights = Weights::new(&network, buffers[0], buffers[1], kind, phase);
        if buffers[0].device() == Device::Cpu && tch::get_num_threads() > 1 {
            cpu::stop_openmp_spinning();
        }
        let backend = kernels.map(|grid| match (grid, kind) {
            (Grid::Cpu, Kind::Float) => Backend::Cpu,
            _ => Backend::Shared(grid),
        });
        Self { plan: backend.map(|backend| fused::Plan::new(&network, backend)), folded: None, weights, network }
    }

    /// For inference with the CPU's own kernels: folds the norms into a copy of the convolutions' weights. Until
    /// [`Engine::unfold`], passes are faster, and do not see changes of the buffers. On a GPU the norm's kernel has to
    /// run anyway, for the activation function, so nothing is folded there.
    pub fn fold(&mut self) {
        if self.folded.is_none() {
            self.folded = self.plan.as_ref().and_then(|plan| plan.fold(&self.weights));
        }
    }

    /// Frees what [`Engine::fold`] has made.
    pub fn unfold(&mut self) {
        self.folded = None;
    }

    /// From 8-bit RGB images (batch, height, width, 3).
    pub fn forward(&self, images: &Tensor) -> Pass {
        let (outputs, kept) = match &self.plan {
            Some(plan) => plan.forward(&self.network, &self.weights, self.folded.as_ref(), images),
            None => (self.network.forward(&self.weights, images), Vec::new()),
        };
        Pass { outputs, kept }
    }

    /// Backpropagates `output_grads`, and adds the parameters' gradients to the flat buffer `into`.
    pub fn backward(&self, pass: Pass, output_grads: &[Tensor], into: &Tensor) -> Result<()> {
        if let Some(plan) = &self.plan {
            return plan.backward(&self.network, &self.weights, pass.kept, output_grads, into);
        }
        let first = self.network.first_trained_parameter;
        let grads = plumbline_accel::gradients(&pass.outputs, output_grads, &self.weights.parameters[first..])?;
        let grads = grads.into_iter().map(|grad| grad.expect("every parameter feeds an output"));
        self.network.parameters.add_into(into, (first..).zip(grads));
        Ok(())
    }
}
