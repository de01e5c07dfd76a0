//! Assignment and losses, in dense form: fixed shapes, no indexing by a mask and no host read.

mod assign;
mod dense;
mod fused;
#[cfg(test)]
mod oracle;
mod rotated;
mod targets;
mod upright;

pub use dense::{Criterion, Matched};
pub use rotated::RotatedBoxes;
pub use targets::Targets;

use crate::model::{Branch, Stem};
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
    /// The one-to-many branch's stems, then the one-to-one branch's.
    pub(crate) outputs: &'a [Tensor],
    pub(crate) targets: &'a Targets,
    pub(crate) one_to_many_share: &'a Tensor,
}

impl Batch<'_> {
    /// A raw fp32 output (batch, anchors, channels), or `None` if the task has no such stem.
    pub fn output(&self, branch: Branch, stem: Stem) -> Option<&Tensor> {
        let position = self.criterion.task.stems().iter().position(|&known| known == stem)?;
        Some(&self.branch(branch)[position])
    }

    /// The labels.
    pub fn targets(&self) -> &Targets {
        self.targets
    }

    /// (anchors, 3): each anchor's x, y and stride.
    pub fn anchors(&self) -> &Tensor {
        &self.criterion.anchors
    }

    /// A scalar that falls from 0.8 to 0.1 over the run: the one-to-many branch's share of the built-in loss.
    pub fn one_to_many_share(&self) -> &Tensor {
        self.one_to_many_share
    }

    /// The loss that the trainer would minimise by itself.
    pub fn built_in_loss(&self) -> Tensor {
        self.terms().sum(None)
    }

    /// The built-in loss by term, gains applied, in the order of [`Criterion::term_names`].
    pub(crate) fn terms(&self) -> Tensor {
        let [many, one] = [Branch::OneToMany, Branch::OneToOne]
            .map(|branch| self.criterion.branch_terms(branch, self.branch(branch), self.targets));
        many * self.one_to_many_share + one * (1f64 - self.one_to_many_share)
    }

    fn branch(&self, branch: Branch) -> &[Tensor] {
        let (many, one) = self.outputs.split_at(self.outputs.len() / 2);
        if branch == Branch::OneToMany { many } else { one }
    }
}
