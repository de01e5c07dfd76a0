//! Starting from a backbone's published weights: finding them, checking them, and recording where they came from.

mod catalogue;
mod hub;
mod tensors;

use crate::checkpoint::Checkpoint;
use crate::config::{Architecture, Config, InputNorm, RECOMMENDED, RunConfig, Scale};
use crate::graph::Network;
use crate::model::{self, Head};
use crate::optim::State;
use crate::runtime::store;
use crate::{Code, Error, Result, files};
use hub::{MAX_FILE_BYTES, OnProgress, Repository};
use plumbline_findings::Finding;
use plumbline_findings::files::read_text;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use strum::VariantArray;
use tch::Tensor;

const WEIGHTS: &str = "model.safetensors";
const DESCRIPTION: &str = "config.json";
const CARD: &str = "README.md";
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// A backbone's tensors, by their names in the network.
pub struct Pretrained(HashMap<String, Tensor>);

/// The part of timm's `config.json` that we need.
#[derive(Deserialize)]
struct Description {
    architecture: String,
    pretrained_cfg: Normalisation,
}

#[derive(Deserialize)]
struct Normalisation {
    mean: [f32; 3],
    std: [f32; 3],
}

impl Pretrained {
    /// Loads the weights that `model.backbone` names, if it names any, and fills in the settings that describe them.
    pub fn load(config: &mut Config, on_progress: OnProgress<'_>) -> Result<Option<Self>> {
        if config.model.backbone.is_empty() {
            return Ok(None);
        }
        let path = locate(config, on_progress)?;
        let architecture = config.model.architecture.or_choose(Architecture::Yolo26);
        let refuse = |cause: String, help: &str| {
            let message = format!("these are not the weights of a {architecture} backbone: {cause}");
            Error::from(Finding::error(Code::Backbone, message, help).in_file(&path))
        };
        let replace = "delete the file and fetch it again, or name other weights";
        let size = path.metadata().map_err(|cause| Error::io("read the weights", &path, cause))?.len();
        if size > MAX_FILE_BYTES || !path.is_file() {
            return Err(refuse("it is not a file of at most 1 GiB".to_owned(), replace));
        }
        let bytes = std::fs::read(&path).map_err(|cause| Error::io("read the weights", &path, cause))?;
        let network = model::build(&config.resolve().model, Head::boxes(1));
        let tensors = tensors::read(&bytes, &network).map_err(|cause| refuse(cause, replace))?;

        let (found, expected) = (hex::encode(Sha256::digest(&bytes)), &mut config.model.backbone_sha256);
        if !expected.is_empty() && *expected != found {
            return Err(refuse(format!("the file's SHA-256 is {found}, and not {expected}"), replace));
        }
        *expected = found;
        Ok(Some(Self(tensors)))
    }

    /// Replaces the backbone's initial weights and statistics.
    pub fn store(&self, network: &Network, state: &State) {
        for (layout, live, copies) in [
            (&network.parameters, &state.weights, vec![&state.average_weights]),
            (&network.statistics, &state.statistics, vec![&state.average_statistics, &state.kept_statistics]),
        ] {
            for slot in &layout.slots {
                if let Some(tensor) = self.0.get(&slot.name) {
                    store(&slot.view(live), tensor);
                }
            }
            copies.into_iter().for_each(|copy| store(copy, live));
        }
    }
}

/// Takes over the backbone of a checkpoint that a run starts from, and the record of its pretrained weights.
pub fn inherit_backbone(config: &mut Config, source: &Checkpoint) -> Result<()> {
    let (ours, theirs) = (&mut config.model, &source.config.model);
    let same_source = ours.backbone.is_empty() || ours.backbone == theirs.backbone;
    if !same_source || ours.architecture.or_choose(theirs.architecture) != theirs.architecture {
        let message = format!("these weights bring their own backbone, of the architecture {}", theirs.architecture);
        let help = "with --weights, leave out --pretrained, --model.backbone and --model.architecture";
        return Err(Finding::error(Code::Weights, message, help).in_file(&source.path).into());
    }
    ours.input_norm.or_choose(theirs.input_norm);
    ours.backbone.clone_from(&theirs.backbone);
    ours.backbone_sha256.clone_from(&theirs.backbone_sha256);
    ours.backbone_licence.clone_from(&theirs.backbone_licence);
    Ok(())
}

/// With fewer training images than this, a pretrained backbone usually gives a much better model.
const SMALL_DATA_SET: usize = 5000;

/// A note for a run from random weights on a small data set.
pub fn suggest_pretrained(config: &RunConfig, images: usize) -> Option<Finding> {
    let message = "this run starts from random weights, on a small data set";
    let help = "--pretrained downloads a backbone that was trained on ImageNet, and usually gives a much better model";
    (config.model.starts_from_scratch() && images < SMALL_DATA_SET)
        .then(|| Finding::note(Code::Pretrained, message, help))
}

/// Finds the file of weights, downloading it if need be, and makes the settings name it exactly.
fn locate(config: &mut Config, on_progress: OnProgress<'_>) -> Result<PathBuf> {
    let text = match config.model.backbone.as_str() {
        RECOMMENDED => catalogue::recommended(config.model.scale.or_choose(Scale::N)).name.to_owned(),
        text => text.to_owned(),
    };
    let named = Path::new(&text);
    if named.is_dir() {
        config.model.backbone = files::resolved(named).to_string_lossy().into_owned();
        describe(config, &named.join(DESCRIPTION), &named.join(CARD))?;
        return Ok(named.join(WEIGHTS));
    }
    let Some((name, revision)) = hub::parse_name(&text) else {
        let example = catalogue::nearest(&text).name;
        let help = format!("name a folder that holds {WEIGHTS} and {DESCRIPTION}, or a model such as {example}");
        let message = format!("`{text}` is neither a folder nor the name of a model on the hub");
        return Err(Finding::error(Code::Backbone, message, help).into());
    };
    let pinned = catalogue::pinned(name).filter(|pinned| revision.is_none_or(|revision| revision == pinned.commit));
    let repository = Repository::open(name, pinned.map(|pinned| pinned.commit).or(revision).unwrap_or("main"))
        .map_err(|error| error.with_note(similar_pinned(name)))?;
    config.model.backbone = format!("{name}@{}", repository.commit);
    if let Some(pinned) = pinned {
        config.model.architecture.or_choose(pinned.architecture);
        config.model.input_norm.or_choose(InputNorm::Imagenet);
        config.model.backbone_licence = catalogue::LICENCE.to_owned();
        if config.model.backbone_sha256.is_empty() {
            config.model.backbone_sha256 = pinned.sha256.to_owned();
        }
    } else {
        // A model need not have a card. Its licence is then recorded as not stated.
        let card = repository.get(CARD, &mut |_, _| {}).unwrap_or_default();
        describe(config, &repository.get(DESCRIPTION, &mut |_, _| {})?, &card)?;
    }
    repository.get(WEIGHTS, on_progress)
}

/// A note for a name that could not be found, if it looks like a slip for one of our pinned models.
fn similar_pinned(name: &str) -> Option<Finding> {
    let nearest = catalogue::nearest(name).name;
    (nearest != name && strsim::jaro_winkler(name, nearest) > 0.9)
        .then(|| Finding::note(Code::Backbone, format!("did you mean `{nearest}`?"), ""))
}

/// Takes the architecture and the input's normalisation from timm's description, and the licence from the model card.
fn describe(config: &mut Config, description: &Path, card: &Path) -> Result<()> {
    if config.model.backbone_licence.is_empty() {
        let card = read_text(card, MAX_TEXT_BYTES).map(|card| card.text).unwrap_or_default();
        let stated = card.lines().find_map(|line| line.strip_prefix("license:"));
        config.model.backbone_licence =
            stated.map_or("not stated", |licence| licence.trim().trim_matches(['"', '\''])).to_lowercase();
    }
    if config.model.architecture.0.is_some() && config.model.input_norm.0.is_some() {
        return Ok(());
    }
    let refuse =
        |message: String, help: &str| Error::from(Finding::error(Code::Backbone, message, help).in_file(description));
    let unreadable = |cause: String| {
        let help = "use the file that timm saved, or give --model.architecture and --model.input_norm";
        refuse(format!("cannot read the model's description: {cause}"), help)
    };
    let text = read_text(description, MAX_TEXT_BYTES).map_err(|cause| unreadable(cause.to_string()))?.text;
    let Description { architecture, pretrained_cfg } =
        serde_json::from_str(&text).map_err(|cause| unreadable(cause.to_string()))?;

    let known = Architecture::VARIANTS.iter().filter(|&&known| known != Architecture::Yolo26);
    let Some(&found) = known.clone().find(|known| known.to_string() == architecture) else {
        let help = format!("use weights of one of: {}", Vec::from_iter(known.map(ToString::to_string)).join(", "));
        return Err(refuse(format!("there is no backbone `{architecture}`"), &help));
    };
    let Normalisation { mean, std } = pretrained_cfg;
    let fits = |norm: &&InputNorm| norm.mean_and_deviation().unwrap_or([[0.0; 3], [1.0; 3]]) == [mean, std];
    let Some(&norm) = InputNorm::VARIANTS.iter().find(fits) else {
        let message = format!("these weights expect images normalised by the mean {mean:?} and the deviation {std:?}");
        return Err(refuse(message, "use weights that expect ImageNet's values, or 0.5 for both"));
    };
    config.model.architecture.or_choose(found);
    config.model.input_norm.or_choose(norm);
    Ok(())
}
