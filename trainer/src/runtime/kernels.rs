//! Which of our own kernels a run uses.

use crate::config::KernelChoice;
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
    pub fn all(grid: Grid) -> Self {
        Self { render: Some(grid), norm: Some(grid), loss: Some(grid), update: Some(grid) }
    }

    pub fn choose(choice: Option<KernelChoice>, device: Device) -> Self {
        match (choice, device.is_cuda()) {
            (Some(KernelChoice::Plain), _) => Self::default(),
            (Some(KernelChoice::Fused), true) => Self::all(Grid::Gpu),
            // A kernel is listed here once `gpu-check` has seen it agree with its reference. None has run on a GPU.
            (None, true) => Self::default(),
            // The tests prove the CPU builds.
            (_, false) => Self::all(Grid::Cpu),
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
