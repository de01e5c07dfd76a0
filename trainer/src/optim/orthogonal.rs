//! Muon's orthogonalisation of all convolution kernels at once. In this file a kernel is a layer's weight tensor.

use crate::graph::{Layout, Role, Slot, stored_channels};
use plumbline_accel::kernels::{Grid, HostOrthogonaliser, Matrix, TiledOrthogonaliser};
use std::collections::BTreeMap;
use tch::{Device, Kind, Tensor};

/// Five Newton-Schulz steps on (matrices, rows, columns), with rows ≤ columns (Jordan's Muon).
///
/// Singular values end between about 0.7 and 1.2. Rows and columns of zeros stay zero and change nothing.
pub fn newton_schulz(matrices: &Tensor) -> Tensor {
    let mut x = matrices / (matrices.norm_scalaropt_dim(2, [1, 2], true) + 1e-7);
    for _ in 0..5 {
        let gram = x.bmm(&x.transpose(1, 2));
        let polynomial = gram.baddbmm(&gram, &gram, -4.7750, 2.0315);
        x = x.baddbmm(&polynomial, &x, 3.4445, 1.0);
    }
    x
}

/// Each result is scaled by `weight` × 0.2 × √(longer side), which gives its elements a size of about
/// 0.2 × `weight` whatever its shape (Liu et al., arXiv 2502.16982).
fn scale(kernel: &Slot, weight: f64) -> f64 {
    weight * 0.2 * (wide_sides(kernel).1 as f64).sqrt()
}

pub enum Orthogonaliser {
    /// The plain reference, on libtorch's batched products.
    Stacked(Stacked),
    /// Our CPU kernel.
    OneByOne(HostOrthogonaliser),
    /// Our GPU kernels.
    Tiled(TiledOrthogonaliser),
}

impl Orthogonaliser {
    pub fn new(layout: &Layout, weight: f64, device: Device, kernels: Option<Grid>) -> Self {
        // The kernels lie in the buffer in the order of the network's layers.
        let matrices = layout.slots.iter().filter(|slot| slot.role == Role::Kernel).map(|kernel| {
            let rows = stored_channels(kernel.shape[0]) as usize;
            Matrix { sides: [rows, kernel.stored_len() / rows], scale: scale(kernel, weight) as f32 }
        });
        match kernels {
            None => Self::Stacked(Stacked::new(layout, weight, device)),
            Some(Grid::Cpu) => Self::OneByOne(HostOrthogonaliser::new(matrices)),
            Some(Grid::Gpu) => Self::Tiled(TiledOrthogonaliser::new(matrices, device)),
        }
    }

    /// Takes the part of a flat buffer that holds the kernels, and returns them orthogonalised and scaled.
    pub fn apply(&self, kernels: &Tensor) -> Tensor {
        match self {
            Self::Stacked(stacked) => stacked.apply(kernels),
            Self::OneByOne(each) => each.apply(kernels),
            Self::Tiled(tiled) => tiled.apply(kernels),
        }
    }
}

/// Gathers the kernels into a few stacks of zero-padded wide matrices, orthogonalises each stack, and scatters them back.
pub struct Stacked {
    stacks: Vec<Stack>,
    /// For each element of the stacks, its index in the flat kernels. Padding points at a zero that is appended to them.
    sources: Tensor,
    /// For each element of the flat kernels, its index in the stacks.
    returns: Tensor,
}

struct Stack {
    /// (matrices, rows, columns)
    shape: [i64; 3],
    /// (matrices, 1, 1)
    scales: Tensor,
}

/// A kernel as a matrix with a row for each output channel. The order of the columns does not matter.
fn matrix_sides(kernel: &Slot) -> (usize, usize) {
    let rows = kernel.shape[0] as usize;
    (rows, kernel.len() / rows)
}

fn wide_sides(kernel: &Slot) -> (usize, usize) {
    let (rows, columns) = matrix_sides(kernel);
    (rows.min(columns), rows.max(columns))
}

impl Stacked {
    fn new(layout: &Layout, weight: f64, device: Device) -> Self {
        // More stacks need more launches, and fewer need more padding. Matrices share a stack if their short sides are
        // within a factor of 2, and their long sides within a factor of 4.
        let mut groups: BTreeMap<_, Vec<&Slot>> = BTreeMap::new();
        for kernel in layout.slots.iter().filter(|slot| slot.role == Role::Kernel) {
            let (short, long) = wide_sides(kernel);
            let doublings = |side: usize, least: usize| side.max(least).next_power_of_two().ilog2();
            groups.entry((doublings(short, 16), doublings(long, 256).div_ceil(2))).or_default().push(kernel);
        }
        let kernels_end = layout.end_of(Role::Kernel);
        let (mut sources, mut stacks) = (Vec::new(), Vec::new());
        for kernels in groups.values() {
            let sides = kernels.iter().map(|kernel| wide_sides(kernel));
            let (height, width) = sides.fold((0, 0), |most, sides| (sides.0.max(most.0), sides.1.max(most.1)));
            for kernel in kernels {
                let start = sources.len();
                sources.resize(start + height * width, kernels_end as i32);
                let (rows, columns) = matrix_sides(kernel);
                for (element, source) in kernel.places().enumerate() {
                    let (row, column) = (element / columns, element % columns);
                    let place = if rows > columns { column * width + row } else { row * width + column };
                    sources[start + place] = source as i32;
                }
            }
            let scales: Vec<_> = kernels.iter().map(|kernel| scale(kernel, weight)).collect();
            let scales = Tensor::from_slice(&scales).to_kind(Kind::Float).view([-1, 1, 1]).to_device(device);
            stacks.push(Stack { shape: [kernels.len(), height, width].map(|side| side as i64), scales });
        }
        let mut returns = vec![sources.len() as i32; kernels_end];
        for (place, &source) in sources.iter().enumerate() {
            if let Some(back) = returns.get_mut(source as usize) {
                *back = place as i32;
            }
        }
        let [sources, returns] = [sources, returns].map(|places| Tensor::from_slice(&places).to_device(device));
        Self { stacks, sources, returns }
    }

    fn apply(&self, kernels: &Tensor) -> Tensor {
        let zero = Tensor::zeros([1], (kernels.kind(), kernels.device()));
        let gathered = Tensor::cat(&[kernels, &zero], 0).index_select(0, &self.sources);
        let lengths: Vec<i64> = self.stacks.iter().map(|stack| stack.shape.iter().product()).collect();
        let mut results: Vec<_> = std::iter::zip(&self.stacks, gathered.split_with_sizes(lengths, 0))
            .map(|(stack, flat)| (newton_schulz(&flat.view(stack.shape)) * &stack.scales).view([-1]))
            .collect();
        results.push(zero);
        Tensor::cat(&results, 0).index_select(0, &self.returns)
    }
}
