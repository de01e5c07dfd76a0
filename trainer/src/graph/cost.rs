//! What a network costs, counted from its description.

use super::{Network, Op, Value};

impl Network {
    /// Billions of operations for one image, with the norms counted apart from their convolutions.
    ///
    /// A multiply-add counts as two. Activations, additions, pooling and softmax are free.
    pub fn gflops(&self, side: usize) -> f64 {
        let multiply_adds = self.nodes.iter().map(|node| {
            let result = node.outputs[0];
            match node.op {
                Op::Conv { kernel, .. } => self.parameters.slots[kernel].len() * self.cells(result, side),
                Op::Norm(_) => 2 * self.elements(result, side),
                Op::Upsample { .. } => self.elements(result, side),
                // The keys are half as wide as the values.
                Op::Attention { .. } => self.cells(result, side) * self.elements(result, side) * 3 / 2,
                Op::Silu | Op::Relu | Op::Gate | Op::Add | Op::MaxPool { .. } | Op::MeanPool => 0,
                Op::Concat
                | Op::Split
                | Op::Flatten { .. }
                | Op::Detach
                | Op::Parameters { .. }
                | Op::Sharpen { .. } => 0,
            }
        });
        2e-9 * multiply_adds.sum::<usize>() as f64
    }

    /// A lower bound on the numbers that the backward pass keeps for each image.
    pub fn kept_activations(&self, side: usize) -> usize {
        let kept = self.nodes.iter().map(|node| match node.op {
            Op::Conv { .. } | Op::Norm(_) | Op::Concat | Op::Gate => self.elements(node.outputs[0], side),
            // Most feed a convolution, which keeps them; the rest are replaced by a sum or a concatenation.
            Op::Silu | Op::Relu => self.elements(node.outputs[0], side) / 2,
            Op::Attention { heads } => heads as usize * self.cells(node.outputs[0], side).pow(2),
            Op::Add | Op::Split | Op::MaxPool { .. } | Op::MeanPool | Op::Upsample { .. } | Op::Flatten { .. } => 0,
            Op::Detach | Op::Parameters { .. } | Op::Sharpen { .. } => 0,
        });
        kept.sum()
    }

    fn cells(&self, value: Value, side: usize) -> usize {
        (side / self.shapes[value.0].stride as usize).pow(2)
    }

    fn elements(&self, value: Value, side: usize) -> usize {
        self.cells(value, side) * self.shapes[value.0].channels as usize
    }
}
