// One branch's loss terms and their gradient by its outputs, in one pass. Follows assign.cu.

// Class, overlap, L1 and angle.
#define TERMS 4

struct Edges {
  Dual x1, y1, x2, y2;
};

// 1 - CIoU, and L1 on the edges.
INLINE void upright_terms(const Edges &box, const Object &object, float stride, Dual *terms) {
  const float epsilon = 1e-7f, object_w = object.x2 - object.x1, object_h = object.y2 - object.y1;
  Dual w = most(box.x2 - box.x1, 0), h = most(box.y2 - box.y1, 0);
  Dual shared = most(least(box.x2, object.x2) - most(box.x1, object.x1), 0) *
                most(least(box.y2, object.y2) - most(box.y1, object.y1), 0);
  Dual miss = 1 - shared / (w * h + (object_w * object_h + epsilon) - shared);
  Dual apart = (squared(box.x1 + box.x2 - (object.x1 + object.x2)) + squared(box.y1 + box.y2 - (object.y1 + object.y2))) / 4;
  Dual diagonal = squared(most(box.x2, object.x2) - least(box.x1, object.x1)) +
                  squared(most(box.y2, object.y2) - least(box.y1, object.y1));
  Dual aspect = squared(atan2f(object_w, object_h) - direction(w, h)) * 0.405284735f; // 4 / pi^2
  terms[1] = miss + apart / (diagonal + epsilon) + aspect * (aspect.value / (miss.value + aspect.value + epsilon));
  terms[2] = (magnitude(box.x1 - object.x1) + magnitude(box.y1 - object.y1) + magnitude(box.x2 - object.x2) +
              magnitude(box.y2 - object.y2)) / stride;
}

INLINE Dual hellinger(const Edges &box, const Sides<Dual> &sides, const Object &object) {
  Dual dx = (box.x1 + box.x2) / 2 - object.cx, dy = (box.y1 + box.y2) / 2 - object.cy;
  Dual distance = bhattacharyya(dx, dy, sides.w, sides.h, sides.angle, object);
  // The root's slope is infinite at zero.
  float inner = -expm1f(-distance.value), root = sqrtf(inner < 1e-20f ? 1e-20f : inner);
  return inner <= 0 ? Dual(0) : chain(root, inner < 1e-20f ? 0 : (1 - inner) / (2 * root), distance);
}

INLINE float squareness(const Object &object) {
  return expf(squared(logf(most(object.w, 1e-4f) / most(object.h, 1e-4f))) / -9);
}

// The Hellinger distance, L1 on the centre and the sides, and the angle term.
INLINE void oriented_terms(const Edges &box, const Dual &angle, const Object &object, float stride, bool nearest_sides,
                           Dual *terms) {
  Dual w = box.x2 - box.x1, h = box.y2 - box.y1, turn = angle - object.angle;
  Dual dx = (box.x1 + box.x2) / 2 - object.cx, dy = (box.y1 + box.y2) / 2 - object.cy;
  terms[1] = hellinger(box, {w, h, angle}, object);
  bool crossed = nearest_sides ? cosf(2 * turn.value) < 0 : w.value < h.value;
  terms[2] = (magnitude(dx) + magnitude(dy) + magnitude((crossed ? h : w) - object.w) + magnitude((crossed ? w : h) - object.h)) / stride;
  terms[3] = squared(sine(turn * 2)) * squareness(object);
}

// The same for the continuous form. `phase_grads` gets the angle term's gradient by the last two of the three `angles`.
INLINE void continuous_terms(const Edges &box, const float *angles, const Object &object, float stride, Dual *terms,
                             float *phase_grads) {
  Dual shear = input(angles[0], 4);
  terms[1] = hellinger(box, turned(box.x2 - box.x1, box.y2 - box.y1, shear, stride, 3), object);
  float mean = (object.w + object.h) / 2, reach = (object.w - object.h) / 2, excess = reach * cosf(2 * object.angle);
  float across = (mean + excess) / 2, down = (mean - excess) / 2;
  terms[2] = (magnitude(box.x1 - (object.cx - across)) + magnitude(box.y1 - (object.cy - down)) +
              magnitude(box.x2 - (object.cx + across)) + magnitude(box.y2 - (object.cy + down)) +
              magnitude(shear * stride - reach * sinf(2 * object.angle)) * 2) / stride;
  float weight = 2 * squareness(object), miss[2] = {angles[1] - cosf(4 * object.angle), angles[2] - sinf(4 * object.angle)};
  terms[3] = (squared(miss[0]) + squared(miss[1])) * weight;
  phase_grads[0] = 2 * miss[0] * weight, phase_grads[1] = 2 * miss[1] * weight;
}

// A block takes `span` of the (batch, anchors) cells. `angles` is null for upright boxes. `weights` holds each term's
// gain and share over the sum of the class targets, and `class_weights`, unless null, a factor for each class.
// partial (blocks, TERMS) gets the weighted terms. The three `_grads` get the gradient of their sum, times `*scale`.
KERNEL(loss_terms, const float *logits, const float *distances, const float *angles, const float *labels,
       const u64 *claims, const float *quality, const float *weights, const float *class_weights, const float *scale,
       float *logit_grads, float *distance_grads, float *angle_grads, float *partial, i64 cells, i64 capacity, i64 side,
       i64 classes, i64 angle_channels, i64 nearest_sides, i64 span) {
  SHARED float sums[TERMS][MOST_THREADS];
  const int anchors = anchor_count(side), term_count = angles ? 4 : 3;
  const Object *objects = (const Object *)labels;
  EACH_THREAD(thread) {
    // Every logit as background. Positives are corrected in the next phase.
    double sum = 0;
    const float weight = weights[0] * *scale;
    EACH_IN_SPAN(index, thread, span * classes, cells * classes) {
      float logit = logits[index], small = expf(-fabsf(logit)), factor = class_weights ? class_weights[index % classes] : 1;
      sum += (larger(logit, 0.0f) + log1pf(small)) * factor;
      logit_grads[index] = (logit < 0 ? small : 1) / (1 + small) * weight * factor;
    }
    for (int term = 0; term < TERMS; term++) sums[term][thread] = term ? 0 : sum;
  }
  EACH_THREAD(thread) EACH_IN_SPAN(cell, thread, span, cells) {
    Dual total;
    float phase_grads[2] = {0, 0};
    if (const float target = quality[cell]; target != 0) {
      const Object object = objects[cell / anchors * capacity + index_in(claims[cell])];
      i64 own = cell * classes + (i64)clamped(object.label, 0.0f, classes - 1.0f);
      float wanted = class_weights ? target * class_weights[own % classes] : target;
      sums[0][thread] -= logits[own] * wanted;
      logit_grads[own] -= wanted * weights[0] * *scale;

      Anchor at = anchor_at(cell % anchors, side);
      const float *reach = distances + cell * 4;
      Edges box = {at.x - input(reach[0], 0) * at.stride, at.y - input(reach[1], 1) * at.stride,
                   at.x + input(reach[2], 2) * at.stride, at.y + input(reach[3], 3) * at.stride};
      Dual terms[TERMS];
      if (angle_channels == 3) continuous_terms(box, angles + cell * 3, object, at.stride, terms, phase_grads);
      else if (angles) oriented_terms(box, input(angles[cell], 4), object, at.stride, nearest_sides, terms);
      else upright_terms(box, object, at.stride, terms);
      UNROLL for (int term = 1; term < TERMS; term++) {
        if (term == term_count) break;
        sums[term][thread] += terms[term].value * target;
        total = total + terms[term] * (target * weights[term] * *scale);
      }
    }
    UNROLL for (int i = 0; i < 4; i++) distance_grads[cell * 4 + i] = total.by[i];
    if (angles) angle_grads[cell * angle_channels] = total.by[4];
    if (angle_channels == 3) {
      UNROLL for (int i = 0; i < 2; i++) angle_grads[cell * 3 + 1 + i] = phase_grads[i] * quality[cell] * weights[3] * *scale;
    }
  }
  EACH_THREAD(thread) for (int term = thread; term < term_count; term += THREADS) {
    double sum = 0;
    for (int other = 0; other < THREADS; other++) sum += sums[term][other];
    partial[BLOCK * term_count + term] = sum * weights[term];
  }
}
