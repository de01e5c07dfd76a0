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
    /// The cap on the detections in one image or tile.
    pub max_detections: usize,
}

/// Everything that a report shows.
pub struct ReportData<'a> {
    /// The name of the run or checkpoint, without its folders.
    pub title: std::path::PathBuf,
    /// Which weights were scored, in words.
    pub weights: String,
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
    let (count, size, is_ours) = (sources.items.len(), detector.size, |index| shard.takes(index, batching.batch));
    let record = |index, (), detections| {
        found.push((index, detections));
        Ok(())
    };
    if batching.tiling.is_some() {
        let load = |index| is_ours(index).then(|| sources.image(index)).transpose();
        detector.detect_each(count, batching, load, drop, record)?;
    } else {
        let prepare = |index| is_ours(index).then(|| Ok((sources.letterboxed(index, size)?, ()))).transpose();
        detector.detect_prepared(count, batching, prepare, record)?;
    }
    // In a fit, the weights change before the next evaluation.
    detector.forget_weights();
    let Some(found) = ranks.gather(found)? else { return Ok(None) };
    let (task, mut found) = (&detector.task, found.into_iter().flatten().collect::<Vec<_>>());
    found.sort_by_key(|(index, _)| *index);
    let scored = |(index, detections): (usize, _)| {
        let item = &sources.items[index];
        Scored { truths: item.objects.iter().map(|object| task.truth(object, item)).collect(), detections }
    };
    let images: Vec<_> = found.into_iter().map(scored).collect();
    let mut results = task.score(&images, classes);
    // A metric with nothing to score, such as that of keypoints where none is labelled, is unknown and not 0.
    results.retain(|result| result.prefix.is_empty() || !result.scores.classes.is_empty());
    Ok(Some(Evaluation { results, images, max_detections: detector.selection.max_detections }))
}

/// Without an object that counts, every model would score 0.
pub fn refuse_nothing_to_score(items: &[Item], split: &str) -> Result<()> {
    if items.iter().flat_map(|item| &item.objects).any(|object| !object.crowd && !object.difficult) {
        return Ok(());
    }
    let message =
        format!("nothing can be scored: the images from {split} have no object that is not a crowd or difficult");
    let help = "validate on labelled images; if --data.val_limit is set, raise it";
    Err(Finding::error(Code::NothingToScore, message, help).into())
}

impl Evaluation {
    /// How one of the results was scored, with the caps on detections that were used.
    pub fn protocol(&self, result: &Metric) -> String {
        let of_class = result.scores.max_detections.map(|cap| format!(", {cap} of a class")).unwrap_or_default();
        format!("{}, cap of {} detections{of_class}", result.protocol, self.max_detections)
    }
}
