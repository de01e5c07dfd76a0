//! The built-in loss and its gradient by our own kernels, whose cost follows the objects' candidates.

use super::Batch;
use super::assign::picks;
use crate::model::Branch;
use plumbline_accel::kernels::{BranchLoss, Grid, branch_loss};
use tch::Tensor;

impl Batch<'_> {
    /// [`Batch::terms`], and the gradient of their sum, times `seed`, by each output.
    pub(crate) fn fused_terms(&self, side: usize, seed: &Tensor, grid: Grid) -> (Tensor, Vec<Tensor>) {
        let (criterion, share) = (self.criterion, self.one_to_many_share);
        let branches = [(Branch::OneToMany, share.shallow_clone()), (Branch::OneToOne, 1f64 - share)];
        let [many, one] = branches.map(|(branch, share)| {
            let stems = self.branch(branch);
            let loss = BranchLoss {
                logits: &stems[0],
                distances: &stems[1],
                angles: criterion.angles(stems),
                labels: &self.targets.rows,
                side: side as i64,
                picks: picks(branch),
                most_kept: if branch == Branch::OneToMany { picks(branch) } else { 1 },
                turned_overlap: criterion.settings.turned_overlap,
                nearest_sides: criterion.settings.nearest_sides,
                gains: &(&criterion.gains * share),
                seed,
            };
            branch_loss(&loss, grid)
        });
        (many.0 + one.0, many.1.into_iter().chain(one.1).collect())
    }
}
