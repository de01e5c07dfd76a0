//! Task-aligned assignment (Feng et al., arXiv 2108.07755) with the paper's rule for small targets.

use super::extra::{Positives, rows_or_zeros};
use super::upright::UprightBoxes;
use super::{RotatedBoxes, Targets};
use crate::model::{Branch, STRIDES};
use tch::{Kind, Tensor};

/// The most elements in one (batch, objects, anchors) tensor: 64 MiB in fp32.
pub const SLICE_ELEMENTS: i64 = 1 << 24;

/// Marks an anchor that an object cannot have. A zero would tie with a candidate whose overlap is nil.
const EXCLUDED: f64 = -1.0;

/// The anchors that an object asks for.
pub fn picks(branch: Branch) -> i64 {
    if branch == Branch::OneToMany { 10 } else { 7 }
}

/// Each anchor's object. The public tensors are (batch, anchors).
pub struct Assignment {
    pub positive: Tensor,
    /// The object's index; on background, some index that is safe to gather.
    pub object: Tensor,
    /// The class target, which also weights the shape losses; 0 on background.
    pub quality: Tensor,
    /// As in [`Positives`].
    anchor_of: Tensor,
}

impl Assignment {
    pub fn positives(self) -> Positives {
        let every_anchor = Tensor::arange(self.object.size()[1], (Kind::Int64, self.object.device())).unsqueeze(1);
        let slot =
            rows_or_zeros(&self.anchor_of, &self.object).eq_tensor(&every_anchor).to_kind(Kind::Uint8).argmax(2, false);
        let slot_of = (self.object * self.anchor_of.size()[2] + slot).masked_fill(&self.positive.logical_not(), -1);
        Positives { anchor_of: self.anchor_of, slot_of }
    }
}

/// A branch's predictions, detached.
pub struct Assigner<'a> {
    pub branch: Branch,
    /// (batch, anchors, classes)
    pub logits: Tensor,
    pub predicted: UprightBoxes,
    /// With them the overlap is their ProbIoU.
    pub turned: Option<RotatedBoxes>,
    pub anchors: &'a Tensor,
    pub slice_elements: i64,
}

/// The anchors that objects ask for. All are (batch, objects, picks).
struct Picks {
    anchor: Tensor,
    alignment: Tensor,
    overlap: Tensor,
}

impl Assigner<'_> {
    pub fn assign(&self, targets: &Targets) -> Assignment {
        let (batch, objects, anchors) = (targets.rows.size()[0], targets.rows.size()[1], self.anchors.size()[0]);
        let device = self.logits.device();
        let mut best = Tensor::full([batch, anchors], EXCLUDED, (self.logits.kind(), device));
        let mut owner = Tensor::zeros([batch, anchors], (Kind::Int64, device));
        // Filled in place: on the CPU, a tensor kept from each slice would pin that slice's freed memory in the heap.
        let [anchor, alignment, overlap] = [Kind::Int64, best.kind(), best.kind()]
            .map(|kind| Tensor::zeros([batch, objects, picks(self.branch)], (kind, device)));
        let slice_len = (self.slice_elements / (batch * anchors)).max(1);
        for start in (0..objects).step_by(slice_len as usize) {
            let slice = |all: &Tensor| all.narrow(1, start, slice_len.min(objects - start));
            let (picks, claims) = self.pick(&Targets::of_rows(slice(&targets.rows)));
            // An anchor goes to the best aligned of those that picked it. `max` and `>` both favour the lowest index.
            let (claim, claimant) = claims.max_dim(1, false);
            let wins = claim.gt_tensor(&best);
            owner = (claimant + start).where_self(&wins, &owner);
            best = claim.where_self(&wins, &best);
            for (all, part) in [(&anchor, picks.anchor), (&alignment, picks.alignment), (&overlap, picks.overlap)] {
                slice(all).copy_(&part);
            }
        }

        // Everything below gathers. A deterministic scatter of values would sort, and wait for the host.
        let winner = owner.gather(1, &anchor.flatten(1, 2), false).view_as(&anchor);
        let lost = winner.ne_tensor(&Tensor::arange(objects, (Kind::Int64, device)).unsqueeze(1));
        let alignment = alignment.masked_fill(&lost, EXCLUDED);
        let (top_alignment, top_pick) = alignment.max_dim(2, true);
        let of_owner = |per_object: Tensor| per_object.squeeze_dim(2).gather(1, &owner, false);
        let mut positive = best.ge(0.0);
        let mut anchor_of = anchor.masked_fill(&alignment.lt(0.0), -1);
        let top_overlap = match self.branch {
            Branch::OneToMany => overlap.masked_fill(&alignment.lt(0.0), 0.0).amax([2], true),
            Branch::OneToOne => {
                let kept = of_owner(anchor.gather(2, &top_pick, false));
                positive = positive.logical_and(&kept.eq_tensor(&Tensor::arange(anchors, (Kind::Int64, device))));
                anchor_of = anchor_of.gather(2, &top_pick, false);
                overlap.gather(2, &top_pick, false)
            }
        };
        // Early alignments are far below 1e-9, so an added epsilon would wipe the targets out.
        let relative = best / of_owner(top_alignment).clamp_min(f64::from(f32::MIN_POSITIVE));
        let quality = (relative * of_owner(top_overlap)).masked_fill(&positive.logical_not(), 0.0);
        Assignment { positive, object: owner, quality, anchor_of }
    }

    /// Each object's best candidates, and as (batch, objects, anchors) their alignment, all else excluded.
    fn pick(&self, objects: &Targets) -> (Picks, Tensor) {
        let overlap = match &self.turned {
            Some(turned) => turned.unsqueeze(1).prob_iou(&objects.rotated().unsqueeze(2)),
            None => self.predicted.unsqueeze(1).iou(&objects.upright().unsqueeze(2), 1e-9),
        };
        let classes = objects.classes().unsqueeze(2).expand_as(&overlap);
        let confidence = self.logits.transpose(1, 2).gather(1, &classes, false).sigmoid();
        let alignment =
            (confidence * overlap.pow_tensor_scalar(3).square()).masked_fill(&self.outside(objects), EXCLUDED);
        let (picked, anchor) = alignment.topk(picks(self.branch), 2, true, true);
        let unpicked = Tensor::ones(alignment.size(), (Kind::Bool, alignment.device())).scatter_value_(2, &anchor, 0);
        let overlap = overlap.gather(2, &anchor, false);
        (Picks { anchor, alignment: picked, overlap }, alignment.masked_fill(&unpicked, EXCLUDED))
    }

    /// (batch, objects, anchors): true where the anchor is no candidate.
    fn outside(&self, objects: &Targets) -> Tensor {
        let boxes = objects.rotated();
        // A side shorter than the finest stride may hold no anchor, so it counts as the next stride.
        // Padding gets a negative reach, which holds none.
        let absent = objects.present().logical_not();
        let reach = |side: &Tensor| {
            let side = side.masked_fill(&side.lt(STRIDES[0] as f64), STRIDES[1] as f64);
            (side / 2.0).masked_fill(&absent, -1.0).unsqueeze(2)
        };
        let dx = self.anchors.select(1, 0) - boxes.cx.unsqueeze(2);
        let dy = self.anchors.select(1, 1) - boxes.cy.unsqueeze(2);
        let (cos, sin) = (boxes.angle.cos().unsqueeze(2), boxes.angle.sin().unsqueeze(2));
        let (along, across) = ((&dx * &cos).addcmul(&dy, &sin), (dy * cos).addcmul(&dx, &-sin));
        along.abs().gt_tensor(&reach(&boxes.w)).logical_or(&across.abs().gt_tensor(&reach(&boxes.h)))
    }
}
