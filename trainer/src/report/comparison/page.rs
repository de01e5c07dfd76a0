//! A comparison as an HTML page.

use super::Comparison;
use super::bootstrap::RESAMPLES;
use crate::checkpoint::Epoch;
use crate::report::chart::{Line, chart};
use crate::report::page;
use crate::text::counted;
use crate::{Result, files};
use maud::{Markup, html};
use std::path::Path;

impl Comparison {
    /// Writes one HTML page with the scores, the curves, the classes and the settings that differ.
    pub fn write_report(&self, path: impl AsRef<Path>) -> Result<()> {
        let body = html! {
            p { "Scored on " (counted(self.images, "image")) " from " (self.split) ". A run's folder stands for its best.safetensors." }
            (self.table(false))
            p {
                "After each value stands its difference from " (self.runs[0]) ", with a 95% interval from " (RESAMPLES)
                " resamples of the images. A * marks an interval that excludes 0. The interval does not cover the luck of "
                "training: to see that, compare two runs that differ only in their seed."
            }
            h2 { "Training" }
            div.grid {
                @for row in self.rows.iter().filter(|row| row.class.is_none()) {
                    (self.curves(&row.metric, |epoch| epoch.metrics.get(&row.metric).copied()))
                }
                (self.curves("Loss, gains applied", |epoch| epoch.loss.get("total").copied()))
                (self.curves("Learning rate", |epoch| Some(epoch.lr)))
            }
            h2 { "Classes" }
            (self.table(true))
            h2 { "Settings that differ" }
            @if self.settings.is_empty() { p { "None." } } @else {
                div.scroll { table {
                    thead { tr { th { "Setting" } @for run in &self.runs { th { (run) } } } }
                    tbody { @for (key, values) in &self.settings { tr { th { (key) } @for value in values { td { (value) } } } } }
                } }
            }
        };
        let page = page(&self.runs.join(" against "), body).into_string();
        files::write_atomically(files::ready_for(path.as_ref(), "html")?, page.as_bytes())
    }

    fn table(&self, by_class: bool) -> Markup {
        html! {
            div.scroll { table {
                thead { tr { @if by_class { th { "Class" } } th { "Metric" } @for run in &self.runs { th { (run) } } } }
                tbody { @for row in self.rows.iter().filter(|row| row.class.is_some() == by_class) { tr {
                    @if let Some(class) = &row.class { th { (class) } }
                    th { (row.metric) }
                    @for run in 0..self.runs.len() { td.spaced { (row.describe(run)) } }
                } } }
            } }
        }
    }

    fn curves(&self, title: &str, figure: impl Fn(&Epoch) -> Option<f64>) -> Markup {
        let line = |(name, epochs): (&String, &Vec<Epoch>)| Line {
            name: name.clone(),
            points: epochs.iter().filter_map(|epoch| Some([epoch.epoch as f64, figure(epoch)?])).collect(),
        };
        chart(title, "epoch", &Vec::from_iter(self.runs.iter().zip(&self.epochs).map(line)))
    }
}
