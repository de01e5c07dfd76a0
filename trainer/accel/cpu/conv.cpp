// A convolution's output and its input's gradient. Both are sums over a window that moves across a map.
//
// With a stride, the cells of the input's gradient fall into stride x stride phases. Each phase uses its own taps of
// the kernel, so no product with an inserted zero is computed. The forward pass has one phase.
#include "moments.h"
#include "patch.h"
#include "transpose.h"
#include "winograd.h"

#include <algorithm>

namespace plumbline::cpu {
namespace {

// The taps that one phase uses along one axis.
struct Taps {
  // They are `count` neighbouring cells, from `first` cells after the window's start.
  i64 first, count;
  // The kernel's index for the first of them, and its change from one to the next.
  i64 kernel_first, kernel_step;

  i64 kernel_index(i64 tap) const { return kernel_first + tap * kernel_step; }
};

struct Phase {
  Taps down, across;
  // Its first cell in the output.
  i64 y, x;
  // As `Product` reads them.
  float *weights;
};

class Pass {
  const Machine machine;
  const Conv &conv;
  const Sweep sweep;
  const Map &out;
  const bool backward;
  const Loops &loops;
  // The phases along one axis, which is also the distance between two cells of a phase.
  const i64 period;
  const i64 panel_width, panels;
  std::vector<Phase> phases;

  // The inputs that each tap has for one output channel.
  i64 inputs() const { return conv.depthwise ? 1 : sweep.source.channels; }

  void pack_panel(const Phase &phase, i64 panel) const {
    const i64 first = panel * panel_width, width = std::min(panel_width, out.channels - first);
    const i64 taps = conv.side * conv.side, depth = inputs();
    float *to = phase.weights + first * phase.down.count * phase.across.count * depth;
    for (i64 y = 0; y < phase.down.count; y++) {
      for (i64 x = 0; x < phase.across.count; x++, to += depth * width) {
        const i64 tap = phase.down.kernel_index(y) * conv.side + phase.across.kernel_index(x);
        if (backward && !conv.depthwise) {
          copy_rows(conv.weights + tap * out.channels + first, taps * out.channels, depth, width, to, width);
        } else {
          transpose(conv.weights + (first * taps + tap) * depth, taps * depth, width, depth, to, width);
        }
      }
    }
  }

  // Where the cells of a phase lie in the output. Those beyond its edge go to a spare cell.
  float *const *list_outputs(const Phase &phase, Range rows) const {
    thread_local std::vector<float *> cells;
    thread_local Scratch spare;
    cells.resize(rows.size() * sweep.width + kSpareCells);
    float **next = cells.data(), *nowhere = spare.room_for(out.channels);
    const i64 step = period * out.stride, columns = divide_up(out.width - phase.x, period);
    for (i64 row = rows.first; row < rows.end; row++, next += sweep.width) {
      const i64 y = row % sweep.height * period + phase.y, count = y < out.height ? columns : 0;
      float *first = count > 0 ? out.cell(row / sweep.height, y, phase.x) : nowhere;
      for (i64 x = 0; x < count; x++) next[x] = first + x * step;
      std::fill(next + count, next + sweep.width, nowhere);
    }
    std::fill_n(next, kSpareCells, next[-1]);
    return cells.data();
  }

  void compute(Range rows, Range channels, const float *bias) const {
    thread_local Patch patch;
    patch.load(sweep, rows);
    const i64 cell = sweep.source.channels;
    for (const Phase &phase : phases) {
      const i64 offset = phase.down.first * patch.run_step + phase.across.first * cell;
      Product product{patch.windows.data(),
                      list_outputs(phase, rows),
                      rows.size() * sweep.width,
                      offset,
                      phase.down.count,
                      patch.run_step,
                      phase.across.count * cell,
                      phase.weights,
                      bias,
                      out.channels,
                      0,
                      0};
      // Every tile of cells reads these panels, so they should stay in the second-level cache.
      constexpr i64 kCachedWeights = 32 << 10;
      const i64 round = panel_width * divide_up(kCachedWeights, panel_width * (product.runs * product.depth + 1));
      for (product.first = channels.first; product.first < channels.end; product.first = product.end) {
        product.end = std::min(product.first + round, channels.end);
        (conv.depthwise ? loops.multiply_depthwise : loops.multiply)(product);
      }
    }
  }

public:
  // `weights` is where `pack` writes them, and `run` reads them.
  Pass(Machine machine, const Conv &conv, const Sweep &sweep, const std::vector<Taps> &axis, const Map &out,
       bool backward, float *weights)
      : machine(machine), conv(conv), sweep(sweep), out(out), backward(backward), loops(machine.loops(out.channels)),
        period(axis.size()), panel_width(conv.depthwise ? out.channels : loops.panel_width(out.channels)),
        panels(divide_up(out.channels, panel_width)) {
    for (i64 y = 0; y < period; y++) {
      for (i64 x = 0; x < period; x++) {
        phases.push_back({axis[y], axis[x], y, x, weights});
        weights += axis[y].count * axis[x].count * inputs() * out.channels;
      }
    }
  }

  void pack() const {
    for_each_index(machine.threads_for(conv.side * conv.side * inputs() * out.channels), panels, [&](i64 panel) {
      for (const Phase &phase : phases) pack_panel(phase, panel);
    });
  }

  void run(const float *bias, const Statistics *statistics, const Epilogue *epilogue) const {
    const i64 block_rows = sweep.block_rows(period * period * out.channels),
              blocks = divide_up(sweep.rows(), block_rows);
    Moments moments(machine, out, blocks, statistics);
    // Small maps have too few blocks for all threads to end together, so their channels are shared out too.
    const i64 parts = machine.threads == 1 ? 1 : std::min(panels, divide_up(10 * machine.threads, blocks));
    for_each_index(machine.threads, blocks * parts, [&](i64 task) {
      const Range own = Range{0, panels}.part(task % parts, parts);
      const Range channels{own.first * panel_width, std::min(own.end * panel_width, out.channels)};
      const i64 block = task / parts;
      const Range rows{block * block_rows, std::min((block + 1) * block_rows, sweep.rows())};
      compute(rows, channels, bias);
      moments.measure(block, rows, channels);
      if (epilogue) epilogue->apply(loops, out, {rows.first * out.width, rows.end * out.width}, channels);
    });
    moments.finish();
  }
};

i64 weight_count(const Conv &conv, const Map &x, const Map &y) {
  return conv.side * conv.side * (conv.depthwise ? 1 : x.channels) * y.channels;
}

// For weights that are packed for one pass.
float *room_for_weights(const Conv &conv, const Map &x, const Map &y) {
  thread_local Scratch packed;
  return packed.room_for(weight_count(conv, x, y));
}

Pass forward_pass(Machine machine, const Conv &conv, const Map &x, const Map &y, float *weights) {
  const Sweep sweep{x, y.height, y.width, conv.side, conv.stride, -conv.padding};
  return Pass(machine, conv, sweep, {{0, conv.side, 0, 1}}, y, false, weights);
}

} // namespace

void conv_forward(Machine machine, const Conv &conv, const Map &x, const float *bias, const Map &y,
                  const Statistics *statistics) {
  if (!bias && winograd::suits(conv, x, y)) return winograd::forward(machine, conv, x, y, statistics);
  const Pass pass = forward_pass(machine, conv, x, y, room_for_weights(conv, x, y));
  pass.pack();
  pass.run(bias, statistics, nullptr);
}

i64 packed_length(const Conv &conv, const Map &x, const Map &y) {
  return winograd::suits(conv, x, y) ? winograd::packed_length(x.channels, y.channels) : weight_count(conv, x, y);
}

void conv_pack(Machine machine, const Conv &conv, const Map &x, const Map &y, float *packed) {
  if (winograd::suits(conv, x, y)) return winograd::pack(machine, conv, x, y, packed);
  forward_pass(machine, conv, x, y, packed).pack();
}

void conv_infer(Machine machine, const Conv &conv, float *packed, const Map &x, const Epilogue &epilogue,
                const Map &y) {
  if (winograd::suits(conv, x, y)) return winograd::infer(machine, conv, packed, x, epilogue, y);
  forward_pass(machine, conv, x, y, packed).run(nullptr, nullptr, &epilogue);
}

void conv_input_grad(Machine machine, const Conv &conv, const Map &y_grad, const Map &x_grad) {
  if (winograd::suits(conv, x_grad, y_grad)) return winograd::input_grad(machine, conv, y_grad, x_grad);
  // Along an axis, input cell i got kernel index k from output cell (i + padding - k) / stride, where that is whole.
  const i64 stride = conv.stride;
  std::vector<Taps> axis;
  i64 start = conv.padding / stride, end = start + 1;
  for (i64 phase = 0; phase < stride; phase++) {
    const i64 lowest = (phase + conv.padding) % stride, count = divide_up(conv.side - lowest, stride);
    const i64 first = (phase + conv.padding) / stride - count + 1;
    axis.push_back({first, count, lowest + (count - 1) * stride, -stride});
    if (count > 0) start = std::min(start, first), end = std::max(end, first + count);
  }
  for (Taps &taps : axis) taps.first -= start;
  const Sweep sweep{y_grad, divide_up(x_grad.height, stride), divide_up(x_grad.width, stride), end - start, 1, start};
  const Pass pass(machine, conv, sweep, axis, x_grad, true, room_for_weights(conv, x_grad, y_grad));
  pass.pack();
  pass.run(nullptr, nullptr, nullptr);
}

} // namespace plumbline::cpu
