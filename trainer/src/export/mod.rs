//! A checkpoint as an ONNX file. `docs/trainer/export.md` describes its inputs, outputs and metadata.

mod detections;

use crate::Result;
use crate::checkpoint::{AVERAGE, Checkpoint, Tensors};
use crate::data::letterboxed;
use crate::model::{Branch, Engine, MASK_STRIDE, Network, PROTOTYPES, Phase, Stem};
use crate::onnx::Graph;
use crate::predict::values;
use crate::task::task_of;
use plumbline_vision::image::{DEPTH_RULE, Image};
use serde_json::json;
use std::collections::BTreeMap;
use tch::{Kind, Tensor};

const INPUT: &str = "images";

const LETTERBOX_RULE: &str = "scale = size / max(width, height); on each axis pad = floor((size - round(scale * length)) / 2), \
    rounding halves up; input = scale * original + pad, where pixel i covers [i, i + 1); sample bilinearly at pixel \
    centres without anti-aliasing, repeating edge pixels, and round to 8 bits; fill the rest with 114; divide by 255";

pub struct Exported {
    pub model: Vec<u8>,
    /// The input for the probe images, and each raw output as libtorch computes it.
    pub probe: Tensors,
}

/// With `probes`, the raw outputs are outputs of the model too.
pub fn export(checkpoint: &Checkpoint, most_detections: usize, probes: &[Image]) -> Result<Exported> {
    let (config, subject) = (&checkpoint.config, &checkpoint.header.subject);
    let (heads, side) = (task_of(config, subject).heads(), config.side());
    let network = Network::new(&config.model, heads).only(Branch::OneToOne);
    let buffers = [checkpoint.buffer(AVERAGE, &network.parameters)?, checkpoint.buffer(AVERAGE, &network.statistics)?];

    let graph = Graph::default();
    let images = graph.input(INPUT, &[3, side as i64, side as i64]);
    let raw = network.to_onnx(images, side, [&values(&buffers[0]), &values(&buffers[1])]);
    let count = most_detections.min(21 * (side / 32).pow(2)) as i64;
    let points = subject.skeleton.as_ref().map_or(&[][..], |skeleton| &skeleton.names);
    let (table, columns) = detections::detections(&raw, heads, points, side, count);
    graph.output("detections", table, &[count, columns.len() as i64]);
    if let Some(position) = network.outputs.iter().position(|output| output.stem == Stem::Prototypes) {
        let cells = (side / MASK_STRIDE) as i64;
        let maps = raw[position].permute(&[0, 2, 1]).reshape(&[0, PROTOTYPES, cells, cells]);
        graph.output("prototypes", maps, &[PROTOTYPES, cells, cells]);
    }

    let mut probe = Tensors::default();
    if !probes.is_empty() {
        let pixels: Vec<_> = probes.iter().flat_map(|image| letterboxed(image, side).0).collect();
        let pixels = Tensor::from_slice(&pixels).view([-1, side as i64, side as i64, 3]);
        probe.insert(INPUT, &(pixels.permute([0, 3, 1, 2]).to_kind(Kind::Float) / 255.0));
        let engine = Engine::new(network, buffers.each_ref(), Kind::Float, Phase::Inference, None);
        for ((output, wire), expected) in engine.network.outputs.iter().zip(raw).zip(engine.forward(&pixels).outputs) {
            let name = format!("raw_{:?}", output.stem).to_lowercase();
            graph.output(&name, wire, &expected.size()[1..]);
            probe.insert(&name, &expected);
        }
    }

    let description = json!({
        "format": 1,
        "task": config.model.task.map(|task| task.to_string()),
        "size": side,
        "classes": subject.classes,
        "category_ids": subject.category_ids,
        "skeleton": subject.skeleton,
        "columns": columns,
        "preprocessing": {"colour": "RGB, with the EXIF orientation applied", "depth": DEPTH_RULE, "letterbox": LETTERBOX_RULE},
    });
    let entries = description.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let metadata: BTreeMap<_, _> = entries.map(|(key, value)| (key.clone(), value.to_string())).collect();
    Ok(Exported { model: graph.into_bytes(metadata), probe })
}
