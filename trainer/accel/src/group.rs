//! Several processes, on libtorch's c10d.
//!
//! Stores and groups live until the process ends: taking one down waits for peers that may be dead, and with NCCL
//! for every graph that holds its collectives. A process that has made one ends by [`exit_now`].

use crate::{Error, ffi};
use std::ffi::{CString, c_int, c_void};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::IntoRawFd;
use std::ptr;
use std::time::Duration;
use tch::Tensor;

/// A connection to the key-value store at which the ranks meet.
pub struct Store(*mut c_void);

// SAFETY: a TCPStore belongs to no thread.
unsafe impl Send for Store {}

fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|cause| Error(cause.to_string()))
}

impl Store {
    /// Connects to the store at `address`, and with a `listener` also serves it. Every key gets `prefix`.
    pub fn open(
        address: SocketAddr,
        listener: Option<TcpListener>,
        prefix: &str,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let (host, prefix) = (c_string(&address.ip().to_string())?, c_string(prefix)?);
        let (listener, timeout) = (listener.map_or(-1, IntoRawFd::into_raw_fd), timeout.as_millis() as i64);
        let mut raw = ptr::null_mut();
        // SAFETY: the strings and `raw` outlive the call, and the listener is the store's from here on.
        ffi::check(unsafe {
            ffi::plumbline_store_open(host.as_ptr(), address.port(), listener, timeout, prefix.as_ptr(), &mut raw)
        })?;
        Ok(Self(raw))
    }

    /// Sets a key.
    pub fn set(&self, key: &str, text: &str) -> Result<(), Error> {
        let (key, text) = (c_string(key)?, c_string(text)?);
        // SAFETY: the store is never freed, and the strings outlive the call.
        ffi::check(unsafe { ffi::plumbline_store_set(self.0, key.as_ptr(), text.as_ptr()) })
    }

    /// Does not wait for the key to be set.
    pub fn get(&self, key: &str) -> Result<Option<String>, Error> {
        let (key, mut text) = (c_string(key)?, ptr::null());
        // SAFETY: as above. On success `text` is null, or a C string until the next call.
        unsafe {
            ffi::check(ffi::plumbline_store_get(self.0, key.as_ptr(), &mut text))?;
            Ok((!text.is_null()).then(|| ffi::text(text)))
        }
    }

    /// Adds to a counter, which starts at 0, and returns its new value.
    pub fn add(&self, key: &str, amount: i64) -> Result<i64, Error> {
        let (key, mut total) = (c_string(key)?, 0);
        // SAFETY: as above.
        ffi::check(unsafe { ffi::plumbline_store_add(self.0, key.as_ptr(), amount, &mut total) })?;
        Ok(total)
    }
}

/// Collectives. Every rank must make the same calls in the same order, on dense tensors of one shape and kind.
#[derive(Clone, Copy, Debug)]
pub struct Group(*mut c_void);

impl Group {
    /// How long a collective waits for a rank that lives. One rank may be scoring a large validation set meanwhile.
    const TIMEOUT_MS: i64 = 30 * 60 * 1000;

    /// For host tensors. It listens at `address`, unless `GLOO_SOCKET_IFNAME` names an interface.
    pub fn gloo(store: &Store, rank: usize, size: usize, address: IpAddr, timeout: Duration) -> Result<Self, Error> {
        let (address, mut raw) = (c_string(&address.to_string())?, ptr::null_mut());
        let (rank, size, connect_ms) = (rank as c_int, size as c_int, timeout.as_millis() as i64);
        // SAFETY: the store is never freed, and `address` and `raw` outlive the call.
        ffi::check(unsafe {
            ffi::plumbline_group_gloo(store.0, rank, size, address.as_ptr(), connect_ms, Self::TIMEOUT_MS, &mut raw)
        })?;
        Ok(Self(raw))
    }

    /// For tensors on the GPU of this index.
    pub fn nccl(store: &Store, rank: usize, size: usize, device: usize) -> Result<Self, Error> {
        let ([rank, size, device], mut raw) = ([rank, size, device].map(|number| number as c_int), ptr::null_mut());
        // SAFETY: as above.
        ffi::check(unsafe { ffi::plumbline_group_nccl(store.0, rank, size, device, Self::TIMEOUT_MS, &mut raw) })?;
        Ok(Self(raw))
    }

    /// Replaces `tensor` by its sum over the ranks. On a GPU this is only queued, and can be captured.
    pub fn sum(self, tensor: &Tensor) -> Result<(), Error> {
        // SAFETY: the group is never freed, and the tensor outlives the call.
        ffi::check(unsafe { ffi::plumbline_group_sum(self.0, tensor.as_ptr()) })
    }

    /// Replaces `tensor` by rank 0's.
    pub fn broadcast(self, tensor: &Tensor) -> Result<(), Error> {
        // SAFETY: as above.
        ffi::check(unsafe { ffi::plumbline_group_broadcast(self.0, tensor.as_ptr()) })
    }

    /// Rank 0 alone gives `rows`, (ranks, …), and gets each rank's `part` there.
    pub fn gather(self, part: &Tensor, rows: Option<&Tensor>) -> Result<(), Error> {
        let rows = rows.map_or(ptr::null(), Tensor::as_ptr);
        // SAFETY: as above.
        ffi::check(unsafe { ffi::plumbline_group_gather(self.0, part.as_ptr(), rows) })
    }
}

/// Ends the process without libtorch's and CUDA's exit handlers, which may wait for a collective for ever.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: takes no pointer.
    unsafe { ffi::plumbline_exit_now(status.into()) }
}
