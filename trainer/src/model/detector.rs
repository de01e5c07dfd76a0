//! The detector: backbone and neck, at five scales.

use super::blocks::{self, Stage, Unit};
use super::builder::{Builder, Conv};
use super::{Heads, Network, Value};
use crate::config::{ModelSettings, choice};
use tch::{Device, Tensor};

/// Input pixels per cell on the three levels of the head.
pub const STRIDES: [usize; 3] = [8, 16, 32];

choice! {
    /// The network's size.
    Scale { N = "n", S = "s", M = "m", L = "l", X = "x" }
}

impl Scale {
    fn width(self, base: i64) -> i64 {
        match self {
            Self::N => base / 4,
            Self::S => base / 2,
            Self::M | Self::L => base.min(512),
            Self::X => base.min(512) * 3 / 2,
        }
    }

    fn repeats(self) -> usize {
        if matches!(self, Self::L | Self::X) { 2 } else { 1 }
    }
}

impl Network {
    pub fn new(settings: &ModelSettings, heads: Heads) -> Self {
        let ((mut net, image), scale) = (Builder::new(), settings.scale());
        let features = net.scoped("backbone", |net| backbone(net, image, scale));
        let levels = net.scoped("neck", |net| neck(net, features, scale));
        let outputs = heads.build(&mut net, levels, settings);
        net.finish(outputs)
    }
}

fn stage(scale: Scale, base: i64, narrowing: i64, unit: Unit) -> Stage {
    let channels = scale.width(base);
    Stage { channels, hidden: channels / narrowing, unit, repeats: scale.repeats() }
}

/// The maps at strides 8, 16 and 32.
fn backbone(net: &mut Builder, image: Value, scale: Scale) -> [Value; 3] {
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

/// A top-down pass and then a bottom-up one.
fn neck(net: &mut Builder, [p3, p4, p5]: [Value; 3], scale: Scale) -> [Value; 3] {
    let fuse = |net: &mut Builder, name: &str, moved: Value, lateral: Value, stage: Stage| {
        let joined = net.concat(&[moved, lateral]);
        net.scoped(name, |net| blocks::c3k2(net, joined, stage))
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

/// (anchors, 3): each cell's centre x and y and its stride, in pixels and in the outputs' order.
pub fn anchors(side: usize, device: Device) -> Tensor {
    let mut rows = Vec::new();
    for stride in STRIDES {
        let cells = side / stride;
        let centre = |index: usize| (index as f32 + 0.5) * stride as f32;
        rows.extend((0..cells * cells).flat_map(|cell| [centre(cell % cells), centre(cell / cells), stride as f32]));
    }
    Tensor::from_slice(&rows).view([-1, 3]).to_device(device)
}
