// Stands in for cuda.cpp, graph.cpp and nvrtc.cpp when libtorch has no CUDA.
#include "kernels.h"

using namespace plumbline;

namespace {
constexpr Failure kAbsent = "this program was built without CUDA; `cargo xtask setup` fetches what a build needs for it";
}

void plumbline::launch_on_gpu(const std::string &, const std::string &, int, int64_t, int64_t, void **) {
  TORCH_CHECK(false, kAbsent);
}

extern "C" {
Failure plumbline_kernel_compile(const char *, const char *, bool, const char **, size_t *) { return kAbsent; }
Failure plumbline_kernel_load(const char *, int, const void *) { return kAbsent; }
Failure plumbline_cuda_count(int *, int *, bool *) { return kAbsent; }
Failure plumbline_cuda_describe(int, const char **, int *, int *, uint64_t *) { return kAbsent; }
Failure plumbline_cuda_enter(int) { return kAbsent; }
Failure plumbline_cuda_peak_reserved(int, uint64_t *) { return kAbsent; }
Failure plumbline_cuda_release_cache() { return kAbsent; }
Failure plumbline_pool_new(void **) { return kAbsent; }
Failure plumbline_pool_begin_warm_up(void *) { return kAbsent; }
void plumbline_pool_end_warm_up(void *) {}
void plumbline_pool_free(void *) {}
Failure plumbline_graph_new(void *, Recording **) { return kAbsent; }
}
