use crate::{Error, ffi};
use std::ffi::c_void;
use tch::Tensor;

/// Copies host bytes into a tensor without waiting for the device, through pinned memory.
///
/// The bytes cross to the GPU on a stream of their own, while earlier work is still running. The target changes only
/// after that work. An upload waits for the one before it, so the host runs at most two steps ahead of the GPU.
/// All uploads through one `Staging` must go to the same device.
pub struct Staging(*mut c_void);

impl Default for Staging {
    fn default() -> Self {
        // SAFETY: takes no pointer.
        Self(unsafe { ffi::plumbline_staging_new() })
    }
}

impl Staging {
    /// Fills a contiguous `target` with `parts`, one after another. Their bytes must add up to its size.
    pub fn upload(&mut self, parts: &[&[u8]], target: &Tensor) -> Result<(), Error> {
        let (starts, lengths): (Vec<_>, Vec<_>) = parts.iter().map(|part| (part.as_ptr(), part.len())).unzip();
        // SAFETY: the shim reads `lengths[i]` bytes from `starts[i]` before it returns, and checks the target's size.
        ffi::check(unsafe {
            ffi::plumbline_staging_upload(self.0, starts.as_ptr(), lengths.as_ptr(), parts.len(), target.as_ptr())
        })
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // SAFETY: made by `plumbline_staging_new`, and freed only here.
        unsafe { ffi::plumbline_staging_free(self.0) }
    }
}
