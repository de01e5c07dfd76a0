//! The blocks of the backbone, the neck and the heads.

use crate::graph::{Builder, Conv, Value};

/// What a C3k2 block repeats.
#[derive(Clone, Copy)]
pub enum Unit {
    Bottleneck,
    /// A C3k block around one bottleneck.
    C3k,
    /// A C3k block around two bottlenecks, then attention.
    Attentive,
}

/// A C3k2 block's shape.
#[derive(Clone, Copy)]
pub struct Stage {
    pub channels: i64,
    /// The width of its units.
    pub hidden: i64,
    pub unit: Unit,
    pub repeats: usize,
}

/// Splits the map in two, chains the units on the second half, and merges every intermediate result.
pub(super) fn c3k2(net: &mut Builder, x: Value, stage: Stage) -> Value {
    let entry = net.conv_act("entry", x, Conv::pointwise(2 * stage.hidden));
    let mut parts = net.split(entry).to_vec();
    for index in 0..stage.repeats {
        let x = parts[index + 1];
        parts.push(net.scoped(format!("unit{index}"), |net| match stage.unit {
            Unit::Bottleneck => bottleneck(net, x),
            Unit::C3k => c3k(net, x, 1),
            Unit::Attentive => {
                let x = c3k(net, x, 2);
                net.scoped("psa", |net| psa(net, x))
            }
        }));
    }
    merge(net, &parts, stage.channels)
}

/// Spatial pyramid pooling, with a shortcut around the block.
pub(super) fn sppf(net: &mut Builder, x: Value) -> Value {
    let channels = net.channels(x);
    let mut parts = vec![net.conv_act("entry", x, Conv::pointwise(channels / 2))];
    for index in 0..3 {
        parts.push(net.max_pool(parts[index], 5, 1));
    }
    let pooled = merge(net, &parts, channels);
    net.add(x, pooled)
}

/// Attention on half of the channels.
pub(super) fn c2psa(net: &mut Builder, x: Value, repeats: usize) -> Value {
    let channels = net.channels(x);
    let entry = net.conv_act("entry", x, Conv::pointwise(channels));
    let [bypass, inner] = net.split(entry);
    let inner = (0..repeats).fold(inner, |x, index| net.scoped(format!("psa{index}"), |net| psa(net, x)));
    merge(net, &[bypass, inner], channels)
}

/// Two depthwise-separable convolutions and a projection: one output of the head on one level.
pub(super) fn output_block(net: &mut Builder, x: Value, hidden: i64, channels: i64, bias: Option<f32>) -> Value {
    let x = (0..2).fold(x, |x, index| {
        let x = net.conv_act(&format!("depthwise{index}"), x, Conv::depthwise(net.channels(x)));
        net.conv_act(&format!("pointwise{index}"), x, Conv::pointwise(hidden))
    });
    net.projection("out", x, channels, bias)
}

/// Like [`output_block`], with two full 3 × 3 convolutions. They have more weights, and learn in far fewer steps.
pub(super) fn dense_output_block(net: &mut Builder, x: Value, hidden: i64, channels: i64, bias: Option<f32>) -> Value {
    let x = (0..2).fold(x, |x, index| net.conv_act(&format!("dense{index}"), x, Conv::spatial(hidden)));
    net.projection("out", x, channels, bias)
}

/// A 1 × 1 convolution to `channels`, and one 3 × 3 convolution with a shortcut around it.
pub(super) fn shallow_block(net: &mut Builder, x: Value, channels: i64) -> Value {
    let x = net.conv_act("entry", x, Conv::pointwise(channels));
    let inner = net.conv_act("second", x, Conv::spatial(channels));
    net.add(x, inner)
}

fn bottleneck(net: &mut Builder, x: Value) -> Value {
    let conv = Conv::spatial(net.channels(x));
    let inner = net.conv_act("first", x, conv);
    let inner = net.conv_act("second", inner, conv);
    net.add(x, inner)
}

fn c3k(net: &mut Builder, x: Value, bottlenecks: usize) -> Value {
    let channels = net.channels(x);
    let deep = net.conv_act("entry", x, Conv::pointwise(channels / 2));
    let deep =
        (0..bottlenecks).fold(deep, |x, index| net.scoped(format!("bottleneck{index}"), |net| bottleneck(net, x)));
    let bypass = net.conv_act("bypass", x, Conv::pointwise(channels / 2));
    merge(net, &[deep, bypass], channels)
}

/// Self-attention, with a depthwise convolution of the values for position, then a feed-forward layer.
fn psa(net: &mut Builder, x: Value) -> Value {
    let channels = net.channels(x);
    let stacked = net.conv_norm("qkv", x, Conv::pointwise(2 * channels));
    let [attended, values] = net.attend(stacked, (channels / 64).max(1));
    let position = net.conv_norm("position", values, Conv::depthwise(channels));
    let attended = net.add(attended, position);
    let attended = net.conv_norm("project", attended, Conv::pointwise(channels));
    let x = net.add(x, attended);

    let wide = net.conv_act("expand", x, Conv::pointwise(2 * channels));
    let narrow = net.conv_norm("contract", wide, Conv::pointwise(channels));
    net.add(x, narrow)
}

fn merge(net: &mut Builder, parts: &[Value], channels: i64) -> Value {
    let joined = net.concat(parts);
    net.conv_act("merge", joined, Conv::pointwise(channels))
}
