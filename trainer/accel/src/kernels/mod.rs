//! Plumbline's own kernels. Each is one source in `kernels/`, which NVRTC compiles for a GPU and the build for the CPU.
//!
//! The wrappers check every shape and index that a kernel relies on. Like tch's operators, they panic on misuse
//! and when libtorch fails.

pub mod cpu;
mod keypoints;
mod loss;
mod mask;
mod module;
mod newton_schulz;
mod norm;
mod render;
mod trials;
mod update;

pub use cpu::{HostOrthogonaliser, Matrix};
pub use keypoints::{FLOW_WEIGHTS, KeypointLoss, keypoint_loss};
pub use loss::{BranchLoss, BranchResult, branch_loss};
pub use mask::{MaskLoss, mask_loss, semantic_loss};
pub use module::Module;
pub use newton_schulz::TiledOrthogonaliser;
pub use norm::{Activation, Destination, Norm, Piece};
pub use render::{Paste, Recipe, Source, Tile, render};
pub use trials::{Trial, difference};
pub use update::{Update, UpdateBuffers, UpdateRule};

use crate::ffi;
use std::cell::RefCell;
use std::ffi::CStr;
use std::{panic, ptr};
use tch::{Device, Tensor};

/// How work is cut into blocks and threads. It decides the order of sums, and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grid {
    /// Many threads a block. On the CPU this is slow, and runs exactly what a GPU would.
    Gpu,
    /// Blocks that fit a CPU's cache, with as few threads as the kernel allows.
    Cpu,
}

/// The most threads in a block, as in `prelude.cuh`.
const MOST_THREADS: i64 = 256;

impl Grid {
    fn threads(self, on_gpu: i64) -> i64 {
        if self == Self::Gpu { on_gpu } else { 1 }
    }
}

fn blocks(count: i64, span: i64) -> i64 {
    (count + span - 1) / span
}

/// One argument of a kernel.
pub enum Argument<'a> {
    /// The address of a tensor's first element, or null.
    Pointer(Option<&'a Tensor>),
    /// An `i64`.
    Integer(i64),
    /// A `double`.
    Real(f64),
}

macro_rules! argument {
    ($($type:ty => $variant:ident),+) => {$(
        impl<'a> From<$type> for Argument<'a> {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}
argument!(&'a Tensor => Pointer, Option<&'a Tensor> => Pointer, i64 => Integer, bool => Integer, f64 => Real);

/// A kernel's arguments, in the order of its parameters.
macro_rules! arguments {
    ($($value:expr),+ $(,)?) => { [$($crate::kernels::Argument::from($value)),+] };
}
use arguments;

/// One launch of a kernel.
#[allow(missing_docs, reason = "the names are CUDA's")]
pub struct Launch<'a> {
    pub module: Module,
    pub name: &'a CStr,
    pub blocks: i64,
    pub threads: i64,
    pub arguments: &'a [Argument<'a>],
}

type Launcher = Box<dyn FnMut(&Launch<'_>)>;

thread_local! {
    static LAUNCHER: RefCell<Option<Launcher>> = const { RefCell::new(None) };
}

/// For tests: hands the launches that `work` makes on this thread to `launcher`, which runs them in place of a device.
pub fn with_launcher<T>(launcher: impl FnMut(&Launch<'_>) + 'static, work: impl FnOnce() -> T) -> T {
    LAUNCHER.set(Some(Box::new(launcher)));
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(work));
    LAUNCHER.set(None);
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Runs a kernel on the device of its first argument. The shim checks the number and the types of the arguments.
///
/// # Safety
///
/// The tensors must be as large, and as aligned, as the kernel takes them to be.
unsafe fn launch(module: Module, name: &CStr, blocks: i64, threads: i64, arguments: &[Argument<'_>]) {
    let substitute = |launcher: &mut Launcher| launcher(&Launch { module, name, blocks, threads, arguments });
    if LAUNCHER.with_borrow_mut(|launcher| launcher.as_mut().map(substitute)).is_some() {
        return;
    }
    if let Argument::Pointer(Some(first)) = arguments[0]
        && let Device::Cuda(index) = first.device()
    {
        module.load(index).unwrap_or_else(|error| panic!("{error}"));
    }
    // SAFETY: the caller's promise.
    unsafe { launch_by_name(module.name(), name, blocks, threads, arguments) }
}

/// # Safety
///
/// As for [`launch`].
unsafe fn launch_by_name(module: &CStr, name: &CStr, blocks: i64, threads: i64, arguments: &[Argument<'_>]) {
    let (mut tensors, mut integers, mut reals) = (Vec::new(), Vec::new(), Vec::new());
    for argument in arguments {
        match *argument {
            Argument::Pointer(tensor) => tensors.push(tensor.map_or(ptr::null(), Tensor::as_ptr)),
            Argument::Integer(value) => integers.push(value),
            Argument::Real(value) => reals.push(value),
        }
    }
    // SAFETY: the lists have the lengths given and outlive the call; the rest is the caller's promise.
    let outcome = ffi::check(unsafe {
        ffi::plumbline_kernel_launch(
            module.as_ptr(),
            name.as_ptr(),
            blocks,
            threads,
            tensors.as_ptr(),
            tensors.len(),
            integers.as_ptr(),
            integers.len(),
            reals.as_ptr(),
            reals.len(),
        )
    });
    outcome.unwrap_or_else(|error| panic!("{error}"));
}

#[track_caller]
fn assert_dense(tensor: &Tensor, shape: &[i64]) {
    assert!(tensor.size() == shape && tensor.is_contiguous(), "{:?} is not a dense {shape:?}", tensor.size());
}
