//! Scoring a detector on labelled images, in their own pixels.

use crate::Result;
use crate::data::{Sources, letterboxed, prefetch};
use crate::predict::Detector;
use crate::task::Measure;
use plumbline_findings::Finding;
use plumbline_vision::dataset::Item;
use plumbline_vision::metrics::Scored;

/// The labels' class ids must be the detector's, or lie beyond them and below `classes`.
pub fn evaluate(
    detector: &mut Detector,
    sources: &Sources,
    classes: usize,
    batch: usize,
    workers: usize,
) -> Result<Vec<Measure>> {
    let side = detector.side;
    let mut scored = Vec::with_capacity(sources.items.len());
    std::thread::scope(|scope| {
        let load = |index| sources.image(index).map(|image| letterboxed(&image, side));
        let mut images = prefetch(scope, 0..sources.items.len(), workers, 2 * batch, load);
        for items in sources.items.chunks(batch) {
            let images = images.by_ref().take(items.len()).collect::<Result<Vec<_>>>()?;
            scored.extend(items.iter().zip(detector.detect(&images)?).map(|(item, detections)| Scored {
                truths: item.objects.iter().map(|object| detector.task.truth(object, item)).collect(),
                detections,
            }));
        }
        Ok(detector.task.score(&scored, classes))
    })
}

/// What will make the scores lower than the detector deserves.
pub fn caveats(detector: &Detector, items: &[Item]) -> Option<Finding> {
    if items.iter().all(|item| item.objects.is_empty()) {
        let message = "the validation images have no objects, so every score is 0";
        return Some(Finding::warning("nothing-to-score", message, "validate on labelled images"));
    }
    let cap = detector.selection.most_detections;
    let crowded: Vec<_> = items.iter().filter(|item| item.objects.len() > cap).collect();
    let message =
        format!("{} of the validation images hold more objects than the {cap} detections that are kept", crowded.len());
    let help = "their recall is capped: score with `val --max-detections N`";
    crowded.first().map(|item| Finding::warning("detection-cap", message, help).in_file(&item.image))
}
