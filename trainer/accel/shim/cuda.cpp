// Finding and entering GPUs. This file also uses a symbol of libtorch_cuda, without which the linker would drop that
// library and CUDA would be missing without any message.
#include "cuda_libraries.h"

#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/core/AutogradState.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

using namespace plumbline;

extern "C" {

// `driver_version` is the newest CUDA that the driver supports, as 1000 major + 10 minor, or 0 without a driver.
// `has_fault` tells a GPU that cannot be used from a machine that has none.
Failure plumbline_cuda_count(int *count, int *driver_version, bool *has_fault) {
  return guarded([&] {
    // With a CPU-only PyTorch, the launcher supplies stubs for libtorch's CUDA libraries. Nothing may call those.
    TORCH_CHECK(at::detail::getCUDAHooks().isBuilt(), "this PyTorch is a CPU-only build");
    FROM(runtime, cudaDriverGetVersion)(driver_version);
    cudaError_t error = FROM(runtime, cudaGetDeviceCount)(count);
    FROM(runtime, cudaGetLastError)();
    TORCH_CHECK(*driver_version > 0 && error != cudaErrorStubLibrary, "no NVIDIA driver is installed");
    TORCH_CHECK(error != cudaErrorNoDevice && (error != cudaSuccess || *count > 0), "the NVIDIA driver sees no GPU");
    *has_fault = error != cudaSuccess;
    TORCH_CHECK(error != cudaErrorInsufficientDriver, "the NVIDIA driver is too old: it supports CUDA ",
                *driver_version / 1000, ".", *driver_version % 1000 / 10, ", and libtorch needs CUDA ",
                CUDART_VERSION / 1000, CUDART_VERSION / 1000 == 13 ? " (driver 580 or later)" : "");
    TORCH_CHECK(error == cudaSuccess, "CUDA cannot start: ", FROM(runtime, cudaGetErrorString)(error));
  });
}

Failure plumbline_cuda_describe(int index, const char **name, int *major, int *minor, uint64_t *bytes) {
  return guarded([&] {
    const auto *device = at::cuda::getDeviceProperties(index);
    *name = device->name;
    *major = device->major;
    *minor = device->minor;
    *bytes = device->totalGlobalMem;
  });
}

Failure plumbline_cuda_enter(int index) {
  // libtorch and cuDNN also compile kernels at run time, and find NVRTC only if it is loaded already. If it is not in
  // the usual place, they may still find it on the loader's path, so a failure here is not final.
  guarded(compiler);
  return guarded([&] {
    at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
    c10::cuda::set_device(index);
    c10::cuda::device_synchronize();
    // A thread that enters again keeps its stream, to which its graphs' memory is bound.
    if (c10::cuda::getCurrentCUDAStream(index) == c10::cuda::getDefaultCUDAStream(index)) {
      c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, index));
    }
    // Backward passes then run on this thread too. They need no second set of cuBLAS and cuDNN handles, and a capture
    // checks their calls as it checks the forward pass's.
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  });
}

Failure plumbline_cuda_release_cache() { return guarded([] { c10::cuda::CUDACachingAllocator::emptyCache(); }); }

Failure plumbline_cuda_peak_reserved(int index, uint64_t *bytes) {
  return guarded([&] {
    constexpr auto all = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    *bytes = c10::cuda::CUDACachingAllocator::getDeviceStats(index).reserved_bytes[all].peak;
  });
}
}
