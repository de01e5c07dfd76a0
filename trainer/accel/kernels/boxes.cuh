// Labels, anchors, and how well two boxes agree.

// A row of the padded labels.
struct Object {
  float present, label, x1, y1, x2, y2, cx, cy, w, h, angle;
};

struct Box {
  float x1, y1, x2, y2;
};

// Anchors lie row by row on the levels of strides 8, 16 and 32.
struct Anchor {
  float x, y, stride;
};

INLINE int anchor_count(i64 side) { return (int)(side / 32 * (side / 32) * 21); }

INLINE Anchor anchor_at(int index, i64 side) {
  int stride = 8, cells = (int)side / 8;
  while (index >= cells * cells) index -= cells * cells, cells /= 2, stride *= 2;
  return {(index % cells + 0.5f) * stride, (index / cells + 0.5f) * stride, (float)stride};
}

INLINE Box decode(const float *distances, Anchor at) {
  return {at.x - distances[0] * at.stride, at.y - distances[1] * at.stride, at.x + distances[2] * at.stride,
          at.y + distances[3] * at.stride};
}

INLINE float iou(Box box, const Object &object) {
  float shared = larger(smaller(box.x2, object.x2) - larger(box.x1, object.x1), 0.0f) *
                 larger(smaller(box.y2, object.y2) - larger(box.y1, object.y1), 0.0f);
  float own = larger(box.x2 - box.x1, 0.0f) * larger(box.y2 - box.y1, 0.0f);
  return shared / (own + ((object.x2 - object.x1) * (object.y2 - object.y1) + 1e-9f) - shared);
}

template <class T> struct Sides {
  T w, h, angle;
};

// With one angle channel, `first` is the angle of a box `wide` by `high`. With three, the box is the symmetric matrix
// with those on its diagonal and `first` strides off it: the sides are its eigenvalues.
template <class T> INLINE Sides<T> turned(const T &wide, const T &high, const T &first, float stride, i64 angle_channels) {
  if (angle_channels == 1) return {wide, high, first};
  T mean = (wide + high) / 2, excess = (wide - high) / 2, shear = first * stride;
  T reach = root_of(squared(excess) + squared(shear) + 1e-12f);
  return {mean + reach, mean - reach, direction(shear, excess) / 2};
}

template <class T> INLINE T offset_term(const T &dx, const T &dy, const T &angle, const T &w, const T &h) {
  T cos = cosine(angle), sin = sine(angle);
  return squared(h * (dx * cos + dy * sin)) + squared(w * (dy * cos - dx * sin));
}

// Between an object and a box that is (dx, dy) away from it, as Gaussians. Every sum is of positive terms.
template <class T> INLINE T bhattacharyya(const T &dx, const T &dy, const T &w, const T &h, const T &angle, const Object &object) {
  T w1 = most(w, 1e-4f), h1 = most(h, 1e-4f), w2 = most(object.w, 1e-4f), h2 = most(object.h, 1e-4f);
  T turn = angle - object.angle, aligned = squared(cosine(turn)), crossed = squared(sine(turn));
  T area1 = w1 * h1, area2 = w2 * h2;
  T determinant = squared(area1) + squared(area2) + (squared(w1 * h2) + squared(w2 * h1)) * aligned +
                  (squared(w1 * w2) + squared(h1 * h2)) * crossed;
  T mismatch = (squared(area1 - area2) + squared(w1 * h2 - w2 * h1) * aligned + squared(w1 * w2 - h1 * h2) * crossed) /
               (area1 * area2 * 4);
  T offsets = offset_term<T>(dx, dy, angle, w1, h1) + offset_term<T>(dx, dy, object.angle, w2, h2);
  return offsets * 3 / determinant + log_one_plus(mismatch) * 0.5f;
}

// ProbIoU of the turned box if there are `angles`, else the IoU of the upright ones.
INLINE float overlap(const float *distances, const float *angles, i64 angle_channels, i64 cell, Anchor at,
                     const Object &object) {
  Box box = decode(distances + cell * 4, at);
  if (!angles) return iou(box, object);
  Sides<float> sides = turned(box.x2 - box.x1, box.y2 - box.y1, angles[cell * angle_channels], at.stride, angle_channels);
  float distance = bhattacharyya((box.x1 + box.x2) / 2 - object.cx, (box.y1 + box.y2) / 2 - object.cy, sides.w, sides.h,
                                 sides.angle, object);
  return expf(-distance) / (1 + sqrtf(-expm1f(-distance)));
}
