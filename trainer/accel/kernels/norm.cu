// Batch norm, SiLU and a residual sum in one pass each way. `Activation` is float or Bf16.
//
// A map is (rows, channels), a row for each cell of each image. A block takes `span` rows. Its threads form rows of
// channels / 8 lanes, and each walks down its eight channels. Sums go from threads to blocks to one total for each
// channel, always in the same order.

struct Walk {
  int channel;
  i64 first, end, step;
};

INLINE Walk walk(i64 block, int threads, int thread, i64 rows, i64 channels, i64 span) {
  int lanes = (int)channels / 8;
  return {thread % lanes * 8, block * span + thread / lanes, smaller((block + 1) * span, rows), threads / lanes};
}

#define WALK(thread) const Walk at = walk(BLOCK, THREADS, thread, rows, channels, span)
#define EACH_ROW(row) UNROLL_4 for (i64 row = at.first; row < at.end; row += at.step)
// A thread's cell in a map. A CPU cannot foresee a walk down the rows, so it is told of the next block's cell.
#define CELL(map, stride, column) (PREFETCH(map + (row + span) * (stride) + (column)), map + row * (stride) + (column))

// Adds up `sums`, two for each thread and channel, into this block's part of partial (blocks, 2, channels).
#define SUM_BLOCK(sums, partial)                                                           \
  EACH_THREAD(thread) for (int index = thread; index < 2 * channels; index += THREADS) {   \
    int which = index >= channels;                                                         \
    float total = 0;                                                                       \
    for (int cell = index - which * channels; cell < THREADS * 8; cell += channels) {      \
      total += sums[which].value[cell];                                                    \
    }                                                                                      \
    partial[BLOCK * 2 * channels + index] = total;                                         \
  }

struct alignas(16) ThreadSums {
  float value[MOST_THREADS * 8];
};

// The first two moments about the first row. About zero they would cancel where the mean dwarfs the spread.
KERNEL(norm_sums, const Activation *__restrict__ x, float *partial, i64 rows, i64 channels, i64 span) {
  SHARED ThreadSums sums[2];
  EACH_THREAD(thread) {
    WALK(thread);
    Eight pivot = load(x + at.channel), first = {}, second = {};
    EACH_ROW(row) {
      Eight offset = load(CELL(x, channels, at.channel)) - pivot;
      first = first + offset;
      second = second + offset * offset;
    }
    store(sums[0].value + thread * 8, first);
    store(sums[1].value + thread * 8, second);
  }
  SUM_BLOCK(sums, partial)
}

// A block for each eight channels: leaves their two totals over all blocks in totals[0..2][0..8].
#define TOTAL_CHANNELS(totals, partial)                                                          \
  SHARED double totals[2][MOST_THREADS];                                                         \
  EACH_THREAD(thread) {                                                                          \
    double first = 0, second = 0;                                                                \
    UNROLL_4 for (i64 block = thread / 8; block < blocks; block += THREADS / 8) {                \
      first += partial[block * 2 * channels + BLOCK * 8 + thread % 8];                           \
      second += partial[(block * 2 + 1) * channels + BLOCK * 8 + thread % 8];                    \
    }                                                                                            \
    totals[0][thread] = first, totals[1][thread] = second;                                       \
  }                                                                                              \
  EACH_THREAD(thread) for (int other = thread + 8; thread < 8 && other < THREADS; other += 8) {  \
    totals[0][thread] += totals[0][other], totals[1][thread] += totals[1][other];                \
  }

// The batch's mean and biased variance. The running variance is the unbiased one.
KERNEL(norm_moments, const Activation *x, const float *partial, float *mean, float *variance, float *running_mean,
       float *running_variance, i64 rows, i64 channels, i64 blocks, double momentum) {
  TOTAL_CHANNELS(totals, partial)
  EACH_THREAD(thread) if (thread < 8) {
    i64 channel = BLOCK * 8 + thread;
    double offset = totals[0][thread] / rows, spread = totals[1][thread] / rows - offset * offset;
    if (spread < 0) spread = 0;
    float pivots[8];
    Eight first_row = load(x + BLOCK * 8);
    UNROLL for (int i = 0; i < 8; i++) pivots[i] = first_row[i];
    double centre = pivots[thread] + offset;
    mean[channel] = centre, variance[channel] = spread;
    running_mean[channel] += momentum * (centre - running_mean[channel]);
    running_variance[channel] += momentum * (spread * rows / (rows - 1) - running_variance[channel]);
  }
}

// `out` may be a part of a wider map. Channels from `copy_from` on also go to the dense map `copy`.
KERNEL(norm_apply, const Activation *__restrict__ x, const float *mean, const float *variance, const float *scale,
       const float *shift, const Activation *__restrict__ residual, i64 residual_stride, Activation *__restrict__ out,
       i64 out_stride, Activation *__restrict__ copy, i64 copy_from, i64 silu, i64 rows, i64 channels, i64 span,
       double epsilon) {
  EACH_THREAD(thread) {
    WALK(thread);
    Eight centre = load(mean + at.channel), offset = load(shift + at.channel);
    Eight gain = load(scale + at.channel) * inverse_root(load(variance + at.channel) + (float)epsilon);
    EACH_ROW(row) {
      Eight y = (load(CELL(x, channels, at.channel)) - centre) * gain + offset;
      if (silu) y = y * sigmoid(y);
      if (residual) y = y + load(CELL(residual, residual_stride, at.channel));
      store(CELL(out, out_stride, at.channel), y);
      if (at.channel >= copy_from) store(CELL(copy, channels - copy_from, at.channel - copy_from), y);
    }
  }
}

// One addend of the gradient by the output: the channels from..to of it, as a part of a wider map.
#define PIECE(name) const Activation *__restrict__ name, i64 name##_stride, i64 name##_from, i64 name##_to
#define ADD_PIECE(name) \
  if (at.channel >= name##_from && at.channel < name##_to) slope = slope + load(CELL(name, name##_stride, at.channel - name##_from));

// Writes the gradient by the norm's output to `dx`, and sums it and its product with the normalised input.
KERNEL(norm_slope_sums, const Activation *__restrict__ x, const float *mean, const float *variance, const float *scale,
       const float *shift, PIECE(a), PIECE(b), PIECE(c), PIECE(d), Activation *__restrict__ dx, float *partial, i64 silu,
       i64 rows, i64 channels, i64 span, double epsilon) {
  SHARED ThreadSums sums[2];
  EACH_THREAD(thread) {
    WALK(thread);
    Eight centre = load(mean + at.channel), inverse = inverse_root(load(variance + at.channel) + (float)epsilon);
    Eight gain = load(scale + at.channel), offset = load(shift + at.channel), first = {}, second = {};
    EACH_ROW(row) {
      Eight normal = (load(CELL(x, channels, at.channel)) - centre) * inverse, slope = {};
      ADD_PIECE(a) ADD_PIECE(b) ADD_PIECE(c) ADD_PIECE(d)
      if (silu) {
        Eight z = normal * gain + offset, gate = sigmoid(z);
        slope = slope * gate * (1.0f + z * (1.0f - gate));
      }
      store(CELL(dx, channels, at.channel), slope);
      first = first + slope;
      second = second + slope * normal;
    }
    store(sums[0].value + thread * 8, first);
    store(sums[1].value + thread * 8, second);
  }
  SUM_BLOCK(sums, partial)
}

KERNEL(norm_slope_totals, const float *partial, float *by_shift, float *by_scale, i64 channels, i64 blocks) {
  TOTAL_CHANNELS(totals, partial)
  EACH_THREAD(thread) if (thread < 8) {
    by_shift[BLOCK * 8 + thread] = totals[0][thread], by_scale[BLOCK * 8 + thread] = totals[1][thread];
  }
}

// Turns `dx` into the gradient by the norm's input.
KERNEL(norm_slope_apply, const Activation *__restrict__ x, const float *mean, const float *variance, const float *scale,
       const float *by_shift, const float *by_scale, Activation *__restrict__ dx, i64 rows, i64 channels, i64 span,
       double epsilon) {
  EACH_THREAD(thread) {
    WALK(thread);
    Eight centre = load(mean + at.channel), inverse = inverse_root(load(variance + at.channel) + (float)epsilon);
    Eight gain = load(scale + at.channel) * inverse, level = load(by_shift + at.channel) * (1.0f / rows);
    Eight tilt = load(by_scale + at.channel) * inverse * (1.0f / rows);
    EACH_ROW(row) {
      Activation *cell = CELL(dx, channels, at.channel);
      store(cell, (load(cell) - level - (load(CELL(x, channels, at.channel)) - centre) * tilt) * gain);
    }
  }
}
