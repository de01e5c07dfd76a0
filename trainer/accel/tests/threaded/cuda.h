// What the kernels' CUDA-only branches need from CUDA, with a real thread for each CUDA thread and a real barrier.
// Blocks run one after another, so a static variable serves as shared memory.
#include <pthread.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#define __CUDACC_RTC__
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

struct Index {
  unsigned x;
};

thread_local Index threadIdx, blockIdx;
Index blockDim;
pthread_barrier_t block_barrier;

void __syncthreads() { pthread_barrier_wait(&block_barrier); }

// The sanitizer reports a wide load or store whose address lacks this alignment.
struct alignas(16) float4 {
  float x, y, z, w;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
float __fdividef(float dividend, float divisor) { return dividend / divisor; }
float rsqrtf_on_host(float value) { return 1 / std::sqrt(value); }
#define rsqrtf rsqrtf_on_host
#define __expf expf

// Relaxed, as on a GPU: it orders no other access.
void atomicMax(unsigned long long *cell, unsigned long long value) {
  std::atomic_ref<unsigned long long> shared(*cell);
  auto seen = shared.load(std::memory_order_relaxed);
  while (seen < value && !shared.compare_exchange_weak(seen, value, std::memory_order_relaxed)) {
  }
}

// To the nearest, with ties to even.
unsigned bf16_bits(float value) {
  unsigned bits = __float_as_uint(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// The kernels' only assembly is the conversion in `pair`, in eight.cuh.
#define asm(...) packed = bf16_bits(second) << 16 | bf16_bits(first)
