//! The built-in loss of one branch, computed on every anchor and masked.

use super::assign::{AssignRule, Assigner, Assignment, SLICE_ELEMENTS};
use super::upright::UprightBoxes;
use super::{Reducer, RotatedBoxes, Targets};
use crate::config::LossSettings;
use crate::loss::ExtraTerms;
use crate::model::{Branch, Head};
use std::sync::Arc;
use tch::{Kind, Reduction, Tensor};

/// What a task adds to the loss. The provided methods are those of upright boxes.
pub trait TaskLoss {
    fn head(&self) -> Head;

    /// The name and gain of each of [`TaskLoss::shape_losses`].
    fn shape_terms(&self, gains: &LossSettings) -> Vec<(&'static str, f64)> {
        vec![("box", gains.box_gain), ("l1", gains.l1_gain)]
    }

    /// (batch, anchors) for each term, before weighting. Only the entries of positive anchors are used.
    fn shape_losses(&self, matched: &Matched) -> Vec<Tensor> {
        let (predicted, target) = (&matched.predicted, matched.target.upright());
        // An untrained head predicts many boxes with a negative width or height. CIoU cannot correct those; L1 can.
        vec![predicted.ciou_loss(&target), l1_in_strides(predicted.edges(), target.edges(), &matched.stride)]
    }

    /// Which of one branch's outputs holds the angles, if the boxes are oriented.
    fn angles<'a>(&self, _outputs: &'a [Tensor]) -> Option<&'a Tensor> {
        None
    }

    /// The terms beyond those of the classes and the boxes.
    fn extra(&self) -> Option<&dyn ExtraTerms> {
        None
    }
}

/// The sum of the absolute errors, in strides. In pixels it would outweigh the classification term.
pub fn l1_in_strides(predicted: [&Tensor; 4], target: [&Tensor; 4], stride: &Tensor) -> Tensor {
    let [a, b, c, d] = std::array::from_fn(|index| (predicted[index] - target[index]).abs());
    (a + b + c + d) / stride
}

/// The built-in objective for one task and input size.
pub struct Criterion {
    pub task: Arc<dyn TaskLoss>,
    pub reducer: Reducer,
    pub anchors: Tensor,
    pub slice_elements: i64,
    pub term_names: Vec<&'static str>,
    /// Of the class and box terms.
    pub gains: Tensor,
    pub class_weights: Option<Tensor>,
    pub settings: LossSettings,
}

/// Each anchor's prediction and the label assigned to it. Background anchors hold finite dummy values.
pub struct Matched {
    pub predicted: UprightBoxes,
    /// The angle output, if the boxes are oriented.
    pub angles: Option<Tensor>,
    /// With a row for each anchor.
    pub target: Targets,
    /// (anchors)
    pub stride: Tensor,
}

impl Criterion {
    /// Losses are computed in the number format of `anchors`.
    pub fn new(task: Arc<dyn TaskLoss>, anchors: Tensor, settings: &LossSettings, classes: &[String]) -> Self {
        let terms = [("class", settings.class_gain)].into_iter().chain(task.shape_terms(settings));
        let (mut term_names, gains): (Vec<_>, Vec<_>) = terms.unzip();
        term_names.extend(task.extra().iter().flat_map(|extra| extra.term_names()));
        let on_device = |values: &[f64]| Tensor::from_slice(values).to_kind(anchors.kind()).to_device(anchors.device());
        let (gains, class_weights) = (on_device(&gains), settings.class_weights.of(classes).map(|all| on_device(&all)));
        Self {
            task,
            reducer: Reducer::default(),
            anchors,
            slice_elements: SLICE_ELEMENTS,
            term_names,
            gains,
            class_weights,
            settings: settings.clone(),
        }
    }

    pub fn assign(&self, branch: Branch, outputs: &[Tensor], targets: &Targets) -> Assignment {
        let (logits, distances) = (outputs[0].detach(), outputs[1].detach());
        let predicted = UprightBoxes::decode(&distances, &self.anchors);
        let angles = self.task.angles(outputs).filter(|_| self.settings.turned_overlap);
        let oriented =
            angles.map(|angles| RotatedBoxes::decode(&predicted, &angles.detach(), &self.anchors.select(1, 2)));
        let (rule, slice_elements) = (AssignRule::of(branch, &self.settings), self.slice_elements);
        Assigner { branch, rule, logits, predicted, oriented, anchors: &self.anchors, slice_elements }.assign(targets)
    }

    /// The class and box terms, gains applied, normalised by the sum of the whole batch's class targets.
    pub fn class_and_box_terms(&self, assignment: &Assignment, outputs: &[Tensor], targets: &Targets) -> Tensor {
        let Assignment { positive, object, quality, .. } = assignment;
        let background = positive.logical_not();
        let rows = object.unsqueeze(2).expand([-1, -1, Targets::COLUMNS as i64], false);
        let target = Targets::of_rows(targets.rows.gather(1, &rows, false));

        let (logits, distances) = (&outputs[0], &outputs[1]);
        let every_class = Tensor::arange(logits.size()[2], (Kind::Int64, logits.device()));
        let wanted = target.classes().unsqueeze(2).eq_tensor(&every_class) * quality.unsqueeze(2);
        let mut sums =
            vec![logits.binary_cross_entropy_with_logits(&wanted, self.class_weights.as_ref(), None, Reduction::Sum)];

        // Multiplying by zero would keep a NaN, so the background is overwritten instead. Overwriting the inputs here
        // protects the backward pass, and overwriting the losses below protects the forward pass.
        let masked = |output: &Tensor| output.masked_fill(&background.unsqueeze(2), 1.0);
        let matched = Matched {
            predicted: UprightBoxes::decode(&masked(distances), &self.anchors),
            angles: self.task.angles(outputs).map(masked),
            target,
            stride: self.anchors.select(1, 2),
        };
        let losses = self.task.shape_losses(&matched);
        sums.extend(losses.iter().map(|loss| (loss.masked_fill(&background, 0.0) * quality).sum(None)));
        Tensor::stack(&sums, 0) * (&self.gains / self.reducer.total(quality.sum(None)).clamp_min(1.0))
    }
}
