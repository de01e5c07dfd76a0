//! Running a network with fewer passes over memory.
//!
//! A norm, its activation and its residual sum are one kernel, which writes straight into the concatenation that will
//! hold its result. In the backward pass that kernel reads its gradient in pieces, wherever they lie. So splits,
//! concatenations and sums copy nothing in either direction. In fp32 on the CPU, convolutions and upsampling are our
//! own kernels too. Every other operation is libtorch's.

mod backward;
mod cpu;
mod folded;
mod forward;

pub use folded::Folded;
pub use forward::Kept;

use super::forward::{NORM_EPSILON, Weights};
use super::{Network, Node, NormSlots, Op, Value};
use plumbline_accel::kernels::{Activation, Grid, Norm};

pub struct Plan {
    steps: Vec<Step>,
    /// For each value that is written straight into a concatenation, its place there.
    places: Vec<Option<Place>>,
    /// For each value, the last step that reads it.
    last_use: Vec<usize>,
    backend: Backend,
}

/// Which kernels run a plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// The norm kernels that GPUs and CPUs share, and libtorch's convolutions.
    Shared(Grid),
    /// The CPU's own kernels, which exist only in fp32.
    Cpu,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    concat: Value,
    /// The part's first channel.
    channel: i64,
}

enum Step {
    Norm(FusedNorm),
    Node(Node),
}

struct FusedNorm {
    input: Value,
    slots: NormSlots,
    activation: Activation,
    residual: Option<Value>,
    output: Value,
    /// The value that also gets a dense copy, because libtorch's operators read it and it lies inside a wider map.
    /// It is the result, or the result's second half.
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
        Norm { scale, shift, epsilon: NORM_EPSILON, activation: self.activation, grid }
    }
}

impl Plan {
    pub fn new(network: &Network, backend: Backend) -> Self {
        let mut readers = vec![Vec::new(); network.shapes.len()];
        for node in &network.nodes {
            node.inputs.iter().for_each(|value| readers[value.0].push(node));
        }
        let mut steps = fuse_norms(network, &readers);
        let mut places = vec![None; network.shapes.len()];
        for step in &mut steps {
            let writes_in_place = match step {
                Step::Norm(_) => true,
                Step::Node(node) => backend == Backend::Cpu && matches!(node.op, Op::Upsample { .. }),
            };
            if !writes_in_place {
                continue;
            }
            let output = step.output();
            let parts = match readers[output.0][..] {
                [Node { op: Op::Split, outputs, .. }] => outputs.clone(),
                _ => vec![output],
            };
            let place = readers[parts[0].0].iter().find_map(|reader| place_in(network, reader, &parts));
            if let Some(mut next) = place {
                places[output.0] = place;
                for part in &parts {
                    places[part.0] = Some(next);
                    next.channel += network.shapes[part.0].channels;
                }
            }
            if let (Step::Norm(norm), Backend::Shared(_)) = (step, backend) {
                let last = parts[parts.len() - 1];
                let wanted_dense = readers[last.0].iter().any(|reader| !matches!(reader.op, Op::Concat | Op::Add));
                norm.copied = (wanted_dense && (place.is_some() || parts.len() > 1)).then_some(last);
            }
        }
        let mut last_use = vec![usize::MAX; network.shapes.len()];
        for (index, step) in steps.iter().enumerate() {
            step.inputs().iter().for_each(|value| last_use[value.0] = index);
        }
        Self { steps, places, last_use, backend }
    }
}

/// Folds into each norm the activation and then the sum that directly follow it, if they are its only readers.
fn fuse_norms(network: &Network, readers: &[Vec<&Node>]) -> Vec<Step> {
    let (mut steps, mut nodes) = (Vec::new(), network.nodes.iter().peekable());
    while let Some(node) = nodes.next() {
        let Op::Norm(slots) = node.op else {
            steps.push(Step::Node(node.clone()));
            continue;
        };
        let only_reads = |next: &Node, value: Value| readers[value.0].len() == 1 && next.inputs.contains(&value);
        let function =
            nodes.next_if(|next| matches!(next.op, Op::Silu | Op::Relu) && only_reads(next, node.outputs[0]));
        let activated = function.unwrap_or(node).outputs[0];
        let sum = nodes.next_if(|next| matches!(next.op, Op::Add) && only_reads(next, activated));
        steps.push(Step::Norm(FusedNorm {
            input: node.inputs[0],
            slots,
            activation: match function.map(|node| node.op) {
                Some(Op::Silu) => Activation::Silu,
                Some(Op::Relu) => Activation::Relu,
                _ => Activation::Identity,
            },
            residual: sum.and_then(|sum| sum.inputs.iter().copied().find(|&addend| addend != activated)),
            output: sum.map_or(activated, |sum| sum.outputs[0]),
            copied: None,
        }));
    }
    steps
}

/// Where `parts` start in the result of `node`, if it concatenates them side by side.
fn place_in(network: &Network, node: &Node, parts: &[Value]) -> Option<Place> {
    let first =
        node.inputs.windows(parts.len()).position(|run| run == parts).filter(|_| matches!(node.op, Op::Concat))?;
    let channel = node.inputs[..first].iter().map(|value| network.shapes[value.0].channels).sum();
    Some(Place { concat: node.outputs[0], channel })
}
