//! `cargo xtask`: sets up libtorch, builds and runs the trainer, and passes everything else to `plumb`.
//!
//! It prints to standard error only, so that a command's results can be piped.

mod dist;
mod libtorch;

use anyhow::{Context, Result, ensure};
use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const OWN_COMMANDS: &str = "\
cargo xtask setup         Fetch libtorch, once for each user
cargo xtask train ARGS    Set up, build and run plumb-train
cargo xtask demo          Train an oriented detector on generated scenes
cargo xtask dist          Pack both programs for a machine without Rust

Every other command is plumb's.
";

fn main() -> ExitCode {
    dispatch(env::args_os().skip(1).collect()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn dispatch(arguments: Vec<OsString>) -> Result<ExitCode> {
    let wants_help = arguments.iter().any(|word| word == "--help" || word == "-h");
    match arguments.first().and_then(|word| word.to_str()) {
        Some("setup") if arguments.len() == 1 => {
            eprintln!("libtorch: {}", libtorch::ensure(workspace())?.display());
            return Ok(ExitCode::SUCCESS);
        }
        Some("dist") if arguments.len() == 1 => {
            let built = build(&["plumb-train", "plumb"])?;
            eprintln!("{}", dist::pack(workspace(), &built)?.display());
            return Ok(ExitCode::SUCCESS);
        }
        Some("train") => return train(&arguments[1..]),
        Some("demo") => return train(&arguments),
        // Both run the gate's steps, which link libtorch.
        Some("gate") if !wants_help => drop(libtorch::ensure(workspace())?),
        Some("wp") if !wants_help && arguments.iter().any(|word| word == "close") => {
            libtorch::ensure(workspace())?;
        }
        None | Some("setup" | "dist" | "help" | "--help" | "-h") => eprintln!("{OWN_COMMANDS}"),
        Some(_) => {}
    }
    Ok(plumbline_governance::cli::run("cargo xtask", arguments))
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// Returns the folder that holds the programs.
fn build(programs: &[&str]) -> Result<PathBuf> {
    libtorch::ensure(workspace())?;
    let mut built = env::current_exe().context("cannot find the target folder")?;
    built.pop();
    let mut build = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // With --package, cargo would choose other features than for the tests, and compile the C++ once more.
    build
        .args(["build", "--workspace"])
        .args(programs.iter().flat_map(|program| ["--bin", program]))
        .current_dir(workspace());
    // A relative CARGO_TARGET_DIR would name another folder from there.
    build.arg("--target-dir").arg(built.parent().context("cannot find the target folder")?);
    if programs.iter().all(|program| built.join(program).exists()) {
        build.arg("--quiet");
    }
    ensure!(build.status().context("cannot start cargo")?.success(), "the build failed");
    Ok(built)
}

/// Becomes the trainer, so that signals and the exit status are its own. Returns only on failure.
fn train(arguments: &[OsString]) -> Result<ExitCode> {
    let trainer = build(&["plumb-train"])?.join("plumb-train");
    let failure = Command::new(&trainer).arg0("cargo xtask train").args(arguments).exec();
    Err(failure).with_context(|| format!("cannot start {}", trainer.display()))
}
