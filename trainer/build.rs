//! Lets this package's binaries, and those of its users, find libtorch without `LD_LIBRARY_PATH`.

fn main() {
    let folder = std::env::var("DEP_PLUMBLINE_ACCEL_LIBTORCH_LIB").expect("plumbline-accel names libtorch's folder");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    println!("cargo::metadata=libtorch_lib={folder}");
    println!("cargo::rerun-if-changed=build.rs");
}
