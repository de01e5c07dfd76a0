//! Seeing a run: one self-contained HTML page, and TensorBoard's events.

mod analysis;
mod chart;
mod comparison;
mod mistakes;
mod tables;
mod tensorboard;

pub use comparison::{CompareOptions, ComparedMetric, Comparison};

use crate::checkpoint::Epoch;
use crate::infer::{Evaluation, ReportData, Validation};
use crate::text::counted;
use crate::train::{EVENTS, REPORT, Reporter};
use crate::{Result, files};
use analysis::{Analysis, MIN_SCORE};
use base64::prelude::{BASE64_STANDARD, Engine};
use chart::{Line, chart};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plumbline_vision::draw;
use plumbline_vision::metrics::Counts;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

const PICTURES_OF_EACH: usize = 4;
const LONGEST_PICTURE_SIDE: f64 = 640.0;

/// Writes the report and the TensorBoard events of a fit.
pub struct RunReporter;

impl Reporter for RunReporter {
    fn epochs_saved(&self, folder: &Path, epochs: &[Epoch]) -> Result<()> {
        tensorboard::update(&folder.join(EVENTS), epochs)
    }

    fn run_finished(&self, folder: &Path, report: &ReportData<'_>) -> Result<()> {
        report.write(&folder.join(REPORT))
    }
}

impl Validation<'_> {
    /// Writes an HTML page with curves, a confusion matrix, and the best and worst images.
    pub fn write_report(&self, path: impl AsRef<Path>) -> Result<()> {
        self.report_data().write(files::ready_for(path.as_ref(), "html")?)
    }
}

/// A whole HTML document, with `title` as its heading too.
fn page(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                (body)
            }
        }
    }
}

impl ReportData<'_> {
    fn write(&self, path: &Path) -> Result<()> {
        let (Evaluation { images, results, .. }, names) = (self.evaluation, &self.schema.classes);
        let analysis = Analysis::of(images, &results[0].scores.matches);
        let curve = analysis.curve();
        let line = |name: &str, [x, y]: [usize; 2]| Line {
            name: name.into(),
            points: curve.iter().map(|point| [point[x], point[y]]).collect(),
        };

        // Images are ranked by F1. A tie is decided by the right detections minus the mistakes.
        let rank = |&Counts { right, wrong, missed }: &Counts| {
            (right as f64 / (2 * right + wrong + missed) as f64, right as f64 - (wrong + missed) as f64)
        };
        let mut order: Vec<_> =
            analysis.by_image.iter().enumerate().filter(|(_, counts)| **counts != Counts::default()).collect();
        order.sort_by(|a, b| rank(b.1).partial_cmp(&rank(a.1)).expect("no count is empty"));
        let (better, worse) = order.split_at(order.len() / 2);
        let settings = self.config.for_sharing();
        let body = html! {
            p { "Scored on " (counted(images.len(), "image")) " from " (self.split) ", with " (self.weights) "." }
            @for result in results {
                p { b { (format!("mAP50 {:.3}, mAP50-95 {:.3}", result.scores.map50, result.scores.map50_95)) } " (" (self.evaluation.protocol(result)) ")" }
            }
            @if !settings.model.backbone.is_empty() {
                p { "The backbone started from " (settings.model.backbone) ". Licence: " (settings.model.backbone_licence) ". SHA-256: " (settings.model.backbone_sha256) "." }
            }
            @if !self.epochs.is_empty() {
                h2 { "Training" }
                div.grid { (self.curves()) }
            }
            h2 { "Precision and recall" }
            p { "From here on, a detection is right if its box overlaps a label's by an IoU of 0.5. Counts are of scores from " (MIN_SCORE) " on." }
            @if let Some(best) = &results[0].scores.best_threshold {
                p { "F1 is best with --conf " (best.score) "." }
            }
            div.grid {
                (chart("Precision against recall", "recall", &[line("all classes together", [2, 1])]))
                (chart("What each --conf gives", "lowest score kept", &[line("precision", [0, 1]), line("recall", [0, 2])]))
            }
            h2 { "Classes" }
            (tables::classes(names, results, &analysis))
            h2 { "Confusion" }
            (tables::confusion(names, &analysis))
            h2 { "Worst images" }
            p { "Detections have captions, and labels are dashed in magenta." }
            div.grid { @for &(index, counts) in worse.iter().rev().take(PICTURES_OF_EACH) { (self.picture(index, counts)?) } }
            h2 { "Best images" }
            div.grid { @for &(index, counts) in better.iter().take(PICTURES_OF_EACH) { (self.picture(index, counts)?) } }
            h2 { "Settings" }
            details { summary { "config.toml" } pre.scroll { (settings.to_toml(false)) } }
        };
        let page = page(&self.title.display().to_string(), body);
        files::write_atomically(path, page.into_string().as_bytes())
    }

    fn curves(&self) -> Markup {
        let by_epoch = |title, figures: &dyn Fn(&Epoch) -> Vec<(String, f64)>| {
            let mut lines = BTreeMap::<_, Vec<_>>::new();
            for epoch in self.epochs {
                figures(epoch)
                    .into_iter()
                    .for_each(|(name, value)| lines.entry(name).or_default().push([epoch.epoch as f64, value]));
            }
            chart(title, "epoch", &lines.into_iter().map(|(name, points)| Line { name, points }).collect::<Vec<_>>())
        };
        html! {
            (by_epoch("Validation", &|epoch| epoch.metrics.clone().into_iter().filter(|(name, _)| name.contains("map50")).collect()))
            (by_epoch("Loss, gains applied", &|epoch| epoch.loss.clone().into_iter().collect()))
            (by_epoch("Learning rate", &|epoch| vec![("lr".into(), epoch.lr)]))
            (by_epoch("Speed", &|epoch| vec![("images a second".into(), epoch.images_per_s)]))
        }
    }

    fn picture(&self, index: usize, &Counts { right, wrong, missed }: &Counts) -> Result<Markup> {
        let (item, scored) = (&self.sources.items[index], &self.evaluation.images[index]);
        let found: Vec<_> = scored.detections.iter().filter(|found| found.score >= MIN_SCORE).cloned().collect();
        let mut image = Arc::unwrap_or_clone(self.sources.image(index)?);
        draw::detections(&mut image, &found, &self.schema.classes, self.schema.limbs());
        let small = image.scaled((LONGEST_PICTURE_SIDE / f64::from(item.width.max(item.height))).min(1.0));
        let bytes = small.encoded_as(Path::new("picture.jpg"))?;
        Ok(html! {
            figure {
                svg.picture viewBox=(format!("0 0 {} {}", item.width, item.height)) {
                    image width=(item.width) height=(item.height) href={ "data:image/jpeg;base64," (BASE64_STANDARD.encode(bytes)) } {}
                    @for truth in &scored.truths {
                        polygon points=(truth.shape.corners().map(|[x, y]| format!("{x:.1},{y:.1} ")).concat()) {
                            title { (self.schema.classes[truth.class]) }
                        }
                    }
                }
                figcaption { (item.image.file_name().unwrap_or_default().to_string_lossy()) br; (right) " right, " (wrong) " wrong, " (missed) " missed" }
            }
        })
    }
}
