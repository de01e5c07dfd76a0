// Kernel launches: libtorch's, through the runtime, and those that NVRTC has compiled, through the driver.
#include "null_gpu.h"

#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

using namespace null_gpu;

// The names of the kernels in a module.
struct CUmod_st : std::set<std::string> {};

namespace {

std::atomic<cudaError_t> kernel_crash{cudaSuccess};

// From the host function that stands for one of libtorch's kernels to its name. Filled before `main`.
std::map<const void *, const char *> &kernel_names() {
  static auto *names = new std::map<const void *, const char *>;
  return *names;
}

// What `kernel<<<...>>>` passes to the launch.
thread_local struct {
  dim3 grid, block;
  size_t shared_bytes;
  void *stream;
} configuration;

// NVRTC and cuDNN open this library by its bare name. Without it cuDNN drops some engines and does not say so.
void expect_nvrtc_builtins() {
  std::string name = "libnvrtc-builtins.so." + std::to_string(CUDA_VERSION / 1000) + ".0";
  if (!dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) violation(name + " is not loaded before the first kernel");
}

void read_symbols(const char *image, std::set<std::string> &names) {
  const auto *header = reinterpret_cast<const Elf64_Ehdr *>(image);
  const auto *sections = reinterpret_cast<const Elf64_Shdr *>(image + header->e_shoff);
  for (int section = 0; section < header->e_shnum; section++) {
    if (sections[section].sh_type != SHT_SYMTAB) continue;
    const auto *symbols = reinterpret_cast<const Elf64_Sym *>(image + sections[section].sh_offset);
    const char *strings = image + sections[sections[section].sh_link].sh_offset;
    for (size_t index = 0; index < sections[section].sh_size / sizeof(Elf64_Sym); index++) {
      names.insert(strings + symbols[index].st_name);
    }
  }
}

} // namespace

cudaError_t null_gpu::crash() { return kernel_crash; }

cudaError_t null_gpu::launch(const std::string &name, cudaStream_t stream, dim3 grid, dim3 block) {
  static std::once_flag first;
  std::call_once(first, expect_nvrtc_builtins);
  size_t threads = size_t{block.x} * block.y * block.z;
  bool is_empty = grid.x == 0 || grid.y == 0 || grid.z == 0 || threads == 0;
  if (is_empty || grid.x > INT32_MAX || grid.y > UINT16_MAX || grid.z > UINT16_MAX || threads > 1024 || block.z > 64) {
    violation("a bad grid for " + name);
    return fail(cudaErrorInvalidConfiguration);
  }
  cudaError_t outcome = enqueue(name, stream);
  const char *crashing = std::getenv("NULL_GPU_CRASH_KERNEL");
  if (crashing && name == crashing) kernel_crash = cudaErrorIllegalAddress;
  return outcome;
}

extern "C" {

void **__cudaRegisterFatBinary(void *) { return static_cast<void **>(new_handle()); }
void __cudaRegisterFatBinaryEnd(void **) {}
void __cudaUnregisterFatBinary(void **) {}
void __cudaRegisterVar() {}
void __cudaRegisterFunction(void **, const char *function, char *, const char *name) { kernel_names()[function] = name; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void *stream) {
  configuration = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, void **stream) {
  *grid = configuration.grid, *block = configuration.block;
  *shared_bytes = configuration.shared_bytes, *stream = configuration.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void **kernel, const void *function) {
  *kernel = function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **, size_t, cudaStream_t stream) {
  return launch(kernel_names().at(kernel), stream, grid, block);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *how, const void *kernel, void **) {
  return launch(kernel_names().at(kernel), how->stream, how->gridDim, how->blockDim);
}

cudaError_t cudaFuncSetAttribute(const void *, cudaFuncAttribute, int) { return cudaSuccess; }

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *) {
  *attributes = {};
  attributes->binaryVersion = attributes->ptxVersion = setting("CAPABILITY", 90);
  attributes->maxThreadsPerBlock = 1024;
  attributes->numRegs = 32;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *, int, size_t, unsigned) {
  *blocks = 4;
  return cudaSuccess;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  static void *only = new_handle();
  *context = static_cast<CUcontext>(only);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned *flags, int *active) {
  *flags = 0, *active = 1;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) return CUDA_ERROR_INVALID_IMAGE;
  *module = new CUmod_st;
  read_symbols(static_cast<const char *>(image), **module);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  auto found = module->find(name);
  if (found == module->end()) {
    violation(std::string("no kernel named ") + name);
    return CUDA_ERROR_NOT_FOUND;
  }
  *function = reinterpret_cast<CUfunction>(const_cast<char *>(found->c_str()));
  return CUDA_SUCCESS;
}

// The driver numbers its errors as the runtime does, but does not leave them for `cudaGetLastError`.
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned, CUstream stream, void **, void **) {
  const char *name = reinterpret_cast<const char *>(function);
  cudaError_t outcome = launch(name, stream, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z});
  fail(cudaSuccess);
  return static_cast<CUresult>(outcome);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  // The real runtime has the texts. This library is not linked to it, because it is also loaded into other programs.
  auto *describe = reinterpret_cast<decltype(cudaGetErrorString) *>(dlsym(RTLD_DEFAULT, "cudaGetErrorString"));
  *text = describe(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}
}
