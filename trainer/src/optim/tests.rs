use super::orthogonal::newton_schulz;
use super::*;
use crate::config::{Method, OptimSettings, TaskName};
use crate::graph::{Network, Role};
use crate::optim::{Optimizer, State};
use crate::testing::{assert_close, uniform};

fn network() -> Network {
    crate::testing::network(TaskName::Obb)
}

fn defaults() -> OptimSettings {
    OptimSettings { output_lr: 1.0, momentum: 0.95, ..crate::testing::config(&[]).optim }
}

const WAYS: [Option<Grid>; 2] = [None, Some(Grid::Cpu)];

fn set_up(settings: &OptimSettings, kernels: Option<Grid>) -> (Network, Optimizer, State) {
    let network = network();
    let (optimizer, state) = (
        Optimizer::new(&network, settings, Device::Cpu, kernels),
        State::new(&network, 0, settings.method, Device::Cpu),
    );
    (network, optimizer, state)
}

/// Sets a random gradient for every parameter, and returns it.
fn feed(network: &Network, state: &State, seed: u64, size: f64) -> Vec<Tensor> {
    let slots = network.parameters.slots.iter().zip(seed * 1000..);
    let gradients: Vec<_> = slots.map(|(slot, seed)| uniform(seed, &slot.shape, -size..size)).collect();
    std::iter::zip(&network.parameters.slots, &gradients)
        .for_each(|(slot, new)| store(&slot.view(&state.gradient), new));
    store(&state.reached, &Tensor::from(true));
    gradients
}

fn rate() -> Tensor {
    Tensor::from(0.01f32)
}

/// MuSGD for one tensor, in f64, straight from its definition.
fn plain_update(weight: &mut Tensor, momentum: &mut Tensor, gradient: &Tensor) {
    *momentum = &*momentum * 0.95 + gradient;
    let mut direction = gradient + &*momentum * 0.95;
    if weight.dim() > 1 {
        let matrix = direction.reshape([weight.size()[0], -1]);
        let (rows, columns) = matrix.size2().unwrap();
        let mut x = if rows > columns { matrix.tr() } else { matrix };
        x = &x / (x.norm() + 1e-7);
        for _ in 0..5 {
            let gram = x.mm(&x.tr());
            x = &x * 3.4445 + (&gram * -4.7750 + gram.mm(&gram) * 2.0315).mm(&x);
        }
        let orthogonal = if rows > columns { x.tr() } else { x }.reshape_as(weight);
        direction = orthogonal * (0.1 * (rows.max(columns) as f64).sqrt()) + direction * 0.5 + &*weight * 5e-4;
    }
    *weight -= direction * 0.01;
}

#[test]
fn worked_values() {
    let diagonal = |a: f64, b: f64| Tensor::from_slice(&[a, b]).diag(0);
    assert_close(&newton_schulz(&diagonal(3., 4.).unsqueeze(0)).get(0), &diagonal(0.722876, 1.119204), 1e-5);
    assert_eq!(newton_schulz(&diagonal(0., 0.).unsqueeze(0)).get(0), diagonal(0., 0.));

    let (mut weight, mut momentum) = (diagonal(1., 1.), diagonal(0., 0.));
    plain_update(&mut weight, &mut momentum, &diagonal(3., 4.));
    assert_close(&weight, &diagonal(0.969723, 0.959412), 1e-5);

    let optimizer = Optimizer::new(&network(), &defaults(), Device::Cpu, None);
    for (updates, decay) in [(1i64, 0.000499825), (2000, 0.632057)] {
        assert_close(&optimizer.average_decay(&Tensor::from(updates)), &Tensor::from(decay), 1e-5);
    }
}

#[test]
fn batched_updates_match_the_one_matrix_form() {
    WAYS.into_iter().for_each(check_against_the_one_matrix_form);
}

fn check_against_the_one_matrix_form(kernels: Option<Grid>) {
    let settings = OptimSettings { ema_ramp: 2.0, muon_weight: 0.5, ..defaults() };
    let (network, optimizer, state) = set_up(&settings, kernels);
    let slots = &network.parameters.slots;
    let start: Vec<_> = slots.iter().map(|slot| slot.view(&state.weights).to_kind(Kind::Double)).collect();
    let mut plain: Vec<_> = start.iter().map(|weight| (weight.copy(), weight.zeros_like(), weight.copy())).collect();
    // The first gradient is clipped, and the second is not.
    for (update, size) in [(1, 1.0), (2, 1e-3)] {
        let gradients = feed(&network, &state, update, size);
        optimizer.update(&state, &rate());
        let norm = gradients.iter().map(|gradient| gradient.square().sum(None).double_value(&[])).sum::<f64>().sqrt();
        let decay = 0.9999 * (1.0 - (-(update as f64) / 2.0).exp());
        for ((weight, momentum, average), gradient) in plain.iter_mut().zip(gradients) {
            plain_update(weight, momentum, &(gradient * (10.0 / (norm + 1e-6)).min(1.0)));
            *average = &*average * decay + &*weight * (1.0 - decay);
        }
    }
    for ((slot, start), (weight, momentum, average)) in slots.iter().zip(&start).zip(&plain) {
        // Movements, since the weights themselves would hide an error. fp32 rounds a bias of −4.6 to 5e-7.
        let tolerance = if slot.role == Role::Kernel { 1e-4 } else { 2e-2 };
        assert_close(&(slot.view(&state.weights) - start), &(weight - start), tolerance);
        assert_close(&(slot.view(&state.average_weights) - start), &(average - start), tolerance);
        assert_close(&slot.view(&state.momentum), momentum, 1e-5);
    }
}

#[test]
fn the_backbone_moves_by_its_own_rate() {
    for kernels in WAYS {
        let [whole, quarter] = [1.0, 0.25].map(|backbone_lr| {
            let (network, optimizer, state) = set_up(&OptimSettings { backbone_lr, ..defaults() }, kernels);
            let start = state.weights.copy();
            feed(&network, &state, 1, 1.0);
            optimizer.update(&state, &rate());
            &state.weights - start
        });
        for slot in network().parameters.slots.iter().filter(|slot| slot.role == Role::Kernel) {
            let factor = if slot.name.starts_with("backbone.") { 0.25 } else { 1.0 };
            assert_close(&slot.view(&quarter), &(slot.view(&whole) * factor), 1e-3);
        }
    }
}

#[test]
fn the_last_layers_and_the_norms_after_the_backbone_move_by_their_own_rate() {
    for kernels in WAYS {
        let [single, triple] = [1.0, 3.0].map(|output_lr| {
            let (network, optimizer, state) = set_up(&OptimSettings { output_lr, ..defaults() }, kernels);
            let _ = state.weights.shallow_clone().zero_();
            feed(&network, &state, 1, 1.0);
            optimizer.update(&state, &rate());
            state.weights
        });
        let slots = network().parameters.slots;
        for (name, factor) in [
            ("one_to_one.box3.out.kernel", 3.0),
            ("one_to_many.class4.out.bias", 3.0),
            ("neck.down4.scale", 3.0),
            ("neck.down4.kernel", 1.0),
            ("backbone.down4.scale", 1.0),
        ] {
            let slot = slots.iter().find(|slot| slot.name == name).unwrap();
            assert_close(&slot.view(&triple), &(slot.view(&single) * factor), 1e-3);
        }
    }
}

#[test]
fn the_baselines_match_libtorchs_optimizers() {
    use tch::nn::{AdamW, OptimizerConfig, Sgd, VarStore};
    for (method, kernels) in [(Method::Sgd, None), (Method::Sgd, Some(Grid::Cpu)), (Method::AdamW, Some(Grid::Cpu))] {
        // libtorch's SGD puts its decay into the momentum, and ours does not.
        let weight_decay = if method == Method::Sgd { 0.0 } else { 0.3 };
        let (network, optimizer, state) = set_up(&OptimSettings { method, weight_decay, ..defaults() }, kernels);
        let (slot, store) = (&network.parameters.slots[0], VarStore::new(Device::Cpu));
        let start = slot.view(&state.weights).copy();
        let theirs = store.root().var_copy("kernel", &start);
        let mut reference = match method {
            Method::Sgd => Sgd { momentum: 0.95, nesterov: true, ..Sgd::default() }.build(&store, 0.01),
            _ => AdamW { beta1: 0.95, wd: weight_decay, ..AdamW::default() }.build(&store, 0.01),
        }
        .unwrap();
        for update in 1..4 {
            let gradients = feed(&network, &state, update, 5e-3);
            optimizer.update(&state, &rate());
            reference.backward_step(&(&theirs * &gradients[0]).sum(None));
        }
        assert_close(&(slot.view(&state.weights) - &start), &(theirs - start), 1e-3);
    }
}

#[test]
fn a_parameter_without_a_gradient_keeps_its_weights_and_momentum() {
    WAYS.into_iter().for_each(check_absent_gradients);
}

fn check_absent_gradients(kernels: Option<Grid>) {
    let (network, optimizer, state) = set_up(&defaults(), kernels);
    feed(&network, &state, 1, 1.0);
    optimizer.update(&state, &rate());
    let before = [state.weights.copy(), state.momentum.copy()];
    // Only the one-to-one class output is reached, and by a gradient of zero.
    store(&state.reached.get(3), &Tensor::from(true));
    optimizer.update(&state, &rate());
    for slot in &network.parameters.slots {
        let reached = ["backbone.", "neck.", "one_to_one.class"].iter().any(|prefix| slot.name.starts_with(prefix));
        for (before, after) in before.iter().zip([&state.weights, &state.momentum]) {
            assert_eq!(slot.view(before) != slot.view(after), reached, "{}", slot.name);
        }
    }
}

#[test]
fn a_non_finite_gradient_changes_only_the_count_of_skips() {
    WAYS.into_iter().for_each(check_skips);
}

fn check_skips(kernels: Option<Grid>) {
    let (network, optimizer, state) = set_up(&defaults(), kernels);
    feed(&network, &state, 1, 1.0);
    optimizer.update(&state, &rate());
    for (skips, poison) in [(1, f32::NAN), (2, f32::INFINITY)] {
        let before = state.buffers().map(Tensor::copy);
        feed(&network, &state, 2, 1.0);
        store(&state.gradient.get(77), &Tensor::from(poison));
        store(&state.statistics, &(&state.statistics + 1.0));
        optimizer.update(&state, &rate());
        let changed: Vec<_> = state.buffers().into_iter().zip(&before).filter(|(now, then)| now != then).collect();
        assert_eq!(changed.len(), 2);
        assert_eq!([&state.skipped, &state.skipped_in_a_row].map(|count| count.int64_value(&[])), [skips; 2]);
    }
    feed(&network, &state, 3, 1.0);
    optimizer.update(&state, &rate());
    assert_eq!(
        [&state.updates, &state.skipped, &state.skipped_in_a_row].map(|count| count.int64_value(&[])),
        [2, 2, 0]
    );
}
