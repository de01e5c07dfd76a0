//! The built-in loss and its gradient by our own kernels, whose cost follows the objects' candidates.

use super::Batch;
use super::assign::Choice;
use super::extra::Positives;
use crate::model::Branch;
use plumbline_accel::kernels::{BranchLoss, BranchResult, Grid, branch_loss};
use tch::Tensor;

impl Batch<'_> {
    /// [`Batch::terms`], and the gradient of their sum, times `seed`, by each output.
    pub(crate) fn fused_terms(&self, side: usize, seed: &Tensor, grid: Grid) -> (Tensor, Vec<Tensor>) {
        let criterion = self.criterion;
        let [mut many, mut one] = [Branch::OneToMany, Branch::OneToOne].map(|branch| {
            let stems = self.branch(branch);
            let Choice { picks, power, thin_side } = Choice::of(branch, &criterion.settings);
            let loss = BranchLoss {
                logits: &stems[0],
                distances: &stems[1],
                angles: criterion.angles(stems),
                labels: &self.targets.rows,
                side: side as i64,
                picks,
                power,
                thin_side,
                most_kept: if branch == Branch::OneToMany { picks } else { 1 },
                turned_overlap: criterion.settings.turned_overlap,
                nearest_sides: criterion.settings.nearest_sides,
                gains: &(&criterion.gains * self.share(branch)),
                class_weights: criterion.class_weights.as_ref(),
                seed,
                total: &|sum| criterion.peers.total(sum),
            };
            branch_loss(&loss, grid)
        });
        let (mut terms, mut by_shared) = (&many.terms + &one.terms, Vec::new());
        let positives = |result: &BranchResult| Positives {
            anchor_of: result.anchor_of.shallow_clone(),
            slot_of: result.slot_of.shallow_clone(),
        };
        if let Some(extra) = self.extra_loss(|| [&many, &one].map(positives), Some(grid)) {
            let mut slopes = extra.slopes.iter().map(|slope| (slope * seed).contiguous());
            many.slopes.extend(slopes.next());
            one.slopes.extend(slopes.next());
            (by_shared, terms) = (slopes.collect(), Tensor::cat(&[terms, extra.terms], 0));
        }
        (terms, [many.slopes, one.slopes, by_shared].into_iter().flatten().collect())
    }
}
