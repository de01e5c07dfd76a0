//! Backbones, one file a family. Each turns the image into feature maps at strides 8, 16 and 32.

pub mod yolo26;
