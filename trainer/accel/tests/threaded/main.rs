//! The kernels' CUDA-only branches, on real threads under the sanitizers.
//!
//! The program under test is the very text that NVRTC compiles, and its launches come from the real wrappers. So a
//! changed kernel needs no change here, and a new one only needs to be part of a [`Trial`].

use plumbline_accel::kernels::{Argument, Launch, Module, Trial, difference, with_launcher};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use tch::{Device, Kind, Tensor};

const TRIALS: [Trial; 7] = [
    Trial::Render,
    Trial::Norm(Kind::Float),
    Trial::Norm(Kind::BFloat16),
    Trial::BoxLoss,
    Trial::MaskLoss,
    Trial::KeypointLoss,
    Trial::Update,
];

/// A running program that holds the kernels of some modules.
struct ThreadedDevice {
    program: Child,
    never_launched: BTreeSet<String>,
}

impl ThreadedDevice {
    fn start(modules: &[Module], sanitizers: &str, edit: fn(String) -> String) -> Self {
        let (mut text, mut kernels) = (include_str!("cuda.h").to_owned(), BTreeSet::new());
        for module in modules {
            // Without C linkage, since two modules have kernels of the same names.
            let source = edit(module.source()).replace("extern \"C\"", "");
            let names = source.lines().filter_map(|line| line.strip_prefix("KERNEL(")?.split(',').next());
            kernels.extend(names.map(|name| format!("{module:?}::{name}")));
            text += &format!("namespace {module:?} {{\n{source}}}\n");
        }
        let table: Vec<_> = kernels.iter().map(|kernel| format!("{{\"{kernel}\", run<{kernel}>}}")).collect();
        text += &format!("{}int main() {{ return serve({{{}}}); }}\n", include_str!("device.h"), table.join(", "));

        let folder = tempfile::tempdir().unwrap();
        let (source, binary) = (folder.path().join("kernels.cpp"), folder.path().join("kernels"));
        fs::write(&source, text).unwrap();
        let mut compiler = Command::new("c++");
        compiler.args(["-std=c++20", "-O1", "-g1", "-pthread", "-ffp-contract=off", "-fno-strict-aliasing"]);
        compiler.args([&format!("-fsanitize={sanitizers}"), "-fno-sanitize-recover=all"]);
        assert!(compiler.arg(&source).arg("-o").arg(&binary).status().unwrap().success());

        // The sanitizers of older compilers crash if addresses are randomised as widely as newer kernels do.
        let fixed_addresses =
            Command::new("setarch").args(["-R", "true"]).output().is_ok_and(|ran| ran.status.success());
        let mut command = Command::new(if fixed_addresses { "setarch" } else { "env" });
        command.args(fixed_addresses.then_some("-R")).arg(&binary);
        command.env("TSAN_OPTIONS", "halt_on_error=1").env("ASAN_OPTIONS", "detect_leaks=0");
        let mut program = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // The folder is deleted on return, so the program must have started by then.
        program.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("the program starts");
        Self { program, never_launched: kernels }
    }

    fn launch(&mut self, launch: &Launch<'_>) {
        let kernel = format!("{:?}::{}", launch.module, launch.name.to_string_lossy());
        if self.exchange(&kernel, launch).is_err() {
            let report = io::read_to_string(self.program.stderr.take().unwrap()).unwrap();
            panic!("{kernel} failed:\n{report}");
        }
        self.never_launched.remove(&kernel);
    }

    /// Speaks the protocol of `device.h`.
    fn exchange(&mut self, kernel: &str, launch: &Launch<'_>) -> io::Result<()> {
        let buffers = buffers_of(launch);
        let mut request = format!("{kernel} {} {} {}\n", launch.blocks, launch.threads, buffers.len()).into_bytes();
        for buffer in &buffers {
            request.extend(buffer.len().to_ne_bytes());
            // SAFETY: the range lies within the memory of the launch's tensors, which are borrowed.
            request.extend(unsafe { std::slice::from_raw_parts(buffer.start as *const u8, buffer.len()) });
        }
        for argument in launch.arguments {
            match *argument {
                Argument::Integer(value) => request.extend(value.to_ne_bytes()),
                Argument::Real(value) => request.extend(value.to_ne_bytes()),
                Argument::Pointer(None) => request.extend([-1i64, 0].map(i64::to_ne_bytes).as_flattened()),
                Argument::Pointer(Some(tensor)) => {
                    let start = addresses(tensor).start;
                    let index = buffers.iter().position(|buffer| buffer.contains(&start)).unwrap();
                    request.extend([index, start - buffers[index].start].map(usize::to_ne_bytes).as_flattened());
                }
            }
        }
        self.program.stdin.as_mut().unwrap().write_all(&request)?;
        for buffer in buffers {
            // SAFETY: as above, and nothing else touches the tensors during a launch.
            let memory = unsafe { std::slice::from_raw_parts_mut(buffer.start as *mut u8, buffer.len()) };
            self.program.stdout.as_mut().unwrap().read_exact(memory)?;
        }
        Ok(())
    }
}

impl Drop for ThreadedDevice {
    fn drop(&mut self) {
        // This closes its input, which ends it.
        let _ = self.program.wait();
    }
}

/// From a tensor's first byte to just after its last.
fn addresses(tensor: &Tensor) -> Range<usize> {
    let last: i64 = tensor.size().iter().zip(tensor.stride()).map(|(length, stride)| (length - 1) * stride).sum();
    let start = tensor.data_ptr().expose_provenance();
    start..start + (last as usize + 1) * tensor.kind().elt_size_in_bytes()
}

/// The memory of a launch's tensors. Tensors that overlap share one buffer.
fn buffers_of(launch: &Launch<'_>) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for argument in launch.arguments {
        if let Argument::Pointer(Some(tensor)) = argument {
            ranges.push(addresses(tensor));
        }
    }
    ranges.sort_by_key(|range| range.start);
    let mut buffers: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match buffers.last_mut() {
            Some(last) if range.start < last.end => last.end = last.end.max(range.end),
            _ => buffers.push(range),
        }
    }
    buffers
}

/// Returns the kernels that no trial has launched.
fn compare_with_cpu_build(device: ThreadedDevice, trials: &[Trial]) -> BTreeSet<String> {
    let device = Rc::new(RefCell::new(device));
    for trial in trials {
        let launching = Rc::clone(&device);
        let found = with_launcher(move |launch| launching.borrow_mut().launch(launch), || trial.run(Device::Cpu));
        let difference = difference(&found, &trial.run(Device::Cpu));
        assert!(difference <= trial.tolerance(), "{trial:?} differs by {difference}");
    }
    device.borrow().never_launched.clone()
}

#[test]
fn no_kernel_has_a_data_race() {
    let device = ThreadedDevice::start(&Module::ALL, "thread", |source| source);
    assert_eq!(compare_with_cpu_build(device, &TRIALS), BTreeSet::new());
}

#[test]
fn no_kernel_leaves_its_memory_or_has_undefined_behaviour() {
    let device = ThreadedDevice::start(&Module::ALL, "address,undefined,float-cast-overflow", |source| source);
    assert_eq!(compare_with_cpu_build(device, &TRIALS), BTreeSet::new());
}

#[test]
#[should_panic(expected = "ThreadSanitizer: data race")]
fn a_missing_barrier_is_found() {
    let device = ThreadedDevice::start(&[Module::Render], "thread", |source| source.replace("__syncthreads(),", ""));
    compare_with_cpu_build(device, &[Trial::Render]);
}

#[test]
#[should_panic(expected = "AddressSanitizer: heap-buffer-overflow")]
fn a_write_past_the_end_is_found() {
    let device = ThreadedDevice::start(&[Module::Render], "address", |source| {
        source.replace("first + pixel) * 3", "first + pixel + 1) * 3")
    });
    compare_with_cpu_build(device, &[Trial::Render]);
}
