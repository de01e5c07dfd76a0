//! The anchor points: one for each cell of each level of the head.

use crate::config::InputSize;
use tch::{Device, Tensor};

/// Input pixels per cell on the three levels of the head.
pub const STRIDES: [usize; 3] = [8, 16, 32];

/// (anchors, 3): each cell's centre x and y and its stride, in pixels and in the outputs' order.
pub fn anchors(size: impl Into<InputSize>, device: Device) -> Tensor {
    let (size, mut rows) = (size.into(), Vec::new());
    for stride in STRIDES {
        let [across, down] = size.sides().map(|side| side / stride);
        let centre = |index: usize| (index as f32 + 0.5) * stride as f32;
        rows.extend((0..across * down).flat_map(|cell| [centre(cell % across), centre(cell / across), stride as f32]));
    }
    Tensor::from_slice(&rows).view([-1, 3]).to_device(device)
}
