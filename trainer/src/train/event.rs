//! What a running fit tells its caller.

use crate::checkpoint::Epoch;
use plumbline_findings::Finding;

/// A message from a running fit.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A note or a warning.
    Finding(&'a Finding),
    /// Pretrained weights are being downloaded.
    #[non_exhaustive]
    Downloading {
        /// The bytes that have arrived.
        done: u64,
        /// The file's size, if the hub states it.
        size: Option<u64>,
    },
    /// Everything has been checked, and the first step is next.
    #[non_exhaustive]
    Started {
        /// A few lines on the data, the network and the device.
        description: &'a str,
        /// The steps of the whole run.
        steps: usize,
        /// How many of them were done before the run was resumed.
        steps_done: usize,
    },
    /// Sent about once a second during training.
    #[non_exhaustive]
    Stepped {
        /// The steps done in the whole run.
        steps_done: usize,
        /// The epoch so far. Its metrics are empty.
        epoch: &'a Epoch,
    },
    /// An epoch has been trained and validated.
    Validated(&'a Epoch),
}
