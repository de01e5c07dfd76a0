//! A checkpoint as an ONNX file. `docs/trainer/export.md` describes its inputs, outputs and metadata.

mod detections;
mod nms;

use crate::checkpoint::{AVERAGE, Checkpoint, Tensors};
use crate::config::InputSize;
use crate::error::catching;
use crate::graph::onnx::{Graph, Wire};
use crate::graph::{Engine, Phase};
use crate::infer::{Model, Selection};
use crate::model::{self, Branch};
use crate::runtime::values;
use crate::tasks::{Task, task_of};
use crate::{Code, Result, files};
use plumbline_findings::Finding;
use plumbline_vision::dataset;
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
    /// The input's size. `None` is the training size.
    pub size: Option<InputSize>,
    /// Output only these classes. Each is a name or an index. An empty list means all.
    pub classes: Vec<String>,
    /// Export the one-to-many branch with NMS inside the model, instead of the NMS-free branch.
    pub nms: bool,
    /// Store and run the network in fp16. The input, the decoding and the outputs stay fp32.
    pub fp16: bool,
}

/// What [`Model::export`] wrote.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The size of the ONNX file.
    pub bytes: usize,
    /// The size of the model's input.
    pub size: InputSize,
    /// The file with the probe images' input and raw outputs.
    pub probe: Option<PathBuf>,
}

impl Model {
    /// Writes the model as an ONNX file.
    pub fn export(&self, out: impl AsRef<Path>, options: &ExportOptions) -> Result<Exported> {
        let images = options.probes.iter().map(|path| self.read_image(path)).collect::<Result<Vec<_>>>()?;
        let objects = self.checkpoint.header.training_set.as_ref().map_or(0, |trained| trained.max_objects);
        let request = Request {
            size: self.input_size(options.size)?,
            wanted_classes: self.wanted_classes(&options.classes)?,
            rows: options.max_detections.unwrap_or(Selection::cap_for(objects)),
            nms: options.nms,
            fp16: options.fp16,
        };
        let (model, probe_tensors) = catching(|| to_onnx(&self.checkpoint, &request, &images))?;
        let out = files::ready_for(out.as_ref(), "onnx")?;
        files::write_atomically(out, &model)?;
        let probe = (!images.is_empty()).then(|| out.with_extension("probe.safetensors"));
        if let Some(file) = &probe {
            probe_tensors.write_with(file, None)?;
        }
        Ok(Exported { bytes: model.len(), size: request.size, probe })
    }
}

/// [`ExportOptions`], checked and with the defaults filled in.
struct Request {
    size: InputSize,
    wanted_classes: Option<Vec<bool>>,
    rows: usize,
    nms: bool,
    fp16: bool,
}

/// The model's bytes, and for `probes` the input and each raw output as libtorch computes it.
fn to_onnx(checkpoint: &Checkpoint, request: &Request, probes: &[Image]) -> Result<(Vec<u8>, Tensors)> {
    let (config, preprocessing) = (&checkpoint.config, checkpoint.header.preprocessing);
    let task = task_of(config, &checkpoint.header.schema);
    let (head, size) = (task.head(), request.size);
    let [width, height] = size.sides().map(|side| side as i64);
    let branch = if request.nms { Branch::OneToMany } else { Branch::OneToOne };
    let network = head.for_prediction(&model::build(&config.model, head), branch);
    let buffers = [checkpoint.buffer(AVERAGE, &network.parameters)?, checkpoint.buffer(AVERAGE, &network.statistics)?];

    let graph = Graph::default();
    let images = graph.input(INPUT, &[3, height, width]);
    let raw = network.to_onnx(images, size, request.fp16, [&values(&buffers[0]), &values(&buffers[1])]);
    if graph.has_overflowed() {
        let message = "some weights are too large for fp16";
        return Err(Finding::error(Code::SettingValue, message, "leave --fp16 out").in_file(&checkpoint.path).into());
    }
    let columns = add_detections(&raw, &*task, config.model.task.kind(), request);
    task.export_shared(&raw[head.branch_stems().len()..], size);

    let mut probe = Tensors::default();
    if !probes.is_empty() {
        let pixels: Vec<_> = probes.iter().flat_map(|image| preprocessing.letterboxed(image, size).0).collect();
        let pixels = Tensor::from_slice(&pixels).view([-1, height, width, 3]);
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
    Ok((graph.into_bytes(metadata(checkpoint, request, &columns)), probe))
}

/// Adds the output `detections`, and returns the names of its columns.
fn add_detections(raw: &[Wire<'_>], task: &dyn Task, kind: dataset::Kind, request: &Request) -> Vec<String> {
    let anchors = model::anchors(request.size, tch::Device::Cpu).size()[0] as usize;
    let is_oriented = kind == dataset::Kind::Oriented;
    let candidates = anchors.min(match (request.nms, is_oriented) {
        (false, _) => request.rows,
        (true, false) => anchors,
        (true, true) => nms::oriented_candidates(request.rows),
    });
    let [rows, candidates] = [request.rows.min(candidates), candidates].map(|count| count as i64);
    let (table, columns) =
        detections::detections(raw, task, request.size, request.wanted_classes.as_deref(), candidates);
    let table = match (request.nms, is_oriented) {
        (false, _) => table,
        (true, false) => nms::upright(table, request.size, columns.len() as i64, task.head().classes as i64, rows),
        (true, true) => nms::oriented(table, candidates, rows),
    };
    table.graph.output("detections", table, &[rows, columns.len() as i64]);
    columns
}

fn metadata(checkpoint: &Checkpoint, request: &Request, columns: &[String]) -> BTreeMap<String, String> {
    let (config, schema, preprocessing) =
        (&checkpoint.config, &checkpoint.header.schema, checkpoint.header.preprocessing);
    let InputSize { width, height } = request.size;
    let kept_classes =
        request.wanted_classes.as_ref().map(|wanted| Vec::from_iter((0..wanted.len()).filter(|&class| wanted[class])));
    let description = json!({
        "format": 1,
        "task": config.model.task,
        "size": (width == height).then_some(width),
        "width": width,
        "height": height,
        "nms": request.nms,
        "precision": if request.fp16 { "fp16" } else { "fp32" },
        "kept_classes": kept_classes,
        "classes": schema.classes,
        "category_ids": schema.category_ids,
        "skeleton": schema.skeleton,
        "columns": columns,
        "best_threshold": checkpoint.header.threshold_for(request.nms),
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
    entries.map(|(key, value)| (key.clone(), value.to_string())).collect()
}
