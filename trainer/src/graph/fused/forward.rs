//! The forward pass of a plan.

use super::{Backend, Folded, FusedNorm, Place, Plan, Step};
use crate::graph::forward::{NORM_MOMENTUM, Weights, apply};
use crate::graph::{Network, Node, Op, Phase, Value};
use plumbline_accel::kernels::{Destination, Grid, cpu};
use tch::Tensor;

/// What one step keeps for the backward pass.
pub enum Kept {
    Nothing,
    Norm {
        input: Tensor,
        moments: [Tensor; 2],
    },
    /// Of the CPU's own convolution.
    Conv {
        input: Tensor,
    },
    /// Of the CPU's own upsampling.
    Upsample {
        input_size: Vec<i64>,
    },
    /// An autograd graph of one operation.
    Graph {
        inputs: Vec<Tensor>,
        outputs: Vec<Tensor>,
    },
}

/// A pass in progress.
pub(super) struct Forward<'a> {
    plan: &'a Plan,
    network: &'a Network,
    pub weights: &'a Weights,
    /// The values that are still needed. Each may be a part of a wider map.
    values: Vec<Option<Tensor>>,
    dense_copies: Vec<Option<Tensor>>,
    folded: Option<&'a Folded>,
    /// With folded weights: for each value that is still needed, the buffer that it lies in.
    buffers: Vec<Option<usize>>,
    /// The mean and variance that the last convolution measured for its norm.
    pub measured: Option<[Tensor; 2]>,
}

impl Plan {
    /// The outputs. In training, also what each step that is not frozen keeps.
    pub(in crate::graph) fn forward(
        &self,
        network: &Network,
        weights: &Weights,
        folded: Option<&Folded>,
        images: &Tensor,
    ) -> (Vec<Tensor>, Vec<Kept>) {
        let nothing = || network.shapes.iter().map(|_| None).collect();
        let mut pass = Forward {
            plan: self,
            network,
            weights,
            values: nothing(),
            dense_copies: nothing(),
            folded,
            buffers: vec![None; network.shapes.len()],
            measured: None,
        };
        // The CPU's convolution reads 8-bit pixels itself, unless they must be normalised.
        let reads_pixels = self.backend == Backend::Cpu && weights.input_norm.is_none();
        pass.set(Value(0), if reads_pixels { images.permute([0, 3, 1, 2]) } else { weights.begin(images) });
        let mut all_kept = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let kept = pass.run(index);
            if weights.phase == Phase::Training && network.is_trained(step.output()) {
                all_kept.push(kept);
            }
            for value in step.inputs().iter().filter(|value| self.last_use[value.0] == index) {
                (pass.values[value.0], pass.dense_copies[value.0], pass.buffers[value.0]) = (None, None, None);
            }
        }
        (network.outputs.iter().map(|output| pass.get(*output).shallow_clone()).collect(), all_kept)
    }
}

impl Forward<'_> {
    fn run(&mut self, index: usize) -> Kept {
        let (step, next) = (&self.plan.steps[index], self.plan.steps.get(index + 1));
        match (step, self.folded.map(|folded| &folded.convs[index])) {
            (Step::Node(node), Some(Some(kernel))) => self.convolve_folded(kernel, node, next),
            // Its convolution has done its work.
            (Step::Norm(_), Some(_)) => {}
            _ => return self.run_unfolded(step, next),
        }
        Kept::Nothing
    }

    fn run_unfolded(&mut self, step: &Step, next: Option<&Step>) -> Kept {
        match (step, self.plan.backend) {
            (Step::Norm(norm), Backend::Shared(grid)) => self.normalise(norm, grid),
            (Step::Norm(norm), Backend::Cpu) => self.normalise_on_cpu(norm),
            (Step::Node(node), backend) => match (node.op, backend) {
                (Op::Concat, _) => self.concatenate(node),
                (Op::Conv { .. }, Backend::Cpu) => self.convolve_on_cpu(node, next),
                (Op::Upsample { factor }, Backend::Cpu) => self.upsample_on_cpu(node, factor),
                _ => self.run_with_libtorch(node),
            },
        }
    }

    pub fn get(&self, value: Value) -> &Tensor {
        self.dense_copies[value.0].as_ref().or(self.values[value.0].as_ref()).expect("steps run in order")
    }

    pub fn set(&mut self, value: Value, map: Tensor) {
        self.values[value.0] = Some(map);
    }

    /// The map into which `value` is to be written.
    pub fn allocate(&mut self, value: Value, size: &[i64]) -> Tensor {
        let map = match self.plan.places[value.0] {
            Some(place) => {
                let view = self.view_of(place, size);
                self.buffers[value.0] = self.buffers[place.concat.0];
                view
            }
            None => self.empty_map_for(value, size),
        };
        self.set(value, map.shallow_clone());
        map
    }

    /// A part of a concatenation. The whole is allocated when its first part arrives.
    fn view_of(&mut self, Place { concat, channel }: Place, size: &[i64]) -> Tensor {
        let whole_size = [size[0], self.network.shapes[concat.0].channels, size[2], size[3]];
        let whole = self.values[concat.0].take().unwrap_or_else(|| self.empty_map_for(concat, &whole_size));
        self.values[concat.0].insert(whole).narrow(1, channel, size[1])
    }

    fn empty_map_for(&mut self, value: Value, size: &[i64]) -> Tensor {
        let Some(folded) = self.folded else { return self.weights.empty_map(size) };
        let (map, buffer) = folded.take_map(size, &self.buffers);
        self.buffers[value.0] = Some(buffer);
        map
    }

    fn normalise(&mut self, norm: &FusedNorm, grid: Grid) -> Kept {
        let (kernel, input) = (norm.kernel(self.weights, grid), self.get(norm.input).shallow_clone());
        let size = input.size();
        let map = self.allocate(norm.output, &size);
        let copy_size = |value: Value| [size[0], self.network.shapes[value.0].channels, size[2], size[3]];
        let copy = norm.copied.map(|value| self.weights.empty_map(&copy_size(value)));
        let (residual, to) =
            (norm.residual.map(|value| self.get(value)), Destination { map: &map, copy: copy.as_ref() });
        let running = self.weights.running(norm.slots);
        let moments = if self.weights.learns(norm.slots) {
            kernel.train(&input, running, NORM_MOMENTUM, residual, &to)
        } else {
            kernel.apply(&input, running, residual, &to);
            running.map(Tensor::shallow_clone)
        };
        if let Some(value) = norm.copied {
            self.dense_copies[value.0] = copy;
        }
        Kept::Norm { input, moments }
    }

    /// Copies the parts that were not written in place.
    fn concatenate(&mut self, node: &Node) -> Kept {
        let mut place = Place { concat: node.outputs[0], channel: 0 };
        for &value in &node.inputs {
            let part = self.get(value).shallow_clone();
            if self.plan.places[value.0] != Some(place) {
                let mut view = self.view_of(place, &part.size());
                match self.plan.backend {
                    Backend::Cpu => cpu::sum_maps(&[&part], &view),
                    Backend::Shared(_) => view.copy_(&part),
                }
            }
            place.channel += part.size()[1];
        }
        Kept::Nothing
    }

    fn run_with_libtorch(&mut self, node: &Node) -> Kept {
        // The backward pass handles these two without autograd.
        let differentiated = self.weights.phase == Phase::Training && !matches!(node.op, Op::Split | Op::Detach);
        // A frozen value needs no gradient.
        let leaf =
            |&value: &Value| self.get(value).data().set_requires_grad(differentiated && self.network.is_trained(value));
        let inputs: Vec<_> = node.inputs.iter().map(leaf).collect();
        let outputs = apply(node.op, &inputs.iter().collect::<Vec<_>>(), self.weights);
        for (&value, output) in node.outputs.iter().zip(&outputs) {
            self.set(value, output.data());
            // These may return a view of their input.
            if matches!(node.op, Op::Split | Op::Detach | Op::Attention { .. }) {
                self.buffers[value.0] = self.buffers[node.inputs[0].0];
            }
        }
        if differentiated { Kept::Graph { inputs, outputs } } else { Kept::Nothing }
    }
}
