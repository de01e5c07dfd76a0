// One branch's keypoint terms and their gradient: residual log-likelihood (Li et al., arXiv 2107.11291), OKS and
// visibility. `keypoint_residuals` runs before `flow_loss`, and `keypoint_terms` after it.
//
// A slot is one positive anchor of one object. An entry is one labelled point in one of its object's slots.
// Predictions are (batch, anchors, points, channels): x and y in strides, a raw scale for each, and perhaps a logit.

// A row of the list of labelled points.
struct ListedPoint {
  double object, point, x, y, sigma;
  // One over the number of its object's labelled points, or zero for padding.
  double share;
};

// Likelihood, OKS and visibility.
#define KEYPOINT_TERMS 3

// How far a prediction is from its label, on one axis.
struct Miss {
  // In pixels.
  float distance;
  // The predicted scale of the error, and the box's side times that scale.
  float scale, unit;
};

INLINE Miss miss_on_axis(int axis, const float *predicted, const ListedPoint &label, const Object &object, Anchor at) {
  float wanted = axis ? label.y : label.x, from = axis ? at.y : at.x;
  float side = axis ? object.y2 - object.y1 : object.x2 - object.x1;
  float scale = most(1 / (1 + expf(-predicted[2 + axis])), 1e-6f);
  return {wanted - from - predicted[axis] * at.stride, scale, most(side, 1.0f) * scale};
}

// Adds up sums (KEYPOINT_TERMS, threads) into this block's row of `partial`.
#define SUM_KEYPOINT_TERMS(sums, partial)                                               \
  EACH_THREAD(thread) for (int term = thread; term < KEYPOINT_TERMS; term += THREADS) { \
    double sum = 0;                                                                     \
    for (int other = 0; other < THREADS; other++) sum += sums[term][other];             \
    partial[BLOCK * KEYPOINT_TERMS + term] = sum;                                       \
  }

// Writes `used` (entries) and, where that is 1, residuals (entries, 2). partial (blocks, KEYPOINT_TERMS) gets what each
// term is a mean over: the used entries, their shares, and the filled slots.
KERNEL(keypoint_residuals, const float *predictions, const float *labels, const double *list, const i64 *anchor_of,
       float *residuals, float *used, float *partial, i64 entries, i64 objects, i64 capacity, i64 slots, i64 side,
       i64 points, i64 channels, i64 span) {
  SHARED float sums[KEYPOINT_TERMS][MOST_THREADS];
  const int anchors = anchor_count(side);
  EACH_THREAD(thread) {
    for (int term = 0; term < KEYPOINT_TERMS; term++) sums[term][thread] = 0;
    EACH_IN_SPAN(slot, thread, span, objects * slots) sums[2][thread] += anchor_of[slot] >= 0;
    EACH_IN_SPAN(entry, thread, span, entries) {
      const ListedPoint label = ((const ListedPoint *)list)[entry / slots];
      const i64 object = clamped<i64>(label.object, 0, objects - 1), point = clamped<i64>(label.point, 0, points - 1);
      const i64 anchor = anchor_of[object * slots + entry % slots];
      const bool is_used = label.share > 0 && anchor >= 0 && anchor < anchors;
      used[entry] = is_used;
      if (!is_used) continue;
      sums[0][thread] += 1, sums[1][thread] += (float)label.share;
      const float *predicted = predictions + ((object / capacity * anchors + anchor) * points + point) * channels;
      for (int axis = 0; axis < 2; axis++) {
        Miss miss = miss_on_axis(axis, predicted, label, ((const Object *)labels)[object], anchor_at(anchor, side));
        residuals[entry * 2 + axis] = miss.distance / miss.unit;
      }
    }
  }
  SUM_KEYPOINT_TERMS(sums, partial)
}

// A block takes `span` of the (batch, anchors) cells. `weights` holds each term's gain over what it is a mean over.
// partial (blocks, KEYPOINT_TERMS) gets the weighted terms. `grads` starts as zero, and gets the gradient of their sum.
KERNEL(keypoint_terms, const float *predictions, const float *labels, const double *list, const i64 *row_of,
       const i64 *slot_of, const float *weights, const float *flow_losses, const float *flow_grads, float *grads,
       float *partial, i64 cells, i64 rows, i64 capacity, i64 slots, i64 side, i64 points, i64 channels, i64 span) {
  SHARED float sums[KEYPOINT_TERMS][MOST_THREADS];
  const int anchors = anchor_count(side);
  EACH_THREAD(thread) {
    for (int term = 0; term < KEYPOINT_TERMS; term++) sums[term][thread] = 0;
    EACH_IN_SPAN(cell, thread, span, cells) {
      const i64 slot = slot_of[cell];
      if (slot < 0 || slot >= capacity * slots) continue;
      const i64 object_index = cell / anchors * capacity + slot / slots;
      const Object object = ((const Object *)labels)[object_index];
      const Anchor at = anchor_at(cell % anchors, side);
      for (i64 point = 0; point < points; point++) {
        const float *predicted = predictions + (cell * points + point) * channels;
        float *grad = grads + (cell * points + point) * channels;
        const i64 row = row_of[object_index * points + point];
        const bool is_labelled = row >= 0 && row < rows;
        if (channels > 4) {
          const float logit = predicted[4], small = expf(-fabsf(logit));
          sums[2][thread] += (most(logit, 0.0f) - logit * is_labelled + log1pf(small)) * weights[2];
          grad[4] = ((logit < 0 ? small : 1) / (1 + small) - is_labelled) * weights[2];
        }
        if (!is_labelled) continue;

        const ListedPoint label = ((const ListedPoint *)list)[row];
        const i64 entry = row * slots + slot % slots;
        const Miss misses[2] = {miss_on_axis(0, predicted, label, object, at), miss_on_axis(1, predicted, label, object, at)};
        const float area = most((object.x2 - object.x1) * (object.y2 - object.y1), 1.0f);
        const float spread = 8 * area * squared((float)label.sigma), oks_weight = weights[1] * (float)label.share;
        const float exponent = -(squared(misses[0].distance) + squared(misses[1].distance)) / spread;
        sums[0][thread] += flow_losses[entry];
        sums[1][thread] -= expm1f(exponent) * oks_weight;
        UNROLL for (int axis = 0; axis < 2; axis++) {
          const Miss &miss = misses[axis];
          const float residual = miss.distance / miss.unit;
          // A Laplace density, which the flow corrects.
          sums[0][thread] += (fabsf(residual) + logf(2 * miss.scale)) * weights[0];
          const float residual_grad = ((residual > 0) - (residual < 0)) * weights[0] + flow_grads[entry * 2 + axis];
          const float oks_grad = expf(exponent) * 2 * miss.distance / spread * oks_weight;
          grad[axis] = -(residual_grad / miss.unit + oks_grad) * at.stride;
          grad[2 + axis] = miss.scale > 1e-6f ? (weights[0] - residual_grad * residual) * (1 - miss.scale) : 0;
        }
      }
    }
  }
  SUM_KEYPOINT_TERMS(sums, partial)
}
