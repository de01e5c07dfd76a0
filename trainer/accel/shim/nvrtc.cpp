// Compiling, loading and launching kernels for a GPU. NVRTC and the driver are opened when first needed, so the
// binary starts without either.
#include "cuda_libraries.h"
#include "kernels.h"

#include <c10/cuda/CUDAStream.h>
#include <cuda.h>
#include <nvrtc.h>

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

using namespace plumbline;

namespace {

void *open_library(const std::string &path) {
  void *library = dlopen(path.c_str(), RTLD_NOW);
  TORCH_CHECK(library, dlerror());
  return library;
}

void check(nvrtcResult result) { TORCH_CHECK(result == NVRTC_SUCCESS, FROM(compiler, nvrtcGetErrorString)(result)); }

void check(CUresult result, const std::string &doing) {
  const char *cause = "unknown error";
  if (result != CUDA_SUCCESS) FROM(driver, cuGetErrorString)(result, &cause);
  TORCH_CHECK(result == CUDA_SUCCESS, "cannot ", doing, ": ", cause);
}

std::mutex modules_lock;
std::map<std::pair<int, std::string>, CUmodule> modules;

} // namespace

// NVRTC lies beside the CUDA runtime that libtorch loaded, and that folder is on no search path. NVRTC opens its
// built-ins by their bare name, so they must be loaded first.
void *plumbline::compiler() {
  static void *library = [] {
    Dl_info loaded;
    TORCH_CHECK(dladdr(dlsym(runtime(), "cudaRuntimeGetVersion"), &loaded), "the CUDA runtime is not loaded");
    auto folder = std::filesystem::path(loaded.dli_fname).parent_path();
    auto major = std::to_string(CUDA_VERSION / 1000), minor = std::to_string(CUDA_VERSION % 1000 / 10);
    open_library(folder / ("libnvrtc-builtins.so." + major + "." + minor));
    return open_library(folder / ("libnvrtc.so." + major));
  }();
  return library;
}

void *plumbline::driver() {
  static void *library = open_library("libcuda.so.1");
  return library;
}

void plumbline::launch_on_gpu(const std::string &module, const std::string &name, int device, int64_t blocks,
                              int64_t threads, void **arguments) {
  static auto *get_function = FROM(driver, cuModuleGetFunction);
  static auto *launch = FROM(driver, cuLaunchKernel);
  std::lock_guard<std::mutex> locked(modules_lock);
  CUfunction function;
  check(get_function(&function, modules.at({device, module}), name.c_str()), "find " + name);
  auto stream = c10::cuda::getCurrentCUDAStream(device).stream();
  check(launch(function, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, nullptr), "launch " + name);
}

extern "C" {

Failure plumbline_kernel_compile(const char *source, const char *architecture, bool fuse_multiply_adds,
                                 const char **binary, size_t *length) {
  return guarded([&] {
    nvrtcProgram program;
    check(FROM(compiler, nvrtcCreateProgram)(&program, source, "plumbline.cu", 0, nullptr, nullptr));
    std::unique_ptr<nvrtcProgram, decltype(nvrtcDestroyProgram) *> owner(&program, FROM(compiler, nvrtcDestroyProgram));
    const char *options[] = {"--std=c++17", "--gpu-architecture", architecture, fuse_multiply_adds ? "--fmad=true" : "--fmad=false"};
    if (FROM(compiler, nvrtcCompileProgram)(program, 4, options) != NVRTC_SUCCESS) {
      check(FROM(compiler, nvrtcGetProgramLogSize)(program, length));
      std::string log(*length, '\0');
      check(FROM(compiler, nvrtcGetProgramLog)(program, log.data()));
      TORCH_CHECK(false, "NVRTC: ", log.c_str());
    }
    check(FROM(compiler, nvrtcGetCUBINSize)(program, length));
    std::string cubin(*length, '\0');
    check(FROM(compiler, nvrtcGetCUBIN)(program, cubin.data()));
    *binary = lend(std::move(cubin));
  });
}

// Into the current context: the thread must have entered `device`.
Failure plumbline_kernel_load(const char *module, int device, const void *binary) {
  return guarded([&] {
    TORCH_CHECK(c10::cuda::current_device() == device, "this thread has not entered cuda:", device);
    CUmodule loaded;
    check(FROM(driver, cuModuleLoadData)(&loaded, binary), std::string("load the kernels of ") + module);
    std::lock_guard<std::mutex> locked(modules_lock);
    modules[{device, module}] = loaded;
  });
}
}
