//! Where tensors live, and in what precision the network runs there.

use crate::Result;
use crate::config::{Setting, choice};
use crate::kernels::{KernelChoice, Kernels};
use crate::ranks::Ranks;
use plumbline_accel::cuda;
use plumbline_findings::Finding;
use std::fmt;
use tch::{Device, Kind};

choice! {
    /// The number format of the network's activations.
    Precision { Bf16 = "bf16", Fp32 = "fp32" }
}

impl Precision {
    pub fn kind(self) -> Kind {
        match self {
            Self::Bf16 => Kind::BFloat16,
            Self::Fp32 => Kind::Float,
        }
    }
}

/// A device as the user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceName {
    Cpu,
    Cuda(usize),
}

impl Setting for DeviceName {
    fn parse(text: &str) -> std::result::Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            other => other.strip_prefix("cuda:").and_then(|index| index.parse().ok()).map(Self::Cuda),
        }
        .ok_or_else(|| "cpu, cuda, cuda:N".to_owned())
    }

    fn to_toml(&self) -> toml::Value {
        self.to_string().into()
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

/// A device that this thread has entered.
#[derive(Clone)]
pub struct Hardware {
    pub name: DeviceName,
    pub device: Device,
    pub precision: Precision,
    pub gpu: Option<cuda::Gpu>,
    pub kernels: Kernels,
    /// Those that train with it.
    pub ranks: Ranks,
}

impl Hardware {
    /// Opens the device asked for, or the best one. A GPU that was asked for is never replaced by the CPU.
    pub fn open(name: Option<DeviceName>, precision: Option<Precision>) -> Result<Self> {
        let name = name.unwrap_or_else(|| if cuda::gpus().is_ok() { DeviceName::Cuda(0) } else { DeviceName::Cpu });
        let DeviceName::Cuda(index) = name else {
            // Most processors emulate bf16, at a tenth of the speed.
            let (device, precision) = (Device::Cpu, precision.unwrap_or(Precision::Fp32));
            return Ok(Self {
                name,
                device,
                precision,
                gpu: None,
                kernels: Kernels::choose(None, device),
                ranks: Ranks::default(),
            });
        };
        let unavailable = |cause: String| {
            let help = "run `plumb-train doctor`, or use --device cpu";
            Finding::error("no-cuda", format!("{name} is not available: {cause}"), help)
        };
        let gpus = cuda::gpus().map_err(|cause| unavailable(cause.to_string()))?;
        let gpu = gpus.get(index).ok_or_else(|| unavailable(format!("the last GPU is cuda:{}", gpus.len() - 1)))?;
        let has_bf16 = gpu.capability.0 >= 8;
        if precision == Some(Precision::Bf16) && !has_bf16 {
            return Err(
                Finding::error("no-bf16", format!("{} has no bf16", gpu.name), "use --trainer.precision fp32").into()
            );
        }
        cuda::enter(index).map_err(|cause| unavailable(cause.to_string()))?;
        let precision = precision.unwrap_or(if has_bf16 { Precision::Bf16 } else { Precision::Fp32 });
        let device = Device::Cuda(index);
        Ok(Self {
            name,
            device,
            precision,
            gpu: Some(gpu.clone()),
            kernels: Kernels::choose(None, device),
            ranks: Ranks::default(),
        })
    }

    pub fn with_kernels(self, choice: Option<KernelChoice>) -> Self {
        Self { kernels: Kernels::choose(choice, self.device), ..self }
    }

    /// Waits until the device has done everything that was queued.
    pub fn wait(&self) {
        if let DeviceName::Cuda(index) = self.name {
            tch::Cuda::synchronize(index as i64);
        }
    }

    /// This rank's share of the machine's.
    pub fn cores(&self) -> usize {
        (std::thread::available_parallelism().map_or(1, usize::from) / self.ranks.on_machine().count).max(1)
    }

    /// On a GPU the loader gets most cores. On the CPU they are libtorch's, and a step is long.
    pub fn default_workers(&self) -> usize {
        match self.name {
            DeviceName::Cpu => self.cores().div_ceil(8),
            DeviceName::Cuda(_) => self.cores().saturating_sub(2).clamp(1, 32),
        }
    }

    /// The most memory that the GPU's allocator has held.
    pub fn reserved_mib(&self) -> Result<Option<u64>> {
        Ok(match self.name {
            DeviceName::Cpu => None,
            DeviceName::Cuda(index) => Some(cuda::peak_reserved_bytes(index)? >> 20),
        })
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gpu {
            Some(gpu) => write!(f, "{} ({}), {}", self.name, gpu.name, self.precision),
            None => write!(f, "{}, {}", self.name, self.precision),
        }
    }
}

/// The host memory that this process may use, in bytes, if the system tells.
pub fn host_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    Some(system.cgroup_limits().map_or(system.total_memory(), |container| container.total_memory))
}
