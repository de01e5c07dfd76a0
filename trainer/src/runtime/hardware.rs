//! Where tensors live, and in what precision the network runs there.

use crate::config::{DeviceName, Devices, KernelChoice, Precision};
use crate::runtime::{Kernels, Ranks};
use crate::{Code, Error, Result};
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

/// The oldest GPUs for which libtorch's wheel has code.
const OLDEST_CAPABILITY: (i32, i32) = (7, 5);

fn unusable(name: DeviceName, cause: impl fmt::Display) -> Error {
    let help =
        "use --device cpu to work without it; a GPU needs capability 7.5 or later, and NVIDIA driver 580 or later";
    Finding::error(Code::NoCuda, format!("{name} cannot be used: {cause}"), help).into()
}

/// Every visible GPU. A driver that does not work is an error: the CPU would be far slower than its owner expects.
pub fn visible_gpus() -> Result<Vec<cuda::Gpu>> {
    match cuda::gpus() {
        Ok(gpus) => Ok(gpus),
        Err(none) if none.is_fault => Err(unusable(DeviceName::Cuda(0), none.cause)),
        Err(_) => Ok(Vec::new()),
    }
}

impl Hardware {
    /// The device asked for, or else the best one, with none of our kernels. A GPU that was asked for, or that is there
    /// and cannot be used, is never replaced by the CPU.
    pub fn find(name: Option<DeviceName>, precision: Option<Precision>) -> Result<Self> {
        let name = match name {
            Some(name) => name,
            None if visible_gpus()?.is_empty() => DeviceName::Cpu,
            None => DeviceName::Cuda(0),
        };
        let (kernels, ranks) = (Kernels::default(), Ranks::default());
        let DeviceName::Cuda(index) = name else {
            // Most processors emulate bf16, at a tenth of the speed.
            let precision = precision.unwrap_or(Precision::Fp32);
            return Ok(Self { name, device: Device::Cpu, precision, gpu: None, kernels, ranks });
        };
        let gpus = cuda::gpus().map_err(|none| unusable(name, none.cause))?;
        let gpu = gpus.get(index).ok_or_else(|| unusable(name, format!("the last GPU is cuda:{}", gpus.len() - 1)))?;
        let (major, minor) = gpu.capability;
        if gpu.capability < OLDEST_CAPABILITY {
            return Err(unusable(name, format!("{} is too old, with compute capability {major}.{minor}", gpu.name)));
        }
        let has_bf16 = major >= 8;
        if precision == Some(Precision::Bf16) && !has_bf16 {
            let message = format!("{} has no bf16", gpu.name);
            return Err(Finding::error(Code::NoBf16, message, "use --trainer.precision fp32").into());
        }
        let precision = precision.unwrap_or(if has_bf16 { Precision::Bf16 } else { Precision::Fp32 });
        Ok(Self { name, device: Device::Cuda(index), precision, gpu: Some(gpu.clone()), kernels, ranks })
    }

    /// Makes this thread's tensor work go to the device. The CPU does not need it.
    pub fn enter(&self) -> Result<()> {
        let DeviceName::Cuda(index) = self.name else { return Ok(()) };
        cuda::enter(index).map_err(|cause| unusable(self.name, &Error::from(cause).findings()[0].message))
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
            None if visible_gpus()?.is_empty() => Ok(DeviceName::Cpu),
            // A scheduler may show each rank only its own GPU.
            _ => Ok(DeviceName::Cuda(if gpus() == 1 { 0 } else { here.index })),
        }
    }

    pub fn with_kernels(self, choice: KernelChoice) -> Self {
        Self { kernels: Kernels::of(choice, self.device), ..self }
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
