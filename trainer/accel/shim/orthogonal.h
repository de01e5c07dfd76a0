#pragma once
#include <cstdint>

namespace plumbline {
// Five Newton-Schulz steps on a row-major matrix, times `scale`.
void orthogonalise(const float *matrix, int64_t rows, int64_t columns, float scale, float *out);
} // namespace plumbline
