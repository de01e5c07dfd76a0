//! Losses, collected on the device and read once in a while.

use crate::runtime::store;
use tch::{Device, Kind, Tensor};

/// Sums over the steps of an epoch.
pub struct LossMeter {
    /// The total, then the terms.
    names: Vec<&'static str>,
    /// (3, names) in f64: the sum of the finite values, their count, and the count of non-finite values.
    pub sums: Tensor,
}

/// What a [`LossMeter`] held when it was read.
pub struct Losses {
    /// The mean of the total and of each term.
    pub means: Vec<(&'static str, f64)>,
    /// The terms that were ever not finite.
    pub non_finite: Vec<&'static str>,
}

impl LossMeter {
    pub fn new(term_names: &[&'static str], device: Device) -> Self {
        let names = [&["total"], term_names].concat();
        Self { sums: Tensor::zeros([3, names.len() as i64], (Kind::Double, device)), names }
    }

    pub fn add(&self, total: &Tensor, terms: Option<&Tensor>) {
        let parts: Vec<_> = [Some(total), terms].into_iter().flatten().map(|part| part.detach().view([-1])).collect();
        let values = Tensor::cat(&parts, 0);
        let (good, bad) = (values.isfinite(), values.isfinite().logical_not());
        let rows = [values.masked_fill(&bad, 0.0), good, bad].map(|row| row.to_kind(Kind::Double));
        store(&self.sums, &(&self.sums + Tensor::stack(&rows, 0)));
    }

    /// Waits for the device.
    pub fn read(&self) -> Losses {
        let sums = self.sums.to_device(Device::Cpu);
        let at = |row, column: usize| sums.double_value(&[row, column as i64]);
        let named = self.names.iter().copied().enumerate();
        Losses {
            means: named.clone().map(|(column, name)| (name, at(0, column) / at(1, column))).collect(),
            non_finite: named.filter(|&(column, _)| at(2, column) > 0.0).map(|(_, name)| name).collect(),
        }
    }

    pub fn clear(&self) {
        let _ = self.sums.shallow_clone().zero_();
    }
}
