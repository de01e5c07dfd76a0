//! The network: one description as a list of operations, which is run, counted and stored.
//!
//! It follows the YOLO26 paper (arXiv 2606.03748) in its blocks and its sizes, but the paper gives no
//! inner widths, so it matches nobody's released weights layer for layer.

mod blocks;
mod builder;
mod cost;
mod detector;
mod engine;
mod forward;
mod fused;
mod heads;
mod layout;
mod to_onnx;

pub use detector::{STRIDES, Scale, anchors};
pub use engine::{Engine, Pass};
pub use forward::Phase;
pub use heads::{Branch, FLOW_COUPLINGS, FLOW_WIDTHS, Heads, MASK_STRIDE, PROTOTYPES, Stem};
pub use layout::{Layout, Role, Slot, stored_channels};

/// A feature map, or an output: an index into [`Network::shapes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Value(usize);

/// A feature map's shape, whatever the input's size.
#[derive(Clone, Copy, Debug)]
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
    Add,
    Concat,
    /// Two outputs: the first and the second half of the channels.
    Split,
    /// 5 × 5, at stride 1.
    MaxPool,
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
    /// From a map for each level to (batch, anchors, channels), in fp32.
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

/// One of the network's results.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    /// `None` if both branches share it.
    pub branch: Option<Branch>,
    pub stem: Stem,
    value: Value,
}

/// A detector's structure, without weights.
#[derive(Clone, Debug)]
pub struct Network {
    /// In the order in which they run. The image is value 0.
    nodes: Vec<Node>,
    shapes: Vec<MapShape>,
    pub outputs: Vec<Output>,
    /// What the optimizer trains.
    pub parameters: Layout,
    /// The norms' running means and variances.
    pub statistics: Layout,
    /// Values and parameters are numbered in running order, and those before these are frozen. The image always is.
    first_trained_value: usize,
    pub first_trained_parameter: usize,
    /// Whether even the norms that are trained keep their statistics.
    pub frozen_norms: bool,
}

impl Network {
    /// The same weights' layout, with only the work that one branch needs to predict.
    pub fn only(&self, branch: Branch) -> Self {
        let needed = |output: &&Output| output.branch == Some(branch) || output.stem == Stem::Prototypes;
        let outputs: Vec<_> = self.outputs.iter().filter(needed).copied().collect();
        let nodes = self.nodes_behind(&outputs).into_iter().cloned().collect();
        Self { nodes, outputs, ..self.clone() }
    }

    /// The layers at which freezing may end, in running order.
    pub fn layers(&self) -> Vec<&str> {
        let mut layers: Vec<_> = self.parameters.slots.iter().filter_map(Slot::layer).collect();
        layers.dedup();
        layers
    }

    /// Freezes `last`, a layer or all of `backbone` or `neck`, and all that runs before it. `None` if there is none.
    pub fn frozen_through(self, last: &str) -> Option<Self> {
        let named =
            |slot: &Slot| slot.layer().is_some_and(|layer| layer == last || layer.split('.').next() == Some(last));
        let first_trained_parameter = self.parameters.slots.iter().rposition(named)? + 1;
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

    /// For each parameter, whether it is trained and `output` depends on it.
    pub fn parameters_behind(&self, output: Output) -> Vec<bool> {
        let mut used = vec![false; self.parameters.slots.len()];
        for node in self.nodes_behind(&[output]) {
            node.op.parameters().into_iter().for_each(|parameter| used[parameter] = true);
        }
        used[..self.first_trained_parameter].fill(false);
        used
    }

    fn nodes_behind(&self, outputs: &[Output]) -> Vec<&Node> {
        let mut needed = vec![false; self.shapes.len()];
        outputs.iter().for_each(|output| needed[output.value.0] = true);
        let mut nodes = Vec::new();
        for node in self.nodes.iter().rev() {
            if node.outputs.iter().any(|value| needed[value.0]) {
                node.inputs.iter().for_each(|value| needed[value.0] = true);
                nodes.push(node);
            }
        }
        nodes.reverse();
        nodes
    }
}
