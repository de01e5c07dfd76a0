//! The same list of operations as an ONNX graph, with each norm folded into its convolution.

use super::forward::NORM_EPSILON;
use super::{Network, Node, Op, Value};
use crate::config::InputSize;
use crate::graph::onnx::{FLOAT, FLOAT16, Wire, integer, integers, text};

impl Network {
    /// From images (batch, 3, height, width) to each of [`Network::outputs`]. `buffers` are the parameters and statistics.
    /// With `fp16`, the weights and the maps are fp16. The images and the outputs are always fp32.
    pub fn to_onnx<'a>(&self, images: Wire<'a>, size: InputSize, fp16: bool, buffers: [&[f32]; 2]) -> Vec<Wire<'a>> {
        let (graph, mut wires) = (images.graph, vec![images; self.shapes.len()]);
        if let Some([mean, deviation]) = self.input_norm {
            wires[0] = images
                .binary("Sub", graph.floats(&[3, 1, 1], &mean))
                .binary("Div", graph.floats(&[3, 1, 1], &deviation));
        }
        let [narrowed, widened] =
            [FLOAT16, FLOAT].map(|element| move |x: Wire<'a>| if fp16 { x.cast(element) } else { x });
        wires[0] = narrowed(wires[0]);
        let map_shape = |value: Value| {
            let shape = self.shapes[value.0];
            [0, shape.channels, size.height as i64 / shape.stride, size.width as i64 / shape.stride]
        };
        for (index, node) in self.nodes.iter().enumerate() {
            let inputs: Vec<_> = node.inputs.iter().map(|value| wires[value.0]).collect();
            let (x, shape) = (inputs[0], map_shape(node.outputs[0]));
            let results = match node.op {
                Op::Conv { .. } => vec![self.folded_conv(x, node.op, self.nodes.get(index + 1), fp16, buffers)],
                Op::Norm(_) | Op::Detach => vec![x],
                Op::Silu => vec![x.binary("Mul", x.unary("Sigmoid"))],
                Op::Add => vec![x.binary("Add", inputs[1])],
                Op::Concat => vec![Wire::concat(&inputs, 1)],
                Op::Split => x.split(1, [shape[1]; 2]).into(),
                Op::MaxPool { side, stride } => {
                    let window =
                        [("kernel_shape", &[side; 2][..]), ("pads", &[side / 2; 4]), ("strides", &[stride; 2])];
                    vec![x.apply("MaxPool", &[], &window.map(|(name, values)| integers(name, values)))]
                }
                Op::Sharpen { gain } => {
                    let greatest =
                        x.apply("MaxPool", &[], &[integers("kernel_shape", &[3; 2]), integers("pads", &[1; 4])]);
                    let gain = if fp16 { graph.halves(&[], &[gain as f32]) } else { graph.scalar(gain as f32) };
                    vec![x.binary("Sub", greatest.binary("Sub", x).binary("Mul", gain))]
                }
                Op::MeanPool => vec![x.unary("GlobalAveragePool")],
                Op::Gate => vec![x.binary("Mul", inputs[1].unary("Sigmoid"))],
                Op::Relu => vec![x.unary("Relu")],
                Op::Upsample { factor } => {
                    let (no_region, scales) =
                        (graph.floats(&[0], &[]), graph.floats(&[4], &[1.0, 1.0, factor as f32, factor as f32]));
                    let rule = [
                        ("mode", "nearest"),
                        ("coordinate_transformation_mode", "asymmetric"),
                        ("nearest_mode", "floor"),
                    ];
                    vec![x.apply("Resize", &[no_region, scales], &rule.map(|(name, value)| text(name, value)))]
                }
                Op::Attention { heads } => {
                    let key_width = shape[1] / heads / 2;
                    let [queries, keys, values] =
                        x.reshape(&[0, heads, 4 * key_width, -1]).split(2, [key_width, key_width, 2 * key_width]);
                    // The logits overflow half precision.
                    let [queries, keys] = [queries, keys].map(widened);
                    let logits =
                        queries.permute(&[0, 1, 3, 2]).times(1.0 / (key_width as f32).sqrt()).binary("MatMul", keys);
                    let shares = narrowed(logits.apply("Softmax", &[], &[integer("axis", 3)]));
                    vec![values.binary("MatMul", shares.permute(&[0, 1, 3, 2])).reshape(&shape), values.reshape(&shape)]
                }
                Op::Flatten { channels } => {
                    let levels: Vec<_> = inputs.iter().map(|map| map.reshape(&[0, channels, -1])).collect();
                    vec![widened(Wire::concat(&levels, 2).permute(&[0, 2, 1]))]
                }
                Op::Parameters { .. } => unreachable!("no loss is exported"),
            };
            node.outputs.iter().zip(results).for_each(|(value, result)| wires[value.0] = result);
        }
        self.outputs.iter().map(|output| wires[output.0]).collect()
    }

    /// A norm always follows its convolution directly, and is its only reader.
    fn folded_conv<'a>(
        &self,
        x: Wire<'a>,
        op: Op,
        next: Option<&Node>,
        fp16: bool,
        [parameters, statistics]: [&[f32]; 2],
    ) -> Wire<'a> {
        let Op::Conv { kernel, bias, stride, depthwise } = op else { unreachable!("only called on convolutions") };
        let (shape, parameter) =
            (&self.parameters.slots[kernel].shape, |slot: usize| self.parameters.slots[slot].values(parameters));
        let (mut weights, mut offsets) = (parameter(kernel), bias.map_or(vec![0.0; shape[0] as usize], parameter));
        if let Some(&Node { op: Op::Norm(norm), .. }) = next {
            let [scale, shift] = [norm.scale, norm.shift].map(parameter);
            let [mean, variance] =
                [norm.mean, norm.variance].map(|slot| self.statistics.slots[slot].values(statistics));
            let row_length = weights.len() / offsets.len();
            for (channel, row) in weights.chunks_mut(row_length).enumerate() {
                let factor = scale[channel] / (variance[channel] + NORM_EPSILON as f32).sqrt();
                row.iter_mut().for_each(|weight| *weight *= factor);
                offsets[channel] = shift[channel] + (offsets[channel] - mean[channel]) * factor;
            }
        }
        let attributes = [
            integers("kernel_shape", &shape[2..]),
            integers("pads", &[shape[2] / 2; 4]),
            integers("strides", &[stride; 2]),
            integer("group", if depthwise { shape[0] } else { 1 }),
        ];
        let constant = |shape, values| if fp16 { x.graph.halves(shape, values) } else { x.graph.floats(shape, values) };
        x.apply("Conv", &[constant(shape, &weights), constant(&shape[..1], &offsets)], &attributes)
    }
}
