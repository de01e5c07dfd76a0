// Winograd's algorithms for a 3 x 3 kernel. Along one axis, outputs = Output ((Kernel weights) * (Input inputs)), where
// * multiplies point by point. The matrices come from evaluating polynomials at a few points and interpolating.

// Four outputs from six inputs, by the points 0, 1, -1, 2, -2 and infinity.
struct StrideOne {
  static constexpr float kInput[6][6] = {{4, 0, -5, 0, 1, 0},  {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0},
                                         {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}};
  static constexpr float kKernel[6][3] = {{1 / 4.f, 0, 0},
                                          {-1 / 6.f, -1 / 6.f, -1 / 6.f},
                                          {-1 / 6.f, 1 / 6.f, -1 / 6.f},
                                          {1 / 24.f, 1 / 12.f, 1 / 6.f},
                                          {1 / 24.f, -1 / 12.f, 1 / 6.f},
                                          {0, 0, 1}};
  static constexpr float kOutput[4][6] = {
      {1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}};
};

// Four outputs from nine inputs. The outer taps see the even inputs, by the points 0, 1, -1, 2 and infinity. The
// middle tap sees the odd inputs directly, so the last four points have the same weight.
struct StrideTwo {
  static constexpr float kInput[9][9] = {
      {2, 0, -1, 0, -2, 0, 1, 0, 0}, {0, 0, -2, 0, -1, 0, 1, 0, 0}, {0, 0, 2, 0, -3, 0, 1, 0, 0},
      {0, 0, -1, 0, 0, 0, 1, 0, 0},  {0, 0, 2, 0, -1, 0, -2, 0, 1}, {0, 1, 0, 0, 0, 0, 0, 0, 0},
      {0, 0, 0, 1, 0, 0, 0, 0, 0},   {0, 0, 0, 0, 0, 1, 0, 0, 0},   {0, 0, 0, 0, 0, 0, 0, 1, 0}};
  static constexpr float kKernel[9][3] = {{1 / 2.f, 0, 0},
                                          {-1 / 2.f, 0, -1 / 2.f},
                                          {-1 / 6.f, 0, 1 / 6.f},
                                          {1 / 6.f, 0, 1 / 3.f},
                                          {0, 0, 1},
                                          {0, 1, 0},
                                          {0, 1, 0},
                                          {0, 1, 0},
                                          {0, 1, 0}};
  static constexpr float kOutput[4][9] = {{1, 1, 1, 1, 0, 1, 0, 0, 0},
                                          {0, 1, -1, 2, 0, 0, 1, 0, 0},
                                          {0, 1, 1, 4, 0, 0, 0, 1, 0},
                                          {0, 1, -1, 8, 1, 0, 0, 0, 1}};
};

// The input's gradient at stride 2, with the kernel mirrored: eight cells from five of the output's gradient.
struct StrideTwoBack {
  static constexpr float kInput[9][5] = {{2, -1, -2, 1, 0}, {0, -2, -1, 1, 0}, {0, 2, -3, 1, 0},
                                         {0, -1, 0, 1, 0},  {0, 2, -1, -2, 1}, {1, 0, 0, 0, 0},
                                         {0, 1, 0, 0, 0},   {0, 0, 1, 0, 0},   {0, 0, 0, 1, 0}};
  static constexpr float kOutput[8][9] = {{0, 0, 0, 0, 0, 1, 0, 0, 0}, {1, 1, 1, 1, 0, 0, 0, 0, 0},
                                          {0, 0, 0, 0, 0, 0, 1, 0, 0}, {0, 1, -1, 2, 0, 0, 0, 0, 0},
                                          {0, 0, 0, 0, 0, 0, 0, 1, 0}, {0, 1, 1, 4, 0, 0, 0, 0, 0},
                                          {0, 0, 0, 0, 0, 0, 0, 0, 1}, {0, 1, -1, 8, 1, 0, 0, 0, 0}};
};

// The matrix is known when this is compiled, so its zeros cost nothing.
template <const auto &Matrix, bool Transposed, int From, int To>
INLINE void multiply_line(const Vector (&in)[From], Vector (&out)[To]) {
  EACH(row, To) {
    // Adding to a negative zero changes nothing, so the compiler leaves that addition out.
    Vector sum = -Vector{};
    EACH(column, From) {
      const float factor = Matrix[Transposed ? column : row][Transposed ? row : column];
      if (factor != 0) sum += factor * in[column];
    }
    out[row] = sum;
  }
}

// Applies the matrix along both axes.
template <const auto &Matrix, bool Transposed, int From, int To>
void transform(const float *from, const i64 *from_offsets, float *to, const i64 *to_offsets, i64 count) {
  for (const float *end = from + count; from < end; from += kLanes, to += kLanes) {
    Vector halfway[To][From], in[From], out[To];
    for (int y = 0; y < From; y++) {
      EACH(x, From) in[x] = load(from + from_offsets[y * From + x]);
      multiply_line<Matrix, Transposed>(in, out);
      EACH(x, To) halfway[x][y] = out[x];
    }
    for (int x = 0; x < To; x++) {
      multiply_line<Matrix, Transposed>(halfway[x], out);
      EACH(y, To) store(to + to_offsets[y * To + x], out[y]);
    }
  }
}

constexpr Transforms kStrideOne = {
    transform<StrideOne::kInput, false, 6, 6>, transform<StrideOne::kKernel, false, 3, 6>,
    transform<StrideOne::kOutput, false, 6, 4>, transform<StrideOne::kOutput, true, 4, 6>,
    transform<StrideOne::kKernel, true, 6, 3>};
constexpr Transforms kStrideTwo = {
    transform<StrideTwo::kInput, false, 9, 9>, transform<StrideTwo::kKernel, false, 3, 6>,
    transform<StrideTwo::kOutput, false, 9, 4>, transform<StrideTwo::kOutput, true, 4, 9>,
    transform<StrideTwo::kKernel, true, 9, 3>};
constexpr Transforms kStrideTwoBack = {transform<StrideTwoBack::kInput, false, 5, 9>, kStrideTwo.kernel,
                                       transform<StrideTwoBack::kOutput, false, 9, 8>, nullptr, nullptr};
