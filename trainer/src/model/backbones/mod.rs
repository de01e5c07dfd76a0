//! Backbones, one file a family. Each turns the image into feature maps at strides 8, 16 and 32.
//!
//! All but the paper's own have the layers and the tensor names of timm's models, so that published weights load as they
//! are. A test compares their features with timm's.

mod efficientnet;
mod mobilenet;
mod resnet;
#[cfg(test)]
mod tests;
mod yolo26;

use crate::config::{Architecture, Scale};
use crate::graph::{Builder, Value};

/// The scope of a backbone's tensors. After it and a dot come timm's own names.
pub const BACKBONE: &str = "backbone";

/// The three maps that the neck takes.
pub fn build(net: &mut Builder, image: Value, architecture: Architecture, scale: Scale) -> [Value; 3] {
    net.scoped(BACKBONE, |net| features(net, image, architecture, scale))
}

fn features(net: &mut Builder, image: Value, architecture: Architecture, scale: Scale) -> [Value; 3] {
    match architecture {
        Architecture::Yolo26 => yolo26::build(net, image, scale),
        Architecture::Mobilenetv4ConvSmall => mobilenet::build(net, image, &mobilenet::SMALL),
        Architecture::Mobilenetv4ConvMedium => mobilenet::build(net, image, &mobilenet::MEDIUM),
        Architecture::Resnet18 => resnet::build(net, image, resnet::Block::Basic, [2, 2, 2, 2]),
        Architecture::Resnet34 => resnet::build(net, image, resnet::Block::Basic, [3, 4, 6, 3]),
        Architecture::Resnet50 => resnet::build(net, image, resnet::Block::Bottleneck, [3, 4, 6, 3]),
        Architecture::EfficientnetB0 => efficientnet::build(net, image, 1.0, 1.0),
        Architecture::EfficientnetB1 => efficientnet::build(net, image, 1.0, 1.1),
        Architecture::EfficientnetB2 => efficientnet::build(net, image, 1.1, 1.2),
        Architecture::EfficientnetB3 => efficientnet::build(net, image, 1.2, 1.4),
    }
}

/// `block`'s result, plus its input if the two have the same shape.
fn with_shortcut(net: &mut Builder, x: Value, block: impl FnOnce(&mut Builder) -> Value) -> Value {
    let y = block(net);
    if net.have_same_shape(x, y) { net.add(x, y) } else { y }
}
