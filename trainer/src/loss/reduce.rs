//! Sums and means over a batch that is split among ranks.

use crate::runtime::Ranks;
use tch::{Device, Kind, Tensor};

/// Normalises each rank's loss by the totals of the whole batch, so that the ranks' gradients only need to be added.
///
/// For a single process, which is the default, every method returns its argument.
#[derive(Default)]
pub struct Reducer {
    pub ranks: Ranks,
    /// This rank's share of the batch's images: a device scalar, filled before each step.
    pub portion: Option<Tensor>,
}

impl Reducer {
    pub fn new(ranks: &Ranks, device: Device) -> Self {
        Self { ranks: ranks.clone(), portion: ranks.is_distributed().then(|| Tensor::ones([], (Kind::Float, device))) }
    }

    /// Turns a sum over this rank's images into the sum over the batch. It works in place, so `sum` must not be shared.
    pub fn total(&self, sum: Tensor) -> Tensor {
        self.ranks.sum(&sum);
        sum
    }

    /// Weights a mean over this rank's images, so that the ranks' results add up to the mean over the batch.
    pub fn part_of_mean(&self, mean: Tensor) -> Tensor {
        self.portion.iter().fold(mean, |mean, portion| mean * portion)
    }

    /// Adds up the ranks' losses. A rank without images ran on a blank one, so its losses are left out.
    pub fn total_losses(&self, own: &Tensor) -> Tensor {
        self.portion.iter().fold(own.detach(), |own, portion| self.total(own * portion.gt(0.0)))
    }
}
