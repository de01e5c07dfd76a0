// The innermost loops of the CPU kernels. `loops/all.cpp` is compiled once for each width of vector.
#pragma once

#include <cstdint>

namespace plumbline::cpu {

using i64 = int64_t;

// A list of cells repeats its last entry this many times, so that a loop may always take a whole tile of them.
constexpr i64 kSpareCells = 8;

// A convolution at some cells. A cell's input is `runs` runs of `depth` numbers, one run for each row of the kernel.
struct Product {
  const float *const *in;
  float *const *out;
  i64 cells;
  // The first run starts `offset` after a cell's entry in `in`, and the next one `run_step` later.
  i64 offset, runs, run_step, depth;
  // Panels of (runs * depth, panel_width) end to end; the last may be narrower. If depthwise, (taps, channels).
  const float *weights;
  // May be null.
  const float *bias;
  // The output has `channels`. Those from `first` to `end` are computed, and they are whole panels.
  i64 channels, first, end;
};

// The most cells in one `Correlation`. With more, a strip of their inputs would not fit the first-level cache.
constexpr i64 kMostCorrelatedCells = 160;
// The most numbers that a strip has for each cell.
constexpr i64 kWidestStrip = 48;

// The gradient of a convolution's weights, summed over some cells. The input is laid out as in `Product`.
struct Correlation {
  const float *const *in;
  i64 cells, runs, run_step, depth;
  // The output's gradient at the first cell, and the distance to the next cell's.
  const float *grad;
  i64 grad_step;
  // The output channels from `first` to `end` are computed. Both are multiples of 8.
  i64 channels, first, end;
  // (channels, runs * depth), or if depthwise (taps, channels). With `add` the sums are added to what is there.
  float *sums;
  bool add;
  // Room for (cells + 2) * (kWidestStrip + end - first) numbers.
  float *scratch;
  // The address of the input that the next call will read, and its bytes for each cell. It need not be valid.
  uintptr_t ahead;
  i64 ahead_per_cell;
};

// The channels first..end of a map that may be wider. `data` is channel `first` of the map's first row.
struct Columns {
  float *data;
  i64 stride, first, end;
};

enum class Activation { kIdentity, kSilu, kRelu };

// Batch norm, as activation((x - mean) * gain + shift), with a value of each for each channel.
struct Affine {
  const float *mean, *gain, *shift;
  Activation activation;
};

// Maps one square of arrays to another, element by element. Each array has `count` numbers, and starts at its offset.
using Transform = void (*)(const float *from, const i64 *from_offsets, float *to, const i64 *to_offsets, i64 count);

// Those of one of Winograd's algorithms. The last two are the gradients of `output` and `kernel`.
struct Transforms {
  Transform input, kernel, output, output_grad, kernel_grad;
};

struct Loops {
  // The numbers in a vector. Every count of channels that a loop is given must be a multiple of it.
  i64 lanes;
  i64 (*panel_width)(i64 channels);
  void (*multiply)(const Product &);
  void (*multiply_depthwise)(const Product &);
  void (*correlate)(const Correlation &);
  void (*correlate_depthwise)(const Correlation &);
  Transforms stride_one, stride_two, stride_two_back;

  // The others work on the rows first..end of maps that are (rows, channels).

  // Adds x - pivot to `sums` and its square to `squares`, at the channels of `x`.
  void (*sum_moments)(Columns x, i64 first, i64 end, const float *pivot, float *sums, float *squares);
  // Writes affine(x) + residual to each of `outs`. The residual's `data` may be null.
  void (*normalise)(Columns x, i64 first, i64 end, Affine affine, Columns residual, const Columns *outs, i64 out_count);
  // x = activation(x + bias) + residual. The residual's `data` may be null.
  void (*activate)(Columns x, i64 first, i64 end, const float *bias, Activation activation, Columns residual);
  // Adds up `pieces`, and writes their gradient before the activation to `grad`. Adds it to `sums`, and its
  // product with x - mean to `products`.
  void (*sum_grads)(Columns x, i64 first, i64 end, Affine affine, const Columns *pieces, i64 piece_count, Columns grad,
                    float *sums, float *products);
  // grad = (grad - level - (x - mean) * tilt) * gain
  void (*finish_grads)(Columns x, i64 first, i64 end, Affine affine, const float *level, const float *tilt,
                       Columns grad);
};

extern const Loops kLoops4;
#ifdef __x86_64__
extern const Loops kLoops8, kLoops16;
#endif

} // namespace plumbline::cpu
