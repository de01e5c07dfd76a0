//! The command line. Only this module prints or chooses an exit status.

mod bench;
mod check;
mod demo;
mod doctor;
mod export;
mod fit;
mod flags;
mod gpu_check;
mod inference;
mod job;
mod predict;
mod progress;
mod tile;
mod val;

use crate::config::{Config, Setting};
use crate::error::{catching, silence_caught_panics};
use clap::{Parser, Subcommand};
use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

/// Trains real-time detectors for boxes, oriented boxes, masks and keypoints.
#[derive(Parser)]
#[command(name = "plumb-train", bin_name = "plumb-train", version, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Arguments),
    Tile(tile::Arguments),
    #[command(alias = "train")]
    Fit(fit::Arguments),
    Val(val::Arguments),
    Predict(predict::Arguments),
    Export(export::Arguments),
    /// Check this machine: libtorch, the GPUs, and a few steps on each
    Doctor,
    /// Print every setting with its default and description, as a file for --config
    Settings,
    Bench(bench::Arguments),
    Demo(demo::Arguments),
    GpuCheck(gpu_check::Arguments),
}

/// Runs `plumb-train` on this process's arguments.
#[doc(hidden)]
pub fn main() -> ExitCode {
    let (arguments, settings) = flags::take_dotted_flags(std::env::args_os());
    let command = Arguments::parse_from(arguments).command;
    silence_caught_panics();
    plumbline_accel::keep_freed_memory();
    let outcome = catching(|| match command {
        Command::Fit(arguments) => fit::run(arguments, settings),
        Command::Val(arguments) => val::run(&arguments),
        Command::Predict(arguments) => predict::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Tile(arguments) => tile::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Doctor => doctor::run(),
        Command::Settings => {
            print(Config::default().to_toml(true).trim_end());
            Ok(())
        }
        Command::Bench(arguments) => bench::run(&arguments, settings),
        Command::Demo(arguments) => demo::run(&arguments),
        Command::GpuCheck(arguments) => gpu_check::run(&arguments),
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    tell(&error);
    status_of(&error).into()
}

fn status_of(error: &crate::Error) -> u8 {
    if error.findings().iter().any(|finding| finding.code == "interrupted") { INTERRUPTED } else { 1 }
}

/// The status with which shells report Ctrl-C.
const INTERRUPTED: u8 = 130;

/// A result, on standard output. A closed pipe is no reason to fail, least of all in mid-run.
fn print(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// Progress and findings, on standard error.
fn tell(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Parses a flag's value as the setting of that type would.
fn setting<T: Setting>(text: &str) -> Result<T, String> {
    T::parse(text).map_err(|expected| format!("use {expected}"))
}

fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> String {
    // Cells hold class names, which must not steer the terminal.
    let inert = |cell: String| cell.replace(char::is_control, "\u{fffd}");
    let rows = rows.into_iter().map(|row| Vec::from_iter(row.into_iter().map(inert)));
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(Vec::from_iter(header)).add_rows(rows);
    table.trim_fmt()
}
