//! The primitives from which blocks are written.

use super::layout::{Initial, stored_channels};
use super::{Layout, MapShape, Network, Node, NormSlots, Op, Role, Slot, Value};

/// A convolution's shape. The padding keeps the map's size at stride 1.
#[derive(Clone, Copy)]
pub struct Conv {
    channels: i64,
    side: i64,
    stride: i64,
    groups: i64,
}

impl Conv {
    pub fn square(channels: i64, side: i64, stride: i64) -> Self {
        Self { channels, side, stride, groups: 1 }
    }

    pub fn pointwise(channels: i64) -> Self {
        Self::square(channels, 1, 1)
    }

    pub fn spatial(channels: i64) -> Self {
        Self::square(channels, 3, 1)
    }

    pub fn down(channels: i64) -> Self {
        Self::square(channels, 3, 2)
    }

    pub fn depthwise(channels: i64) -> Self {
        Self::spatial(channels).per_channel()
    }

    /// The depthwise form, in which each channel has a kernel of its own.
    pub fn per_channel(self) -> Self {
        Self { groups: self.channels, ..self }
    }
}

/// What the tensors of a convolution and of a norm are called.
struct Names {
    kernel: &'static str,
    /// The scale, the shift, the running mean and the running variance.
    norm: [&'static str; 4],
}

const OWN_NAMES: Names = Names { kernel: "kernel", norm: ["scale", "shift", "mean", "variance"] };
const TORCH_NAMES: Names = Names { kernel: "weight", norm: ["weight", "bias", "running_mean", "running_var"] };

/// A network under construction. Tensors are named by the nesting of its scopes.
pub struct Builder {
    nodes: Vec<Node>,
    shapes: Vec<MapShape>,
    parameters: Vec<Slot>,
    statistics: Vec<Slot>,
    scope: Vec<String>,
    input_norm: Option<[[f32; 3]; 2]>,
}

impl Builder {
    /// An empty network, and its RGB input. `input_norm` is a mean and a standard deviation to normalise the input by.
    pub fn new(input_norm: Option<[[f32; 3]; 2]>) -> (Self, Value) {
        let shapes = vec![MapShape { channels: 3, stride: 1 }];
        (Self { nodes: vec![], shapes, parameters: vec![], statistics: vec![], scope: vec![], input_norm }, Value(0))
    }

    pub fn finish(self, outputs: Vec<Value>) -> Network {
        let (parameters, statistics) = (Layout::new(self.parameters), Layout::new(self.statistics));
        Network {
            nodes: self.nodes,
            shapes: self.shapes,
            outputs,
            parameters,
            statistics,
            first_trained_value: 1,
            first_trained_parameter: 0,
            frozen_norms: false,
            input_norm: self.input_norm,
        }
    }

    pub fn scoped<T>(&mut self, name: impl ToString, build: impl FnOnce(&mut Self) -> T) -> T {
        self.scope.push(name.to_string());
        let built = build(self);
        self.scope.pop();
        built
    }

    pub fn channels(&self, x: Value) -> i64 {
        self.shapes[x.0].channels
    }

    pub fn have_same_shape(&self, a: Value, b: Value) -> bool {
        self.shapes[a.0] == self.shapes[b.0]
    }

    /// A convolution and a batch norm.
    pub fn conv_norm(&mut self, name: &str, x: Value, conv: Conv) -> Value {
        self.scoped(name, |net| {
            let x = net.conv(x, conv, None, &OWN_NAMES);
            net.norm(x, &OWN_NAMES)
        })
    }

    /// A convolution, a batch norm and SiLU.
    pub fn conv_act(&mut self, name: &str, x: Value, conv: Conv) -> Value {
        let x = self.conv_norm(name, x, conv);
        self.silu(x)
    }

    /// A convolution and a batch norm with these two names, whose tensors are named as PyTorch names them.
    pub fn torch_conv_norm(&mut self, [conv_name, norm_name]: [&str; 2], x: Value, conv: Conv) -> Value {
        let x = self.scoped(conv_name, |net| net.conv(x, conv, None, &TORCH_NAMES));
        self.scoped(norm_name, |net| net.norm(x, &TORCH_NAMES))
    }

    /// A 1 × 1 convolution with a bias, whose tensors are named as PyTorch names them.
    pub fn torch_projection(&mut self, name: &str, x: Value, channels: i64) -> Value {
        self.scoped(name, |net| net.conv(x, Conv::pointwise(channels), Some(Initial::Constant(0.0)), &TORCH_NAMES))
    }

    pub fn silu(&mut self, x: Value) -> Value {
        self.same_shape(Op::Silu, &[x])
    }

    pub fn relu(&mut self, x: Value) -> Value {
        self.same_shape(Op::Relu, &[x])
    }

    /// A bare 1 × 1 convolution whose bias starts at `bias`, or like its kernel.
    pub fn projection(&mut self, name: &str, x: Value, channels: i64, bias: Option<f32>) -> Value {
        let bias = bias.map_or(within_fan_in(self.channels(x)), Initial::Constant);
        self.scoped(name, |net| net.conv(x, Conv::pointwise(channels), Some(bias), &OWN_NAMES))
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.same_shape(Op::Add, &[a, b])
    }

    pub fn max_pool(&mut self, x: Value, side: i64, stride: i64) -> Value {
        let shape = self.shapes[x.0];
        let [pooled] =
            self.node(Op::MaxPool { side, stride }, &[x], MapShape { stride: shape.stride * stride, ..shape });
        pooled
    }

    /// See [`Op::Sharpen`].
    pub fn sharpen(&mut self, x: Value, gain: f64) -> Value {
        self.same_shape(Op::Sharpen { gain }, &[x])
    }

    /// Each channel's mean, as a map of one cell.
    pub fn mean_pool(&mut self, x: Value) -> Value {
        // That cell covers any input, and is too cheap to be counted.
        let [means] = self.node(Op::MeanPool, &[x], MapShape { stride: i64::MAX, ..self.shapes[x.0] });
        means
    }

    /// `x` times the sigmoid of `logits`, which is a map of one cell.
    pub fn gate(&mut self, x: Value, logits: Value) -> Value {
        self.same_shape(Op::Gate, &[x, logits])
    }

    pub fn flatten(&mut self, levels: &[Value]) -> Value {
        self.same_shape(Op::Flatten { channels: self.channels(levels[0]) }, levels)
    }

    pub fn concat(&mut self, parts: &[Value]) -> Value {
        let channels = parts.iter().map(|&part| self.channels(part)).sum();
        let [joined] = self.node(Op::Concat, parts, MapShape { channels, ..self.shapes[parts[0].0] });
        joined
    }

    pub fn upsample(&mut self, x: Value, factor: i64) -> Value {
        let shape = self.shapes[x.0];
        let [larger] = self.node(Op::Upsample { factor }, &[x], MapShape { stride: shape.stride / factor, ..shape });
        larger
    }

    pub fn detach(&mut self, x: Value) -> Value {
        self.same_shape(Op::Detach, &[x])
    }

    /// The weights that `declare` adds, end to end, for the loss to compute with.
    pub fn loss_weights(&mut self, declare: impl FnOnce(&mut Self)) -> Value {
        let first = self.parameters.len();
        declare(self);
        self.parameters[first..].iter_mut().for_each(|slot| slot.in_loss = true);
        let op = Op::Parameters { first, count: self.parameters.len() - first };
        let [weights] = self.node(op, &[], MapShape { channels: 0, stride: 1 });
        weights
    }

    /// The weights of a linear layer: its matrix, and then its bias.
    pub fn linear_weights(&mut self, inputs: i64, outputs: i64) {
        let initial = within_fan_in(inputs);
        self.parameters.push(self.slot("kernel", &[outputs, inputs, 1, 1], Role::Kernel, initial));
        self.parameters.push(self.slot("bias", &[outputs], Role::Bias, initial));
    }

    /// One weight, which starts as 1.
    pub fn gain_weight(&mut self) {
        self.parameters.push(self.slot("gain", &[1], Role::Norm, Initial::Constant(1.0)));
    }

    pub fn split(&mut self, x: Value) -> [Value; 2] {
        self.halves(Op::Split, x)
    }

    /// The attended map, and the values as a map.
    pub fn attend(&mut self, stacked: Value, heads: i64) -> [Value; 2] {
        self.halves(Op::Attention { heads }, stacked)
    }

    fn conv(&mut self, x: Value, conv: Conv, bias: Option<Initial>, names: &Names) -> Value {
        let Conv { channels, side, stride, groups } = conv;
        let inner = self.channels(x) / groups;
        let kernel = self.parameters.len();
        let initial = within_fan_in(inner * side * side);
        let mut slot = self.slot(names.kernel, &[channels, inner, side, side], Role::Kernel, initial);
        // The image is stored as it is.
        if groups == 1 && x != Value(0) {
            slot.stored_shape[1] = stored_channels(inner);
        }
        self.parameters.push(slot);
        self.parameters.extend(bias.map(|initial| self.slot("bias", &[channels], Role::Bias, initial)));
        let op = Op::Conv { kernel, bias: bias.map(|_| kernel + 1), stride, depthwise: groups > 1 };
        let [result] = self.node(op, &[x], MapShape { channels, stride: self.shapes[x.0].stride * stride });
        result
    }

    fn norm(&mut self, x: Value, names: &Names) -> Value {
        let slot = |which: usize, value| {
            self.slot(names.norm[which], &[self.channels(x)], Role::Norm, Initial::Constant(value))
        };
        let (parameters, statistics) = ([slot(0, 1.0), slot(1, 0.0)], [slot(2, 0.0), slot(3, 1.0)]);
        let (scale, mean) = (self.parameters.len(), self.statistics.len());
        self.parameters.extend(parameters);
        self.statistics.extend(statistics);
        self.same_shape(Op::Norm(NormSlots { scale, shift: scale + 1, mean, variance: mean + 1 }), &[x])
    }

    fn slot(&self, name: &str, shape: &[i64], role: Role, initial: Initial) -> Slot {
        let (name, stored_shape) =
            (format!("{}.{name}", self.scope.join(".")), [&[stored_channels(shape[0])], &shape[1..]].concat());
        Slot { name, shape: shape.to_vec(), stored_shape, role, offset: 0, initial, in_loss: false }
    }

    fn halves(&mut self, op: Op, x: Value) -> [Value; 2] {
        self.node(op, &[x], MapShape { channels: self.channels(x) / 2, ..self.shapes[x.0] })
    }

    fn same_shape(&mut self, op: Op, inputs: &[Value]) -> Value {
        let [result] = self.node(op, inputs, self.shapes[inputs[0].0]);
        result
    }

    fn node<const N: usize>(&mut self, op: Op, inputs: &[Value], shape: MapShape) -> [Value; N] {
        let outputs = std::array::from_fn(|index| Value(self.shapes.len() + index));
        self.shapes.extend([shape; N]);
        self.nodes.push(Node { op, inputs: inputs.to_vec(), outputs: outputs.to_vec() });
        outputs
    }
}

fn within_fan_in(fan_in: i64) -> Initial {
    Initial::Uniform(1.0 / (fan_in as f32).sqrt())
}
