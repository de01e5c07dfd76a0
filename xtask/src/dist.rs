//! An archive of both programs, for a machine that has PyTorch and no Rust.

use anyhow::{Context, Result, ensure};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const FROM_THE_CHECKOUT: [&str; 6] =
    ["README.md", "CHANGELOG.md", "LICENSE-APACHE", "LICENSE-MIT", "docs", "trainer/examples/predict_onnx.py"];

/// Packs the programs in `built`, and returns the archive, which lies in `dist` beside that folder.
pub fn pack(workspace: &Path, built: &Path) -> Result<PathBuf> {
    let name = format!("plumbline-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let dist = built.with_file_name("dist");
    let (folder, archive) = (dist.join(&name), dist.join(format!("{name}.tar.gz")));
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(folder.join("libexec"))?;
    fs::copy(built.join("plumb"), folder.join("plumb"))?;
    fs::copy(built.join("plumb-train"), folder.join("libexec/plumb-train"))?;
    fs::write(folder.join("plumb-train"), include_str!("../launcher.sh"))?;
    fs::set_permissions(folder.join("plumb-train"), Permissions::from_mode(0o755))?;
    run(Command::new("cp").args(["-R", "--parents"]).args(FROM_THE_CHECKOUT).arg(&folder).current_dir(workspace))?;
    run(Command::new("tar").args(["--owner=0", "--group=0", "-czf"]).arg(&archive).arg(&name).current_dir(&dist))?;
    Ok(archive)
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    ensure!(command.status().with_context(|| format!("cannot start {program}"))?.success(), "{program} failed");
    Ok(())
}
