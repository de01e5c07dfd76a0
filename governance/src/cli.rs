//! The command line.

use crate::code::Code;
use crate::commands::{
    abba, compare, escalation, gate, golden, hook, import, inbox, init, principal, receipt, registers, release,
    renumber, report, reseal, revert, run, status, why, wp,
};
use crate::output::{Printer, Refusal, Report, progress};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use plumbline_findings::Finding;
use std::ffi::OsString;
use std::process::ExitCode;

/// Makes a research repository keep its own rules.
#[derive(Parser)]
#[command(
    name = "plumb",
    version,
    after_help = "Exit status: 0 passed; 1 a finding, or a refusal by a rule; 2 misuse, or a broken set-up."
)]
struct Cli {
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a policy that fits the repository, and empty ledgers
    Init(init::Init),
    /// Take in the roadmap, escalation log, registers and goldens that a team has kept by hand
    Import(import::Import),
    /// Decide whether a change may land
    Gate(gate::Gate),
    /// Show what needs attention
    Status,
    /// Show what a record rests on, and what rests on it
    Why(why::Why),
    /// Write the whole state as one HTML file
    Report(report::Page),
    /// Plan, open and close work packages
    #[command(subcommand)]
    Wp(wp::Command),
    /// Ask the principal, and record the answer
    #[command(subcommand)]
    Escalation(escalation::Command),
    /// List what waits for the principal on every branch, and answer it
    Inbox(inbox::Inbox),
    /// Apply an approved change to sealed goldens
    Reseal(reseal::Reseal),
    /// Measure, check, move and freeze goldens
    #[command(subcommand)]
    Golden(golden::Command),
    /// Register sources, and check one before opening it
    #[command(subcommand)]
    Source(registers::Source),
    /// Record and revise assumptions
    #[command(subcommand)]
    Assume(registers::Assume),
    /// Record a decision
    Decide(registers::Decide),
    /// Run a command, metered against a work package's GPU-hours
    Run(run::Run),
    /// Say whether a golden's metrics moved between commits, or how many seeds that would take
    Compare(compare::Compare),
    /// Time two commands in alternating pairs
    Abba(abba::Abba),
    /// Check that a version may be released
    #[command(subcommand)]
    Release(release::Command),
    /// Run a tier on a machine without git, and bring the result back
    #[command(subcommand)]
    Receipt(receipt::Command),
    /// Register who may decide
    #[command(subcommand)]
    Principal(principal::Command),
    /// Where two branches took one number, move the record that has not landed
    Renumber(renumber::Renumber),
    /// Undo a commit's code, keep the ledgers, and open its work again
    Revert(revert::Revert),
    /// Check a commit message, as the commit-msg hook does
    CheckMessage(hook::CheckMessage),
    /// Print a completion script
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// Runs one command. `args` leaves out the program's name, and printed commands start with `program`.
///
/// The status is 0 for a pass, 1 for a finding or a refusal by a rule, and 2 for misuse or a broken set-up.
pub fn run(program: &str, args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let matches = Cli::command().bin_name(program.to_owned()).no_binary_name(true).try_get_matches_from(args);
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { 2 } else { 0 });
        }
    };
    let printer = Printer { program, json: cli.json };
    let (status, printed) = match dispatch(cli.command, program).map_err(anyhow::Error::downcast::<Refusal>) {
        Ok(report) => (u8::from(!report.passed), printer.report(report)),
        Err(Ok(Refusal(findings))) => (1, printer.failure(findings)),
        Err(Err(error)) => {
            let finding =
                error.downcast().unwrap_or_else(|error| Finding::error(Code::Setup, format!("{error:#}"), ""));
            (2, printer.failure(vec![finding]))
        }
    };
    if let Err(error) = printed {
        progress(&format!("error[{}]: the output could not be written: {error}", Code::Setup));
        return ExitCode::from(2);
    }
    ExitCode::from(status)
}

fn dispatch(command: Command, program: &str) -> anyhow::Result<Report> {
    match command {
        Command::Init(command) => command.run(program),
        Command::Import(command) => command.run(),
        Command::Gate(command) => command.run(),
        Command::Status => status::run(),
        Command::Why(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Wp(command) => command.run(),
        Command::Escalation(command) => command.run(),
        Command::Inbox(command) => command.run(),
        Command::Revert(command) => command.run(),
        Command::Reseal(command) => command.run(),
        Command::Golden(command) => command.run(),
        Command::Source(command) => command.run(),
        Command::Assume(command) => command.run(),
        Command::Decide(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Compare(command) => command.run(),
        Command::Abba(command) => command.run(),
        Command::Release(command) => command.run(),
        Command::Receipt(command) => command.run(),
        Command::Principal(command) => command.run(),
        Command::Renumber(command) => command.run(),
        Command::CheckMessage(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "plumb", &mut script);
            let script = String::from_utf8(script)?;
            Ok(Report::new(&script, serde_json::json!({ "script": script })))
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definitions_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
