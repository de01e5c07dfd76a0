//! Scoring a model on a data set.

use super::evaluate::{evaluate, refuse_nothing_to_score};
use super::unseen::{Candidates, Chosen};
use crate::data::{Datasets, LabelSchema, Sources, objects_in};
use crate::error::catching;
use crate::infer::{Evaluation, Model, ReportData, Selection};
use crate::tasks::{Metric, metrics_of};
use crate::{Code, Result, files};
use plumbline_findings::Finding;
use plumbline_vision::dataset::Item;
use plumbline_vision::merge;
use plumbline_vision::metrics::{Counts, Scores};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Which images [`Model::validate_with`] scores.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ValidateOptions {
    /// `train`, `val` or `test`. `None` takes `val`, else `test`, else all images.
    pub split: Option<String>,
    /// Also score the images that the model was trained on. Naming the split `train` does that too.
    pub include_trained: bool,
}

/// A model's scores on one split of a data set.
pub struct Validation<'a> {
    model: &'a Model,
    split: String,
    held_out: bool,
    left_out: usize,
    tiled: bool,
    /// The model's classes, followed by those that only the data has.
    schema: LabelSchema,
    sources: Sources,
    evaluation: Evaluation,
}

impl Model {
    /// Scores the model on a split of the data set at `data`, leaving out the images that it was trained on.
    /// Without a `split`, it takes `val`, else `test`, else all images. Notes and warnings go to `on_finding`.
    pub fn validate(
        &mut self,
        data: impl AsRef<Path>,
        split: Option<&str>,
        on_finding: impl FnMut(&Finding),
    ) -> Result<Validation<'_>> {
        let options = ValidateOptions { split: split.map(str::to_owned), include_trained: false };
        self.validate_with(&[data.as_ref().to_owned()], &options, on_finding)
    }

    /// Like [`Model::validate`], on the images of one or more data sets together.
    pub fn validate_with(
        &mut self,
        data: &[PathBuf],
        options: &ValidateOptions,
        mut on_finding: impl FnMut(&Finding),
    ) -> Result<Validation<'_>> {
        let candidates = Candidates::read(data, self.task().kind(), options.split.as_deref(), &mut on_finding)?;
        self.validate_on(candidates, options.include_trained, on_finding)
    }

    pub(crate) fn validate_on(
        &mut self,
        mut candidates: Candidates,
        include_trained: bool,
        mut on_finding: impl FnMut(&Finding),
    ) -> Result<Validation<'_>> {
        let (trained_on, mut findings) = (self.checkpoint.trained_on(&candidates.datasets)?, Vec::new());
        let schema = self.match_names(&mut candidates.datasets)?;
        let Chosen { mut items, split, held_out, left_out } =
            candidates.choose(&trained_on, include_trained, &mut findings)?;
        if let Some(wanted) = &self.wanted {
            for item in &mut items {
                item.objects.retain(|object| wanted.get(object.class) == Some(&true));
            }
        }
        refuse_nothing_to_score(&items, &split)?;
        findings.extend(unknown_classes(&items, &schema.classes, self.classes().len()));

        let longest_side = items.iter().map(|item| item.width.max(item.height)).max().unwrap_or(0);
        let tiling = self.tiling_for(longest_side, &mut findings)?;
        let objects = |item: &Item| tiling.map_or_else(|| objects_in(item), |tiling| tiling.most_objects(item));
        let objects = items.iter().map(objects).max().unwrap_or(0);
        let selection = Selection::for_scoring(self.options.nms, objects).capped_at(self.options.max_detections);
        if objects > selection.max_detections {
            let message = format!(
                "the cap of {} detections is below the {objects} objects of one image or tile",
                selection.max_detections
            );
            findings.push(Finding::warning(Code::DetectionCap, message, "leave --max-detections out"));
        }
        findings.iter().for_each(&mut on_finding);

        let sources = Sources::uncached(items, self.checkpoint.header.preprocessing);
        let (detector, batching) = self.detector(selection, tiling)?;
        let evaluation = catching(|| evaluate(detector, &sources, schema.classes.len(), batching))
            .map_err(|error| error.at_batch(batching.batch))?;
        self.take_findings().iter().for_each(on_finding);
        Ok(Validation { model: self, split, held_out, left_out, tiled: tiling.is_some(), schema, sources, evaluation })
    }

    /// Renumbers the labels' classes and keypoints as the model's of the same names.
    pub(super) fn match_names(&self, datasets: &mut Datasets) -> Result<LabelSchema> {
        let (trained, labelled) = (&self.checkpoint.header.schema, &datasets.sets[0].classes);
        if merge::match_classes(labelled, &trained.classes).iter().all(Option::is_none) {
            let message = format!("the checkpoint knows none of these classes: {}", labelled.join(", "));
            let help = format!("the checkpoint's classes are: {}", trained.classes.join(", "));
            return Err(Finding::error(Code::Classes, message, help).in_file(self.path()).into());
        }
        for (dataset, path) in datasets.sets.iter_mut().zip(&datasets.paths) {
            merge::align_classes(dataset, &trained.classes);
            if let Some(skeleton) = &trained.skeleton {
                let help = format!("the checkpoint's keypoints are: {}", skeleton.names.join(", "));
                merge::align_keypoints(dataset, &skeleton.names)
                    .map_err(|difference| Finding::error(Code::Classes, difference, help).in_file(path))?;
            }
        }
        Ok(LabelSchema { classes: datasets.sets[0].classes.clone(), ..trained.clone() })
    }
}

/// A warning about the classes from `known` on that have objects.
pub(super) fn unknown_classes(items: &[Item], classes: &[String], known: usize) -> Option<Finding> {
    let labelled = items.iter().flat_map(|item| &item.objects).map(|object| object.class);
    let unknown = BTreeSet::from_iter(labelled.filter(|&class| class >= known));
    let names = Vec::from_iter(unknown.iter().map(|&class| classes[class].as_str())).join(", ");
    let help = format!("the checkpoint's classes are: {}", classes[..known].join(", "));
    let message = format!("objects of these classes count as missed: {names}");
    (!unknown.is_empty()).then(|| Finding::warning(Code::Classes, message, help))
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
        let merged = if self.tiled { ", tiles merged to whole images" } else { "" };
        format!("{}, {} NMS{merged}", self.evaluation.protocol(result), if options.nms { "with" } else { "without" })
    }

    /// What `plumb-train val --json` prints.
    pub fn to_json(&self) -> serde_json::Value {
        let mut report = json!({"format": 1, "split": self.split, "images": self.images(), "metrics": self.metrics()});
        report["held_out"] = self.held_out.into();
        report["trained_on_and_left_out"] = self.left_out.into();
        report["max_detections"] = self.evaluation.max_detections.into();
        for result @ Metric { prefix, scores, .. } in &self.evaluation.results {
            let per_class = scores.classes.iter().map(|class| {
                let counts = scores.best_threshold.as_ref().map(|best| best.classes[class.class]);
                json!({
                    "name": self.classes()[class.class],
                    "objects": class.objects,
                    "ap50": class.ap50,
                    "ap50_95": class.ap50_95,
                    "precision": counts.and_then(Counts::precision),
                    "recall": counts.and_then(Counts::recall),
                })
            });
            report[format!("{prefix}protocol")] = self.protocol(result).into();
            report[format!("{prefix}max_detections_per_class")] = scores.max_detections.into();
            report[format!("{prefix}map50")] = scores.map50.into();
            report[format!("{prefix}map50_95")] = scores.map50_95.into();
            report[format!("{prefix}classes")] = per_class.collect();
        }
        report
    }

    pub(crate) fn report_data(&self) -> ReportData<'_> {
        let checkpoint = &self.model.checkpoint;
        ReportData {
            title: files::last_name(&checkpoint.path),
            weights: "the checkpoint's averaged weights".to_owned(),
            evaluation: &self.evaluation,
            split: &self.split,
            sources: &self.sources,
            schema: &self.schema,
            config: &checkpoint.config,
            epochs: checkpoint.header.progress.as_ref().map_or(&[], |progress| &progress.epochs),
        }
    }
}
