// Batch norm and its gradient. Each loop takes four rows at a time: one row's chain of operations is long, and the
// processor needs several chains to be busy.

template <int Count> struct RowCount {
  static constexpr int value = Count;
};

// Calls `work(rows, row, channel)` for every vector of `x`, in the order of memory.
template <class Work> INLINE void each_vector(const Columns x, i64 first, i64 end, Work work) {
  i64 row = first;
  for (; row + 4 <= end; row += 4) {
    for (i64 channel = x.first; channel < x.end; channel += kLanes) work(RowCount<4>{}, row, channel);
  }
  for (; row < end; row++) {
    for (i64 channel = x.first; channel < x.end; channel += kLanes) work(RowCount<1>{}, row, channel);
  }
}

#define VECTORS_AT(row, channel) [=](auto rows, i64 row, i64 channel) __attribute__((always_inline))
#define ROWS decltype(rows)::value

INLINE float *at(const Columns &map, i64 row, i64 channel) {
  return map.data + row * map.stride + (channel - map.first);
}
// Also asks for a later row. The processor does not foresee a walk along four rows at once.
INLINE Vector read(const Columns &map, i64 row, i64 channel) {
  const float *place = at(map, row, channel);
  prefetch(reinterpret_cast<uintptr_t>(place) + 8 * map.stride * sizeof(float));
  return load(place);
}

INLINE bool covers(const Columns &map, i64 channel) { return channel >= map.first && channel < map.end; }
INLINE void add_to(float *sums, Vector value) { store(sums, load(sums) + value); }

// 1 / (1 + e^-z). It takes e^-z as 2^n 2^r with |r| at most 1/2, where a fitted polynomial is good to 1e-7.
template <int Rows> INLINE void sigmoid(const Vector (&z)[Rows], Vector (&out)[Rows]) {
  // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the lowest bits. 127 is the bias of an exponent.
  constexpr float kRounder = 12582912.0f + 127, kMinusLog2E = -1.44269504f;
  // Limits on n. Beyond them nothing changes, except that products turn subnormal, and slow.
  const Words high = (Words)(Vector{} + (kRounder + 86)), low = (Words)(Vector{} + (kRounder - 86));
  constexpr float kPolynomial[] = {0.0555073374f, 0.240222421f, 0.693146978f, 1.0f};
  Vector r[Rows], rounded[Rows];
  EACH(i, Rows) rounded[i] = z[i] * kMinusLog2E + kRounder;
  EACH(i, Rows) r[i] = z[i] * kMinusLog2E - (rounded[i] - kRounder);
  EACH(i, Rows) out[i] = r[i] * 0.00132647269f + 0.00967151266f;
  EACH(term, 4)
    EACH(i, Rows) out[i] = out[i] * r[i] + kPolynomial[term];
  EACH(i, Rows) {
    Words n = (Words)rounded[i];
    n = n < high ? n : high;
    n = n > low ? n : low;
    out[i] = 1.0f / (1.0f + out[i] * (Vector)(n << 23));
  }
}

void sum_moments(Columns x, i64 first, i64 end, const float *pivot, float *sums, float *squares) {
  each_vector(
      x, first, end, VECTORS_AT(row, channel) {
        Vector sum = {}, square = {};
        EACH(i, ROWS) {
          const Vector offset = load(at(x, row + i, channel)) - load(pivot + channel);
          sum += offset, square += offset * offset;
        }
        add_to(sums + channel, sum), add_to(squares + channel, square);
      });
}

void normalise(Columns x, i64 first, i64 end, Affine affine, Columns residual, const Columns *outs, i64 out_count) {
  each_vector(
      x, first, end, VECTORS_AT(row, channel) {
        const Vector mean = load(affine.mean + channel), gain = load(affine.gain + channel);
        Vector y[ROWS], gate[ROWS];
        EACH(i, ROWS) y[i] = (read(x, row + i, channel) - mean) * gain + load(affine.shift + channel);
        if (affine.activation == Activation::kSilu) {
          sigmoid(y, gate);
          EACH(i, ROWS) y[i] *= gate[i];
        } else if (affine.activation == Activation::kRelu) {
          EACH(i, ROWS) y[i] = y[i] < 0 ? Vector{} : y[i];
        }
        if (residual.data)
          EACH(i, ROWS) y[i] += load(at(residual, row + i, channel));
        for (i64 index = 0; index < out_count; index++) {
          const Columns out = outs[index];
          if (covers(out, channel))
            EACH(i, ROWS) store(at(out, row + i, channel), y[i]);
        }
      });
}

void activate(Columns x, i64 first, i64 end, const float *bias, Activation activation, Columns residual) {
  each_vector(
      x, first, end, VECTORS_AT(row, channel) {
        Vector y[ROWS], gate[ROWS];
        EACH(i, ROWS) y[i] = load(at(x, row + i, channel)) + load(bias + channel);
        if (activation == Activation::kSilu) {
          sigmoid(y, gate);
          EACH(i, ROWS) y[i] *= gate[i];
        } else if (activation == Activation::kRelu) {
          EACH(i, ROWS) y[i] = y[i] < 0 ? Vector{} : y[i];
        }
        if (residual.data)
          EACH(i, ROWS) y[i] += read(residual, row + i, channel);
        EACH(i, ROWS) store(at(x, row + i, channel), y[i]);
      });
}

void sum_grads(Columns x, i64 first, i64 end, Affine affine, const Columns *pieces, i64 piece_count, Columns grad,
               float *sums, float *products) {
  each_vector(
      x, first, end, VECTORS_AT(row, channel) {
        const Vector mean = load(affine.mean + channel), gain = load(affine.gain + channel);
        Vector z[ROWS], factor[ROWS], total[ROWS], sum = {}, product = {};
        EACH(i, ROWS) z[i] = (read(x, row + i, channel) - mean) * gain + load(affine.shift + channel);
        EACH(i, ROWS) factor[i] = Vector{} + 1.0f;
        if (affine.activation == Activation::kSilu) {
          sigmoid(z, factor);
          EACH(i, ROWS) factor[i] *= 1.0f + z[i] * (1.0f - factor[i]);
        } else if (affine.activation == Activation::kRelu) {
          EACH(i, ROWS) factor[i] = z[i] > 0 ? factor[i] : Vector{};
        }
        EACH(i, ROWS) total[i] = Vector{};
        for (const Columns *piece = pieces; piece < pieces + piece_count; piece++) {
          if (covers(*piece, channel))
            EACH(i, ROWS) total[i] += read(*piece, row + i, channel);
        }
        EACH(i, ROWS) {
          total[i] *= factor[i];
          sum += total[i], product += total[i] * (load(at(x, row + i, channel)) - mean);
        }
        EACH(i, ROWS) store(at(grad, row + i, channel), total[i]);
        add_to(sums + channel, sum), add_to(products + channel, product);
      });
}

void finish_grads(Columns x, i64 first, i64 end, Affine affine, const float *level, const float *tilt, Columns grad) {
  each_vector(
      x, first, end, VECTORS_AT(row, channel) {
        const Vector mean = load(affine.mean + channel), gain = load(affine.gain + channel);
        const Vector own_level = load(level + channel), own_tilt = load(tilt + channel);
        EACH(i, ROWS) {
          const Vector centred = read(x, row + i, channel) - mean;
          store(at(grad, row + i, channel), (read(grad, row + i, channel) - own_level - centred * own_tilt) * gain);
        }
      });
}
