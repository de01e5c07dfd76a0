//! The head's outputs for masks: coefficients for each anchor, the prototypes that they mix, and a semantic map.

use crate::graph::{Builder, Conv, Value};
use crate::model::{AnchorOutput, Head, SharedOutput, Stem, class_prior};

pub const PROTOTYPES: i64 = 32;
/// Input pixels per cell of a prototype.
pub const MASK_STRIDE: usize = 4;

pub fn head(classes: usize) -> Head {
    let coefficients = AnchorOutput {
        stem: Stem::Coefficients,
        name: "coefficients",
        channels: PROTOTYPES as usize,
        narrowing: 3,
        bias: None,
        needs_objects: true,
    };
    let shared = &[
        SharedOutput { stem: Stem::Prototypes, needs_objects: true, predicts: true },
        SharedOutput { stem: Stem::Semantic, needs_objects: false, predicts: false },
    ];
    Head { classes, extra: Some(coefficients), shared, build_shared }
}

fn build_shared(net: &mut Builder, levels: [Value; 3], classes: usize) -> Vec<Value> {
    let fused = net.scoped("fusion", |net| fusion(net, levels));
    let prototypes = net.scoped("prototypes", |net| prototypes(net, fused));
    let semantic = net.scoped("semantic", |net| net.projection("out", fused, classes as i64, class_prior()));
    vec![prototypes, net.flatten(&[semantic])]
}

/// The three levels, summed on the finest.
fn fusion(net: &mut Builder, [x3, x4, x5]: [Value; 3]) -> Value {
    [("from4", x4, 2), ("from5", x5, 4)].into_iter().fold(x3, |sum, (name, level, factor)| {
        let narrow = net.projection(name, level, net.channels(x3), None);
        let fine = net.upsample(narrow, factor);
        net.add(sum, fine)
    })
}

fn prototypes(net: &mut Builder, x: Value) -> Value {
    let conv = Conv::spatial(net.channels(x));
    let x = (0..3).fold(x, |x, index| net.conv_act(&format!("coarse{index}"), x, conv));
    let x = net.upsample(x, 2);
    let x = net.conv_act("fine", x, conv);
    let map = net.projection("out", x, PROTOTYPES, None);
    net.flatten(&[map])
}
