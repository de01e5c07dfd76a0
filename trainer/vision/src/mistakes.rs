//! Ranking labels by how likely they are wrong, from where a model disagrees with them.
//!
//! Each label is matched with at most one object that the model sees. A disagreement counts for more the surer the
//! model is, and sureness is measured against the model's own usual score and overlap for that class. So a weak model
//! and a strong one give comparable rankings.

use crate::dataset::Object;
use crate::geometry::{Detection, Region, Shape};
use serde::Serialize;
use std::collections::HashMap;

/// Detections with a lower score say nothing about the labels.
pub const MIN_SCORE: f64 = 0.01;
/// Detections that overlap by this IoU are of one object, whatever their classes.
const SAME_OBJECT_IOU: f64 = 0.6;
/// A label and an object that overlap less are not matched.
const LEAST_MATCH_IOU: f64 = 0.1;
/// The IoU from which a match counts as found.
const FOUND_IOU: f64 = 0.5;
/// An object with no label is listed from this suspicion on.
const LEAST_LISTED: f64 = 0.1;
/// About how many labels of a data set are wrong in any one way.
const USUAL_SHARE_WRONG: f64 = 0.03;

/// How a label can be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Mistake {
    /// The model sees an object that has no label.
    Missed,
    /// The model sees the object in another place or size, or sees nothing there.
    Misplaced,
    /// The model sees an object of another class.
    WrongClass,
    /// Two labels cover one object.
    Doubled,
}

/// A label, or a place that may lack one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Suspect {
    /// The index of its image.
    pub image: usize,
    /// The index of the label among its image's objects. `None` for [`Mistake::Missed`].
    pub object: Option<usize>,
    /// What is most likely wrong with it.
    pub mistake: Mistake,
    /// From 0 to 1. It orders the suspects, and is not a probability.
    pub suspicion: f64,
    /// What the model sees there, without a mask or keypoints.
    pub detection: Option<Detection>,
    /// For [`Mistake::Doubled`], the index of the other label.
    pub other: Option<usize>,
}

/// The labels of one image, and the model's detections in it from [`MIN_SCORE`] on.
pub type Compared<'a> = (&'a [Object], &'a [Detection]);

/// What [`rank`] finds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranking {
    /// Every label except the crowds, and every likely object without a label, the most suspicious first.
    pub suspects: Vec<Suspect>,
    /// The number of labels, without the crowds.
    pub labels: usize,
    /// How many of them the model finds, with their class.
    pub found: usize,
}

/// Compares the labels of each image with the model's detections.
pub fn rank(images: &[Compared]) -> Ranking {
    let matchings = Vec::from_iter(images.iter().map(|&(labels, detections)| Matching::of(labels, detections)));
    let usual = Usual::of(&matchings);
    let mut suspects = Vec::new();
    for (image, matching) in matchings.iter().enumerate() {
        let labels = (0..matching.labels.len()).filter(|&label| !matching.labels[label].crowd);
        suspects.extend(labels.map(|label| matching.judge_label(image, label, &usual)));
        suspects.extend(matching.unmatched.iter().filter_map(|&seen| matching.judge_unlabelled(image, seen, &usual)));
    }
    suspects.sort_by(|a, b| b.suspicion.total_cmp(&a.suspicion));
    // Many more disagreements of one kind than there can be mistakes show a weakness of the model, or a habit of
    // the labellers. They must not push the other kinds out of sight.
    let labels = suspects.iter().filter(|suspect| suspect.object.is_some()).count();
    let (expected, mut earlier) = ((USUAL_SHARE_WRONG * labels as f64).max(10.0), HashMap::<Mistake, f64>::new());
    for suspect in &mut suspects {
        let earlier = earlier.entry(suspect.mistake).or_default();
        suspect.suspicion *= expected / (expected + *earlier);
        *earlier += 1.0;
    }
    suspects.sort_by(|a, b| b.suspicion.total_cmp(&a.suspicion));
    Ranking { suspects, labels, found: usual.0.values().map(|class| class.found).sum() }
}

/// An object that the model sees.
struct Seen {
    shape: Shape,
    region: Region,
    /// The classes that the model gives it, each with its best score, the likeliest first.
    classes: Vec<(usize, f64)>,
}

impl Seen {
    /// Joins the detections of each object.
    fn all(detections: &[Detection]) -> Vec<Self> {
        let mut sorted = Vec::from_iter(detections.iter().filter(|detection| detection.score >= MIN_SCORE));
        sorted.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut all: Vec<Self> = Vec::new();
        for &Detection { shape, class, score, .. } in sorted {
            let region = Region::of(&shape);
            match all.iter_mut().find(|seen| seen.region.iou(&region) >= SAME_OBJECT_IOU) {
                Some(seen) if seen.score_of(class) == 0.0 => seen.classes.push((class, score)),
                Some(_) => {}
                None => all.push(Self { shape, region, classes: vec![(class, score)] }),
            }
        }
        all
    }

    fn score_of(&self, wanted: usize) -> f64 {
        self.classes.iter().find(|(class, _)| *class == wanted).map_or(0.0, |(_, score)| *score)
    }

    fn detection(&self, (class, score): (usize, f64)) -> Detection {
        Detection::new(self.shape, class, score)
    }
}

/// One image's labels, each with the object that the model sees for it.
struct Matching<'a> {
    labels: &'a [Object],
    regions: Vec<Region>,
    seen: Vec<Seen>,
    /// For each label, the index of its object in `seen`, and their IoU.
    matches: Vec<Option<(usize, f64)>>,
    /// The indices of the objects that no label has.
    unmatched: Vec<usize>,
}

impl<'a> Matching<'a> {
    fn of(labels: &'a [Object], detections: &[Detection]) -> Self {
        let (regions, seen) =
            (Vec::from_iter(labels.iter().map(|label| Region::of(&label.shape))), Seen::all(detections));
        let mut pairs = Vec::new();
        for label in (0..labels.len()).filter(|&label| !labels[label].crowd) {
            for (index, one) in seen.iter().enumerate() {
                let iou = regions[label].iou(&one.region);
                // The score counts too, or a misplaced label would take a weak detection that happens to fit it.
                let score = one.classes[0].1 + one.score_of(labels[label].class);
                pairs.extend((iou >= LEAST_MATCH_IOU).then_some((iou * score.sqrt(), label, index, iou)));
            }
        }
        pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut matches, mut is_taken) = (vec![None; labels.len()], vec![false; seen.len()]);
        for (_, label, index, iou) in pairs {
            if matches[label].is_none() && !is_taken[index] {
                (matches[label], is_taken[index]) = (Some((index, iou)), true);
            }
        }
        let unmatched = (0..seen.len()).filter(|&index| !is_taken[index]).collect();
        Self { labels, regions, seen, matches, unmatched }
    }

    /// How sure the model is that this label has an object of its own.
    fn support(&self, label: usize, usual: &Usual) -> f64 {
        self.matches[label].map_or(0.0, |(seen, _)| usual.sureness(self.seen[seen].classes[0]))
    }

    fn judge_label(&self, image: usize, label: usize, usual: &Usual) -> Suspect {
        let (object, support) = (&self.labels[label], self.support(label, usual));
        let (class, matched) =
            (usual.of_class(object.class), self.matches[label].map(|(seen, iou)| (&self.seen[seen], iou)));
        // A label that the model does not see may only be hard, above all if the model misses many of its class.
        let unseen = if object.difficult { 0.0 } else { 0.3 * class.recall * (1.0 - support) };
        let detection = matched.map(|(seen, _)| seen.detection(seen.classes[0]));
        let mut worst = Suspect {
            image,
            object: Some(label),
            mistake: Mistake::Misplaced,
            suspicion: unseen,
            detection,
            other: None,
        };
        if let Some((seen, iou)) = matched {
            worst.suspicion = unseen.max(support.sqrt() * ramp(class.iou - iou, 0.05, 0.4));
            if let Some(&rival) = seen.classes.iter().find(|(class, _)| *class != object.class) {
                let share = rival.1 / (rival.1 + seen.score_of(object.class));
                let suspicion = usual.sureness(rival) * ramp(share, 0.4, 1.0) * ramp(iou, 0.2, 0.5);
                if suspicion > worst.suspicion {
                    worst = Suspect {
                        mistake: Mistake::WrongClass,
                        suspicion,
                        detection: Some(seen.detection(rival)),
                        ..worst
                    };
                }
            }
        }
        for other in (0..self.labels.len()).filter(|&other| other != label && !self.labels[other].crowd) {
            let iou = self.regions[label].iou(&self.regions[other]);
            // Two labels that are nearly the same are suspect whatever the model sees.
            let suspicion = (ramp(iou, 0.4, 0.75) * (1.0 - support)).max(ramp(iou, 0.7, 0.9));
            // Of the two, the one that the model supports less is the extra one, or else the later one.
            if suspicion > worst.suspicion && (self.support(other, usual), label) > (support, other) {
                worst = Suspect { mistake: Mistake::Doubled, suspicion, other: Some(other), ..worst };
            }
        }
        worst
    }

    fn judge_unlabelled(&self, image: usize, seen: usize, usual: &Usual) -> Option<Suspect> {
        let seen = &self.seen[seen];
        // A detection on top of a label is more likely a second detection of that object, and one in a crowd needs none.
        let overlap = |(label, region): (&Object, &Region)| match label.crowd {
            true => region.intersection(&seen.region) / seen.region.area,
            false => region.iou(&seen.region),
        };
        let overlap = self.labels.iter().zip(&self.regions).map(overlap).fold(0.0, f64::max);
        let suspicion = usual.sureness(seen.classes[0]) * (1.0 - ramp(overlap, 0.2, 0.6));
        let detection = Some(seen.detection(seen.classes[0]));
        (suspicion >= LEAST_LISTED).then_some(Suspect {
            image,
            object: None,
            mistake: Mistake::Missed,
            suspicion,
            detection,
            other: None,
        })
    }
}

/// How the model usually does on the labels of each class, most of which are right.
struct Usual(HashMap<usize, UsualOfClass>);

#[derive(Clone, Copy)]
struct UsualOfClass {
    /// The median score of the labels that it finds.
    score: f64,
    /// Their median IoU.
    iou: f64,
    /// The share of the labels that it finds.
    recall: f64,
    /// Their number.
    found: usize,
}

impl Usual {
    fn of(matchings: &[Matching]) -> Self {
        // For each class: the number of labels, and the scores and IoUs of those that are found.
        let mut by_class: HashMap<usize, (usize, Vec<f64>, Vec<f64>)> = HashMap::new();
        for matching in matchings {
            for (label, matched) in matching.labels.iter().zip(&matching.matches).filter(|(label, _)| !label.crowd) {
                let (count, scores, ious) = by_class.entry(label.class).or_default();
                *count += 1;
                let Some((seen, iou)) = matched.filter(|(_, iou)| *iou >= FOUND_IOU) else { continue };
                let score = matching.seen[seen].score_of(label.class);
                if score > 0.0 {
                    scores.push(score);
                    ious.push(iou);
                }
            }
        }
        let median = |mut values: Vec<f64>| {
            let middle = values.len() / 2;
            *values.select_nth_unstable_by(middle, f64::total_cmp).1
        };
        by_class.retain(|_, (_, scores, _)| !scores.is_empty());
        let usual = |(class, (count, scores, ious)): (usize, (usize, Vec<f64>, Vec<f64>))| {
            let found = scores.len();
            (
                class,
                UsualOfClass { recall: found as f64 / count as f64, found, score: median(scores), iou: median(ious) },
            )
        };
        Self(by_class.into_iter().map(usual).collect())
    }

    fn of_class(&self, class: usize) -> UsualOfClass {
        self.0.get(&class).copied().unwrap_or(UsualOfClass { score: 0.5, iou: 0.8, recall: 0.0, found: 0 })
    }

    /// From 0 to 1. It is 0.8 at the class's usual score, and 0.5 at half of that.
    fn sureness(&self, (class, score): (usize, f64)) -> f64 {
        let relative = score / self.of_class(class).score;
        relative * relative / (relative * relative + 0.25)
    }
}

/// 0 up to `from`, 1 from `to` on, and a straight line between them.
fn ramp(value: f64, from: f64, to: f64) -> f64 {
    ((value - from) / (to - from)).clamp(0.0, 1.0)
}
