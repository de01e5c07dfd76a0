// Stands in for cuda.cpp when libtorch has no CUDA.
#include "shim.h"

using namespace plumbline;

namespace {
constexpr Failure kAbsent = "this binary was built against a libtorch without CUDA, or without CUDA's headers";
}

extern "C" {
Failure plumbline_cuda_count(int *) { return kAbsent; }
Failure plumbline_cuda_describe(int, const char **, int *, int *, uint64_t *) { return kAbsent; }
Failure plumbline_cuda_enter(int) { return kAbsent; }
Failure plumbline_cuda_peak_reserved(int, uint64_t *) { return kAbsent; }
Failure plumbline_graph_pool(uint64_t *) { return kAbsent; }
Failure plumbline_graph_new(const uint64_t *, Recording **) { return kAbsent; }
}
