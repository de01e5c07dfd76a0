//! The fixed buffers from which a step reads its batch.

use crate::Result;
use crate::data::{self, Pixels, Sample};
use crate::loss::{BatchCounts, Targets};
use crate::tasks::SharedTask;
use plumbline_accel::Staging;
use plumbline_accel::kernels::{self, Grid};
use std::collections::HashMap;
use tch::{Device, Kind, Tensor};

/// What decides a step's tensor shapes. A short batch cannot be padded: batch norm would see the padding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BatchShape {
    pub images: usize,
    /// The images of all ranks. It is part of the shape so that all ranks record a new graph at the same step.
    all_images: usize,
    /// The size of each tensor of labels.
    labels: Vec<Vec<i64>>,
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
    task: SharedTask,
    targets: HashMap<BatchShape, Vec<Tensor>>,
    image_staging: Staging,
    /// One for each tensor, because an upload waits for the previous upload of the same `Staging`.
    target_staging: Vec<Staging>,
    renderer: Option<DeviceRenderer>,
}

/// What the render kernel needs.
pub struct DeviceRenderer {
    resident: Tensor,
    staging: Staging,
    grid: Grid,
}

impl DeviceRenderer {
    pub fn new(resident: &data::DeviceCache, grid: Grid) -> Self {
        Self { resident: resident.bytes.shallow_clone(), staging: Staging::default(), grid }
    }
}

impl Inputs {
    pub fn new(
        task: SharedTask,
        largest_batch: usize,
        side: usize,
        device: Device,
        renderer: Option<DeviceRenderer>,
    ) -> Self {
        let images = Tensor::zeros([largest_batch as i64, side as i64, side as i64, 3], (Kind::Uint8, device));
        Self {
            images,
            task,
            targets: HashMap::new(),
            image_staging: Staging::default(),
            target_staging: Vec::new(),
            renderer,
        }
    }

    pub fn load(&mut self, samples: &[Sample], batch_counts: BatchCounts) -> Result<Loaded> {
        // A short batch may leave a rank without images. It runs on a blank one, so that it takes part in the collectives.
        if samples.is_empty() {
            let blank = Pixels::Drawn(vec![0; self.images.get(0).numel()]);
            return self.load(&[Sample { pixels: blank, labels: Vec::new() }], batch_counts);
        }
        let images = self.images.narrow(0, 0, samples.len() as i64);
        self.fill(&images, samples)?;

        let labels: Vec<_> = samples.iter().map(|sample| &sample.labels[..]).collect();
        let packed = Targets::pack(&labels, &*self.task, batch_counts);
        let labels = packed.iter().map(|part| part.size.clone()).collect();
        let shape = BatchShape { images: samples.len(), all_images: batch_counts.images, labels };
        let allocate = || packed.iter().map(|part| Tensor::zeros(&part.size, (part.kind, images.device()))).collect();
        let buffers = self.targets.entry(shape.clone()).or_insert_with(allocate);
        self.target_staging.resize_with(packed.len(), Staging::default);
        for ((part, buffer), staging) in packed.iter().zip(&*buffers).zip(&mut self.target_staging) {
            staging.upload(&[&part.bytes], buffer)?;
        }
        let own = buffers[1..].iter().map(Tensor::shallow_clone).collect();
        Ok(Loaded { shape, images, targets: Targets { rows: buffers[0].shallow_clone(), own } })
    }

    fn fill(&mut self, images: &Tensor, samples: &[Sample]) -> Result<()> {
        let (mut recipes, mut parts, mut bytes) = (Vec::new(), Vec::<&[u8]>::new(), 0);
        for sample in samples {
            let (recipe, own_parts) = match &sample.pixels {
                Pixels::Drawn(pixels) => (data::unchanged(images.size()[1] as usize), vec![&pixels[..]]),
                Pixels::Pending(pending) => {
                    let images = pending.passing.iter().map(|image| &image.rgb[..]);
                    (pending.recipe.clone(), images.chain([&pending.stencil[..]]).collect())
                }
            };
            recipes.push(recipe.moved(bytes));
            bytes += own_parts.iter().map(|part| part.len()).sum::<usize>();
            parts.extend(own_parts);
        }
        if samples.iter().all(|sample| matches!(sample.pixels, Pixels::Drawn(_))) {
            return Ok(self.image_staging.upload(&parts, images)?);
        }
        let renderer = self.renderer.as_mut().expect("the loader leaves pixels to the kernel only where it runs");
        let passing = Tensor::empty([bytes as i64], (Kind::Uint8, images.device()));
        if bytes > 0 {
            self.image_staging.upload(&parts, &passing)?;
        }
        Ok(kernels::render(&recipes, [&renderer.resident, &passing], images, &mut renderer.staging, renderer.grid)?)
    }
}
