//! A network with its weights, run on libtorch's operators or with our own norm kernels.

use super::forward::Weights;
use super::{Network, Phase, fused};
use crate::Result;
use plumbline_accel::kernels::Grid;
use tch::{Kind, Tensor};

pub struct Engine {
    pub network: Network,
    weights: Weights,
    plan: Option<fused::Plan>,
}

/// A forward pass, and what its backward pass needs.
pub struct Pass {
    /// A tensor for each of [`Network::outputs`].
    pub outputs: Vec<Tensor>,
    kept: Vec<fused::Kept>,
}

impl Engine {
    /// Views the flat parameters and statistics, so it follows them as they change.
    pub fn new(network: Network, buffers: [&Tensor; 2], kind: Kind, phase: Phase, kernels: Option<Grid>) -> Self {
        let weights = Weights::new(&network, buffers[0], buffers[1], kind, phase);
        Self { plan: kernels.map(|grid| fused::Plan::new(&network, grid)), weights, network }
    }

    /// From 8-bit RGB images (batch, height, width, 3).
    pub fn forward(&self, images: &Tensor) -> Pass {
        let (outputs, kept) = match &self.plan {
            Some(plan) => plan.forward(&self.network, &self.weights, images),
            None => (self.network.forward(&self.weights, images), Vec::new()),
        };
        Pass { outputs, kept }
    }

    /// Backpropagates `output_grads`, and adds the parameters' gradients to the flat buffer `into`.
    pub fn backward(&self, pass: Pass, output_grads: &[Tensor], into: &Tensor) -> Result<()> {
        let first = self.network.first_trained_parameter;
        let gradients = match &self.plan {
            Some(plan) => plan.backward(&self.network, &self.weights, pass.kept, output_grads)?.split_off(first),
            None => plumbline_accel::gradients(&pass.outputs, output_grads, &self.weights.parameters[first..])?,
        };
        let gradients: Option<Vec<_>> = gradients.into_iter().collect();
        let gradients = gradients.expect("every parameter feeds an output, and every output has a gradient");
        self.network.parameters.add_into(into, &gradients);
        Ok(())
    }
}
