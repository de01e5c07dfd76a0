// Devices, streams and graphs. Using libtorch_cuda's symbols here is also what stops the linker from
// dropping that library, which would leave CUDA silently absent.
#include "shim.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGraph.h>
#include <ATen/Context.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

using namespace plumbline;

namespace {

struct Graph final : Recording {
  at::cuda::CUDAGraph graph;
  c10::MempoolId_t pool;

  explicit Graph(c10::MempoolId_t pool) : pool(pool) {}

  void begin() override {
    c10::cuda::device_synchronize();
    // The warm-up's blocks are of no use to the graph's pool, and would double the reservation.
    c10::cuda::CUDACachingAllocator::emptyCache();
    // Thread-local, so that other threads may go on calling CUDA.
    graph.capture_begin(pool, cudaStreamCaptureModeThreadLocal);
  }
  void end() override { graph.capture_end(); }
  void abandon() noexcept override {
    guarded([&] { graph.capture_end(); });
    // An invalidated capture makes capture_end throw before it releases the allocator.
    guarded([&] { c10::cuda::CUDACachingAllocator::endAllocateToPool(c10::cuda::current_device(), pool); });
  }
  void replay() override { graph.replay(); }
};

} // namespace

extern "C" {

Failure plumbline_cuda_count(int *count) {
  return guarded([&] { *count = c10::cuda::device_count_ensure_non_zero(); });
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
  return guarded([&] {
    at::globalContext().lazyInitDevice(c10::DeviceType::CUDA);
    c10::cuda::set_device(index);
    c10::cuda::device_synchronize();
    c10::cuda::setCurrentCUDAStream(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, index));
  });
}

Failure plumbline_cuda_peak_reserved(int index, uint64_t *bytes) {
  return guarded([&] {
    constexpr auto all = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    *bytes = c10::cuda::CUDACachingAllocator::getDeviceStats(index).reserved_bytes[all].peak;
  });
}

Failure plumbline_graph_pool(uint64_t pool[2]) {
  return guarded([&] { std::tie(pool[0], pool[1]) = at::cuda::graph_pool_handle(); });
}

Failure plumbline_graph_new(const uint64_t pool[2], Recording **graph) {
  return guarded([&] { *graph = new Graph({pool[0], pool[1]}); });
}
}
