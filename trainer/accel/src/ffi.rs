//! The functions of `shim/`.

use crate::Error;
use std::ffi::{CStr, c_char, c_int, c_void};
use torch_sys::C_tensor;

/// Null on success; else a message that is valid until this thread's next call into the shim.
#[repr(transparent)]
#[must_use]
pub struct Failure(*const c_char);

unsafe extern "C" {
    pub fn plumbline_libtorch_version() -> *const c_char;
    pub fn plumbline_set_deterministic(on: bool) -> Failure;
    pub fn plumbline_keep_freed_memory();
    pub fn plumbline_stop_openmp_spinning() -> Failure;
    pub fn plumbline_cpu_widest_lanes() -> c_int;
    pub fn plumbline_gradients(
        outputs: *const *const C_tensor,
        output_grads: *const *const C_tensor,
        output_count: usize,
        inputs: *const *const C_tensor,
        input_count: usize,
        gradients: *mut *mut C_tensor,
    ) -> Failure;

    pub fn plumbline_staging_new() -> *mut c_void;
    pub fn plumbline_staging_free(staging: *mut c_void);
    pub fn plumbline_staging_upload(
        staging: *mut c_void,
        parts: *const *const u8,
        lengths: *const usize,
        count: usize,
        target: *const C_tensor,
    ) -> Failure;

    pub fn plumbline_recording_begin(recording: *mut c_void) -> Failure;
    pub fn plumbline_recording_end(recording: *mut c_void) -> Failure;
    pub fn plumbline_recording_replay(recording: *mut c_void) -> Failure;
    pub fn plumbline_recording_abandon(recording: *mut c_void);
    pub fn plumbline_recording_free(recording: *mut c_void);
    pub fn plumbline_tape_new(tape: *mut *mut c_void) -> Failure;
    pub fn plumbline_tape_listing(tape: *mut c_void, listing: *mut *const c_char) -> Failure;

    pub fn plumbline_kernel_compile(
        source: *const c_char,
        architecture: *const c_char,
        fuse_multiply_adds: bool,
        binary: *mut *const u8,
        length: *mut usize,
    ) -> Failure;
    pub fn plumbline_kernel_load(module: *const c_char, device: c_int, binary: *const u8) -> Failure;
    pub fn plumbline_kernel_launch(
        module: *const c_char,
        name: *const c_char,
        blocks: i64,
        threads: i64,
        tensors: *const *const C_tensor,
        tensor_count: usize,
        integers: *const i64,
        integer_count: usize,
        reals: *const f64,
        real_count: usize,
    ) -> Failure;

    pub fn plumbline_store_open(
        host: *const c_char,
        port: u16,
        listener: c_int,
        timeout_ms: i64,
        prefix: *const c_char,
        store: *mut *mut c_void,
    ) -> Failure;
    pub fn plumbline_store_set(store: *mut c_void, key: *const c_char, text: *const c_char) -> Failure;
    pub fn plumbline_store_get(store: *mut c_void, key: *const c_char, text: *mut *const c_char) -> Failure;
    pub fn plumbline_store_add(store: *mut c_void, key: *const c_char, amount: i64, total: *mut i64) -> Failure;
    pub fn plumbline_group_gloo(
        store: *mut c_void,
        rank: c_int,
        size: c_int,
        address: *const c_char,
        connect_ms: i64,
        timeout_ms: i64,
        group: *mut *mut c_void,
    ) -> Failure;
    pub fn plumbline_group_nccl(
        store: *mut c_void,
        rank: c_int,
        size: c_int,
        device: c_int,
        timeout_ms: i64,
        group: *mut *mut c_void,
    ) -> Failure;
    pub fn plumbline_group_sum(group: *mut c_void, tensor: *const C_tensor) -> Failure;
    pub fn plumbline_group_broadcast(group: *mut c_void, tensor: *const C_tensor) -> Failure;
    pub fn plumbline_group_gather(group: *mut c_void, part: *const C_tensor, rows: *const C_tensor) -> Failure;
    pub fn plumbline_exit_now(status: c_int) -> !;

    pub fn plumbline_cuda_count(count: *mut c_int, driver_version: *mut c_int, has_fault: *mut bool) -> Failure;
    pub fn plumbline_cuda_describe(
        index: c_int,
        name: *mut *const c_char,
        major: *mut c_int,
        minor: *mut c_int,
        bytes: *mut u64,
    ) -> Failure;
    pub fn plumbline_cuda_enter(index: c_int) -> Failure;
    pub fn plumbline_cuda_peak_reserved(index: c_int, bytes: *mut u64) -> Failure;
    pub fn plumbline_cuda_release_cache() -> Failure;
    pub fn plumbline_pool_new(pool: *mut *mut c_void) -> Failure;
    pub fn plumbline_pool_begin_warm_up(pool: *mut c_void) -> Failure;
    pub fn plumbline_pool_end_warm_up(pool: *mut c_void);
    pub fn plumbline_pool_free(pool: *mut c_void);
    pub fn plumbline_graph_new(pool: *mut c_void, graph: *mut *mut c_void) -> Failure;
}

/// Must be given a call's result before the thread calls the shim again.
pub fn check(failure: Failure) -> Result<(), Error> {
    // SAFETY: only the shim makes a `Failure`, and it is null or a C string.
    if failure.0.is_null() { Ok(()) } else { Err(Error(unsafe { text(failure.0) })) }
}

/// # Safety
///
/// `pointer` must be a live C string.
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}
