//! The mask and semantic terms: `kernels/mask.cu`.

use super::{Grid, MOST_THREADS, Module, arguments, assert_dense, blocks, launch};
use tch::{Kind, Tensor};

/// What the mask term depends on. Pairs are of the one-to-many and the one-to-one branch. All tensors are dense.
pub struct MaskLoss<'a> {
    /// (batch, anchors, 32) of fp32. Their tanh mixes the prototypes.
    pub coefficients: [&'a Tensor; 2],
    /// As in [`BranchResult`](super::BranchResult).
    pub anchor_of: [&'a Tensor; 2],
    /// As in [`BranchResult`](super::BranchResult).
    pub slot_of: [&'a Tensor; 2],
    /// (2) of fp32: the weight of each branch's positives.
    pub branch_weights: &'a Tensor,
    /// (batch, side², 32) of fp32, with a cell for every 4 pixels.
    pub prototypes: &'a Tensor,
    /// As in [`BranchLoss`](super::BranchLoss).
    pub labels: &'a Tensor,
    /// (batch, objects, side² / 8) of bytes: a bit for each cell, the lowest first.
    pub masks: &'a Tensor,
}

/// The weighted sum of each positive's cross-entropy within its box, over the box's area. Then its gradient by each
/// branch's coefficients, and by the prototypes.
pub fn mask_loss(loss: &MaskLoss<'_>, grid: Grid) -> [Tensor; 4] {
    let &MaskLoss { coefficients, anchor_of, slot_of, branch_weights, prototypes, labels, masks } = loss;
    let (batch, anchors, capacity) = (labels.size()[0], coefficients[0].size()[1], labels.size()[1]);
    let (own_slots, side) = (anchor_of.map(|anchor_of| anchor_of.size()[2]), prototypes.size()[1].isqrt());
    assert!(side % 4 == 0 && side <= 8192);
    for branch in 0..2 {
        assert_dense(coefficients[branch], &[batch, anchors, 32]);
        assert_dense(anchor_of[branch], &[batch, capacity, own_slots[branch]]);
        assert_dense(slot_of[branch], &[batch, anchors]);
    }
    assert_dense(branch_weights, &[2]);
    assert_dense(prototypes, &[batch, side * side, 32]);
    assert_dense(labels, &[batch, capacity, 11]);
    assert_dense(masks, &[batch, capacity, side * side / 8]);

    let (objects, cells, slots) = (batch * capacity, batch * anchors, own_slots[0] + own_slots[1]);
    let floats = (Kind::Float, prototypes.device());
    let [gathered, gathered_grads] = &[(); 2].map(|()| Tensor::empty([objects * slots, 32], floats));
    let (weights, losses) = (&Tensor::empty([objects * slots], floats), Tensor::zeros([objects * slots], floats));
    let (windows, prototype_grads) = (&Tensor::empty([objects, 4], (Kind::Int64, floats.1)), prototypes.empty_like());
    let run = |name, blocks, threads, arguments: &[super::Argument<'_>]| {
        // SAFETY: the shapes were checked above. The kernels check each anchor and slot, and clamp each window.
        unsafe { launch(Module::Loss, name, blocks, grid.threads(threads), arguments) }
    };

    #[rustfmt::skip]
    run(c"mask_gather", blocks(objects * slots, 64), 64, &arguments![
        coefficients[0], coefficients[1], anchor_of[0], anchor_of[1], labels, branch_weights,
        gathered, weights, windows, objects, capacity, own_slots[0], slots, anchors, 64,
    ]);
    let by_slot =
        arguments![gathered, weights, prototypes, windows, masks, &losses, gathered_grads, capacity, slots, side];
    run(c"mask_slots", objects * slots, 64, &by_slot);
    let by_row = arguments![gathered, weights, prototypes, windows, masks, &prototype_grads, capacity, slots, side];
    run(c"mask_prototypes", batch * side, side.min(MOST_THREADS), &by_row);
    let [many_grads, one_grads] = [0, 1].map(|branch| {
        let (grads, first_slot) = (coefficients[branch].zeros_like(), [0, own_slots[0]][branch]);
        #[rustfmt::skip]
        run(c"mask_scatter", blocks(cells, MOST_THREADS), MOST_THREADS, &arguments![
            gathered, weights, gathered_grads, slot_of[branch], &grads,
            cells, capacity, first_slot, own_slots[branch], slots, anchors, MOST_THREADS,
        ]);
        grads
    });
    [losses.sum(None), many_grads, one_grads, prototype_grads]
}

/// The mean cross-entropy plus the mean Dice loss, times the scalar `gain`, and the gradient of that.
///
/// `logits` is (batch, cells, classes) of fp32, and `unions` (batch, classes, cells / 8) has a bit for each of them.
pub fn semantic_loss(logits: &Tensor, unions: &Tensor, gain: &Tensor, grid: Grid) -> [Tensor; 2] {
    let (batch, cells, classes) = logits.size3().expect("a logit for each class of each cell");
    assert!(cells % 8 == 0);
    assert_dense(logits, &[batch, cells, classes]);
    assert_dense(unions, &[batch, classes, cells / 8]);
    assert_dense(gain, &[]);
    let (maps, weight) = (batch * classes, gain / (batch * classes) as f64);
    let (losses, grads) = (Tensor::empty([maps], (Kind::Float, logits.device())), logits.empty_like());
    let arguments = arguments![logits, unions, &weight, &losses, &grads, cells, classes];
    // SAFETY: the shapes were checked above.
    unsafe { launch(Module::Loss, c"semantic_loss", maps, grid.threads(MOST_THREADS), &arguments) }
    [losses.sum(None), grads]
}
