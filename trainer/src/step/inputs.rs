//! The fixed buffers from which a step reads its batch.

use crate::Result;
use crate::data::{self, Pixels, Sample};
use crate::objective::Targets;
use plumbline_accel::Staging;
use plumbline_accel::kernels::{self, Grid};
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
    painter: Option<Painter>,
}

/// What the render kernel needs.
pub struct Painter {
    resident: Tensor,
    staging: Staging,
    grid: Grid,
}

impl Painter {
    pub fn new(resident: &data::Resident, grid: Grid) -> Self {
        Self { resident: resident.bytes.shallow_clone(), staging: Staging::default(), grid }
    }
}

impl Inputs {
    pub fn new(largest_batch: usize, side: usize, device: Device, painter: Option<Painter>) -> Self {
        let images = Tensor::zeros([largest_batch as i64, side as i64, side as i64, 3], (Kind::Uint8, device));
        Self {
            images,
            targets: HashMap::new(),
            image_staging: Staging::default(),
            target_staging: Staging::default(),
            painter,
        }
    }

    pub fn load(&mut self, samples: &[Sample]) -> Result<Loaded> {
        let images = self.images.narrow(0, 0, samples.len() as i64);
        self.fill(&images, samples)?;

        let (capacity, rows) = Targets::pack(&samples.iter().map(|sample| &sample.labels[..]).collect::<Vec<_>>());
        let shape = BatchShape { images: samples.len(), capacity };
        let size = [samples.len(), capacity, Targets::COLUMNS].map(|side| side as i64);
        let buffer = self.targets.entry(shape).or_insert_with(|| Tensor::zeros(size, (Kind::Float, images.device())));
        self.target_staging.upload(&[bytemuck::cast_slice(&rows)], buffer)?;
        Ok(Loaded { shape, images, targets: Targets { rows: buffer.shallow_clone() } })
    }

    fn fill(&mut self, images: &Tensor, samples: &[Sample]) -> Result<()> {
        let (mut recipes, mut parts, mut bytes) = (Vec::new(), Vec::<&[u8]>::new(), 0);
        for sample in samples {
            let (recipe, own_parts) = match &sample.pixels {
                Pixels::Drawn(pixels) => (data::unchanged(images.size()[1] as usize), vec![&pixels[..]]),
                Pixels::Pending(pending) => {
                    (pending.recipe.clone(), pending.passing.iter().map(|image| &image.rgb[..]).collect())
                }
            };
            recipes.push(recipe.moved(bytes));
            bytes += own_parts.iter().map(|part| part.len()).sum::<usize>();
            parts.extend(own_parts);
        }
        if samples.iter().all(|sample| matches!(sample.pixels, Pixels::Drawn(_))) {
            return Ok(self.image_staging.upload(&parts, images)?);
        }
        let painter = self.painter.as_mut().expect("the loader leaves pixels to the kernel only where it runs");
        let passing = Tensor::empty([bytes as i64], (Kind::Uint8, images.device()));
        if bytes > 0 {
            self.image_staging.upload(&parts, &passing)?;
        }
        Ok(kernels::render(&recipes, [&painter.resident, &passing], images, &mut painter.staging, painter.grid)?)
    }
}
