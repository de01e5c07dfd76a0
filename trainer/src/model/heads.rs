//! The two branches' stems, and the outputs that they share.

use super::builder::{Builder, Conv};
use super::{Output, Value, blocks};
use crate::config::ModelSettings;

pub const PROTOTYPES: i64 = 32;
/// Input pixels per cell of a prototype.
pub const MASK_STRIDE: usize = 4;
pub const FLOW_COUPLINGS: usize = 6;
/// The widths of a coupling's layers, from its input to its outputs.
pub const FLOW_WIDTHS: [i64; 4] = [1, 64, 64, 2];

/// One of the two heads, which have the same structure. With `model.shared_stems` only their class scores differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branch {
    /// Trained with several anchors for each object. Its detections need NMS.
    OneToMany,
    /// Trained with one anchor for each object. Its detections need no NMS.
    OneToOne,
}

/// One output of the network. A branch's own are shaped (batch, anchors, channels).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stem {
    /// A logit for each class.
    Class,
    /// The distances from the anchor to the left, top, right and bottom sides, in strides. They may be negative.
    Box,
    /// Oriented boxes only. With `model.continuous_angle`, three channels. The first is a shear in strides: the sides
    /// and their direction are the eigenvalues and an eigenvector of the symmetric matrix with that box's width and
    /// height on its diagonal, and the shear off it. The others are the cosine and sine of four times the angle.
    ///
    /// Without, one channel: the turn of that box about its own centre, in radians, clockwise on screen.
    Angle,
    /// A mask's logits are the prototypes weighted by the tanh of these 32. Masks only.
    Coefficients,
    /// Shared: (batch, cells, 32) at stride 4, row by row. Masks only.
    Prototypes,
    /// Shared: (batch, cells, classes) at stride 8, the logits that a class covers a cell. Masks only.
    Semantic,
    /// For each point: its x and y from the anchor in strides, a raw scale of the error for each, and with
    /// `model.visibility` a logit. Keypoints only.
    Keypoints,
    /// Shared: the weights of the keypoint loss's flow, as one vector. Keypoints only.
    Flow,
}

impl Stem {
    /// Whether a batch without objects teaches it nothing, so that its weights and momentum should rest.
    pub(crate) fn needs_objects(self) -> bool {
        matches!(self, Self::Coefficients | Self::Prototypes | Self::Keypoints | Self::Flow)
    }
}

/// What a task needs of the network.
#[derive(Clone, Copy)]
pub struct Heads {
    /// Of each branch: class and box, then the task's own.
    pub stems: &'static [Stem],
    pub shared: &'static [Stem],
    pub classes: usize,
    /// Of the task's own stem.
    pub own_channels: usize,
}

/// Every class starts at a probability of 0.01, or the background's loss kills the first steps.
fn class_prior() -> Option<f32> {
    Some(-(99f32.ln()))
}

impl Heads {
    /// The one-to-many branch's outputs, the one-to-one branch's, and the shared ones.
    pub(super) fn build(self, net: &mut Builder, levels: [Value; 3], settings: &ModelSettings) -> Vec<Output> {
        let mut outputs = Vec::<Output>::new();
        for (branch, name) in [(Branch::OneToMany, "one_to_many"), (Branch::OneToOne, "one_to_one")] {
            let detached = branch == Branch::OneToOne && settings.detach_one_to_one;
            let levels = if detached { levels.map(|level| net.detach(level)) } else { levels };
            for &stem in self.stems {
                let is_shared = settings.shared_stems && stem != Stem::Class;
                // Named after the branch that predicts, so that weights carry over from a network that shares nothing.
                let name = if is_shared { "one_to_one" } else { name };
                let value = match outputs.iter().find(|output| is_shared && output.stem == stem) {
                    Some(output) => output.value,
                    None => net.scoped(name, |net| self.stem(net, levels, stem, settings.box_prior)),
                };
                outputs.push(Output { branch: Some(branch), stem, value });
            }
        }
        let mut fused = None;
        for &stem in self.shared {
            let mut fused =
                |net: &mut Builder| *fused.get_or_insert_with(|| net.scoped("fusion", |net| fusion(net, levels)));
            let value = match stem {
                Stem::Prototypes => {
                    let x = fused(net);
                    net.scoped("prototypes", |net| prototypes(net, x))
                }
                Stem::Semantic => {
                    let x = fused(net);
                    let map =
                        net.scoped("semantic", |net| net.projection("out", x, self.classes as i64, class_prior()));
                    net.flatten(&[map])
                }
                Stem::Flow => net.scoped("flow", flow),
                own => unreachable!("{own:?} belongs to a branch"),
            };
            outputs.push(Output { branch: None, stem, value });
        }
        outputs
    }

    fn stem(self, net: &mut Builder, levels: [Value; 3], stem: Stem, box_prior: bool) -> Value {
        let (name, narrowing, channels, bias) = match stem {
            Stem::Class => ("class", 3, self.classes as i64, class_prior()),
            // A box starts two strides wide. From nothing it would overlap nothing, and so get no weight in the loss.
            Stem::Box => ("box", 3, 4, box_prior.then_some(1.0)),
            Stem::Angle => ("angle", 2, self.own_channels as i64, None),
            Stem::Coefficients => ("coefficients", 3, self.own_channels as i64, None),
            Stem::Keypoints => ("keypoints", 3, self.own_channels as i64, None),
            shared => unreachable!("{shared:?} belongs to no branch"),
        };
        let maps = [3, 4, 5].map(|level| {
            let x = levels[level - 3];
            let hidden = (net.channels(x) / narrowing).max(16);
            net.scoped(format!("{name}{level}"), |net| blocks::stem(net, x, hidden, channels, bias))
        });
        net.flatten(&maps)
    }
}

/// The three levels, summed on the finest.
fn fusion(net: &mut Builder, [x3, x4, x5]: [Value; 3]) -> Value {
    [("from4", x4, 2), ("from5", x5, 4)].into_iter().fold(x3, |sum, (name, level, factor)| {
        let narrow = net.projection(name, level, net.channels(x3), None);
        let fine = net.upsample(narrow, factor);
        net.add(sum, fine)
    })
}

fn prototypes(net: &mut Builder, x: Value) -> Value {
    let conv = Conv::spatial(net.channels(x));
    let x = (0..3).fold(x, |x, index| net.conv_act(&format!("coarse{index}"), x, conv));
    let x = net.upsample(x, 2);
    let x = net.conv_act("fine", x, conv);
    let map = net.projection("out", x, PROTOTYPES, None);
    net.flatten(&[map])
}

/// For each coupling: each layer's matrix and bias, and then the gain that bounds its log scale.
fn flow(net: &mut Builder) -> Value {
    net.loss_weights(|net| {
        for coupling in 0..FLOW_COUPLINGS {
            net.scoped(format!("coupling{coupling}"), |net| {
                for (layer, widths) in FLOW_WIDTHS.windows(2).enumerate() {
                    net.scoped(format!("layer{layer}"), |net| net.linear_weights(widths[0], widths[1]));
                }
                net.gain_weight();
            });
        }
    })
}
