//! Which rank trains on which device.

use super::Ranks;
use super::launch::MOST_RANKS;
use crate::Result;
use crate::config::Setting;
use crate::device::DeviceName;
use plumbline_accel::cuda;
use plumbline_findings::Finding;

/// The devices of a fit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Devices {
    /// For each rank, the GPU that has its number on the machine.
    OwnGpu,
    /// One for each rank on the machine, all of one kind.
    Named(Vec<DeviceName>),
}

impl Setting for Devices {
    fn parse(text: &str) -> std::result::Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("cuda") {
            return Ok(Self::OwnGpu);
        }
        let expected = || {
            format!("cpu, cuda, cuda:N, or up to {MOST_RANKS} of one kind: cuda:0,1,2 with no GPU twice, or cpu,cpu")
        };
        let mut names = Vec::new();
        for word in text.split(',') {
            let name = match (names.first(), word.trim().parse()) {
                (Some(DeviceName::Cuda(_)), Ok(index)) => DeviceName::Cuda(index),
                _ => DeviceName::parse(word).map_err(|_| expected())?,
            };
            let fits = |&other: &DeviceName| match (name, other) {
                (DeviceName::Cuda(index), DeviceName::Cuda(taken)) => index != taken,
                _ => name == other,
            };
            if !names.iter().all(fits) || names.len() == MOST_RANKS {
                return Err(expected());
            }
            names.push(name);
        }
        Ok(Self::Named(names))
    }

    fn to_toml(&self) -> toml::Value {
        match self {
            Self::OwnGpu => "cuda".into(),
            Self::Named(names) => names.iter().map(DeviceName::to_string).collect::<Vec<_>>().join(",").into(),
        }
    }
}

impl Devices {
    pub fn one(name: DeviceName) -> Self {
        Self::Named(vec![name])
    }

    pub fn count(&self) -> usize {
        if let Self::Named(names) = self { names.len() } else { 1 }
    }

    /// The same kind of device, for any number of ranks.
    pub fn kind(&self) -> Self {
        match self {
            Self::Named(names) if names[0] == DeviceName::Cpu => Self::one(DeviceName::Cpu),
            _ => Self::OwnGpu,
        }
    }

    /// This rank's device. `None` asks for GPUs if there are any.
    pub fn of_rank(asked: Option<&Self>, ranks: &Ranks) -> Result<DeviceName> {
        let (here, gpus) = (ranks.on_machine(), || cuda::gpus().map_or(0, |gpus| gpus.len()));
        match asked {
            Some(Self::Named(names)) if names.len() == 1 => Ok(names[0]),
            Some(Self::Named(names)) if names.len() == here.count && here.index < here.count => Ok(names[here.index]),
            Some(Self::Named(names)) => {
                let message =
                    format!("{} devices are named, and the ranks on this machine number {}", names.len(), here.count);
                let help = "only `plumb-train fit` starts a rank for each; under a launcher, use --device cuda or cpu";
                Err(Finding::error("launch", message, help).into())
            }
            None if gpus() == 0 => Ok(DeviceName::Cpu),
            // A scheduler may show each rank its own GPU alone.
            _ => Ok(DeviceName::Cuda(if gpus() == 1 { 0 } else { here.index })),
        }
    }
}
