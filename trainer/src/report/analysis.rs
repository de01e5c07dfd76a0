//! Which detections are right, by their boxes at an IoU of 0.5.

use plumbline_vision::geometry::Detection;
use plumbline_vision::metrics::{Counts, Matches, Scored, Truth};
use std::collections::BTreeMap;

const MIN_IOU: f64 = 0.5;
/// As `predict`'s default.
pub const MIN_SCORE: f64 = 0.25;

/// Counts are of detections from [`MIN_SCORE`] on.
#[derive(Default)]
pub struct Analysis {
    pub by_image: Vec<Counts>,
    pub by_class: BTreeMap<usize, Counts>,
    /// By (labelled class, detected class). `None` is the background.
    pub confusion: BTreeMap<(Option<usize>, Option<usize>), usize>,
    /// Every detection's score and whether it is right, by falling score.
    ranked: Vec<(f64, bool)>,
}

/// Pairs each detection, by falling score, with the free truth that it overlaps most. Those on an ignored one are left out.
fn pair(image: &Scored, same_class: bool) -> (Vec<(&Detection, Option<usize>)>, Vec<usize>) {
    let mut free: Vec<_> = image.truths.iter().filter(|truth| !truth.ignore).collect();
    let mut pairs = Vec::new();
    for detection in image.detections.iter().filter(|detection| detection.score >= MIN_SCORE) {
        let may_match = |truth: &Truth| !same_class || truth.class == detection.class;
        let overlap = |truth: &Truth| if may_match(truth) { truth.shape.iou(&detection.shape) } else { 0.0 };
        let candidates = free.iter().map(|truth| overlap(truth)).zip(0..).filter(|(overlap, _)| *overlap >= MIN_IOU);
        if let Some((_, index)) = candidates.max_by(|a, b| a.0.total_cmp(&b.0)) {
            pairs.push((detection, Some(free.swap_remove(index).class)));
        } else if !image.truths.iter().any(|truth| may_match(truth) && truth.excuses(&detection.shape, MIN_IOU)) {
            pairs.push((detection, None));
        }
    }
    (pairs, free.iter().map(|truth| truth.class).collect())
}

impl Analysis {
    /// `matches` are those of the images' boxes.
    pub fn of(images: &[Scored], matches: &Matches) -> Self {
        let mut all = Self { ranked: matches.at_50().collect(), ..Self::default() };
        for image in images {
            let (pairs, missed) = pair(image, true);
            let right = pairs.iter().filter(|(_, truth)| truth.is_some()).count();
            all.by_image.push(Counts { right, wrong: pairs.len() - right, missed: missed.len() });
            for (found, truth) in pairs {
                let counts = all.by_class.entry(found.class).or_default();
                *if truth.is_some() { &mut counts.right } else { &mut counts.wrong } += 1;
            }
            missed.into_iter().for_each(|class| all.by_class.entry(class).or_default().missed += 1);

            let (pairs, missed) = pair(image, false);
            let cells = pairs.iter().map(|(found, truth)| (*truth, Some(found.class)));
            cells
                .chain(missed.into_iter().map(|class| (Some(class), None)))
                .for_each(|cell| *all.confusion.entry(cell).or_default() += 1);
        }
        all.ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        all
    }

    /// (least score, precision, recall) over all classes, at each hundredth of the score that keeps a detection.
    pub fn curve(&self) -> Vec<[f64; 3]> {
        let objects: usize = self.by_image.iter().map(|counts| counts.right + counts.missed).sum();
        let (mut rest, mut kept, mut right) = (self.ranked.iter().peekable(), 0, 0);
        let point = |hundredths: u8| {
            let least = f64::from(hundredths) / 100.0;
            while let Some((_, is_right)) = rest.next_if(|(score, _)| *score >= least) {
                (kept, right) = (kept + 1, right + usize::from(*is_right));
            }
            (kept > 0).then(|| [least, right as f64 / f64::from(kept), right as f64 / objects.max(1) as f64])
        };
        (0..=100).rev().filter_map(point).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use plumbline_vision::geometry::{Rect, Shape};
    use plumbline_vision::metrics::coco_boxes;

    #[test]
    fn a_hit_a_duplicate_a_mix_up_a_miss_and_an_ignored_one() {
        let at = |x: f64| Shape::Upright(Rect { x1: x, y1: 0.0, x2: x + 10.0, y2: 10.0 });
        let truths = [(0.0, 0, false), (20.0, 0, false), (40.0, 1, false), (60.0, 0, true)];
        let found = [(1.0, 0, 0.9), (0.0, 0, 0.8), (20.0, 1, 0.7), (60.0, 0, 0.6), (40.0, 1, 0.1)];
        let images = [Scored {
            truths: truths.map(|(x, class, ignore)| Truth::new(at(x), class, ignore, 100.0)).into(),
            detections: found.map(|(x, class, score)| Detection::new(at(x), class, score)).into(),
        }];
        let analysis = Analysis::of(&images, &coco_boxes(&images, 2).matches);
        assert_eq!(analysis.by_image, [Counts { right: 1, wrong: 2, missed: 2 }]);
        assert_eq!((analysis.by_class[&0].precision(), analysis.by_class[&1].recall()), (Some(0.5), Some(0.0)));
        let cells = [(None, Some(0)), (Some(0), Some(0)), (Some(0), Some(1)), (Some(1), None)];
        assert_eq!(analysis.confusion, cells.map(|cell| (cell, 1)).into());
        let curve = analysis.curve();
        assert_eq!([curve[0], curve[curve.len() - 1]], [[0.9, 1.0, 1.0 / 3.0], [0.0, 0.5, 2.0 / 3.0]]);
    }
}
