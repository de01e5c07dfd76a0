//! Assignment and losses, in dense form: fixed shapes, no indexing by a mask and no host read.

mod assign;
mod dense;
mod extra;
mod flow;
mod fused;
mod keypoints;
mod masks;
#[cfg(test)]
mod oracle;
mod peers;
mod rotated;
mod targets;
mod upright;

pub use assign::SLICE_ELEMENTS;
pub use dense::{Criterion, Matched};
pub use extra::Extra;
pub use keypoints::KeypointLoss;
pub use masks::MaskLoss;
pub use peers::Peers;
pub use rotated::RotatedBoxes;
pub use targets::{Demand, Targets};

use crate::model::{Branch, Stem};
use extra::{ExtraInputs, ExtraLoss, Positives};
use plumbline_accel::kernels::Grid;
use tch::Tensor;

/// A training objective of your own.
///
/// It runs eagerly between the replayed forward and backward passes, so it may branch and read values
/// on the host. Parameters that the loss does not depend on keep their weights and their momentum.
/// See `examples/own_objective.rs`.
pub trait Objective {
    /// The scalar to minimise for this batch. An error ends the fit.
    fn loss(&mut self, batch: &Batch<'_>) -> Result<Tensor, Box<dyn std::error::Error>>;
}

/// One step's predictions and labels, on the training device. Coordinates are input pixels.
///
/// The tensors' memory is reused by the next step: copy what you keep.
pub struct Batch<'a> {
    pub(crate) criterion: &'a Criterion,
    /// The one-to-many branch's stems, the one-to-one branch's, and the shared ones.
    pub(crate) outputs: &'a [Tensor],
    pub(crate) targets: &'a Targets,
    pub(crate) one_to_many_share: &'a Tensor,
}

impl Batch<'_> {
    /// A raw fp32 output, or `None` if the task has no such stem. A shared one is the same for both branches.
    pub fn output(&self, branch: Branch, stem: Stem) -> Option<&Tensor> {
        let heads = self.criterion.task.heads();
        let mut named = heads.stems.iter().zip(self.branch(branch)).chain(heads.shared.iter().zip(self.shared()));
        named.find(|(known, _)| **known == stem).map(|(_, output)| output)
    }

    /// The labels.
    pub fn targets(&self) -> &Targets {
        self.targets
    }

    /// (anchors, 3): each anchor's x, y and stride.
    pub fn anchors(&self) -> &Tensor {
        &self.criterion.anchors
    }

    /// A scalar that falls from 0.8 to `loss.final_share` over the run: the one-to-many branch's share of the built-in loss.
    pub fn one_to_many_share(&self) -> &Tensor {
        self.one_to_many_share
    }

    /// The loss that the trainer would minimise by itself.
    pub fn built_in_loss(&self) -> Tensor {
        self.terms().sum(None)
    }

    /// The built-in loss by term, gains applied, in the order of [`Criterion::term_names`].
    ///
    /// Only their sum has the right gradient.
    pub(crate) fn terms(&self) -> Tensor {
        let [many, one] = [Branch::OneToMany, Branch::OneToOne].map(|branch| {
            let assignment = self.criterion.assign(branch, self.branch(branch), self.targets);
            (self.criterion.box_terms(&assignment, self.branch(branch), self.targets) * self.share(branch), assignment)
        });
        let terms = many.0 + one.0;
        let Some(extra) = self.extra_loss(|| [many.1.positives(), one.1.positives()], None) else { return terms };
        // Zero, with the gradient that has been worked out already.
        let links = self
            .extra_outputs()
            .zip(&extra.slopes)
            .map(|(output, slope)| ((output - output.detach()) * slope).sum(None));
        let link = Tensor::stack(&links.collect::<Vec<_>>(), 0).sum(None);
        Tensor::cat(&[terms, &extra.terms + link / extra.terms.size()[0]], 0)
    }

    fn extra_loss(&self, positives: impl FnOnce() -> [Positives; 2], grid: Option<Grid>) -> Option<ExtraLoss> {
        let extra = self.criterion.task.extra()?;
        let outputs: Vec<_> = self.extra_outputs().map(Tensor::detach).collect();
        Some(extra.loss(&ExtraInputs {
            stems: [&outputs[0], &outputs[1]],
            shared: &outputs[2..],
            positives: positives(),
            shares: [Branch::OneToMany, Branch::OneToOne].map(|branch| self.share(branch)),
            targets: self.targets,
            anchors: self.anchors(),
            peers: &self.criterion.peers,
            grid,
        }))
    }

    /// Each branch's last stem, and the shared outputs.
    fn extra_outputs(&self) -> impl Iterator<Item = &Tensor> {
        [Branch::OneToMany, Branch::OneToOne]
            .into_iter()
            .filter_map(|branch| self.branch(branch).last())
            .chain(self.shared())
    }

    fn share(&self, branch: Branch) -> Tensor {
        let many = self.one_to_many_share;
        if branch == Branch::OneToMany { many.shallow_clone() } else { 1f64 - many }
    }

    fn branch(&self, branch: Branch) -> &[Tensor] {
        let count = self.criterion.task.heads().stems.len();
        &self.outputs[if branch == Branch::OneToMany { 0 } else { count }..][..count]
    }

    fn shared(&self) -> &[Tensor] {
        &self.outputs[2 * self.criterion.task.heads().stems.len()..]
    }
}
