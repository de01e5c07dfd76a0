//! Assignment and losses, in dense form: fixed shapes, no indexing by a mask and no host read.
//!
//! This module holds what all tasks share. A task adds its own terms through [`TaskLoss`].

mod assign;
mod dense;
mod extra;

mod fused;
mod reduce;
mod rotated;
mod targets;
mod upright;

pub use assign::SLICE_ELEMENTS;
pub use dense::{Criterion, Matched, TaskLoss, l1_in_strides};
pub use extra::{ExtraInputs, ExtraLoss, ExtraTerms, Positives};
pub use reduce::Reducer;
pub use rotated::RotatedBoxes;
pub use targets::{BatchCounts, Packed, Targets};

use crate::model::{Branch, Stem};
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
    /// The one-to-many branch's outputs, the one-to-one branch's, and the shared ones.
    pub(crate) outputs: &'a [Tensor],
    pub(crate) targets: &'a Targets,
    pub(crate) one_to_many_share: &'a Tensor,
}

impl Batch<'_> {
    /// A raw fp32 output, or `None` if the task has no such output. A shared one is the same for both branches.
    pub fn output(&self, branch: Branch, stem: Stem) -> Option<&Tensor> {
        let stems = self.criterion.task.head().outputs();
        let position = match branch {
            Branch::OneToMany => stems.iter().position(|&known| known == stem),
            Branch::OneToOne => stems.iter().rposition(|&known| known == stem),
        };
        position.map(|position| &self.outputs[position])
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
    /// Differentiate only their sum: the gradient of a single term is not meaningful.
    pub(crate) fn terms(&self) -> Tensor {
        let [many, one] = [Branch::OneToMany, Branch::OneToOne].map(|branch| {
            let assignment = self.criterion.assign(branch, self.branch(branch), self.targets);
            (
                self.criterion.class_and_box_terms(&assignment, self.branch(branch), self.targets) * self.share(branch),
                assignment,
            )
        });
        let terms = many.0 + one.0;
        let Some(extra) = self.extra_loss(|| [many.1.positives(), one.1.positives()], None) else { return terms };
        // The extra terms computed their own gradients. `link` has the value zero, and hands those gradients to autograd.
        let links =
            self.extra_outputs().zip(&extra.grads).map(|(output, grad)| ((output - output.detach()) * grad).sum(None));
        let link = Tensor::stack(&links.collect::<Vec<_>>(), 0).sum(None);
        Tensor::cat(&[terms, &extra.terms + link / extra.terms.size()[0]], 0)
    }

    fn extra_loss(&self, positives: impl FnOnce() -> [Positives; 2], grid: Option<Grid>) -> Option<ExtraLoss> {
        let extra = self.criterion.task.extra()?;
        let outputs: Vec<_> = self.extra_outputs().map(Tensor::detach).collect();
        Some(extra.loss(&ExtraInputs {
            outputs: [&outputs[0], &outputs[1]],
            shared: &outputs[2..],
            positives: positives(),
            shares: [Branch::OneToMany, Branch::OneToOne].map(|branch| self.share(branch)),
            targets: self.targets,
            anchors: self.anchors(),
            reducer: &self.criterion.reducer,
            grid,
        }))
    }

    /// The task's own output in each branch, and then the shared outputs.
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
        &self.outputs[self.criterion.task.head().branch_range(branch)]
    }

    fn shared(&self) -> &[Tensor] {
        &self.outputs[self.criterion.task.head().shared_start()..]
    }
}
