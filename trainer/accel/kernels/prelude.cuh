// Macros that let one source be both a CUDA kernel and a C++ function that runs one block.
//
// A kernel is a sequence of EACH_THREAD phases, with a barrier before each. On the CPU a phase is a loop over the
// block's threads, so only SHARED arrays and PER_THREAD variables carry values from one phase to the next.
// Every parameter is a pointer, an `i64` or a `double`. No kernel adds floats atomically, so results repeat.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned char u8;

#define MOST_THREADS 256

struct Bf16 {
  unsigned short bits;
};

#ifdef __CUDACC_RTC__

#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(MOST_THREADS) name(__VA_ARGS__)
#define INLINE __device__ __forceinline__
#define SHARED __shared__
#define BLOCK ((i64)blockIdx.x)
#define THREADS ((int)blockDim.x)
#define EACH_THREAD(thread) for (int thread = (__syncthreads(), threadIdx.x), once = 1; once; once = 0)
#define PER_THREAD(type, name) type name[1]
#define OWN(name, thread) name[0]
#define UNROLL _Pragma("unroll")
#define UNROLL_4 _Pragma("unroll 4")
#define PREFETCH(address) (void)0

INLINE unsigned bits_of(float value) { return __float_as_uint(value); }
INLINE void raise_to(u64 *cell, u64 value) { atomicMax(cell, value); }

#else

struct Place {
  i64 block;
  int threads;
};

#define INLINE inline __attribute__((always_inline))
#ifdef __x86_64__
// Without FMA, so that both versions give the same bits.
#define KERNEL(name, ...) __attribute__((target_clones("avx2", "default"))) void name(Place place, __VA_ARGS__)
#else
#define KERNEL(name, ...) void name(Place place, __VA_ARGS__)
#endif
#define SHARED
#define BLOCK (place.block)
#define THREADS (place.threads)
#define EACH_THREAD(thread) for (int thread = 0; thread < THREADS; thread++)
#define PER_THREAD(type, name) type name[MOST_THREADS]
#define OWN(name, thread) name[thread]
#define UNROLL
#define UNROLL_4
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)

INLINE unsigned bits_of(float value) {
  unsigned bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

INLINE void raise_to(u64 *cell, u64 value) {
  u64 seen = __atomic_load_n(cell, __ATOMIC_RELAXED);
  while (seen < value && !__atomic_compare_exchange_n(cell, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

#endif

// One instruction on the CPU, where fminf and fmaxf are calls. A NaN in `a` gives `b`.
template <class T> INLINE T smaller(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T larger(T a, T b) { return a > b ? a : b; }
template <class T> INLINE T clamped(T value, T low, T high) { return smaller(larger(value, low), high); }

// The elements of 0..count that fall to a thread, when each block takes `span` of them in a row.
#define EACH_IN_SPAN(index, thread, span, count) \
  for (i64 index = BLOCK * (span) + (thread), end = smaller<i64>((BLOCK + 1) * (span), count); index < end; index += THREADS)
