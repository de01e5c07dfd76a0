// The null GPU: a library that is preloaded in place of the CUDA runtime, the driver, cuBLAS, cuDNN and NCCL, so that
// libtorch's real CUDA host code runs on a machine without a GPU. It is for tests only.
//
// Kernels do nothing and every read from the device gives zeros, so it proves no result and no speed.
// docs/trainer/null-gpu.md lists its settings and the lines of its report.
#pragma once

#include <cuda_runtime_api.h>

#include <mutex>
#include <string>

namespace null_gpu {

// Guards all state. It is recursive because the entry points call each other.
std::unique_lock<std::recursive_mutex> lock();

// The environment variable NULL_GPU_`name`.
long setting(const std::string &name, long otherwise);

// Appends {"event": `event`, `fields`} as one line to the file that NULL_GPU_REPORT names.
void report(const std::string &event, const std::string &fields);

// Reports a call that a real GPU would refuse, or that would make a replay differ from an eager step.
void violation(const std::string &what);

// Sets the error that `cudaGetLastError` returns next, and returns it.
cudaError_t fail(cudaError_t error);

// The error of a kernel that has crashed. As on a real GPU, it never clears.
cudaError_t crash();

// Queues work on a stream. During a capture it becomes a node of the graph.
cudaError_t enqueue(const std::string &name, cudaStream_t stream);

// Checks a kernel's grid, and queues it.
cudaError_t launch(const std::string &name, cudaStream_t stream, dim3 grid, dim3 block);

// For a call that may wait for the device: it breaks a capture that this thread has begun.
cudaError_t forbid_in_capture(const std::string &call);

// Whether kernels or graphs have been queued on a stream.
bool computes(cudaStream_t stream);

// A new address, for the handle of an object that has no state.
void *new_handle();

} // namespace null_gpu
