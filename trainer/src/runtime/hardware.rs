//! Where tensors live, and in what precision the network runs there.

use crate::config::{DeviceName, Devices, KernelChoice, Precision};
use crate::runtime::{Kernels, Ranks};
use crate::{Code, Result};
use plumbline_accel::cuda;
use plumbline_findings::Finding;
use std::fmt;
use tch::{Device, Kind};

impl Precision {
    pub fn kind(self) -> Kind {
        match self {
            Self::Bf16 => Kind::BFloat16,
            Self::Fp32 => Kind::Float,
        }
    }
}

/// The device that this thread computes on, and how it does so.
#[derive(Clone)]
pub struct Hardware {
    pub name: DeviceName,
    pub device: Device,
    pub precision: Precision,
    pub gpu: Option<cuda::Gpu>,
    pub kernels: Kernels,
    /// The other processes of the job, if there are any.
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
            Finding::error(Code::NoCuda, format!("{name} is not available: {cause}"), help)
        };
        let gpus = cuda::gpus().map_err(|cause| unavailable(cause.to_string()))?;
        let gpu = gpus.get(index).ok_or_else(|| unavailable(format!("the last GPU is cuda:{}", gpus.len() - 1)))?;
        let has_bf16 = gpu.capability.0 >= 8;
        if precision == Some(Precision::Bf16) && !has_bf16 {
            return Err(Finding::error(
                Code::NoBf16,
                format!("{} has no bf16", gpu.name),
                "use --trainer.precision fp32",
            )
            .into());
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

    /// This rank's device. `None` asks for GPUs if there are any.
    pub fn device_of_rank(asked: Option<&Devices>, ranks: &Ranks) -> Result<DeviceName> {
        let (here, gpus) = (ranks.on_machine(), || cuda::gpus().map_or(0, |gpus| gpus.len()));
        match asked {
            Some(Devices::Named(names)) if names.len() == 1 => Ok(names[0]),
            Some(Devices::Named(names)) if names.len() == here.count && here.index < here.count => {
                Ok(names[here.index])
            }
            Some(Devices::Named(names)) => {
                let message =
                    format!("{} devices are named, and the ranks on this machine number {}", names.len(), here.count);
                let help = "only `plumb-train fit` starts a rank for each; under a launcher, use --device cuda or cpu";
                Err(Finding::error(Code::Launch, message, help).into())
            }
            None if gpus() == 0 => Ok(DeviceName::Cpu),
            // A scheduler may show each rank only its own GPU.
            _ => Ok(DeviceName::Cuda(if gpus() == 1 { 0 } else { here.index })),
        }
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

    /// This rank's share of the machine's CPU cores.
    pub fn cores(&self) -> usize {
        (std::thread::available_parallelism().map_or(1, usize::from) / self.ranks.on_machine().count).max(1)
    }

    /// Loader threads. With a GPU the loader gets most cores; on the CPU the step needs them.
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
