//! EfficientNet (Tan and Le, arXiv 1905.11946).

use super::with_shortcut;
use crate::graph::{Builder, Conv, Value};

#[derive(Clone, Copy)]
struct Stage {
    blocks: f64,
    channels: f64,
    /// How many times wider than its input the inside of a block is.
    expansion: i64,
    side: i64,
    stride: i64,
}

/// The stages of B0.
const STAGES: [Stage; 7] = [
    Stage { blocks: 1.0, channels: 16.0, expansion: 1, side: 3, stride: 1 },
    Stage { blocks: 2.0, channels: 24.0, expansion: 6, side: 3, stride: 2 },
    Stage { blocks: 2.0, channels: 40.0, expansion: 6, side: 5, stride: 2 },
    Stage { blocks: 3.0, channels: 80.0, expansion: 6, side: 3, stride: 2 },
    Stage { blocks: 3.0, channels: 112.0, expansion: 6, side: 5, stride: 1 },
    Stage { blocks: 4.0, channels: 192.0, expansion: 6, side: 5, stride: 2 },
    Stage { blocks: 1.0, channels: 320.0, expansion: 6, side: 3, stride: 1 },
];

/// B0, made `width` times as wide and `depth` times as deep.
pub fn build(net: &mut Builder, image: Value, width: f64, depth: f64) -> [Value; 3] {
    let x = net.torch_conv_norm(["conv_stem", "bn1"], image, Conv::down(rounded(32.0 * width)));
    let mut x = net.silu(x);
    let mut maps = Vec::new();
    for (number, stage) in STAGES.into_iter().enumerate() {
        for index in 0..(stage.blocks * depth).ceil() as usize {
            let stage = Stage { stride: if index == 0 { stage.stride } else { 1 }, ..stage };
            x = net.scoped(format!("blocks.{number}.{index}"), |net| {
                with_shortcut(net, x, |net| inverted_residual(net, x, stage, rounded(stage.channels * width)))
            });
        }
        maps.push(x);
    }
    [maps[2], maps[4], maps[6]]
}

/// The nearest multiple of 8 that is not more than a tenth below `channels`.
fn rounded(channels: f64) -> i64 {
    let nearest = (channels / 8.0).round() * 8.0;
    (if nearest < 0.9 * channels { nearest + 8.0 } else { nearest }) as i64
}

fn inverted_residual(net: &mut Builder, x: Value, stage: Stage, channels: i64) -> Value {
    let (wide, squeezed) = (net.channels(x) * stage.expansion, net.channels(x) / 4);
    // A block without expansion has no first convolution, and its other layers have other names.
    let (x, depthwise_norm, projection) = if stage.expansion == 1 {
        (x, "bn1", ["conv_pw", "bn2"])
    } else {
        let x = net.torch_conv_norm(["conv_pw", "bn1"], x, Conv::pointwise(wide));
        (net.silu(x), "bn2", ["conv_pwl", "bn3"])
    };
    let x =
        net.torch_conv_norm(["conv_dw", depthwise_norm], x, Conv::square(wide, stage.side, stage.stride).per_channel());
    let x = net.silu(x);
    let x = net.scoped("se", |net| squeeze_and_excite(net, x, squeezed));
    net.torch_conv_norm(projection, x, Conv::pointwise(channels))
}

/// Scales each channel by a factor that is computed from the means of all channels.
fn squeeze_and_excite(net: &mut Builder, x: Value, squeezed: i64) -> Value {
    let means = net.mean_pool(x);
    let hidden = net.torch_projection("conv_reduce", means, squeezed);
    let hidden = net.silu(hidden);
    let logits = net.torch_projection("conv_expand", hidden, net.channels(x));
    net.gate(x, logits)
}
