//! Trains real-time detectors on libtorch, replaying the whole step as a CUDA graph.
//!
//! [`Fit`] runs what `plumb-train fit` runs, with the same [`Config`]. To train on a loss of your own,
//! implement [`Objective`].
//!
//! Link arguments do not pass from a library to its users, so your package's `build.rs` tells your
//! binary where libtorch is:
//!
//! ```no_run
//! let folder = std::env::var("DEP_PLUMBLINE_TRAINER_LIBTORCH_LIB").unwrap();
//! println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
//! ```

// In the order in which data flows.
mod config;

mod data;

mod model;

mod objective;

mod optim;

mod step;

mod fit;

mod evaluate;

mod predict;

mod export;

mod report;

// What those share.
mod checkpoint;
mod cli;
mod device;
mod error;
mod files;
mod kernels;
mod onnx;
mod ranks;
mod task;
#[cfg(test)]
mod testing;

pub use cli::main;
pub use config::Config;
pub use error::{Error, Result};
pub use fit::{Epoch, Event, Fit, Steps, Summary};
pub use model::{Branch, Stem};
pub use objective::{Batch, Objective, Targets};
pub use plumbline_findings::{Finding, Severity};
/// The version of tch whose tensors an [`Objective`] handles.
pub use tch;

/// "1 image", or "2 images".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
