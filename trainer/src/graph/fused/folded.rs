//! Inference in fp32 on the CPU. Each norm is folded into its convolution, which then also applies the activation
//! function and adds the residual. The maps' memory is kept from one pass to the next.

use super::cpu::conv_kernel;
use super::forward::Forward;
use super::{Backend, FusedNorm, Plan, Step};
use crate::graph::forward::{NORM_EPSILON, Weights};
use crate::graph::{Node, Op};
use plumbline_accel::kernels::Activation;
use plumbline_accel::kernels::cpu::{Conv, FoldedConv};
use std::cell::RefCell;
use tch::{Device, Kind, Tensor};

/// A copy of a plan's weights, prepared for inference.
pub struct Folded {
    /// For each step, its kernel if it is a convolution.
    pub(super) convs: Vec<Option<FoldedConv>>,
    /// Flat buffers for the maps. New memory would cost a page fault for every 4 KiB, in every pass.
    buffers: RefCell<Vec<Tensor>>,
}

impl Plan {
    /// `None` unless the CPU's own kernels run this plan.
    pub(in crate::graph) fn fold(&self, weights: &Weights) -> Option<Folded> {
        let conv_of = |(index, step): (usize, &Step)| match step {
            Step::Node(node @ Node { op: Op::Conv { .. }, .. }) => {
                Some(fold(conv_kernel(node.op, weights), norm_after(node, self.steps.get(index + 1)), weights))
            }
            _ => None,
        };
        (self.backend == Backend::Cpu).then(|| Folded {
            convs: self.steps.iter().enumerate().map(conv_of).collect(),
            buffers: RefCell::default(),
        })
    }
}

/// A norm always follows its convolution directly, and is its only reader.
fn norm_after<'a>(conv: &Node, next: Option<&'a Step>) -> Option<&'a FusedNorm> {
    match next {
        Some(Step::Norm(norm)) if norm.input == conv.outputs[0] => Some(norm),
        _ => None,
    }
}

fn fold(conv: Conv<'_>, norm: Option<&FusedNorm>, weights: &Weights) -> FoldedConv {
    let Some(&FusedNorm { slots, activation, .. }) = norm else { return FoldedConv::new(&conv, Activation::Identity) };
    let [mean, variance] = weights.running(slots);
    let factor = &weights.parameters[slots.scale] / (variance + NORM_EPSILON).sqrt();
    let offset = conv.bias.map_or_else(|| -mean, |bias| bias - mean);
    let bias = offset * &factor + &weights.parameters[slots.shift];
    let channels_last = (conv.weights.permute([0, 2, 3, 1]) * factor.view([-1, 1, 1, 1])).contiguous();
    FoldedConv::new(&Conv { weights: &channels_last.permute([0, 3, 1, 2]), bias: Some(&bias), ..conv }, activation)
}

impl Folded {
    /// A channels-last map in the smallest buffer that fits and is not `in_use`, and that buffer's index.
    pub(super) fn take_map(&self, size: &[i64], in_use: &[Option<usize>]) -> (Tensor, usize) {
        let (mut buffers, length) = (self.buffers.borrow_mut(), size.iter().product::<i64>());
        let fits = |&index: &usize| buffers[index].numel() >= length as usize && !in_use.contains(&Some(index));
        let index =
            (0..buffers.len()).filter(fits).min_by_key(|&index| buffers[index].numel()).unwrap_or(buffers.len());
        if index == buffers.len() {
            buffers.push(Tensor::empty([length], (Kind::Float, Device::Cpu)));
        }
        let strides = [size[1] * size[2] * size[3], 1, size[1] * size[3], size[1]];
        (buffers[index].as_strided(size, strides, None), index)
    }
}

impl Forward<'_> {
    /// Runs a convolution together with its norm, if `next` is that.
    pub(super) fn convolve_folded(&mut self, kernel: &FoldedConv, node: &Node, next: Option<&Step>) {
        let (input, norm) = (self.get(node.inputs[0]).shallow_clone(), norm_after(node, next));
        let output = self.allocate(norm.map_or(node.outputs[0], |norm| norm.output), &kernel.output_shape(&input));
        kernel.forward(&input, norm.and_then(|norm| norm.residual).map(|value| self.get(value)), &output);
    }
}
