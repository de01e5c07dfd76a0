//! The published weights that we have tested, each pinned to a commit and a digest.

use crate::config::{Architecture, Scale};

/// All were trained on ImageNet-1k by the timm project, and their model cards state this licence.
pub const LICENCE: &str = "apache-2.0";

pub struct Pinned {
    pub name: &'static str,
    pub architecture: Architecture,
    pub commit: &'static str,
    /// Of `model.safetensors`.
    pub sha256: &'static str,
}

const MOBILENET: Pinned = Pinned {
    name: "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    architecture: Architecture::Mobilenetv4ConvSmall,
    commit: "331fb803779522b685cf942e15f914fb6741c1eb",
    sha256: "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
};

const EFFICIENTNET: Pinned = Pinned {
    name: "timm/efficientnet_b0.ra_in1k",
    architecture: Architecture::EfficientnetB0,
    commit: "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    sha256: "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd",
};

const RESNET_18: Pinned = Pinned {
    name: "timm/resnet18.a1_in1k",
    architecture: Architecture::Resnet18,
    commit: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
};

const RESNET_50: Pinned = Pinned {
    name: "timm/resnet50.a1_in1k",
    architecture: Architecture::Resnet50,
    commit: "767268603ca0cb0bfe326fa87277f19c419566ef",
    sha256: "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
};

const ALL: [&Pinned; 4] = [&MOBILENET, &EFFICIENTNET, &RESNET_18, &RESNET_50];

pub fn pinned(name: &str) -> Option<&'static Pinned> {
    ALL.into_iter().find(|pinned| pinned.name == name)
}

/// The pinned model whose name is most like this text.
pub fn nearest(text: &str) -> &'static Pinned {
    let likeness = |pinned: &Pinned| strsim::sorensen_dice(text, pinned.name);
    ALL.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).expect("some models are pinned")
}

/// The backbone whose size is closest to that of the paper's own at this scale.
pub fn recommended(scale: Scale) -> &'static Pinned {
    match scale {
        Scale::N => &MOBILENET,
        Scale::S => &EFFICIENTNET,
        Scale::M | Scale::L | Scale::X => &RESNET_50,
    }
}
