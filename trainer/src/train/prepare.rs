//! Everything that can be checked before the first step. Nothing here writes.

use super::pretrained::{inherit_backbone, suggest_pretrained};
use super::self_check::{self, Proof};
use crate::checkpoint::{Automatic, Checkpoint, Header, TrainedOn};
use crate::config::{Config, Devices, RunConfig, TaskName};
use crate::data::{
    self, Budget, Datasets, DeviceCache, Format1Splits, LabelSchema, Manifest, Preprocessing, Role, Sources, Splits,
    TrainingSet,
};
use crate::files::{refuse_writing_into, resolved};
use crate::graph::Network;
use crate::infer::{Batching, refuse_nothing_to_score};
use crate::runtime::self_check::Cached;
use crate::runtime::{Hardware, Ranks, host_memory};
use crate::tasks::task_of;
use crate::{Code, Error, Result, model};
use plumbline_findings::Finding;
use plumbline_vision::dataset::{Dataset, Kind};
use plumbline_vision::fingerprint::Fingerprint;
use plumbline_vision::merge;
use std::path::Path;

/// A fit's data, read and decoded.
pub struct Data {
    pub schema: LabelSchema,
    pub train: Sources,
    /// With the render kernel.
    pub resident: Option<DeviceCache>,
    pub validation: Sources,
    pub validation_name: String,
    pub role: Role,
    pub sha256: String,
    pub manifest: Option<Manifest>,
    /// What every checkpoint of the run says about it.
    pub header: Header,
}

/// Where a run's weights come from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Random,
    /// `model.weights`.
    Weights(&'a Checkpoint),
    /// The run's own last checkpoint.
    Resumed(&'a Checkpoint),
}

impl<'a> Origin<'a> {
    fn header(self) -> Option<&'a Header> {
        match self {
            Self::Random => None,
            Self::Weights(checkpoint) | Self::Resumed(checkpoint) => Some(&checkpoint.header),
        }
    }

    /// The images that the weights were trained on before this run began.
    fn inherited_images(self, datasets: &Datasets, findings: &mut Vec<Finding>) -> Result<Vec<Fingerprint>> {
        Ok(match self {
            Self::Random => Vec::new(),
            Self::Resumed(last) => last.header.training_set.as_ref().map(TrainingSet::inherited).unwrap_or_default(),
            Self::Weights(checkpoint) => match checkpoint.trained_on(datasets)? {
                TrainedOn::These(images) => images,
                TrainedOn::ChangedData | TrainedOn::Unknown => {
                    let message = "these weights are of format 1, which does not record its training images";
                    let help = "if they were trained on some of this run's validation images, the scores are too high";
                    findings.push(Finding::warning(Code::TrainedOn, message, help).in_file(&checkpoint.path));
                    Vec::new()
                }
            },
        })
    }
}

/// Checks and opens the device, and replaces the `auto`s that depend on the machine.
pub fn machine(
    config: &mut Config,
    ranks: &Ranks,
    automatic: Automatic,
    own_objective: bool,
) -> Result<(Hardware, Proof)> {
    let (batch, count) = (config.trainer.batch, ranks.shard().count);
    if batch < count {
        let message = format!("a batch of {batch} cannot be shared among {count} ranks");
        return Err(
            Finding::error(Code::SettingValue, message, "--batch counts the images of all ranks: raise it").into()
        );
    }
    let name = Hardware::device_of_rank(config.trainer.device.0.as_ref(), ranks)?;
    let hardware = Hardware::find(Some(name), config.trainer.precision.0)?;
    let hardware = Hardware { ranks: ranks.clone(), ..hardware };
    // A list stays, so that resuming starts the same ranks.
    if config.device_count() == 1 {
        config.trainer.device.0 = Some(Devices::one(name));
    }
    config.trainer.precision.0 = Some(hardware.precision);
    config.data.workers.or_choose(hardware.default_workers());
    config.data.cache_mib.or_choose(host_memory().map_or(1024, |bytes| (bytes >> 22) as usize));
    let most_threads = if ranks.on_machine().count > 1 { hardware.cores() } else { usize::MAX };
    let threads = config.trainer.threads.or_choose(most_threads.min(tch::get_num_threads() as usize));
    tch::set_num_threads(threads as i32);
    let proof = self_check::choose(config, &hardware, automatic, own_objective, Cached::Use)?;
    hardware.enter()?;
    plumbline_accel::set_deterministic(config.trainer.deterministic)?;
    Ok((hardware.with_kernels(proof.kernels), proof))
}

/// Reads the checkpoint that a run starts from, if there is one, and takes its input size and the shape of its network.
pub fn weights(config: &mut Config) -> Result<Option<Checkpoint>> {
    if config.model.weights.as_os_str().is_empty() {
        return Ok(None);
    }
    let source = Checkpoint::read(&config.model.weights)?;
    config.model.weights = resolved(&source.path);
    config.data.size.or_choose(source.config.data.size);
    let theirs = source.config.model.scale;
    let ours = config.model.scale.or_choose(theirs);
    if ours != theirs {
        let message = format!("these weights are of scale {theirs}, and do not fit scale {ours}");
        return Err(Finding::error(Code::Weights, message, "leave --scale out").in_file(source.path).into());
    }
    inherit_backbone(config, &source)?;
    config.model.shared_stems.or_choose(source.config.model.shared_stems);
    config.model.peak_scores.or_choose(source.config.model.peak_scores);
    config.model.continuous_angle.or_choose(source.config.model.continuous_angle);
    config.model.visibility.or_choose(source.config.model.visibility);
    Ok(Some(source))
}

/// Reads the data, and resolves the settings that are still `auto`.
pub fn data(
    mut config: Config,
    hardware: &Hardware,
    out: &Path,
    origin: Origin<'_>,
    say: &mut dyn FnMut(&Finding),
) -> Result<(RunConfig, Data)> {
    let paths = Vec::from_iter([&config.data.path].into_iter().chain(&config.data.more_paths).cloned());
    let (mut datasets, mut findings) = Datasets::read(&paths, config.model.task.0.map(TaskName::kind))?;
    datasets.iter().try_for_each(|(path, dataset)| refuse_writing_into(dataset, path, out))?;
    config.set_data(resolved(&datasets.paths[0]));
    datasets.paths[1..].iter().for_each(|path| config.add_data(resolved(path)));
    let inherited = origin.inherited_images(&datasets, &mut findings)?;
    // The outputs for keypoints can be kept only in the checkpoint's order. Other keypoints stay as they are.
    if let Some(skeleton) = origin.header().and_then(|header| header.schema.skeleton.as_ref()) {
        datasets.sets.iter_mut().for_each(|dataset| drop(merge::align_keypoints(dataset, &skeleton.names)));
    }
    // A run that has started must be able to finish.
    for (path, dataset) in datasets.iter().filter(|_| !matches!(origin, Origin::Resumed(_))) {
        findings.extend(crate::Error::check(plumbline_vision::dataset::check_flags(dataset, path))?);
    }
    fit_to_labels(&mut config, &datasets.sets[0])?;
    let config = config.resolve();
    let schema = LabelSchema::of(&datasets.sets[0]);
    let network = model::build(&config.model, task_of(&config, &schema).head());
    check_freeze(&config, &network, &mut findings)?;
    findings.drain(..).for_each(|finding| say(&finding));

    let (splits, sha256) = match origin {
        Origin::Resumed(last) if last.header.manifest.is_none() => {
            let old = Format1Splits::of(&datasets.sets[0], &config.data);
            (old.resume(&datasets.paths[0], &mut findings)?, old.sha256)
        }
        _ => {
            let splits = Splits::choose(&datasets, &config.data, &inherited, &mut findings)?;
            let sha256 = splits.manifest.as_ref().map(|manifest| manifest.sha256(&schema)).unwrap_or_default();
            (splits, sha256)
        }
    };
    if splits.train.iter().all(|image| image.item.objects.is_empty()) {
        let help = "training needs a `train` split with labels; if --data.train_limit is set, raise it";
        return Err(Finding::error(Code::NoTrainingData, "there is no training image with an object", help)
            .in_file(&config.data.path)
            .into());
    }
    let preprocessing = match origin {
        Origin::Resumed(last) => last.header.preprocessing,
        _ => {
            let initial = origin.header().map(|header| header.preprocessing.depth);
            Preprocessing { depth: data::choose_depth(&splits.train, initial, &mut findings)?, ..Default::default() }
        }
    };
    let has_new_layers = match origin {
        Origin::Weights(source) => {
            merge::match_classes(&schema.classes, &source.header.schema.classes).iter().all(Option::is_none)
        }
        // With a pretrained backbone, the neck and the head still start from random weights.
        _ => config.model.weights.as_os_str().is_empty(),
    };
    findings.extend(too_short(&config, splits.train.len()).filter(|_| has_new_layers));
    if matches!(origin, Origin::Random) {
        findings.extend(suggest_pretrained(&config, splits.train.len()));
    }
    if config.trainer.patience.0.is_some() && splits.role != Role::Validation {
        let message = "`trainer.patience` needs validation images, and there are none, so all epochs will run";
        findings.push(Finding::warning(Code::Patience, message, "add a `val` split"));
    }
    findings.iter().for_each(say);
    if hardware.gpu.is_none() {
        check_host_memory(&config, hardware, &network, splits.train.len())?;
    }

    let training_set = TrainingSet::of(&splits, &inherited)?;
    let Splits { train, validation, validation_name, role, manifest } = splits;
    let header = Header::new(&config, schema.clone(), preprocessing, training_set, manifest.as_ref());
    let [train, validation] = [train, validation]
        .map(|images| Sources::uncached(images.into_iter().map(|image| image.item).collect(), preprocessing));
    if !matches!(origin, Origin::Resumed(_)) {
        refuse_nothing_to_score(&validation.items, &validation_name)?;
    }
    let (train, resident, validation) = cache(&config, hardware, train.for_training(&config.data), validation)?;
    Ok((config, Data { schema, train, resident, validation, validation_name, role, sha256, manifest, header }))
}

/// Decodes as many images as the budgets hold, the training images first.
fn cache(
    config: &RunConfig,
    hardware: &Hardware,
    train: Sources,
    validation: Sources,
) -> Result<(Sources, Option<DeviceCache>, Sources)> {
    let mut host = Budget((config.data.cache_mib << 20) / hardware.ranks.on_machine().count);
    let resident = hardware.kernels.render.map(|_| match &hardware.gpu {
        Some(gpu) => {
            let bytes = config.data.device_cache_mib.0.map_or(gpu.memory_bytes as usize / 10, |mib| mib << 20);
            DeviceCache::new(&train, &mut Budget(bytes), hardware.device)
        }
        // The CPU's memory is the host's.
        None => DeviceCache::new(&train, &mut host, hardware.device),
    });
    let train = train.cached(resident.as_ref(), &mut host)?;
    let shard = hardware.ranks.shard();
    let batch = Batching::of_rank(config, shard).batch;
    let validation = validation.cached_for_scoring(|index| shard.takes(index, batch), config.data.size, &mut host)?;
    Ok((train, resident, validation))
}

/// Under this many updates, random weights learn next to nothing.
const FEWEST_UPDATES: usize = 100;

fn too_short(config: &RunConfig, images: usize) -> Option<Finding> {
    let trainer = &config.trainer;
    let updates = images.div_ceil(trainer.batch).div_ceil(trainer.accumulate) * trainer.epochs;
    let message =
        format!("this run has only {updates} updates, too few for its new layers, so its best epoch may be chance");
    let help =
        "for a model that is of use, raise --epochs, lower --batch, or start from --weights that know these classes";
    (1..FEWEST_UPDATES).contains(&updates).then(|| Finding::note(Code::ShortRun, message, help))
}

/// Settles the settings that depend on what the labels are, and refuses those that they rule out.
fn fit_to_labels(config: &mut Config, dataset: &Dataset) -> Result<()> {
    let task = config.model.task.or_choose(TaskName::of(dataset.kind));
    config.loss.class_weights.check(&dataset.classes)?;

    if dataset.kind != Kind::Masks && config.data.copy_paste.or_choose(0.0) > 0.0 {
        return Err(Finding::error(
            Code::SettingValue,
            "`data.copy_paste` needs masks",
            "leave it out, or use --task segment",
        )
        .into());
    }
    Ok((task.spec().fit_settings)(config, dataset)?)
}

fn check_freeze(config: &RunConfig, network: &Network, findings: &mut Vec<Finding>) -> Result<()> {
    let Some(last) = &config.model.freeze.0 else { return Ok(()) };
    if model::frozen_through(network.clone(), last).is_none() {
        let help = format!("use backbone, neck or one of: {}", model::freezable_layers(network).join(", "));
        return Err(Finding::error(Code::SettingValue, format!("`model.freeze` cannot be `{last}`"), help).into());
    }
    if config.model.starts_from_scratch() {
        findings.push(Finding::warning(
            Code::Weights,
            "the frozen layers hold random weights",
            "start from a checkpoint with --weights",
        ));
    }
    Ok(())
}

/// Linux grants too much memory and later kills the process with no message, so on the CPU we estimate the need first.
fn check_host_memory(config: &RunConfig, hardware: &Hardware, network: &Network, images: usize) -> Result<()> {
    let per_image = (network.kept_activations(config.data.size) * hardware.precision.kind().elt_size_in_bytes()) as u64;
    // The whole batch against the memory of all machines, as if they were like this one.
    let (ranks, here) = (hardware.ranks.shard().count as u64, hardware.ranks.on_machine().count as u64);
    let memory = host_memory().map_or(u64::MAX, |bytes| bytes * ranks / here);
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
    fn a_run_of_under_a_hundred_updates_is_short() {
        let is_short = |images, more| too_short(&config(&[("epochs", "25"), ("batch", "16"), more]), images).is_some();
        assert!(is_short(48, ("seed", "0")) && !is_short(49, ("seed", "0")));
        assert!(is_short(49, ("trainer.accumulate", "2")));
    }
}
