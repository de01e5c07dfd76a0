//! Scoring a detector on labelled images, in their own pixels.

use crate::Result;
use crate::data::Sources;
use crate::predict::{Detector, Pace};
use crate::ranks::Ranks;
use crate::task::Measure;
use plumbline_findings::Finding;
use plumbline_vision::dataset::Item;
use plumbline_vision::metrics::Scored;

pub struct Evaluation {
    /// One for each item.
    pub images: Vec<Scored>,
    pub measures: Vec<Measure>,
}

/// The labels' class ids must be the detector's, or lie beyond them and below `classes`.
pub fn evaluate(detector: &mut Detector, sources: &Sources, classes: usize, pace: Pace) -> Result<Evaluation> {
    Ok(evaluate_among(&Ranks::default(), detector, sources, classes, pace)?.expect("a process on its own leads"))
}

/// The ranks take the batches in turn, and rank 0 scores what all have found.
pub fn evaluate_among(
    ranks: &Ranks,
    detector: &mut Detector,
    sources: &Sources,
    classes: usize,
    pace: Pace,
) -> Result<Option<Evaluation>> {
    let (part, mut found) = (ranks.part(), Vec::new());
    let load = |index| part.takes(index, pace.batch).then(|| sources.image(index)).transpose();
    detector.detect_each(sources.items.len(), pace, load, drop, |index, (), detections| {
        found.push((index, detections));
        Ok(())
    })?;
    let Some(found) = ranks.gather(found)? else { return Ok(None) };
    let (task, mut found) = (&detector.task, found.into_iter().flatten().collect::<Vec<_>>());
    found.sort_by_key(|(index, _)| *index);
    let scored = |(index, detections): (usize, _)| {
        let item = &sources.items[index];
        Scored { truths: item.objects.iter().map(|object| task.truth(object, item)).collect(), detections }
    };
    let images: Vec<_> = found.into_iter().map(scored).collect();
    Ok(Some(Evaluation { measures: task.score(&images, classes), images }))
}

/// What will make the scores lower than the detector deserves.
pub fn caveats(detector: &Detector, items: &[Item]) -> Option<Finding> {
    if items.iter().all(|item| item.objects.is_empty()) {
        let message = "the validation images have no objects, so every score is 0";
        return Some(Finding::warning("nothing-to-score", message, "validate on labelled images"));
    }
    let mut points = items.iter().flat_map(|item| &item.objects).flat_map(|object| &object.keypoints).peekable();
    if points.peek().is_some() && !points.any(|point| point.is_labelled()) {
        let message = "the validation images have no labelled keypoint, so the keypoint scores are 0";
        return Some(Finding::warning("nothing-to-score", message, "validate on labelled images"));
    }
    let cap = detector.selection.most_detections;
    let crowded: Vec<_> = items.iter().filter(|item| item.objects.len() > cap).collect();
    let message =
        format!("{} of the validation images hold more objects than the {cap} detections that are kept", crowded.len());
    let help = "their recall is capped: score with `val --max-detections N`, or `val --tile`";
    crowded.first().map(|item| Finding::warning("detection-cap", message, help).in_file(&item.image))
}
