//! Freezing the backbone and the neck up to a named layer.

use crate::graph::{Network, Slot};

/// The layer that a tensor belongs to, such as `backbone.stage3`. `None` for tensors of the head.
fn layer_of(slot: &Slot) -> Option<&str> {
    let mut ends = slot.name.match_indices('.').map(|(offset, _)| &slot.name[..offset]);
    match (ends.next()?, ends.next()?) {
        // These are timm's names. Its first convolution and norm count as one layer, and so does each group of blocks.
        (_, "backbone.conv_stem" | "backbone.conv1" | "backbone.bn1") => Some("backbone.stem"),
        (_, "backbone.blocks") => ends.next(),
        ("backbone" | "neck", layer) => Some(layer),
        _ => None,
    }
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
