//! The `plumb-train` command.

fn main() -> std::process::ExitCode {
    plumbline_trainer::main()
}
