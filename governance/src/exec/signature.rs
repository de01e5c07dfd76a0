//! SSH signatures, made and checked by `ssh-keygen` so that agents and hardware keys work as they do for git.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

/// Keeps a signature made for anything else, such as a commit, from passing as a resolution.
const NAMESPACE: &str = "plumb-resolution";
const MISSING: &str = "cannot run ssh-keygen: install OpenSSH 8.1 or later";

/// The signature in base64, on one line.
pub fn sign(key: &Path, statement: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("statement");
    fs::write(&file, statement)?;
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"]).arg(key).arg(&file).stdout(Stdio::null());
    ensure!(command.status().context(MISSING)?.success(), "ssh-keygen could not sign with {}", key.display());
    Ok(fs::read_to_string(file.with_extension("sig"))?.lines().filter(|line| !line.starts_with("-----")).collect())
}

pub fn verifies(public_key: &str, signature: &str, statement: &str) -> Result<bool> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text);
    write("signers", &format!("principal {public_key}\n"))?;
    write("signature", &format!("-----BEGIN SSH SIGNATURE-----\n{signature}\n-----END SSH SIGNATURE-----\n"))?;
    write("statement", statement)?;
    let mut command = Command::new("ssh-keygen");
    command.args(["-Y", "verify", "-n", NAMESPACE, "-I", "principal", "-f", "signers", "-s", "signature"]);
    command.current_dir(&folder).stdin(File::open(folder.path().join("statement"))?);
    Ok(command.output().context(MISSING)?.status.success())
}
