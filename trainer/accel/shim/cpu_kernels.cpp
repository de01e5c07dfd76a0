// Gives tensors to the kernels of `cpu/`, after checking every shape that they rely on. `src/kernels/cpu` passes the
// arguments in the order in which they are taken here.
#include "cpu_kernels.h"

#include "../cpu/kernels.h"

#include <map>

namespace plumbline {
namespace {

using namespace cpu;

// The numbers from one cell to the next, or 0 if the map is not channels-last. An axis of length 1 may have any stride.
i64 cell_stride(const at::Tensor &map) {
  i64 stride = 0, cells = 1;
  for (int axis : {3, 2, 0}) {
    if (map.size(axis) == 1) continue;
    if (cells == 1) stride = map.stride(axis);
    if (map.stride(axis) != stride * cells) return 0;
    cells *= map.size(axis);
  }
  if (cells == 1) stride = map.size(1);
  return (map.stride(1) == 1 || map.size(1) == 1) && stride >= map.size(1) ? stride : 0;
}

class Arguments {
  at::TensorList tensors;
  at::IntArrayRef integers;
  at::ArrayRef<double> reals;
  // Inputs that had to be made channels-last.
  std::vector<at::Tensor> copies;

  template <class T> static const T &take(at::ArrayRef<T> &list) {
    const T &first = list.front();
    list = list.slice(1);
    return first;
  }

  static Map view(const at::Tensor &map) {
    Map viewed{nullptr, map.size(0), map.size(2), map.size(3), map.size(1), cell_stride(map)};
    TORCH_CHECK(viewed.stride > 0 && map.numel() > 0, "a map of shape ", map.sizes(), " is empty or not channels-last");
    if (map.scalar_type() == at::kByte) {
      viewed.pixels = map.data_ptr<uint8_t>();
    } else {
      viewed.data = map.data_ptr<float>();
    }
    return viewed;
  }

  static Map in_eights(Map map) {
    TORCH_CHECK(map.data && map.channels % 8 == 0, "a map must be fp32, with a multiple of 8 channels");
    return map;
  }

public:
  Machine machine;

  Arguments(int threads, at::TensorList tensors, at::IntArrayRef integers, at::ArrayRef<double> reals)
      : tensors(tensors), integers(integers), reals(reals), machine{threads, static_cast<int>(integer())} {
    TORCH_CHECK(machine.lanes <= widest_lanes(), "this processor has no vectors of ", machine.lanes);
    for (const auto &tensor : tensors)
      TORCH_CHECK(!tensor.defined() || tensor.is_cpu(), "a tensor is on ", tensor.device());
  }

  const at::Tensor &tensor() { return take(tensors); }
  i64 integer() { return take(integers); }
  double real() { return take(reals); }
  bool has_more() const { return !tensors.empty(); }

  // Whether the next tensor is there. If it is not, its place is passed over.
  bool is_given() { return tensors.front().defined() || tensor().defined(); }

  // A convolution's input, which may be pixels, and may have any number of channels.
  Map source() {
    const at::Tensor &map = tensor();
    TORCH_CHECK(map.dim() == 4, map.sizes(), " is no map");
    const i64 stride = cell_stride(map);
    if (map.scalar_type() == at::kByte ? stride == map.size(1) : stride > 0) return view(map);
    return view(copies.emplace_back(map.contiguous(at::MemoryFormat::ChannelsLast)));
  }

  Map input() { return in_eights(source()); }
  Map output() { return in_eights(view(tensor())); }

  float *vector(i64 length) {
    const at::Tensor &values = tensor();
    TORCH_CHECK(values.numel() == length && values.is_contiguous(), values.sizes(), " is not a dense vector of ",
                length);
    return values.data_ptr<float>();
  }

  // The channels of `whole` from the next integer on.
  Columns part_of(const Map &whole, const Map &part) {
    const i64 first = integer();
    TORCH_CHECK(part.batch == whole.batch && part.height == whole.height && part.width == whole.width && first >= 0 &&
                    first % 8 == 0 && first + part.channels <= whole.channels,
                "a map does not fit into another");
    return part.columns(first);
  }

  // Its `data` is null if it is not given.
  Columns residual_of(const Map &map) {
    const Columns residual = is_given() ? part_of(map, input()) : Columns{nullptr, 0, 0, map.channels};
    TORCH_CHECK(residual.end - residual.first == map.channels, "the residual has too few channels");
    return residual;
  }

  // It must lead from `x` to `y`. The padding is half the kernel's side, rounded down.
  Conv conv(const Map &x, const Map &y) {
    const at::Tensor &weights = tensor();
    const i64 side = weights.size(2), padding = side / 2, stride = integer();
    const bool depthwise = integer();
    auto leads = [&](i64 from, i64 to) { return stride > 0 && to == (from + 2 * padding - side) / stride + 1; };
    TORCH_CHECK(weights.sizes() == at::IntArrayRef({y.channels, depthwise ? 1 : x.channels, side, side}) && side > 0 &&
                    cell_stride(weights) == weights.size(1) && (!depthwise || x.channels == y.channels) &&
                    x.batch == y.batch && leads(x.height, y.height) && leads(x.width, y.width),
                "channels-last weights of shape ", weights.sizes(), " do not fit their maps");
    return {weights.data_ptr<float>(), side, stride, padding, depthwise};
  }

  Norm norm(i64 channels) {
    // Braces evaluate from left to right.
    return {vector(channels), vector(channels), vector(channels),
            vector(channels), real(),           static_cast<Activation>(integer())};
  }
};

void run_conv_forward(Arguments &take) {
  const Map x = take.source(), y = take.output();
  const Conv conv = take.conv(x, y);
  const float *bias = take.is_given() ? take.vector(y.channels) : nullptr;
  if (!take.has_more()) return conv_forward(take.machine, conv, x, bias, y, nullptr);
  const i64 count = y.channels;
  const Statistics statistics{take.vector(count), take.vector(count), take.vector(count), take.vector(count),
                              take.real()};
  conv_forward(take.machine, conv, x, bias, y, &statistics);
}

void run_conv_pack(Arguments &take) {
  const Map x = take.source(), y = take.output();
  const Conv conv = take.conv(x, y);
  conv_pack(take.machine, conv, x, y, take.tensor().resize_({packed_length(conv, x, y)}).data_ptr<float>());
}

void run_conv_infer(Arguments &take) {
  const Map x = take.source(), y = take.output();
  const Conv conv = take.conv(x, y);
  float *packed = take.vector(packed_length(conv, x, y));
  const Epilogue epilogue{take.vector(y.channels), static_cast<Activation>(take.integer()), take.residual_of(y)};
  conv_infer(take.machine, conv, packed, x, epilogue, y);
}

void run_conv_input_grad(Arguments &take) {
  const Map x_grad = take.output(), y_grad = take.input();
  conv_input_grad(take.machine, take.conv(x_grad, y_grad), y_grad, x_grad);
}

void run_conv_weight_grad(Arguments &take) {
  const Map x = take.source(), y_grad = take.input();
  const Conv conv = take.conv(x, y_grad);
  float *weight_grad = take.vector(y_grad.channels * conv.side * conv.side * (conv.depthwise ? 1 : x.channels));
  conv_weight_grad(take.machine, conv, x, y_grad, weight_grad);
}

void run_norm_forward(Arguments &take) {
  const Map x = take.input();
  const Norm norm = take.norm(x.channels);
  const Columns residual = take.residual_of(x);
  std::vector<Columns> outs;
  while (take.has_more()) outs.push_back(take.part_of(x, take.output()));
  norm_forward(take.machine, norm, x, residual, outs);
}

void run_norm_backward(Arguments &take) {
  const Map x = take.input();
  const Norm norm = take.norm(x.channels);
  const Columns x_grad = take.part_of(x, take.output());
  TORCH_CHECK(x_grad.end - x_grad.first == x.channels, "the gradient has too few channels");
  float *scale_grad = take.vector(x.channels), *shift_grad = take.vector(x.channels);
  std::vector<Columns> pieces;
  while (take.has_more()) pieces.push_back(take.part_of(x, take.input()));
  norm_backward(take.machine, norm, x, pieces, x_grad, scale_grad, shift_grad);
}

void run_sum_maps(Arguments &take) {
  const Map out = take.output();
  std::vector<Map> terms;
  do {
    const Map &term = terms.emplace_back(take.input());
    const Map &fine = term.width > out.width ? term : out, &coarse = term.width > out.width ? out : term;
    const i64 factor = fine.width / coarse.width;
    TORCH_CHECK(term.batch == out.batch && term.channels == out.channels && fine.width == factor * coarse.width &&
                    fine.height == factor * coarse.height,
                "a term does not fit its sum");
  } while (take.has_more());
  sum_maps(take.machine, terms, out);
}

void run_orthogonalise(Arguments &take) {
  const at::Tensor &table = take.tensor();
  TORCH_CHECK(table.dim() == 2 && table.size(1) == 3 && table.is_contiguous(), table.sizes(),
              " is no table of matrices");
  const auto *matrices = reinterpret_cast<const Matrix *>(table.data_ptr<i64>());
  const i64 count = table.size(0), length = take.integer();
  for (const Matrix *matrix = matrices; matrix < matrices + count; matrix++) {
    TORCH_CHECK(matrix->start >= 0 && matrix->start + matrix->rows * matrix->columns <= length,
                "a matrix is out of bounds");
  }
  const float *scales = take.vector(count), *flat = take.vector(length);
  orthogonalise(take.machine, flat, matrices, scales, count, take.vector(length));
}

const std::map<std::string, void (*)(Arguments &)> kKernels = {
    {"conv_forward", run_conv_forward},
    {"conv_infer", run_conv_infer},
    {"conv_pack", run_conv_pack},
    {"conv_input_grad", run_conv_input_grad},
    {"conv_weight_grad", run_conv_weight_grad},
    {"norm_forward", run_norm_forward},
    {"norm_backward", run_norm_backward},
    {"orthogonalise", run_orthogonalise},
    {"sum_maps", run_sum_maps},
};

} // namespace

void run_cpu_kernel(const std::string &name, int threads, at::TensorList tensors, at::IntArrayRef integers,
                    at::ArrayRef<double> reals) {
  Arguments arguments(threads, tensors, integers, reals);
  kKernels.at(name)(arguments);
}

} // namespace plumbline

extern "C" int plumbline_cpu_widest_lanes() { return plumbline::cpu::widest_lanes(); }
