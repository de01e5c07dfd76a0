//! Everything that can be checked before the first step. Nothing here writes.

use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::data::{self, Budget, Resident, Sources, Splits};
use crate::device::{self, Hardware};
use crate::files::{refuse_writing_into, resolved};
use crate::model::Network;
use crate::ranks::{Devices, Ranks};
use crate::task::{Subject, TaskName, task_of};
use crate::{Error, Result};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Kind};
use std::path::Path;

/// A fit's data, read and decoded.
pub struct Data {
    pub subject: Subject,
    pub train: Sources,
    /// With the render kernel.
    pub resident: Option<Resident>,
    pub validation: Sources,
    pub validation_name: String,
    pub sha256: String,
}

/// Opens the device, and replaces the `auto`s that depend on the machine.
pub fn machine(config: &mut Config, ranks: &Ranks) -> Result<Hardware> {
    let (batch, count) = (config.trainer.batch, ranks.part().count);
    if batch < count {
        let message = format!("a batch of {batch} cannot be shared among {count} ranks");
        return Err(Finding::error("setting-value", message, "--batch counts the images of all ranks: raise it").into());
    }
    let name = Devices::of_rank(config.trainer.device.as_ref(), ranks)?;
    let hardware = Hardware::open(Some(name), config.trainer.precision)?.with_kernels(config.model.kernels);
    let hardware = Hardware { ranks: ranks.clone(), ..hardware };
    // A list stays, so that resuming starts the same ranks.
    if config.trainer.device.as_ref().is_none_or(|devices| devices.count() == 1) {
        config.trainer.device = Some(Devices::one(name));
    }
    config.trainer.precision = Some(hardware.precision);
    config.data.workers.get_or_insert(hardware.default_workers());
    config.data.cache_mib.get_or_insert(device::host_memory().map_or(1024, |bytes| (bytes >> 22) as usize));
    let most_threads = if ranks.on_machine().count > 1 { hardware.cores() } else { usize::MAX };
    let threads = *config.trainer.threads.get_or_insert(most_threads.min(tch::get_num_threads() as usize));
    tch::set_num_threads(threads as i32);
    plumbline_accel::set_deterministic(config.trainer.deterministic)?;
    Ok(hardware)
}

/// Reads the checkpoint that a run starts from, if there is one, and takes its scale.
pub fn weights(config: &mut Config) -> Result<Option<Checkpoint>> {
    if config.model.weights.as_os_str().is_empty() {
        return Ok(None);
    }
    let source = Checkpoint::read(&config.model.weights)?;
    config.model.weights = resolved(&config.model.weights);
    let theirs = source.config.model.scale();
    let ours = *config.model.scale.get_or_insert(theirs);
    if ours != theirs {
        let message = format!("these weights are of scale {theirs}, and do not fit scale {ours}");
        return Err(Finding::error("weights", message, "leave --scale out").in_file(source.path).into());
    }
    Ok(Some(source))
}

/// Reads the data, and replaces the `auto`s that depend on it.
pub fn data(config: &mut Config, hardware: &Hardware, out: &Path, say: &mut dyn FnMut(&Finding)) -> Result<Data> {
    let (dataset, mut findings) = data::read_dataset(&config.data.path, config.model.task)?;
    config.data.path = resolved(&config.data.path);
    refuse_writing_into(&dataset, &config.data.path, out)?;
    fit_to_labels(config, &dataset)?;
    let subject = Subject::of(&dataset);
    let network = Network::new(&config.model, task_of(config, &subject).heads());
    check_freeze(config, &network, &mut findings)?;

    let Splits { train, validation, validation_name } = Splits::choose(&dataset, &config.data, &mut findings);
    findings.extend(too_short(config, train.len()));
    findings.iter().for_each(say);
    if train.iter().all(|item| item.objects.is_empty()) {
        let help = "training needs a `train` split with labels; if --data.train_limit is set, raise it";
        return Err(Finding::error("no-training-data", "there is no training image with an object", help)
            .in_file(&config.data.path)
            .into());
    }
    if hardware.gpu.is_none() {
        check_host_memory(config, hardware, &network, train.len())?;
    }
    let sha256 = data::fingerprint(&subject, train.iter().chain(&validation));
    let mut host = Budget((config.data.cache_mib.unwrap_or(0) << 20) / hardware.ranks.on_machine().count);
    let resident = hardware.kernels.render.map(|_| match &hardware.gpu {
        Some(gpu) => {
            let bytes = config.data.device_cache_mib.map_or(gpu.memory_bytes as usize / 10, |mib| mib << 20);
            Resident::new(&train, &mut Budget(bytes), hardware.device)
        }
        // The CPU's memory is the host's.
        None => Resident::new(&train, &mut host, hardware.device),
    });
    let train = Sources::decoded(train, resident.as_ref(), &mut host)?;
    let part = hardware.ranks.part();
    let batch = config.pace(part).batch;
    let validation = Sources::decoded_where(|index| part.takes(index, batch), validation, None, &mut host)?;
    Ok(Data { subject, train, resident, validation, validation_name, sha256 })
}

/// Under this many updates, random weights learn next to nothing, and the norms' statistics lag behind them.
const FEWEST_UPDATES: usize = 100;

fn too_short(config: &Config, images: usize) -> Option<Finding> {
    let trainer = &config.trainer;
    let updates = images.div_ceil(trainer.batch).div_ceil(trainer.accumulate) * trainer.epochs;
    let message =
        format!("this run has too few updates to learn from scratch ({updates}), so its best epoch may be chance");
    let help = "for a model that is of use, raise --epochs, lower --batch, or start from --weights";
    let is_short = config.model.weights.as_os_str().is_empty() && (1..FEWEST_UPDATES).contains(&updates);
    is_short.then(|| Finding::note("short-run", message, help))
}

/// Settles the settings that depend on what the labels are, and refuses those that they rule out.
fn fit_to_labels(config: &mut Config, dataset: &Dataset) -> Result<()> {
    let task = *config.model.task.get_or_insert(TaskName::of(dataset.kind));
    config.loss.class_weights.check(&dataset.classes)?;

    let refuse = |message: &str, help: &str| Err(Finding::error("setting-value", message, help).into());
    if dataset.kind != Kind::Masks && *config.data.copy_paste.get_or_insert(0.0) > 0.0 {
        return refuse("`data.copy_paste` needs masks", "leave it out, or use --task segment");
    }
    if task == TaskName::Pose && dataset.skeleton.as_ref().is_some_and(|skeleton| skeleton.mirror.is_none()) {
        let help = "give `flip_idx` in the YAML file, or put left and right in the points' names";
        if config.data.flip.get_or_insert(0.0).max(config.data.flip_vertical) > 0.0 {
            return refuse("a flip would confuse left and right: the keypoints have no flip pairs", help);
        }
    }
    config.pin_recipe();
    Ok(())
}

fn check_freeze(config: &Config, network: &Network, findings: &mut Vec<Finding>) -> Result<()> {
    let Some(last) = &config.model.freeze else { return Ok(()) };
    if network.clone().frozen_through(last).is_none() {
        let help = format!("use backbone, neck or one of: {}", network.layers().join(", "));
        return Err(Finding::error("setting-value", format!("`model.freeze` cannot be `{last}`"), help).into());
    }
    if config.model.weights.as_os_str().is_empty() {
        findings.push(Finding::warning(
            "weights",
            "the frozen layers hold random weights",
            "start from a checkpoint with --weights",
        ));
    }
    Ok(())
}

/// Linux grants the memory and then kills the process without a word, so on the CPU we must look ahead.
fn check_host_memory(config: &Config, hardware: &Hardware, network: &Network, images: usize) -> Result<()> {
    let per_image = (network.kept_activations(config.side()) * hardware.precision.kind().elt_size_in_bytes()) as u64;
    // The whole batch against the memory of all machines, as if they were like this one.
    let (ranks, here) = (hardware.ranks.part().count as u64, hardware.ranks.on_machine().count as u64);
    let memory = device::host_memory().map_or(u64::MAX, |bytes| bytes * ranks / here);
    let batch = config.trainer.batch.min(images) as u64;
    if batch * per_image <= memory {
        return Ok(());
    }
    let gib = |bytes: u64| bytes as f64 / f64::from(1 << 30);
    let message = format!(
        "a step of {batch} images needs over {:.1} GiB, and there are {:.1}",
        gib(batch * per_image),
        gib(memory)
    );
    // Half of the memory is left for the backward pass's temporaries and the image cache.
    Err(Error::out_of_memory(message, (memory / 2 / per_image) as usize))
}

#[cfg(test)]
mod tests {
    use super::too_short;
    use crate::testing::config;

    #[test]
    fn a_run_from_scratch_of_under_a_hundred_updates_is_short() {
        let is_short = |images, more| too_short(&config(&[("epochs", "25"), ("batch", "16"), more]), images).is_some();
        assert!(is_short(48, ("seed", "0")) && !is_short(49, ("seed", "0")));
        assert!(is_short(49, ("trainer.accumulate", "2")) && !is_short(48, ("model.weights", "a.safetensors")));
    }
}
