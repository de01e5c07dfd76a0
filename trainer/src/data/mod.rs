//! From a data set to samples. A sample depends on the seed, the epoch and its position alone.
//!
//! [`plan`] draws a sample's parameters and moves its labels; [`render`] then resamples the pixels once,
//! or leaves a [`recipe`] for the kernel that does the same on the device.

mod affine;
mod bitmap;
mod canvas;
mod colour;
mod label;
mod loader;
mod plan;
mod prefetch;
mod recipe;
mod render;
mod sampling;
mod schema;
mod sources;
mod splits;
mod synthetic;
#[cfg(test)]
mod tests;
mod tiles;

pub use affine::Letterbox;
pub use bitmap::Bitmap;
pub use label::{Label, Labeller};
pub use loader::{Position, training_samples};
pub use prefetch::prefetch;
pub use recipe::{Pending, unchanged};
pub use render::letterboxed;
pub use schema::LabelSchema;
pub use sources::{Budget, DeviceCache, Sources};
pub use splits::{Splits, fingerprint, read_dataset};
pub use tiles::{Tiler, tiling};

/// One input of the network.
pub struct Sample {
    pub pixels: Pixels,
    pub labels: Vec<Label>,
}

pub enum Pixels {
    /// (side, side, 3): 8-bit RGB.
    Drawn(Vec<u8>),
    Pending(Pending),
}

#[cfg(test)]
impl Sample {
    pub fn drawn(&self) -> &[u8] {
        let Pixels::Drawn(pixels) = &self.pixels else { panic!("the sample is left to the kernel") };
        pixels
    }
}
