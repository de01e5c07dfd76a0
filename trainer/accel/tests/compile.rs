//! The kernels compile for GPUs. NVRTC needs none.

use plumbline_accel::kernels::Module;
use std::fs;

const ELF: &[u8] = b"\x7fELF";

#[test]
#[cfg_attr(not(cuda), ignore = "this libtorch has no CUDA")]
fn every_module_compiles_for_each_supported_generation() {
    for module in Module::ALL {
        // Turing has no bf16. Then A100, L4 and RTX 40, H100, and RTX 50.
        let capabilities = [(7, 5), (8, 0), (8, 9), (9, 0), (12, 0)];
        for capability in &capabilities[usize::from(module == Module::NormBf16)..] {
            let binary = module.binary(*capability, None).unwrap_or_else(|error| panic!("{module:?}: {error}"));
            assert!(binary.starts_with(ELF), "{module:?} for {capability:?}");
        }
    }
}

#[test]
#[cfg_attr(not(cuda), ignore = "this libtorch has no CUDA")]
fn a_cache_entry_is_used_only_while_it_is_whole() {
    let cache = tempfile::tempdir().unwrap();
    let compile = || Module::Update.binary((9, 0), Some(cache.path())).unwrap();
    let binary = compile();
    let entry = fs::read_dir(cache.path()).unwrap().next().unwrap().unwrap().path();
    let (whole, written) = (fs::read(&entry).unwrap(), entry.metadata().unwrap().modified().unwrap());
    assert!(compile() == binary && entry.metadata().unwrap().modified().unwrap() == written);
    fs::write(&entry, &whole[..100]).unwrap();
    assert!(compile() == binary && fs::read(&entry).unwrap() == whole);
}
