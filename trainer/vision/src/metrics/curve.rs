//! From right and wrong detections to precision and recall.

use super::matching::{Judged, THRESHOLDS, Verdict};

/// The classes that have objects in one range of size.
pub(super) struct Table {
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    pub class: usize,
    pub objects: usize,
    pub curves: [Curve; THRESHOLDS.len()],
}

/// One class at one IoU threshold.
pub(super) struct Curve {
    /// Averaged over the recalls 0, 0.01, ..., 1.
    pub precision: f64,
    pub recall: f64,
    /// With only the best 1, 10 and 100 detections of the class in each image.
    pub recall_at_1: f64,
    pub recall_at_10: f64,
    pub recall_at_100: f64,
}

impl Table {
    pub fn of(classes: &[Judged]) -> Self {
        let row = |(class, judged): (usize, &Judged)| Row {
            class,
            objects: judged.objects,
            curves: std::array::from_fn(|level| Curve::of(judged, level)),
        };
        Self { rows: classes.iter().enumerate().filter(|(_, judged)| judged.objects > 0).map(row).collect() }
    }

    /// Over classes and thresholds.
    pub fn mean(&self, figure: impl Fn(&Curve) -> f64) -> Option<f64> {
        mean(self.rows.iter().flat_map(|row| &row.curves).map(figure))
    }

    /// Over classes, at one threshold.
    pub fn mean_at(&self, level: usize, figure: impl Fn(&Curve) -> f64) -> Option<f64> {
        mean(self.rows.iter().map(|row| figure(&row.curves[level])))
    }
}

impl Curve {
    fn of(judged: &Judged, level: usize) -> Self {
        // Recall rises only at a right detection, and precision peaks there, so no other rank matters.
        let (mut precisions, mut ranks) = (Vec::new(), Vec::new());
        let counted = judged.detections.iter().filter(|outcome| outcome.verdicts[level] != Verdict::Ignored);
        for (before, outcome) in counted.enumerate() {
            if outcome.verdicts[level] == Verdict::Right {
                ranks.push(outcome.rank);
                precisions.push(ranks.len() as f64 / (before + 1) as f64);
            }
        }
        let recall = |right: usize| right as f64 / judged.objects as f64;
        let recall_at = |most: usize| recall(ranks.iter().filter(|&&rank| rank < most).count());
        Self {
            precision: average_precision(precisions, judged.objects),
            recall: recall(ranks.len()),
            recall_at_1: recall_at(1),
            recall_at_10: recall_at(10),
            recall_at_100: recall_at(100),
        }
    }
}

/// From the precision at each right detection, in the order of falling scores.
pub(super) fn average_precision(mut precisions: Vec<f64>, objects: usize) -> f64 {
    for later in (1..precisions.len()).rev() {
        precisions[later - 1] = precisions[later - 1].max(precisions[later]);
    }
    let mut reached = 0;
    // COCO's scorer compares with `step * 0.01`, which is not always the f64 nearest to step / 100.
    let sampled = (0..=100).map(|step| {
        while reached < precisions.len() && ((reached + 1) as f64 / objects as f64) < f64::from(step) * 0.01 {
            reached += 1;
        }
        precisions.get(reached).copied().unwrap_or(0.0)
    });
    sampled.sum::<f64>() / 101.0
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}
