// The negative log density of a RealNVP flow on the plane (Dinh et al., arXiv 1605.08803), with its gradients by the
// points and by the flow's weights.
//
// Each coupling moves one coordinate by a shift and a scale, which a small network computes from the other coordinate.
// A block takes FLOW_POINTS points at a time through all couplings, and then back. On the way back it computes each
// network's hidden layers again, so that only one coupling's layers are in shared memory.

#define COUPLINGS 6
#define HIDDEN 64
#define FLOW_POINTS 16

// A coupling's weights, or their gradient. A matrix has a row for each output.
struct Coupling {
  float first_matrix[HIDDEN], first_bias[HIDDEN];
  float second_matrix[HIDDEN][HIDDEN], second_bias[HIDDEN];
  float last_matrix[2][HIDDEN], last_bias[2];
  // It bounds the logarithm of the scale.
  float gain;
};

INLINE float leaky_relu(float x) { return x > 0 ? x : 0.01f * x; }
// The output has the sign of the input, so the slope follows from either.
INLINE float leaky_slope(float x) { return x > 0 ? 1 : 0.01f; }

// Work is handed out in runs of eight neighbouring values, which a CPU computes at once.
#define RUN 8
#define EACH_RUN(row, column, rows, thread)                                                       \
  for (int run = thread, row, column; row = run / (HIDDEN / RUN), column = run % (HIDDEN / RUN) * RUN, row < (rows); \
       run += THREADS)

// sums[i] += the sum over k of left[k * left_step] * right[k][i], where the rows of `right` are HIDDEN apart.
INLINE void add_product(float (&sums)[RUN], const float *left, int left_step, const float *right, int depth) {
  UNROLL_4 for (int k = 0; k < depth; k++) {
    UNROLL for (int i = 0; i < RUN; i++) sums[i] += left[k * left_step] * right[k * HIDDEN + i];
  }
}

// points is (count, 2), and `used` (count) is 1 for each point that counts and 0 for the others. The loss is the sum
// over the used points, times `*weight`.
//
// losses (count) and point_grads (count, 2) are written only where a point is used. Each block adds to its own row of
// weight_grads (blocks, COUPLINGS x Coupling), which starts as zero.
KERNEL(flow_loss, const float *points, const float *used, const float *weight, const float *flow, float *losses,
       float *point_grads, float *weight_grads, i64 count, i64 blocks) {
  SHARED float z[2][FLOW_POINTS], z_grad[2][FLOW_POINTS], point_weight[FLOW_POINTS], log_scale_sum[FLOW_POINTS];
  // The coordinate that each coupling moves, as it was before.
  SHARED float unmoved[COUPLINGS][FLOW_POINTS];
  SHARED float first[FLOW_POINTS][HIDDEN], second[FLOW_POINTS][HIDDEN], transposed[HIDDEN][HIDDEN];
  // Gradients by the layers' outputs before their activation.
  SHARED float first_grad[FLOW_POINTS][HIDDEN], second_grad[FLOW_POINTS][HIDDEN], last_grad[2][FLOW_POINTS];
  SHARED float gain_grad[FLOW_POINTS];

  for (i64 start = BLOCK * FLOW_POINTS; start < count; start += blocks * FLOW_POINTS) {
    // Every thread finds the same answer, so all skip the same barriers.
    bool any_used = false;
    for (i64 index = start; index < smaller(start + FLOW_POINTS, count); index++) any_used |= used[index] != 0;
    if (!any_used) continue;

    EACH_THREAD(thread) for (int p = thread; p < FLOW_POINTS; p += THREADS) {
      bool is_used = start + p < count && used[start + p] != 0;
      for (int axis = 0; axis < 2; axis++) z[axis][p] = is_used ? points[(start + p) * 2 + axis] : 0;
      point_weight[p] = is_used ? *weight : 0;
      log_scale_sum[p] = 0;
    }
    // The density takes the couplings from the last to the first, and the gradient takes them back.
    for (int pass = 0; pass < 2 * COUPLINGS; pass++) {
      const bool backward = pass >= COUPLINGS;
      const int index = backward ? pass - COUPLINGS : COUPLINGS - 1 - pass, moved = index % 2;
      const Coupling &coupling = ((const Coupling *)flow)[index];
      Coupling &grads = ((Coupling *)weight_grads)[BLOCK * COUPLINGS + index];

      EACH_THREAD(thread) {
        for (int cell = thread; cell < HIDDEN * HIDDEN; cell += THREADS) {
          transposed[cell / HIDDEN][cell % HIDDEN] = coupling.second_matrix[cell % HIDDEN][cell / HIDDEN];
        }
        EACH_RUN(p, unit, FLOW_POINTS, thread) {
          UNROLL for (int i = unit; i < unit + RUN; i++) {
            first[p][i] = leaky_relu(coupling.first_matrix[i] * z[1 - moved][p] + coupling.first_bias[i]);
          }
        }
      }
      EACH_THREAD(thread) EACH_RUN(p, unit, FLOW_POINTS, thread) {
        float sums[RUN] = {};
        add_product(sums, first[p], 1, &transposed[0][unit], HIDDEN);
        UNROLL for (int i = 0; i < RUN; i++) second[p][unit + i] = leaky_relu(sums[i] + coupling.second_bias[unit + i]);
      }
      EACH_THREAD(thread) for (int p = thread; p < FLOW_POINTS; p += THREADS) {
        float raw_scale = coupling.last_bias[0], shift = coupling.last_bias[1];
        for (int unit = 0; unit < HIDDEN; unit++) {
          raw_scale += coupling.last_matrix[0][unit] * second[p][unit];
          shift += coupling.last_matrix[1][unit] * second[p][unit];
        }
        const float bounded = tanhf(leaky_relu(raw_scale)), log_scale = coupling.gain * bounded;
        if (backward) {
          const float log_scale_grad = point_weight[p] - z_grad[moved][p] * z[moved][p];
          z_grad[moved][p] *= expf(-log_scale);
          z[moved][p] = unmoved[index][p];
          gain_grad[p] = log_scale_grad * bounded;
          last_grad[0][p] = log_scale_grad * coupling.gain * (1 - bounded * bounded) * leaky_slope(raw_scale);
          last_grad[1][p] = -z_grad[moved][p] * leaky_slope(shift);
          continue;
        }
        unmoved[index][p] = z[moved][p];
        z[moved][p] = (z[moved][p] - leaky_relu(shift)) * expf(-log_scale);
        log_scale_sum[p] += log_scale;
        if (index > 0) continue;
        // The end of the flow is a standard Gaussian. The constant is ln 2 pi.
        const float loss = (z[0][p] * z[0][p] + z[1][p] * z[1][p]) / 2 + 1.83787707f + log_scale_sum[p];
        if (start + p < count && used[start + p] != 0) losses[start + p] = loss * point_weight[p];
        for (int axis = 0; axis < 2; axis++) z_grad[axis][p] = z[axis][p] * point_weight[p];
      }
      if (!backward) continue;

      EACH_THREAD(thread) EACH_RUN(p, unit, FLOW_POINTS, thread) {
        UNROLL for (int i = unit; i < unit + RUN; i++) {
          float sum = coupling.last_matrix[0][i] * last_grad[0][p] + coupling.last_matrix[1][i] * last_grad[1][p];
          second_grad[p][i] = sum * leaky_slope(second[p][i]);
        }
      }
      EACH_THREAD(thread) {
        EACH_RUN(p, unit, FLOW_POINTS, thread) {
          float sums[RUN] = {};
          add_product(sums, second_grad[p], 1, &coupling.second_matrix[0][unit], HIDDEN);
          UNROLL for (int i = 0; i < RUN; i++) first_grad[p][unit + i] = sums[i] * leaky_slope(first[p][unit + i]);
        }
        EACH_RUN(output, unit, HIDDEN, thread) {
          float sums[RUN] = {};
          add_product(sums, &second_grad[0][output], HIDDEN, &first[0][unit], FLOW_POINTS);
          UNROLL for (int i = 0; i < RUN; i++) grads.second_matrix[output][unit + i] += sums[i];
        }
      }
      EACH_THREAD(thread) for (int unit = thread; unit < HIDDEN; unit += THREADS) {
        float first_matrix = 0, first_bias = 0, second_bias = 0, last_matrix[2] = {};
        for (int p = 0; p < FLOW_POINTS; p++) {
          first_matrix += first_grad[p][unit] * z[1 - moved][p];
          first_bias += first_grad[p][unit];
          second_bias += second_grad[p][unit];
          UNROLL for (int output = 0; output < 2; output++) last_matrix[output] += last_grad[output][p] * second[p][unit];
        }
        grads.first_matrix[unit] += first_matrix, grads.first_bias[unit] += first_bias;
        grads.second_bias[unit] += second_bias;
        UNROLL for (int output = 0; output < 2; output++) grads.last_matrix[output][unit] += last_matrix[output];
      }
      EACH_THREAD(thread) {
        for (int p = thread; p < FLOW_POINTS; p += THREADS) {
          float sum = 0;
          for (int unit = 0; unit < HIDDEN; unit++) sum += first_grad[p][unit] * coupling.first_matrix[unit];
          z_grad[1 - moved][p] += sum;
        }
        if (thread > 0) continue;
        float last_bias[2] = {}, gain = 0;
        for (int p = 0; p < FLOW_POINTS; p++) {
          last_bias[0] += last_grad[0][p], last_bias[1] += last_grad[1][p], gain += gain_grad[p];
        }
        grads.last_bias[0] += last_bias[0], grads.last_bias[1] += last_bias[1], grads.gain += gain;
      }
    }
    EACH_THREAD(thread) for (int p = thread; p < FLOW_POINTS; p += THREADS) {
      if (start + p >= count || used[start + p] == 0) continue;
      for (int axis = 0; axis < 2; axis++) point_grads[(start + p) * 2 + axis] = z_grad[axis][p];
    }
  }
}
