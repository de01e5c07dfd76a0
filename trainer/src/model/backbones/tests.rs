//! Each backbone against timm. `timm_features.py` makes the same weights and image, and records timm's results.

use super::*;
use crate::config::InputNorm;
use crate::graph::{Engine, Layout, Phase};
use crate::runtime::values;
use crate::testing::assert_close;
use plumbline_accel::kernels::Grid;
use serde::Deserialize;
use std::collections::BTreeMap;
use strum::VariantArray;
use tch::{Kind, Tensor};

const SIDE: i64 = 96;

#[derive(Deserialize)]
struct Expected {
    tensors: usize,
    samples: [Vec<f64>; 3],
    norms: [f64; 3],
}

fn noise(name: &str, shape: &[i64]) -> Tensor {
    let offset = name.bytes().map(u32::from).sum::<u32>() * name.len() as u32;
    let value = |index: u32| {
        let mixed =
            [0x7feb_352d, 0x846c_a68b].into_iter().fold(index + offset, |x, factor| (x ^ x >> 15).wrapping_mul(factor));
        (mixed >> 8) as f32 / 8_388_608.0 - 1.0
    };
    Tensor::from_slice(&Vec::from_iter((0..shape.iter().product::<i64>() as u32).map(value))).view(shape)
}

fn made_up(layout: &Layout) -> Tensor {
    let buffer = Tensor::zeros([layout.len as i64], tch::kind::FLOAT_CPU);
    for slot in &layout.slots {
        let name = slot.name.strip_prefix("backbone.").unwrap();
        let values = noise(name, &slot.shape);
        slot.view(&buffer).copy_(&match slot.shape[..] {
            [_, inner, height, width] => values * (4.0 / (inner * height * width) as f64).sqrt(),
            _ if name.ends_with("weight") || name.ends_with("running_var") => values / 4.0 + 1.0,
            _ => values / 4.0,
        });
    }
    buffer
}

#[test]
fn the_features_equal_timms() {
    let all: BTreeMap<String, Expected> = serde_json::from_str(include_str!("timm_features.json")).unwrap();
    let image = ((noise("image", &[1, SIDE, SIDE, 3]) + 1.0) * 128.0).to_kind(Kind::Uint8);
    for &architecture in Architecture::VARIANTS.iter().filter(|&&known| known != Architecture::Yolo26) {
        let (mut net, input) = Builder::new(InputNorm::Imagenet.mean_and_deviation());
        let maps = net.scoped(BACKBONE, |net| features(net, input, architecture, Scale::N));
        let outputs = maps.map(|map| net.flatten(&[map]));
        let (network, expected) = (net.finish(outputs.into()), &all[&architecture.to_string()]);
        assert_eq!(network.parameters.slots.len() + network.statistics.slots.len(), expected.tensors, "{architecture}");

        let buffers = [&network.parameters, &network.statistics].map(made_up);
        for (kernels, folds) in
            [(None, false), (Some(Grid::Cpu), false), (Some(Grid::Cpu), true), (Some(Grid::Gpu), false)]
        {
            let mut engine = Engine::new(network.clone(), buffers.each_ref(), Kind::Float, Phase::Inference, kernels);
            if folds {
                engine.fold();
            }
            for (level, found) in engine.forward(&image).outputs.iter().enumerate() {
                let (found, samples) = (found.to_kind(Kind::Double), &expected.samples[level]);
                let step = (found.numel() / samples.len() - 1) | 1;
                let picked: Vec<f64> = values(&found).into_iter().step_by(step).take(samples.len()).collect();
                assert_close(&Tensor::from_slice(&picked), &Tensor::from_slice(samples), 1e-4);
                assert_close(&found.norm(), &Tensor::from(expected.norms[level]), 1e-5);
            }
        }
    }
}
