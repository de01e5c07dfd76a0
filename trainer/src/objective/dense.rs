//! The built-in loss of one branch, computed on every anchor and masked.

use super::assign::{Assigner, Assignment, Choice, SLICE_ELEMENTS};
use super::upright::UprightBoxes;
use super::{Peers, RotatedBoxes, Targets};
use crate::config::LossSettings;
use crate::model::{Branch, Stem};
use crate::task::Rules;
use tch::{Kind, Reduction, Tensor};

/// The built-in objective for one task and input size.
pub struct Criterion {
    pub task: Rules,
    pub peers: Peers,
    pub(super) anchors: Tensor,
    pub(super) slice_elements: i64,
    pub term_names: Vec<&'static str>,
    /// Of the class and box terms.
    pub(super) gains: Tensor,
    pub(super) class_weights: Option<Tensor>,
    pub(super) settings: LossSettings,
}

/// Each anchor's prediction beside its object's label. Background anchors hold harmless filler.
pub struct Matched {
    pub predicted: UprightBoxes,
    /// The stem of oriented boxes.
    pub angles: Option<Tensor>,
    /// With a row for each anchor.
    pub target: Targets,
    /// (anchors)
    pub stride: Tensor,
    /// The setting of that name.
    pub nearest_sides: bool,
}

impl Criterion {
    /// Losses are computed in the number format of `anchors`.
    pub fn new(task: Rules, anchors: Tensor, settings: &LossSettings, classes: &[String]) -> Self {
        let terms = [("class", settings.class_gain)].into_iter().chain(task.shape_terms(settings));
        let (mut term_names, gains): (Vec<_>, Vec<_>) = terms.unzip();
        term_names.extend(task.extra().iter().flat_map(|extra| extra.term_names()));
        let on_device = |values: &[f64]| Tensor::from_slice(values).to_kind(anchors.kind()).to_device(anchors.device());
        let (gains, class_weights) = (on_device(&gains), settings.class_weights.of(classes).map(|all| on_device(&all)));
        Self {
            task,
            peers: Peers::default(),
            anchors,
            slice_elements: SLICE_ELEMENTS,
            term_names,
            gains,
            class_weights,
            settings: settings.clone(),
        }
    }

    pub(super) fn angles<'a>(&self, stems: &'a [Tensor]) -> Option<&'a Tensor> {
        self.task.heads().stems.iter().position(|&stem| stem == Stem::Angle).map(|position| &stems[position])
    }

    pub(super) fn assign(&self, branch: Branch, stems: &[Tensor], targets: &Targets) -> Assignment {
        let predicted = UprightBoxes::decode(&stems[1].detach(), &self.anchors);
        let logits = stems[0].detach();
        let angles = self.angles(stems).filter(|_| self.settings.turned_overlap);
        let turned = angles.map(|stem| RotatedBoxes::decode(&predicted, &stem.detach(), &self.anchors.select(1, 2)));
        let (choice, slice_elements) = (Choice::of(branch, &self.settings), self.slice_elements);
        Assigner { branch, choice, logits, predicted, turned, anchors: &self.anchors, slice_elements }.assign(targets)
    }

    /// The class and box terms, gains applied, normalised by the sum of the whole batch's class targets.
    pub(super) fn box_terms(&self, assignment: &Assignment, stems: &[Tensor], targets: &Targets) -> Tensor {
        let Assignment { positive, object, quality, .. } = assignment;
        let background = positive.logical_not();
        let rows = object.unsqueeze(2).expand([-1, -1, Targets::COLUMNS as i64], false);
        let target = Targets::of_rows(targets.rows.gather(1, &rows, false));

        let logits = &stems[0];
        let every_class = Tensor::arange(logits.size()[2], (Kind::Int64, logits.device()));
        let wanted = target.classes().unsqueeze(2).eq_tensor(&every_class) * quality.unsqueeze(2);
        let mut sums =
            vec![logits.binary_cross_entropy_with_logits(&wanted, self.class_weights.as_ref(), None, Reduction::Sum)];

        // 0 × NaN is NaN, so background is masked by selection: here for the backward pass, below for the forward one.
        let harmless = |stem: &Tensor| stem.masked_fill(&background.unsqueeze(2), 1.0);
        let matched = Matched {
            predicted: UprightBoxes::decode(&harmless(&stems[1]), &self.anchors),
            angles: self.angles(stems).map(harmless),
            target,
            stride: self.anchors.select(1, 2),
            nearest_sides: self.settings.nearest_sides,
        };
        let losses = self.task.shape_losses(&matched);
        sums.extend(losses.iter().map(|loss| (loss.masked_fill(&background, 0.0) * quality).sum(None)));
        Tensor::stack(&sums, 0) * (&self.gains / self.peers.total(quality.sum(None)).clamp_min(1.0))
    }
}
