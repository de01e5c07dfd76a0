//! What all ranks of a run must have in common, at each point where they can first know it.

use super::run::Run;
use crate::config::{Capture, Config};
use crate::runtime::{Facts, Hardware};
use crate::train::Start;

fn facts<const N: usize>(named: [(&str, String); N]) -> Facts {
    named.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub fn on_arrival(config: &Config, start: Start) -> Facts {
    let mut facts = facts([
        ("the version of plumb-train", env!("CARGO_PKG_VERSION").to_owned()),
        ("the version of libtorch", plumbline_accel::libtorch_version()),
        ("the run", if start == Start::Resuming { "resumed" } else { "new" }.to_owned()),
    ]);
    facts.extend(config.experiment());
    facts
}

/// Each rank computes the update by itself, so all must round in the same way.
pub fn on_hardware(hardware: &Hardware, capture: Capture) -> Facts {
    facts([
        ("the device", hardware.gpu.as_ref().map_or("cpu".to_owned(), |gpu| gpu.name.clone())),
        ("`trainer.precision`", hardware.precision.to_string()),
        ("`model.kernels`", hardware.kernels.to_string()),
        ("`model.capture`", capture.to_string()),
        ("`trainer.threads`", if hardware.gpu.is_some() { 0 } else { tch::get_num_threads() }.to_string()),
    ])
}

pub fn on_data(run: &Run<'_, '_>) -> Facts {
    let data = run.data;
    let objects: usize = data.train.items.iter().map(|item| item.objects.len()).sum();
    facts([
        ("the number of training images", data.train.items.len().to_string()),
        ("the number of training objects", objects.to_string()),
        ("the number of validation images", data.validation.items.len().to_string()),
        ("the number of classes", data.schema.classes.len().to_string()),
        ("the digest of the data's file names, images and labels", format!("{:.12}", data.sha256)),
    ])
}

pub fn on_state(run: &Run<'_, '_>) -> Facts {
    facts([
        ("the number of steps done", run.steps_done().to_string()),
        ("the digest of the weights", format!("{:.12}", run.state_sha256())),
    ])
}
