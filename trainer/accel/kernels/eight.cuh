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

// e^x as 2^n e^r with |r| at most ln(2)/2, where the series to r^6 is good to 2e-7.
INLINE Eight sigmoid(Eight z) {
  // Beyond ±60 nothing changes but that products turn subnormal, and slow. A NaN passes both tests.
  Eight x = -z, limit = Eight{} + 60.0f;
  x = x > limit ? limit : x;
  x = x < -limit ? -limit : x;
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the lowest bits.
  Eight shifted = x * 1.44269504f + 12582912.0f, n = shifted - 12582912.0f;
  Eight r = x - n * 0.693359375f + n * 2.12194440e-4f, r2 = r * r;
  Eight series = (1.0f + r) + r2 * ((0.5f + r * (1.0f / 6)) + r2 * ((1.0f / 24 + r * (1.0f / 120)) + r2 * (1.0f / 720)));
  return 1.0f / (1.0f + series * (Eight)(((EightWords)shifted + 127) << 23));
}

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
