//! From a data set to samples. A sample depends on the seed, the epoch and its position alone.
//!
//! [`plan`] draws a sample's parameters and moves its labels; [`render`] then resamples the pixels once.

mod affine;
mod colour;
mod label;
mod loader;
mod plan;
mod prefetch;
mod render;
mod sources;
mod splits;
#[cfg(test)]
mod tests;

pub use affine::Letterbox;
pub use label::Label;
pub use loader::{Position, training_samples};
pub use prefetch::prefetch;
pub use render::letterboxed;
pub use sources::{Budget, Sources};
pub use splits::{Splits, fingerprint, read_dataset};

/// One input of the network.
#[derive(Debug, PartialEq)]
pub struct Sample {
    /// (side, side, 3): 8-bit RGB.
    pub pixels: Vec<u8>,
    pub labels: Vec<Label>,
}
