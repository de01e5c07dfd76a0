//! The values of the settings that choose a backbone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

/// The value of `model.backbone` that stands for the pretrained weights that we recommend for the scale.
pub const RECOMMENDED: &str = "recommended";

/// A backbone's layers. All but the first are named as in timm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Architecture {
    Yolo26,
    Mobilenetv4ConvSmall,
    Mobilenetv4ConvMedium,
    Resnet18,
    Resnet34,
    Resnet50,
    EfficientnetB0,
    EfficientnetB1,
    EfficientnetB2,
    EfficientnetB3,
}

/// How the network normalises its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum InputNorm {
    Off,
    Imagenet,
    Half,
}

impl InputNorm {
    /// For red, green and blue on a scale of 0 to 1.
    pub fn mean_and_deviation(self) -> Option<[[f32; 3]; 2]> {
        match self {
            Self::Off => None,
            Self::Imagenet => Some([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]),
            Self::Half => Some([[0.5; 3]; 2]),
        }
    }
}
