//! Fetching libtorch into the user's cache, and linking it into the checkout.

use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

const FOLDER: &str = "libtorch-2.11.0";

/// PyTorch's wheel holds libtorch. The others are the libraries that it loads, and the headers that its own include.
const WHEELS: [&str; 18] = [
    "torch==2.11.0",
    "nvidia-cublas==13.1.0.3",
    "nvidia-cuda-cccl==13.0.85",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-cupti==13.0.85",
    "nvidia-cuda-nvrtc==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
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

/// The libtorch that builds will use: the user's own, or the cached one behind the link `.libtorch`.
pub fn ensure(workspace: &Path) -> Result<PathBuf> {
    let link = workspace.join(".libtorch");
    // Cargo sets LIBTORCH to the link unless the user has set it.
    if let Some(own) = env::var_os("LIBTORCH").map(PathBuf::from).filter(|folder| *folder != link) {
        ensure!(
            own.is_absolute() && is_libtorch(&own),
            "LIBTORCH is `{}`, which is not the absolute path of a folder with lib/libtorch_cpu.so and include/; \
             correct it, or unset it to have libtorch fetched",
            own.display()
        );
        return Ok(own);
    }
    if !is_libtorch(&link) {
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let caches = named.or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = caches.context("there is no cache folder: set HOME or XDG_CACHE_HOME")?.join("plumbline");
        fetch_and_link(&cache, &link).with_context(|| format!("cannot set up libtorch in {}", cache.display()))?;
    }
    Ok(link.canonicalize()?)
}

fn is_libtorch(folder: &Path) -> bool {
    folder.join("lib/libtorch_cpu.so").is_file() && folder.join("include").is_dir()
}

fn fetch_and_link(cache: &Path, link: &Path) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the trainer runs on Linux only");
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let installed = cache.join(FOLDER);
    if !is_libtorch(&installed.join("torch")) {
        // The final name appears only once everything is there, so an interrupted fetch starts again.
        let draft = cache.join("partial");
        for leftover in [&draft, &installed].into_iter().filter(|folder| folder.exists()) {
            fs::remove_dir_all(leftover)?;
        }
        fetch(&draft)?;
        fs::rename(draft.join(FOLDER), &installed)?;
        fs::remove_dir_all(draft)?;
    }
    if link.is_symlink() {
        fs::remove_file(link)?;
    }
    std::os::unix::fs::symlink(installed.join("torch"), link)
        .with_context(|| format!("cannot create {}", link.display()))
}

fn fetch(draft: &Path) -> Result<()> {
    eprintln!("fetching libtorch with pip, once: about 4 GB on disk");
    fs::create_dir_all(draft)?;
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "install", "--no-deps", "--no-compile", "--no-cache-dir", "--disable-pip-version-check"]);
    // No Python is run from the wheels, so the user's version must not decide whether there is one.
    pip.args(["--only-binary", ":all:", "--python-version", "3.11", "--target"]).arg(draft.join(FOLDER)).args(WHEELS);
    // pip unpacks in the temporary folder, which is often a small one in memory.
    pip.env("TMPDIR", draft).env("PIP_REQUIRE_VIRTUALENV", "false").env("PIP_USER", "false").stdout(io::stderr());
    match pip.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => bail!("pip failed, as shown above; to do without it, set LIBTORCH to a libtorch 2.11 of your own"),
        Err(cause) => {
            bail!("cannot start python3 ({cause}); install Python with pip, or set LIBTORCH to a libtorch 2.11")
        }
    }
}
