// The device itself: its settings, its report, its properties and its memory.
#include "null_gpu.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

using namespace null_gpu;

namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local int current_device = 0;

struct Memory {
  std::map<void *, size_t> allocations;
  size_t held = 0, peak = 0;
  // Bytes sent to the device on streams that also run kernels, and on streams that do not.
  size_t blocking_uploads = 0, overlapped_uploads = 0;
};

// Never destroyed: libtorch still calls CUDA while the process exits.
Memory &memory() {
  static auto *state = new Memory;
  return *state;
}

size_t total_memory() { return setting("MIB", 80000) << 20; }

__attribute__((destructor)) void report_totals() {
  const Memory &state = memory();
  if (state.peak == 0) return;
  report("exit", "\"peak_mib\": " + std::to_string(state.peak >> 20) +
                     ", \"blocking_upload_bytes\": " + std::to_string(state.blocking_uploads) +
                     ", \"overlapped_upload_bytes\": " + std::to_string(state.overlapped_uploads));
}

} // namespace

std::unique_lock<std::recursive_mutex> null_gpu::lock() {
  static auto *mutex = new std::recursive_mutex;
  return std::unique_lock(*mutex);
}

long null_gpu::setting(const std::string &name, long otherwise) {
  const char *text = std::getenv(("NULL_GPU_" + name).c_str());
  return text ? std::atol(text) : otherwise;
}

void null_gpu::report(const std::string &event, const std::string &fields) {
  const char *path = std::getenv("NULL_GPU_REPORT");
  if (!path) return;
  // One write in append mode, so that the lines of several processes do not mix.
  std::string line = "{\"event\": \"" + event + "\", \"process\": " + std::to_string(getpid()) + ", " + fields + "}\n";
  int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
  if (file < 0 || write(file, line.data(), line.size()) != static_cast<ssize_t>(line.size())) {
    std::perror(path);
    std::abort();
  }
  close(file);
}

void null_gpu::violation(const std::string &what) {
  std::fprintf(stderr, "null GPU: %s\n", what.c_str());
  report("violation", "\"what\": \"" + what + "\"");
}

cudaError_t null_gpu::fail(cudaError_t error) { return last_error = error; }

void *null_gpu::new_handle() {
  static std::atomic<uintptr_t> next{0x1000};
  return reinterpret_cast<void *>(next += 16);
}

extern "C" {

cudaError_t cudaPeekAtLastError() { return crash() ? crash() : last_error; }

cudaError_t cudaGetLastError() {
  cudaError_t error = cudaPeekAtLastError();
  last_error = cudaSuccess;
  return error;
}

cudaError_t cudaDriverGetVersion(int *version) {
  *version = setting("DRIVER", CUDART_VERSION);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
  if (setting("DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000) return fail(cudaErrorInsufficientDriver);
  *count = setting("COUNT", 1);
  return *count > 0 ? cudaSuccess : fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int *device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device >= setting("COUNT", 1)) return fail(cudaErrorInvalidDevice);
  current_device = device;
  return cudaSuccess;
}

// The limits are those of an H100.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *device, int) {
  *device = {};
  std::strcpy(device->name, "null GPU");
  device->major = setting("CAPABILITY", 90) / 10;
  device->minor = setting("CAPABILITY", 90) % 10;
  device->totalGlobalMem = total_memory();
  device->l2CacheSize = 50 << 20;
  device->multiProcessorCount = 132;
  device->maxBlocksPerMultiProcessor = 32;
  device->maxThreadsPerMultiProcessor = 2048;
  device->regsPerMultiprocessor = device->regsPerBlock = 64 << 10;
  device->sharedMemPerMultiprocessor = 228 << 10;
  device->sharedMemPerBlockOptin = 227 << 10;
  device->sharedMemPerBlock = 48 << 10;
  device->warpSize = 32;
  device->maxThreadsPerBlock = 1024;
  for (int axis = 0; axis < 3; axis++) {
    device->maxThreadsDim[axis] = axis < 2 ? 1024 : 64;
    device->maxGridSize[axis] = axis == 0 ? INT32_MAX : UINT16_MAX;
  }
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int index) {
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, index);
  const std::map<cudaDeviceAttr, int> known = {
      {cudaDevAttrComputeCapabilityMajor, device.major},
      {cudaDevAttrComputeCapabilityMinor, device.minor},
      {cudaDevAttrMaxGridDimX, device.maxGridSize[0]},
      {cudaDevAttrMaxSharedMemoryPerBlock, device.sharedMemPerBlock},
      {cudaDevAttrMaxThreadsPerBlock, device.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, device.maxThreadsPerMultiProcessor},
      {cudaDevAttrMultiProcessorCount, device.multiProcessorCount},
      {cudaDevAttrWarpSize, device.warpSize},
  };
  if (!known.count(attribute)) {
    violation("device attribute " + std::to_string(attribute) + " is not simulated");
    return fail(cudaErrorInvalidValue);
  }
  *value = known.at(attribute);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  auto locked = lock();
  *total = total_memory();
  *free = *total - memory().held;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **address, size_t bytes) {
  auto locked = lock();
  if (auto error = forbid_in_capture("cudaMalloc")) return error;
  Memory &state = memory();
  if (state.held + bytes > total_memory()) return fail(cudaErrorMemoryAllocation);
  // Addresses without memory behind them: host code that touches one crashes, as it would on a real GPU.
  *address = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*address == MAP_FAILED) return fail(cudaErrorMemoryAllocation);
  state.allocations[*address] = bytes;
  state.held += bytes;
  state.peak = std::max(state.peak, state.held);
  return cudaSuccess;
}

cudaError_t cudaFree(void *address) {
  auto locked = lock();
  if (auto error = forbid_in_capture("cudaFree")) return error;
  if (auto allocation = memory().allocations.extract(address)) {
    munmap(address, allocation.mapped());
    memory().held -= allocation.mapped();
  }
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned) {
  if (auto error = forbid_in_capture("cudaHostAlloc")) return error;
  *address = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void *address) {
  std::free(address);
  return cudaSuccess;
}

// libtorch asks only whether host memory is pinned.
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *) {
  *attributes = {};
  attributes->type = cudaMemoryTypeHost;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *, int, size_t, cudaStream_t stream) { return enqueue("memset", stream); }

cudaError_t cudaMemcpyAsync(void *to, const void *, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  auto locked = lock();
  if (kind == cudaMemcpyDeviceToDevice) return enqueue("copy", stream);
  // A graph would keep the host's address, which holds something else by the next replay.
  if (auto error = forbid_in_capture("a copy between host and device")) return error;
  if (kind == cudaMemcpyDeviceToHost) {
    std::memset(to, 0, bytes);
  } else {
    (computes(stream) ? memory().blocking_uploads : memory().overlapped_uploads) += bytes;
  }
  return cudaSuccess;
}
}
