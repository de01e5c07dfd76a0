//! `cargo xtask`: sets up libtorch, builds and runs the trainer, packs releases, and passes everything else to `plumb`.
//!
//! It prints to standard error only, so that a command's results can be piped.

mod build;
mod dist;
mod libtorch;
mod tools;

use anyhow::{Context, Result};
use libtorch::Parts;
use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

const OWN_COMMANDS: &str = "\
cargo xtask setup [--cpu]  Fetch libtorch, once for each user; --cpu leaves CUDA out
cargo xtask train ARGS     Set up, build and run plumb-train
cargo xtask demo           Train an oriented detector on generated scenes
cargo xtask dist           Build the two wheels and the archive, for machines without Rust

Every other command is plumb's.
";

fn main() -> ExitCode {
    let Err(error) = dispatch(&Vec::from_iter(env::args_os().skip(1))) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::from(2)
}

fn dispatch(arguments: &[OsString]) -> Result<()> {
    let words = Vec::from_iter(arguments.iter().map(|word| word.to_str().unwrap_or_default()));
    let wants_help = words.contains(&"--help") || words.contains(&"-h");
    match words[..] {
        ["setup"] => setup(Parts::WithCuda),
        ["setup", "--cpu"] => setup(Parts::CpuOnly),
        ["dist"] => dist::everything(&build::with_libtorch("plumb-train", Parts::WithCuda)?),
        // For the gate, which has built the trainer already.
        ["wheels", _] => dist::wheels(Path::new(&arguments[1])),
        // For `pip install`, which then runs maturin itself.
        ["fill-package"] => dist::fill_package(&build::with_libtorch("plumb-train", Parts::WithCuda)?),
        ["train", ..] => train(&arguments[1..]),
        ["demo", ..] => train(arguments),
        // Both run the gate's steps, which test the CUDA path on the null GPU.
        ["gate", ..] | ["wp", "close", ..] if !wants_help => {
            become_program(&build::with_libtorch("plumb", Parts::WithCuda)?, "cargo xtask", arguments)
        }
        _ => {
            if let [] | ["setup" | "dist" | "help" | "--help" | "-h", ..] = words[..] {
                eprintln!("{OWN_COMMANDS}");
            }
            become_program(&build::program("plumb")?, "cargo xtask", arguments)
        }
    }
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

fn setup(parts: Parts) -> Result<()> {
    eprintln!("libtorch: {}", libtorch::ensure(parts)?.display());
    Ok(())
}

fn train(arguments: &[OsString]) -> Result<()> {
    become_program(&build::with_libtorch("plumb-train", Parts::for_this_machine())?, "cargo xtask train", arguments)
}

/// Replaces this process, so that signals and the exit status are the program's own. Returns only on failure.
fn become_program(program: &Path, called_as: &str, arguments: &[OsString]) -> Result<()> {
    let failure = tools::clean_command(program).arg0(called_as).args(arguments).exec();
    Err(failure).with_context(|| format!("cannot start {}", program.display()))
}
