// The mean and variance of a convolution's output, measured block by block while each is still in the cache.
#pragma once

#include "kernels.h"

namespace plumbline::cpu {

class Moments {
  const Loops &loops;
  const Map &y;
  const Statistics *statistics;
  // (blocks, 3, channels): a block's first cell, and the sums of its cells' differences from that one and of their
  // squares. Measured from zero, the variance would be lost to rounding where the mean is much larger.
  std::vector<float> partial;
  std::vector<i64> counts;

public:
  // Without `statistics` it does nothing.
  Moments(Machine machine, const Map &y, i64 blocks, const Statistics *statistics);
  // `rows` are counted through all images. Threads may measure different blocks or channels at once.
  void measure(i64 block, Range rows, Range channels);
  // Writes the statistics, once all blocks have been measured.
  void finish() const;
};

} // namespace plumbline::cpu
