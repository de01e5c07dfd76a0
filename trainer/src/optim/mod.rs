//! One update: clipping, the optimizer, and the moving average. It works on flat buffers and never waits for the device.

mod orthogonal;
pub mod schedule;
mod state;
#[cfg(test)]
mod tests;

pub use state::State;

use crate::config::{Method, OptimSettings};
use crate::graph::{Network, Role, Slot};
use crate::model::{BACKBONE, is_output_layer};
use crate::runtime::store;
use orthogonal::Orthogonaliser;
use plumbline_accel::kernels::{Grid, Update, UpdateBuffers, UpdateRule};
use tch::{Device, Kind, Tensor};

const ADAM_SQUARE_DECAY: f64 = 0.999;

/// MuSGD uses Nesterov momentum. For convolution kernels, it adds the orthogonalised direction to the plain one.
/// SGD uses the plain direction alone. In every method, weight decay is decoupled and applies only to those kernels.
pub struct Optimizer {
    settings: OptimSettings,
    orthogonaliser: Option<Orthogonaliser>,
    /// The weight of the plain direction of a kernel.
    plain_weight: f64,
    kernels_end: i64,
    /// (groups, outputs) of bool. Parameters that feed the same outputs at the same rate form a group.
    group_feeds: Tensor,
    /// Each group's factor of the learning rate.
    group_rates: Tensor,
    /// For each element of the flat weights, its group.
    group_of: Tensor,
    fused: Option<Update>,
}

impl Optimizer {
    pub fn new(network: &Network, settings: &OptimSettings, device: Device, kernels: Option<Grid>) -> Self {
        let layout = &network.parameters;
        let behind: Vec<_> = network.outputs.iter().map(|&output| network.parameters_behind(output)).collect();
        let mut groups = vec![(vec![false; behind.len()], 1.0)];
        let mut group_of = vec![0u8; layout.len];
        for (index, slot) in layout.slots.iter().enumerate() {
            let feeds: Vec<_> = behind.iter().map(|used| used[index]).collect();
            let wanted = (feeds, rate_factor(slot, settings) as f32);
            let group = groups.iter().position(|known| *known == wanted).unwrap_or_else(|| {
                groups.push(wanted);
                groups.len() - 1
            });
            group_of[slot.offset..][..slot.stored_len()].fill(u8::try_from(group).expect("a network has few outputs"));
        }
        let (groups, rates): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        let &OptimSettings { method, clip_norm, momentum, weight_decay, ema_decay, ema_ramp, .. } = settings;
        let sgd_weight = if method == Method::MuSgd { settings.sgd_weight } else { 1.0 };
        let rule = UpdateRule { clip_norm, momentum, sgd_weight, weight_decay, ema_decay, ema_ramp };
        Self {
            settings: settings.clone(),
            orthogonaliser: (method == Method::MuSgd)
                .then(|| Orthogonaliser::new(layout, settings.muon_weight, device, kernels)),
            plain_weight: sgd_weight,
            kernels_end: layout.end_of(Role::Kernel) as i64,
            group_feeds: Tensor::from_slice2(&groups).to_device(device),
            group_rates: Tensor::from_slice(&rates).to_device(device),
            group_of: Tensor::from_slice(&group_of).to_kind(Kind::Int).to_device(device),
            fused: kernels
                .filter(|_| method != Method::AdamW)
                .map(|grid| Update::new(rule, &groups, &rates, &group_of, device, grid)),
        }
    }

    /// Applies the accumulated gradient and clears it. If it is not finite, the update is skipped, and the norms'
    /// statistics return to their values after the last update.
    pub fn update(&self, state: &State, learning_rate: &Tensor) {
        let Some(fused) = &self.fused else { return self.update_plainly(state, learning_rate) };
        let buffers = UpdateBuffers {
            parameters: [&state.weights, &state.gradient, &state.momentum, &state.average_weights],
            statistics: [&state.statistics, &state.kept_statistics, &state.average_statistics],
            counts: [&state.updates, &state.skipped, &state.skipped_in_a_row],
            reached: &state.reached,
            learning_rate,
        };
        fused.run(&buffers, |direction| self.orthogonal(&direction.narrow(0, 0, self.kernels_end)));
    }

    fn orthogonal(&self, kernels: &Tensor) -> Tensor {
        self.orthogonaliser.as_ref().map_or_else(|| kernels.zeros_like(), |muon| muon.apply(kernels))
    }

    /// The next momentum and the direction. Also updates AdamW's mean square, where `moving` is true.
    fn direction(&self, state: &State, gradient: Tensor, moving: &Tensor) -> (Tensor, Tensor) {
        let keep = self.settings.momentum;
        if self.settings.method != Method::AdamW {
            let momentum = &state.momentum * keep + &gradient;
            let direction = gradient + &momentum * keep;
            return (momentum, direction);
        }
        let momentum = state.momentum.lerp(&gradient, 1.0 - keep);
        let mean_square = state.mean_square.lerp(&gradient.square(), 1.0 - ADAM_SQUARE_DECAY);
        store_where(moving, &state.mean_square, &mean_square);
        // Adam's bias correction.
        let count = (&state.updates + 1).to_kind(Kind::Double);
        let [first, second] =
            [keep, ADAM_SQUARE_DECAY].map(|decay| (-(&count * decay.ln()).expm1()).to_kind(Kind::Float));
        let direction = &momentum / first / ((mean_square / second).sqrt() + 1e-8);
        (momentum, direction)
    }

    fn update_plainly(&self, state: &State, learning_rate: &Tensor) {
        // In f64: on the CPU, an fp32 sum of millions of squares is wrong in the third digit.
        let norm = state.gradient.linalg_norm(2, None::<&[i64]>, false, Kind::Double);
        let finite = norm.isfinite().logical_and(&state.statistics.isfinite().all());
        let clip = ((norm + 1e-6).reciprocal() * self.settings.clip_norm).clamp_max(1.0).to_kind(Kind::Float);
        let gradient = &state.gradient * clip;

        // Weights without a gradient are masked out. With a gradient of zero, their momentum would still move them.
        let moving = self.group_feeds.logical_and(&state.reached).any_dim(1, false).logical_and(&finite);
        let moving = moving.index_select(0, &self.group_of);

        let (momentum, direction) = self.direction(state, gradient, &moving);
        let [mut kernel_direction, kernels] =
            [&direction, &state.weights].map(|flat| flat.narrow(0, 0, self.kernels_end));
        kernel_direction.copy_(
            &(self.orthogonal(&kernel_direction)
                + &kernel_direction * self.plain_weight
                + kernels * self.settings.weight_decay),
        );

        let rates = (&self.group_rates * learning_rate).index_select(0, &self.group_of);
        store_where(&moving, &state.weights, &(&state.weights - direction * rates));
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

/// A parameter's learning rate, as a multiple of `optim.lr`.
fn rate_factor(slot: &Slot, settings: &OptimSettings) -> f64 {
    if slot.name.starts_with(BACKBONE) {
        settings.backbone_lr
    } else if !slot.in_loss && (slot.role == Role::Norm || is_output_layer(slot)) {
        // A norm follows every other kernel, so only these can make the scores sharper.
        settings.output_lr
    } else {
        1.0
    }
}

fn store_where(condition: &Tensor, buffer: &Tensor, value: &Tensor) {
    let _ = value.where_self_out(buffer, condition, buffer);
}
