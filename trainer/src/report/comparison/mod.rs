//! Several runs, scored on the same images, with a bootstrap interval on each difference from the first.

mod bootstrap;
mod page;

use crate::checkpoint::Epoch;
use crate::config::Config;
use crate::infer::{Candidates, DetectOptions, Model};
use crate::train::{CONFIG, METRICS};
use crate::{Code, Error, Result, files};
use plumbline_findings::Finding;
use plumbline_vision::metrics::Matches;
use serde::Serialize;
use std::path::{Path, PathBuf};

/// A chart has seven colours.
const MAX_RUNS: usize = 7;

/// What [`Comparison::of`] scores the runs on, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompareOptions {
    /// The data sets. With none, those that the first run was trained on.
    pub data: Vec<PathBuf>,
    /// As in [`ValidateOptions`](crate::ValidateOptions).
    pub split: Option<String>,
    /// How each model runs.
    pub detect: DetectOptions,
}

/// Runs side by side. It serialises to what `plumb-train compare --json` prints.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    format: u32,
    /// Where the images are from, such as `val`.
    pub split: String,
    /// The number of images that no run was trained on. Only those are scored.
    pub images: usize,
    /// The runs' names. The first run is the baseline.
    pub runs: Vec<String>,
    /// Each metric over all classes, and then for each class.
    pub rows: Vec<ComparedMetric>,
    /// The settings that differ, each with its value in every run.
    pub settings: Vec<(String, Vec<String>)>,
    #[serde(skip)]
    epochs: Vec<Vec<Epoch>>,
}

/// One metric of every run.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ComparedMetric {
    /// As in `metrics.jsonl`, such as `mask_map50`.
    pub metric: String,
    /// `None` for the mean over the classes.
    pub class: Option<String>,
    /// One for each run.
    pub values: Vec<f64>,
    /// For each run after the first: the 95% interval of its value minus the first run's.
    pub intervals: Vec<[f64; 2]>,
}

/// One run's results, on all the images that it was not trained on.
struct ScoredRun {
    images: Vec<PathBuf>,
    split: String,
    classes: Vec<String>,
    /// For the boxes, and any masks or keypoints: the prefix of the metrics' names, and the matches.
    results: Vec<(&'static str, Matches)>,
    config: Config,
}

impl Comparison {
    /// Scores each run's `best.safetensors`, or each checkpoint that is named. Notes and warnings go to `on_finding`.
    pub fn of(runs: &[PathBuf], options: &CompareOptions, mut on_finding: impl FnMut(&Finding)) -> Result<Self> {
        if !(2..=MAX_RUNS).contains(&runs.len()) {
            let message = format!("a comparison takes 2 to {MAX_RUNS} runs, and not {}", runs.len());
            return Err(Finding::error(Code::Compare, message, "name each run's folder").into());
        }
        let models =
            runs.iter().map(|run| Model::load_with(run, options.detect.clone())).collect::<Result<Vec<_>>>()?;
        if let Some(other) = models.iter().position(|model| model.task() != models[0].task()) {
            let message =
                format!("this run's task is {}, and the first's is {}", models[other].task(), models[0].task());
            return Err(Finding::error(Code::Compare, message, "compare runs of one task")
                .in_file(&runs[other])
                .into());
        }
        let stored = runs.iter().map(|run| stored_settings(run)).collect::<Result<Vec<_>>>()?;
        let data = if options.data.is_empty() { own_data(&runs[0], stored[0].as_ref())? } else { options.data.clone() };
        let candidates = Candidates::read(&data, models[0].task().kind(), options.split.as_deref(), &mut on_finding)?;
        let (mut scored, mut said) = (Vec::new(), Vec::new());
        for ((run, mut model), stored) in runs.iter().zip(models).zip(stored) {
            // Runs on the same data leave out the same images, and would each say so.
            let validation = model.validate_on(candidates.clone(), false, |finding| {
                if !said.contains(finding) {
                    on_finding(finding);
                    said.push(finding.clone());
                }
            })?;
            let report = validation.report_data();
            let results = report.evaluation.results.iter();
            // The best checkpoint of an extended run may still hold the old number of epochs.
            let present = stored.filter(|_| run.is_dir()).map(|config| config.resolve());
            let config = present.as_ref().unwrap_or(report.config);
            scored.push(ScoredRun {
                images: report.sources.items.iter().map(|item| item.image.clone()).collect(),
                split: report.split.to_owned(),
                classes: report.schema.classes.clone(),
                results: results.map(|result| (result.prefix, result.scores.matches.clone())).collect(),
                config: config.for_sharing(),
            });
        }

        let common = bootstrap::common_images(&scored);
        let rows = bootstrap::compare(&scored, &common);
        if rows.is_empty() {
            let message = "every labelled image here was trained on by one of these runs";
            return Err(Finding::error(Code::Compare, message, "name other images with --data").into());
        }
        Ok(Self {
            format: 1,
            split: scored[0].split.clone(),
            images: common.len(),
            runs: names(runs),
            rows,
            settings: differing_settings(&scored),
            epochs: runs.iter().map(|run| epochs(run)).collect::<Result<_>>()?,
        })
    }
}

impl ComparedMetric {
    /// A run's value and, after the first run, its difference with the interval. A `*` marks an interval without 0.
    pub fn describe(&self, run: usize) -> String {
        let value = self.values[run];
        let Some(&[low, high]) = run.checked_sub(1).map(|other| &self.intervals[other]) else {
            return format!("{value:.3}");
        };
        let mark = if low > 0.0 || high < 0.0 { " *" } else { "" };
        format!("{value:.3}  {:+.3} ({low:+.3} to {high:+.3}){mark}", value - self.values[0])
    }
}

/// A file of the run that `run` names, which is its folder or one of its checkpoints.
fn file_of(run: &Path, name: &str) -> PathBuf {
    if run.is_dir() { run.join(name) } else { run.with_file_name(name) }
}

/// `None` for a checkpoint that has left its folder.
fn stored_settings(run: &Path) -> Result<Option<Config>> {
    let file = file_of(run, CONFIG);
    file.is_file().then(|| Config::read(file)).transpose()
}

fn own_data(run: &Path, stored: Option<&Config>) -> Result<Vec<PathBuf>> {
    let Some(Config { data, .. }) = stored else {
        let message = format!("there is no {CONFIG} here to say which data set the run is of");
        return Err(Finding::error(Code::NoData, message, "name it with --data").in_file(run).into());
    };
    Ok([&data.path].into_iter().chain(&data.more_paths).cloned().collect())
}

/// Empty for a checkpoint that has left its folder.
fn epochs(run: &Path) -> Result<Vec<Epoch>> {
    let file = file_of(run, METRICS);
    if !file.is_file() {
        return Ok(Vec::new());
    }
    let bytes = std::fs::read(&file).map_err(|cause| Error::io("read the metrics", &file, cause))?;
    let epochs = serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<serde_json::Result<_>>();
    epochs.map_err(|cause| Error::io("read the metrics", &file, cause))
}

/// As few of the last parts of the paths as tell the runs apart. People share the page, so it has no more.
fn names(runs: &[PathBuf]) -> Vec<String> {
    let paths = Vec::from_iter(runs.iter().map(|run| files::resolved(run)));
    let tail =
        |path: &Path, parts: usize| PathBuf::from_iter(path.iter().skip(path.iter().count().saturating_sub(parts)));
    let is_clear =
        |parts: &usize| paths.iter().all(|a| paths.iter().all(|b| a == b || tail(a, *parts) != tail(b, *parts)));
    let parts = (1..).find(is_clear).expect("whole paths differ");
    paths.iter().map(|path| tail(path, parts).display().to_string()).collect()
}

fn differing_settings(runs: &[ScoredRun]) -> Vec<(String, Vec<String>)> {
    let all = Vec::from_iter(runs.iter().map(|run| Vec::from_iter(run.config.entries())));
    let mut settings = Vec::new();
    for (index, (field, first)) in all[0].iter().enumerate() {
        if all.iter().any(|entries| entries[index].1 != *first) {
            settings.push((field.key.clone(), all.iter().map(|entries| entries[index].1.to_string()).collect()));
        }
    }
    settings
}
