// cuBLAS, cuDNN and NCCL. A call that computes counts as one node and needs no workspace; on a real GPU it may be
// several nodes. Each function declares its parameters only as far as it reads them.
#include "null_gpu.h"

#include <cudnn_graph.h>

#include <cstring>

using namespace null_gpu;

struct cudnnContext {
  cudaStream_t stream;
};

namespace {

// In all three libraries, zero is success.
constexpr int kSuccess = 0, kBlasFailed = 13, kNcclFailed = 1;

struct BlasHandle {
  cudaStream_t stream;
};

// Stands for a parameter that is passed like a pointer and is not read.
using Unused = void *;

int run_blas(cudaStream_t stream) { return enqueue("cuBLAS", stream) ? kBlasFailed : kSuccess; }

cudnnStatus_t run_cudnn(cudnnHandle_t handle) {
  return enqueue("cuDNN", handle->stream) ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
}

template <class Result, class Value> int give(Result *result, Value value) {
  *result = value;
  return kSuccess;
}

} // namespace

#define DOES_NOTHING(function) \
  int function() { return kSuccess; }
#define MAKES_HANDLE(function) \
  int function(void **handle) { return give(handle, new_handle()); }
#define BLAS_PRODUCT(function) \
  int function(BlasHandle *handle) { return run_blas(handle->stream); }
#define CUDNN_NORM(function) \
  int function(cudnnHandle_t handle) { return run_cudnn(handle); }

extern "C" {

int cublasCreate_v2(BlasHandle **handle) { return give(handle, new BlasHandle{}); }
int cublasSetStream_v2(BlasHandle *handle, cudaStream_t stream) { return give(&handle->stream, stream); }
int cublasGetMathMode(BlasHandle *, int *mode) { return give(mode, 0); }
DOES_NOTHING(cublasDestroy_v2)
DOES_NOTHING(cublasSetMathMode)
DOES_NOTHING(cublasSetWorkspace_v2)
BLAS_PRODUCT(cublasGemmEx)
BLAS_PRODUCT(cublasGemmStridedBatchedEx)
BLAS_PRODUCT(cublasSgemmEx)
BLAS_PRODUCT(cublasSgemmStridedBatched)
BLAS_PRODUCT(cublasSgemm_v2)
BLAS_PRODUCT(cublasSgemv_v2)

MAKES_HANDLE(cublasLtMatmulDescCreate)
MAKES_HANDLE(cublasLtMatmulPreferenceCreate)
MAKES_HANDLE(cublasLtMatrixLayoutCreate)
DOES_NOTHING(cublasLtMatmulDescDestroy)
DOES_NOTHING(cublasLtMatmulDescSetAttribute)
DOES_NOTHING(cublasLtMatmulPreferenceDestroy)
DOES_NOTHING(cublasLtMatmulPreferenceSetAttribute)
DOES_NOTHING(cublasLtMatrixLayoutDestroy)
DOES_NOTHING(cublasLtMatrixLayoutSetAttribute)

int cublasLtMatmulAlgoGetHeuristic(Unused, Unused, Unused, Unused, Unused, Unused, Unused, int, Unused, int *found) {
  return give(found, 1);
}

int cublasLtMatmul(Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused,
                   Unused, size_t, cudaStream_t stream) {
  return run_blas(stream);
}

size_t cudnnGetVersion() { return CUDNN_VERSION; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  *handle = new cudnnContext{};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t *stream) {
  *stream = handle->stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t, cudnnBackendDescriptor_t *descriptor) {
  *descriptor = static_cast<cudnnBackendDescriptor_t>(new_handle());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t) { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t) { return CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t, cudnnBackendAttributeName_t, cudnnBackendAttributeType_t,
                                       int64_t, const void *) {
  return CUDNN_STATUS_SUCCESS;
}

// Every operation has one engine, every number is zero, and every other list is empty.
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *values) {
  bool is_engine = name == CUDNN_ATTR_ENGINEHEUR_RESULTS || name == CUDNN_ATTR_ENGINECFG_ENGINE;
  bool is_number = type == CUDNN_TYPE_INT64;
  if (count) *count = is_engine || is_number ? 1 : 0;
  if (is_number && values && room > 0) std::memset(values, 0, sizeof(int64_t));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t, cudnnBackendDescriptor_t) {
  return run_cudnn(handle);
}

CUDNN_NORM(cudnnBatchNormalizationBackwardEx)
CUDNN_NORM(cudnnBatchNormalizationForwardInference)
CUDNN_NORM(cudnnBatchNormalizationForwardTrainingEx)

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(Unused, int, int, Unused, Unused, Unused, Unused, Unused,
                                                             size_t *bytes) {
  return give(bytes, 0);
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(Unused, int, int, Unused, Unused, Unused, Unused, Unused, Unused,
                                                      Unused, size_t *bytes) {
  return give(bytes, 0);
}

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(Unused, int, int, Unused, Unused, size_t *bytes) {
  return give(bytes, 0);
}

MAKES_HANDLE(ncclCommInitRankConfig)
DOES_NOTHING(ncclCommAbort)
DOES_NOTHING(ncclCommDestroy)
DOES_NOTHING(ncclCommFinalize)
DOES_NOTHING(ncclGetUniqueId)
DOES_NOTHING(ncclGroupEnd)
DOES_NOTHING(ncclGroupStart)
int ncclCommGetAsyncError(Unused, int *error) { return give(error, kSuccess); }

int ncclAllReduce(Unused, Unused, size_t, int, int, Unused, cudaStream_t stream) {
  return enqueue("NCCL", stream) ? kNcclFailed : kSuccess;
}
}
