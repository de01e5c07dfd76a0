//! Freezing the backbone and the neck up to a named layer.

use crate::graph::{Network, Slot};

/// The layer that a tensor belongs to, such as `backbone.stage3`. `None` for tensors of the head.
fn layer_of(slot: &Slot) -> Option<&str> {
    let (end, _) = slot.name.match_indices('.').nth(1)?;
    (slot.name.starts_with("backbone.") || slot.name.starts_with("neck.")).then(|| &slot.name[..end])
}

/// The layers at which freezing may end, in running order.
pub fn freezable_layers(network: &Network) -> Vec<&str> {
    let mut layers: Vec<_> = network.parameters.slots.iter().filter_map(layer_of).collect();
    layers.dedup();
    layers
}

/// Freezes `last` and everything that runs before it. `last` is a layer, `backbone` or `neck`; other names give `None`.
pub fn frozen_through(network: Network, last: &str) -> Option<Network> {
    let is_named =
        |slot: &Slot| layer_of(slot).is_some_and(|layer| layer == last || layer.split('.').next() == Some(last));
    let last_frozen = network.parameters.slots.iter().rposition(is_named)?;
    network.frozen_before(last_frozen + 1)
}
