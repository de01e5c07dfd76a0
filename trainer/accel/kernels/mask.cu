// The mask loss and its gradient. The work follows the objects' boxes, not objects times cells.
//
// A slot is one positive anchor of one object. mixes (objects, slots, PROTOTYPES) holds its coefficients, and weights
// (objects, slots) its weight in the loss: zero if it is empty. windows (objects, 4) holds the cells that count, as
// left, top, right and bottom; `masks` a bit for each cell of each object, the lowest first.

#define PROTOTYPES 32
#define MOST_MIXERS 64

// In eight lanes, which a CPU adds at once.
INLINE float mixed(const float *mix, const float *prototypes) {
  float lanes[8];
  UNROLL for (int lane = 0; lane < 8; lane++) {
    lanes[lane] = (mix[lane] * prototypes[lane] + mix[lane + 8] * prototypes[lane + 8]) +
                  (mix[lane + 16] * prototypes[lane + 16] + mix[lane + 24] * prototypes[lane + 24]);
  }
  return ((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) + ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7]));
}

INLINE float mask_bit(const u8 *masks, i64 index) { return masks[index >> 3] >> (index & 7) & 1; }

// A block for each slot: its weighted loss, and the gradient of that by its mix.
KERNEL(mask_slots, const float *mixes, const float *weights, const float *prototypes, const i64 *windows, const u8 *masks,
       float *losses, float *by_mixes, i64 capacity, i64 slots, i64 side) {
  const i64 object = BLOCK / slots, *window = windows + 4 * object;
  const float weight = weights[BLOCK];
  if (weight == 0) return;
  const int left = clamped<i64>(window[0], 0, side), width = clamped<i64>(window[2], left, side) - left;
  const int top = clamped<i64>(window[1], 0, side), height = clamped<i64>(window[3], top, side) - top;
  SHARED float sums[PROTOTYPES + 1][MOST_MIXERS];
  EACH_THREAD(thread) {
    float mix[PROTOTYPES], slopes[PROTOTYPES];
    double loss = 0;
    UNROLL for (int n = 0; n < PROTOTYPES; n++) mix[n] = mixes[BLOCK * PROTOTYPES + n], slopes[n] = 0;
    for (int index = thread; index < width * height; index += THREADS) {
      i64 cell = (top + index / width) * side + left + index % width;
      const float *here = prototypes + (object / capacity * side * side + cell) * PROTOTYPES;
      float logit = mixed(mix, here), small = expf(-fabsf(logit)), wanted = mask_bit(masks, object * side * side + cell);
      float error = (logit < 0 ? small : 1) / (1 + small) - wanted;
      loss += larger(logit, 0.0f) - logit * wanted + log1pf(small);
      UNROLL for (int n = 0; n < PROTOTYPES; n++) slopes[n] += error * here[n];
    }
    UNROLL for (int n = 0; n < PROTOTYPES; n++) sums[n][thread] = slopes[n];
    sums[PROTOTYPES][thread] = loss;
  }
  EACH_THREAD(thread) for (int n = thread; n <= PROTOTYPES; n += THREADS) {
    float sum = 0;
    for (int other = 0; other < THREADS; other++) sum += sums[n][other];
    *(n < PROTOTYPES ? by_mixes + BLOCK * PROTOTYPES + n : losses + BLOCK) = sum * weight;
  }
}

// A block for each row of each image's prototypes (batch, side, side, PROTOTYPES): the gradient by them.
KERNEL(mask_prototypes, const float *mixes, const float *weights, const float *prototypes, const i64 *windows,
       const u8 *masks, float *by_prototypes, i64 capacity, i64 slots, i64 side) {
  const i64 first = BLOCK / side * capacity, row = BLOCK % side;
  EACH_THREAD(thread) for (int column = thread; column < side; column += THREADS) {
    const i64 start = (BLOCK * side + column) * PROTOTYPES;
    float here[PROTOTYPES], slopes[PROTOTYPES];
    UNROLL for (int n = 0; n < PROTOTYPES; n++) here[n] = prototypes[start + n], slopes[n] = 0;
    for (i64 object = first; object < first + capacity; object++) {
      const i64 *window = windows + 4 * object;
      if (row < window[1] || row >= window[3] || column < window[0] || column >= window[2]) continue;
      float wanted = mask_bit(masks, (object * side + row) * side + column);
      for (i64 slot = object * slots; slot < (object + 1) * slots; slot++) {
        if (weights[slot] == 0) continue;
        const float *mix = mixes + slot * PROTOTYPES;
        float error = (1 / (1 + expf(-mixed(mix, here))) - wanted) * weights[slot];
        UNROLL for (int n = 0; n < PROTOTYPES; n++) slopes[n] += error * mix[n];
      }
    }
    UNROLL for (int n = 0; n < PROTOTYPES; n++) by_prototypes[start + n] = slopes[n];
  }
}
