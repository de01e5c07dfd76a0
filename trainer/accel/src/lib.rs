//! Safe wrappers over the parts of libtorch that tch lacks. All of Plumbline's `unsafe` is here.
//!
//! This crate serves `plumbline-trainer` and changes with it.

pub mod cuda;
mod ffi;
mod gradients;
pub mod group;
pub mod kernels;
mod recording;
mod staging;

pub use gradients::gradients;
pub use recording::{Recorder, Recording, Trace};
pub use staging::Staging;

use std::path::PathBuf;
use std::{env, fmt};

/// libtorch's error message, without its C++ stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// The version of the libtorch headers that this binary was built with.
pub fn libtorch_version() -> String {
    // SAFETY: the shim returns a string literal.
    unsafe { ffi::text(ffi::plumbline_libtorch_version()) }
}

/// The user's folder for compiled kernels and for the verdicts of checks. Anything in it can be made again.
pub fn cache_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("plumbline"))
}

/// Restricts the whole process to algorithms that repeat bit for bit, or lets cuDNN pick the fastest.
pub fn set_deterministic(on: bool) -> Result<(), Error> {
    // SAFETY: takes no pointer.
    ffi::check(unsafe { ffi::plumbline_set_deterministic(on) })
}

/// Tells glibc's allocator to keep freed memory for the rest of the process.
///
/// By default it hands every large tensor back to the kernel, and a CPU step then spends much of its
/// time faulting the same pages in again.
pub fn keep_freed_memory() {
    // SAFETY: takes no pointer, and mallopt locks the allocator.
    unsafe { ffi::plumbline_keep_freed_memory() }
}
