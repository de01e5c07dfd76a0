//! Scoring a run's weights: at the start, after each epoch, and for the report.

use super::run::Run;
use crate::checkpoint::{AVERAGE, Checkpoint, Snapshot};
use crate::infer::{Batching, Evaluation, evaluate, evaluate_among};
use crate::runtime::store;
use crate::tasks::metrics_of;
use crate::train::Event;
use crate::{Code, Result};
use plumbline_findings::Finding;
use std::collections::BTreeMap;
use std::path::Path;

impl Run<'_, '_> {
    /// Scores the averaged weights. Every rank gets the metrics, so that all stop early at the same epoch.
    pub fn validate(&mut self) -> Result<BTreeMap<String, f64>> {
        // Masks take memory, so two evaluations are never held at once.
        self.last_evaluation = None;
        let (classes, batching) = (self.data.schema.classes.len(), Batching::of_rank(self.config, self.ranks.shard()));
        self.last_evaluation =
            evaluate_among(self.ranks, &mut self.detector, &self.data.validation, classes, batching)?;
        if let Some(warning) = self.detector.take_capture_failure() {
            // A mode that the user has named is never given up.
            if !self.progress.automatic.capture {
                return Err(Finding::error(Code::Capture, warning.message, "use --model.capture off").into());
            }
            (self.listener)(Event::Finding(&warning));
        }
        let metrics = self.last_evaluation.as_ref().map(|evaluation| metrics_of(&evaluation.results));
        self.ranks.broadcast(metrics.unwrap_or_default())
    }

    /// Makes the weights of `--weights` a candidate for the best, so that fine-tuning never returns a worse model.
    pub fn score_initial_weights(&mut self) -> Result<()> {
        let metrics = self.validate()?;
        let message =
            format!("the initial weights score mAP50 {:.3} and mAP50-95 {:.3}", metrics["map50"], metrics["map50_95"]);
        (self.listener)(Event::Finding(&Finding::note(
            Code::Weights,
            message,
            "they stay the best until an epoch does as well",
        )));
        self.progress.initial_metrics = Some(metrics);
        if let Some(folder) = &mut self.folder {
            folder.keep_initial(Snapshot::of(&self.step.work.engine.network, &self.step.work.state));
        }
        Ok(())
    }

    /// The evaluation of the checkpoint at `best`, and its description. It overwrites the averaged weights, so it is
    /// for rank 0 once the run has ended.
    pub fn evaluate_best(&mut self, best: &Path) -> Result<(Evaluation, String)> {
        let (epoch, epochs, work) = (self.progress.best_epoch(), self.progress.epochs.len(), &self.step.work);
        let mut description = match epoch {
            0 => "best.safetensors (the initial weights, which no epoch beat)".to_owned(),
            _ => format!("best.safetensors (epoch {epoch} of {epochs})"),
        };
        if epoch != epochs && !best.exists() {
            description = "last.safetensors (best.safetensors has been removed)".to_owned();
        } else if epoch != epochs {
            let (checkpoint, network) = (Checkpoint::read(best)?, &work.engine.network);
            store(&work.state.average_weights, &checkpoint.buffer(AVERAGE, &network.parameters)?);
            store(&work.state.average_statistics, &checkpoint.buffer(AVERAGE, &network.statistics)?);
            self.last_evaluation = None;
        }
        let (classes, batching) = (self.data.schema.classes.len(), Batching::of_rank(self.config, self.ranks.shard()));
        let evaluation = match self.last_evaluation.take() {
            Some(evaluation) => evaluation,
            None => evaluate(&mut self.detector, &self.data.validation, classes, batching)?,
        };
        Ok((evaluation, description))
    }
}
