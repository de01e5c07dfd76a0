//! The backward pass of a plan. A value's gradient is a list of pieces that have not been added up yet.

use super::{Backend, FusedNorm, Kept, Plan, Step};
use crate::Result;
use crate::graph::forward::Weights;
use crate::graph::{Network, Node, Op, Value};
use plumbline_accel::kernels::Piece;
use tch::Tensor;

/// The most pieces that the shared norm kernel reads.
const MAX_PIECES: usize = 4;

/// A pass in progress.
pub(super) struct Backward<'a> {
    pub network: &'a Network,
    pub weights: &'a Weights,
    backend: Backend,
    /// For each value, the pieces of its gradient.
    pieces: Vec<Vec<Piece>>,
    /// The flat buffer that gets the parameters' gradients.
    pub gradient: &'a Tensor,
    /// Gradients that are added to that buffer at the end, each with its parameter's index.
    pub parameter_grads: Vec<(usize, Tensor)>,
}

impl Plan {
    /// Adds the parameters' gradients to the flat buffer `gradient`.
    pub(in crate::graph) fn backward(
        &self,
        network: &Network,
        weights: &Weights,
        kept: Vec<Kept>,
        output_grads: &[Tensor],
        gradient: &Tensor,
    ) -> Result<()> {
        let pieces = network.shapes.iter().map(|_| Vec::new()).collect();
        let mut pass =
            Backward { network, weights, backend: self.backend, pieces, gradient, parameter_grads: Vec::new() };
        for (output, grad) in network.outputs.iter().zip(output_grads) {
            pass.add(*output, grad.shallow_clone(), 0);
        }
        // The frozen steps come first, and have kept nothing.
        for (step, kept) in self.steps.iter().rev().zip(kept.into_iter().rev()) {
            pass.run(step, kept)?;
        }
        network.parameters.add_into(gradient, pass.parameter_grads);
        Ok(())
    }
}

impl Backward<'_> {
    fn run(&mut self, step: &Step, kept: Kept) -> Result<()> {
        match (step, kept) {
            (Step::Norm(norm), Kept::Norm { input, moments }) => self.norm(norm, &input, &moments),
            (Step::Node(node), Kept::Conv { input }) => self.conv_on_cpu(node, &input),
            (Step::Node(node), Kept::Upsample { input_size }) => {
                self.upsample_on_cpu(node.inputs[0], node.outputs[0], &input_size);
            }
            (Step::Node(node), Kept::Graph { inputs, outputs }) => self.run_autograd(node, inputs, &outputs)?,
            (Step::Node(node @ Node { op: Op::Split, .. }), _) => self.split(node),
            (Step::Node(node @ Node { op: Op::Concat, .. }), _) => self.concat(node),
            (Step::Node(Node { op: Op::Detach, .. }), _) => {}
            _ => unreachable!("each step keeps what it needs"),
        }
        Ok(())
    }

    /// `map` is a part of the gradient of `value`, from channel `from` on.
    pub fn add(&mut self, value: Value, map: Tensor, from: i64) {
        self.pieces[value.0].push(Piece { map, from });
    }

    /// The gradient of `value` in at most `most` pieces. The last ones are added up, so they must cover the same
    /// channels. Only a split value has pieces that do not, and `split` leaves few enough of those.
    fn take(&mut self, value: Value, most: usize) -> Vec<Piece> {
        let mut pieces = std::mem::take(&mut self.pieces[value.0]);
        let surplus = pieces.split_off(pieces.len().min(most - 1));
        pieces.extend(surplus.into_iter().reduce(|sum, next| {
            assert!(sum.from == next.from && sum.map.size() == next.map.size());
            Piece { map: sum.map + next.map, from: sum.from }
        }));
        pieces
    }

    pub fn take_sum(&mut self, value: Value) -> Tensor {
        self.take(value, 1).pop().expect("every value feeds an output").map
    }

    fn channels(&self, value: Value) -> i64 {
        self.network.shapes[value.0].channels
    }

    fn norm(&mut self, norm: &FusedNorm, input: &Tensor, moments: &[Tensor; 2]) {
        let pieces = self.take(norm.output, if self.backend == Backend::Cpu { usize::MAX } else { MAX_PIECES });
        let input_grad = match self.backend {
            Backend::Cpu => self.norm_on_cpu(norm, input, moments, &pieces),
            Backend::Shared(grid) => {
                let [input_grad, scale_grad, shift_grad] =
                    norm.kernel(self.weights, grid).backward(input, moments.each_ref(), &pieces);
                self.parameter_grads.extend([(norm.slots.scale, scale_grad), (norm.slots.shift, shift_grad)]);
                input_grad
            }
        };
        self.add(norm.input, input_grad, 0);
        if let Some(residual) = norm.residual {
            self.pieces[residual.0].extend(pieces);
        }
    }

    fn split(&mut self, Node { inputs, outputs, .. }: &Node) {
        for (half, most, from) in [(outputs[0], 1, 0), (outputs[1], MAX_PIECES - 1, self.channels(outputs[0]))] {
            for piece in self.take(half, most) {
                self.add(inputs[0], piece.map, from);
            }
        }
    }

    fn concat(&mut self, Node { inputs, outputs, .. }: &Node) {
        let widths: Vec<_> = inputs.iter().map(|&part| self.channels(part)).collect();
        for (&part, map) in inputs.iter().zip(self.take_sum(outputs[0]).split_with_sizes(widths, 1)) {
            self.add(part, map, 0);
        }
    }

    fn run_autograd(&mut self, node: &Node, inputs: Vec<Tensor>, outputs: &[Tensor]) -> Result<()> {
        // An operation on frozen values alone may run after the first trained one.
        if !outputs[0].requires_grad() {
            return Ok(());
        }
        let output_grads: Vec<_> = node.outputs.iter().map(|&value| self.take_sum(value)).collect();
        let (values, mut leaves): (Vec<Value>, Vec<_>) =
            node.inputs.iter().zip(inputs).filter(|(_, leaf)| leaf.requires_grad()).unzip();
        let parameters = node.op.parameters();
        leaves.extend(parameters.iter().map(|&slot| self.weights.parameters[slot].shallow_clone()));
        let mut grads = plumbline_accel::gradients(outputs, &output_grads, &leaves)?.into_iter().flatten();
        for (value, grad) in values.into_iter().zip(grads.by_ref()) {
            self.add(value, grad, 0);
        }
        self.parameter_grads.extend(parameters.into_iter().zip(grads));
        Ok(())
    }
}
