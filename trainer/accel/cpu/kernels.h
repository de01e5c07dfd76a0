// The network's operations in fp32 on the CPU. They know nothing of libtorch, and trust their arguments.
//
// How work is cut into sums depends on the shapes alone, so the number of threads changes no bit of a result.
#pragma once

#include "loops.h"
#include "pool.h"

#include <vector>

namespace plumbline::cpu {

// A channels-last map, or some channels of a wider one. Unless it is a dense convolution's input, it has a multiple
// of 8 channels.
struct Map {
  float *data;
  i64 batch, height, width, channels;
  // The numbers from one cell to the next.
  i64 stride;
  // Instead of `data`, a convolution's input may be dense 8-bit pixels, in which 255 stands for 1.
  const uint8_t *pixels = nullptr;

  i64 cells() const { return batch * height * width; }
  float *cell(i64 image, i64 y, i64 x) const { return data + ((image * height + y) * width + x) * stride; }
  // As the channels from `first` on of some other map.
  Columns columns(i64 first = 0) const { return {data, stride, first, first + channels}; }
};

struct Machine {
  int threads;
  // The most numbers in a vector: 4, 8 or 16. The processor must have such vectors.
  int lanes;

  // For one quick pass over so many numbers. A short one is over before a second thread could help.
  int threads_for(i64 numbers) const { return numbers < (16 << 10) ? 1 : threads; }

  // The widest loops whose vectors divide `channels`, which is a multiple of 8.
  const Loops &loops([[maybe_unused]] i64 channels) const {
#ifdef __x86_64__
    if (lanes >= 16 && channels % 16 == 0) return kLoops16;
    if (lanes >= 8) return kLoops8;
#endif
    return kLoops4;
  }
};

// The most numbers in a vector on this processor.
inline int widest_lanes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return __builtin_cpu_supports("avx512f") ? 16 : 8;
#endif
  return 4;
}

struct Conv {
  // (out, side, side, in), where `in` is 1 if depthwise.
  const float *weights;
  i64 side, stride, padding;
  bool depthwise;
};

// The batch's mean and biased variance, and the running ones that move towards them. The running variance is unbiased.
struct Statistics {
  float *mean, *variance, *running_mean, *running_variance;
  double momentum;
};

// `bias` and `statistics`, which are those of `y`, may be null.
void conv_forward(Machine machine, const Conv &conv, const Map &x, const float *bias, const Map &y,
                  const Statistics *statistics);

// What inference does to a convolution's output while that is in the cache: activation(y + bias) + residual.
struct Epilogue {
  const float *bias;
  Activation activation;
  // Its `data` may be null.
  Columns residual;

  // In place, at these cells and channels of `y`.
  void apply(const Loops &loops, const Map &y, Range cells, Range channels) const {
    auto part = [&](const Columns &map) {
      return Columns{map.data ? map.data + channels.first : nullptr, map.stride, channels.first, channels.end};
    };
    loops.activate(part(y.columns()), cells.first, cells.end, bias, activation, part(residual));
  }
};

// For inference, the weights are rearranged once. Their order depends on the maps' shapes, but not on the batch size.
i64 packed_length(const Conv &conv, const Map &x, const Map &y);
void conv_pack(Machine machine, const Conv &conv, const Map &x, const Map &y, float *packed);
void conv_infer(Machine machine, const Conv &conv, float *packed, const Map &x, const Epilogue &epilogue, const Map &y);

void conv_input_grad(Machine machine, const Conv &conv, const Map &y_grad, const Map &x_grad);
// Adds to `weight_grad`, which is laid out like the weights.
void conv_weight_grad(Machine machine, const Conv &conv, const Map &x, const Map &y_grad, float *weight_grad);

struct Norm {
  const float *mean, *variance, *scale, *shift;
  double epsilon;
  Activation activation;
};

// Writes activation(norm(x)) + residual to each of `outs`. The residual's `data` may be null.
void norm_forward(Machine machine, const Norm &norm, const Map &x, Columns residual, const std::vector<Columns> &outs);
// The output's gradient is the sum of `pieces`, and the norm's moments are those of `x`. Writes `x_grad`, and adds
// to `scale_grad` and `shift_grad`.
void norm_backward(Machine machine, const Norm &norm, const Map &x, const std::vector<Columns> &pieces, Columns x_grad,
                   float *scale_grad, float *shift_grad);

// Each term has the channels of `out`, and cells that are as large, or a whole number of times larger or smaller. A
// larger cell is repeated, and the smaller cells within one of `out` are added up.
void sum_maps(Machine machine, const std::vector<Map> &terms, const Map &out);

// A row-major matrix in a flat buffer.
struct Matrix {
  i64 start, rows, columns;
};

// Five Newton-Schulz steps on each matrix, times its scale. The costliest should come first.
void orthogonalise(Machine machine, const float *flat, const Matrix *matrices, const float *scales, i64 count,
                   float *out);

} // namespace plumbline::cpu
