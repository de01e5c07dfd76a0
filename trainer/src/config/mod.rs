//! Settings: defaults, then a file, then flags. This module knows nothing of tensors or data.

mod auto;
mod backbone;
mod class_weights;
mod devices;
mod file;
mod input_size;
mod kernels;
mod keys;
mod preset;
mod resolve;
mod schema;
mod settings;

pub use auto::Auto;
pub use backbone::{Architecture, InputNorm, RECOMMENDED};
pub use devices::{DeviceName, Devices, MAX_RANKS};
pub use input_size::InputSize;
pub use kernels::{Kernel, KernelChoice};
pub use resolve::RunConfig;
pub use settings::{
    Capture, DataSettings, LossSettings, Method, ModelSettings, MosaicView, OptimSettings, Precision, Scale, TaskName,
};

use auto::Requested;
use schema::{FIELDS, Field};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use settings::TrainerSettings;
use std::path::{Path, PathBuf};

/// Settings that describe the machine rather than the experiment, and so may change when a run resumes.
const MACHINE_KEYS: [&str; 11] = [
    "data.path",
    "data.more_paths",
    "data.workers",
    "data.cache_mib",
    "data.device_cache_mib",
    "model.capture",
    "model.kernels",
    "trainer.device",
    "trainer.precision",
    "trainer.rank_timeout",
    "trainer.threads",
];

/// The settings of a training run.
///
/// Keys and values are those of the command line, and each is checked as it is set.
///
/// ```
/// let mut config = plumbline_trainer::Config::default();
/// config.set("trainer.epochs", "30")?;
/// assert!(config.set("data.size", "250").is_err());
/// # Ok::<(), plumbline_trainer::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Config {
    pub(crate) data: DataSettings<Requested>,
    pub(crate) model: ModelSettings<Requested>,
    pub(crate) loss: LossSettings<Requested>,
    pub(crate) optim: OptimSettings<Requested>,
    pub(crate) trainer: TrainerSettings<Requested>,
}

/// A setting on which two configs disagree.
struct Difference {
    key: &'static str,
    ours: toml::Value,
    theirs: toml::Value,
}

impl Config {
    /// The data set's folder or file: `data.path`.
    pub fn data_path(&self) -> &Path {
        &self.data.path
    }

    /// Sets `data.path`. Unlike [`Config::set`], it takes a path that is not UTF-8.
    pub fn set_data(&mut self, path: impl Into<PathBuf>) {
        (self.data.path, self.data.more_paths) = (path.into(), Vec::new());
    }

    /// Adds a data set to `data.more_paths`.
    pub fn add_data(&mut self, path: impl Into<PathBuf>) {
        self.data.more_paths.push(path.into());
    }

    /// Sets `model.weights`. Unlike [`Config::set`], it takes a path that is not UTF-8.
    pub fn set_weights(&mut self, path: impl AsRef<Path>) {
        self.model.weights = crate::files::resolved(path.as_ref());
    }

    /// The number of devices that `trainer.device` names. Each needs a process of its own.
    pub fn device_count(&self) -> usize {
        self.trainer.device.0.as_ref().map_or(1, Devices::count)
    }

    fn to_table(&self) -> toml::Table {
        toml::Table::try_from(self).expect("every setting is a TOML value")
    }

    /// Every setting with its value, in the order of their declaration.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&'static Field, toml::Value)> + use<> {
        let table = self.to_table();
        FIELDS.iter().map(move |field| {
            let (section, name) = field.section_and_name();
            (field, table[section][name].clone())
        })
    }

    fn compare(&self, other: &Self) -> Vec<Difference> {
        let mut differences = Vec::new();
        for ((field, ours), (_, theirs)) in self.entries().zip(other.entries()) {
            if ours != theirs {
                differences.push(Difference { key: &field.key, ours, theirs });
            }
        }
        differences
    }

    /// The settings that define the experiment, by quoted key. The path of the initial weights is not one of them.
    pub(crate) fn experiment(&self) -> impl Iterator<Item = (String, String)> {
        self.entries()
            .filter(|(field, _)| !MACHINE_KEYS.contains(&&*field.key) && field.key != "model.weights")
            .map(|(field, value)| (format!("`{}`", field.key), value.to_string()))
    }

    /// The settings that make `other` a different experiment, each as "`key` was ours, not theirs".
    /// More epochs do not: they extend the experiment.
    pub(crate) fn differences(&self, other: &Self) -> Vec<String> {
        let may_differ = |key| {
            MACHINE_KEYS.contains(&key) || (key == "trainer.epochs" && other.trainer.epochs > self.trainer.epochs)
        };
        let of_experiment = self.compare(other).into_iter().filter(|difference| !may_differ(difference.key));
        of_experiment.map(|Difference { key, ours, theirs }| format!("`{key}` was {ours}, not {theirs}")).collect()
    }
}
