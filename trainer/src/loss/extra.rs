//! Loss terms beyond those of the boxes, such as masks. They are computed on the positive anchors only.
//!
//! These terms compute their own gradients instead of using autograd. Selecting the positives is a gather, and autograd
//! would reverse it with a scatter. A deterministic scatter waits for the host, which a CUDA graph forbids. No anchor is
//! selected twice, so a second gather can reverse it instead.

use super::targets::Packed;
use super::{BatchCounts, Reducer, Targets};
use crate::data::Label;
use plumbline_accel::kernels::Grid;
use tch::Tensor;

pub trait ExtraTerms {
    fn term_names(&self) -> Vec<&'static str>;

    /// The tensors that [`Targets::own`] holds for a batch. Each new size needs a new CUDA graph, so sizes must be few,
    /// and may depend only on the number of images and on `batch_counts`.
    fn pack(&self, images: &[&[Label]], batch_counts: BatchCounts) -> Vec<Packed>;

    fn loss(&self, inputs: &ExtraInputs<'_>) -> ExtraLoss;
}

/// Each pair holds the one-to-many branch and then the one-to-one branch. No tensor takes part in autograd.
pub struct ExtraInputs<'a> {
    /// The task's own output in each branch.
    pub outputs: [&'a Tensor; 2],
    pub shared: &'a [Tensor],
    pub positives: [Positives; 2],
    /// Each branch's share of the loss, as scalars.
    pub shares: [Tensor; 2],
    pub targets: &'a Targets,
    pub anchors: &'a Tensor,
    pub reducer: &'a Reducer,
    /// How to launch our kernels, or `None` for the plain implementation.
    pub grid: Option<Grid>,
}

pub struct ExtraLoss {
    /// With gains and shares applied.
    pub terms: Tensor,
    /// The gradient of their sum with respect to each of `outputs`, and then each shared output.
    pub grads: Vec<Tensor>,
}

/// A branch's assignment in a fixed shape: every object has the same number of slots, each of which may hold a positive
/// anchor. Both tensors are int64, with −1 for none.
pub struct Positives {
    /// (batch, objects, slots)
    pub anchor_of: Tensor,
    /// (batch, anchors): object × slots + slot.
    pub slot_of: Tensor,
}

impl Positives {
    pub fn slots(&self) -> i64 {
        self.anchor_of.size()[2]
    }

    /// From (batch, anchors, channels) to (batch, objects, slots, channels).
    pub fn pick(&self, by_anchor: &Tensor) -> Tensor {
        rows_or_zeros(by_anchor, &self.anchor_of.flatten(1, 2)).unflatten(1, [-1, self.slots()])
    }

    /// The inverse of [`Positives::pick`], with zeros for background anchors.
    pub fn spread(&self, by_slot: &Tensor) -> Tensor {
        rows_or_zeros(&by_slot.flatten(1, 2), &self.slot_of)
    }
}

/// For each image of `table` (batch, rows, channels), the rows at `index` (batch, count); zeros where that is negative.
pub fn rows_or_zeros(table: &Tensor, index: &Tensor) -> Tensor {
    let index = index.unsqueeze(2);
    table.gather(1, &index.clamp_min(0).expand([-1, -1, table.size()[2]], false), false).masked_fill(&index.lt(0), 0)
}
