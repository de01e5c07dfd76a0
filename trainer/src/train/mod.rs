//! Training, from settings to a folder of results. This module prints nothing.
//!
//! `job` sets a run up, `run` is the loop over epochs and steps, and `step` is one step, eager or replayed.

mod agreement;
mod describe;
mod event;
mod folder;
mod job;
pub mod prepare;
pub mod pretrained;
mod resume;
mod run;
mod scoring;
pub mod self_check;
mod statistics;
pub mod step;
mod summary;
mod transfer;

pub use event::Event;
pub use folder::{BEST, CONFIG, EVENTS, LAST, METRICS, REPORT, Reporter};
pub use job::{Job, Start};
pub use summary::{Summary, median};
