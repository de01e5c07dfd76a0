//! Recording tensor work once and replaying it: as a CUDA graph, or on the CPU as a tape of operators.

use crate::{Error, ffi};
use std::ffi::c_void;
use std::ptr;

/// Makes recordings.
#[derive(Clone, Copy, Debug)]
pub struct Recorder {
    /// The memory pool that the graphs share; `None` for tapes.
    pool: Option<[u64; 2]>,
}

impl Recorder {
    /// Records CUDA graphs on this thread's stream: see [`crate::cuda::enter`].
    ///
    /// The graphs share one memory pool, so a replay may overwrite any tensor that was made while
    /// recording another. Results must be written into tensors that existed before.
    pub fn cuda() -> Result<Self, Error> {
        let mut pool = [0; 2];
        // SAFETY: `pool` outlives the call.
        ffi::check(unsafe { ffi::plumbline_graph_pool(&mut pool) })?;
        Ok(Self { pool: Some(pool) })
    }

    /// Records CPU operators under a graph's rules: addresses, shapes and host numbers are frozen, and
    /// a replay runs no Rust. It is slower than eager work, and exists to test capture without a GPU.
    pub fn tape() -> Self {
        Self { pool: None }
    }

    /// Records the tensor operations of `work`. A tape also carries them out; a graph does not.
    ///
    /// The tensors that `work` touches must outlive the recording, and a graph needs the same work to
    /// have run eagerly once, so that cuDNN and cuBLAS have made their plans and workspaces.
    pub fn record<T>(&self, work: impl FnOnce() -> T) -> Result<(Recording, T), Error> {
        let mut raw = ptr::null_mut();
        // SAFETY: both pointers outlive the call.
        ffi::check(unsafe {
            match &self.pool {
                Some(pool) => ffi::plumbline_graph_new(pool, &mut raw),
                None => ffi::plumbline_tape_new(&mut raw),
            }
        })?;
        let mut recording = Recording { raw, unfinished: false };
        // SAFETY: `raw` is live until `recording` is dropped.
        ffi::check(unsafe { ffi::plumbline_recording_begin(raw) })?;
        recording.unfinished = true;
        let result = work();
        // SAFETY: as above.
        ffi::check(unsafe { ffi::plumbline_recording_end(raw) })?;
        recording.unfinished = false;
        Ok((recording, result))
    }
}

/// Work that can run again on the same buffers.
pub struct Recording {
    raw: *mut c_void,
    /// Set while the thread is capturing, so that a panic in the work ends the capture.
    unfinished: bool,
}

impl Recording {
    /// Runs the work on whatever its buffers hold now. A graph is only queued on the stream.
    pub fn replay(&self) -> Result<(), Error> {
        // SAFETY: `raw` is live until `self` is dropped.
        ffi::check(unsafe { ffi::plumbline_recording_replay(self.raw) })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        // SAFETY: made by the shim, and freed only here.
        unsafe {
            if self.unfinished {
                ffi::plumbline_recording_abandon(self.raw);
            }
            ffi::plumbline_recording_free(self.raw);
        }
    }
}

/// The operators that some CPU work called, backward passes included, with their shapes and host values.
///
/// Work is fit to capture if it gives the same trace on any data and has no [`host_reads`](Self::host_reads).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace(String);

/// Operators that make the host wait for a value or a shape. Indexing is among them because a boolean
/// index does so inside the kernel, as `index_put` does to stay deterministic.
const HOST_READS: [&str; 9] = [
    "aten::_local_scalar_dense",
    "aten::nonzero",
    "aten::masked_select",
    "aten::equal",
    "aten::_unique2",
    "aten::index",
    "aten::index_put",
    "aten::index_put_",
    "aten::_index_put_impl_",
];

impl Trace {
    /// Runs `work` and lists its operators.
    pub fn of(work: impl FnOnce()) -> Result<Self, Error> {
        let (tape, ()) = Recorder::tape().record(work)?;
        let mut listing = ptr::null();
        // SAFETY: `tape` is a live tape, and on success `listing` is a C string until the next call.
        unsafe {
            ffi::check(ffi::plumbline_tape_listing(tape.raw, &mut listing))?;
            Ok(Self(ffi::text(listing)))
        }
    }

    /// A line for each call: the operator's name, then its arguments.
    pub fn calls(&self) -> impl Iterator<Item = &str> {
        self.0.lines()
    }

    /// The calls that a CUDA graph cannot hold.
    pub fn host_reads(&self) -> Vec<&str> {
        self.calls().filter(|call| call.split(' ').next().is_some_and(|name| HOST_READS.contains(&name))).collect()
    }
}
