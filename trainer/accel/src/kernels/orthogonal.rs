//! Muon's orthogonalisation on the CPU: `shim/orthogonal.cpp`. On a GPU, cuBLAS does better.

use super::{Module, arguments, assert_dense, launch};
use std::cmp::Reverse;
use tch::{Device, Kind, Tensor};

/// A row-major matrix in a flat buffer.
pub struct Matrix {
    /// Its rows and columns.
    pub sides: [usize; 2],
    /// A factor for its result.
    pub scale: f32,
}

/// Five Newton-Schulz steps on each of some matrices that lie end to end.
pub struct HostOrthogonaliser {
    /// (matrices, 3): start, rows, columns. The costliest come first, so that the threads end together.
    matrices: Tensor,
    scales: Tensor,
    length: i64,
}

impl HostOrthogonaliser {
    /// In the order of the buffer.
    pub fn new(matrices: impl IntoIterator<Item = Matrix>) -> Self {
        let (mut placed, mut length) = (Vec::new(), 0i64);
        for Matrix { sides, scale } in matrices {
            let [rows, columns] = sides.map(|side| i64::from(u16::try_from(side).expect("no side is that long")));
            placed.push(([length, rows, columns], scale));
            length += rows * columns;
        }
        placed.sort_by_key(|&([_, rows, columns], _)| Reverse(rows * columns * rows.min(columns)));
        let (matrices, scales): (Vec<_>, Vec<_>) = placed.into_iter().unzip();
        Self { matrices: Tensor::from_slice2(&matrices), scales: Tensor::from_slice(&scales), length }
    }

    /// From the flat fp32 matrices to their results.
    pub fn apply(&self, flat: &Tensor) -> Tensor {
        assert_dense(flat, &[self.length]);
        assert_eq!(flat.device(), Device::Cpu);
        let (taken, out) = (Tensor::zeros([], (Kind::Int64, Device::Cpu)), flat.empty_like());
        let count = self.scales.size()[0];
        let arguments = arguments![flat, &self.matrices, &self.scales, &taken, &out, count];
        // SAFETY: the matrices cover `flat` and `out` exactly, and each is taken by one block.
        unsafe { launch(Module::Update, c"update_orthogonalise", count, 1, &arguments) }
        out
    }
}
