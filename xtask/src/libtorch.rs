//! Fetching libtorch into the user's cache, and linking it into the checkout.

use crate::tools::{Cache, remove_folder, run};
use crate::workspace;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const FOLDER: &str = "libtorch-2.11.0";

/// PyTorch's wheel holds libtorch. Even its CPU part loads the other two, which are small.
const CPU_WHEELS: [&str; 3] = ["torch==2.11.0", "nvidia-cuda-cupti==13.0.85", "nvidia-cuda-runtime==13.0.96"];

/// The libraries that libtorch's CUDA part loads, and the headers that its own headers include.
const CUDA_WHEELS: [&str; 15] = [
    "nvidia-cublas==13.1.0.3",
    "nvidia-cuda-cccl==13.0.85",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-nvrtc==13.0.88",
    "nvidia-cudnn-cu13==9.19.0.56",
    "nvidia-cufft==12.0.0.61",
    "nvidia-cufile==1.15.1.6",
    "nvidia-curand==10.4.0.35",
    "nvidia-cusolver==12.0.4.66",
    "nvidia-cusparse==12.6.3.3",
    "nvidia-cusparselt-cu13==0.8.0",
    "nvidia-nccl-cu13==2.28.9",
    "nvidia-nvjitlink==13.0.88",
    "nvidia-nvshmem-cu13==3.4.5",
    "nvidia-nvtx==13.0.85",
];

const CUDA_PART: &str = "lib/libtorch_cuda.so";
/// The CUDA part cannot load without those wheels. Until they are fetched it has this name, so that builds see a
/// CPU-only libtorch.
const WAITING: &str = "libtorch_cuda.so.waiting";

/// How much of libtorch is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parts {
    CpuOnly,
    WithCuda,
}

impl Parts {
    pub fn for_this_machine() -> Self {
        // The last is the GPU's device under WSL.
        let signs = ["/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg"];
        let has_smi =
            env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join("nvidia-smi").exists());
        if has_smi || signs.iter().any(|sign| Path::new(sign).exists()) { Self::WithCuda } else { Self::CpuOnly }
    }
}

fn link() -> PathBuf {
    workspace().join(".libtorch")
}

fn is_libtorch(folder: &Path) -> bool {
    folder.join("lib/libtorch_cpu.so").is_file() && folder.join("include").is_dir()
}

/// The libtorch that builds will use, if it is ready: the user's own, or the cached one behind the link `.libtorch`.
pub fn find(parts: Parts) -> Result<Option<PathBuf>> {
    // Cargo sets LIBTORCH to the link unless the user has set it.
    if let Some(own) = env::var_os("LIBTORCH").map(PathBuf::from).filter(|folder| *folder != link()) {
        ensure!(
            own.is_absolute() && is_libtorch(&own),
            "LIBTORCH is `{}`, which is not the absolute path of a folder with lib/libtorch_cpu.so and include/; \
             correct it, or unset it to have libtorch fetched",
            own.display()
        );
        return Ok(Some(own));
    }
    let lacks_cuda = |torch: &Path| parts == Parts::WithCuda && torch.join(WAITING).exists();
    Ok(link().canonicalize().ok().filter(|torch| is_libtorch(torch) && !lacks_cuda(torch)))
}

/// Like [`find`], but fetches what is missing.
pub fn ensure(parts: Parts) -> Result<PathBuf> {
    match find(parts)? {
        Some(torch) => Ok(torch),
        None => fetch_and_link(parts).context("cannot set up libtorch; LIBTORCH may name a libtorch 2.11 of your own"),
    }
}

fn fetch_and_link(parts: Parts) -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "the trainer runs on Linux only");
    let cache = Cache::lock()?;
    let installed = cache.folder.join(FOLDER);
    let torch = installed.join("torch");
    if !is_libtorch(&torch) {
        eprintln!("fetching libtorch with pip, once: about 1 GB in {}", installed.display());
        remove_folder(&installed)?;
        cache.fetch(&CPU_WHEELS, |unpacked| {
            fs::rename(unpacked.join("torch").join(CUDA_PART), unpacked.join("torch").join(WAITING))?;
            Ok(fs::rename(unpacked, &installed)?)
        })?;
    }
    if parts == Parts::WithCuda && torch.join(WAITING).exists() {
        eprintln!("fetching NVIDIA's libraries with pip, once: about 3 GB in {}", installed.display());
        // The wheels share folders, so the two trees are merged.
        cache.fetch(&CUDA_WHEELS, |unpacked| run(Command::new("cp").arg("-RlfT").arg(unpacked).arg(&installed)))?;
        fs::rename(torch.join(WAITING), torch.join(CUDA_PART))?;
    }
    if link().is_symlink() {
        fs::remove_file(link())?;
    }
    std::os::unix::fs::symlink(&torch, link()).with_context(|| format!("cannot create {}", link().display()))?;
    Ok(torch)
}
