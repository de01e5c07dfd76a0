//! Devices as the user names them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

pub const MAX_RANKS: usize = 1024;

/// One device: `cpu`, or `cuda:N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceName {
    /// The processor.
    Cpu,
    /// The GPU of this index.
    Cuda(usize),
}

impl FromStr for DeviceName {
    /// What was expected.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = match text.trim().to_lowercase().as_str() {
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            other => other.strip_prefix("cuda:").and_then(|index| index.parse().ok()).map(Self::Cuda),
        };
        name.ok_or_else(|| "cpu, cuda, cuda:N".to_owned())
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
        }
    }
}

/// The devices of a fit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Devices {
    /// Each rank uses the GPU whose index is the rank's own index on its machine.
    OwnGpu,
    /// One for each rank on the machine, all of one kind.
    Named(Vec<DeviceName>),
}

impl TryFrom<String> for Devices {
    /// What was expected.
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("cuda") {
            return Ok(Self::OwnGpu);
        }
        let expected =
            || format!("cpu, cuda, cuda:N, or up to {MAX_RANKS} of one kind: cuda:0,1,2 with no GPU twice, or cpu,cpu");
        let mut names = Vec::new();
        for word in text.split(',') {
            let name = match (names.first(), word.trim().parse()) {
                (Some(DeviceName::Cuda(_)), Ok(index)) => DeviceName::Cuda(index),
                _ => DeviceName::from_str(word).map_err(|_| expected())?,
            };
            let fits = |&other: &DeviceName| match (name, other) {
                (DeviceName::Cuda(index), DeviceName::Cuda(taken)) => index != taken,
                _ => name == other,
            };
            if !names.iter().all(fits) || names.len() == MAX_RANKS {
                return Err(expected());
            }
            names.push(name);
        }
        Ok(Self::Named(names))
    }
}

impl From<Devices> for String {
    fn from(devices: Devices) -> Self {
        match devices {
            Devices::OwnGpu => "cuda".to_owned(),
            Devices::Named(names) => Vec::from_iter(names.iter().map(DeviceName::to_string)).join(","),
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
}
