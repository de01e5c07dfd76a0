//! Keypoints by residual log-likelihood (Li et al., arXiv 2107.11291) and by OKS, and whether each point is visible.
//!
//! The flow costs 26,000 multiply-adds a point, so it runs on a list of the batch's labelled points and not on padding.

use super::flow::log_density;
use crate::data::Label;
use crate::loss::{BatchCounts, ExtraInputs, ExtraLoss, ExtraTerms, Packed, Positives};
use plumbline_accel::kernels::{self, Grid};
use std::f64::consts::LN_2;
use tch::{Kind, Reduction, Tensor};

/// The columns of the list of points: the object's index in the batch, the point's index in the skeleton, its x and y,
/// its sigma, and one over the number of the object's labelled points. The last is zero for padding.
const COLUMNS: usize = 6;
const SHORTEST_LIST: usize = 256;

pub struct KeypointLoss {
    pub sigmas: Vec<f64>,
    pub rle_gain: f64,
    pub oks_gain: f64,
    /// `None` if the network has no such output.
    pub visibility_gain: Option<f64>,
}

impl ExtraTerms for KeypointLoss {
    fn term_names(&self) -> Vec<&'static str> {
        ["rle", "oks"].into_iter().chain(self.visibility_gain.map(|_| "visibility")).collect()
    }

    /// The list, padded to a power of two, and (batch, objects, points) with each point's row in it, or −1.
    fn pack(&self, images: &[&[Label]], batch_counts: BatchCounts) -> Vec<Packed> {
        let (points, capacity) = (self.sigmas.len(), batch_counts.capacity());
        let (mut list, mut row_of) = (Vec::new(), vec![-1i64; images.len() * capacity * points]);
        for (image, labels) in images.iter().enumerate() {
            for (object, label) in (image * capacity..).zip(*labels) {
                let labelled = label.points.iter().enumerate().filter(|(_, point)| point.is_labelled());
                let share = 1.0 / labelled.clone().count() as f64;
                for (index, point) in labelled {
                    row_of[object * points + index] = list.len() as i64;
                    list.push([object as f64, index as f64, point.at[0], point.at[1], self.sigmas[index], share]);
                }
            }
        }
        list.resize(batch_counts.points.max(SHORTEST_LIST).next_power_of_two(), [0.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
        vec![
            Packed::new(&[list.len(), COLUMNS], list.as_flattened()),
            Packed::new(&[images.len(), capacity, points], &row_of),
        ]
    }

    fn loss(&self, inputs: &ExtraInputs<'_>) -> ExtraLoss {
        match inputs.grid {
            Some(grid) => self.with_kernels(inputs, grid),
            None => self.plainly(inputs),
        }
    }
}

impl KeypointLoss {
    fn with_kernels(&self, inputs: &ExtraInputs<'_>, grid: Grid) -> ExtraLoss {
        let ExtraInputs { outputs, shared, positives, shares, targets, reducer, .. } = inputs;
        // Made on the device, because a graph cannot hold a copy from the host.
        let gains = [self.rle_gain, self.oks_gain, self.visibility_gain.unwrap_or(0.0) / self.sigmas.len() as f64];
        let gains = Tensor::stack(&gains.map(|gain| shares[0].full_like(gain)), 0);
        let [[many_terms, many_grad, many_flow_grad], [one_terms, one_grad, one_flow_grad]] = [0, 1].map(|branch| {
            let loss = kernels::KeypointLoss {
                predictions: outputs[branch],
                flow: &shared[0],
                labels: &targets.rows,
                list: &targets.own[0],
                row_of: &targets.own[1],
                anchor_of: &positives[branch].anchor_of,
                slot_of: &positives[branch].slot_of,
                gains: &(&gains * &shares[branch]),
                total: &|sums| reducer.total(sums),
            };
            kernels::keypoint_loss(&loss, grid)
        });
        ExtraLoss {
            terms: (many_terms + one_terms).narrow(0, 0, self.term_names().len() as i64),
            grads: vec![many_grad, one_grad, many_flow_grad + one_flow_grad],
        }
    }

    /// The reference, on libtorch's operators.
    fn plainly(&self, inputs: &ExtraInputs<'_>) -> ExtraLoss {
        let ExtraInputs { outputs, shared, positives, shares, targets, anchors, reducer, .. } = inputs;
        let (list, kind) = (&targets.own[0], anchors.kind());
        let [object, point] = [0, 1].map(|column| list.select(1, column).to_kind(Kind::Int64));
        let [target, sigma, point_share] =
            [(2, 2), (4, 1), (5, 1)].map(|(from, n)| list.narrow(1, from, n).to_kind(kind));
        // (batch, anchors, points, channels)
        let outputs = outputs.map(|output| output.unflatten(2, [self.sigmas.len() as i64, -1]));
        let (capacity, size) = (targets.rows.size()[1], outputs[0].size());

        // From here on (listed points, slots), with both branches' slots side by side.
        let anchor = positives.each_ref().map(|positives| positives.anchor_of.flatten(0, 1).index_select(0, &object));
        let filled = anchor.each_ref().map(|anchor| anchor.ge(0).logical_and(&point_share.gt(0.0)));
        let first = (object.floor_divide_scalar(capacity) * (size[1] * size[2]) + point).unsqueeze(1);
        let raw = [0, 1]
            .map(|branch| rows(&outputs[branch].flatten(0, 2), &(&first + anchor[branch].clamp_min(0) * size[2])));
        let leaves = [Tensor::cat(&raw, 1), shared[0].detach()].map(|leaf| leaf.set_requires_grad(true));
        let (at, empty) =
            (rows(anchors, &Tensor::cat(&anchor, 1).clamp_min(0)), Tensor::cat(&filled, 1).logical_not().unsqueeze(2));
        let mean_over = |weight: &Tensor, gain: f64| {
            let weights = [0, 1].map(|branch| {
                let weights = &filled[branch] * weight;
                &weights * (&shares[branch] * gain / reducer.total(weights.sum(None)).clamp_min(1.0))
            });
            Tensor::cat(&weights, 1)
        };

        // An empty slot is set to zero before the division and the flow, or its gradient would be 0 × NaN.
        let raw = leaves[0].masked_fill(&empty, 0.0);
        let offset = (target.unsqueeze(1) - at.narrow(2, 0, 2) - raw.narrow(2, 0, 2) * at.narrow(2, 2, 1))
            .masked_fill(&empty, 0.0);
        let boxes = targets.boxes().flatten(0, 1).index_select(0, &object);
        let sides = boxes.narrow(1, 2, 2) - boxes.narrow(1, 0, 2);
        let scale = raw.narrow(2, 2, 2).sigmoid().clamp_min(1e-6);
        // The error is measured in sides of the box. Measured in pixels, it makes the loss overflow within two steps.
        let residual = &offset / sides.clamp_min(1.0).unsqueeze(1) / &scale;
        let likelihood =
            (residual.abs() + LN_2 + scale.log()).sum_dim_intlist(2, false, None) - log_density(&leaves[1], &residual);
        let spread = (sides.narrow(1, 0, 1) * sides.narrow(1, 1, 1)).clamp_min(1.0) * sigma.square() * 8.0;
        let oks_loss = -(-offset.square().sum_dim_intlist(2, false, None) / spread).expm1();
        let mut terms = vec![
            (likelihood * mean_over(&point_share.ones_like(), self.rle_gain)).sum(None),
            (oks_loss * mean_over(&point_share, self.oks_gain)).sum(None),
        ];
        let mut leaf_grads = Tensor::run_backward(&[&terms[0] + &terms[1]], &leaves, false, false);

        let slot_grads = leaf_grads[0].split_with_sizes(positives.each_ref().map(Positives::slots), 1);
        let (mut grads, mut visibility) = (Vec::new(), Vec::new());
        for branch in 0..2 {
            let (slot_of, slots) = (positives[branch].slot_of.unsqueeze(2), positives[branch].slots());
            let (background, slot_of) = (slot_of.lt(0), slot_of.clamp_min(0));
            // (batch, anchors, points)
            let row =
                targets.own[1].gather(1, &slot_of.floor_divide_scalar(slots).expand([-1, -1, size[2]], false), false);
            let grad = rows(&slot_grads[branch].flatten(0, 1), &(row.clamp_min(0) * slots + slot_of.remainder(slots)))
                .masked_fill(&row.lt(0).logical_or(&background).unsqueeze(3), 0.0);
            if let Some(gain) = self.visibility_gain {
                let (logits, seen) =
                    (outputs[branch].select(3, 4).masked_fill(&background, 0.0), row.ge(0).to_kind(kind));
                let positive = background.logical_not().to_kind(kind);
                let weights = &positive
                    * (&shares[branch] * (gain / size[2] as f64) / reducer.total(positive.sum(None)).clamp_min(1.0));
                visibility.push(logits.binary_cross_entropy_with_logits(&seen, Some(&weights), None, Reduction::Sum));
                grad.select(3, 4).copy_(&((logits.sigmoid() - seen) * weights));
            }
            grads.push(grad.flatten(2, 3));
        }
        grads.extend(leaf_grads.pop());
        terms.extend(visibility.into_iter().reduce(|many, one| many + one));
        ExtraLoss { terms: Tensor::stack(&terms, 0).detach(), grads }
    }
}

/// The rows of a matrix at each of `index`, of any shape.
fn rows(matrix: &Tensor, index: &Tensor) -> Tensor {
    matrix.index_select(0, &index.reshape([-1])).unflatten(0, index.size())
}
