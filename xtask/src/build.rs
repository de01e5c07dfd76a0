//! Building the workspace's programs.

use crate::libtorch::{self, Parts};
use crate::tools::{cargo, run};
use anyhow::{Context, Result};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

/// Cargo needs less than this to find that a program is up to date.
const SILENCE: Duration = Duration::from_secs(2);

/// Cargo's target folder, which holds this program too.
pub fn target_folder() -> Result<PathBuf> {
    let own_path = env::current_exe().context("cannot find the target folder")?;
    Ok(own_path.ancestors().nth(2).context("cannot find the target folder")?.to_owned())
}

fn command(name: &str) -> Result<Command> {
    let mut build = cargo();
    // With --package, cargo would choose other features than for the tests, and compile the C++ once more.
    build.args(["build", "--workspace", "--bin", name]);
    // A relative CARGO_TARGET_DIR would name another folder from the workspace.
    build.arg("--target-dir").arg(target_folder()?);
    Ok(build)
}

/// Builds a program, and returns its path. It prints nothing if the program is up to date.
pub fn program(name: &str) -> Result<PathBuf> {
    let (path, mut build) = (target_folder()?.join("debug").join(name), command(name)?);
    if !path.exists() {
        eprintln!("building {name} for the first time, which takes several minutes");
        return run(&mut build).context("the build failed").map(|()| path);
    }
    let (building, finished) = mpsc::channel::<()>();
    let notice = format!("building {name}");
    thread::spawn(move || {
        if finished.recv_timeout(SILENCE) == Err(RecvTimeoutError::Timeout) {
            eprintln!("{notice}");
        }
    });
    run(build.arg("--quiet")).context("the build failed")?;
    drop(building);
    Ok(path)
}

/// Like [`program`], and sets libtorch up. During a download, cargo compiles the crates that do not need libtorch.
pub fn with_libtorch(name: &str, parts: Parts) -> Result<PathBuf> {
    if libtorch::find(parts)?.is_none() {
        eprintln!("setting up libtorch, and meanwhile compiling the rest of {name}");
        let mut early = command(name)?;
        early.args(["--keep-going", "--color=never"]).stdin(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        let mut early = early.spawn().context("cannot start cargo")?;
        let messages = BufReader::new(early.stderr.take().expect("it is piped"));
        thread::spawn(|| {
            // The crates that need libtorch fail for now. The build below reports any real failure.
            for line in messages.lines().map_while(Result::ok).filter(|line| line.starts_with("   Compiling")) {
                eprintln!("{line}");
            }
        });
        let outcome = libtorch::ensure(parts);
        // The C++ takes longest, so it should start now. This stops cargo and its compilers, as Ctrl-C would.
        Command::new("sh").arg("-c").arg(format!("kill -s TERM -- -{}", early.id())).output()?;
        early.wait()?;
        outcome?;
    }
    program(name)
}
