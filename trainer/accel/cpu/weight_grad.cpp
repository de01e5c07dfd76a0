// The gradient of a convolution's weights. The cells are cut into groups, each group gets sums of its own, and those
// are added in a fixed order.
#include "patch.h"
#include "winograd.h"

#include <algorithm>

namespace plumbline::cpu {
namespace {

// More groups share out more evenly, but each writes a copy of the weights' gradient.
i64 count_groups(const Sweep &sweep, i64 weight_count) {
  constexpr i64 kFewestCells = 128, kCachedSums = 256 << 10;
  i64 groups = 64;
  while (groups > 8 && groups * weight_count > kCachedSums) groups /= 2;
  return std::clamp<i64>(sweep.rows() * sweep.width / kFewestCells, 1, std::min(groups, sweep.rows()));
}

// `correlation` has all but the cells.
void correlate_rows(Correlation correlation, void (*correlate)(const Correlation &), const Sweep &sweep,
                    const Map &y_grad, Range rows) {
  thread_local Patch patch;
  thread_local Scratch scratch;
  correlation.scratch = scratch.room_for((kMostCorrelatedCells + 2) * (kWidestStrip + y_grad.channels));
  correlation.ahead_per_cell = sweep.source.data ? sweep.step * sweep.step * sweep.source.stride * sizeof(float) : 0;
  const i64 blocks = std::max<i64>(rows.size() / sweep.block_rows(0), 1);
  for (i64 block = 0; block < blocks; block++) {
    const Range own = rows.part(block, blocks), cells{0, own.size() * sweep.width};
    patch.load(sweep, own);
    correlation.run_step = patch.run_step;
    const i64 rounds = divide_up(cells.size(), kMostCorrelatedCells);
    for (i64 round = 0; round < rounds; round++) {
      const Range part = cells.part(round, rounds);
      correlation.in = patch.windows.data() + part.first, correlation.cells = part.size();
      correlation.grad = y_grad.data + (own.first * sweep.width + part.first) * y_grad.stride;
      // A patch is copied a whole block at a time, while a 1 x 1 kernel reads the map round by round.
      const i64 next_cell = own.first * sweep.width + part.first + (sweep.side == 1 ? part.size() : cells.size());
      correlation.ahead = reinterpret_cast<uintptr_t>(sweep.source.data) + next_cell * correlation.ahead_per_cell;
      correlate(correlation);
      correlation.add = true;
    }
  }
}

// Adds the numbers `range` of all groups into the first group's.
void add_groups(float *sums, i64 group_size, i64 groups, Range range) {
  for (i64 group = 1; group < groups; group++) {
    const float *other = sums + group * group_size;
    for (i64 index = range.first; index < range.end; index++) sums[index] += other[index];
  }
}

} // namespace

void conv_weight_grad(Machine machine, const Conv &conv, const Map &x, const Map &y_grad, float *weight_grad) {
  if (winograd::suits(conv, x, y_grad)) return winograd::weight_grad(machine, conv, x, y_grad, weight_grad);
  const Sweep sweep{x, y_grad.height, y_grad.width, conv.side, conv.stride, -conv.padding};
  const i64 channels = y_grad.channels, side = conv.side, run = side * x.channels;
  // The loops take whole vectors. The sums of what lies beyond a run are left out at the end.
  const i64 depth = divide_up(run, 8) * 8, group_size = conv.depthwise ? side * depth : channels * side * depth;
  const Loops &loops = machine.loops(conv.depthwise ? channels : depth);
  const i64 groups = count_groups(sweep, group_size);
  const i64 parts = conv.depthwise ? 1 : std::min(divide_up(channels, 32), divide_up(4 * machine.threads, groups));

  thread_local Scratch scratch;
  float *sums = scratch.room_for(groups * group_size);
  for_each_index(machine.threads, groups * parts, [&](i64 task) {
    const Range eights = Range{0, channels / 8}.part(task % parts, parts);
    Correlation correlation{};
    correlation.runs = side, correlation.depth = depth, correlation.grad_step = y_grad.stride;
    correlation.channels = channels, correlation.first = 8 * eights.first, correlation.end = 8 * eights.end;
    correlation.sums = sums + task / parts * group_size;
    const Range rows = Range{0, sweep.rows()}.part(task / parts, groups);
    correlate_rows(correlation, conv.depthwise ? loops.correlate_depthwise : loops.correlate, sweep, y_grad, rows);
  });

  if (conv.depthwise) {
    add_groups(sums, group_size, groups, {0, group_size});
    for (i64 channel = 0; channel < channels; channel++) {
      for (i64 tap = 0; tap < side * side; tap++)
        weight_grad[channel * side * side + tap] += sums[tap * channels + channel];
    }
    return;
  }
  const i64 tasks = std::min(divide_up(group_size, 2048), channels * side);
  for_each_index(machine.threads_for(groups * group_size), tasks, [&](i64 task) {
    const Range runs = Range{0, channels * side}.part(task, tasks);
    add_groups(sums, group_size, groups, {runs.first * depth, runs.end * depth});
    for (i64 index = runs.first; index < runs.end; index++) {
      for (i64 k = 0; k < run; k++) weight_grad[index * run + k] += sums[index * depth + k];
    }
  });
}

} // namespace plumbline::cpu
