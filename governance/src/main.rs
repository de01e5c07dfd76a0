//! The `plumb` command.

fn main() -> std::process::ExitCode {
    plumbline_governance::cli::run("plumb", std::env::args_os().skip(1))
}
