//! Compiles the C++ shim against the libtorch that torch-sys found. Needs neither nvcc nor a GPU.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    let lib = env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names libtorch's folder to its dependants");
    let lib = PathBuf::from(lib).canonicalize().expect("libtorch is missing: run `cargo xtask setup`");
    let torch = lib.parent().expect("lib/ lies inside libtorch");

    let mut shim = cc::Build::new();
    shim.cpp(true).std("c++17").warnings(false).include(torch.join("include"));
    // libtorch is built with NDEBUG, and some of its structs change layout without it.
    shim.define("NDEBUG", None);
    // The kernels' CPU build: rounding alike on every processor.
    shim.flags(["-fopenmp", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]).opt_level(2);
    shim.files(["shim/kernels.cpp", "shim/core.cpp", "shim/tape.cpp"]);
    shim.files(["shim/cpu_kernels.cpp", "shim/openmp.cpp"]);
    match cuda_headers(torch) {
        Some(headers) => {
            shim.include(headers).files(["shim/cuda.cpp", "shim/graph.cpp", "shim/nvrtc.cpp"]);
            println!("cargo::rustc-link-lib=c10_cuda");
            // torch-sys names it only if it was there when torch-sys was built, and set-up may add it later.
            println!("cargo::rustc-link-lib=torch_cuda");
            println!("cargo::rustc-cfg=cuda");
        }
        None => {
            shim.file("shim/no_cuda.cpp");
            supply_empty_cuda_library();
        }
    }
    shim.compile("plumbline_shim");
    compile_collectives(torch);
    compile_cpu_kernels();

    println!("cargo::rustc-check-cfg=cfg(cuda)");
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-changed=kernels");
    println!("cargo::rerun-if-changed=cpu");
    println!("cargo::rerun-if-changed={}", lib.display());
    println!("cargo::rerun-if-env-changed=CUDA_HOME");
    println!("cargo::metadata=libtorch_lib={}", lib.display());
    println!("cargo::rustc-link-arg=-Wl,-rpath,{}", lib.display());
}

/// torch-sys still asks the linker for `torch_cuda` if it was built before libtorch was replaced by a CPU-only one.
fn supply_empty_cuda_library() {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("no_cuda");
    fs::create_dir_all(&folder)
        .and_then(|()| fs::write(folder.join("libtorch_cuda.a"), "!<arch>\n"))
        .expect("OUT_DIR is writable");
    println!("cargo::rustc-link-search=native={}", folder.display());
}

/// The inner loops are compiled for each set of vector instructions, and the kernels pick one when they run.
fn compile_cpu_kernels() {
    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").flag("-fno-math-errno");
    let sources = ["conv", "moments", "norm", "orthogonal", "patch", "pool", "sum", "weight_grad", "winograd"]
        .map(|name| format!("cpu/{name}.cpp"));
    build.clone().opt_level(3).files(sources).compile("plumbline_cpu");

    let mut sets = vec![("4", &[][..])];
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|architecture| architecture == "x86_64") {
        sets.extend([("8", &["-mavx2", "-mfma"][..]), ("16", &["-mavx512f", "-mfma"])]);
    }
    build.opt_level(2).flag("-ffp-contract=fast").file("cpu/loops/all.cpp");
    for (lanes, flags) in sets {
        build.clone().define("LANES", lanes).flags(flags).compile(&format!("plumbline_loops{lanes}"));
    }
}

fn compile_collectives(torch: &Path) {
    // See shim/gloo_names.h.
    let stand_ins = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for name in ["algorithm", "common/error", "context", "rendezvous/store", "transport/device"] {
        let header = stand_ins.join(format!("gloo/{name}.h"));
        fs::create_dir_all(header.with_file_name(""))
            .and_then(|()| fs::write(header, ""))
            .expect("OUT_DIR is writable");
    }
    let mut group = cc::Build::new();
    // It only forwards calls, and its headers are large.
    group.cpp(true).std("c++17").warnings(false).opt_level(0).file("shim/group.cpp");
    group.includes([torch.join("include"), torch.join("include/torch/csrc/api/include"), stand_ins]);
    group.define("NDEBUG", None).define("USE_DISTRIBUTED", None).define("USE_C10D_GLOO", None);
    // NCCL's version decides the layout of libtorch's options, so only the wheel's own header will do.
    let nccl = torch.join("../nvidia/nccl/include");
    if let Some(cuda) = cuda_headers(torch).filter(|_| nccl.join("nccl.h").exists()) {
        group.includes([cuda, nccl]).define("USE_C10D_NCCL", None);
    }
    group.compile("plumbline_group");
}

/// The CUDA headers that libtorch's own headers include: beside a wheel, or in a toolkit.
fn cuda_headers(torch: &Path) -> Option<PathBuf> {
    if !torch.join("lib/libtorch_cuda.so").exists() {
        return None;
    }
    let toolkit = env::var_os("CUDA_HOME").map_or_else(|| PathBuf::from("/usr/local/cuda"), PathBuf::from);
    let places = [torch.join("../nvidia/cu13/include"), toolkit.join("include")];
    let found = places.into_iter().find(|place| place.join("crt/host_defines.h").exists());
    if found.is_none() {
        println!(
            "cargo::warning=this libtorch has CUDA but its headers are missing, so the build is CPU-only: \
             pip install 'nvidia-cuda-crt==13.0.*' 'nvidia-cuda-cccl==13.0.*' beside it, or set CUDA_HOME"
        );
    }
    found
}
