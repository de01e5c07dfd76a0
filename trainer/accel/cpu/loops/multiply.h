// A convolution's output, or its input's gradient. A tile of cells by channels stays in registers until it is done.

// A panel is two or three vectors wide, whichever leaves no single vector over.
i64 panel_width(i64 channels) { return (channels / kLanes % 2 == 0 || channels == kLanes ? 2 : 3) * kLanes; }

template <int Cells, int Wide> INLINE void multiply_tile(const Product &p, i64 cell, i64 channel) {
  Vector sums[Cells][Wide];
  EACH(j, Wide) {
    const Vector start = p.bias ? load(p.bias + channel + j * kLanes) : Vector{};
    EACH(i, Cells) sums[i][j] = start;
  }
  const float *in[Cells], *weights = p.weights + channel * p.runs * p.depth;
  EACH(i, Cells) in[i] = p.in[cell + i], __builtin_prefetch(p.out[cell + i] + channel, 1);
  // With a 1 x 1 kernel, this walks through the next tile's input, which would otherwise come from memory too late.
  uintptr_t ahead = reinterpret_cast<uintptr_t>(p.in[cell + Cells]);
  for (i64 run = 0, start = p.offset; run < p.runs; run++, start += p.run_step) {
    const i64 end = start + p.depth;
#pragma GCC unroll 2
    for (i64 k = start; k < end; k++, weights += Wide * kLanes) {
      prefetch(ahead += Cells * sizeof(float));
      Vector weight[Wide];
      EACH(j, Wide) weight[j] = load(weights + j * kLanes);
      EACH(i, Cells)
        EACH(j, Wide) sums[i][j] += in[i][k] * weight[j];
    }
  }
  EACH(i, Cells) {
    float *out = p.out[cell + i] + channel;
    EACH(j, Wide) store(out + j * kLanes, sums[i][j]);
  }
}

template <int Cells, int Wide> void multiply_by_tiles(const Product p) {
  for (i64 cell = 0; cell < p.cells; cell += Cells) {
    i64 channel = p.first;
    for (; channel + Wide * kLanes <= p.end; channel += Wide * kLanes) multiply_tile<Cells, Wide>(p, cell, channel);
    if (Wide > 2 && p.end - channel == 2 * kLanes) multiply_tile<Cells, 2>(p, cell, channel);
    if (p.end - channel == kLanes) multiply_tile<Cells, 1>(p, cell, channel);
  }
}

void multiply(const Product &p) {
  // AVX-512 has 32 registers, and the other sets 16.
  if (panel_width(p.channels) == 2 * kLanes) return multiply_by_tiles<kLanes == 16 ? 8 : 6, 2>(p);
  multiply_by_tiles<kLanes == 16 ? 8 : 4, 3>(p);
}

void multiply_depthwise(const Product &product) {
  constexpr int kCells = 8;
  const Product p = product;
  for (i64 cell = 0; cell < p.cells; cell += kCells) {
    const float *in[kCells];
    EACH(i, kCells) in[i] = p.in[cell + i];
    for (i64 channel = p.first; channel < p.end; channel += kLanes) {
      Vector sums[kCells];
      EACH(i, kCells) sums[i] = p.bias ? load(p.bias + channel) : Vector{};
      const float *weights = p.weights + channel;
      for (i64 run = 0, start = p.offset + channel; run < p.runs; run++, start += p.run_step) {
        for (i64 k = start; k < start + p.depth; k += p.channels, weights += p.channels) {
          EACH(i, kCells) sums[i] += load(in[i] + k) * load(weights);
        }
      }
      EACH(i, kCells) store(p.out[cell + i] + channel, sums[i]);
    }
  }
}
