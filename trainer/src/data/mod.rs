//! From a data set to samples. A sample depends on the seed, the epoch and its position alone.
//!
//! [`plan`] draws a sample's parameters and moves its labels; [`render`] then resamples the pixels once,
//! or leaves a [`recipe`] for the kernel that does the same on the device.

mod affine;
mod bilinear;
mod bitmap;
mod canvas;
mod colour;
mod convert;
mod format_1;
mod label;
mod loader;
mod manifest;
mod plan;
mod prefetch;
mod preprocessing;
mod reading;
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
mod training_set;

pub use affine::Letterbox;
pub use bitmap::Bitmap;
pub use convert::{Converted, convert};
pub use format_1::Format1Splits;
pub use label::{Label, Labeller};
pub use loader::{Position, first_samples, training_samples};
pub use manifest::Manifest;
pub use prefetch::prefetch;
pub use preprocessing::Preprocessing;
pub use reading::{Datasets, Scanned, fingerprints, leave_out_cut_images, objects_in, read_dataset, take_out};
pub use recipe::{Pending, unchanged};
pub use schema::LabelSchema;
pub use sources::{Budget, DeviceCache, Sources};
pub use splits::{Role, Splits};
pub use tiles::{Tiler, tiling};
pub use training_set::{TrainingSet, choose_depth};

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
