//! Muon's orthogonalisation on the CPU: `cpu/orthogonal.cpp`. On a GPU, cuBLAS does better.

use super::Vectors;
use crate::kernels::arguments;
use std::cmp::Reverse;
use tch::Tensor;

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
        let out = flat.empty_like();
        Vectors::widest().run(c"orthogonalise", arguments![&self.matrices, self.length, &self.scales, flat, &out]);
        out
    }
}
