#include "moments.h"
#include "scratch.h"
#include "transpose.h"

#include <algorithm>

namespace plumbline::cpu {

Moments::Moments(Machine machine, const Map &y, i64 blocks, const Statistics *statistics)
    : loops(machine.loops(y.channels)), y(y), statistics(statistics), partial(statistics ? blocks * 3 * y.channels : 0),
      counts(blocks) {}

void Moments::measure(i64 block, Range rows, Range channels) {
  if (!statistics) return;
  const i64 first = rows.first * y.width, end = rows.end * y.width, width = channels.size();
  if (channels.first == 0) counts[block] = end - first;
  // The sums grow in memory of this thread's own. In `partial` they would share cache lines with another thread's.
  thread_local Scratch scratch;
  float *own = scratch.room_for(3 * width);
  std::copy_n(y.data + first * y.stride + channels.first, width, own);
  std::fill_n(own + width, 2 * width, 0.0f);
  loops.sum_moments({y.data + channels.first, y.stride, 0, width}, first, end, own, own + width, own + 2 * width);
  copy_rows(own, width, 3, width, &partial[block * 3 * y.channels + channels.first], y.channels);
}

void Moments::finish() const {
  if (!statistics) return;
  const i64 channels = y.channels;
  // About the first block's first cell.
  std::vector<double> sums(channels), squares(channels);
  for (size_t block = 0; block < counts.size(); block++) {
    const float *own = &partial[block * 3 * channels];
    const double count = counts[block];
    for (i64 channel = 0; channel < channels; channel++) {
      const double shift = static_cast<double>(own[channel]) - partial[channel], sum = own[channels + channel];
      sums[channel] += sum + count * shift;
      squares[channel] += own[2 * channels + channel] + shift * (2 * sum + count * shift);
    }
  }
  const double count = y.cells();
  for (i64 channel = 0; channel < channels; channel++) {
    const double offset = sums[channel] / count, mean = partial[channel] + offset;
    const double variance = std::max(squares[channel] / count - offset * offset, 0.0);
    float &running_mean = statistics->running_mean[channel], &running_variance = statistics->running_variance[channel];
    statistics->mean[channel] = mean, statistics->variance[channel] = variance;
    running_mean += statistics->momentum * (mean - running_mean);
    running_variance += statistics->momentum * (variance * count / (count - 1) - running_variance);
  }
}

} // namespace plumbline::cpu
