//! Finds libtorch as any user of the trainer library does.

use std::path::Path;

fn main() {
    if let Ok(folder) = std::env::var("DEP_PLUMBLINE_TRAINER_LIBTORCH_LIB") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
        // The null GPU is compiled against the headers that lie beside PyTorch's CUDA wheel.
        let libtorch = Path::new(&folder).parent().expect("lib/ lies inside libtorch");
        if libtorch.join("../nvidia/cu13/include/crt/host_defines.h").exists() {
            println!("cargo::rustc-cfg=null_gpu");
            println!("cargo::rustc-env=LIBTORCH_FOLDER={}", libtorch.display());
        }
    }
    println!("cargo::rustc-check-cfg=cfg(null_gpu)");
    println!("cargo::rerun-if-changed=build.rs");
}
