//! Finding and entering GPUs.

use crate::{Error, ffi};
use std::ffi::c_int;
use std::ptr;

/// A CUDA device.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// The product name.
    pub name: String,
    /// The compute capability, such as (9, 0).
    pub capability: (i32, i32),
    /// All of its memory, used or not.
    pub memory_bytes: u64,
}

/// Every visible GPU, in CUDA's order, or the reason why there is none.
pub fn gpus() -> Result<Vec<Gpu>, Error> {
    let mut count = 0;
    // SAFETY: `count` outlives the call.
    ffi::check(unsafe { ffi::plumbline_cuda_count(&mut count) })?;
    (0..count).map(describe).collect()
}

fn describe(index: c_int) -> Result<Gpu, Error> {
    let (mut name, mut major, mut minor, mut memory_bytes) = (ptr::null(), 0, 0, 0);
    // SAFETY: the four results outlive the call, and on success `name` points into libtorch's static table.
    let name = unsafe {
        ffi::check(ffi::plumbline_cuda_describe(index, &mut name, &mut major, &mut minor, &mut memory_bytes))?;
        ffi::text(name)
    };
    Ok(Gpu { name, capability: (major, minor), memory_bytes })
}

/// Moves this thread's work to a stream of its own on a GPU, since the default stream cannot be captured.
pub fn enter(index: usize) -> Result<(), Error> {
    // SAFETY: takes no pointer.
    ffi::check(unsafe { ffi::plumbline_cuda_enter(index as c_int) })
}

/// The most memory that libtorch's allocator has held on a GPU, in bytes.
pub fn peak_reserved_bytes(index: usize) -> Result<u64, Error> {
    let mut bytes = 0;
    // SAFETY: `bytes` outlives the call.
    ffi::check(unsafe { ffi::plumbline_cuda_peak_reserved(index as c_int, &mut bytes) })?;
    Ok(bytes)
}
