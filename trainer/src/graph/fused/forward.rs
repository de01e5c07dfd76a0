//! The forward pass of a plan.

use super::{FusedNorm, Plan, Step};
use crate::graph::forward::{NORM_MOMENTUM, Weights, apply};
use crate::graph::{Network, Node, Op, Phase, Value};
use plumbline_accel::kernels::Destination;
use tch::Tensor;

/// What one step keeps for the backward pass.
pub enum Kept {
    Nothing,
    Norm {
        input: Tensor,
        moments: [Tensor; 2],
    },
    /// An autograd graph of one operation.
    Graph {
        inputs: Vec<Tensor>,
        outputs: Vec<Tensor>,
    },
}

/// The values of a pass that are still needed.
struct Maps<'a> {
    network: &'a Network,
    /// Each may be a part of a wider map.
    values: Vec<Option<Tensor>>,
    dense_copies: Vec<Option<Tensor>>,
}

impl Maps<'_> {
    fn get(&self, value: Value) -> &Tensor {
        self.dense_copies[value.0].as_ref().or(self.values[value.0].as_ref()).expect("steps run in order")
    }

    /// The place of `part` in a concatenation, which is allocated when its first part arrives.
    fn within(&mut self, (joined, channel): (Value, i64), part: &Tensor) -> Tensor {
        let whole =
            self.values[joined.0].get_or_insert_with(|| empty_map(part, self.network.shapes[joined.0].channels));
        whole.narrow(1, channel, part.size()[1])
    }
}

/// Channels-last, with the cells and the number format of `like`.
fn empty_map(like: &Tensor, channels: i64) -> Tensor {
    let size = like.size();
    Tensor::empty([size[0], size[2], size[3], channels], (like.kind(), like.device())).permute([0, 3, 1, 2])
}

impl Plan {
    /// The outputs, and in training something for each step that is not frozen.
    pub(in crate::graph) fn forward(
        &self,
        network: &Network,
        weights: &Weights,
        images: &Tensor,
    ) -> (Vec<Tensor>, Vec<Kept>) {
        let nothing = || network.shapes.iter().map(|_| None).collect();
        let mut maps = Maps { network, values: nothing(), dense_copies: nothing() };
        maps.values[0] = Some(weights.begin(images));
        let mut all_kept = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let kept = match step {
                Step::Norm(norm) => self.normalise(norm, weights, &mut maps),
                Step::Node(node @ Node { op: Op::Concat, .. }) => self.concatenate(node, &mut maps),
                Step::Node(node) => run(node, weights, &mut maps),
            };
            all_kept.extend((weights.phase == Phase::Training && network.is_trained(step.output())).then_some(kept));
            for value in step.inputs().iter().filter(|value| self.last_use[value.0] == index) {
                (maps.values[value.0], maps.dense_copies[value.0]) = (None, None);
            }
        }
        (network.outputs.iter().map(|output| maps.get(*output).shallow_clone()).collect(), all_kept)
    }

    fn normalise(&self, norm: &FusedNorm, weights: &Weights, maps: &mut Maps<'_>) -> Kept {
        let (kernel, input) = (norm.kernel(weights, self.grid), maps.get(norm.input).shallow_clone());
        let running = [norm.slots.mean, norm.slots.variance].map(|slot| &weights.statistics[slot]);
        let moments = if weights.learns(norm.slots) {
            kernel.moments(&input, running, NORM_MOMENTUM)
        } else {
            running.map(Tensor::shallow_clone)
        };
        let map = match self.homes[norm.output.0] {
            Some(home) => maps.within(home, &input),
            None => empty_map(&input, input.size()[1]),
        };
        let copy = norm.copied.map(|value| empty_map(&input, maps.network.shapes[value.0].channels));
        let residual = norm.residual.map(|value| maps.get(value));
        kernel.apply(&input, moments.each_ref(), residual, &Destination { map: &map, copy: copy.as_ref() });
        maps.values[norm.output.0] = Some(map);
        if let Some(value) = norm.copied {
            maps.dense_copies[value.0] = copy;
        }
        Kept::Norm { input, moments }
    }

    /// Copies the parts that were not written in place.
    fn concatenate(&self, node: &Node, maps: &mut Maps<'_>) -> Kept {
        let mut place = (node.outputs[0], 0);
        for &value in &node.inputs {
            let part = maps.get(value).shallow_clone();
            if self.homes[value.0] != Some(place) {
                maps.within(place, &part).copy_(&part);
            }
            place.1 += part.size()[1];
        }
        Kept::Nothing
    }
}

fn run(node: &Node, weights: &Weights, maps: &mut Maps<'_>) -> Kept {
    // A split is two views, and is undone by hand. Nothing is learnt from the gradient by a frozen value.
    let differentiated = weights.phase == Phase::Training && !matches!(node.op, Op::Split | Op::Detach);
    let leaf =
        |&value: &Value| maps.get(value).data().set_requires_grad(differentiated && maps.network.is_trained(value));
    let inputs: Vec<_> = node.inputs.iter().map(leaf).collect();
    let outputs = apply(node.op, &inputs.iter().collect::<Vec<_>>(), weights);
    for (value, output) in node.outputs.iter().zip(&outputs) {
        maps.values[value.0] = Some(output.data());
    }
    if differentiated { Kept::Graph { inputs, outputs } } else { Kept::Nothing }
}
