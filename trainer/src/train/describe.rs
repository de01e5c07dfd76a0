//! A run in words, for its first lines and its summary.

use super::run::Run;
use super::self_check::Proof;
use crate::config::Architecture;
use crate::data::Role;
use crate::model::Branch;
use crate::runtime::Hardware;
use crate::text::counted;
use std::collections::BTreeMap;
use std::path::Path;

pub fn describe(run: &Run<'_, '_>, hardware: &Hardware, proof: &Proof, out: &Path) -> String {
    let (config, data, network) = (run.config, run.data, &run.step.work.engine.network);
    let objects: usize = data.train.items.iter().map(|item| item.objects.len()).sum();
    let (train, validation, classes) = (
        counted(data.train.items.len(), "training image"),
        match data.role {
            Role::Training => "0 validation images, so the scores are of training images".to_owned(),
            _ => format!("{} from {}", counted(data.validation.items.len(), "validation image"), data.validation_name),
        },
        data.schema.classes.len(),
    );
    let task = config.model.task;
    let ranks = match run.ranks.shard().count {
        1 => String::new(),
        count => format!("; {count} ranks with up to {} each", counted(config.trainer.batch.div_ceil(count), "image")),
    };
    let backbone = match (config.model.backbone.split('@').next(), config.model.architecture) {
        (_, Architecture::Yolo26) => String::new(),
        (Some(""), architecture) => format!(" on {architecture}"),
        (source, _) => format!(" on {}", source.unwrap_or_default()),
    };
    let predicting = run.step.work.task().head().for_prediction(network, Branch::OneToOne);
    let (millions, gflops) = (network.parameters.count() as f64 / 1e6, predicting.gflops(config.data.size));
    [
        format!(
            "data     {train}, {}, classes: {classes}; {validation}; cap of {} detections",
            counted(objects, "object"),
            run.detector.selection.max_detections
        ),
        format!(
            "network  {task}, scale {}{backbone}, {} px: {millions:.2} M parameters, {gflops:.1} GFLOPs",
            config.model.scale, config.data.size
        ),
        format!("device   {hardware}, capture {}, kernels {}{ranks}", run.step.capture(), hardware.kernels),
        format!("proved   {}", proof.describe(hardware)),
        format!(
            "run      {}: {} of {}",
            out.display(),
            counted(config.trainer.epochs, "epoch"),
            counted(run.steps_per_epoch(), "step")
        ),
    ]
    .join("\n")
}

pub fn environment(run: &Run<'_, '_>, hardware: &Hardware) -> BTreeMap<&'static str, String> {
    BTreeMap::from([
        ("plumb_train", env!("CARGO_PKG_VERSION").to_owned()),
        ("libtorch", plumbline_accel::libtorch_version()),
        ("platform", format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS)),
        ("device", hardware.gpu.as_ref().map_or("cpu".to_owned(), |gpu| gpu.name.clone())),
        ("precision", hardware.precision.to_string()),
        ("capture", run.step.capture().to_string()),
        ("kernels", hardware.kernels.to_string()),
        ("threads", tch::get_num_threads().to_string()),
    ])
}
