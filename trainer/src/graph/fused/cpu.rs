//! The steps that have kernels of their own in fp32 on the CPU: convolutions, norms and upsampling.
//!
//! These kernels read a part of a wider map where it lies, so they need no dense copies. They add the parameters'
//! gradients straight to the flat buffer.

use super::backward::Backward;
use super::forward::{Forward, Kept};
use super::{FusedNorm, Step};
use crate::graph::forward::{NORM_EPSILON, NORM_MOMENTUM, Weights};
use crate::graph::{Node, Op, Value};
use plumbline_accel::kernels::cpu::{Conv, Norm, Vectors, sum_maps};
use plumbline_accel::kernels::{Destination, Piece};
use tch::Tensor;

pub(super) fn conv_kernel(op: Op, weights: &Weights) -> Conv<'_> {
    let Op::Conv { kernel, bias, stride, depthwise } = op else { unreachable!("{op:?} is no convolution") };
    let bias = bias.map(|bias| &weights.parameters[bias]);
    Conv { weights: &weights.parameters[kernel], bias, stride, depthwise, vectors: Vectors::widest() }
}

fn norm_kernel<'a>(norm: &FusedNorm, weights: &'a Weights, moments: &'a [Tensor; 2]) -> Norm<'a> {
    let [scale, shift] = [norm.slots.scale, norm.slots.shift].map(|slot| &weights.parameters[slot]);
    let (moments, activation) = (moments.each_ref(), norm.activation);
    Norm { moments, scale, shift, epsilon: NORM_EPSILON, activation, vectors: Vectors::widest() }
}

impl Forward<'_> {
    /// If `next` is a norm that uses the batch's statistics, the convolution measures them while its output is cached.
    pub(super) fn convolve_on_cpu(&mut self, node: &Node, next: Option<&Step>) -> Kept {
        let (kernel, input) = (conv_kernel(node.op, self.weights), self.get(node.inputs[0]).shallow_clone());
        let output = match next {
            Some(Step::Norm(norm)) if norm.input == node.outputs[0] && self.weights.learns(norm.slots) => {
                let (output, moments) =
                    kernel.forward_with_moments(&input, self.weights.running(norm.slots), NORM_MOMENTUM);
                self.measured = Some(moments);
                output
            }
            _ => kernel.forward(&input),
        };
        self.set(node.outputs[0], output);
        Kept::Conv { input }
    }

    pub(super) fn normalise_on_cpu(&mut self, norm: &FusedNorm) -> Kept {
        let input = self.get(norm.input).shallow_clone();
        let moments = if self.weights.learns(norm.slots) {
            self.measured.take().expect("the builder puts each norm right after its convolution")
        } else {
            self.weights.running(norm.slots).map(Tensor::shallow_clone)
        };
        let map = self.allocate(norm.output, &input.size());
        let residual = norm.residual.map(|value| self.get(value));
        norm_kernel(norm, self.weights, &moments).forward(&input, residual, &Destination { map: &map, copy: None });
        Kept::Norm { input, moments }
    }

    pub(super) fn upsample_on_cpu(&mut self, node: &Node, factor: i64) -> Kept {
        let input = self.get(node.inputs[0]).shallow_clone();
        let size = input.size();
        sum_maps(&[&input], &self.allocate(node.outputs[0], &[size[0], size[1], factor * size[2], factor * size[3]]));
        Kept::Upsample { input_size: size }
    }
}

impl Backward<'_> {
    pub(super) fn conv_on_cpu(&mut self, node: &Node, input: &Tensor) {
        let (kernel, output_grad) = (conv_kernel(node.op, self.weights), self.take_sum(node.outputs[0]));
        let slots = node.op.parameters();
        kernel.add_weight_grad(input, &output_grad, &self.flat_gradient(slots[0]));
        if let Some(&bias) = slots.get(1) {
            self.parameter_grads.push((bias, output_grad.sum_dim_intlist(&[0i64, 2, 3][..], false, None)));
        }
        if self.network.is_trained(node.inputs[0]) {
            self.add(node.inputs[0], kernel.input_grad(input, &output_grad), 0);
        }
    }

    /// The gradient of the norm's input.
    pub(super) fn norm_on_cpu(
        &self,
        norm: &FusedNorm,
        input: &Tensor,
        moments: &[Tensor; 2],
        pieces: &[Piece],
    ) -> Tensor {
        let sums = [norm.slots.scale, norm.slots.shift].map(|slot| self.flat_gradient(slot));
        norm_kernel(norm, self.weights, moments).backward(input, pieces, sums.each_ref())
    }

    pub(super) fn upsample_on_cpu(&mut self, input: Value, output: Value, input_size: &[i64]) {
        let grad = self.weights.empty_map(input_size);
        sum_maps(&[&self.take_sum(output)], &grad);
        self.add(input, grad, 0);
    }

    fn flat_gradient(&self, slot: usize) -> Tensor {
        self.network.parameters.slots[slot].flat_view(self.gradient)
    }
}
