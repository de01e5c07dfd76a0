//! The backward pass of a plan. A value's gradient is a list of pieces that have not been added up yet.

use super::{Kept, Plan, Step};
use crate::Result;
use crate::graph::forward::Weights;
use crate::graph::{Network, Node, Op, Value};
use plumbline_accel::kernels::Piece;
use tch::Tensor;

/// As many as the norm kernel reads.
const MAX_PIECES: usize = 4;

struct Grads(Vec<Vec<Piece>>);

impl Grads {
    fn add(&mut self, value: Value, map: Tensor, from: i64) {
        self.0[value.0].push(Piece { map, from });
    }

    /// Adds pieces up until at most `most` are left. Only a split value's differ in their channels, and those are few.
    fn take(&mut self, value: Value, most: usize) -> Vec<Piece> {
        let mut pieces = std::mem::take(&mut self.0[value.0]);
        let surplus = pieces.split_off(pieces.len().min(most - 1));
        pieces.extend(surplus.into_iter().reduce(|sum, next| {
            assert!(sum.from == next.from && sum.map.size() == next.map.size());
            Piece { map: sum.map + next.map, from: sum.from }
        }));
        pieces
    }

    fn take_sum(&mut self, value: Value) -> Tensor {
        self.take(value, 1).pop().expect("every value feeds an output").map
    }
}

impl Plan {
    /// The gradient by each parameter.
    pub(in crate::graph) fn backward(
        &self,
        network: &Network,
        weights: &Weights,
        kept: Vec<Kept>,
        output_grads: &[Tensor],
    ) -> Result<Vec<Option<Tensor>>> {
        let channels = |value: Value| network.shapes[value.0].channels;
        let mut grads = Grads(network.shapes.iter().map(|_| Vec::new()).collect());
        let mut gradients: Vec<_> = weights.parameters.iter().map(|_| None).collect();
        for (output, grad) in network.outputs.iter().zip(output_grads) {
            grads.add(*output, grad.shallow_clone(), 0);
        }
        for (step, kept) in self.steps.iter().rev().zip(kept.into_iter().rev()) {
            match (step, kept) {
                (Step::Norm(norm), Kept::Norm { input, moments }) => {
                    let pieces = grads.take(norm.output, MAX_PIECES);
                    let [by_input, by_scale, by_shift] =
                        norm.kernel(weights, self.grid).backward(&input, moments.each_ref(), &pieces);
                    (gradients[norm.slots.scale], gradients[norm.slots.shift]) = (Some(by_scale), Some(by_shift));
                    grads.add(norm.input, by_input, 0);
                    if let Some(residual) = norm.residual {
                        grads.0[residual.0].extend(pieces);
                    }
                }
                (Step::Node(Node { op: Op::Split, inputs, outputs }), _) => {
                    for (half, most, from) in [(outputs[0], 1, 0), (outputs[1], MAX_PIECES - 1, channels(outputs[0]))] {
                        grads.take(half, most).into_iter().for_each(|piece| grads.add(inputs[0], piece.map, from));
                    }
                }
                (Step::Node(Node { op: Op::Concat, inputs, outputs }), _) => {
                    let widths: Vec<_> = inputs.iter().copied().map(channels).collect();
                    for (&part, map) in inputs.iter().zip(grads.take_sum(outputs[0]).split_with_sizes(widths, 1)) {
                        grads.add(part, map, 0);
                    }
                }
                (Step::Node(Node { op: Op::Detach, .. }), _) => {}
                // Between frozen layers and trained ones.
                (_, Kept::Graph { outputs, .. }) if !outputs[0].requires_grad() => {}
                (Step::Node(node), Kept::Graph { inputs, outputs }) => {
                    let output_grads: Vec<_> = node.outputs.iter().map(|&value| grads.take_sum(value)).collect();
                    let (values, mut leaves): (Vec<Value>, Vec<_>) =
                        node.inputs.iter().zip(inputs).filter(|(_, leaf)| leaf.requires_grad()).unzip();
                    let parameters = node.op.parameters();
                    leaves.extend(parameters.iter().map(|&slot| weights.parameters[slot].shallow_clone()));
                    let mut found = plumbline_accel::gradients(&outputs, &output_grads, &leaves)?.into_iter().flatten();
                    values.into_iter().zip(found.by_ref()).for_each(|(value, map)| grads.add(value, map, 0));
                    parameters.into_iter().zip(found).for_each(|(slot, gradient)| gradients[slot] = Some(gradient));
                }
                _ => unreachable!("each step keeps what it needs"),
            }
        }
        Ok(gradients)
    }
}
