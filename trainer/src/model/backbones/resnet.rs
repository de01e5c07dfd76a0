//! ResNet (He et al., arXiv 1512.03385), with the stride on a bottleneck's 3 × 3 convolution.

use crate::graph::{Builder, Conv, Value};

#[derive(Clone, Copy)]
pub enum Block {
    /// Two 3 × 3 convolutions.
    Basic,
    /// 1 × 1, 3 × 3 and 1 × 1, with a result four times as wide as the middle.
    Bottleneck,
}

/// `depths` is the number of blocks in each of the four stages.
pub fn build(net: &mut Builder, image: Value, block: Block, depths: [usize; 4]) -> [Value; 3] {
    let x = net.torch_conv_norm(["conv1", "bn1"], image, Conv::square(64, 7, 2));
    let x = net.relu(x);
    let mut x = net.max_pool(x, 3, 2);
    let [_, p3, p4, p5] = [0, 1, 2, 3].map(|stage| {
        for index in 0..depths[stage] {
            let stride = if stage > 0 && index == 0 { 2 } else { 1 };
            x = net.scoped(format!("layer{}.{index}", stage + 1), |net| residual(net, x, block, 64 << stage, stride));
        }
        x
    });
    [p3, p4, p5]
}

fn residual(net: &mut Builder, x: Value, block: Block, width: i64, stride: i64) -> Value {
    let (channels, convs) = match block {
        Block::Basic => (width, vec![Conv::square(width, 3, stride), Conv::spatial(width)]),
        Block::Bottleneck => {
            (4 * width, vec![Conv::pointwise(width), Conv::square(width, 3, stride), Conv::pointwise(4 * width)])
        }
    };
    // The shortcut is built first, so that the sum directly follows the last norm and is fused into it.
    let shortcut = if stride == 1 && net.channels(x) == channels {
        x
    } else {
        net.torch_conv_norm(["downsample.0", "downsample.1"], x, Conv::square(channels, 1, stride))
    };
    let mut y = x;
    for (number, &conv) in (1..).zip(&convs) {
        y = net.torch_conv_norm([&format!("conv{number}"), &format!("bn{number}")], y, conv);
        if number < convs.len() {
            y = net.relu(y);
        }
    }
    let sum = net.add(shortcut, y);
    net.relu(sum)
}
