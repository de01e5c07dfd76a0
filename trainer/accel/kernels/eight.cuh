// Eight neighbouring channels in fp32: one wide load on a GPU, one vector register on a CPU.

#ifdef __CUDACC_RTC__

struct Eight {
  float lane[8];
  INLINE float operator[](int index) const { return lane[index]; }
};

#define LANEWISE(expression)                                          \
  Eight result;                                                       \
  UNROLL for (int i = 0; i < 8; i++) result.lane[i] = (expression); \
  return result;
#define OPERATOR(sign)                                                                            \
  INLINE Eight operator sign(const Eight &a, const Eight &b) { LANEWISE(a[i] sign b[i]) }         \
  INLINE Eight operator sign(const Eight &a, float b) { LANEWISE(a[i] sign b) }                   \
  INLINE Eight operator sign(float a, const Eight &b) { LANEWISE(a sign b[i]) }
OPERATOR(+)
OPERATOR(-)
OPERATOR(*)

INLINE Eight sigmoid(const Eight &x) { LANEWISE(__fdividef(1.0f, 1.0f + __expf(-x[i]))) }
INLINE Eight is_positive(const Eight &x) { LANEWISE(x[i] > 0 ? 1.0f : 0.0f) }
INLINE Eight inverse_root(const Eight &x) { LANEWISE(rsqrtf(x[i])) }

INLINE Eight load(const float *from) {
  float4 low = ((const float4 *)from)[0], high = ((const float4 *)from)[1];
  return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

INLINE void store(float *to, const Eight &x) {
  ((float4 *)to)[0] = make_float4(x[0], x[1], x[2], x[3]);
  ((float4 *)to)[1] = make_float4(x[4], x[5], x[6], x[7]);
}

INLINE Eight load(const Bf16 *from) {
  uint4 packed = *(const uint4 *)from;
  unsigned pairs[4] = {packed.x, packed.y, packed.z, packed.w};
  LANEWISE(__uint_as_float(i % 2 ? pairs[i / 2] & 0xffff0000u : pairs[i / 2] << 16))
}

// bf16 is only used from compute capability 8.0 on, which has this instruction. Its first operand is the upper half.
INLINE unsigned pair(float first, float second) {
  unsigned packed;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(second), "f"(first));
  return packed;
}

INLINE void store(Bf16 *to, const Eight &x) {
  *(uint4 *)to = make_uint4(pair(x[0], x[1]), pair(x[2], x[3]), pair(x[4], x[5]), pair(x[6], x[7]));
}

#else

typedef float Eight __attribute__((vector_size(32), aligned(4), may_alias));
typedef unsigned EightWords __attribute__((vector_size(32)));
typedef unsigned short EightHalves __attribute__((vector_size(16), aligned(2), may_alias));

// e^-z as 2^n 2^r with |r| at most 1/2, where the series to r^6 is good to 2e-7. The chain of dependent operations
// decides the speed, so the limits are put on n beside it, and not on z before it.
INLINE Eight sigmoid(Eight z) {
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the lowest bits.
  const Eight rounder = Eight{} + 12582912.0f, high = rounder + 86.0f, low = rounder - 86.0f;
  Eight power = z * -1.44269504f, shifted = power + rounder, r = power - (shifted - rounder), r2 = r * r;
  Eight series = (1.0f + r * 0.693147181f) + r2 * (0.240226507f + r * 0.0555041087f) +
                 r2 * r2 * ((0.00961812911f + r * 0.00133335581f) + r2 * 0.000154035304f);
  // Beyond these nothing changes but that products turn subnormal, and slow.
  shifted = shifted > high ? high : shifted < low ? low : shifted;
  return 1.0f / (1.0f + series * (Eight)(((EightWords)shifted + 127) << 23));
}

INLINE Eight is_positive(Eight x) { return x > 0 ? Eight{} + 1.0f : Eight{}; }

INLINE Eight inverse_root(Eight x) {
  for (int i = 0; i < 8; i++) x[i] = __builtin_sqrtf(x[i]);
  return 1.0f / x;
}

INLINE Eight load(const float *from) { return *(const Eight *)from; }
INLINE void store(float *to, Eight x) { *(Eight *)to = x; }
INLINE Eight load(const Bf16 *from) { return (Eight)(__builtin_convertvector(*(const EightHalves *)from, EightWords) << 16); }

// To the nearest, ties to even.
INLINE void store(Bf16 *to, Eight x) {
  EightWords bits = (EightWords)x, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  *(EightHalves *)to = __builtin_convertvector(x == x ? rounded : EightWords{} + 0x7fc0, EightHalves);
}

#endif
