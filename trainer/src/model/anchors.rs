//! The anchor points: one for each cell of each level of the head.

use tch::{Device, Tensor};

/// Input pixels per cell on the three levels of the head.
pub const STRIDES: [usize; 3] = [8, 16, 32];

/// (anchors, 3): each cell's centre x and y and its stride, in pixels and in the outputs' order.
pub fn anchors(side: usize, device: Device) -> Tensor {
    let mut rows = Vec::new();
    for stride in STRIDES {
        let cells = side / stride;
        let centre = |index: usize| (index as f32 + 0.5) * stride as f32;
        rows.extend((0..cells * cells).flat_map(|cell| [centre(cell % cells), centre(cell / cells), stride as f32]));
    }
    Tensor::from_slice(&rows).view([-1, 3]).to_device(device)
}
