//! One update: clipping, MuSGD and the moving average, over flat buffers and without a host read.

mod orthogonal;
pub mod schedule;
mod state;
#[cfg(test)]
mod tests;

pub use state::{State, store};

use crate::config::OptimSettings;
use crate::model::{Network, Role};
use orthogonal::Orthogonaliser;
use plumbline_accel::kernels::{Grid, Update, UpdateBuffers, UpdateRule};
use tch::{Device, Kind, Tensor};

/// MuSGD: Nesterov momentum, then for kernels a mix of the orthogonalised and the plain direction.
pub struct Optimizer {
    settings: OptimSettings,
    orthogonaliser: Orthogonaliser,
    kernels_end: i64,
    /// (groups, outputs) of bool. Parameters that feed the same outputs form a group.
    group_feeds: Tensor,
    /// For each element of the flat weights, its group.
    group_of: Tensor,
    fused: Option<Update>,
}

impl Optimizer {
    pub fn new(network: &Network, settings: &OptimSettings, device: Device, kernels: Option<Grid>) -> Self {
        let layout = &network.parameters;
        let behind: Vec<_> = network.outputs.iter().map(|&output| network.parameters_behind(output)).collect();
        let mut groups = vec![vec![false; behind.len()]];
        let mut group_of = vec![0u8; layout.len];
        for (index, slot) in layout.slots.iter().enumerate() {
            let feeds: Vec<_> = behind.iter().map(|used| used[index]).collect();
            let group = groups.iter().position(|known| *known == feeds).unwrap_or_else(|| {
                groups.push(feeds);
                groups.len() - 1
            });
            group_of[slot.offset..][..slot.stored_len()].fill(u8::try_from(group).expect("a network has few outputs"));
        }
        let &OptimSettings { clip_norm, momentum, sgd_weight, weight_decay, ema_decay, ema_ramp, .. } = settings;
        let rule = UpdateRule { clip_norm, momentum, sgd_weight, weight_decay, ema_decay, ema_ramp };
        Self {
            settings: settings.clone(),
            orthogonaliser: Orthogonaliser::new(layout, settings.muon_weight, device, kernels),
            kernels_end: layout.end_of(Role::Kernel) as i64,
            group_feeds: Tensor::from_slice2(&groups).to_device(device),
            group_of: Tensor::from_slice(&group_of).to_kind(Kind::Int).to_device(device),
            fused: kernels.map(|grid| Update::new(rule, &groups, &group_of, device, grid)),
        }
    }

    /// Applies the accumulated gradient and clears it. If it is not finite, all that it touched is undone.
    pub fn update(&self, state: &State, learning_rate: &Tensor) {
        let Some(fused) = &self.fused else { return self.update_plainly(state, learning_rate) };
        let buffers = UpdateBuffers {
            parameters: [&state.weights, &state.gradient, &state.momentum, &state.average_weights],
            statistics: [&state.statistics, &state.kept_statistics, &state.average_statistics],
            counts: [&state.updates, &state.skipped, &state.skipped_in_a_row],
            reached: &state.reached,
            learning_rate,
        };
        fused.run(&buffers, |direction| self.orthogonaliser.apply(&direction.narrow(0, 0, self.kernels_end)));
    }

    fn update_plainly(&self, state: &State, learning_rate: &Tensor) {
        // An fp32 sum of millions of squares drifts in the third digit on the CPU.
        let norm = state.gradient.linalg_norm(2, None::<&[i64]>, false, Kind::Double);
        let finite = norm.isfinite().logical_and(&state.statistics.isfinite().all());
        let clip = ((norm + 1e-6).reciprocal() * self.settings.clip_norm).clamp_max(1.0).to_kind(Kind::Float);
        let gradient = &state.gradient * clip;

        let momentum = &state.momentum * self.settings.momentum + &gradient;
        let direction = gradient + &momentum * self.settings.momentum;
        let [mut kernel_direction, kernels] =
            [&direction, &state.weights].map(|flat| flat.narrow(0, 0, self.kernels_end));
        kernel_direction.copy_(
            &(self.orthogonaliser.apply(&kernel_direction)
                + &kernel_direction * self.settings.sgd_weight
                + kernels * self.settings.weight_decay),
        );

        // A gradient of zero is not an absent one: under it the momentum would go on moving the weights.
        let moving = self.group_feeds.logical_and(&state.reached).any_dim(1, false).logical_and(&finite);
        let moving = moving.index_select(0, &self.group_of);
        store_where(&moving, &state.weights, &(&state.weights - direction * learning_rate));
        store_where(&moving, &state.momentum, &momentum);
        store_where(&finite, &state.kept_statistics, &state.statistics);
        store(&state.statistics, &state.kept_statistics);

        store(&state.updates, &(&state.updates + &finite));
        store(&state.skipped, &(&state.skipped + finite.logical_not()));
        store(&state.skipped_in_a_row, &(&state.skipped_in_a_row + 1).masked_fill(&finite, 0));
        let fresh_share = (1f64 - self.average_decay(&state.updates)).to_kind(Kind::Float);
        for (average, live) in
            [(&state.average_weights, &state.weights), (&state.average_statistics, &state.statistics)]
        {
            store_where(&finite, average, &average.lerp_tensor(live, &fresh_share));
        }

        let _ = state.gradient.shallow_clone().zero_();
        let _ = state.reached.shallow_clone().zero_();
    }

    /// Computed on the device, because only the device knows how many updates were skipped.
    fn average_decay(&self, updates: &Tensor) -> Tensor {
        (updates.to_kind(Kind::Double) / -self.settings.ema_ramp).expm1() * -self.settings.ema_decay
    }
}

fn store_where(condition: &Tensor, buffer: &Tensor, value: &Tensor) {
    let _ = value.where_self_out(buffer, condition, buffer);
}
