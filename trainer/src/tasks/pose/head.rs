//! The head's outputs for keypoints, and the weights of the loss's normalising flow.

use crate::graph::{Builder, Value};
use crate::model::{AnchorOutput, Head, SharedOutput, Stem};

pub const FLOW_COUPLINGS: usize = 6;
/// The widths of a coupling's layers, from its input to its outputs.
pub const FLOW_WIDTHS: [i64; 4] = [1, 64, 64, 2];

/// `channels` is the number of points times the values for each.
pub fn head(classes: usize, channels: usize) -> Head {
    let points = AnchorOutput {
        stem: Stem::Keypoints,
        name: "keypoints",
        channels,
        narrowing: 3,
        bias: None,
        needs_objects: true,
    };
    let shared = &[SharedOutput { stem: Stem::Flow, needs_objects: true, predicts: false }];
    Head { classes, extra: Some(points), shared, build_shared: |net, _, _| vec![net.scoped("flow", flow)] }
}

/// For each coupling: each layer's matrix and bias, and then the gain that bounds its log scale.
fn flow(net: &mut Builder) -> Value {
    net.loss_weights(|net| {
        for coupling in 0..FLOW_COUPLINGS {
            net.scoped(format!("coupling{coupling}"), |net| {
                for (layer, widths) in FLOW_WIDTHS.windows(2).enumerate() {
                    net.scoped(format!("layer{layer}"), |net| net.linear_weights(widths[0], widths[1]));
                }
                net.gain_weight();
            });
        }
    })
}
