//! The `plumb-train` of the wheel and of the archive. It finds PyTorch, checks it, and then becomes the real program.
//!
//! The real program cannot do this itself: with a wrong libtorch, the system's loader stops it before `main`.

mod python;
mod torch;

use std::convert::Infallible;
use std::env;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use torch::Torch;

/// The real program, from the folder of the archive or from `bin` in the Python package.
const PROGRAM: &str = "libexec/plumb-train";
/// Empty versions of libtorch's CUDA libraries. With them, the same program loads on a CPU-only PyTorch.
const CUDA_STUBS: &str = "libexec/cuda-stubs";

/// Why the program cannot start, and what to do about it.
struct Problem {
    message: String,
    help: &'static str,
}

fn main() -> ExitCode {
    let Err(Problem { message, help }) = launch();
    eprintln!("error[libtorch]: {message}\n  help: {help}");
    ExitCode::FAILURE
}

fn launch() -> Result<Infallible, Problem> {
    let own_path = env::current_exe().map_err(cannot_start)?;
    let (home, torch) = locate(own_path.parent().unwrap_or(Path::new("/")))?;
    let torch = Torch::check(torch)?;

    let mut library_path = torch.folder.join("lib").into_os_string();
    let stubs = (!torch.has_cuda()).then(|| home.join(CUDA_STUBS).into_os_string());
    for folder in stubs.into_iter().chain(env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty())) {
        library_path.push(":");
        library_path.push(folder);
    }
    let program = home.join(PROGRAM);
    torch.check_that_it_loads(&program, &library_path)?;
    let failure = Command::new(program).args(env::args_os().skip(1)).env("LD_LIBRARY_PATH", library_path).exec();
    Err(cannot_start(failure))
}

/// The folder that holds the real program's `libexec`, and PyTorch's folder.
fn locate(own_folder: &Path) -> Result<(PathBuf, PathBuf), Problem> {
    let named_python = env::var_os("PYTHON").filter(|name| !name.is_empty()).map(PathBuf::from);
    if own_folder.join(PROGRAM).is_file() {
        let torch = match env::var_os("LIBTORCH").filter(|folder| !folder.is_empty()) {
            Some(folder) => folder.into(),
            None => python::torch_of(&named_python.unwrap_or("python3".into()))?,
        };
        return Ok((own_folder.to_owned(), torch));
    }
    // pip has put this launcher among the programs of an environment, which need not be activated.
    for interpreter in [Some(own_folder.join("python3")), named_python, Some("python3".into())].into_iter().flatten() {
        if let Some(package) = python::find_package(&interpreter, "plumbline") {
            return Ok((package.join("bin"), python::torch_of(&interpreter)?));
        }
    }
    Err(Problem {
        message: "cannot find the Python in which plumbline is installed".to_owned(),
        help: "run `python -m plumbline` with that Python, or set PYTHON to its path",
    })
}

fn cannot_start(cause: std::io::Error) -> Problem {
    Problem { message: format!("cannot start {PROGRAM}: {cause}"), help: "install Plumbline again" }
}
