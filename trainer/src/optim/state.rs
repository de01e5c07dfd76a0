//! Everything that training changes, as buffers whose addresses never move.

use crate::config::Method;
use crate::graph::Network;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::{Device, Kind, Tensor};

/// Graphs hold these addresses: write into the tensors with [`store`], and never replace one.
pub struct State {
    /// Flat fp32, laid out as the network's parameters. So are `momentum`, `average_weights` and `gradient`.
    pub weights: Tensor,
    /// Flat fp32, laid out as the network's statistics. So are `average_statistics` and `kept_statistics`.
    pub statistics: Tensor,
    pub momentum: Tensor,
    /// AdamW's mean square of the gradient, laid out likewise. Empty with other methods.
    pub mean_square: Tensor,
    pub average_weights: Tensor,
    pub average_statistics: Tensor,
    /// int64 scalars.
    pub updates: Tensor,
    pub skipped: Tensor,
    pub skipped_in_a_row: Tensor,

    /// The sum of the gradients of the steps since the last update.
    pub gradient: Tensor,
    /// For each output, whether a loss has depended on it since the last update.
    pub reached: Tensor,
    /// The statistics after the last update. A skipped update restores them.
    pub kept_statistics: Tensor,
}

impl State {
    pub fn new(network: &Network, seed: u64, method: Method, device: Device) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let weights = network.parameters.initial(&mut random, device);
        let statistics = network.statistics.initial(&mut random, device);
        let count = || Tensor::zeros([], (Kind::Int64, device));
        Self {
            momentum: weights.zeros_like(),
            mean_square: weights.narrow(0, 0, if method == Method::AdamW { weights.size()[0] } else { 0 }).zeros_like(),
            average_weights: weights.copy(),
            average_statistics: statistics.copy(),
            updates: count(),
            skipped: count(),
            skipped_in_a_row: count(),
            gradient: weights.zeros_like(),
            reached: Tensor::zeros([network.outputs.len() as i64], (Kind::Bool, device)),
            kept_statistics: statistics.copy(),
            weights,
            statistics,
        }
    }

    /// Every buffer. The pattern makes forgetting a new one a compile error.
    pub fn buffers(&self) -> [&Tensor; 12] {
        let Self {
            weights: a,
            statistics: b,
            momentum: c,
            average_weights: d,
            average_statistics: e,
            updates: f,
            skipped: g,
            skipped_in_a_row: h,
            gradient: i,
            reached: j,
            kept_statistics: k,
            mean_square: l,
        } = self;
        [a, b, c, d, e, f, g, h, i, j, k, l]
    }
}
