//! Assignment and the box losses: `kernels/assign.cu` and `kernels/loss.cu`.

use super::{Grid, MOST_THREADS, Module, arguments, assert_dense, blocks, launch};
use tch::{Kind, Tensor};

/// What one branch's loss depends on. All tensors are dense fp32.
pub struct BranchLoss<'a> {
    /// (batch, anchors, classes), for the anchors of strides 8, 16 and 32.
    pub logits: &'a Tensor,
    /// (batch, anchors, 4)
    pub distances: &'a Tensor,
    /// (batch, anchors, 1) for a raw angle, or 3 for the continuous form; `None` for upright boxes.
    pub angles: Option<&'a Tensor>,
    /// (batch, objects, 11): present, class, x1, y1, x2, y2, cx, cy, w, h, angle.
    pub labels: &'a Tensor,
    /// The input's side in pixels.
    pub side: i64,
    /// How many anchors each object picks: at most 10.
    pub top_k: i64,
    /// Anchors are ranked by their score times their overlap to this power.
    pub power: i64,
    /// A side under this many pixels counts as 16 in finding an object's candidates.
    pub thin_side: i64,
    /// How many anchors an object keeps, of those that no other object has a better claim to.
    pub most_kept: i64,
    /// With angles: whether anchors are ranked by the turned boxes' ProbIoU, or by the upright boxes' IoU.
    pub turned_overlap: bool,
    /// With a raw angle: whether L1 pairs the sides that lie nearest in direction, or the longer ones.
    pub nearest_sides: bool,
    /// For the class, overlap and L1 terms, and with angles the angle term.
    pub gains: &'a Tensor,
    /// A factor for each class's part of the class term.
    pub class_weights: Option<&'a Tensor>,
    /// A scalar that multiplies the gradient.
    pub scale: &'a Tensor,
    /// Adds a sum over these images to the same sum on the other ranks, if there are any.
    pub total: &'a dyn Fn(Tensor) -> Tensor,
}

/// One branch's loss and assignment.
pub struct BranchResult {
    /// With their gains applied.
    pub terms: Tensor,
    /// The gradient of their sum by the logits, the distances and any angles.
    pub grads: Vec<Tensor>,
    /// (batch, objects, most kept) of int64: each object's anchors, and then −1.
    pub anchor_of: Tensor,
    /// (batch, anchors) of int64: each anchor's place among its image's rows of `anchor_of`, or −1.
    pub slot_of: Tensor,
}

/// Assigns the anchors, and scores them.
pub fn branch_loss(branch: &BranchLoss<'_>, grid: Grid) -> BranchResult {
    let &BranchLoss {
        logits,
        distances,
        angles,
        labels,
        side,
        top_k,
        power,
        thin_side,
        most_kept,
        turned_overlap,
        nearest_sides,
        gains,
        class_weights,
        scale,
        total,
    } = branch;
    let (batch, classes, capacity) = (logits.size()[0], logits.size()[2], labels.size()[1]);
    let (anchors, terms) = (21 * (side / 32).pow(2), if angles.is_some() { 4 } else { 3 });
    assert!(side % 32 == 0 && (32..=32768).contains(&side) && (1..=10).contains(&top_k));
    assert!((1..=top_k).contains(&most_kept));
    class_weights.inspect(|weights| assert_dense(weights, &[classes]));
    assert!((1..1 << 24).contains(&classes), "class ids are fp32");
    let angle_channels = angles.map_or(0, |angles| if angles.size()[2] == 1 { 1 } else { 3 });
    for (output, channels) in
        [(logits, classes), (distances, 4)].into_iter().chain(angles.map(|angles| (angles, angle_channels)))
    {
        assert_dense(output, &[batch, anchors, channels]);
    }
    assert_dense(labels, &[batch, capacity, 11]);
    assert_dense(gains, &[terms]);
    assert_dense(scale, &[]);

    let (device, objects, cells) = (logits.device(), batch * capacity, batch * anchors);
    let picked = Tensor::empty([objects, top_k], (Kind::Int64, device));
    let [claims, quality] = [Kind::Int64, Kind::Float].map(|kind| Tensor::zeros([cells], (kind, device)));
    let [anchor_of, slot_of] = [&[batch, capacity, most_kept][..], &[batch, anchors]]
        .map(|size| Tensor::full(size, -1, (Kind::Int64, device)));
    let turns = angles.filter(|_| turned_overlap);
    #[rustfmt::skip]
    let pick = arguments![
        logits, distances, turns, labels, &picked, &claims, capacity, side, classes, angle_channels, top_k, power,
        thin_side,
    ];
    #[rustfmt::skip]
    let keep = arguments![
        logits, distances, turns, labels, &picked, &claims, &quality, &anchor_of, &slot_of, objects, capacity, side,
        classes, angle_channels, top_k, power, most_kept, 32,
    ];
    // SAFETY: the shapes were checked above. The kernels clamp every index that they derive from a label.
    unsafe {
        launch(Module::Loss, c"assign_pick", objects, grid.threads(64), &pick);
        launch(Module::Loss, c"assign_keep", blocks(objects, 32), grid.threads(32), &keep);
    }

    let weights = gains / total(quality.sum(None)).clamp_min(1.0);
    let grads: Vec<_> = [logits, distances]
        .into_iter()
        .chain(angles)
        .map(|output| Tensor::empty(output.size(), (Kind::Float, device)))
        .collect();
    let partial = Tensor::empty([blocks(cells, MOST_THREADS), terms], (Kind::Float, device));
    #[rustfmt::skip]
    let arguments = arguments![
        logits, distances, angles, labels, &claims, &quality, &weights, class_weights, scale,
        &grads[0], &grads[1], grads.get(2), &partial, cells, capacity, side, classes, angle_channels,
        nearest_sides, MOST_THREADS,
    ];
    // SAFETY: as above. Only an anchor that has been claimed has a class target.
    unsafe { launch(Module::Loss, c"loss_terms", blocks(cells, MOST_THREADS), grid.threads(MOST_THREADS), &arguments) }
    BranchResult { terms: partial.sum_dim_intlist(0, false, None), grads, anchor_of, slot_of }
}
