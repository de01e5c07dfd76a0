// The mask and semantic terms and their gradients. The mask term's cost grows with the areas of the objects' boxes.
//
// A slot is one positive anchor of one object. The mask kernels share these buffers:
//   coefficients (objects, slots, PROTOTYPES)  after the tanh
//   weights      (objects, slots)              each slot's weight in the loss, which is zero if the slot is empty
//   windows      (objects, 4)                  the cells that count, as left, top, right and bottom
//   masks        (objects, cells / 8)          a bit for each cell, the lowest first

#define PROTOTYPES 32
#define MOST_SLOT_THREADS 64

// In eight lanes, which a CPU adds at once.
INLINE float mask_logit(const float *own, const float *prototypes) {
  float lanes[8];
  UNROLL for (int lane = 0; lane < 8; lane++) {
    lanes[lane] = (own[lane] * prototypes[lane] + own[lane + 8] * prototypes[lane + 8]) +
                  (own[lane + 16] * prototypes[lane + 16] + own[lane + 24] * prototypes[lane + 24]);
  }
  return ((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) + ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7]));
}

INLINE float mask_bit(const u8 *masks, i64 index) { return masks[index >> 3] >> (index & 7) & 1; }

// A block for each slot: its weighted loss, and the gradient of that by its coefficients.
KERNEL(mask_slots, const float *coefficients, const float *weights, const float *prototypes, const i64 *windows,
       const u8 *masks, float *losses, float *coefficient_grads, i64 capacity, i64 slots, i64 side) {
  const i64 object = BLOCK / slots, *window = windows + 4 * object;
  const float weight = weights[BLOCK];
  if (weight == 0) return;
  const int left = clamped<i64>(window[0], 0, side), width = clamped<i64>(window[2], left, side) - left;
  const int top = clamped<i64>(window[1], 0, side), height = clamped<i64>(window[3], top, side) - top;
  SHARED float sums[PROTOTYPES + 1][MOST_SLOT_THREADS];
  EACH_THREAD(thread) {
    float own[PROTOTYPES], grads[PROTOTYPES];
    double loss = 0;
    UNROLL for (int n = 0; n < PROTOTYPES; n++) own[n] = coefficients[BLOCK * PROTOTYPES + n], grads[n] = 0;
    for (int index = thread; index < width * height; index += THREADS) {
      i64 cell = (top + index / width) * side + left + index % width;
      const float *here = prototypes + (object / capacity * side * side + cell) * PROTOTYPES;
      float logit = mask_logit(own, here), small = expf(-fabsf(logit));
      float wanted = mask_bit(masks, object * side * side + cell);
      float error = (logit < 0 ? small : 1) / (1 + small) - wanted;
      loss += larger(logit, 0.0f) - logit * wanted + log1pf(small);
      UNROLL for (int n = 0; n < PROTOTYPES; n++) grads[n] += error * here[n];
    }
    UNROLL for (int n = 0; n < PROTOTYPES; n++) sums[n][thread] = grads[n];
    sums[PROTOTYPES][thread] = loss;
  }
  EACH_THREAD(thread) for (int n = thread; n <= PROTOTYPES; n += THREADS) {
    float sum = 0;
    for (int other = 0; other < THREADS; other++) sum += sums[n][other];
    *(n < PROTOTYPES ? coefficient_grads + BLOCK * PROTOTYPES + n : losses + BLOCK) = sum * weight;
  }
}

// A block for each row of each image's prototypes (batch, side, side, PROTOTYPES): the gradient by them.
KERNEL(mask_prototypes, const float *coefficients, const float *weights, const float *prototypes, const i64 *windows,
       const u8 *masks, float *prototype_grads, i64 capacity, i64 slots, i64 side) {
  const i64 first = BLOCK / side * capacity, row = BLOCK % side;
  EACH_THREAD(thread) for (int column = thread; column < side; column += THREADS) {
    const i64 start = (BLOCK * side + column) * PROTOTYPES;
    float here[PROTOTYPES], grads[PROTOTYPES];
    UNROLL for (int n = 0; n < PROTOTYPES; n++) here[n] = prototypes[start + n], grads[n] = 0;
    for (i64 object = first; object < first + capacity; object++) {
      const i64 *window = windows + 4 * object;
      if (row < window[1] || row >= window[3] || column < window[0] || column >= window[2]) continue;
      float wanted = mask_bit(masks, (object * side + row) * side + column);
      for (i64 slot = object * slots; slot < (object + 1) * slots; slot++) {
        if (weights[slot] == 0) continue;
        const float *own = coefficients + slot * PROTOTYPES;
        float error = (1 / (1 + expf(-mask_logit(own, here))) - wanted) * weights[slot];
        UNROLL for (int n = 0; n < PROTOTYPES; n++) grads[n] += error * own[n];
      }
    }
    UNROLL for (int n = 0; n < PROTOTYPES; n++) prototype_grads[start + n] = grads[n];
  }
}

// A thread for each slot: fills `coefficients`, `weights` and `windows` from both branches' outputs (batch, anchors,
// PROTOTYPES). An object's first `many_slots` slots are the one-to-many branch's. A slot's weight is its branch's, over
// the area of the object's box in cells of 4 pixels.
KERNEL(mask_gather, const float *many, const float *one, const i64 *many_anchor_of, const i64 *one_anchor_of,
       const float *labels, const float *branch_weights, float *coefficients, float *weights, i64 *windows, i64 objects,
       i64 capacity, i64 many_slots, i64 slots, i64 anchors, i64 span) {
  EACH_THREAD(thread) EACH_IN_SPAN(index, thread, span, objects * slots) {
    const i64 object = index / slots, slot = index % slots;
    const bool is_many = slot < many_slots;
    const i64 anchor = is_many ? many_anchor_of[object * many_slots + slot]
                               : one_anchor_of[object * (slots - many_slots) + slot - many_slots];
    const Object label = ((const Object *)labels)[object];
    const float box[4] = {label.x1 / 4, label.y1 / 4, label.x2 / 4, label.y2 / 4};
    // The cells whose centres lie in the box.
    for (int edge = 0; slot == 0 && edge < 4; edge++) {
      windows[object * 4 + edge] = (i64)clamped(ceilf(box[edge] - 0.5f), 0.0f, 8192.0f);
    }

    const bool is_filled = anchor >= 0 && anchor < anchors;
    weights[index] = is_filled ? branch_weights[is_many ? 0 : 1] / larger((box[2] - box[0]) * (box[3] - box[1]), 1.0f) : 0;
    if (!is_filled) continue;
    const float *raw = (is_many ? many : one) + (object / capacity * anchors + anchor) * PROTOTYPES;
    for (int n = 0; n < PROTOTYPES; n++) coefficients[index * PROTOTYPES + n] = tanhf(raw[n]);
  }
}

// The way back for one branch, whose slots start at `first_slot` of each object's: writes the gradient by its
// coefficients to `grads` (cells, PROTOTYPES), which starts as zero.
KERNEL(mask_scatter, const float *coefficients, const float *weights, const float *coefficient_grads,
       const i64 *slot_of, float *grads, i64 cells, i64 capacity, i64 first_slot, i64 own_slots, i64 slots, i64 anchors,
       i64 span) {
  EACH_THREAD(thread) EACH_IN_SPAN(cell, thread, span, cells) {
    const i64 own = slot_of[cell];
    if (own < 0 || own >= capacity * own_slots) continue;
    const i64 slot = (cell / anchors * capacity + own / own_slots) * slots + first_slot + own % own_slots;
    if (weights[slot] == 0) continue;
    for (int n = 0; n < PROTOTYPES; n++) {
      const i64 from = slot * PROTOTYPES + n;
      grads[cell * PROTOTYPES + n] = coefficient_grads[from] * (1 - squared(coefficients[from]));
    }
  }
}

// A block for each class of each image: its mean cross-entropy plus its Dice loss, times `*weight`, and the gradient
// of that. logits and grads are (batch, cells, classes), and `unions` has a bit for each of (batch, classes, cells).
KERNEL(semantic_loss, const float *logits, const u8 *unions, const float *weight, float *losses, float *grads,
       i64 cells, i64 classes) {
  enum { ENTROPY, OVERLAP, SIZES, SUMS };
  const i64 start = BLOCK / classes * cells * classes + BLOCK % classes;
  SHARED float sums[SUMS][MOST_THREADS], totals[SUMS];
  EACH_THREAD(thread) {
    double entropy = 0, overlap = 0, sizes = 0;
    for (i64 cell = thread; cell < cells; cell += THREADS) {
      const float logit = logits[start + cell * classes], small = expf(-fabsf(logit));
      const float found = (logit < 0 ? small : 1) / (1 + small), wanted = mask_bit(unions, BLOCK * cells + cell);
      entropy += larger(logit, 0.0f) - logit * wanted + log1pf(small);
      overlap += found * wanted;
      sizes += found + wanted;
    }
    sums[ENTROPY][thread] = entropy, sums[OVERLAP][thread] = overlap, sums[SIZES][thread] = sizes;
  }
  EACH_THREAD(thread) for (int which = thread; which < SUMS; which += THREADS) {
    double total = 0;
    for (int other = 0; other < THREADS; other++) total += sums[which][other];
    totals[which] = total;
  }
  EACH_THREAD(thread) {
    const float denominator = totals[SIZES] + 1, dice = (2 * totals[OVERLAP] + 1) / denominator;
    if (thread == 0) losses[BLOCK] = (totals[ENTROPY] / cells + 1 - dice) * *weight;
    for (i64 cell = thread; cell < cells; cell += THREADS) {
      const float logit = logits[start + cell * classes], small = expf(-fabsf(logit));
      const float found = (logit < 0 ? small : 1) / (1 + small), wanted = mask_bit(unions, BLOCK * cells + cell);
      const float dice_grad = (dice - 2 * wanted) / denominator * found * (1 - found);
      grads[start + cell * classes] = ((found - wanted) / cells + dice_grad) * *weight;
    }
  }
}
