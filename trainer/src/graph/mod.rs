//! A network as a list of operations, and the interpreters of that list: [`Engine`] runs it plainly or fused, `cost`
//! counts it, and `to_onnx` exports it. This module knows nothing of detectors, and is unrelated to CUDA graphs.

mod builder;
mod cost;
mod engine;
mod forward;
mod fused;
mod layout;
pub mod onnx;
mod to_onnx;

pub use builder::{Builder, Conv};
pub use engine::{Engine, Pass};
pub use forward::{NORM_MOMENTUM, Phase};
pub use layout::{Layout, Role, Slot, stored_channels};

/// A feature map, or an output: an index into [`Network::shapes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value(usize);

/// A feature map's shape, whatever the input's size.
#[derive(Clone, Copy, Debug, PartialEq)]
struct MapShape {
    channels: i64,
    /// Input pixels per cell.
    stride: i64,
}

/// `scale` and `shift` are indices into [`Network::parameters`], and the others into [`Network::statistics`].
#[derive(Clone, Copy, Debug)]
struct NormSlots {
    scale: usize,
    shift: usize,
    mean: usize,
    variance: usize,
}

#[derive(Clone, Copy, Debug)]
enum Op {
    /// Indices refer to [`Network::parameters`].
    Conv {
        kernel: usize,
        bias: Option<usize>,
        stride: i64,
        depthwise: bool,
    },
    Norm(NormSlots),
    Silu,
    Relu,
    Add,
    Concat,
    /// Two outputs: the first and the second half of the channels.
    Split,
    /// Padded with half its side, rounded down.
    MaxPool {
        side: i64,
        stride: i64,
    },
    /// Lowers each value by `gain` times its distance from the greatest of the 3 × 3 around it. Local maxima stay.
    Sharpen {
        gain: f64,
    },
    /// Each channel's mean, as a map of one cell.
    MeanPool,
    /// The first input, times the sigmoid of the second, which has one cell.
    Gate,
    /// Nearest neighbour.
    Upsample {
        factor: i64,
    },
    /// The same map, through which no gradient returns.
    Detach,
    /// No input: these parameters end to end, in fp32. That is how a loss with weights of its own gets them.
    Parameters {
        first: usize,
        count: usize,
    },
    /// From each head's queries, keys and values, stacked as channels, to the attended map and the values' map.
    Attention {
        heads: i64,
    },
    /// From a map for each level to (batch, cells of all levels, channels), in fp32.
    Flatten {
        channels: i64,
    },
}

impl Op {
    fn parameters(self) -> Vec<usize> {
        match self {
            Self::Conv { kernel, bias, .. } => [kernel].into_iter().chain(bias).collect(),
            Self::Norm(NormSlots { scale, shift, .. }) => vec![scale, shift],
            Self::Parameters { first, count } => (first..first + count).collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
struct Node {
    op: Op,
    inputs: Vec<Value>,
    outputs: Vec<Value>,
}

/// A network's structure, without weights.
#[derive(Clone, Debug)]
pub struct Network {
    /// In the order in which they run. The image is value 0.
    nodes: Vec<Node>,
    shapes: Vec<MapShape>,
    pub outputs: Vec<Value>,
    /// What the optimizer trains.
    pub parameters: Layout,
    /// The norms' running means and variances.
    pub statistics: Layout,
    /// Values and parameters are numbered in running order. Those before these two indices are frozen, as the image is.
    first_trained_value: usize,
    pub first_trained_parameter: usize,
    /// Whether even the norms that are trained keep their statistics.
    pub frozen_norms: bool,
    /// The mean and the standard deviation by which the input's channels are normalised, on a scale of 0 to 1.
    input_norm: Option<[[f32; 3]; 2]>,
}

impl Network {
    /// The same weights' layout, with only the operations that these of its outputs need.
    pub fn with_outputs(&self, outputs: Vec<Value>) -> Self {
        let nodes = self.nodes_behind(&outputs, |_| true).into_iter().cloned().collect();
        Self { nodes, outputs, ..self.clone() }
    }

    /// Freezes the parameters before this index, and the operations that use them. `None` if nothing would be trained.
    pub fn frozen_before(self, first_trained_parameter: usize) -> Option<Self> {
        let first = self.nodes.iter().find(|node| node.op.parameters().contains(&first_trained_parameter))?;
        Some(Self { first_trained_value: first.outputs[0].0, first_trained_parameter, ..self })
    }

    /// Where the statistics that training changes begin in their buffer.
    pub fn first_trained_statistic(&self) -> usize {
        let trained = |node: &Node| match node.op {
            Op::Norm(norm) if norm.scale >= self.first_trained_parameter && !self.frozen_norms => Some(norm.mean),
            _ => None,
        };
        self.nodes.iter().find_map(trained).map_or(self.statistics.len, |mean| self.statistics.slots[mean].offset)
    }

    fn is_trained(&self, value: Value) -> bool {
        value.0 >= self.first_trained_value
    }

    /// For each parameter, whether it is trained and gets a gradient from `output`.
    pub fn parameters_behind(&self, output: Value) -> Vec<bool> {
        let mut used = vec![false; self.parameters.slots.len()];
        for node in self.nodes_behind(&[output], |op| !matches!(op, Op::Detach)) {
            node.op.parameters().into_iter().for_each(|parameter| used[parameter] = true);
        }
        used[..self.first_trained_parameter].fill(false);
        used
    }

    /// The search does not go past an operation for which `passes` is false.
    fn nodes_behind(&self, outputs: &[Value], passes: impl Fn(Op) -> bool) -> Vec<&Node> {
        let mut needed = vec![false; self.shapes.len()];
        outputs.iter().for_each(|output| needed[output.0] = true);
        let mut nodes = Vec::new();
        for node in self.nodes.iter().rev() {
            if passes(node.op) && node.outputs.iter().any(|value| needed[value.0]) {
                node.inputs.iter().for_each(|value| needed[value.0] = true);
                nodes.push(node);
            }
        }
        nodes.reverse();
        nodes
    }
}
