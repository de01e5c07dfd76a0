//! The threshold on scores that gives the best F1, at an IoU of 0.5.

use super::AT_50;
use super::matching::{Judged, Verdict};

/// Thresholds are whole thousandths, so the one that is printed is the one that was scored.
const STEPS: usize = 1000;

/// What is right, wrong and missed among the detections that reach a threshold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    /// Detections that match an object.
    pub right: usize,
    /// Detections that match none. A second detection of an object is wrong.
    pub wrong: usize,
    /// Objects that no detection matches.
    pub missed: usize,
}

impl Counts {
    /// The share of the detections that are right. `None` if there are none.
    pub fn precision(self) -> Option<f64> {
        (self.right + self.wrong > 0).then(|| self.right as f64 / (self.right + self.wrong) as f64)
    }

    /// The share of the objects that are found. `None` if there are none.
    pub fn recall(self) -> Option<f64> {
        (self.right + self.missed > 0).then(|| self.right as f64 / (self.right + self.missed) as f64)
    }

    fn f1(self) -> f64 {
        (2 * self.right) as f64 / (2 * self.right + self.wrong + self.missed).max(1) as f64
    }
}

/// The threshold with the best F1 over all classes together.
#[derive(Clone, Debug, PartialEq)]
pub struct BestThreshold {
    /// The lowest score that is kept: a multiple of 0.001.
    pub score: f64,
    /// Over all classes.
    pub total: Counts,
    /// By class index.
    pub classes: Vec<Counts>,
}

impl BestThreshold {
    /// `None` if no threshold keeps a right detection.
    pub(super) fn of(classes: &[Judged]) -> Option<Self> {
        let score_of = |step: usize| step as f64 / STEPS as f64;
        let thresholds = Vec::from_iter((1..=STEPS).map(score_of));
        // At each step: the right and the wrong detections that reach this threshold, but not the next.
        let mut histogram = vec![[0, 0]; STEPS + 1];
        for outcome in classes.iter().flat_map(|class| &class.detections) {
            let [right, wrong] = &mut histogram[thresholds.partition_point(|&threshold| threshold <= outcome.score)];
            *right += usize::from(outcome.verdicts[AT_50] == Verdict::Right);
            *wrong += usize::from(outcome.verdicts[AT_50] == Verdict::Wrong);
        }
        let objects = classes.iter().map(|class| class.objects).sum();
        let mut counts = Counts { missed: objects, ..Counts::default() };
        let (mut best, mut lowest_step, mut highest_step) = (counts, 0, 0);
        for step in (1..=STEPS).rev() {
            let [right, wrong] = histogram[step];
            counts = Counts { right: counts.right + right, wrong: counts.wrong + wrong, missed: counts.missed - right };
            if counts.f1() > best.f1() {
                (best, highest_step) = (counts, step);
            }
            if counts == best {
                lowest_step = step;
            }
        }
        // A range of thresholds keeps the same detections. Its middle leaves the most room for new images.
        let score = score_of((lowest_step + highest_step) / 2);
        let classes = classes.iter().map(|class| counts_from(class, score)).collect();
        (best.right > 0).then_some(Self { score, total: best, classes })
    }
}

fn counts_from(class: &Judged, threshold: f64) -> Counts {
    let kept = class.detections.iter().filter(|outcome| outcome.score >= threshold);
    let count = |verdict| kept.clone().filter(|outcome| outcome.verdicts[AT_50] == verdict).count();
    let right = count(Verdict::Right);
    Counts { right, wrong: count(Verdict::Wrong), missed: class.objects - right }
}
