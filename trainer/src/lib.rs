//! Trains real-time detectors on libtorch, replaying the whole step as a CUDA graph.
//!
//! [`Fit`] runs what `plumb-train fit` runs, with the same [`Config`]. To train on a loss of your own,
//! implement [`Objective`]. [`Model`] loads a checkpoint, and predicts, validates and exports.
//!
//! Link arguments do not pass from a library to its users, so your package's `build.rs` tells your
//! binary where libtorch is:
//!
//! ```no_run
//! let folder = std::env::var("DEP_PLUMBLINE_TRAINER_LIBTORCH_LIB").unwrap();
//! println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
//! ```

// The layers. Each module may use those above it, and none below. `docs/architecture.md` describes them, and a test
// of the workspace reads this order. The blank lines keep rustfmt from sorting them.
mod text;

mod code;

mod error;

mod files;

mod config;

mod runtime;

mod graph;

mod model;

mod data;

mod loss;

mod tasks;

mod optim;

mod checkpoint;

mod infer;

mod train;

mod report;

mod fit;

pub mod diagnose;

mod cli;

#[cfg(test)]
mod testing;

pub use checkpoint::{Epoch, Steps};
pub use cli::main;
pub use code::Code;
pub use config::{Config, DeviceName, InputSize, TaskName};
pub use data::{Converted, Tiler, convert};
pub use error::{Error, Result, catching, silence_caught_panics};
pub use files::{dataset_name, unused_folder};
pub use fit::Fit;
pub use infer::{
    Annotator, DetectOptions, ExportOptions, Exported, Format, Inputs, Mistakes, Model, PredictOptions, Predicted,
    ValidateOptions, Validation,
};
pub use loss::{Batch, Objective, Targets};
pub use model::{Branch, Stem};
pub use plumbline_findings::{Finding, Severity};
pub use plumbline_vision::dataset::LabelFormat;
pub use plumbline_vision::geometry::Detection;
pub use plumbline_vision::image::Image;
pub use plumbline_vision::video::{Frame, Frames, is_video};
pub use report::{CompareOptions, ComparedMetric, Comparison};
pub use runtime::Launch;
/// The version of tch whose tensors an [`Objective`] handles.
pub use tch;
pub use text::counted;
pub use train::{BEST, Event, LAST, REPORT, Summary};
