//! Checkpoints: named fp32 tensors in a safetensors file, with one JSON header. `docs/trainer/runs.md` has the format.

mod header;
mod progress;

pub use header::{Header, TrainedOn};
pub use progress::{Automatic, Epoch, Extension, PartialEpoch, Progress, Steps};

use crate::config::{Config, RunConfig};
use crate::graph::{Layout, Network};
use crate::optim::State;
use crate::runtime::{store, values};
use crate::{Code, Error, Result, files};
use plumbline_findings::Finding;
use plumbline_vision::dataset;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use tch::{Device, Kind, Tensor};

/// The file in a run's folder that holds the latest state.
pub const LAST: &str = "last.safetensors";
/// The file in a run's folder that holds the weights to use.
pub const BEST: &str = "best.safetensors";

const FORMAT: u32 = 2;
const FORMAT_KEY: &str = "plumbline_format";
const HEADER_KEY: &str = "plumbline";
const HEADER_DIGEST_KEY: &str = "plumbline_sha256";

/// The prefix of the averaged weights and statistics, which are what predicts.
pub const AVERAGE: &str = "average";
const LIVE: &str = "live";
const MOMENTUM: &str = "momentum";
const MEAN_SQUARE: &str = "mean_square";

/// Tensors on the host, by name. Kernels are (out, in, height, width), whatever their layout in training.
#[derive(Clone, Default)]
pub struct Tensors(BTreeMap<String, (Vec<usize>, Vec<u8>)>);

fn parts<'a>(network: &'a Network, state: &'a State) -> impl Iterator<Item = (&'static str, &'a Layout, &'a Tensor)> {
    let all = [
        (LIVE, &network.parameters, &state.weights),
        (LIVE, &network.statistics, &state.statistics),
        (MOMENTUM, &network.parameters, &state.momentum),
        (AVERAGE, &network.parameters, &state.average_weights),
        (AVERAGE, &network.statistics, &state.average_statistics),
        (MEAN_SQUARE, &network.parameters, &state.mean_square),
    ];
    all.into_iter().filter(|(.., buffer)| buffer.numel() > 0)
}

/// The weights, statistics, momentum and averages as flat buffers on the host. Training waits only for this copy.
pub struct Snapshot(Vec<(&'static str, Layout, Vec<f32>)>);

impl Snapshot {
    /// Waits for the device.
    pub fn of(network: &Network, state: &State) -> Self {
        let copy = |(prefix, layout, buffer): (_, &Layout, &Tensor)| (prefix, layout.clone(), values(buffer));
        Self(parts(network, state).map(copy).collect())
    }

    /// Calls no libtorch operator, so on another thread it starts no second thread pool.
    pub fn tensors(&self) -> Tensors {
        let mut tensors = BTreeMap::new();
        for (prefix, layout, buffer) in &self.0 {
            for slot in &layout.slots {
                let shape = slot.shape.iter().map(|&side| side as usize).collect();
                let bytes = bytemuck::cast_slice(&slot.values(buffer)).to_vec();
                tensors.insert(format!("{prefix}.{}", slot.name), (shape, bytes));
            }
        }
        Tensors(tensors)
    }
}

impl Tensors {
    pub fn insert(&mut self, name: &str, tensor: &Tensor) {
        let shape = tensor.size().iter().map(|&side| side as usize).collect();
        self.0.insert(name.to_owned(), (shape, bytemuck::cast_slice(&values::<f32>(tensor)).to_vec()));
    }

    fn average_only(&self) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(name, _)| name.starts_with(AVERAGE))
                .map(|(name, data)| (name.clone(), data.clone()))
                .collect(),
        )
    }

    /// Over each tensor's name and bytes, in the order of the names.
    pub fn sha256(&self) -> String {
        let mut digest = Sha256::new();
        for (name, (_, bytes)) in &self.0 {
            digest.update(name);
            digest.update(bytes);
        }
        hex::encode(digest.finalize())
    }

    /// Writes a full checkpoint, from which a run can resume.
    pub fn write(&self, path: &Path, header: &Header, progress: Progress) -> Result<()> {
        let mut header = header.clone();
        (header.tensors_sha256, header.progress) = (self.sha256(), Some(progress));
        self.write_under(path, &header)
    }

    /// Writes only the averaged weights, which is enough to predict.
    pub fn write_average(&self, path: &Path, header: &Header) -> Result<()> {
        let (average, mut header) = (self.average_only(), header.clone());
        (header.tensors_sha256, header.manifest) = (average.sha256(), None);
        average.write_under(path, &header)
    }

    fn write_under(&self, path: &Path, header: &Header) -> Result<()> {
        let header = serde_json::to_string(header).map_err(|cause| Error::io("encode the checkpoint", path, cause))?;
        let metadata = [
            (FORMAT_KEY, FORMAT.to_string()),
            (HEADER_DIGEST_KEY, hex::encode(Sha256::digest(&header))),
            (HEADER_KEY, header),
        ];
        let metadata = HashMap::from(metadata.map(|(key, value)| (key.to_owned(), value)));
        self.write_with(path, Some(metadata))
    }

    pub fn write_with(&self, path: &Path, metadata: Option<HashMap<String, String>>) -> Result<()> {
        let views = self.0.iter().map(|(name, (shape, bytes))| {
            (name, TensorView::new(Dtype::F32, shape.clone(), bytes).expect("the bytes were sized by the shape"))
        });
        let bytes =
            safetensors::serialize(views, metadata).map_err(|cause| Error::io("encode the tensors", path, cause))?;
        files::write_atomically(path, &bytes)
    }
}

/// A checkpoint whose checksums have been verified.
pub struct Checkpoint {
    pub path: PathBuf,
    pub header: Header,
    pub config: RunConfig,
    tensors: Tensors,
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    let help = "use another copy, or the run's other checkpoint";
    Finding::error(Code::Checkpoint, format!("the checkpoint is damaged or not one of ours: {cause}"), help)
        .in_file(path)
        .into()
}

impl Checkpoint {
    pub fn read(path: &Path) -> Result<Self> {
        // A run's folder stands for its best checkpoint, or for its last if that is all that it has.
        let in_folder = [BEST, LAST].map(|name| path.join(name)).into_iter().find(|file| file.exists());
        let path = in_folder.as_deref().unwrap_or(path);
        // A full checkpoint at scale x is 0.7 GB.
        const LARGEST_FILE: u64 = 4 << 30;
        let unreadable = |cause: &dyn Display| {
            let help = "name a run's folder, or its last.safetensors or best.safetensors";
            Error::from(
                Finding::error(Code::Checkpoint, format!("cannot read the checkpoint: {cause}"), help).in_file(path),
            )
        };
        let file = path.metadata().map_err(|cause| unreadable(&cause))?;
        if file.is_dir() {
            return Err(unreadable(&"this folder holds no run"));
        }
        if path.extension().is_some_and(|found| found == "onnx" || found == "pt") {
            return Err(unreadable(&"it is an exported model, or another trainer's"));
        }
        if !file.is_file() || file.len() > LARGEST_FILE {
            return Err(unreadable(&"it is not a file of at most 4 GiB"));
        }
        let bytes = std::fs::read(path).map_err(|cause| unreadable(&cause))?;
        let header = read_header(path, &bytes)?;
        let stored = SafeTensors::deserialize(&bytes).map_err(|cause| damaged(path, cause))?;
        let fp32 = stored.iter().filter(|(_, view)| view.dtype() == Dtype::F32);
        let tensors = Tensors(
            fp32.map(|(name, view)| (name.to_owned(), (view.shape().to_vec(), view.data().to_vec()))).collect(),
        );
        if tensors.sha256() != header.tensors_sha256 {
            return Err(damaged(path, "its tensors do not match their checksum"));
        }
        let config = Config::from_toml(&header.config, path)?.resolve();
        if config.model.task.kind() == dataset::Kind::Keypoints && header.schema.skeleton.is_none() {
            return Err(damaged(path, "it has keypoints but no skeleton"));
        }
        Ok(Self { path: path.to_owned(), config, header, tensors })
    }

    /// On the host.
    pub fn tensor(&self, prefix: &str, name: &str) -> Option<Tensor> {
        let (shape, bytes) = self.tensors.0.get(&format!("{prefix}.{name}"))?;
        Some(Tensor::from_data_size(bytes, &shape.iter().map(|&side| side as i64).collect::<Vec<_>>(), Kind::Float))
    }

    /// The tensors under `prefix` as a flat buffer on the host.
    pub fn buffer(&self, prefix: &str, layout: &Layout) -> Result<Tensor> {
        let buffer = Tensor::zeros([layout.len as i64], (Kind::Float, Device::Cpu));
        for slot in &layout.slots {
            let Some(tensor) = self.tensor(prefix, &slot.name).filter(|tensor| tensor.size() == slot.shape) else {
                let cause = format!("it has no tensor {prefix}.{} of shape {:?}", slot.name, slot.shape);
                return Err(damaged(&self.path, cause));
            };
            slot.view(&buffer).copy_(&tensor);
        }
        Ok(buffer)
    }

    /// The inverse of [`Snapshot::of`].
    pub fn restore(&self, network: &Network, state: &State) -> Result<()> {
        for (prefix, layout, buffer) in parts(network, state) {
            store(buffer, &self.buffer(prefix, layout)?);
        }
        store(&state.kept_statistics, &state.statistics);
        Ok(())
    }
}

fn read_header(path: &Path, bytes: &[u8]) -> Result<Header> {
    let (_, index) = SafeTensors::read_metadata(bytes).map_err(|cause| damaged(path, cause))?;
    let entry = |key| {
        index
            .metadata()
            .as_ref()
            .and_then(|all| all.get(key))
            .ok_or_else(|| damaged(path, format!("it has no `{key}` entry")))
    };
    let format = entry(FORMAT_KEY)?;
    if !format.parse().is_ok_and(|format| (1..=FORMAT).contains(&format)) {
        let message = format!("the checkpoint has format {format}, and this release reads formats 1 to {FORMAT}");
        return Err(Finding::error(Code::Checkpoint, message, "use the release that wrote it, or a later one")
            .in_file(path)
            .into());
    }
    let header = entry(HEADER_KEY)?;
    if hex::encode(Sha256::digest(header)) != *entry(HEADER_DIGEST_KEY)? {
        return Err(damaged(path, "its header does not match its checksum"));
    }
    serde_json::from_str(header).map_err(|cause| damaged(path, cause))
}
