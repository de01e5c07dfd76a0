//! Recording tensor work once and replaying it: as a CUDA graph, or on the CPU as a tape of operators.

use crate::{Error, ffi};
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

/// Makes recordings. Its clones share one memory pool.
#[derive(Clone)]
pub struct Recorder {
    /// `None` for tapes.
    pool: Option<Rc<Pool>>,
}

/// GPU memory for graphs. It is released when its recorders and their recordings have all been dropped.
struct Pool(*mut c_void);

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: made by the shim, and freed only here. Each graph holds a reference, so none is left.
        unsafe { ffi::plumbline_pool_free(self.0) }
    }
}

/// Ends a warm-up when it is dropped, so also after a panic.
struct WarmUp<'a>(&'a Pool);

impl Drop for WarmUp<'_> {
    fn drop(&mut self) {
        // SAFETY: the pool is borrowed, and so is live.
        unsafe { ffi::plumbline_pool_end_warm_up(self.0.0) }
    }
}

impl Recorder {
    /// Records CUDA graphs on this thread's stream: see [`crate::cuda::enter`].
    ///
    /// The graphs share one memory pool, so a replay may overwrite any tensor that was made while warming up or
    /// recording another. Results that must last go into tensors that existed before.
    pub fn cuda() -> Result<Self, Error> {
        let mut pool = ptr::null_mut();
        // SAFETY: `pool` outlives the call.
        ffi::check(unsafe { ffi::plumbline_pool_new(&mut pool) })?;
        Ok(Self { pool: Some(Rc::new(Pool(pool))) })
    }

    /// Records CPU operators under a graph's rules: addresses, shapes and host numbers are frozen, and
    /// a replay runs no Rust. It is slower than eager work, and exists to test capture without a GPU.
    pub fn tape() -> Self {
        Self { pool: None }
    }

    /// Runs `work` eagerly, in the memory that the graphs already hold, so that it needs none of its own.
    ///
    /// A graph needs the same work to have run like this once, so that cuDNN and cuBLAS have made their plans.
    pub fn warm_up<T>(&self, work: impl FnOnce() -> T) -> Result<T, Error> {
        let Some(pool) = &self.pool else { return Ok(work()) };
        // SAFETY: the pool is live.
        ffi::check(unsafe { ffi::plumbline_pool_begin_warm_up(pool.0) })?;
        let _warm_up = WarmUp(pool);
        Ok(work())
    }

    /// Records the tensor operations of `work`. A tape also carries them out; a graph does not.
    ///
    /// The tensors that `work` touches must outlive the recording.
    pub fn record<T>(&self, work: impl FnOnce() -> T) -> Result<(Recording, T), Error> {
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call, and the recording keeps the pool alive.
        ffi::check(unsafe {
            match &self.pool {
                Some(pool) => ffi::plumbline_graph_new(pool.0, &mut raw),
                None => ffi::plumbline_tape_new(&mut raw),
            }
        })?;
        let mut recording = Recording { raw, unfinished: false, _pool: self.pool.clone() };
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
    _pool: Option<Rc<Pool>>,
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
