//! Asking a Python where its packages are.

use crate::Problem;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Finding a package is quick, while importing PyTorch takes seconds. The working folder is not searched.
const FIND: &str = "\
import sys
sys.path = [folder for folder in sys.path if folder]
import importlib.util, os
sys.stdout.buffer.write(os.fsencode(os.path.dirname(importlib.util.find_spec(sys.argv[1]).origin)))";

/// The folder of the package that `interpreter` would import under this name.
pub fn find_package(interpreter: &Path, name: &str) -> Option<PathBuf> {
    let output = Command::new(interpreter).args(["-c", FIND, name]).output().ok()?;
    output.status.success().then(|| OsString::from_vec(output.stdout).into())
}

pub fn torch_of(interpreter: &Path) -> Result<PathBuf, Problem> {
    find_package(interpreter, "torch").ok_or_else(|| Problem {
        message: format!("{} has no PyTorch, or cannot be started", interpreter.display()),
        help: "pip install 'torch==2.11.*'; for the archive, PYTHON names another interpreter, and LIBTORCH a folder",
    })
}
