//! Running a network on libtorch's own operators.

use super::{Network, NormSlots, Op, Role};
use tch::{Device, Kind, Tensor};

pub const NORM_MOMENTUM: f64 = 0.1;
pub(super) const NORM_EPSILON: f64 = 1e-5;

/// Whether norms use the batch's statistics, and update the running ones, or use the running ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Training,
    Inference,
}

/// A tensor for each slot of a network, viewing flat fp32 buffers.
///
/// In bf16, kernels and biases view a copy that is cast in one operation before each pass. Autocast would give the
/// same numbers, but would add two kernel launches to every convolution.
pub(super) struct Weights {
    pub parameters: Vec<Tensor>,
    pub statistics: Vec<Tensor>,
    /// The fp32 range that is cast, and its copy.
    cast: Option<(Tensor, Tensor)>,
    kind: Kind,
    device: Device,
    /// The length of each parameter's first axis, without padding.
    rows: Vec<i64>,
    pub phase: Phase,
    frozen_norms: bool,
    /// If the input is normalised: the offset and the factor that turn an 8-bit pixel into it, each (3, 1, 1).
    pub input_norm: Option<[Tensor; 2]>,
}

impl Weights {
    pub fn new(network: &Network, parameters: &Tensor, statistics: &Tensor, kind: Kind, phase: Phase) -> Self {
        let cast = (kind != parameters.kind()).then(|| {
            let exact = parameters.narrow(0, 0, network.parameters.end_of(Role::Bias) as i64);
            let copy = exact.to_kind(kind);
            (exact, copy)
        });
        let views = network.parameters.slots.iter().enumerate().map(|(index, slot)| {
            let is_cast = slot.role <= Role::Bias && !slot.in_loss;
            let buffer = cast.as_ref().filter(|_| is_cast).map_or(parameters, |(_, copy)| copy);
            let learns = phase == Phase::Training && index >= network.first_trained_parameter;
            // `data` makes a leaf on the same memory, whose gradient is its own and not the whole buffer's.
            slot.stored_view(buffer).data().set_requires_grad(learns)
        });
        let statistics = network.statistics.slots.iter().map(|slot| slot.stored_view(statistics).data()).collect();
        let rows = network.parameters.slots.iter().map(|slot| slot.shape[0]).collect();
        let (device, frozen_norms) = (parameters.device(), network.frozen_norms);
        let input_norm = network.input_norm.map(|[mean, deviation]| {
            let offset = [0, 1, 2].map(|channel| -mean[channel] / deviation[channel]);
            let factor = deviation.map(|deviation| 1.0 / (255.0 * deviation));
            [offset, factor].map(|values| Tensor::from_slice(&values).view([3, 1, 1]).to_device(device))
        });
        Self { input_norm, parameters: views.collect(), statistics, cast, kind, device, rows, phase, frozen_norms }
    }

    /// Whether a norm uses the batch's statistics. A frozen one does not.
    pub fn learns(&self, norm: NormSlots) -> bool {
        self.parameters[norm.scale].requires_grad() && !self.frozen_norms
    }

    /// A norm's running mean and variance.
    pub fn running(&self, norm: NormSlots) -> [&Tensor; 2] {
        [&self.statistics[norm.mean], &self.statistics[norm.variance]]
    }

    /// A channels-last map of (batch, channels, height, width), in the network's precision.
    pub fn empty_map(&self, size: &[i64]) -> Tensor {
        let strides = [size[1] * size[2] * size[3], 1, size[1] * size[3], size[1]];
        Tensor::empty_strided(size, strides, (self.kind, self.device))
    }

    /// Starts a pass: brings the cast weights up to date, and gives the images as the first map.
    pub fn begin(&self, images: &Tensor) -> Tensor {
        if let Some((exact, copy)) = &self.cast {
            copy.shallow_clone().copy_(exact);
        }
        // Permuting, not copying, leaves the images channels-last, and every later map follows them.
        let images = images.permute([0, 3, 1, 2]);
        match &self.input_norm {
            Some([offset, factor]) => (images * factor + offset).to_kind(self.kind),
            None => images.to_kind(self.kind) / 255.0,
        }
    }
}

impl Network {
    /// From 8-bit RGB images (batch, height, width, 3) to a tensor for each of [`Network::outputs`].
    pub(super) fn forward(&self, weights: &Weights, images: &Tensor) -> Vec<Tensor> {
        let mut last_use = vec![usize::MAX; self.shapes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|value| last_use[value.0] = index);
        }
        let mut values: Vec<_> = self.shapes.iter().map(|_| Tensor::new()).collect();
        values[0] = weights.begin(images);
        for (index, node) in self.nodes.iter().enumerate() {
            let inputs: Vec<_> = node.inputs.iter().map(|value| &values[value.0]).collect();
            for (value, result) in node.outputs.iter().zip(apply(node.op, &inputs, weights)) {
                values[value.0] = result;
            }
            for value in node.inputs.iter().filter(|value| last_use[value.0] == index) {
                values[value.0] = Tensor::new();
            }
        }
        self.outputs.iter().map(|output| values[output.0].shallow_clone()).collect()
    }
}

pub(super) fn apply(op: Op, inputs: &[&Tensor], weights: &Weights) -> Vec<Tensor> {
    let Weights { parameters, statistics, rows, .. } = weights;
    if let Op::Parameters { .. } = op {
        let unpadded = |slot: usize| parameters[slot].narrow(0, 0, rows[slot]).reshape([-1]);
        return vec![Tensor::cat(&op.parameters().into_iter().map(unpadded).collect::<Vec<_>>(), 0)];
    }
    let x = inputs[0];
    vec![match op {
        Op::Conv { kernel, bias, stride, depthwise } => {
            let padding = parameters[kernel].size()[2] / 2;
            let groups = if depthwise { x.size()[1] } else { 1 };
            let bias = bias.map(|bias| &parameters[bias]);
            x.conv2d(&parameters[kernel], bias, [stride; 2], [padding; 2], [1; 2], groups)
        }
        Op::Norm(norm @ NormSlots { scale, shift, mean, variance }) => x.batch_norm(
            Some(&parameters[scale]),
            Some(&parameters[shift]),
            Some(&statistics[mean]),
            Some(&statistics[variance]),
            weights.learns(norm),
            NORM_MOMENTUM,
            NORM_EPSILON,
            true,
        ),
        Op::Silu => x.silu(),
        Op::Relu => x.relu(),
        Op::Gate => x * inputs[1].sigmoid(),
        Op::MeanPool => x.mean_dim(&[2i64, 3][..], true, None),
        Op::Add => x + inputs[1],
        Op::Concat => Tensor::cat(inputs, 1),
        Op::Split => return x.chunk(2, 1),
        Op::MaxPool { side, stride } => x.max_pool2d([side; 2], [stride; 2], [side / 2; 2], [1; 2], false),
        Op::Upsample { factor } => x.upsample_nearest2d([2, 3].map(|axis| factor * x.size()[axis]), None, None),
        Op::Sharpen { gain } => x.lerp(&x.max_pool2d([3; 2], [1; 2], [1; 2], [1; 2], false), -gain),
        Op::Detach => x.detach(),
        Op::Parameters { .. } => unreachable!("it has no input"),
        Op::Attention { heads } => return attention(x, heads),
        Op::Flatten { channels } => {
            let rows: Vec<_> = inputs.iter().map(|map| map.permute([0, 2, 3, 1]).flatten(1, 2)).collect();
            // Dropping the padding last leaves the gradients channels-last. The outputs are fp32 because bf16 is too
            // coarse for coordinates: near 600, its values are 4 apart.
            Tensor::cat(&rows, 1).narrow(2, 0, channels).to_kind(Kind::Float).contiguous()
        }
    }]
}

/// Within each head's channels, a quarter are queries, a quarter keys and half values.
fn attention(stacked: &Tensor, heads: i64) -> Vec<Tensor> {
    let size = stacked.size();
    let (batch, height, width, key_width) = (size[0], size[2], size[3], size[1] / heads / 4);
    // (batch, heads, cells, channels of a head)
    let per_head = stacked.permute([0, 2, 3, 1]).reshape([batch, height * width, heads, -1]).transpose(1, 2);
    let parts = per_head.split_with_sizes([key_width, key_width, 2 * key_width], 3);
    // The logits overflow half precision.
    let queries = parts[0].to_kind(Kind::Float) / (key_width as f64).sqrt();
    let attention_weights = queries.matmul(&parts[1].to_kind(Kind::Float).transpose(2, 3)).softmax(-1, Kind::Float);
    let as_map = |rows: &Tensor| rows.transpose(1, 2).reshape([batch, height, width, -1]).permute([0, 3, 1, 2]);
    vec![as_map(&attention_weights.to_kind(stacked.kind()).matmul(&parts[2])), as_map(&parts[2])]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Builder;
    use crate::testing::{assert_close, uniform};

    #[test]
    fn flattening_lists_the_cells_row_by_row() {
        let (mut net, image) = Builder::new(None);
        let output = net.flatten(&[image]);
        let (network, nothing) = (net.finish(vec![output]), Tensor::zeros([0], tch::kind::FLOAT_CPU));
        let weights = Weights::new(&network, &nothing, &nothing, Kind::Float, Phase::Inference);
        let map = uniform(0, &[1, 2, 3, 4], 0.0..1.0);
        let flat = apply(Op::Flatten { channels: 2 }, &[&map], &weights).remove(0);
        assert_eq!(flat.double_value(&[0, 4 + 2, 1]) as f32, map.double_value(&[0, 1, 1, 2]) as f32);
    }

    #[test]
    fn attention_matches_the_formula_head_by_head() {
        let stacked = uniform(2, &[1, 256, 3, 2], -2.0..2.0).to_kind(Kind::Float);
        let found = attention(&stacked, 2);
        for head in 0..2 {
            let rows = |start, count| stacked.get(0).flatten(1, 2).narrow(0, 128 * head + start, count);
            let (queries, keys, values) = (rows(0, 32), rows(32, 32), rows(64, 64));
            let attention_weights = (queries.tr().matmul(&keys) / 32f64.sqrt()).softmax(1, Kind::Float);
            let of_head = |map: &Tensor| map.get(0).flatten(1, 2).narrow(0, 64 * head, 64);
            assert_close(&of_head(&found[0]), &values.matmul(&attention_weights.tr()), 1e-5);
            assert_eq!(of_head(&found[1]), values);
        }
    }
}
