//! The fixed buffers from which a step reads its batch.

use crate::Result;
use crate::data::Sample;
use crate::objective::Targets;
use plumbline_accel::Staging;
use std::collections::HashMap;
use tch::{Device, Kind, Tensor};

/// What decides a step's tensor shapes. A short batch cannot be padded: batch norm would see the padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BatchShape {
    pub images: usize,
    pub capacity: usize,
}

/// A loaded batch. Batches of one shape always have the same addresses.
pub struct Loaded {
    pub shape: BatchShape,
    /// (images, side, side, 3) of bytes.
    pub images: Tensor,
    pub targets: Targets,
}

pub struct Inputs {
    images: Tensor,
    targets: HashMap<BatchShape, Tensor>,
    image_staging: Staging,
    target_staging: Staging,
}

impl Inputs {
    pub fn new(largest_batch: usize, side: usize, device: Device) -> Self {
        let images = Tensor::zeros([largest_batch as i64, side as i64, side as i64, 3], (Kind::Uint8, device));
        Self { images, targets: HashMap::new(), image_staging: Staging::default(), target_staging: Staging::default() }
    }

    pub fn load(&mut self, samples: &[Sample]) -> Result<Loaded> {
        let images = self.images.narrow(0, 0, samples.len() as i64);
        self.image_staging.upload(&samples.iter().map(|sample| &sample.pixels[..]).collect::<Vec<_>>(), &images)?;

        let (capacity, rows) = Targets::pack(&samples.iter().map(|sample| &sample.labels[..]).collect::<Vec<_>>());
        let shape = BatchShape { images: samples.len(), capacity };
        let size = [samples.len(), capacity, Targets::COLUMNS].map(|side| side as i64);
        let buffer = self.targets.entry(shape).or_insert_with(|| Tensor::zeros(size, (Kind::Float, images.device())));
        self.target_staging.upload(&[bytemuck::cast_slice(&rows)], buffer)?;
        Ok(Loaded { shape, images, targets: Targets { rows: buffer.shallow_clone() } })
    }
}
