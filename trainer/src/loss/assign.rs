//! Task-aligned assignment (Feng et al., arXiv 2108.07755) with the YOLO26 paper's rule for small targets.

use super::extra::{Positives, rows_or_zeros};
use super::upright::UprightBoxes;
use super::{RotatedBoxes, Targets};
use crate::config::LossSettings;
use crate::model::{Branch, STRIDES};
use tch::{Kind, Tensor};

/// The most elements in one (batch, objects, anchors) tensor: 64 MiB in fp32.
pub const SLICE_ELEMENTS: i64 = 1 << 24;

/// The alignment of an anchor that is not a candidate. Zero would tie with a candidate that has no overlap.
const EXCLUDED: f64 = -1.0;

/// How one branch chooses an object's anchors.
#[derive(Clone, Copy)]
pub struct AssignRule {
    /// How many of its candidates an object picks.
    pub top_k: i64,
    /// Candidates are ranked by their alignment: the class score times the overlap to this power.
    pub power: i64,
    /// An object thinner than this many pixels covers few anchors or none, so that side is widened to 16 pixels.
    pub thin_side: i64,
}

impl AssignRule {
    pub fn of(branch: Branch, settings: &LossSettings) -> Self {
        let (top_k, power) = match branch {
            Branch::OneToMany => (10, settings.one_to_many_power as i64),
            Branch::OneToOne => (7, settings.one_to_one_power as i64),
        };
        Self { top_k, power, thin_side: settings.thin_side as i64 }
    }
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
    pub rule: AssignRule,
    /// (batch, anchors, classes)
    pub logits: Tensor,
    pub predicted: UprightBoxes,
    /// If given, the overlap is the ProbIoU of these boxes instead of the IoU of `predicted`.
    pub oriented: Option<RotatedBoxes>,
    pub anchors: &'a Tensor,
    pub slice_elements: i64,
}

/// The anchors that objects pick. All are (batch, objects, top_k).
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
            .map(|kind| Tensor::zeros([batch, objects, self.rule.top_k], (kind, device)));
        let slice_len = (self.slice_elements / (batch * anchors)).max(1);
        for start in (0..objects).step_by(slice_len as usize) {
            let slice = |all: &Tensor| all.narrow(1, start, slice_len.min(objects - start));
            let (picks, claims) = self.pick(&Targets::of_rows(slice(&targets.rows)));
            // If several objects pick an anchor, the one with the highest alignment gets it. Ties go to the lowest index.
            let (claim, claimant) = claims.max_dim(1, false);
            let wins = claim.gt_tensor(&best);
            owner = (claimant + start).where_self(&wins, &owner);
            best = claim.where_self(&wins, &best);
            for (all, part) in [(&anchor, picks.anchor), (&alignment, picks.alignment), (&overlap, picks.overlap)] {
                slice(all).copy_(&part);
            }
        }

        // The rest uses only gathers: a deterministic scatter sorts and waits for the host, which a CUDA graph forbids.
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
        // Early in training, alignments are far below 1e-9. Adding an epsilon here would make the targets nearly zero.
        let relative = best / of_owner(top_alignment).clamp_min(f64::from(f32::MIN_POSITIVE));
        let quality = (relative * of_owner(top_overlap)).masked_fill(&positive.logical_not(), 0.0);
        Assignment { positive, object: owner, quality, anchor_of }
    }

    /// Each object's best candidates. The second result is their alignment as (batch, objects, anchors), with
    /// [`EXCLUDED`] for all other anchors.
    fn pick(&self, objects: &Targets) -> (Picks, Tensor) {
        let overlap = match &self.oriented {
            Some(oriented) => oriented.unsqueeze(1).prob_iou(&objects.rotated().unsqueeze(2)),
            None => self.predicted.unsqueeze(1).iou(&objects.upright().unsqueeze(2), 1e-9),
        };
        let classes = objects.classes().unsqueeze(2).expand_as(&overlap);
        let confidence = self.logits.transpose(1, 2).gather(1, &classes, false).sigmoid();
        let raised = match self.rule.power {
            // libtorch has fast forms only up to the third power.
            6 => overlap.pow_tensor_scalar(3).square(),
            power => overlap.pow_tensor_scalar(power),
        };
        let alignment = (confidence * raised).masked_fill(&self.outside(objects), EXCLUDED);
        let (picked, anchor) = alignment.topk(self.rule.top_k, 2, true, true);
        let unpicked = Tensor::ones(alignment.size(), (Kind::Bool, alignment.device())).scatter_value_(2, &anchor, 0);
        let overlap = overlap.gather(2, &anchor, false);
        (Picks { anchor, alignment: picked, overlap }, alignment.masked_fill(&unpicked, EXCLUDED))
    }

    /// (batch, objects, anchors): true where the anchor is no candidate.
    fn outside(&self, objects: &Targets) -> Tensor {
        let boxes = objects.rotated();
        // Padding objects get a negative half-side, so that no anchor lies inside them.
        let absent = objects.present().logical_not();
        let half_side = |side: &Tensor| {
            let side = side.masked_fill(&side.lt(self.rule.thin_side), 2 * STRIDES[0] as i64);
            (side / 2.0).masked_fill(&absent, -1.0).unsqueeze(2)
        };
        let dx = self.anchors.select(1, 0) - boxes.cx.unsqueeze(2);
        let dy = self.anchors.select(1, 1) - boxes.cy.unsqueeze(2);
        let (cos, sin) = (boxes.angle.cos().unsqueeze(2), boxes.angle.sin().unsqueeze(2));
        let (along, across) = ((&dx * &cos).addcmul(&dy, &sin), (dy * cos).addcmul(&dx, &-sin));
        along.abs().gt_tensor(&half_side(&boxes.w)).logical_or(&across.abs().gt_tensor(&half_side(&boxes.h)))
    }
}
