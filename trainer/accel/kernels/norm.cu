// Batch norm, an activation function and a residual sum, in two launches each way. `Activation` is float or Bf16.
//
// A map is (rows, channels), with a row for each cell of each image. A block takes `span` rows and `lanes` * 8
// channels, and each of its threads walks down eight channels. The first launch leaves each block's sums in
// `partial` (spans, 2, channels). In the second, every block adds up those of its own channels, so no launch is
// needed in between. The order of all sums is fixed.

enum { IDENTITY, SILU, RELU };

// A block has at most this many channels.
#define MOST_CHANNELS 32

struct Walk {
  // The thread's first channel, in the map and among those of its block.
  int channel, local;
  i64 first, end, step;
};

INLINE int first_channel(i64 block, i64 channels, i64 lanes) { return block % ((channels / 8 + lanes - 1) / lanes) * lanes * 8; }
INLINE i64 span_index(i64 block, i64 channels, i64 lanes) { return block / ((channels / 8 + lanes - 1) / lanes); }

// The thread's share of the rows from..to. A thread beyond the last channel gets none.
INLINE Walk walk(i64 block, int threads, int thread, i64 from, i64 to, i64 channels, int lanes) {
  int local = thread % lanes * 8, channel = first_channel(block, channels, lanes) + local;
  if (channel >= channels) return {0, 0, 0, 0, 1};
  return {channel, local, from + thread / lanes, to, threads / lanes};
}

#define SPAN_INDEX span_index(BLOCK, channels, lanes)
#define WALK(thread) \
  const Walk at = walk(BLOCK, THREADS, thread, SPAN_INDEX * span, smaller((SPAN_INDEX + 1) * span, rows), channels, lanes)
#define EACH_ROW(row) UNROLL_4 for (i64 row = at.first; row < at.end; row += at.step)
#define CELL(map, stride, column) (map + row * (stride) + (column))

// Two sums for each thread and each of its channels.
struct alignas(16) ThreadSums {
  float first[MOST_THREADS * 8], second[MOST_THREADS * 8];

  INLINE void put(int thread, const Eight &a, const Eight &b) { store(first + thread * 8, a), store(second + thread * 8, b); }
};

// Two values for each channel of a block.
struct alignas(16) ChannelPairs {
  float first[MOST_CHANNELS], second[MOST_CHANNELS];
};

// Runs the statements once for each channel of the block, with its totals over all threads in `first` and `second`.
#define WITH_TOTALS(sums, ...)                                                          \
  EACH_THREAD(thread) for (int local = thread; local < lanes * 8; local += THREADS) {   \
    const int channel = first_channel(BLOCK, channels, lanes) + local;                  \
    if (channel >= channels) break;                                                     \
    float first = 0, second = 0;                                                        \
    UNROLL_4 for (int cell = local; cell < THREADS * 8; cell += lanes * 8) {            \
      first += sums.first[cell], second += sums.second[cell];                           \
    }                                                                                   \
    __VA_ARGS__                                                                         \
  }

#define WRITE_PARTIAL(sums)                                         \
  WITH_TOTALS(sums, partial[SPAN_INDEX * 2 * channels + channel] = first; \
              partial[(SPAN_INDEX * 2 + 1) * channels + channel] = second;)

// Shares the sums that the first launch left among the threads.
#define READ_PARTIAL(sums)                                                                          \
  EACH_THREAD(thread) {                                                                             \
    const Walk at = walk(BLOCK, THREADS, thread, 0, (rows + span - 1) / span, channels, lanes);     \
    Eight first = {}, second = {};                                                                  \
    EACH_ROW(row) {                                                                                 \
      first = first + load(CELL(partial, 2 * channels, at.channel));                                \
      second = second + load(CELL(partial, 2 * channels, channels + at.channel));                   \
    }                                                                                               \
    sums.put(thread, first, second);                                                                \
  }

INLINE float value_at(const float *values, int index) { return values[index]; }
INLINE float value_at(const Bf16 *values, int index) {
  alignas(16) float eight[8];
  store(eight, load(values + index / 8 * 8));
  return eight[index % 8];
}

// Sums x and its square, both measured from the first row. Measured from zero, they would lose the variance to
// rounding wherever the mean is much larger than the spread.
KERNEL(norm_sums, const Activation *__restrict__ x, float *partial, i64 rows, i64 channels, i64 span, i64 lanes) {
  SHARED ThreadSums sums;
  EACH_THREAD(thread) {
    WALK(thread);
    Eight pivot = load(x + at.channel), first = {}, second = {};
    EACH_ROW(row) {
      Eight offset = load(CELL(x, channels, at.channel)) - pivot;
      first = first + offset;
      second = second + offset * offset;
    }
    sums.put(thread, first, second);
  }
  WRITE_PARTIAL(sums)
}

// With `partial`, it writes the batch's mean and biased variance, and moves the running ones, of which the variance
// is unbiased. Without, it reads `mean` and `variance`.
// `out` may be a part of a wider map. Channels from `copy_from` on also go to the dense map `copy`.
KERNEL(norm_apply, const Activation *__restrict__ x, const float *partial, float *mean, float *variance,
       float *running_mean, float *running_variance, const float *scale, const float *shift,
       const Activation *__restrict__ residual, i64 residual_stride, Activation *__restrict__ out, i64 out_stride,
       Activation *__restrict__ copy, i64 copy_from, i64 function, i64 rows, i64 channels, i64 span, i64 lanes,
       double epsilon, double momentum) {
  SHARED ThreadSums sums;
  SHARED ChannelPairs moments;
  if (partial) {
    READ_PARTIAL(sums)
    WITH_TOTALS(sums, {
      float offset = first / rows, centre = value_at(x, channel) + offset, spread = second / rows - offset * offset;
      if (spread < 0) spread = 0;
      moments.first[local] = centre, moments.second[local] = spread;
      if (SPAN_INDEX == 0) {
        mean[channel] = centre, variance[channel] = spread;
        running_mean[channel] += (float)momentum * (centre - running_mean[channel]);
        running_variance[channel] += (float)momentum * (spread * rows / (rows - 1) - running_variance[channel]);
      }
    })
  }
  EACH_THREAD(thread) {
    WALK(thread);
    Eight centre = load(partial ? moments.first + at.local : mean + at.channel), offset = load(shift + at.channel);
    Eight spread = load(partial ? moments.second + at.local : variance + at.channel);
    Eight gain = load(scale + at.channel) * inverse_root(spread + (float)epsilon);
    EACH_ROW(row) {
      Eight y = (load(CELL(x, channels, at.channel)) - centre) * gain + offset;
      if (function == SILU) y = y * sigmoid(y);
      if (function == RELU) y = y * is_positive(y);
      if (residual) y = y + load(CELL(residual, residual_stride, at.channel));
      store(CELL(out, out_stride, at.channel), y);
      if (at.channel >= copy_from) store(CELL(copy, channels - copy_from, at.channel - copy_from), y);
    }
  }
}

// One term of the output's gradient. It covers the channels from..to, and may be a part of a wider map.
#define PIECE(name) const Activation *__restrict__ name, i64 name##_stride, i64 name##_from, i64 name##_to
#define ADD_PIECE(name) \
  if (at.channel >= name##_from && at.channel < name##_to) grad = grad + load(CELL(name, name##_stride, at.channel - name##_from));

// Writes to `dx` the gradient before the activation function. Sums it, and its product with the normalised input.
KERNEL(norm_grad_sums, const Activation *__restrict__ x, const float *mean, const float *variance, const float *scale,
       const float *shift, PIECE(a), PIECE(b), PIECE(c), PIECE(d), Activation *__restrict__ dx, float *partial,
       i64 function, i64 rows, i64 channels, i64 span, i64 lanes, double epsilon) {
  SHARED ThreadSums sums;
  EACH_THREAD(thread) {
    WALK(thread);
    Eight centre = load(mean + at.channel), inverse = inverse_root(load(variance + at.channel) + (float)epsilon);
    Eight gain = load(scale + at.channel), offset = load(shift + at.channel), first = {}, second = {};
    EACH_ROW(row) {
      Eight normal = (load(CELL(x, channels, at.channel)) - centre) * inverse, z = normal * gain + offset, grad = {};
      ADD_PIECE(a) ADD_PIECE(b) ADD_PIECE(c) ADD_PIECE(d)
      if (function == SILU) {
        Eight gate = sigmoid(z);
        grad = grad * gate * (1.0f + z * (1.0f - gate));
      }
      if (function == RELU) grad = grad * is_positive(z);
      store(CELL(dx, channels, at.channel), grad);
      first = first + grad;
      second = second + grad * normal;
    }
    sums.put(thread, first, second);
  }
  WRITE_PARTIAL(sums)
}

// Turns `dx` into the gradient of the norm's input, and writes those of the shift and the scale.
KERNEL(norm_grad_apply, const Activation *__restrict__ x, const float *partial, const float *mean, const float *variance,
       const float *scale, float *shift_grad, float *scale_grad, Activation *__restrict__ dx, i64 rows, i64 channels,
       i64 span, i64 lanes, double epsilon) {
  SHARED ThreadSums sums;
  SHARED ChannelPairs totals;
  READ_PARTIAL(sums)
  WITH_TOTALS(sums, {
    totals.first[local] = first, totals.second[local] = second;
    if (SPAN_INDEX == 0) shift_grad[channel] = first, scale_grad[channel] = second;
  })
  EACH_THREAD(thread) {
    WALK(thread);
    Eight centre = load(mean + at.channel), inverse = inverse_root(load(variance + at.channel) + (float)epsilon);
    Eight gain = load(scale + at.channel) * inverse, level = load(totals.first + at.local) * (1.0f / rows);
    Eight tilt = load(totals.second + at.local) * inverse * (1.0f / rows);
    EACH_ROW(row) {
      Activation *cell = CELL(dx, channels, at.channel);
      store(cell, (load(cell) - level - (load(CELL(x, channels, at.channel)) - centre) * tilt) * gain);
    }
  }
}
