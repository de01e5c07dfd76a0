//! The neck, which mixes the backbone's three feature maps.

use super::Design;
use super::blocks::{self, Stage, Unit};
use super::scale::stage;
use crate::config::Scale;
use crate::graph::{Builder, Conv, Value};

/// A top-down pass and then a bottom-up one.
pub fn build(net: &mut Builder, [p3, p4, p5]: [Value; 3], scale: Scale, design: Design) -> [Value; 3] {
    let fuse = |net: &mut Builder, name: &str, moved: Value, lateral: Value, stage: Stage| {
        let joined = net.concat(&[moved, lateral]);
        net.scoped(name, |net| match design {
            Design::Paper => blocks::c3k2(net, joined, stage),
            Design::Shallow => blocks::shallow_block(net, joined, stage.channels),
        })
    };
    let p5 = match design {
        Design::Paper => p5,
        // A classifier's last map has up to 2,048 channels.
        Design::Shallow => net.conv_act("reduce5", p5, Conv::pointwise(scale.width(1024))),
    };
    let moved = net.upsample(p5, 2);
    let middle = fuse(net, "top_down4", moved, p4, stage(scale, 512, 2, Unit::C3k));
    let moved = net.upsample(middle, 2);
    let x3 = fuse(net, "top_down3", moved, p3, stage(scale, 256, 2, Unit::Bottleneck));
    let moved = net.conv_act("down4", x3, Conv::down(scale.width(256)));
    let x4 = fuse(net, "bottom_up4", moved, middle, stage(scale, 512, 2, Unit::Bottleneck));
    let moved = net.conv_act("down5", x4, Conv::down(scale.width(512)));
    let x5 = fuse(net, "bottom_up5", moved, p5, Stage { repeats: 1, ..stage(scale, 1024, 2, Unit::Attentive) });
    [x3, x4, x5]
}
