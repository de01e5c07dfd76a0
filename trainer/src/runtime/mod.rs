//! Devices, precision, ranks, and which kernels are in use. This module knows nothing of networks or tasks.

mod hardware;
mod kernels;
mod ranks;
pub mod self_check;
mod tensors;

pub use hardware::{Hardware, host_memory, visible_gpus};
pub use kernels::Kernels;
pub use ranks::{Abandon, Facts, Launch, Ranks, Shard};
pub use tensors::{store, values};
