//! The two wheels and the archive, for machines that have no Rust.

use crate::libtorch::{self, Parts};
use crate::tools::{self, cargo, remove_folder, run};
use crate::{build, workspace};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const FROM_THE_CHECKOUT: [&str; 6] =
    ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "docs", "trainer/examples/predict_onnx.py"];
/// The libraries that the trainer links to, and that a CPU-only PyTorch does not have.
const CUDA_LIBRARIES: [&str; 2] = ["libc10_cuda.so", "libtorch_cuda.so"];

/// Writes the wheels and the archive to `dist` in the target folder. `trainer` is the built `plumb-train`.
pub fn everything(trainer: &Path) -> Result<()> {
    let archive = archive(trainer, &build::program("plumb")?)?;
    wheels(trainer)?;
    eprintln!("{}", archive.display());
    Ok(())
}

pub fn wheels(trainer: &Path) -> Result<()> {
    fill_package(trainer)?;
    let (maturin, target, dist) = (tools::maturin()?, build::target_folder()?, dist_folder()?);
    let wheels_in_dist = || -> Result<Vec<PathBuf>> {
        let files = fs::read_dir(&dist)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        Ok(files.into_iter().filter(|file| file.extension().is_some_and(|extension| extension == "whl")).collect())
    };
    // With wheels of two versions there, `pip install dist/*.whl` would fail.
    wheels_in_dist()?.iter().try_for_each(fs::remove_file)?;
    for (project, profile, target) in [(".", "release", target.join("launcher")), ("governance", "dev", target)] {
        let mut build = tools::clean_command(&maturin);
        build.args(["build", "--locked", "--strip", "--profile", profile]).current_dir(workspace().join(project));
        run(build.arg("--target-dir").arg(target).arg("--out").arg(&dist))?;
    }
    for wheel in wheels_in_dist()? {
        eprintln!("{}", wheel.display());
    }
    Ok(())
}

/// Puts the trainer in the Python package, where maturin finds it.
pub fn fill_package(trainer: &Path) -> Result<()> {
    install_trainer(trainer, &workspace().join("python/plumbline/bin"))
}

fn dist_folder() -> Result<PathBuf> {
    let folder = build::target_folder()?.join("dist");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

fn archive(trainer: &Path, plumb: &Path) -> Result<PathBuf> {
    let name = format!("plumbline-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let dist = dist_folder()?;
    let (folder, archive) = (dist.join(&name), dist.join(format!("{name}.tar.gz")));
    install_trainer(trainer, &folder)?;
    fs::copy(plumb, folder.join("plumb"))?;
    run(Command::new("cp").args(["-R", "--parents"]).args(FROM_THE_CHECKOUT).arg(&folder).current_dir(workspace()))?;
    run(Command::new("tar").args(["--owner=0", "--group=0", "-czf"]).arg(&archive).arg(&name).current_dir(&dist))?;
    Ok(archive)
}

/// Fills a new folder with the launcher, and with what the launcher expects in `libexec`.
fn install_trainer(trainer: &Path, folder: &Path) -> Result<()> {
    let (launcher_target, stubs) = (build::target_folder()?.join("launcher"), folder.join("libexec/cuda-stubs"));
    let flags = ["build", "--quiet", "--locked", "--release", "--manifest-path", "launcher/Cargo.toml", "--target-dir"];
    run(cargo().args(flags).arg(&launcher_target))?;
    remove_folder(folder)?;
    fs::create_dir_all(&stubs)?;
    fs::copy(launcher_target.join("release/plumb-train"), folder.join("plumb-train"))?;
    fs::copy(trainer, folder.join("libexec/plumb-train"))
        .with_context(|| format!("cannot copy {}", trainer.display()))?;
    write_cuda_stubs(trainer, &stubs)
}

/// For each CUDA library, one that only defines the symbols that the trainer imports from it. They let the trainer
/// load on a CPU-only PyTorch, where it calls none of them.
fn write_cuda_stubs(trainer: &Path, folder: &Path) -> Result<()> {
    let libraries = libtorch::ensure(Parts::CpuOnly)?.join("lib");
    let imported = symbols(trainer, "--undefined-only")?;
    for name in CUDA_LIBRARIES.into_iter().filter(|name| libraries.join(name).exists()) {
        let mut definitions = String::new();
        for symbol in symbols(&libraries.join(name), "--defined-only")?.intersection(&imported) {
            definitions += &format!("void {symbol}(void) {{ __builtin_trap(); }}\n");
        }
        let source = folder.join("stub.c");
        fs::write(&source, definitions)?;
        run(Command::new("cc").args(["-shared", "-fPIC", "-o"]).arg(folder.join(name)).arg(&source))?;
        fs::remove_file(source)?;
    }
    Ok(())
}

fn symbols(file: &Path, which: &str) -> Result<BTreeSet<String>> {
    let listing = Command::new("nm").args(["--dynamic", "--portability", which]).arg(file).output();
    let listing = listing.context("cannot start nm")?;
    ensure!(listing.status.success(), "nm cannot read {}", file.display());
    let text = String::from_utf8_lossy(&listing.stdout);
    Ok(text.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect())
}
