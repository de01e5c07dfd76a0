//! A bar on a terminal, plain lines in a log.

use super::{python, tell};
use crate::{Epoch, Event};
use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// How long a log may stay silent within an epoch.
const LOG_EVERY: Duration = Duration::from_secs(30);

/// The two main figures of the boxes, and of any masks or keypoints.
pub fn headline(metrics: &BTreeMap<String, f64>) -> String {
    let pairs = metrics.iter().filter_map(|(name, loose)| {
        let (what, strict) = (name.strip_suffix("map50")?.replace('_', " "), metrics.get(&format!("{name}_95"))?);
        Some(format!("{what}mAP50 {loose:.3}  mAP50-95 {strict:.3}"))
    });
    pairs.collect::<Vec<_>>().join("  ")
}

pub struct Display {
    bar: ProgressBar,
    /// When this process began to train, and at which step.
    began: (Instant, usize),
    last_line: Instant,
}

impl Default for Display {
    fn default() -> Self {
        Self { bar: ProgressBar::hidden(), began: (Instant::now(), 0), last_line: Instant::now() }
    }
}

impl Display {
    pub fn show(&mut self, event: &Event<'_>) {
        match *event {
            Event::Finding(finding) if python::send_finding(finding) => {}
            Event::Finding(finding) => self.line(finding.to_string()),
            Event::Downloading { done, size } => {
                if self.bar.length().is_none() {
                    self.line("downloading the pretrained backbone, once".to_owned());
                    let style = ProgressStyle::with_template("{bar:12} {bytes} of {total_bytes}")
                        .expect("the template is valid");
                    self.bar = ProgressBar::new(size.unwrap_or(0)).with_style(style);
                }
                self.bar.set_position(done);
                python::send_progress(&self.bar, format!("{} MB", done / 1_000_000));
            }
            Event::Started { description, steps, steps_done } => {
                self.bar.finish_and_clear();
                self.line(description.to_owned());
                if steps_done > 0 {
                    self.line(format!("resuming after step {steps_done} of {steps}"));
                }
                if steps_done == steps {
                    self.line("the run is complete; a higher total of epochs would extend it".to_owned());
                }
                let style =
                    ProgressStyle::with_template("{bar:12} {percent:>2}% {wide_msg}").expect("the template is valid");
                self.bar = ProgressBar::new(steps as u64).with_style(style).with_position(steps_done as u64);
                self.began = (Instant::now(), steps_done);
            }
            Event::Stepped { steps_done, epoch } => {
                self.bar.set_position(steps_done as u64);
                self.bar.set_message(self.status(epoch));
                python::send_progress(&self.bar, self.status(epoch));
                if self.bar.is_hidden() && self.last_line.elapsed() >= LOG_EVERY {
                    let text = format!("{}  (step {steps_done})", self.status(epoch));
                    if !python::send_line_for_logs(&text) {
                        tell(text);
                    }
                    self.last_line = Instant::now();
                }
            }
            Event::Validated(epoch) => {
                self.line(format!("{}  {}", self.status(epoch), headline(&epoch.metrics)));
            }
        }
    }

    fn status(&self, epoch: &Epoch) -> String {
        let (done, all) = (self.bar.position(), self.bar.length().unwrap_or(0));
        // From the pace since the start, so that validation is included.
        let left = self.began.0.elapsed().mul_f64((all - done) as f64 / (done - self.began.1 as u64).max(1) as f64);
        format!(
            "epoch {:>3}  loss {:>7.3}  {:.1} img/s  data wait {:.0}%  left {}",
            epoch.epoch,
            epoch.loss.get("total").unwrap_or(&f64::NAN),
            epoch.images_per_s,
            100.0 * epoch.data_wait,
            FormattedDuration(left),
        )
    }

    fn line(&mut self, text: String) {
        self.bar.suspend(|| tell(text));
        self.last_line = Instant::now();
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
