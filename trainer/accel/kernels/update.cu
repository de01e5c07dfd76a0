// Clipping, MuSGD and the moving average over flat buffers. Each block takes `span` elements.

// The squared norm of the gradient, by block. It is NaN if a norm statistic is not finite.
KERNEL(update_squares, const float *gradient, i64 count, const float *statistics, i64 statistic_count, double *partial,
       i64 span) {
  SHARED double sums[MOST_THREADS];
  EACH_THREAD(thread) {
    double sum = 0;
    EACH_IN_SPAN(index, thread, span, count) sum += (double)gradient[index] * gradient[index];
    EACH_IN_SPAN(index, thread, span, statistic_count) sum += 0.0f * statistics[index];
    sums[thread] = sum;
  }
  EACH_THREAD(thread) if (thread == 0) {
    double sum = 0;
    for (int other = 0; other < THREADS; other++) sum += sums[other];
    partial[BLOCK] = sum;
  }
}

// What `update_decide` leaves for the other kernels. From RATE on there is a factor of the learning rate for each group of
// parameters, which is 0 if the group is not updated.
enum { FINITE, CLIP, FRESH_SHARE, RATE };

// One block. `feeds` is (groups, outputs): a group is updated if the loss depended on an output that it feeds.
KERNEL(update_decide, const double *partial, i64 blocks, const bool *feeds, const float *rates, i64 groups,
       bool *reached, i64 outputs,
       i64 *updates, i64 *skipped, i64 *skipped_in_a_row, float *decision, double clip_norm, double decay, double ramp) {
  SHARED double sums[MOST_THREADS];
  EACH_THREAD(thread) {
    sums[thread] = 0;
    for (i64 block = thread; block < blocks; block += THREADS) sums[thread] += partial[block];
  }
  EACH_THREAD(thread) if (thread == 0) {
    double squares = 0;
    for (int other = 0; other < THREADS; other++) squares += sums[other];
    bool finite = squares - squares == 0;
    *updates += finite, *skipped += !finite, *skipped_in_a_row = finite ? 0 : *skipped_in_a_row + 1;
    decision[FINITE] = finite;
    decision[CLIP] = smaller(clip_norm / (sqrt(squares) + 1e-6), 1.0);
    decision[FRESH_SHARE] = 1 + decay * expm1(*updates / -ramp);
    for (i64 group = 0; group < groups; group++) {
      bool fed = false;
      for (i64 output = 0; output < outputs; output++) fed |= feeds[group * outputs + output] && reached[output];
      decision[RATE + group] = finite && fed ? rates[group] : 0;
    }
    for (i64 output = 0; output < outputs; output++) reached[output] = false;
  }
}

// Advances the momentum, and leaves Nesterov's direction in place of the gradient.
KERNEL(update_direction, float *gradient, float *momentum, const u8 *group_of, const float *decision, i64 count, i64 span,
       double keep) {
  EACH_THREAD(thread) EACH_IN_SPAN(index, thread, span, count) {
    float clipped = gradient[index] * decision[CLIP], advanced = momentum[index] * (float)keep + clipped;
    if (decision[RATE + group_of[index]] != 0) momentum[index] = advanced;
    gradient[index] = clipped + advanced * (float)keep;
  }
}

// Moves the weights and their average, and clears `direction`. `orthogonal` covers the first `kernel_count` elements.
KERNEL(update_weights, float *direction, const float *orthogonal, i64 kernel_count, float *weights, float *average,
       const u8 *group_of, const float *decision, const float *learning_rate, i64 count, i64 span, double sgd_weight,
       double weight_decay) {
  EACH_THREAD(thread) EACH_IN_SPAN(index, thread, span, count) {
    float step = direction[index], weight = weights[index];
    if (index < kernel_count) step = orthogonal[index] + step * (float)sgd_weight + weight * (float)weight_decay;
    if (decision[RATE + group_of[index]] != 0) weights[index] = weight -= step * (*learning_rate * decision[RATE + group_of[index]]);
    if (decision[FINITE] != 0) average[index] = weight - (weight - average[index]) * (1 - decision[FRESH_SHARE]);
    direction[index] = 0;
  }
}

// Keeps the norm statistics and moves their average, or returns them to what was last kept.
KERNEL(update_statistics, float *statistics, float *kept, float *average, const float *decision, i64 count, i64 span) {
  EACH_THREAD(thread) EACH_IN_SPAN(index, thread, span, count) {
    if (decision[FINITE] != 0) {
      float value = kept[index] = statistics[index];
      average[index] = value - (value - average[index]) * (1 - decision[FRESH_SHARE]);
    } else {
      statistics[index] = kept[index];
    }
  }
}
