//! Finds libtorch as any user of the trainer library does.

fn main() {
    if let Ok(folder) = std::env::var("DEP_PLUMBLINE_TRAINER_LIBTORCH_LIB") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
