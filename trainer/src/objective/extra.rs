//! Loss terms beside those of the boxes, which work on the positives alone.
//!
//! Picking the positives is a gather, whose autograd backward pass is a scatter; a deterministic scatter sorts, and
//! waits for the host. But no anchor is picked twice, so the way back is a gather too, and these losses return their
//! gradients themselves.

use super::targets::Packed;
use super::{Demand, Peers, Targets};
use crate::data::Label;
use plumbline_accel::kernels::Grid;
use tch::Tensor;

pub trait Extra {
    fn term_names(&self) -> Vec<&'static str>;

    /// What [`Targets::own`] holds for a batch. The sizes must be few, and may depend on the number of images and on
    /// `demand` alone.
    fn pack(&self, images: &[&[Label]], demand: Demand) -> Vec<Packed>;

    fn loss(&self, inputs: &ExtraInputs<'_>) -> ExtraLoss;
}

/// Pairs are of the one-to-many and the one-to-one branch. No tensor takes part in autograd.
pub struct ExtraInputs<'a> {
    /// The task's own stem.
    pub stems: [&'a Tensor; 2],
    pub shared: &'a [Tensor],
    pub positives: [Positives; 2],
    /// Scalars.
    pub shares: [Tensor; 2],
    pub targets: &'a Targets,
    pub anchors: &'a Tensor,
    pub peers: &'a Peers,
    /// With our kernels.
    pub grid: Option<Grid>,
}

pub struct ExtraLoss {
    /// With gains and shares applied.
    pub terms: Tensor,
    /// The gradient of their sum by each of the stems, and then by each shared output.
    pub slopes: Vec<Tensor>,
}

/// A branch's assignment as slots, of which each object has the same number. Both are int64, with −1 for none.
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

    /// The way back.
    pub fn spread(&self, by_slot: &Tensor) -> Tensor {
        rows_or_zeros(&by_slot.flatten(1, 2), &self.slot_of)
    }
}

/// For each image of `table` (batch, rows, channels), the rows at `index` (batch, count); zeros where that is negative.
pub fn rows_or_zeros(table: &Tensor, index: &Tensor) -> Tensor {
    let index = index.unsqueeze(2);
    table.gather(1, &index.clamp_min(0).expand([-1, -1, table.size()[2]], false), false).masked_fill(&index.lt(0), 0)
}
