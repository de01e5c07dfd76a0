// A number with its derivatives by an anchor's four distances and its angle, so that a loss gives its own gradient.

#define INPUTS 5

struct Dual {
  float value, by[INPUTS];
  INLINE Dual(float constant = 0) : value(constant), by{} {}
};

// f(a, b), given its value and its two partial derivatives.
INLINE Dual chain(float value, float by_a, const Dual &a, float by_b = 0, const Dual &b = 0) {
  Dual result = value;
  UNROLL for (int i = 0; i < INPUTS; i++) result.by[i] = by_a * a.by[i] + by_b * b.by[i];
  return result;
}

INLINE Dual input(float value, int index) {
  Dual result = value;
  result.by[index] = 1;
  return result;
}

INLINE Dual operator+(const Dual &a, const Dual &b) { return chain(a.value + b.value, 1, a, 1, b); }
INLINE Dual operator-(const Dual &a, const Dual &b) { return chain(a.value - b.value, 1, a, -1, b); }
INLINE Dual operator*(const Dual &a, const Dual &b) { return chain(a.value * b.value, b.value, a, a.value, b); }

INLINE Dual operator/(const Dual &a, const Dual &b) {
  float ratio = a.value / b.value;
  return chain(ratio, 1 / b.value, a, -ratio / b.value, b);
}

INLINE Dual least(const Dual &a, const Dual &b) { return a.value > b.value ? b : a; }
INLINE Dual most(const Dual &a, const Dual &b) { return a.value < b.value ? b : a; }
INLINE Dual squared(const Dual &a) { return chain(a.value * a.value, 2 * a.value, a); }
INLINE Dual magnitude(const Dual &a) { return chain(fabsf(a.value), (a.value > 0) - (a.value < 0), a); }
INLINE Dual sine(const Dual &a) { return chain(sinf(a.value), cosf(a.value), a); }
INLINE Dual cosine(const Dual &a) { return chain(cosf(a.value), -sinf(a.value), a); }
INLINE Dual root_of(const Dual &a) { return chain(sqrtf(a.value), 0.5f / sqrtf(a.value), a); }
INLINE Dual log_one_plus(const Dual &a) { return chain(log1pf(a.value), 1 / (1 + a.value), a); }

// So that a formula can be written once, for numbers with and without derivatives.
INLINE float most(float a, float b) { return a < b ? b : a; }
INLINE float squared(float a) { return a * a; }
INLINE float sine(float a) { return sinf(a); }
INLINE float cosine(float a) { return cosf(a); }
INLINE float root_of(float a) { return sqrtf(a); }
INLINE float direction(float y, float x) { return atan2f(y, x); }
INLINE float log_one_plus(float a) { return log1pf(a); }

// atan2(y, x), with no slope at the origin.
INLINE Dual direction(const Dual &y, const Dual &x) {
  float length = x.value * x.value + y.value * y.value, inverse = length > 0 ? 1 / length : 0;
  return chain(atan2f(y.value, x.value), x.value * inverse, y, -y.value * inverse, x);
}
