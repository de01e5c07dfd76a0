//! A checkpoint as an ONNX file. `docs/trainer/export.md` describes its inputs, outputs and metadata.

mod detections;

use crate::checkpoint::{AVERAGE, Checkpoint, Tensors};
use crate::error::catching;
use crate::graph::onnx::Graph;
use crate::graph::{Engine, Phase};
use crate::infer::{Model, Selection};
use crate::model::{self, Branch};
use crate::runtime::values;
use crate::tasks::task_of;
use crate::{Result, files};
use plumbline_vision::image::{Depth, Image};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tch::{Kind, Tensor};

const INPUT: &str = "images";

/// How a model is exported.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// The rows of the output for each image. With `None`: 300, or 3 for each object of the fullest training image.
    pub max_detections: Option<usize>,
    /// Images for testing a runtime. With any, the model also outputs its raw values, and ours are written beside it.
    pub probes: Vec<PathBuf>,
}

/// What [`Model::export`] wrote.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The size of the ONNX file.
    pub bytes: usize,
    /// The file with the probe images' input and raw outputs.
    pub probe: Option<PathBuf>,
}

impl Model {
    /// Writes the model as an ONNX file.
    pub fn export(&self, out: impl AsRef<Path>, options: &ExportOptions) -> Result<Exported> {
        let images = options.probes.iter().map(|path| self.read_image(path)).collect::<Result<Vec<_>>>()?;
        let objects = self.checkpoint.header.training_set.as_ref().map_or(0, |trained| trained.max_objects);
        let rows = options.max_detections.unwrap_or(Selection::cap_for(objects));
        let (model, probe_tensors) = catching(|| to_onnx(&self.checkpoint, rows, &images))?;
        let out = files::ready_for(out.as_ref(), "onnx")?;
        files::write_atomically(out, &model)?;
        let probe = (!images.is_empty()).then(|| out.with_extension("probe.safetensors"));
        if let Some(file) = &probe {
            probe_tensors.write_with(file, None)?;
        }
        Ok(Exported { bytes: model.len(), probe })
    }
}

/// The model's bytes, and for `probes` the input and each raw output as libtorch computes it.
fn to_onnx(checkpoint: &Checkpoint, max_detections: usize, probes: &[Image]) -> Result<(Vec<u8>, Tensors)> {
    let (config, schema) = (&checkpoint.config, &checkpoint.header.schema);
    let preprocessing = checkpoint.header.preprocessing;
    let task = task_of(config, schema);
    let (head, side) = (task.head(), config.data.size);
    let network = head.for_prediction(&model::build(&config.model, head), Branch::OneToOne);
    let buffers = [checkpoint.buffer(AVERAGE, &network.parameters)?, checkpoint.buffer(AVERAGE, &network.statistics)?];

    let graph = Graph::default();
    let images = graph.input(INPUT, &[3, side as i64, side as i64]);
    let raw = network.to_onnx(images, side, [&values(&buffers[0]), &values(&buffers[1])]);
    let count = max_detections.min(21 * (side / 32).pow(2)) as i64;

    let (table, columns) = detections::detections(&raw, &*task, side, count);
    graph.output("detections", table, &[count, columns.len() as i64]);
    task.export_shared(&raw[head.branch_stems().len()..]);

    let mut probe = Tensors::default();
    if !probes.is_empty() {
        let pixels: Vec<_> = probes.iter().flat_map(|image| preprocessing.letterboxed(image, side).0).collect();
        let pixels = Tensor::from_slice(&pixels).view([-1, side as i64, side as i64, 3]);
        probe.insert(INPUT, &(pixels.permute([0, 3, 1, 2]).to_kind(Kind::Float) / 255.0));
        let engine = Engine::new(network, buffers.each_ref(), Kind::Float, Phase::Inference, None);
        let shared = head.shared.iter().filter(|shared| shared.predicts).map(|shared| shared.stem);
        let stems = head.branch_stems().into_iter().chain(shared);
        for ((stem, wire), expected) in stems.zip(raw).zip(engine.forward(&pixels).outputs) {
            let name = format!("raw_{stem:?}").to_lowercase();
            graph.output(&name, wire, &expected.size()[1..]);
            probe.insert(&name, &expected);
        }
    }

    let description = json!({
        "format": 1,
        "task": config.model.task,
        "size": side,
        "classes": schema.classes,
        "category_ids": schema.category_ids,
        "skeleton": schema.skeleton,
        "columns": columns,
        "pretrained": (!config.model.backbone.is_empty()).then(|| json!({
            "source": config.for_sharing().model.backbone,
            "sha256": config.model.backbone_sha256,
            "licence": config.model.backbone_licence,
        })),
        "preprocessing": {
            "colour": "RGB, with the EXIF orientation applied",
            "depth": preprocessing.depth.rule(),
            "letterbox": preprocessing.letterbox_rule(),
            "antialias": preprocessing.antialias,
            "value_range": if let Depth::Range(range) = preprocessing.depth { Some(range) } else { None },
        },
    });
    let entries = description.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let metadata: BTreeMap<_, _> = entries.map(|(key, value)| (key.clone(), value.to_string())).collect();
    Ok((graph.into_bytes(metadata), probe))
}
