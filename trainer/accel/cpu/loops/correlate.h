// The gradient of a convolution's weights. A tile of output channels by inputs stays in registers over all cells.
//
// In a map, one cell's numbers lie far from the next one's, and such strides defeat the cache. So both factors are
// first copied to lie in the order in which they are read.

// The output channels of a tile.
constexpr int kTileChannels = kLanes == 16 ? 8 : 4;

// Up to three vectors of each cell's input.
struct Strip {
  // Its place in a row of the sums, and the place of each of its vectors in a cell's input.
  i64 column, offsets[3];
  float *packed;
};

// A walk through the memory that the next call will read. It takes a step for each cell of each tile that does not
// pack, so the waiting for memory is hidden behind the arithmetic.
struct Ahead {
  uintptr_t place;
  i64 step;
};

// From one group of eight channels to the next in the packed gradient. With a power of two they would collide in the
// cache.
INLINE i64 group_step(const Correlation &c) { return 8 * (c.cells + 2); }

// With `Packs`, it reads the strip from the input, and leaves a copy for the other tiles.
template <int Wide, bool Packs>
INLINE void correlate_tile(const Correlation &c, const Strip &strip, const float *grads, i64 channel, Ahead &next) {
  uintptr_t ahead = next.place;
  const i64 step = next.step;
  const i64 row_length = c.runs * c.depth;
  float *out = c.sums + channel * row_length + strip.column, *packed = strip.packed;
  EACH(i, kTileChannels)
    EACH(j, Wide) __builtin_prefetch(out + i * row_length + j * kLanes, 1);
  Vector sums[kTileChannels][Wide];
  EACH(i, kTileChannels)
    EACH(j, Wide) sums[i][j] = Vector{};
#pragma GCC unroll 2
  for (i64 cell = 0; cell < c.cells; cell++, grads += 8, packed += Wide * kLanes) {
    Vector in[Wide];
    EACH(j, Wide) in[j] = load(Packs ? c.in[cell] + strip.offsets[j] : packed + j * kLanes);
    if (!Packs) prefetch(ahead += step);
    if (Packs)
      EACH(j, Wide) store(packed + j * kLanes, in[j]);
    EACH(i, kTileChannels)
      EACH(j, Wide) sums[i][j] += grads[i] * in[j];
  }
  next.place = ahead;
  EACH(i, kTileChannels)
    EACH(j, Wide) {
      float *place = out + i * row_length + j * kLanes;
      store(place, c.add ? load(place) + sums[i][j] : sums[i][j]);
    }
}

// `grads` is (channels / 8, cells, 8).
template <int Wide>
__attribute__((noinline)) void correlate_strip(const Correlation c, const Strip strip, const float *grads,
                                               Ahead &next) {
  correlate_tile<Wide, true>(c, strip, grads, c.first, next);
  for (i64 index = kTileChannels; index < c.end - c.first; index += kTileChannels) {
    correlate_tile<Wide, false>(c, strip, grads + index / 8 * group_step(c) + index % 8, c.first + index, next);
  }
}

void correlate(const Correlation &correlation) {
  const Correlation c = correlation;
  float *grads = c.scratch + c.cells * kWidestStrip;
  for (i64 cell = 0; cell < c.cells; cell++) {
    const float *from = c.grad + cell * c.grad_step + c.first;
    for (i64 index = 0; index < c.end - c.first; index += 8) {
      __builtin_memcpy(grads + index / 8 * group_step(c) + cell * 8, from + index, 8 * sizeof(float));
    }
  }
  const i64 tiles = ((c.end - c.first) / kTileChannels - 1) * ((c.runs * c.depth / kLanes + 2) / 3);
  Ahead next{c.ahead, tiles > 0 ? c.ahead_per_cell / tiles + 1 : 0};
  for (i64 column = 0; column < c.runs * c.depth;) {
    // Two strips of two vectors are faster than one of three and one of one.
    const i64 left = (c.runs * c.depth - column) / kLanes, wide = left == 4 ? 2 : smaller(left, 3);
    Strip strip{column, {}, c.scratch};
    for (int j = 0; j < wide; j++, column += kLanes)
      strip.offsets[j] = column / c.depth * c.run_step + column % c.depth;
    (wide == 3 ? correlate_strip<3> : wide == 2 ? correlate_strip<2> : correlate_strip<1>)(c, strip, grads, next);
  }
}

void correlate_depthwise(const Correlation &correlation) {
  // All of a 3 x 3 kernel. A larger one takes several rounds, and the last round repeats its last tap.
  constexpr int kTaps = 9;
  // Few enough that their inputs stay in the first-level cache from one vector of channels to the next.
  constexpr i64 kCells = 32;
  const Correlation c = correlation;
  const i64 side = c.depth / c.channels, taps = c.runs * side;
  for (i64 first_tap = 0; first_tap < taps; first_tap += kTaps) {
    i64 offsets[kTaps];
    float *outs[kTaps];
    EACH(i, kTaps) {
      const i64 tap = smaller(first_tap + i, taps - 1);
      offsets[i] = tap / side * c.run_step + tap % side * c.channels, outs[i] = c.sums + tap * c.channels;
    }
    for (i64 first = 0; first < c.cells; first += kCells) {
      for (i64 channel = c.first; channel < c.end; channel += kLanes) {
        Vector sums[kTaps];
        EACH(i, kTaps) sums[i] = c.add || first > 0 ? load(outs[i] + channel) : Vector{};
        for (i64 cell = first; cell < smaller(first + kCells, c.cells); cell++) {
          const Vector grad = load(c.grad + cell * c.grad_step + channel);
          const float *in = c.in[cell] + channel;
          EACH(i, kTaps) sums[i] += grad * load(in + offsets[i]);
        }
        EACH(i, kTaps) store(outs[i] + channel, sums[i]);
      }
    }
  }
}
