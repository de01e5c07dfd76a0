//! The detector's network: backbone, neck and head, written as a list of operations. It knows nothing of labels or losses.
//!
//! It follows the YOLO26 paper (arXiv 2606.03748) in its blocks and its sizes. The paper gives no inner widths, so the
//! layers do not match any released weights.

mod anchors;
mod backbones;
mod blocks;
mod freeze;
mod head;
mod neck;
mod outputs;
mod scale;
#[cfg(test)]
mod tests;

pub use anchors::{STRIDES, anchors};
pub use backbones::BACKBONE;
pub use freeze::{freezable_layers, frozen_through};
pub use head::{AnchorOutput, Head, SharedOutput, class_prior, is_output_layer};
pub use outputs::{Branch, Stem};

use crate::config::{Architecture, ModelSettings};
use crate::graph::{Builder, Network};

/// The blocks of the neck and the head.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Design {
    Paper,
    /// For a backbone of timm's. Its features are good from the first step, so the layers after it should learn quickly:
    /// they are few, with full convolutions and no attention.
    Shallow,
}

/// The network for training, with both branches. [`Head::outputs`] says what its outputs are.
pub fn build(settings: &ModelSettings, head: Head) -> Network {
    let (mut net, image) = Builder::new(settings.input_norm.mean_and_deviation());
    let features = backbones::build(&mut net, image, settings.architecture, settings.scale);
    let design = if settings.architecture == Architecture::Yolo26 { Design::Paper } else { Design::Shallow };
    let levels = net.scoped("neck", |net| neck::build(net, features, settings.scale, design));
    let outputs = head.build(&mut net, levels, settings, design);
    net.finish(outputs)
}
