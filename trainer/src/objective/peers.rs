//! The rest of a batch, which other ranks hold.

use crate::ranks::Ranks;
use tch::{Device, Kind, Tensor};

/// Each rank's loss is its images' part of the whole batch's loss, so the gradients only need adding.
///
/// A process on its own, which is the default, does no work here.
#[derive(Default)]
pub struct Peers {
    pub ranks: Ranks,
    /// This rank's share of the batch's images: a device scalar, filled before each step.
    pub portion: Option<Tensor>,
}

impl Peers {
    pub fn new(ranks: &Ranks, device: Device) -> Self {
        Self { ranks: ranks.clone(), portion: ranks.are_joined().then(|| Tensor::ones([], (Kind::Float, device))) }
    }

    /// From a sum over this rank's images, which nothing else holds, to that over the batch.
    pub fn total(&self, sum: Tensor) -> Tensor {
        self.ranks.sum(&sum);
        sum
    }

    /// From a mean over this rank's images to its part of the mean over the batch.
    pub fn part_of_mean(&self, mean: Tensor) -> Tensor {
        self.portion.iter().fold(mean, |mean, portion| mean * portion)
    }

    /// From this rank's part of some losses to the batch's. A rank without images has scored a filler.
    pub fn total_losses(&self, own: &Tensor) -> Tensor {
        self.portion.iter().fold(own.detach(), |own, portion| self.total(own * portion.gt(0.0)))
    }
}
