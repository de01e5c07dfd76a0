// Task-aligned assignment. Its cost grows with the objects' candidate anchors, and not with objects times anchors.

#define MOST_PICKS 10
#define MOST_PICKERS 64

// Packs an alignment and an index into one integer, which is larger for a better alignment and then for a lower index.
// This works because non-negative floats are ordered like their bits. Zero means no entry.
INLINE u64 ranked(float alignment, unsigned index) { return (u64)(bits_of(alignment) + 1) << 32 | ~index; }
INLINE unsigned index_in(u64 entry) { return ~(unsigned)entry; }

INLINE float alignment_at(const float *logits, i64 classes, i64 cell, float fit, i64 power, const Object &object) {
  float raised = 1;
  for (i64 factor = 0; factor < power; factor++) raised *= fit;
  float logit = logits[cell * classes + (i64)clamped(object.label, 0.0f, classes - 1.0f)];
  return larger(raised / (1 + expf(-logit)), 0.0f);
}

// A block for each object: writes its `count` best candidates to picks (objects, count), best first, and claims them
// in claims (batch, anchors), which starts as zero. An integer maximum does not depend on the blocks' order.
KERNEL(assign_pick, const float *logits, const float *distances, const float *angles, const float *labels, u64 *picks,
       u64 *claims, i64 capacity, i64 side, i64 classes, i64 angle_channels, i64 count, i64 power, i64 thin_side) {
  const Object object = ((const Object *)labels)[BLOCK];
  if (!(object.present > 0)) return;
  const i64 image_start = BLOCK / capacity * anchor_count(side);
  SHARED u64 best[MOST_PICKS + 1][MOST_PICKERS];
  EACH_THREAD(thread) {
    for (int rank = 0; rank <= count; rank++) best[rank][thread] = 0;
    // A thin side holds few anchors or none, so it counts as two of the finest strides.
    float along = (object.w < thin_side ? 16 : object.w) / 2, across = (object.h < thin_side ? 16 : object.h) / 2;
    float cos = cosf(object.angle), sin = sinf(object.angle);
    float reach_x = fabsf(cos) * along + fabsf(sin) * across, reach_y = fabsf(sin) * along + fabsf(cos) * across;
    for (int stride = 8, cells = (int)side / 8, start = 0; stride <= 32; start += cells * cells, cells /= 2, stride *= 2) {
      float last = cells - 1;
      int left = clamped((object.cx - reach_x) / stride, 0.0f, last), right = clamped((object.cx + reach_x) / stride, 0.0f, last);
      int top = clamped((object.cy - reach_y) / stride, 0.0f, last), bottom = clamped((object.cy + reach_y) / stride, 0.0f, last);
      int width = right - left + 1;
      for (int index = thread; index < width * (bottom - top + 1); index += THREADS) {
        int column = left + index % width, row = top + index / width, anchor = start + row * cells + column;
        Anchor at = {(column + 0.5f) * stride, (row + 0.5f) * stride, (float)stride};
        float dx = at.x - object.cx, dy = at.y - object.cy;
        if (!(fabsf(dx * cos + dy * sin) <= along && fabsf(dy * cos - dx * sin) <= across)) continue;
        float fit = overlap(distances, angles, angle_channels, image_start + anchor, at, object);
        u64 entry = ranked(alignment_at(logits, classes, image_start + anchor, fit, power, object), anchor);
        int rank = count;
        for (; rank > 0 && best[rank - 1][thread] < entry; rank--) {
          if (rank < count) best[rank][thread] = best[rank - 1][thread];
        }
        if (rank < count) best[rank][thread] = entry;
      }
    }
  }
  EACH_THREAD(thread) for (int rank = 0; thread == 0 && rank < count; rank++) {
    int winner = 0;
    for (int other = 1; other < THREADS; other++) winner = best[0][other] > best[0][winner] ? other : winner;
    u64 entry = picks[BLOCK * count + rank] = best[0][winner];
    for (int later = 0; later < count; later++) best[later][winner] = best[later + 1][winner];
    if (entry) raise_to(claims + image_start + index_in(entry), entry >> 32 << 32 | ~(unsigned)(BLOCK % capacity));
  }
}

// A thread for each object: of the picks that it won it keeps the best `most_kept`, and writes their class targets
// to quality (batch, anchors), which starts as zero. anchor_of (objects, most_kept) and its inverse within an image,
// slot_of (batch, anchors), start as -1.
KERNEL(assign_keep, const float *logits, const float *distances, const float *angles, const float *labels,
       const u64 *picks, const u64 *claims, float *quality, i64 *anchor_of, i64 *slot_of, i64 objects, i64 capacity,
       i64 side, i64 classes, i64 angle_channels, i64 count, i64 power, i64 most_kept, i64 span) {
  EACH_THREAD(thread) EACH_IN_SPAN(index, thread, span, objects) {
    const Object object = ((const Object *)labels)[index];
    if (!(object.present > 0)) continue;
    const i64 image_start = index / capacity * anchor_count(side);
    i64 cells[MOST_PICKS];
    float alignments[MOST_PICKS], top_overlap = 0;
    int kept = 0;
    for (int rank = 0; rank < count && kept < most_kept && picks[index * count + rank]; rank++) {
      int anchor = index_in(picks[index * count + rank]);
      i64 cell = image_start + anchor;
      if (index_in(claims[cell]) != index % capacity) continue;
      float fit = overlap(distances, angles, angle_channels, cell, anchor_at(anchor, side), object);
      top_overlap = larger(fit, top_overlap);
      anchor_of[index * most_kept + kept] = anchor, slot_of[cell] = index % capacity * most_kept + kept;
      cells[kept] = cell, alignments[kept++] = alignment_at(logits, classes, cell, fit, power, object);
    }
    // Early in training, alignments are far below 1e-9. Adding an epsilon here would make the targets nearly zero.
    for (int n = 0; n < kept; n++) quality[cells[n]] = alignments[n] / larger(alignments[0], 1.17549435e-38f) * top_overlap;
  }
}
