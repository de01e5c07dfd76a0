// Sums and copies of maps, nearest-neighbour upsampling and its gradient.
#include "kernels.h"
#include "transpose.h"

#include <algorithm>

namespace plumbline::cpu {
namespace {

// Adds `count` cells, or with `overwrite` copies them. A step is the distance from one cell to the next.
void add_cells(const float *from, i64 from_step, i64 count, i64 channels, float *to, i64 to_step, bool overwrite) {
  if (overwrite) return copy_rows(from, from_step, count, channels, to, to_step);
  for (i64 cell = 0; cell < count; cell++, from += from_step, to += to_step) {
    for (i64 channel = 0; channel < channels; channel += 4) {
      *reinterpret_cast<Four *>(to + channel) += *reinterpret_cast<const Four *>(from + channel);
    }
  }
}

void add_row(const Map &term, const Map &out, i64 image, i64 y, bool overwrite) {
  if (term.width < out.width) {
    const i64 factor = out.width / term.width;
    for (i64 x = 0; x < factor; x++) {
      add_cells(term.cell(image, y / factor, 0), term.stride, term.width, out.channels, out.cell(image, y, x),
                factor * out.stride, overwrite);
    }
    return;
  }
  const i64 factor = term.width / out.width;
  for (i64 index = 0; index < factor * factor; index++) {
    const float *from = term.cell(image, y * factor + index / factor, index % factor);
    add_cells(from, factor * term.stride, out.width, out.channels, out.cell(image, y, 0), out.stride,
              overwrite && index == 0);
  }
}

} // namespace

void sum_maps(Machine machine, const std::vector<Map> &terms, const Map &out) {
  const i64 rows = out.batch * out.height, tasks = std::min<i64>(rows, 16 * machine.threads);
  for_each_index(machine.threads_for(out.cells() * out.channels), tasks, [&](i64 task) {
    const Range own = Range{0, rows}.part(task, tasks);
    for (i64 row = own.first; row < own.end; row++) {
      for (const Map &term : terms) add_row(term, out, row / out.height, row % out.height, &term == &terms[0]);
    }
  });
}

} // namespace plumbline::cpu
