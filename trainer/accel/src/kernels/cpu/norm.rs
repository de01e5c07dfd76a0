//! Batch norm with an activation function and a residual sum: `cpu/norm.cpp`.

use super::{Vectors, empty_map, shape_of};
use crate::kernels::{Activation, Argument, Destination, Piece, arguments};
use tch::Tensor;

/// One norm of a network. Its maps have a multiple of 8 channels, and its vectors a value for each channel.
pub struct Norm<'a> {
    /// The mean and the variance.
    pub moments: [&'a Tensor; 2],
    /// Multiplies the normalised input.
    pub scale: &'a Tensor,
    /// Added after scaling.
    pub shift: &'a Tensor,
    /// Added to the variance.
    pub epsilon: f64,
    /// Applied after the shift.
    pub activation: Activation,
    /// The instructions to use.
    pub vectors: Vectors,
}

impl Norm<'_> {
    /// Normalises `x`, applies the activation function, and then adds `residual`.
    pub fn forward(&self, x: &Tensor, residual: Option<&Tensor>, to: &Destination<'_>) {
        let mut arguments = self.arguments(x);
        arguments.push(residual.into());
        arguments.extend(residual.map(|_| Argument::from(0)));
        for map in [to.map].into_iter().chain(to.copy) {
            arguments.extend(arguments![map, shape_of(x)[1] - shape_of(map)[1]]);
        }
        self.vectors.run(c"norm_forward", arguments);
    }

    /// The gradient of `x`, where the moments are those of `x`, and the output's gradient is the sum of `pieces`.
    /// The gradients of the scale and the shift are added to `sums`.
    pub fn backward(&self, x: &Tensor, pieces: &[Piece], sums: [&Tensor; 2]) -> Tensor {
        let x_grad = empty_map(shape_of(x));
        let mut arguments = self.arguments(x);
        arguments.extend(arguments![&x_grad, 0, sums[0], sums[1]]);
        arguments.extend(pieces.iter().flat_map(|piece| arguments![&piece.map, piece.from]));
        self.vectors.run(c"norm_backward", arguments);
        x_grad
    }

    fn arguments<'a>(&'a self, x: &'a Tensor) -> Vec<Argument<'a>> {
        let [mean, variance] = self.moments;
        arguments![x, mean, variance, self.scale, self.shift, self.epsilon, self.activation as i64].into()
    }
}
