//! Compiling kernels with NVRTC, caching the result on disk, and loading it onto a GPU.

use crate::{Error, cuda, ffi};
use sha2::{Digest, Sha256};
use std::ffi::{CStr, CString, c_int};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::{fs, ptr, slice};

/// Kernels that are compiled together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Module {
    /// Batch norm, SiLU and the residual sum, in fp32.
    NormF32,
    /// The same in bf16, which needs compute capability 8.0.
    NormBf16,
    /// Assignment, and the class, box and mask terms.
    Loss,
    /// The keypoint terms.
    Keypoints,
    /// Clipping, MuSGD and the moving average.
    Update,
    /// Augmentation.
    Render,
}

macro_rules! sources {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../../kernels/", $file))),+) };
}

impl Module {
    /// Every module.
    pub const ALL: [Self; 6] = [Self::NormF32, Self::NormBf16, Self::Loss, Self::Keypoints, Self::Update, Self::Render];

    pub(super) fn name(self) -> &'static CStr {
        match self {
            Self::NormF32 => c"norm_f32",
            Self::NormBf16 => c"norm_bf16",
            Self::Loss => c"loss",
            Self::Keypoints => c"keypoints",
            Self::Update => c"update",
            Self::Render => c"render",
        }
    }

    /// The text that NVRTC compiles.
    pub fn source(self) -> String {
        let (activation, body) = match self {
            Self::NormF32 => ("float", sources!("eight.cuh", "norm.cu")),
            Self::NormBf16 => ("Bf16", sources!("eight.cuh", "norm.cu")),
            Self::Loss => ("float", sources!("dual.cuh", "boxes.cuh", "assign.cu", "loss.cu", "mask.cu")),
            Self::Keypoints => ("float", sources!("dual.cuh", "boxes.cuh", "flow.cu", "keypoints.cu")),
            Self::Update => ("float", sources!("update.cu", "newton_schulz.cu")),
            Self::Render => ("float", sources!("render.cu")),
        };
        format!("{}typedef {activation} Activation;\n{body}", sources!("prelude.cuh"))
    }

    /// Machine code for a compute capability, from `cache` if it is there and whole. Needs no GPU.
    pub fn binary(self, (major, minor): (i32, i32), cache: Option<&Path>) -> Result<Vec<u8>, Error> {
        let (source, architecture) = (self.source(), format!("sm_{major}{minor}"));
        // No fused multiply-adds in `render`: the GPU and the CPU must draw exactly the same pixels.
        let fused = self != Self::Render;
        let key = Sha256::digest(format!("{} {architecture} {fused} {source}", crate::libtorch_version()));
        let file = cache.map(|folder| folder.join(hex::encode(key)));
        // The driver does not validate machine code, so each entry ends with a digest that shows it to be complete.
        if let Some(entry) = file.as_ref().and_then(|file| fs::read(file).ok())
            && let Some((binary, digest)) = entry.split_last_chunk::<32>()
            && Sha256::digest(binary)[..] == digest[..]
        {
            return Ok(binary.to_vec());
        }
        let binary = compile(&source, &architecture, fused)?;
        if let (Some(folder), Some(file)) = (cache, file) {
            // If this fails, the only cost is that the next run compiles again.
            let _ = fs::create_dir_all(folder)
                .and_then(|()| fs::write(file, [&binary, &Sha256::digest(&binary)[..]].concat()));
        }
        Ok(binary)
    }

    /// Loads the module, once for each GPU. That must not happen during a capture, so a warm-up comes first.
    pub(super) fn load(self, gpu: usize) -> Result<(), Error> {
        static LOADED: Mutex<Vec<(Module, usize)>> = Mutex::new(Vec::new());
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if !loaded.contains(&(self, gpu)) {
            let gpus = cuda::gpus().map_err(|none| none.cause)?;
            let cache = crate::cache_folder().map(|folder| folder.join("kernels"));
            let binary = self.binary(gpus[gpu].capability, cache.as_deref())?;
            // SAFETY: `binary` is a whole cubin, which the driver copies.
            ffi::check(unsafe { ffi::plumbline_kernel_load(self.name().as_ptr(), gpu as c_int, binary.as_ptr()) })?;
            loaded.push((self, gpu));
        }
        Ok(())
    }
}

fn compile(source: &str, architecture: &str, fuse_multiply_adds: bool) -> Result<Vec<u8>, Error> {
    let [source, architecture] = [source, architecture].map(|text| CString::new(text).expect("our text has no NUL"));
    let (mut binary, mut length) = (ptr::null(), 0);
    // SAFETY: the pointers outlive the call, and on success `binary` holds `length` bytes until the next one.
    unsafe {
        ffi::check(ffi::plumbline_kernel_compile(
            source.as_ptr(),
            architecture.as_ptr(),
            fuse_multiply_adds,
            &mut binary,
            &mut length,
        ))?;
        Ok(slice::from_raw_parts(binary, length).to_vec())
    }
}
