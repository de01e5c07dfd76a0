//! The keypoint loss: `kernels/keypoints.cu` and `kernels/flow.cu`.

use super::{Grid, MOST_THREADS, Module, arguments, assert_dense, blocks, launch};
use tch::{Kind, Tensor};

/// The weights of the flow: six couplings, each with layers of 1, 64, 64 and 2 units, and a gain.
pub const FLOW_WEIGHTS: i64 = 6 * (2 * 64 + 65 * 64 + 65 * 2 + 1);
/// As in the kernel.
const FLOW_POINTS: i64 = 16;

/// What one branch's keypoint loss depends on. A slot is one positive anchor of one object. All tensors are dense.
pub struct KeypointLoss<'a> {
    /// (batch, anchors, points × channels) of fp32. The channels are x and y in strides, a raw scale of the error for
    /// each, and perhaps a logit for the visibility.
    pub predictions: &'a Tensor,
    /// ([`FLOW_WEIGHTS`]) of fp32.
    pub flow: &'a Tensor,
    /// As in [`BranchLoss`](super::BranchLoss).
    pub labels: &'a Tensor,
    /// (rows, 6) of f64, a row for each labelled point: its object's index in the batch, its index in the skeleton,
    /// its x, y and sigma, and one over the number of its object's labelled points. That last is zero for padding.
    pub list: &'a Tensor,
    /// (batch, objects, points) of int64: each point's row in the list, or −1.
    pub row_of: &'a Tensor,
    /// As in [`BranchResult`](super::BranchResult).
    pub anchor_of: &'a Tensor,
    /// As in [`BranchResult`](super::BranchResult).
    pub slot_of: &'a Tensor,
    /// For the likelihood, the OKS and the visibility. The last is applied to a sum over an object's points.
    pub gains: &'a Tensor,
    /// Adds sums over these images to the same sums on the other ranks, if there are any.
    pub total: &'a dyn Fn(Tensor) -> Tensor,
}

/// The three terms with their gains applied, and the gradient of their sum by the predictions and by the flow.
pub fn keypoint_loss(loss: &KeypointLoss<'_>, grid: Grid) -> [Tensor; 3] {
    let &KeypointLoss { predictions, flow, labels, list, row_of, anchor_of, slot_of, gains, total } = loss;
    let (batch, capacity, slots) = anchor_of.size3().expect("an anchor for each slot");
    let (anchors, rows, points) = (predictions.size()[1], list.size()[0], row_of.size()[2]);
    let (side, channels) = (32 * (anchors / 21).isqrt(), predictions.size()[2] / points);
    assert!((32..=32768).contains(&side) && (4..=5).contains(&channels) && batch * capacity * slots * rows > 0);
    assert_dense(predictions, &[batch, 21 * (side / 32).pow(2), points * channels]);
    assert_dense(flow, &[FLOW_WEIGHTS]);
    assert_dense(labels, &[batch, capacity, 11]);
    assert_dense(list, &[rows, 6]);
    assert_dense(row_of, &[batch, capacity, points]);
    assert_dense(anchor_of, &[batch, capacity, slots]);
    assert_dense(slot_of, &[batch, anchors]);
    assert_dense(gains, &[3]);

    let floats = (Kind::Float, predictions.device());
    let (entries, objects, cells) = (rows * slots, batch * capacity, batch * anchors);
    let [used, flow_losses] = [entries; 2].map(|length| Tensor::empty([length], floats));
    let [residuals, residual_grads] = [entries; 2].map(|length| Tensor::empty([length, 2], floats));
    let run = |name, blocks, threads, arguments: &[_]| {
        // SAFETY: the shapes were checked above, and the kernels check every index that they read from a tensor.
        unsafe { launch(Module::Keypoints, name, blocks, grid.threads(threads), arguments) }
    };

    let counts = Tensor::empty([blocks(entries.max(objects * slots), MOST_THREADS), 3], floats);
    #[rustfmt::skip]
    run(c"keypoint_residuals", counts.size()[0], MOST_THREADS, &arguments![
        predictions, labels, list, anchor_of, &residuals, &used, &counts,
        entries, objects, capacity, slots, side, points, channels, MOST_THREADS,
    ]);
    let weights = gains / total(counts.sum_dim_intlist(0, false, None)).clamp_min(1.0);

    // Each block has a copy of the flow's gradient, so there are only enough blocks to fill the device.
    let flow_blocks = blocks(entries, FLOW_POINTS).min(if grid == Grid::Gpu { 512 } else { 16 });
    let flow_grads = Tensor::zeros([flow_blocks, FLOW_WEIGHTS], floats);
    #[rustfmt::skip]
    run(c"flow_loss", flow_blocks, 128, &arguments![
        &residuals, &used, &weights, flow, &flow_losses, &residual_grads, &flow_grads, entries, flow_blocks,
    ]);

    let (grads, terms) = (predictions.zeros_like(), Tensor::empty([blocks(cells, MOST_THREADS), 3], floats));
    #[rustfmt::skip]
    run(c"keypoint_terms", terms.size()[0], MOST_THREADS, &arguments![
        predictions, labels, list, row_of, slot_of, &weights, &flow_losses, &residual_grads, &grads, &terms,
        cells, rows, capacity, slots, side, points, channels, MOST_THREADS,
    ]);
    [terms.sum_dim_intlist(0, false, None), grads, flow_grads.sum_dim_intlist(0, false, None)]
}
