// Newton-Schulz steps, one matrix at a time, so that it stays in the cache and needs no padding to a stack's shape.
//
// A step is X = P X, where P is a polynomial in the Gram matrix G = X Xᵀ. The next G is then P G P. So several steps
// can run on small symmetric matrices, of which only half is computed, before their product is applied to the wide X.
#include "kernels.h"
#include "scratch.h"
#include "transpose.h"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace plumbline::cpu {
namespace {

// The polynomial's coefficients (Jordan's Muon).
constexpr float kConstant = 3.4445f, kLinear = -4.7750f, kSquare = 2.0315f;
// Each step multiplies the rounding errors of G by up to 12, so G is computed afresh after three.
constexpr int kStepsInRounds[] = {3, 2};
// Sides are padded with zeros to a multiple of this.
constexpr i64 kAlign = 16;

enum class Form {
  // a b
  kGeneral,
  // a b, known to be symmetric
  kSymmetric,
  // a bᵀ, known to be symmetric
  kGram
};

// From row-major `a` (rows, depth) and `b` to `out` (rows, columns).
void multiply(const Loops &loops, Form form, const float *a, const float *b, float *out, i64 rows, i64 depth,
              i64 columns) {
  thread_local Scratch scratch;
  float *panel = scratch.room_for(depth * 2 * loops.lanes);
  std::vector<const float *> a_rows(rows + kSpareCells);
  std::vector<float *> out_rows(rows + kSpareCells);
  for (i64 first = 0; first < columns; first += 2 * loops.lanes) {
    const i64 width = std::min(2 * loops.lanes, columns - first), cells = form == Form::kGeneral ? rows : first + width;
    if (form == Form::kGram) {
      transpose(b + first * depth, depth, width, depth, panel, width);
    } else {
      copy_rows(b + first, columns, depth, width, panel, width);
    }
    for (i64 index = 0; index < cells + kSpareCells; index++) {
      const i64 row = std::min(index, cells - 1);
      a_rows[index] = a + row * depth, out_rows[index] = out + row * columns + first;
    }
    loops.multiply({a_rows.data(), out_rows.data(), cells, 0, 1, 0, depth, panel, nullptr, width, 0, width});
    if (form != Form::kGeneral) transpose(out + first, columns, first, width, out + first * columns, columns);
  }
}

// Runs some steps on `x` (side, length), into `out`. `room` has space for four square matrices.
void run_steps(const Loops &loops, int steps, const float *x, float *out, i64 side, i64 length, float *room) {
  const i64 area = side * side;
  float *gram = room, *polynomial = gram + area, *product = polynomial + area, *spare = product + area;
  auto symmetric = [&](const float *a, const float *b, float *to) {
    multiply(loops, Form::kSymmetric, a, b, to, side, side, side);
  };
  multiply(loops, Form::kGram, x, x, gram, side, length, side);
  for (int step = 0; step < steps; step++) {
    symmetric(gram, gram, polynomial);
    for (i64 index = 0; index < area; index++) polynomial[index] = kSquare * polynomial[index] + kLinear * gram[index];
    for (i64 index = 0; index < side; index++) polynomial[index * side + index] += kConstant;
    if (step + 1 < steps) {
      symmetric(polynomial, gram, spare);
      symmetric(spare, polynomial, gram);
    }
    if (step == 0) {
      std::swap(product, polynomial);
    } else {
      symmetric(polynomial, product, spare);
      std::swap(product, spare);
    }
  }
  multiply(loops, Form::kGeneral, product, x, out, side, side, length);
}

void orthogonalise_one(const Loops &loops, const float *matrix, i64 rows, i64 columns, float scale, float *out) {
  const i64 side = divide_up(std::min(rows, columns), kAlign) * kAlign,
            length = divide_up(std::max(rows, columns), kAlign) * kAlign;
  thread_local Scratch scratch;
  float *x = scratch.room_for(2 * side * length + 4 * side * side), *next = x + side * length,
        *room = next + side * length;
  std::fill(x, next, 0.0f);
  (rows > columns ? transpose : copy_rows)(matrix, columns, rows, columns, x, length);

  double squares[kAlign] = {}, total = 0;
  for (const float *run = x; run < next; run += kAlign) {
    for (i64 lane = 0; lane < kAlign; lane++) squares[lane] += static_cast<double>(run[lane]) * run[lane];
  }
  for (double part : squares) total += part;
  const float inverse = 1 / (std::sqrt(total) + 1e-7);
  for (float *value = x; value < next; value++) *value *= inverse;

  for (int steps : kStepsInRounds) {
    run_steps(loops, steps, x, next, side, length, room);
    std::swap(x, next);
  }
  for (i64 index = 0; index < side * length; index++) x[index] *= scale;
  if (rows > columns) return transpose(x, length, columns, rows, out, columns);
  copy_rows(x, length, rows, columns, out, columns);
}

} // namespace

void orthogonalise(Machine machine, const float *flat, const Matrix *matrices, const float *scales, i64 count,
                   float *out) {
  // Their costs differ widely, so the threads take them strictly in order.
  std::atomic<i64> taken{0};
  for_each_index(machine.threads, machine.threads, [&](i64) {
    for (i64 index; (index = taken++) < count;) {
      const auto [start, rows, columns] = matrices[index];
      orthogonalise_one(machine.loops(kAlign), flat + start, rows, columns, scales[index], out + start);
    }
  });
}

} // namespace plumbline::cpu
