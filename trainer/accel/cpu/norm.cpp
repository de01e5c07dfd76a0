// Batch norm with its activation and a residual sum. The convolution before it has measured the batch's moments.
#include "kernels.h"
#include "scratch.h"

#include <algorithm>
#include <cmath>

namespace plumbline::cpu {
namespace {

// The cells of a map in blocks.
struct Blocks {
  i64 cells, span, count;

  explicit Blocks(const Map &map) : cells(map.cells()) {
    constexpr i64 kFewestNumbers = 16 << 10, kMostBlocks = 1024;
    span = divide_up(std::max(kFewestNumbers / map.channels, divide_up(cells, kMostBlocks)), 4) * 4;
    count = divide_up(cells, span);
  }

  Range operator[](i64 block) const { return {block * span, std::min((block + 1) * span, cells)}; }
};

double inverse_deviation(const Norm &norm, i64 channel) { return 1 / std::sqrt(norm.variance[channel] + norm.epsilon); }

std::vector<float> gains_of(const Norm &norm, i64 channels) {
  std::vector<float> gains(channels);
  for (i64 channel = 0; channel < channels; channel++)
    gains[channel] = norm.scale[channel] * inverse_deviation(norm, channel);
  return gains;
}

// No vector may straddle the edge of a part.
const Loops &loops_for(Machine machine, const Map &x, const std::vector<Columns> &parts) {
  i64 edges = x.channels;
  for (const Columns &part : parts) edges |= part.first | part.end;
  return machine.loops(edges);
}

} // namespace

void norm_forward(Machine machine, const Norm &norm, const Map &x, Columns residual, const std::vector<Columns> &outs) {
  const std::vector<float> gains = gains_of(norm, x.channels);
  const Affine affine{norm.mean, gains.data(), norm.shift, norm.activation};
  const Loops &loops = loops_for(machine, x, outs);
  const Blocks blocks(x);
  for_each_index(machine.threads, blocks.count, [&](i64 block) {
    loops.normalise(x.columns(), blocks[block].first, blocks[block].end, affine, residual, outs.data(), outs.size());
  });
}

void norm_backward(Machine machine, const Norm &norm, const Map &x, const std::vector<Columns> &pieces, Columns x_grad,
                   float *scale_grad, float *shift_grad) {
  const i64 channels = x.channels;
  const std::vector<float> gains = gains_of(norm, channels);
  const Affine affine{norm.mean, gains.data(), norm.shift, norm.activation};
  const Loops &loops = loops_for(machine, x, pieces);
  const Blocks blocks(x);

  thread_local Scratch scratch;
  float *partial = scratch.room_for(blocks.count * 2 * channels);
  for_each_index(machine.threads, blocks.count, [&](i64 block) {
    // The sums grow in memory of this thread's own, so that no two threads keep writing to one cache line.
    thread_local Scratch own;
    float *sums = own.room_for(2 * channels);
    std::fill_n(sums, 2 * channels, 0.0f);
    loops.sum_grads(x.columns(), blocks[block].first, blocks[block].end, affine, pieces.data(), pieces.size(), x_grad,
                    sums, sums + channels);
    std::copy_n(sums, 2 * channels, partial + block * 2 * channels);
  });

  std::vector<double> totals(2 * channels);
  for (i64 block = 0; block < blocks.count; block++) {
    for (i64 index = 0; index < 2 * channels; index++) totals[index] += partial[block * 2 * channels + index];
  }
  std::vector<float> level(channels), tilt(channels);
  for (i64 channel = 0; channel < channels; channel++) {
    const double inverse = inverse_deviation(norm, channel), by_scale = totals[channels + channel] * inverse;
    shift_grad[channel] += totals[channel], scale_grad[channel] += by_scale;
    level[channel] = totals[channel] / blocks.cells, tilt[channel] = by_scale * inverse / blocks.cells;
  }
  for_each_index(machine.threads, blocks.count, [&](i64 block) {
    loops.finish_grads(x.columns(), blocks[block].first, blocks[block].end, affine, level.data(), tilt.data(), x_grad);
  });
}

} // namespace plumbline::cpu
