//! A convolution for inference, with its activation function and residual sum: `conv_infer` in `cpu/conv.cpp`.

use super::{Conv, Vectors, shape_of};
use crate::kernels::{Activation, arguments};
use std::cell::RefCell;
use tch::{Device, Kind, Tensor};

/// Like [`Conv`], for weights that never change. It rearranges them for its loops once, and not in every pass.
pub struct FoldedConv {
    weights: Tensor,
    bias: Tensor,
    stride: i64,
    depthwise: bool,
    vectors: Vectors,
    activation: Activation,
    packed: RefCell<Option<Packed>>,
}

struct Packed {
    weights: Tensor,
    /// The input's height, width and type, which decide the algorithm.
    input: (i64, i64, Kind),
}

impl FoldedConv {
    /// The weights of `conv` must not change afterwards.
    pub fn new(conv: &Conv<'_>, activation: Activation) -> Self {
        let &Conv { weights, bias, stride, depthwise, vectors } = conv;
        let zeros = || Tensor::zeros([shape_of(weights)[0]], (Kind::Float, Device::Cpu));
        let (weights, bias) = (weights.shallow_clone(), bias.map_or_else(zeros, Tensor::shallow_clone));
        Self { weights, bias, stride, depthwise, vectors, activation, packed: RefCell::new(None) }
    }

    /// The shape of the output for `x`.
    pub fn output_shape(&self, x: &Tensor) -> [i64; 4] {
        self.conv().output_shape(x)
    }

    /// Writes activation(conv(x) + bias) + residual to `y`, which must share no element with the other two.
    pub fn forward(&self, x: &Tensor, residual: Option<&Tensor>, y: &Tensor) {
        let [_, _, height, width] = shape_of(x);
        let input = (height, width, x.kind());
        let packed = match self.packed.take() {
            Some(packed) if packed.input == input => packed,
            _ => {
                let weights = Tensor::empty([0], (Kind::Float, Device::Cpu));
                self.conv().run_on(c"conv_pack", [x, y], arguments![&weights]);
                Packed { weights, input }
            }
        };
        self.conv().run_on(
            c"conv_infer",
            [x, y],
            arguments![&packed.weights, &self.bias, self.activation as i64, residual, 0],
        );
        self.packed.replace(Some(packed));
    }

    fn conv(&self) -> Conv<'_> {
        let &Self { stride, depthwise, vectors, .. } = self;
        Conv { weights: &self.weights, bias: Some(&self.bias), stride, depthwise, vectors }
    }
}
