// One vector register of floats.

#define INLINE inline __attribute__((always_inline))
// A loop of a fixed, small length. Unrolling it lets the compiler keep its arrays in registers.
#define EACH(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); index++)

constexpr i64 kLanes = LANES;

typedef float Vector __attribute__((vector_size(4 * kLanes)));
typedef int Words __attribute__((vector_size(4 * kLanes)));

template <class Value = Vector> INLINE Value load(const float *from) {
  Value value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Value> INLINE void store(float *to, Value value) { __builtin_memcpy(to, &value, sizeof value); }

// The address need not be valid.
INLINE void prefetch(uintptr_t address) { __builtin_prefetch(reinterpret_cast<const void *>(address)); }

INLINE i64 smaller(i64 a, i64 b) { return a < b ? a : b; }
