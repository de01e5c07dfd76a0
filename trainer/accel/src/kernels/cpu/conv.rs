//! Convolutions and their gradients: `cpu/conv.cpp` and `cpu/weight_grad.cpp`.

use super::{Vectors, empty_map, shape_of};
use crate::kernels::{Argument, arguments};
use tch::{Device, Kind, Tensor};

/// A square convolution, padded with half its side, rounded down. It has a multiple of 8 output channels.
///
/// Its input may have any number of channels, and may be 8-bit pixels, in which 255 stands for 1.
pub struct Conv<'a> {
    /// (out, in, side, side), dense and channels-last. If depthwise, `in` is 1.
    pub weights: &'a Tensor,
    /// One value for each output channel.
    pub bias: Option<&'a Tensor>,
    /// The same along both axes.
    pub stride: i64,
    /// Whether each channel has a kernel of its own, and sees no other channel.
    pub depthwise: bool,
    /// The instructions to use.
    pub vectors: Vectors,
}

impl Conv<'_> {
    /// The output.
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let y = empty_map(self.output_shape(x));
        self.run_on(c"conv_forward", [x, &y], arguments![self.bias]);
        y
    }

    /// The output, with the mean and variance of each of its channels. The running mean and variance move towards
    /// them by `momentum`, as in batch norm.
    pub fn forward_with_moments(&self, x: &Tensor, running: [&Tensor; 2], momentum: f64) -> (Tensor, [Tensor; 2]) {
        let y = empty_map(self.output_shape(x));
        let [mean, variance] = [(); 2].map(|()| Tensor::empty(running[0].size(), (Kind::Float, Device::Cpu)));
        self.run_on(
            c"conv_forward",
            [x, &y],
            arguments![self.bias, &mean, &variance, running[0], running[1], momentum],
        );
        (y, [mean, variance])
    }

    /// The gradient of `x`, which must have a multiple of 8 channels. Only the shape of `x` is used.
    pub fn input_grad(&self, x: &Tensor, output_grad: &Tensor) -> Tensor {
        let x_grad = empty_map(shape_of(x));
        self.run_on(c"conv_input_grad", [&x_grad, output_grad], []);
        x_grad
    }

    /// Adds the gradient of the weights to `sum`, a flat vector in the order of their memory.
    pub fn add_weight_grad(&self, x: &Tensor, output_grad: &Tensor, sum: &Tensor) {
        self.run_on(c"conv_weight_grad", [x, output_grad], arguments![sum]);
    }

    pub(super) fn output_shape(&self, x: &Tensor) -> [i64; 4] {
        let ([batch, _, height, width], [channels, _, side, _]) = (shape_of(x), shape_of(self.weights));
        let [height, width] = [height, width].map(|length| (length + side / 2 * 2 - side) / self.stride + 1);
        [batch, channels, height, width]
    }

    pub(super) fn run_on<const N: usize>(
        &self,
        kernel: &std::ffi::CStr,
        [x, y]: [&Tensor; 2],
        more: [Argument<'_>; N],
    ) {
        self.vectors.run(kernel, arguments![x, y, self.weights, self.stride, self.depthwise].into_iter().chain(more));
    }
}
