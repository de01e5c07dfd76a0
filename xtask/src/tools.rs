//! Running other programs, and the user's cache for what they fetch.

use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

const MATURIN: &str = "1.17.1";

/// Runs a command to its end, with its output on standard error.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.stdout(io::stderr()).status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} failed");
    Ok(())
}

/// A command for a program that may run cargo. It lacks the variables by which `cargo run` describes this package:
/// ring's build script watches those, so it and the trainer would be rebuilt after each plain `cargo build`.
pub fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

pub fn cargo() -> Command {
    let mut cargo = clean_command(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(crate::workspace());
    cargo
}

pub fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}

/// The user's cache folder. No other `cargo xtask` changes it while this value lives.
pub struct Cache {
    pub folder: PathBuf,
    _lock: File,
}

impl Cache {
    pub fn lock() -> Result<Self> {
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let caches = named.or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = caches.context("there is no cache folder: set HOME or XDG_CACHE_HOME")?.join("plumbline");
        let lock = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join("lock")));
        let lock = lock.with_context(|| format!("cannot write in {}", folder.display()))?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }

    /// Unpacks wheels with pip, and passes their folder to `keep`, which moves what it wants.
    /// So nothing has its final name before it is complete, and an interrupted fetch starts again.
    pub fn fetch(&self, wheels: &[&str], keep: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let draft = self.folder.join("partial");
        remove_folder(&draft)?;
        fs::create_dir_all(&draft)?;
        let unpacked = draft.join("wheels");
        let mut pip = Command::new("python3");
        pip.args([
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-compile",
            "--no-cache-dir",
            "--disable-pip-version-check",
        ]);
        // No Python is run from the wheels, so the user's version must not decide whether there is one.
        pip.args(["--only-binary", ":all:", "--python-version", "3.11", "--target"]).arg(&unpacked).args(wheels);
        // pip unpacks in the temporary folder, which is often a small one in memory.
        pip.env("TMPDIR", &draft).env("PIP_REQUIRE_VIRTUALENV", "false").env("PIP_USER", "false");
        run(&mut pip).context("cannot fetch wheels; this needs python3 with pip")?;
        keep(&unpacked)?;
        remove_folder(&draft)
    }
}

/// The path of maturin, which is fetched on first use.
pub fn maturin() -> Result<PathBuf> {
    let cache = Cache::lock()?;
    let program = cache.folder.join(format!("maturin-{MATURIN}"));
    if !program.is_file() {
        let keep = |unpacked: &Path| Ok(fs::rename(unpacked.join("bin/maturin"), &program)?);
        cache.fetch(&[&format!("maturin=={MATURIN}")], keep)?;
    }
    Ok(program)
}
