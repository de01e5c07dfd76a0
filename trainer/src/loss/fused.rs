//! The built-in loss and its gradient, computed by our own kernels. Their cost grows with the candidate anchors only.

use super::Batch;
use super::assign::AssignRule;
use super::extra::Positives;
use crate::model::Branch;
use plumbline_accel::kernels::{BranchLoss, BranchResult, Grid, branch_loss};
use tch::Tensor;

impl Batch<'_> {
    /// [`Batch::terms`], and the gradient of their sum with respect to each output, multiplied by `loss_scale`.
    pub(crate) fn fused_terms(&self, side: usize, loss_scale: &Tensor, grid: Grid) -> (Tensor, Vec<Tensor>) {
        let criterion = self.criterion;
        let [mut many, mut one] = [Branch::OneToMany, Branch::OneToOne].map(|branch| {
            let outputs = self.branch(branch);
            let AssignRule { top_k, power, thin_side } = AssignRule::of(branch, &criterion.settings);
            let loss = BranchLoss {
                logits: &outputs[0],
                distances: &outputs[1],
                angles: criterion.task.angles(outputs),
                labels: &self.targets.rows,
                side: side as i64,
                top_k,
                power,
                thin_side,
                most_kept: if branch == Branch::OneToMany { top_k } else { 1 },
                turned_overlap: criterion.settings.turned_overlap,
                nearest_sides: criterion.settings.nearest_sides,
                gains: &(&criterion.gains * self.share(branch)),
                class_weights: criterion.class_weights.as_ref(),
                scale: loss_scale,
                total: &|sum| criterion.reducer.total(sum),
            };
            branch_loss(&loss, grid)
        });
        let (mut terms, mut shared_grads) = (&many.terms + &one.terms, Vec::new());
        let positives = |result: &BranchResult| Positives {
            anchor_of: result.anchor_of.shallow_clone(),
            slot_of: result.slot_of.shallow_clone(),
        };
        if let Some(extra) = self.extra_loss(|| [&many, &one].map(positives), Some(grid)) {
            // In place, because each is as large as its output.
            let mut grads = extra.grads.into_iter().map(|mut grad| grad.g_mul_(loss_scale));
            many.grads.extend(grads.next());
            one.grads.extend(grads.next());
            (shared_grads, terms) = (grads.collect(), Tensor::cat(&[terms, extra.terms], 0));
        }
        (terms, [many.grads, one.grads, shared_grads].into_iter().flatten().collect())
    }
}
