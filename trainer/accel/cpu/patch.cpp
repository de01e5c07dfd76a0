#include "patch.h"
#include "transpose.h"

#include <algorithm>
#include <cstring>

namespace plumbline::cpu {
namespace {

// Copies `count` cells of row `y` from column `first` on, with zeros for those outside the map.
void copy_row(const Map &map, i64 image, i64 y, i64 first, i64 count, float *to) {
  const i64 channels = map.channels, left = std::max<i64>(first, 0), right = std::min(first + count, map.width);
  if (y < 0 || y >= map.height || left >= right) {
    std::fill_n(to, count * channels, 0.0f);
    return;
  }
  float *inside = std::fill_n(to, (left - first) * channels, 0.0f);
  const i64 length = (right - left) * channels;
  if (map.pixels) {
    const uint8_t *from = map.pixels + ((image * map.height + y) * map.width + left) * channels;
    for (i64 index = 0; index < length; index++) inside[index] = from[index] * (1 / 255.0f);
  } else if (map.stride == channels) {
    std::memcpy(inside, map.cell(image, y, left), length * sizeof(float));
  } else {
    copy_rows(map.cell(image, y, left), map.stride, right - left, channels, inside, channels);
  }
  std::fill(inside + length, to + count * channels, 0.0f);
}

} // namespace

i64 Sweep::block_rows(i64 channels) const {
  // Enough blocks to share out evenly, each with an input and an output that fit the second-level cache. But a block
  // reads all the weights, so it must not be tiny.
  constexpr i64 kBlocks = 32, kCachedNumbers = 48 << 10, kFewestCells = 96, kMostCells = 1536;
  const i64 fitting = kCachedNumbers / (step * step * source.channels + channels);
  const i64 cells = std::clamp(std::min(rows() * width / kBlocks, fitting), kFewestCells, kMostCells);
  const i64 count = divide_up(cells, width);
  // Most tiles are six cells, and most widths are even.
  return count < 3 ? count : count / 3 * 3;
}

void Patch::load(const Sweep &sweep, Range rows) {
  const Map &map = sweep.source;
  const i64 width = sweep.width, step = sweep.step, columns = (width - 1) * step + sweep.side;
  const bool inside = sweep.start == 0 && columns <= map.width && (sweep.height - 1) * step < map.height;
  const bool in_place = sweep.side == 1 && inside && !map.pixels && map.channels % 8 == 0;
  const i64 images = (rows.end - 1) / sweep.height - rows.first / sweep.height + 1;
  run_step = columns * map.channels;
  float *next = in_place ? nullptr : copy.room_for((rows.size() * step + images * sweep.side) * run_step);

  windows.resize(rows.size() * width + kSpareCells);
  const float **window = windows.data();
  for (i64 row = rows.first; row < rows.end;) {
    const i64 image = row / sweep.height, top = row % sweep.height,
              count = std::min(sweep.height - top, rows.end - row);
    const float *first = in_place ? map.cell(image, top * step, 0) : next;
    const i64 across = step * (in_place ? map.stride : map.channels),
              down = step * (in_place ? map.width * map.stride : run_step);
    for (i64 y = 0; !in_place && y < (count - 1) * step + sweep.side; y++, next += run_step) {
      copy_row(map, image, top * step + sweep.start + y, sweep.start, columns, next);
    }
    for (i64 y = 0; y < count; y++) {
      for (i64 x = 0; x < width; x++) *window++ = first + y * down + x * across;
    }
    row += count;
  }
  std::fill_n(window, kSpareCells, window[-1]);
}

} // namespace plumbline::cpu
