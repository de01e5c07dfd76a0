//! The command line.

use std::ffi::OsString;
use std::process::ExitCode;

/// Runs one command. `args` leaves out the program's name, and printed commands start with `program`.
pub fn run(program: &str, args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command = clap::Command::new("plumb").bin_name(program.to_owned()).no_binary_name(true);
    match command.arg_required_else_help(true).try_get_matches_from(args) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = error.print();
            ExitCode::from(if error.use_stderr() { 2 } else { 0 })
        }
    }
}
