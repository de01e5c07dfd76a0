//! Running a network with fewer passes over memory.
//!
//! A norm, its SiLU and its residual sum are one kernel, which writes straight into the concatenation that will
//! hold its result. On the way back that kernel reads its gradient in pieces, wherever they lie, so splits,
//! concatenations and sums copy nothing in either direction. Every other operation is libtorch's.

mod backward;
mod forward;

pub use forward::Kept;

use super::forward::{NORM_EPSILON, Weights};
use super::{Network, Node, NormSlots, Op, Value};
use plumbline_accel::kernels::{Grid, Norm};

pub struct Plan {
    steps: Vec<Step>,
    /// For each value: the concatenation into which it is written, and its first channel there.
    homes: Vec<Option<(Value, i64)>>,
    /// For each value: the last step that reads it.
    last_use: Vec<usize>,
    grid: Grid,
}

enum Step {
    Norm(FusedNorm),
    Node(Node),
}

struct FusedNorm {
    input: Value,
    slots: NormSlots,
    silu: bool,
    residual: Option<Value>,
    output: Value,
    /// Where the result, or its second half, is needed dense but would not be: that value, which then gets a copy.
    copied: Option<Value>,
}

impl Step {
    fn output(&self) -> Value {
        match self {
            Self::Norm(norm) => norm.output,
            Self::Node(node) => node.outputs[0],
        }
    }

    fn inputs(&self) -> Vec<Value> {
        match self {
            Self::Norm(norm) => [norm.input].into_iter().chain(norm.residual).collect(),
            Self::Node(node) => node.inputs.clone(),
        }
    }
}

impl FusedNorm {
    fn kernel<'a>(&self, weights: &'a Weights, grid: Grid) -> Norm<'a> {
        let [scale, shift] = [self.slots.scale, self.slots.shift].map(|slot| &weights.parameters[slot]);
        Norm { scale, shift, epsilon: NORM_EPSILON, silu: self.silu, grid }
    }
}

impl Plan {
    pub fn new(network: &Network, grid: Grid) -> Self {
        let mut readers = vec![Vec::new(); network.shapes.len()];
        for node in &network.nodes {
            node.inputs.iter().for_each(|value| readers[value.0].push(node));
        }
        let mut steps = fuse_norms(network, &readers);
        let mut homes = vec![None; network.shapes.len()];
        for step in &mut steps {
            let Step::Norm(norm) = step else { continue };
            let parts = match readers[norm.output.0][..] {
                [Node { op: Op::Split, outputs, .. }] => outputs.clone(),
                _ => vec![norm.output],
            };
            let home = readers[parts[0].0].iter().find_map(|reader| place_in(network, reader, &parts));
            if let Some((joined, mut channel)) = home {
                homes[norm.output.0] = home;
                for part in &parts {
                    homes[part.0] = Some((joined, channel));
                    channel += network.shapes[part.0].channels;
                }
            }
            let last = parts[parts.len() - 1];
            let wanted_dense = readers[last.0].iter().any(|reader| !matches!(reader.op, Op::Concat | Op::Add));
            norm.copied = (wanted_dense && (home.is_some() || parts.len() > 1)).then_some(last);
        }
        let mut last_use = vec![usize::MAX; network.shapes.len()];
        for (index, step) in steps.iter().enumerate() {
            step.inputs().iter().for_each(|value| last_use[value.0] = index);
        }
        Self { steps, homes, last_use, grid }
    }
}

/// Folds into each norm the SiLU and then the sum that directly follow it, if they are its only readers.
fn fuse_norms(network: &Network, readers: &[Vec<&Node>]) -> Vec<Step> {
    let (mut steps, mut nodes) = (Vec::new(), network.nodes.iter().peekable());
    while let Some(node) = nodes.next() {
        let Op::Norm(slots) = node.op else {
            steps.push(Step::Node(node.clone()));
            continue;
        };
        let only_reads = |next: &Node, value: Value| readers[value.0].len() == 1 && next.inputs.contains(&value);
        let silu = nodes.next_if(|next| matches!(next.op, Op::Silu) && only_reads(next, node.outputs[0]));
        let activated = silu.unwrap_or(node).outputs[0];
        let sum = nodes.next_if(|next| matches!(next.op, Op::Add) && only_reads(next, activated));
        steps.push(Step::Norm(FusedNorm {
            input: node.inputs[0],
            slots,
            silu: silu.is_some(),
            residual: sum.and_then(|sum| sum.inputs.iter().copied().find(|&addend| addend != activated)),
            output: sum.map_or(activated, |sum| sum.outputs[0]),
            copied: None,
        }));
    }
    steps
}

/// If `node` concatenates `parts` side by side: its result, and the channel at which they start.
fn place_in(network: &Network, node: &Node, parts: &[Value]) -> Option<(Value, i64)> {
    let first =
        node.inputs.windows(parts.len()).position(|run| run == parts).filter(|_| matches!(node.op, Op::Concat))?;
    Some((node.outputs[0], node.inputs[..first].iter().map(|value| network.shapes[value.0].channels).sum()))
}
