//! Kernels that exist only for the CPU, in fp32: the sources in `cpu/`.
//!
//! Maps are (batch, channels, height, width) and channels-last, and may be some channels of a wider map. An input
//! with another layout is copied first. `shim/cpu_kernels.cpp` checks all shapes, and a mismatch is a panic.
//! The kernels use as many threads as libtorch does, and that number changes no bit of a result.

mod conv;
mod folded;
mod norm;
mod orthogonal;

pub use conv::Conv;
pub use folded::FoldedConv;
pub use norm::Norm;
pub use orthogonal::{HostOrthogonaliser, Matrix};

use super::{Argument, launch_by_name};
use crate::ffi;
use std::ffi::CStr;
use tch::{Device, Kind, Tensor};

/// A set of vector instructions that this processor has. Each set rounds in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vectors {
    lanes: i64,
}

impl Vectors {
    /// The fastest set: AVX-512, else AVX2 with FMA, else the 128-bit vectors that every processor has.
    pub fn widest() -> Self {
        // SAFETY: takes no pointer.
        Self { lanes: unsafe { ffi::plumbline_cpu_widest_lanes() }.into() }
    }

    /// Every set that this processor has.
    pub fn all() -> impl Iterator<Item = Self> {
        [4, 8, 16].into_iter().filter(|&lanes| lanes <= Self::widest().lanes).map(|lanes| Self { lanes })
    }

    fn run<'a>(self, kernel: &CStr, arguments: impl IntoIterator<Item = Argument<'a>>) {
        let arguments: Vec<_> = [self.lanes.into()].into_iter().chain(arguments).collect();
        // SAFETY: for these kernels the shim checks every tensor's device, type, shape and strides.
        unsafe { launch_by_name(c"cpu", kernel, 1, 1, &arguments) }
    }
}

/// Writes the sum of one or more `terms` to `out`. All have the same multiple of 8 channels.
///
/// A term's height and width may be a whole number of times smaller: it is then upsampled by nearest neighbours. They
/// may also be that much larger: the cells within each cell of `out` are then added up, which is upsampling's gradient.
pub fn sum_maps(terms: &[&Tensor], out: &Tensor) {
    Vectors::widest().run(c"sum_maps", [&out].into_iter().chain(terms).map(|&map| map.into()));
}

/// Makes libtorch's threads sleep while they wait, for the rest of the process. By default they spin for
/// milliseconds after each operator, which takes cores from our kernels and from other programs.
pub fn stop_openmp_spinning() {
    // SAFETY: takes no pointer.
    ffi::check(unsafe { ffi::plumbline_stop_openmp_spinning() }).unwrap_or_else(|error| panic!("{error}"));
}

fn empty_map([batch, channels, height, width]: [i64; 4]) -> Tensor {
    let strides = [height * width * channels, 1, width * channels, channels];
    Tensor::empty_strided([batch, channels, height, width], strides, (Kind::Float, Device::Cpu))
}

fn shape_of(map: &Tensor) -> [i64; 4] {
    map.size().try_into().expect("a map has four axes")
}
