//! Which of our own kernels a run uses.

use crate::config::{Kernel, KernelChoice};
use plumbline_accel::kernels::Grid;
use std::fmt;
use tch::Device;

/// For each part of the work, how its kernels are launched, or `None` for the plain reference implementation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kernels {
    pub render: Option<Grid>,
    pub norm: Option<Grid>,
    pub loss: Option<Grid>,
    pub update: Option<Grid>,
}

impl Kernels {
    pub fn of(choice: KernelChoice, device: Device) -> Self {
        let grid = |kernel| choice.has(kernel).then_some(if device.is_cuda() { Grid::Gpu } else { Grid::Cpu });
        Self {
            render: grid(Kernel::Render),
            norm: grid(Kernel::Norm),
            loss: grid(Kernel::Loss),
            update: grid(Kernel::Update),
        }
    }
}

impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [("render", self.render), ("norm", self.norm), ("loss", self.loss), ("update", self.update)];
        let used: Vec<_> = parts.into_iter().filter_map(|(name, grid)| grid.map(|_| name)).collect();
        f.write_str(&if used.is_empty() { "none".to_owned() } else { used.join("+") })
    }
}
