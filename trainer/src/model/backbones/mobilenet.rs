//! The convolutional MobileNetV4 (Qin et al., arXiv 2404.10518).

use super::with_shortcut;
use crate::graph::{Builder, Conv, Value};
use Block::{Fused, Plain, Universal};

/// In each variant the last number is the output's channels. An expansion is how many times wider than its input the
/// inside of a block is.
#[derive(Clone, Copy)]
pub enum Block {
    /// One convolution: its side.
    Plain(i64, i64),
    /// A 3 × 3 convolution that expands, and a projection: the expansion.
    Fused(i64, i64),
    /// The universal inverted bottleneck: the sides of the depthwise convolutions before and after it expands, where 0
    /// leaves one out, and the expansion.
    Universal([i64; 2], i64, i64),
}

/// The stages at strides 4, 8, 16 and 32. The first block of each halves the map.
pub type Stages = [&'static [Block]; 4];

#[rustfmt::skip]
pub const SMALL: Stages = [
    &[Plain(3, 32), Plain(1, 32)],
    &[Plain(3, 96), Plain(1, 64)],
    &[Universal([5, 5], 3, 96), Universal([0, 3], 2, 96), Universal([0, 3], 2, 96), Universal([0, 3], 2, 96),
      Universal([0, 3], 2, 96), Universal([3, 0], 4, 96)],
    &[Universal([3, 3], 6, 128), Universal([5, 5], 4, 128), Universal([0, 5], 4, 128), Universal([0, 5], 3, 128),
      Universal([0, 3], 4, 128), Universal([0, 3], 4, 128)],
];

#[rustfmt::skip]
pub const MEDIUM: Stages = [
    &[Fused(4, 48)],
    &[Universal([3, 5], 4, 80), Universal([3, 3], 2, 80)],
    &[Universal([3, 5], 6, 160), Universal([3, 3], 4, 160), Universal([3, 3], 4, 160), Universal([3, 5], 4, 160),
      Universal([3, 3], 4, 160), Universal([3, 0], 4, 160), Universal([0, 0], 2, 160), Universal([3, 0], 4, 160)],
    &[Universal([5, 5], 6, 256), Universal([5, 5], 4, 256), Universal([3, 5], 4, 256), Universal([3, 5], 4, 256),
      Universal([0, 0], 4, 256), Universal([3, 0], 4, 256), Universal([3, 5], 2, 256), Universal([5, 5], 4, 256),
      Universal([0, 0], 4, 256), Universal([0, 0], 4, 256), Universal([5, 0], 2, 256)],
];

pub fn build(net: &mut Builder, image: Value, stages: &Stages) -> [Value; 3] {
    let mut x = conv_relu(net, ["conv_stem", "bn1"], image, Conv::down(32));
    let [_, p3, p4, p5] = [0, 1, 2, 3].map(|stage| {
        for (index, &block) in stages[stage].iter().enumerate() {
            x = net
                .scoped(format!("blocks.{stage}.{index}"), |net| block.build(net, x, if index == 0 { 2 } else { 1 }));
        }
        x
    });
    [p3, p4, net.scoped("blocks.4.0", |net| Plain(1, 960).build(net, p5, 1))]
}

impl Block {
    fn build(self, net: &mut Builder, x: Value, stride: i64) -> Value {
        let inputs = net.channels(x);
        match self {
            Plain(side, channels) => conv_relu(net, ["conv", "bn1"], x, Conv::square(channels, side, stride)),
            Fused(expansion, channels) => with_shortcut(net, x, |net| {
                let y = conv_relu(net, ["conv_exp", "bn1"], x, Conv::square(inputs * expansion, 3, stride));
                net.torch_conv_norm(["conv_pwl", "bn2"], y, Conv::pointwise(channels))
            }),
            Universal([first, second], expansion, channels) => with_shortcut(net, x, |net| {
                let (mut y, wide) = (x, inputs * expansion);
                if first > 0 {
                    y = net.torch_conv_norm(
                        ["dw_start.conv", "dw_start.bn"],
                        y,
                        Conv::square(inputs, first, 1).per_channel(),
                    );
                }
                y = conv_relu(net, ["pw_exp.conv", "pw_exp.bn"], y, Conv::pointwise(wide));
                // Every block that has a stride has this convolution.
                if second > 0 {
                    y = conv_relu(
                        net,
                        ["dw_mid.conv", "dw_mid.bn"],
                        y,
                        Conv::square(wide, second, stride).per_channel(),
                    );
                }
                net.torch_conv_norm(["pw_proj.conv", "pw_proj.bn"], y, Conv::pointwise(channels))
            }),
        }
    }
}

fn conv_relu(net: &mut Builder, names: [&str; 2], x: Value, conv: Conv) -> Value {
    let y = net.torch_conv_norm(names, x, conv);
    net.relu(y)
}
