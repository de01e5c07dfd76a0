//! The JSON header of a checkpoint.

use super::{Checkpoint, Progress};
use crate::config::RunConfig;
use crate::data::{Datasets, Format1Splits, LabelSchema, Manifest, Preprocessing, Scanned, TrainingSet, fingerprints};
use crate::{Result, files};
use plumbline_vision::fingerprint::Fingerprint;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    /// The resolved settings as TOML, with only the last name of each path.
    pub config: String,
    #[serde(flatten)]
    pub schema: LabelSchema,
    #[serde(default = "Preprocessing::format_1")]
    pub preprocessing: Preprocessing,
    /// Absent in format 1.
    pub training_set: Option<TrainingSet>,
    /// The threshold on scores with the best F1 on the validation images. Absent without those, and in format 1.
    pub best_threshold: Option<f64>,
    /// Of the tensors in this file.
    pub(super) tensors_sha256: String,
    /// Absent where the file holds only the average.
    pub progress: Option<Progress>,
    /// Absent there too, and in a run that began in format 1.
    pub manifest: Option<Manifest>,
    /// Format 1 only: the digest of the run's data, if there is no `progress` to hold it.
    #[serde(default, skip_serializing)]
    data_sha256: Option<String>,
}

impl Header {
    /// The part that stays the same throughout a run.
    pub fn new(
        config: &RunConfig,
        schema: LabelSchema,
        preprocessing: Preprocessing,
        training_set: TrainingSet,
        manifest: Option<&Manifest>,
    ) -> Self {
        Self {
            config: config.for_sharing().to_toml(false),
            schema,
            preprocessing,
            training_set: Some(training_set),
            best_threshold: None,
            tensors_sha256: String::new(),
            progress: None,
            manifest: manifest.map(Manifest::for_storing),
            data_sha256: None,
        }
    }

    /// The stored threshold was found without NMS, so it does not apply with it.
    pub fn threshold_for(&self, nms: bool) -> Option<f64> {
        self.best_threshold.filter(|_| !nms)
    }

    pub fn with_threshold(&self, best_threshold: Option<f64>) -> Self {
        Self { best_threshold, ..self.clone() }
    }
}

/// What can be told about the images that a checkpoint was trained on.
pub enum TrainedOn {
    These(Vec<Fingerprint>),
    /// Format 1 only: the data set is in the place of the run's own, but has changed since.
    ChangedData,
    /// Format 1 only: nothing ties the data set to the run.
    Unknown,
}

impl Checkpoint {
    /// Format 1 recorded only one digest of all the data, so it needs the data sets to look for its own.
    pub fn trained_on(&self, datasets: &Datasets) -> Result<TrainedOn> {
        if let Some(training_set) = &self.header.training_set {
            return Ok(TrainedOn::These(training_set.images()));
        }
        let progress = self.header.progress.as_ref();
        let digest = progress.map(|progress| &progress.data_sha256).or(self.header.data_sha256.as_ref());
        for (path, dataset) in datasets.iter() {
            let splits = Format1Splits::of(dataset, &self.config.data);
            if Some(&splits.sha256) == digest {
                return Ok(TrainedOn::These(fingerprints(&Scanned::all(&splits.train, path)?)));
            }
        }
        let is_in_place = datasets.paths.iter().any(|path| files::resolved(path) == self.config.data.path);
        Ok(if is_in_place { TrainedOn::ChangedData } else { TrainedOn::Unknown })
    }
}
