//! The `plumb` command.

fn main() -> std::process::ExitCode {
    let mut arguments = std::env::args_os();
    // `cargo xtask` starts this program under its own name, so that the commands that it suggests can be pasted.
    let program = if arguments.next().is_some_and(|name| name == "cargo xtask") { "cargo xtask" } else { "plumb" };
    plumbline_governance::cli::run(program, arguments)
}
