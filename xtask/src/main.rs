//! `cargo xtask`: sets up libtorch, builds and runs the trainer, and passes everything else to `plumb`.
//!
//! It prints to standard error only, so that a command's results can be piped.

mod libtorch;

use anyhow::{Context, Result, ensure};
use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

const OWN_COMMANDS: &str = "\
cargo xtask setup         Fetch libtorch, once for each user
cargo xtask train ARGS    Set up, build and run plumb-train
cargo xtask demo          Train an oriented detector on generated scenes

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
        Some("train") => return train(&arguments[1..]),
        Some("demo") => return train(&arguments),
        Some("gate") if !wants_help => drop(libtorch::ensure(workspace())?),
        None | Some("setup" | "help" | "--help" | "-h") => eprintln!("{OWN_COMMANDS}"),
        Some(_) => {}
    }
    Ok(plumbline_governance::cli::run("cargo xtask", arguments))
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// Becomes the trainer, so that signals and the exit status are its own. Returns only on failure.
fn train(arguments: &[OsString]) -> Result<ExitCode> {
    libtorch::ensure(workspace())?;
    let trainer = env::current_exe().context("cannot find the target folder")?.with_file_name("plumb-train");
    let mut build = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // With --package, cargo would choose other features than for the tests, and compile the C++ once more.
    build.args(["build", "--workspace", "--bin", "plumb-train"]).current_dir(workspace());
    // A relative CARGO_TARGET_DIR would name another folder from there.
    build.arg("--target-dir").arg(trainer.ancestors().nth(2).context("cannot find the target folder")?);
    if trainer.exists() {
        build.arg("--quiet");
    }
    ensure!(build.status().context("cannot start cargo")?.success(), "the trainer did not build");
    let failure = Command::new(&trainer).arg0("cargo xtask train").args(arguments).exec();
    Err(failure).with_context(|| format!("cannot start {}", trainer.display()))
}
