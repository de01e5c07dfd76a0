//! The head: two branches that each predict class scores, boxes and one more output of the task's choice.

use super::blocks;
use crate::config::ModelSettings;
use crate::graph::{Builder, Network, Value};
use crate::model::{Branch, Stem};

/// What a task needs of the head.
#[derive(Clone, Copy)]
pub struct Head {
    pub classes: usize,
    /// The task's own output, which follows the class scores and the boxes in each branch.
    pub extra: Option<AnchorOutput>,
    /// Outputs that belong to neither branch.
    pub shared: &'static [SharedOutput],
    /// Builds a value for each of `shared`, from the neck's three levels and the number of classes.
    pub build_shared: fn(&mut Builder, [Value; 3], usize) -> Vec<Value>,
}

/// An output of shape (batch, anchors, channels).
#[derive(Clone, Copy)]
pub struct AnchorOutput {
    pub stem: Stem,
    /// Part of its tensors' names, and so of the checkpoint format.
    pub name: &'static str,
    pub channels: usize,
    /// How many times narrower than their input the hidden layers are.
    pub narrowing: i64,
    /// The last layer's initial bias. `None` draws it at random.
    pub bias: Option<f32>,
    /// Whether a batch without objects gives it no gradient. Its weights and momentum then stay unchanged.
    pub needs_objects: bool,
}

/// An output that both branches use.
#[derive(Clone, Copy)]
pub struct SharedOutput {
    pub stem: Stem,
    /// As in [`AnchorOutput`].
    pub needs_objects: bool,
    /// False if only the loss uses it.
    pub predicts: bool,
}

/// The initial bias of a class logit: a probability of 0.01. From 0.5, the background's loss would wreck the first steps.
pub fn class_prior() -> Option<f32> {
    Some(-(99f32.ln()))
}

impl Head {
    /// A head that predicts only class scores and boxes.
    pub fn boxes(classes: usize) -> Self {
        Self { classes, extra: None, shared: &[], build_shared: |_, _, _| Vec::new() }
    }

    /// The outputs of one branch, in order.
    pub fn branch_stems(self) -> Vec<Stem> {
        [Stem::Class, Stem::Box].into_iter().chain(self.extra.map(|extra| extra.stem)).collect()
    }

    /// The network's outputs in order: those of the one-to-many branch, of the one-to-one branch, and the shared ones.
    pub fn outputs(self) -> Vec<Stem> {
        let shared = self.shared.iter().map(|output| output.stem).collect();
        [self.branch_stems(), self.branch_stems(), shared].concat()
    }

    /// Where a branch's outputs are among [`Head::outputs`].
    pub fn branch_range(self, branch: Branch) -> std::ops::Range<usize> {
        let count = self.branch_stems().len();
        if branch == Branch::OneToMany { 0..count } else { count..2 * count }
    }

    /// Where the shared outputs start among [`Head::outputs`].
    pub fn shared_start(self) -> usize {
        self.branch_range(Branch::OneToOne).end
    }

    /// See [`AnchorOutput::needs_objects`].
    pub fn needs_objects(self, stem: Stem) -> bool {
        self.extra.is_some_and(|extra| extra.stem == stem && extra.needs_objects)
            || self.shared.iter().any(|shared| shared.stem == stem && shared.needs_objects)
    }

    /// The part of `network` that one branch needs to predict. Its outputs are the branch's, then the shared ones that
    /// predict.
    pub fn for_prediction(self, network: &Network, branch: Branch) -> Network {
        let mut outputs = network.outputs[self.branch_range(branch)].to_vec();
        for (shared, &value) in self.shared.iter().zip(&network.outputs[self.shared_start()..]) {
            if shared.predicts {
                outputs.push(value);
            }
        }
        network.with_outputs(outputs)
    }

    /// A value for each of [`Head::outputs`].
    pub(super) fn build(self, net: &mut Builder, levels: [Value; 3], settings: &ModelSettings) -> Vec<Value> {
        let class = AnchorOutput {
            stem: Stem::Class,
            name: "class",
            channels: self.classes,
            narrowing: 3,
            bias: class_prior(),
            needs_objects: false,
        };
        // A box starts two strides wide. One of size zero would overlap no object, and so get no weight in the loss.
        let bias = settings.box_prior.then_some(1.0);
        let boxes = AnchorOutput { stem: Stem::Box, name: "box", channels: 4, bias, ..class };

        let mut values = Vec::new();
        for (branch, branch_name) in [(Branch::OneToMany, "one_to_many"), (Branch::OneToOne, "one_to_one")] {
            let detached = branch == Branch::OneToOne && settings.detach_one_to_one;
            let levels = if detached { levels.map(|level| net.detach(level)) } else { levels };
            for (index, output) in [class, boxes].into_iter().chain(self.extra).enumerate() {
                let is_shared = settings.shared_stems && output.stem != Stem::Class;
                if is_shared && branch == Branch::OneToOne {
                    values.push(values[index]);
                    continue;
                }
                // Shared layers take the name of the branch that predicts, so they can start from unshared weights.
                let scope = if is_shared { "one_to_one" } else { branch_name };
                values.push(net.scoped(scope, |net| output.build(net, levels)));
            }
        }
        values.extend((self.build_shared)(net, levels, self.classes));
        values
    }
}

impl AnchorOutput {
    fn build(self, net: &mut Builder, levels: [Value; 3]) -> Value {
        let maps = [3, 4, 5].map(|level| {
            let x = levels[level - 3];
            let hidden = (net.channels(x) / self.narrowing).max(16);
            net.scoped(format!("{}{level}", self.name), |net| {
                blocks::output_block(net, x, hidden, self.channels as i64, self.bias)
            })
        });
        net.flatten(&maps)
    }
}
