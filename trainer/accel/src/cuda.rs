//! Finding and entering GPUs.

use crate::{Error, ffi};
use std::ffi::c_int;
use std::{env, fs, ptr};

/// A CUDA device.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// The product name.
    pub name: String,
    /// The compute capability, such as (9, 0).
    pub capability: (i32, i32),
    /// All of its memory, used or not.
    pub memory_bytes: u64,
    /// The newest CUDA that its driver supports, and the driver's release if the system tells it.
    pub driver: String,
}

/// Why no GPU is listed.
#[derive(Clone, Debug)]
pub struct NoGpu {
    /// In words for the user.
    pub cause: Error,
    /// True if there is a driver that does not work. False if the machine or this build simply has no GPU.
    pub is_fault: bool,
}

/// Every visible GPU, in CUDA's order. This creates no CUDA context.
pub fn gpus() -> Result<Vec<Gpu>, NoGpu> {
    let (mut count, mut cuda_version, mut has_fault) = (0, 0, false);
    // SAFETY: the three results outlive the call.
    let counted = ffi::check(unsafe { ffi::plumbline_cuda_count(&mut count, &mut cuda_version, &mut has_fault) });
    // A user who has hidden the GPUs does not care about the state of their driver.
    let are_hidden = env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|list| list.is_empty() || list == "-1");
    counted.map_err(|cause| NoGpu { cause, is_fault: has_fault && !are_hidden })?;

    let release = fs::read_to_string("/sys/module/nvidia/version").unwrap_or_default();
    let driver = format!("CUDA {}.{} {release}", cuda_version / 1000, cuda_version % 1000 / 10);
    let described: Result<_, _> = (0..count).map(|index| describe(index, driver.trim())).collect();
    described.map_err(|cause| NoGpu { cause, is_fault: true })
}

fn describe(index: c_int, driver: &str) -> Result<Gpu, Error> {
    let (mut name, mut major, mut minor, mut memory_bytes) = (ptr::null(), 0, 0, 0);
    // SAFETY: the four results outlive the call, and on success `name` points into libtorch's static table.
    let name = unsafe {
        ffi::check(ffi::plumbline_cuda_describe(index, &mut name, &mut major, &mut minor, &mut memory_bytes))?;
        ffi::text(name)
    };
    Ok(Gpu { name, capability: (major, minor), memory_bytes, driver: driver.to_owned() })
}

/// Moves this thread's work to a stream of its own on a GPU, since the default stream cannot be captured.
pub fn enter(index: usize) -> Result<(), Error> {
    // SAFETY: takes no pointer.
    ffi::check(unsafe { ffi::plumbline_cuda_enter(index as c_int) })
}

/// Gives the memory that libtorch has cached, and that no tensor or graph uses, back to the driver.
pub fn release_cached_memory() -> Result<(), Error> {
    // SAFETY: takes no pointer.
    ffi::check(unsafe { ffi::plumbline_cuda_release_cache() })
}

/// The most memory that libtorch's allocator has held on a GPU, in bytes.
pub fn peak_reserved_bytes(index: usize) -> Result<u64, Error> {
    let mut bytes = 0;
    // SAFETY: `bytes` outlives the call.
    ffi::check(unsafe { ffi::plumbline_cuda_peak_reserved(index as c_int, &mut bytes) })?;
    Ok(bytes)
}
