// Newton-Schulz on the CPU, a matrix at a time: it stays in the cache, needs no padding to a stack's shape, and only
// half of each symmetric product is computed. Built with fused multiply-adds, unlike the kernels that a GPU shares.
#include "orthogonal.h"

#include <algorithm>
#include <cmath>
#include <vector>

#define INLINE inline __attribute__((always_inline))

namespace {

// Matrices are row-major, with sides padded to a multiple of this.
constexpr int64_t kAlign = 16;

// A factor that is read one number at a time, and so may be transposed.
struct Left {
  const float *values;
  int64_t row_step, column_step;
};

struct Product {
  Left a;
  const float *b, *addend;
  float *out;
  // out (rows, columns) = keep * addend + gain * a (rows, depth) b (depth, columns)
  int64_t rows, columns, depth;
  float keep, gain;
  bool symmetric;
};

// Rows by Wide vectors of the result, which fit the registers.
template <int Lanes, int Rows, int Wide> INLINE void tile(const Product &p, int64_t row, int64_t column) {
  typedef float Vector __attribute__((vector_size(4 * Lanes), aligned(4), may_alias));
  Vector sums[Rows][Wide] = {};
  const float *a = p.a.values + row * p.a.row_step, *b = p.b + column;
  for (int64_t k = 0; k < p.depth; k++, a += p.a.column_step, b += p.columns) {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; i++) {
#pragma GCC unroll 2
      for (int j = 0; j < Wide; j++) sums[i][j] += a[i * p.a.row_step] * *(const Vector *)(b + j * Lanes);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Rows; i++) {
#pragma GCC unroll 2
    for (int j = 0; j < Wide; j++) {
      int64_t at = (row + i) * p.columns + column + j * Lanes;
      *(Vector *)(p.out + at) = p.keep * *(const Vector *)(p.addend + at) + p.gain * sums[i][j];
    }
  }
}

template <int Lanes, int Rows> INLINE void multiply_by_tiles(const Product &p) {
  for (int64_t row = 0; row < p.rows; row += Rows) {
    int64_t column = p.symmetric ? row / Lanes * Lanes : 0;
    for (; column + 2 * Lanes <= p.columns; column += 2 * Lanes) tile<Lanes, Rows, 2>(p, row, column);
    if (column < p.columns) tile<Lanes, Rows, 1>(p, row, column);
  }
  for (int64_t row = 0; p.symmetric && row < p.rows; row++) {
    for (int64_t column = 0; column < row; column++) p.out[row * p.columns + column] = p.out[column * p.columns + row];
  }
}

#ifdef __x86_64__
__attribute__((target("avx512f"))) void multiply_avx512(const Product &p) { multiply_by_tiles<16, 8>(p); }
__attribute__((target("avx2,fma"))) void multiply_avx2(const Product &p) { multiply_by_tiles<8, 4>(p); }
#endif

void multiply(const Product &p) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return multiply_avx512(p);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return multiply_avx2(p);
#endif
  multiply_by_tiles<4, 4>(p);
}

} // namespace

void plumbline::orthogonalise(const float *matrix, int64_t rows, int64_t columns, float scale, float *out) {
  // The work is done on the tall form, whose Gram matrix is the small one.
  auto padded = [](int64_t side) { return (side + kAlign - 1) / kAlign * kAlign; };
  const int64_t tall = padded(std::max(rows, columns)), narrow = padded(std::min(rows, columns));
  auto place = [&](int64_t row, int64_t column) { return rows > columns ? row * narrow + column : column * narrow + row; };
  std::vector<float> memory(2 * (tall + narrow) * narrow + kAlign);
  float *x = memory.data() + -reinterpret_cast<uintptr_t>(memory.data()) / sizeof(float) % kAlign;
  float *next = x + tall * narrow, *gram = next + tall * narrow, *polynomial = gram + narrow * narrow;

  double squares = 0;
  for (int64_t i = 0; i < rows * columns; i++) squares += static_cast<double>(matrix[i]) * matrix[i];
  const float inverse = 1 / (std::sqrt(squares) + 1e-7);
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t column = 0; column < columns; column++) x[place(row, column)] = matrix[row * columns + column] * inverse;
  }
  for (int step = 0; step < 5; step++) {
    multiply({{x, 1, narrow}, x, x, gram, narrow, narrow, tall, 0, 1, true});
    multiply({{gram, narrow, 1}, gram, gram, polynomial, narrow, narrow, narrow, -4.7750f, 2.0315f, true});
    multiply({{x, narrow, 1}, polynomial, x, next, tall, narrow, narrow, 3.4445f, 1, false});
    std::swap(x, next);
  }
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t column = 0; column < columns; column++) out[row * columns + column] = x[place(row, column)] * scale;
  }
}
