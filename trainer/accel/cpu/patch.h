// The part of a map that a block of a convolution reads.
#pragma once

#include "kernels.h"
#include "scratch.h"

namespace plumbline::cpu {

// A square window that moves over a map, and stops at a grid of `height` by `width` places in each image. The rows
// of the grid are counted through all images.
struct Sweep {
  Map source;
  i64 height, width;
  // At place (y, x), the window's first cell is (y * step + start, x * step + start). Outside the map it sees zeros.
  i64 side, step, start;

  i64 rows() const { return source.batch * height; }
  // The rows to work on at a time, where each place has `channels` of output.
  i64 block_rows(i64 channels) const;
};

// The windows at some rows of a sweep. Each row of a window is one run in memory, with the zeros filled in.
class Patch {
  Scratch copy;

public:
  // Each window's first number, with `kSpareCells` more entries. A run may be read up to the next multiple of 8.
  std::vector<const float *> windows;
  // From one row of a window to the next.
  i64 run_step = 0;

  void load(const Sweep &sweep, Range rows);
};

} // namespace plumbline::cpu
