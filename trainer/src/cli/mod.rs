//! The command line: it parses, calls the public API, and prints. Only this module prints or chooses an exit status.

mod bench;
mod check;
mod compare;
mod convert;
mod demo;

mod export;
mod fit;
mod flags;
mod gpu_check;
mod inference;
mod job;
mod predict;
mod progress;
mod python;
mod tile;
mod val;

use crate::{Code, Config, LabelFormat, TaskName, catching, silence_caught_panics};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};
use plumbline_findings::Finding;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::sync::OnceLock;
use strum::VariantArray;

/// Trains real-time detectors for boxes, oriented boxes, masks and keypoints.
#[derive(Parser)]
#[command(name = "plumb-train", bin_name = "plumb-train", version, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Standard input is a socket to the Python package
    #[arg(long, hide = true, global = true)]
    from_python: bool,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Arguments),
    Convert(convert::Arguments),
    Tile(tile::Arguments),
    #[command(visible_alias = "train")]
    Fit(fit::Arguments),
    Val(val::Arguments),
    Compare(compare::Arguments),
    Predict(predict::Arguments),
    Export(export::Arguments),
    /// Check this machine: libtorch, the GPUs, and a few steps on each
    Doctor,
    /// Print every setting with its default and description, as a file for --config
    Settings {
        /// Print the JSON schema of such a file instead, for editors
        #[arg(long)]
        schema: bool,
    },
    Bench(bench::Arguments),
    Demo(demo::Arguments),
    GpuCheck(gpu_check::Arguments),
    /// The child process in which a GPU's start-up check runs
    #[command(hide = true)]
    SelfCheck {
        request: String,
    },
    /// The child process that holds a model for the Python package
    #[command(hide = true)]
    Serve {
        weights: std::path::PathBuf,
    },
}

/// Runs `plumb-train` on this process's arguments.
#[doc(hidden)]
pub fn main() -> ExitCode {
    let (arguments, settings) = flags::take_dotted_flags(std::env::args_os());
    let Arguments { command, from_python } = Arguments::parse_from(&arguments);
    if from_python {
        python::connect();
    }
    silence_caught_panics();
    plumbline_accel::keep_freed_memory();
    crate::diagnose::isolate_checks();
    let run = || match command {
        Command::Fit(arguments) => fit::run(arguments, settings),
        Command::Val(arguments) => val::run(&arguments),
        Command::Compare(arguments) => compare::run(arguments),
        Command::Predict(arguments) => predict::run(arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Convert(arguments) => convert::run(&arguments),
        Command::Tile(arguments) => tile::run(&arguments),
        Command::Export(arguments) => export::run(arguments),
        Command::Doctor => crate::diagnose::doctor(&print).map(|warnings| warnings.iter().for_each(tell)),
        Command::Settings { schema } => {
            print(if schema { Config::json_schema() } else { Config::default().to_toml(true) }.trim_end());
            Ok(())
        }
        Command::SelfCheck { request } => crate::diagnose::serve_checks(&request, &print),
        Command::Serve { weights } => python::serve(&weights),
        Command::Bench(arguments) => bench::run(&arguments, settings),
        Command::Demo(arguments) => demo::run(&arguments),
        Command::GpuCheck(arguments) => gpu_check::run(arguments),
    };
    let outcome = flags::refuse_repeated_inputs(&arguments).and_then(|()| catching(run)).and_then(|()| check_output());
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    tell_error(&error);
    status_of(&error).into()
}

fn tell_finding(finding: &Finding) {
    if !python::send_finding(finding) {
        tell(finding);
    }
}

fn tell_error(error: &crate::Error) {
    if !python::send_error(error) {
        tell(error);
    }
}

fn status_of(error: &crate::Error) -> u8 {
    if error.has(Code::Interrupted) { INTERRUPTED } else { 1 }
}

/// The status with which shells report Ctrl-C.
const INTERRUPTED: u8 = 130;

/// Why a result could not be printed. The work goes on, and the command fails at its end.
static OUTPUT_FAILURE: OnceLock<String> = OnceLock::new();

/// Prints a result on standard output. A closed pipe is no failure: the reader has all that it wants.
fn print(text: impl Display) {
    if python::send_line(&text) {
        return;
    }
    let mut stdout = std::io::stdout();
    let printed = writeln!(stdout, "{text}").and_then(|()| stdout.flush());
    if let Some(cause) = printed.err().filter(|cause| cause.kind() != ErrorKind::BrokenPipe) {
        OUTPUT_FAILURE.get_or_init(|| cause.to_string());
    }
}

fn check_output() -> crate::Result<()> {
    let Some(cause) = OUTPUT_FAILURE.get() else { return Ok(()) };
    let message = format!("cannot write the result to standard output: {cause}");
    Err(Finding::error(Code::Io, message, "check that there is room where the output goes").into())
}

/// Progress and findings, on standard error.
fn tell(text: impl Display) {
    if !python::send_line(&text) {
        let _ = writeln!(std::io::stderr(), "{text}");
    }
}

fn task(text: &str) -> Result<TaskName, String> {
    text.trim().parse().map_err(|_| {
        format!("use one of {}", Vec::from_iter(TaskName::VARIANTS.iter().map(TaskName::to_string)).join(", "))
    })
}

fn label_format() -> impl TypedValueParser<Value = LabelFormat> {
    PossibleValuesParser::new(<LabelFormat as strum::VariantNames>::VARIANTS)
        .try_map(|name| name.parse::<LabelFormat>())
}

fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> String {
    // Cells hold the names of classes and runs, which must not steer the terminal.
    let inert = |cell: String| cell.replace(char::is_control, "\u{fffd}");
    let rows = rows.into_iter().map(|row| Vec::from_iter(row.into_iter().map(inert)));
    let mut table = comfy_table::Table::new();
    let header = Vec::from_iter(header.into_iter().map(|cell| inert(cell.to_owned())));
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    table.trim_fmt()
}
