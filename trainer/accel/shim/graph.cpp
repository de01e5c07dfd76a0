// CUDA graphs, and the memory pool that they share.
//
// The capture is made with the CUDA runtime and not with at::cuda::CUDAGraph. After a failed capture, that class keeps
// its pool for ever and leaves the random generator in capture mode. In releases after 2.11 it also frees cuBLAS's
// workspaces when one graph is destroyed, although other graphs still use them. We do not need its support for random
// numbers: a step draws none on the device.
#include "cuda_libraries.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/MemPool.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include <utility>

using namespace plumbline;
namespace allocator = c10::cuda::CUDACachingAllocator;

namespace {

// Memory that only graphs and their warm-ups use.
struct Pool {
  const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
  const c10::MempoolId_t id = at::cuda::MemPool::graph_pool_handle();
  // The allocator makes the pool when it is first opened, and keeps it until it is released.
  bool exists = false;
  bool is_open = false;

  // Until `close`, the stream's allocations come from the pool.
  void open() {
    allocator::beginAllocateToPool(stream.device_index(), id, [ours = stream.stream()](cudaStream_t asking) {
      return asking == ours;
    });
    // Each opening adds a reference. We keep only the first.
    if (exists) allocator::releasePool(stream.device_index(), id);
    exists = is_open = true;
  }

  void close() {
    if (std::exchange(is_open, false)) allocator::endAllocateToPool(stream.device_index(), id);
  }

  // Once the pool holds a step's memory, a warm-up outside it would need as much again. The first warm-up does stay
  // outside: whatever libtorch allocates on first use and then keeps must not lie where a replay writes.
  void begin_warm_up() {
    if (exists) return open();
    allocator::emptyCache();
    // These live for ever. Allocated in mid-step, they would keep a large block from being freed.
    at::cuda::getCurrentCUDABlasHandle();
    at::cuda::getCUDABlasLtWorkspace();
  }

  ~Pool() {
    guarded([&] {
      close();
      if (exists) allocator::releasePool(stream.device_index(), id);
    });
  }
};

struct Graph final : Recording {
  Pool &pool;
  cudaGraphExec_t executable = nullptr;

  explicit Graph(Pool &pool) : pool(pool) {}

  ~Graph() override {
    // If a replay is still running, CUDA frees the graph when it ends.
    if (executable) guarded([&] { C10_CUDA_CHECK(FROM(runtime, cudaGraphExecDestroy)(executable)); });
  }

  void begin() override {
    TORCH_CHECK(c10::cuda::getCurrentCUDAStream() == pool.stream, "this thread has moved to another GPU or stream");
    c10::cuda::device_synchronize();
    // The pool cannot use the blocks that eager work has left in the cache.
    allocator::emptyCache();
    pool.open();
    // Thread-local mode, so that other threads may go on calling CUDA.
    cudaError_t error = FROM(runtime, cudaStreamBeginCapture)(pool.stream, cudaStreamCaptureModeThreadLocal);
    if (error != cudaSuccess) pool.close();
    C10_CUDA_CHECK(error);
  }

  void end() override {
    cudaGraph_t graph = end_capture();
    // The flag matters only with libtorch's cudaMallocAsync allocator, whose allocations are nodes of the graph.
    cudaError_t error = FROM(runtime, cudaGraphInstantiateWithFlags)(&executable, graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
    FROM(runtime, cudaGraphDestroy)(graph);
    C10_CUDA_CHECK(error);
  }

  void abandon() noexcept override {
    if (pool.is_open) guarded([&] { FROM(runtime, cudaGraphDestroy)(end_capture()); });
  }

  void replay() override {
    static auto *launch = FROM(runtime, cudaGraphLaunch);
    C10_CUDA_CHECK(launch(executable, c10::cuda::getCurrentCUDAStream(pool.stream.device_index())));
  }

  // Throws if the capture is invalid. The stream and the allocator return to normal in either case.
  cudaGraph_t end_capture() {
    cudaGraph_t graph = nullptr;
    cudaError_t error = FROM(runtime, cudaStreamEndCapture)(pool.stream, &graph);
    pool.close();
    C10_CUDA_CHECK(error);
    return graph;
  }
};

} // namespace

extern "C" {

Failure plumbline_pool_new(Pool **pool) { return guarded([&] { *pool = new Pool; }); }
Failure plumbline_pool_begin_warm_up(Pool *pool) { return guarded([&] { pool->begin_warm_up(); }); }
void plumbline_pool_end_warm_up(Pool *pool) { guarded([&] { pool->close(); }); }
void plumbline_pool_free(Pool *pool) { delete pool; }

Failure plumbline_graph_new(Pool *pool, Recording **graph) { return guarded([&] { *graph = new Graph(*pool); }); }
}
