//! Deciding, image by image, which detections are right.

use super::overlap::Overlap;
use super::{Scored, Truth};
use crate::geometry::Detection;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The IoU thresholds, bit for bit those of COCO's scorer, whose ninth falls just short of 0.9.
pub(super) const THRESHOLDS: [f64; 10] = [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95];

/// One way of scoring.
pub(super) struct Protocol<O, const SIZES: usize> {
    pub overlap: O,
    /// The cap on the detections of one class in one image.
    pub max_detections: usize,
    /// Ranges of area, each scored apart.
    pub sizes: [RangeInclusive<f64>; SIZES],
}

/// One class in one range of size, over all images.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Judged {
    pub objects: usize,
    /// The index of each image that has some of them, and how many.
    pub objects_by_image: Vec<(usize, usize)>,
    /// By falling score, if there are objects.
    pub detections: Vec<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Outcome {
    pub score: f64,
    /// An index into the images.
    pub image: u32,
    /// Its place among the detections of its class in its image, from 0.
    pub rank: usize,
    pub verdicts: [Verdict; THRESHOLDS.len()],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Right,
    Wrong,
    Ignored,
}

/// A detection with the objects that it could take: their indices and overlaps.
struct Candidate {
    score: f64,
    area: f64,
    overlaps: Vec<(usize, f64)>,
}

impl<O: Overlap, const SIZES: usize> Protocol<O, SIZES> {
    /// The outcomes for each range of size and each class.
    pub fn judge(&self, images: &[Scored], classes: usize) -> [Vec<Judged>; SIZES] {
        let mut judged = [(); SIZES].map(|()| vec![Judged::default(); classes]);
        for (index, image) in images.iter().enumerate() {
            let mut by_class: BTreeMap<usize, (Vec<&Truth>, Vec<&Detection>)> = BTreeMap::new();
            for truth in &image.truths {
                by_class.entry(truth.class).or_default().0.push(truth);
            }
            for detection in image.detections.iter().filter(|detection| detection.score.is_finite()) {
                by_class.entry(detection.class).or_default().1.push(detection);
            }
            for (&class, (truths, detections)) in by_class.range_mut(..classes) {
                detections.sort_by(|a, b| b.score.total_cmp(&a.score));
                detections.truncate(self.max_detections);
                let candidates = self.candidates(truths, detections);
                for (size, judged) in self.sizes.iter().zip(&mut judged) {
                    assign(&self.overlap, index, truths, &candidates, size, &mut judged[class]);
                }
            }
        }
        for class in judged.iter_mut().flatten().filter(|class| class.objects > 0) {
            class.detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        }
        judged
    }

    fn candidates(&self, truths: &[&Truth], detections: &[&Detection]) -> Vec<Candidate> {
        let measure = self.overlap.measure(truths);
        let candidate = |detection: &&Detection| {
            let (area, overlaps) = measure(detection);
            let overlaps = overlaps.into_iter().enumerate().filter(|&(_, overlap)| overlap >= THRESHOLDS[0]).collect();
            Candidate { score: detection.score, area, overlaps }
        };
        detections.iter().map(candidate).collect()
    }
}

/// Lets each detection, best first, take the free object that it overlaps most.
fn assign(
    overlap: &impl Overlap,
    image: usize,
    truths: &[&Truth],
    candidates: &[Candidate],
    size: &RangeInclusive<f64>,
    judged: &mut Judged,
) {
    // Written so that an area of NaN is inside every range. Such an object still counts in the main figures.
    let outside = |area: f64| area < *size.start() || area > *size.end();
    let counts: Vec<bool> = truths.iter().map(|truth| overlap.counts(truth) && !outside(truth.area)).collect();
    let objects = counts.iter().filter(|&&counts| counts).count();
    judged.objects += objects;
    judged.objects_by_image.extend((objects > 0).then_some((image, objects)));
    let mut taken = vec![[false; THRESHOLDS.len()]; truths.len()];
    for (rank, candidate) in candidates.iter().enumerate() {
        let unmatched = if outside(candidate.area) { Verdict::Ignored } else { Verdict::Wrong };
        let verdict = |level: usize| {
            // An object that counts is preferred to an ignored one. In a tie the last is taken, as in COCO's scorer.
            let best = (candidate.overlaps.iter())
                .filter(|&&(index, overlap)| overlap >= THRESHOLDS[level] && !taken[index][level])
                .max_by(|a, b| counts[a.0].cmp(&counts[b.0]).then(a.1.total_cmp(&b.1)));
            match best {
                Some(&(index, _)) => {
                    taken[index][level] = !truths[index].ignore;
                    if counts[index] { Verdict::Right } else { Verdict::Ignored }
                }
                None => unmatched,
            }
        };
        // Most detections come near no object.
        let verdicts = if candidate.overlaps.is_empty() { [unmatched; _] } else { std::array::from_fn(verdict) };
        judged.detections.push(Outcome { score: candidate.score, image: image as u32, rank, verdicts });
    }
}
