//! Whether an installed PyTorch can serve the program.

use crate::{Problem, cannot_start};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const WANTED: &str = "2.11.";
const WANTED_CUDA: &str = "13.";
/// The program is linked against this build, so it has every symbol.
const LINKED_AGAINST: &str = "2.11.0+cu130";
const INSTALL: &str = "pip install 'torch==2.11.*', in its build for CUDA 13 (the default one) or for the CPU alone";

pub struct Torch {
    pub folder: PathBuf,
    version: String,
}

impl Torch {
    pub fn check(folder: PathBuf) -> Result<Self, Problem> {
        let problem =
            |fault: String| Problem { message: format!("the PyTorch in {} {fault}", folder.display()), help: INSTALL };
        // A libtorch without Python has only the header.
        let version = quoted_after(&folder.join("version.py"), "\n__version__")
            .or_else(|| quoted_after(&folder.join("include/torch/headeronly/version.h"), "#define TORCH_VERSION \\\n"));
        if let Some(version) = version.as_ref().filter(|version| !version.starts_with(WANTED)) {
            return Err(problem(format!("is {version}, and Plumbline needs {WANTED}x")));
        }
        if !folder.join("lib/libtorch_cpu.so").is_file() {
            return Err(problem(format!("has no lib/libtorch_cpu.so, and Plumbline needs that of {WANTED}x")));
        }
        let Some(version) = version else {
            return Err(problem(format!("is of an older or unknown version, and Plumbline needs {WANTED}x")));
        };
        // CUDA's structs differ between its major versions, which the loader would not notice.
        if let Some(cuda) =
            quoted_after(&folder.join("version.py"), "\ncuda").filter(|cuda| !cuda.starts_with(WANTED_CUDA))
        {
            return Err(problem(format!("is built for CUDA {cuda}, and Plumbline for CUDA {WANTED_CUDA}x")));
        }
        Ok(Self { folder, version })
    }

    pub fn has_cuda(&self) -> bool {
        self.folder.join("lib/libtorch_cuda.so").exists()
    }

    /// Has the loader list what is missing, as `ldd` does, without running the program.
    pub fn check_that_it_loads(&self, program: &Path, library_path: &OsStr) -> Result<(), Problem> {
        let mut trace = Command::new(program);
        trace.env("LD_LIBRARY_PATH", library_path).env("LD_TRACE_LOADED_OBJECTS", "1");
        if self.version != LINKED_AGAINST {
            // Looks up the symbols too, which takes longer.
            trace.env("LD_WARN", "1").env("LD_BIND_NOW", "1");
        }
        let output = trace.output().map_err(cannot_start)?;
        let listing = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();

        let torch = format!("PyTorch {} in {}", self.version, self.folder.display());
        let missing = BTreeSet::from_iter(listing.lines().filter(|line| line.contains("not found")).map(str::trim));
        if !missing.is_empty() {
            return Err(Problem {
                message: format!("with {torch}, libraries are missing: {}", Vec::from_iter(missing).join("; ")),
                help: "install PyTorch with its dependencies; for GLIBC, build Plumbline on this system or an older one",
            });
        }
        let needed_by_us = format!("({})", program.display());
        if listing.lines().any(|line| line.contains("undefined symbol") && line.ends_with(&needed_by_us)) {
            return Err(Problem { message: format!("{torch} lacks functions that the release has"), help: INSTALL });
        }
        Ok(())
    }
}

/// The first text in quotes between `marker` and the end of its line.
fn quoted_after(file: &Path, marker: &str) -> Option<String> {
    let text = format!("\n{}", fs::read_to_string(file).ok()?);
    let line = text.split_once(marker)?.1.lines().next()?;
    line.split(['\'', '"']).nth(1).map(str::to_owned)
}
