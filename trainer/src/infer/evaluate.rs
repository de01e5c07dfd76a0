//! Scoring a detector on labelled images, in their own pixels.

use crate::checkpoint::Epoch;
use crate::config::RunConfig;
use crate::data::{LabelSchema, Sources};
use crate::infer::{Batching, Detector};
use crate::runtime::Ranks;
use crate::tasks::Metric;
use crate::{Code, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::Item;
use plumbline_vision::metrics::Scored;

pub struct Evaluation {
    /// One for each item.
    pub images: Vec<Scored>,
    pub results: Vec<Metric>,
}

/// Everything that a report shows.
pub struct ReportData<'a> {
    pub title: &'a std::path::Path,
    pub evaluation: &'a Evaluation,
    /// Where the evaluated images are from.
    pub split: &'a str,
    pub sources: &'a Sources,
    pub schema: &'a LabelSchema,
    pub config: &'a RunConfig,
    pub epochs: &'a [Epoch],
}

/// The labels' class ids must be the detector's, or lie beyond them and below `classes`.
pub fn evaluate(detector: &mut Detector, sources: &Sources, classes: usize, batching: Batching) -> Result<Evaluation> {
    Ok(evaluate_among(&Ranks::default(), detector, sources, classes, batching)?.expect("a single process is rank 0"))
}

/// The ranks take the batches in turn, and rank 0 scores what all have found.
pub fn evaluate_among(
    ranks: &Ranks,
    detector: &mut Detector,
    sources: &Sources,
    classes: usize,
    batching: Batching,
) -> Result<Option<Evaluation>> {
    let (shard, mut found) = (ranks.shard(), Vec::new());
    let load = |index| shard.takes(index, batching.batch).then(|| sources.image(index)).transpose();
    detector.detect_each(sources.items.len(), batching, load, drop, |index, (), detections| {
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
    Ok(Some(Evaluation { results: task.score(&images, classes), images }))
}

/// A warning if these images will give scores that are too low for reasons other than the detector.
pub fn caveats(detector: &Detector, items: &[Item]) -> Option<Finding> {
    if items.iter().all(|item| item.objects.is_empty()) {
        let message = "the validation images have no objects, so every score is 0";
        return Some(Finding::warning(Code::NothingToScore, message, "validate on labelled images"));
    }
    let mut points = items.iter().flat_map(|item| &item.objects).flat_map(|object| &object.keypoints).peekable();
    if points.peek().is_some() && !points.any(|point| point.is_labelled()) {
        let message = "the validation images have no labelled keypoint, so the keypoint scores are 0";
        return Some(Finding::warning(Code::NothingToScore, message, "validate on labelled images"));
    }
    let cap = detector.selection.max_detections;
    let crowded: Vec<_> = items.iter().filter(|item| item.objects.len() > cap).collect();
    let message =
        format!("{} of the validation images hold more objects than the {cap} detections that are kept", crowded.len());
    let help = "their recall is capped: score with `val --max-detections N`, or `val --tile`";
    crowded.first().map(|item| Finding::warning(Code::DetectionCap, message, help).in_file(&item.image))
}
