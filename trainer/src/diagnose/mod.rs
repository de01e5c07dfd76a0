//! Checks of a machine, of a data set and of the trainer's speed. They return what they found, and print nothing.

mod bench;
mod data_check;
mod doctor;
mod gpu_check;

pub use bench::{Bench, Timings, bench};
pub use data_check::{DataCheck, check_data, check_data_with};
pub use doctor::{doctor, isolate_checks, serve_checks};
pub use gpu_check::{GpuCheck, Verdict};
