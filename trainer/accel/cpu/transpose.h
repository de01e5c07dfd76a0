// Copies of small row-major matrices. A stride is the distance from one row to the next.
#pragma once

#include <cstdint>

namespace plumbline::cpu {

typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));

// For short rows, where a call of memcpy would take longer than the copy.
inline void copy_rows(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
                      int64_t to_stride) {
  for (int64_t row = 0; row < rows; row++, from += from_stride, to += to_stride) {
    int64_t column = 0;
    for (; column + 8 <= columns; column += 8) {
      const Four low = *reinterpret_cast<const Four *>(from + column),
                 high = *reinterpret_cast<const Four *>(from + column + 4);
      *reinterpret_cast<Four *>(to + column) = low, *reinterpret_cast<Four *>(to + column + 4) = high;
    }
    for (; column < columns; column++) to[column] = from[column];
  }
}

// From (rows, columns) to (columns, rows).
inline void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
                      int64_t to_stride) {
  const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  for (int64_t row = 0; row < whole_rows; row += 4) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      auto in = [&](int index) { return *reinterpret_cast<const Four *>(from + (row + index) * from_stride + column); };
      auto out = [&](int index, Four value) {
        *reinterpret_cast<Four *>(to + (column + index) * to_stride + row) = value;
      };
      const Four a = in(0), b = in(1), c = in(2), d = in(3);
      const Four ab_low{a[0], b[0], a[1], b[1]}, ab_high{a[2], b[2], a[3], b[3]};
      const Four cd_low{c[0], d[0], c[1], d[1]}, cd_high{c[2], d[2], c[3], d[3]};
      out(0, Four{ab_low[0], ab_low[1], cd_low[0], cd_low[1]}),
          out(1, Four{ab_low[2], ab_low[3], cd_low[2], cd_low[3]});
      out(2, Four{ab_high[0], ab_high[1], cd_high[0], cd_high[1]}),
          out(3, Four{ab_high[2], ab_high[3], cd_high[2], cd_high[3]});
    }
  }
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; column++) {
      to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

} // namespace plumbline::cpu
