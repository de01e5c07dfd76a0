//! Scoring a model on a data set.

use super::evaluate::{caveats, evaluate};
use crate::checkpoint::Checkpoint;
use crate::config::{Auto, DataSettings};
use crate::data::{LabelSchema, Sources, Splits, fingerprint, read_dataset};
use crate::error::catching;
use crate::infer::{Evaluation, Model, ReportData, Selection};
use crate::tasks::{Metric, metrics_of};
use crate::{Code, Result, files};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Item};
use plumbline_vision::metrics::Scores;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;

/// A model's scores on one split of a data set.
pub struct Validation<'a> {
    model: &'a Model,
    split: String,
    /// The model's classes, followed by those that only the data has.
    schema: LabelSchema,
    sources: Sources,
    evaluation: Evaluation,
}

impl Model {
    /// Scores the model on a split of the data set at `data`. Without a `split`, it takes the one that a fit validates
    /// on; of new data that has no splits, it takes all. Notes and warnings go to `on_finding`.
    pub fn validate(
        &mut self,
        data: impl AsRef<Path>,
        split: Option<&str>,
        on_finding: impl FnMut(&Finding),
    ) -> Result<Validation<'_>> {
        let (data, min_score) = (data.as_ref(), Selection::for_scoring(self.options.nms).min_score);
        let (dataset, mut findings) = read_dataset(data, Some(self.task().kind()))?;
        let (mut items, split) = choose_images(&self.checkpoint, &dataset, data, split, &mut findings)?;
        self.detector(min_score)?.0.task.check_data(&dataset)?;
        let classes = match_classes(self.classes(), &dataset.classes, &mut items, &mut findings)?;

        let (detector, batching) = self.detector(min_score)?;
        findings.extend(caveats(detector, &items).filter(|_| batching.tiling.is_none()));
        findings.iter().for_each(on_finding);
        let sources = Sources::uncached(items);
        let evaluation = catching(|| evaluate(detector, &sources, classes.len(), batching))
            .map_err(|error| error.at_batch(batching.batch))?;
        let schema = LabelSchema { classes, ..self.checkpoint.header.schema.clone() };
        Ok(Validation { model: self, split, schema, sources, evaluation })
    }
}

impl Validation<'_> {
    /// Where the images are from, such as `val`.
    pub fn split(&self) -> &str {
        &self.split
    }

    /// The number of images that were scored.
    pub fn images(&self) -> usize {
        self.sources.items.len()
    }

    /// The names that the class indices in [`Validation::scores`] refer to.
    pub fn classes(&self) -> &[String] {
        &self.schema.classes
    }

    /// `map50`, `map50_95` and the other figures, named as in `metrics.jsonl`.
    pub fn metrics(&self) -> BTreeMap<String, f64> {
        metrics_of(&self.evaluation.results)
    }

    /// For the boxes, and then for any masks or keypoints: how they were scored, and the scores by class.
    pub fn scores(&self) -> impl Iterator<Item = (String, &Scores)> {
        self.evaluation.results.iter().map(|result| (self.protocol(result), &result.scores))
    }

    fn protocol(&self, result: &Metric) -> String {
        let options = &self.model.options;
        let merged = if options.tile.is_some() { ", tiles merged to whole images" } else { "" };
        format!("{}, {} NMS{merged}", result.protocol, if options.nms { "with" } else { "without" })
    }

    /// What `plumb-train val --json` prints.
    pub fn to_json(&self) -> serde_json::Value {
        let mut report = json!({"format": 1, "split": self.split, "images": self.images(), "metrics": self.metrics()});
        for result @ Metric { prefix, scores, .. } in &self.evaluation.results {
            let per_class = scores.classes.iter().map(|class| {
                json!({"name": self.classes()[class.class], "objects": class.objects, "ap50": class.ap50, "ap50_95": class.ap50_95})
            });
            report[format!("{prefix}protocol")] = self.protocol(result).into();
            report[format!("{prefix}map50")] = scores.map50.into();
            report[format!("{prefix}map50_95")] = scores.map50_95.into();
            report[format!("{prefix}classes")] = per_class.collect();
        }
        report
    }

    pub(crate) fn report_data(&self) -> ReportData<'_> {
        let checkpoint = &self.model.checkpoint;
        ReportData {
            title: &checkpoint.path,
            evaluation: &self.evaluation,
            split: &self.split,
            sources: &self.sources,
            schema: &self.schema,
            config: &checkpoint.config,
            epochs: checkpoint.header.progress.as_ref().map_or(&[], |progress| &progress.epochs),
        }
    }
}

/// The images to score, and the name of their split.
fn choose_images(
    checkpoint: &Checkpoint,
    dataset: &Dataset,
    path: &Path,
    split: Option<&str>,
    findings: &mut Vec<Finding>,
) -> Result<(Vec<Item>, String)> {
    if let Some(name) = split {
        return Ok(named_split(dataset, name).map_err(|finding| finding.in_file(path))?);
    }
    // This data is not the run's own and has no split to choose, so none of it was trained on.
    if let [only] = &dataset.splits[..]
        && !is_the_runs_own(checkpoint, dataset, path)
    {
        return Ok((only.items.clone(), only.name.clone()));
    }
    // The run's own limit on training images decides which of them it held out.
    let settings = DataSettings { val_limit: Auto(None), ..checkpoint.config.data.clone() };
    let splits = Splits::choose(dataset, &settings, findings);
    Ok((splits.validation, splits.validation_name))
}

/// Whether this is the data set that the run trained on. It is known by its path or, if it has moved, by its contents.
fn is_the_runs_own(checkpoint: &Checkpoint, dataset: &Dataset, path: &Path) -> bool {
    let Splits { train, validation, .. } = Splits::choose(dataset, &checkpoint.config.data, &mut Vec::new());
    checkpoint.config.data.path == files::resolved(path)
        || checkpoint
            .header
            .data_sha256()
            .is_some_and(|digest| digest == fingerprint(&LabelSchema::of(dataset), train.iter().chain(&validation)))
}

fn named_split(dataset: &Dataset, name: &str) -> std::result::Result<(Vec<Item>, String), Finding> {
    dataset.split(&name.to_lowercase()).map(|split| (split.items.clone(), split.name.clone())).ok_or_else(|| {
        let names: Vec<_> = dataset.splits.iter().map(|split| split.name.as_str()).collect();
        Finding::error(
            Code::NoSplit,
            format!("there is no labelled split `{name}`"),
            format!("use one of {}", names.join(", ")),
        )
    })
}

/// Renumbers the labels by class name, since two exports of one data set may order the classes differently.
/// Returns the checkpoint's classes, followed by those that only the data has.
fn match_classes(
    trained: &[String],
    labelled: &[String],
    items: &mut [Item],
    findings: &mut Vec<Finding>,
) -> Result<Vec<String>> {
    let mut classes = trained.to_vec();
    let mut id_of = |name: &String| {
        classes.iter().position(|known| known == name).unwrap_or_else(|| {
            classes.push(name.clone());
            classes.len() - 1
        })
    };
    let ids: Vec<_> = labelled.iter().map(&mut id_of).collect();
    items.iter_mut().flat_map(|item| &mut item.objects).for_each(|object| object.class = ids[object.class]);
    let (unknown, help) =
        (classes[trained.len()..].join(", "), format!("the checkpoint's classes are: {}", trained.join(", ")));
    if ids.iter().all(|&id| id >= trained.len()) {
        return Err(Finding::error(
            Code::Classes,
            format!("the checkpoint knows none of these classes: {unknown}"),
            help,
        )
        .into());
    }
    if !unknown.is_empty() {
        findings.push(Finding::warning(
            Code::Classes,
            format!("objects of these classes count as missed: {unknown}"),
            help,
        ));
    }
    Ok(classes)
}
