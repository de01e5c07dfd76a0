//! Average precision of a resample of the images, without matching the detections again. A bootstrap needs many.

use super::AT_50;
use super::curve::average_precision;
use super::matching::{Judged, THRESHOLDS, Verdict};

/// Which detections were right, and in which images.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matches(pub(super) Vec<Judged>);

impl Matches {
    /// AP50 and AP50-95 by class index, as if image `i` had been given `copies[i]` times. `None` for a class that
    /// then has no object.
    ///
    /// # Panics
    /// If `copies` is shorter than the list of images that was scored.
    pub fn resampled(&self, copies: &[usize]) -> Vec<Option<[f64; 2]>> {
        self.0.iter().map(|class| of_class(class, copies)).collect()
    }

    /// The score of each detection that counts at an IoU of 0.5, and whether it is right there. They are in no order.
    pub fn at_50(&self) -> impl Iterator<Item = (f64, bool)> {
        let outcomes = self.0.iter().flat_map(|class| &class.detections);
        let counted = outcomes.filter(|outcome| outcome.verdicts[AT_50] != Verdict::Ignored);
        counted.map(|outcome| (outcome.score, outcome.verdicts[AT_50] == Verdict::Right))
    }
}

fn of_class(class: &Judged, copies: &[usize]) -> Option<[f64; 2]> {
    let objects: usize = class.objects_by_image.iter().map(|&(image, objects)| copies[image] * objects).sum();
    if objects == 0 {
        return None;
    }
    // For each IoU threshold: the precision at each right detection, and the ignored detections so far.
    let mut levels = [(); THRESHOLDS.len()].map(|()| (Vec::new(), 0));
    let mut before = 0;
    for outcome in &class.detections {
        let copies = copies[outcome.image as usize];
        // Most detections are wrong at every threshold.
        if copies > 0 && outcome.verdicts != [Verdict::Wrong; _] {
            for (verdict, (precisions, ignored)) in outcome.verdicts.iter().zip(&mut levels) {
                match verdict {
                    Verdict::Right => {
                        for copy in 1..=copies {
                            precisions.push((precisions.len() + 1) as f64 / (before - *ignored + copy) as f64);
                        }
                    }
                    Verdict::Ignored => *ignored += copies,
                    Verdict::Wrong => {}
                }
            }
        }
        before += copies;
    }
    let by_level = levels.map(|(precisions, _)| average_precision(precisions, objects));
    Some([by_level[AT_50], by_level.iter().sum::<f64>() / by_level.len() as f64])
}
