//! The head: two branches that each predict class scores, boxes and one more output of the task's choice.

use super::{Design, blocks};
use crate::config::ModelSettings;
use crate::graph::{Builder, Network, Slot, Value};
use crate::model::{Branch, Stem};

/// With `model.peak_scores`, a class logit loses this many times its distance from the highest one beside it.
const SHARPENING: f64 = 2.0;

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

/// Whether a tensor is in the last layer of one of the head's outputs.
pub fn is_output_layer(slot: &Slot) -> bool {
    slot.name.contains(".out.")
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
    pub(super) fn build(
        self,
        net: &mut Builder,
        levels: [Value; 3],
        settings: &ModelSettings,
        design: Design,
    ) -> Vec<Value> {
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

        let outputs = Vec::from_iter([class, boxes].into_iter().chain(self.extra));
        let is_shared = |output: &AnchorOutput| settings.shared_stems && output.stem != Stem::Class;
        let (mut values, mut class_maps) = (Vec::new(), levels);
        for output in &outputs {
            // Shared layers take the name of the branch that predicts, so they can start from unshared weights.
            let scope = if is_shared(output) { "one_to_one" } else { "one_to_many" };
            let maps = net.scoped(scope, |net| output.build(net, levels, design));
            if output.stem == Stem::Class {
                class_maps = maps;
            }
            values.push(net.flatten(&maps));
        }

        let own_levels = if settings.detach_one_to_one { levels.map(|level| net.detach(level)) } else { levels };
        for (index, output) in outputs.iter().enumerate() {
            if is_shared(output) {
                values.push(values[index]);
                continue;
            }
            let maps = net.scoped("one_to_one", |net| match output.stem {
                Stem::Class if settings.peak_scores => output.build_peaks(net, own_levels, class_maps),
                _ => output.build(net, own_levels, design),
            });
            values.push(net.flatten(&maps));
        }
        values.extend((self.build_shared)(net, levels, self.classes));
        values
    }
}

impl AnchorOutput {
    /// A map for each level.
    fn build(self, net: &mut Builder, levels: [Value; 3], design: Design) -> [Value; 3] {
        let (channels, finest) = (self.channels as i64, net.channels(levels[0]));
        [3, 4, 5].map(|level| {
            let x = levels[level - 3];
            let hidden = (net.channels(x) / self.narrowing).max(16);
            net.scoped(format!("{}{level}", self.name), |net| match design {
                Design::Paper => blocks::output_block(net, x, hidden, channels, self.bias),
                Design::Shallow => blocks::dense_output_block(net, x, finest, channels, self.bias),
            })
        })
    }

    /// The one-to-one class logits, as a correction to the one-to-many ones, in which only local maxima keep their value.
    ///
    /// With one anchor an object, this branch is slow to learn what the objects look like. The other branch has ten, so
    /// it supplies that, and these layers learn only which anchor should win. Their gradient does not reach the other branch.
    fn build_peaks(self, net: &mut Builder, levels: [Value; 3], one_to_many: [Value; 3]) -> [Value; 3] {
        let corrections = Self { bias: Some(0.0), ..self }.build(net, levels, Design::Paper);
        [0, 1, 2].map(|level| {
            let base = net.detach(one_to_many[level]);
            let logits = net.add(base, corrections[level]);
            net.sharpen(logits, SHARPENING)
        })
    }
}
