//! The mask loss: `kernels/mask.cu`.

use super::{Grid, MOST_THREADS, Module, arguments, assert_dense, launch};
use tch::Tensor;

/// What the mask loss depends on. A slot is one positive anchor of one object. All tensors are dense.
pub struct MaskLoss<'a> {
    /// (batch, objects, slots, 32) of fp32: how each slot mixes the prototypes.
    pub mixes: &'a Tensor,
    /// (batch, objects, slots) of fp32: each slot's weight, which is zero for an empty one.
    pub weights: &'a Tensor,
    /// (batch, side², 32) of fp32.
    pub prototypes: &'a Tensor,
    /// (batch, objects, 4) of int64: the cells that count, as left, top, right and bottom, the last two excluded.
    pub windows: &'a Tensor,
    /// (batch, objects, side² / 8) of bytes: a bit for each cell, the lowest first.
    pub masks: &'a Tensor,
}

/// The weighted sum of the slots' cross-entropies, and its gradient by the mixes and by the prototypes.
pub fn mask_loss(&MaskLoss { mixes, weights, prototypes, windows, masks }: &MaskLoss<'_>, grid: Grid) -> [Tensor; 3] {
    let (batch, capacity, slots) = weights.size3().expect("a weight for each slot");
    let side = prototypes.size()[1].isqrt();
    assert!(side % 4 == 0 && side <= 8192);
    assert_dense(mixes, &[batch, capacity, slots, 32]);
    assert_dense(weights, &[batch, capacity, slots]);
    assert_dense(prototypes, &[batch, side * side, 32]);
    assert_dense(windows, &[batch, capacity, 4]);
    assert_dense(masks, &[batch, capacity, side * side / 8]);

    let (losses, by_mixes, by_prototypes) = (weights.zeros_like(), mixes.zeros_like(), prototypes.empty_like());
    let by_slot = arguments![mixes, weights, prototypes, windows, masks, &losses, &by_mixes, capacity, slots, side];
    let by_cell = arguments![mixes, weights, prototypes, windows, masks, &by_prototypes, capacity, slots, side];
    // SAFETY: the shapes were checked above, and the kernels clamp the windows to the grid.
    unsafe {
        launch(Module::Loss, c"mask_slots", batch * capacity * slots, grid.threads(64), &by_slot);
        launch(Module::Loss, c"mask_prototypes", batch * side, grid.threads(side.min(MOST_THREADS)), &by_cell);
    }
    [losses.sum(None), by_mixes, by_prototypes]
}
