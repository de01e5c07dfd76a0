//! The backbone of the YOLO26 paper.

use crate::config::Scale;
use crate::graph::{Builder, Conv, Value};
use crate::model::blocks;
use crate::model::blocks::Unit;
use crate::model::scale::stage;

/// The maps at strides 8, 16 and 32.
pub fn build(net: &mut Builder, image: Value, scale: Scale) -> [Value; 3] {
    let mut x = net.conv_act("down1", image, Conv::down(scale.width(64)));
    let levels = [
        (2, 128, stage(scale, 256, 4, Unit::Bottleneck)),
        (3, 256, stage(scale, 512, 4, Unit::Bottleneck)),
        (4, 512, stage(scale, 512, 2, Unit::C3k)),
        (5, 1024, stage(scale, 1024, 2, Unit::C3k)),
    ];
    let [_, p3, p4, p5] = levels.map(|(level, base, stage)| {
        x = net.conv_act(&format!("down{level}"), x, Conv::down(scale.width(base)));
        x = net.scoped(format!("stage{level}"), |net| blocks::c3k2(net, x, stage));
        x
    });
    let p5 = net.scoped("sppf", |net| blocks::sppf(net, p5));
    [p3, p4, net.scoped("c2psa", |net| blocks::c2psa(net, p5, scale.repeats()))]
}
