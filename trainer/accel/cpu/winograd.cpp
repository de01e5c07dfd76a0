#include "winograd.h"
#include "moments.h"
#include "patch.h"
#include "transpose.h"

#include <algorithm>
#include <array>

namespace plumbline::cpu::winograd {
namespace {

// One algorithm of `loops/winograd.h`. All figures are along one axis.
struct Algorithm {
  Transforms Loops::*transforms;
  // A tile reads `inputs` cells from `start` on, and the next tile reads `step` cells further.
  i64 inputs, start, step;
  i64 points, outputs;

  Sweep sweep(const Map &source, const Map &out) const {
    return {source, divide_up(out.height, outputs), divide_up(out.width, outputs), inputs, step, start};
  }
};

constexpr Algorithm kStrideOne{&Loops::stride_one, 6, -1, 4, 6, 4};
constexpr Algorithm kStrideTwo{&Loops::stride_two, 9, -1, 8, 9, 4};
constexpr Algorithm kStrideTwoBack{&Loops::stride_two_back, 5, 0, 4, 9, 8};
// The transformed weights along one axis. Any further points use the last of them too.
constexpr i64 kWeights = 6;

const Algorithm &forward_algorithm(const Conv &conv) { return conv.stride == 1 ? kStrideOne : kStrideTwo; }

// Where the cells of a square lie, row by row.
using Offsets = std::array<i64, 9 * 9>;

Offsets square(i64 side, i64 down, i64 across) {
  Offsets offsets;
  for (i64 y = 0; y < side; y++) {
    for (i64 x = 0; x < side; x++) offsets[y * side + x] = y * down + x * across;
  }
  return offsets;
}

// Each array starts on a cache line. An odd number of lines apart, they do not collide in the cache.
i64 spaced(i64 count) { return (divide_up(count, 16) | 1) * 16; }

// Arrays of equal length, one for each cell of a square.
struct Planes {
  float *data;
  i64 spacing;
  Offsets offsets;

  Planes(float *data, i64 side, i64 length)
      : data(data), spacing(spaced(length)), offsets(square(side, side * spacing, spacing)) {}
  Planes(Scratch &scratch, i64 side, i64 length)
      : Planes(scratch.room_for(side * side * spaced(length)), side, length) {}
};

// Transforms the windows `tiles` of a patch into planes of (tiles, channels), from row `first` of those on.
void transform_tiles(Transform transform, const Sweep &sweep, const Patch &patch, Range tiles, const Planes &to,
                     i64 first) {
  const i64 channels = sweep.source.channels;
  const Offsets window = square(sweep.side, patch.run_step, channels);
  for (i64 tile = 0; tile < tiles.size(); tile++) {
    transform(patch.windows[tiles.first + tile], window.data(), to.data + (first + tile) * channels, to.offsets.data(),
              channels);
  }
}

// Planes of weights as `Product` reads them. For the input's gradient the kernel is mirrored, and maps outputs to
// inputs. They are written to `room`, or if that is null to memory that the next call overwrites.
Planes transform_weights(Machine machine, const Algorithm &algorithm, const Conv &conv, i64 inputs, i64 outputs,
                         bool backward, float *room = nullptr) {
  const Loops &loops = machine.loops(outputs);
  const i64 panel_width = loops.panel_width(outputs);
  thread_local Scratch transformed;
  const Planes weights(room ? room : transformed.room_for(packed_length(inputs, outputs)), kWeights, inputs * outputs);
  for_each_index(machine.threads_for(kWeights * kWeights * inputs * outputs), divide_up(outputs, panel_width),
                 [&](i64 panel) {
                   const i64 first = panel * panel_width, width = std::min(panel_width, outputs - first);
                   thread_local Scratch packed;
                   const Planes taps(packed, 3, inputs * width);
                   for (i64 tap = 0; tap < 9; tap++) {
                     float *to = taps.data + taps.offsets[tap];
                     if (backward) {
                       copy_rows(conv.weights + (8 - tap) * outputs + first, 9 * outputs, inputs, width, to, width);
                     } else {
                       transpose(conv.weights + (first * 9 + tap) * inputs, 9 * inputs, width, inputs, to, width);
                     }
                   }
                   (loops.*algorithm.transforms)
                       .kernel(taps.data, taps.offsets.data(), weights.data + first * inputs, weights.offsets.data(),
                               inputs * width);
                 });
  return weights;
}

// From planes of (tiles, inputs) to planes of (tiles, outputs). Points with the same weights form one product.
void multiply_points(const Loops &loops, i64 points, const Planes &weights, const Planes &in, i64 inputs,
                     const Planes &out, i64 outputs, i64 tiles) {
  thread_local std::vector<const float *> in_cells;
  thread_local std::vector<float *> out_cells;
  in_cells.resize(points * points * tiles + kSpareCells), out_cells.resize(in_cells.size());
  auto end_of = [&](i64 weight) { return weight + 1 < kWeights ? weight + 1 : points; };
  for (i64 weight = 0; weight < kWeights * kWeights; weight++) {
    const float **from = in_cells.data();
    float **to = out_cells.data();
    for (i64 y = weight / kWeights; y < end_of(weight / kWeights); y++) {
      for (i64 x = weight % kWeights; x < end_of(weight % kWeights); x++, from += tiles, to += tiles) {
        float *first_in = in.data + in.offsets[y * points + x], *first_out = out.data + out.offsets[y * points + x];
        for (i64 tile = 0; tile < tiles; tile++)
          from[tile] = first_in + tile * inputs, to[tile] = first_out + tile * outputs;
      }
    }
    std::fill_n(from, kSpareCells, from[-1]), std::fill_n(to, kSpareCells, to[-1]);
    const float *own = weights.data + weights.offsets[weight];
    loops.multiply(
        {in_cells.data(), out_cells.data(), to - out_cells.data(), 0, 1, 0, inputs, own, nullptr, outputs, 0, outputs});
  }
}

// Transforms the planes back into the tiles `tiles` of `out`, which are counted through all images.
void write_tiles(Transform transform, i64 side, const Sweep &sweep, const Planes &from, Range tiles, const Map &out) {
  const i64 channels = out.channels;
  const Offsets in_map = square(side, out.width * out.stride, out.stride),
                dense = square(side, side * channels, channels);
  for (i64 tile = tiles.first; tile < tiles.end; tile++) {
    const i64 row = tile / sweep.width, y = row % sweep.height * side, x = tile % sweep.width * side;
    const float *points = from.data + (tile - tiles.first) * channels;
    float *corner = out.cell(row / sweep.height, y, x);
    if (y + side <= out.height && x + side <= out.width) {
      transform(points, from.offsets.data(), corner, in_map.data(), channels);
      continue;
    }
    // The tile reaches over the map's edge.
    thread_local Scratch scratch;
    float *whole = scratch.room_for(side * side * channels);
    transform(points, from.offsets.data(), whole, dense.data(), channels);
    for (i64 line = 0; line < std::min(side, out.height - y); line++) {
      copy_rows(whole + dense[line * side], channels, std::min(side, out.width - x), channels,
                corner + in_map[line * side], out.stride);
    }
  }
}

void convolve(Machine machine, const Algorithm &algorithm, const Planes &weights, const Map &source, const Map &out,
              const Statistics *statistics, const Epilogue *epilogue) {
  const i64 inputs = source.channels, outputs = out.channels;
  const Loops &loops = machine.loops(outputs);
  const Sweep sweep = algorithm.sweep(source, out);
  // A round of tiles reads all the weights, and is a whole number of `Product`'s tiles. Small maps get shorter rounds,
  // so that there are enough to share out.
  const i64 round = sweep.rows() * sweep.width >= 256 ? 24 : loops.lanes == 16 ? 8 : 12;
  const i64 fewest_rows = divide_up(round, sweep.width);
  const i64 block_rows = sweep.width < round && round % sweep.width != 0 ? divide_up(fewest_rows, 3) * 3 : fewest_rows;
  const i64 blocks = divide_up(sweep.rows(), block_rows);
  auto out_row = [&](i64 row) { return row / sweep.height * out.height + row % sweep.height * algorithm.outputs; };

  Moments moments(machine, out, blocks, statistics);
  for_each_index(machine.threads, blocks, [&](i64 block) {
    thread_local Patch patch;
    thread_local Scratch scratch[2];
    const Planes in(scratch[0], algorithm.points, round * inputs),
        products(scratch[1], algorithm.points, round * outputs);
    const Range rows{block * block_rows, std::min((block + 1) * block_rows, sweep.rows())};
    patch.load(sweep, rows);
    for (i64 first = 0, count = rows.size() * sweep.width; first < count; first += round) {
      const i64 tiles = std::min(round, count - first), in_map = rows.first * sweep.width + first;
      transform_tiles((machine.loops(inputs).*algorithm.transforms).input, sweep, patch, {first, first + tiles}, in, 0);
      multiply_points(loops, algorithm.points, weights, in, inputs, products, outputs, tiles);
      write_tiles((loops.*algorithm.transforms).output, algorithm.outputs, sweep, products, {in_map, in_map + tiles},
                  out);
    }
    moments.measure(block, {out_row(rows.first), out_row(rows.end)}, {0, outputs});
    if (epilogue)
      epilogue->apply(loops, out, {out_row(rows.first) * out.width, out_row(rows.end) * out.width}, {0, outputs});
  });
  moments.finish();
}

// Sums, over `tiles`, the products of one point's gradients (tiles, outputs) and inputs (tiles, inputs).
void correlate_point(const Loops &loops, const float *in, i64 inputs, const float *grad, i64 outputs, i64 tiles,
                     float *sums, bool add) {
  thread_local Scratch scratch;
  const float *cells[kMostCorrelatedCells];
  Correlation correlation{};
  correlation.in = cells, correlation.runs = 1, correlation.depth = inputs;
  correlation.grad_step = correlation.channels = correlation.end = outputs;
  correlation.sums = sums, correlation.ahead_per_cell = inputs * sizeof(float);
  correlation.scratch = scratch.room_for((kMostCorrelatedCells + 2) * (kWidestStrip + outputs));
  for (i64 round = 0, rounds = divide_up(tiles, kMostCorrelatedCells); round < rounds; round++) {
    const Range part = Range{0, tiles}.part(round, rounds);
    for (i64 index = 0; index < part.size(); index++) cells[index] = in + (part.first + index) * inputs;
    correlation.cells = part.size(), correlation.grad = grad + part.first * outputs, correlation.add = add || round > 0;
    correlation.ahead = reinterpret_cast<uintptr_t>(in + part.end * inputs);
    loops.correlate(correlation);
  }
}

} // namespace

bool suits(const Conv &conv, const Map &x, const Map &y) {
  if (conv.side != 3 || conv.padding != 1 || conv.stride > 2 || conv.depthwise || x.pixels || x.channels % 8 != 0)
    return false;
  // With few channels the transforms cost more than they save. With many, the transformed weights leave the cache.
  const i64 pairs = x.channels * y.channels;
  if (conv.stride == 1 ? pairs > 512 * 512 : pairs < 64 * 64 || pairs > 256 * 256) return false;
  // In multiplications for one image and one pair of channels. The transforms of the maps add about a third, and
  // those of the weights are shared by a batch.
  const i64 points = forward_algorithm(conv).points, tiles = divide_up(y.height, 4) * divide_up(y.width, 4);
  return tiles * points * points * 4 / 3 + 3 * kWeights * kWeights < 9 * y.height * y.width;
}

void forward(Machine machine, const Conv &conv, const Map &x, const Map &y, const Statistics *statistics) {
  const Algorithm &algorithm = forward_algorithm(conv);
  const Planes weights = transform_weights(machine, algorithm, conv, x.channels, y.channels, false);
  convolve(machine, algorithm, weights, x, y, statistics, nullptr);
}

i64 packed_length(i64 inputs, i64 outputs) { return kWeights * kWeights * spaced(inputs * outputs); }

void pack(Machine machine, const Conv &conv, const Map &x, const Map &y, float *packed) {
  transform_weights(machine, forward_algorithm(conv), conv, x.channels, y.channels, false, packed);
}

void infer(Machine machine, const Conv &conv, float *packed, const Map &x, const Epilogue &epilogue, const Map &y) {
  const Planes weights(packed, kWeights, x.channels * y.channels);
  convolve(machine, forward_algorithm(conv), weights, x, y, nullptr, &epilogue);
}

void input_grad(Machine machine, const Conv &conv, const Map &y_grad, const Map &x_grad) {
  const Algorithm &algorithm = conv.stride == 1 ? kStrideOne : kStrideTwoBack;
  const Planes weights = transform_weights(machine, algorithm, conv, y_grad.channels, x_grad.channels, true);
  convolve(machine, algorithm, weights, y_grad, x_grad, nullptr, nullptr);
}

// The forward pass, run backwards from the output to the weights. Each point is one task, so no sums need merging.
void weight_grad(Machine machine, const Conv &conv, const Map &x, const Map &y_grad, float *weight_grad) {
  const Algorithm &algorithm = forward_algorithm(conv);
  const i64 inputs = x.channels, outputs = y_grad.channels, points = algorithm.points;
  const Loops &loops = machine.loops(inputs);
  const Sweep sweep = algorithm.sweep(x, y_grad);
  const Sweep grad_sweep{y_grad, sweep.height, sweep.width, algorithm.outputs, algorithm.outputs, 0};
  // The transformed tiles of one round should stay in the last-level cache.
  constexpr i64 kCachedNumbers = 1 << 20, kFewestTiles = 128;
  const i64 most_tiles = std::max(kFewestTiles, kCachedNumbers / (points * points * (inputs + outputs)));
  const i64 rounds = divide_up(sweep.rows(), divide_up(most_tiles, sweep.width));
  const i64 room = divide_up(sweep.rows(), rounds) * sweep.width;

  thread_local Scratch scratch[3];
  const Planes in(scratch[0], points, room * inputs), grads(scratch[1], points, room * outputs);
  const Planes sums(scratch[2], points, outputs * inputs);
  for (i64 round = 0; round < rounds; round++) {
    const Range rows = Range{0, sweep.rows()}.part(round, rounds);
    const i64 blocks = std::min(rows.size(), divide_up(rows.size() * sweep.width, 8));
    for_each_index(machine.threads, blocks, [&](i64 block) {
      thread_local Patch patch;
      const Range own = rows.part(block, blocks), tiles{0, own.size() * sweep.width};
      const i64 first = (own.first - rows.first) * sweep.width;
      patch.load(sweep, own);
      transform_tiles((loops.*algorithm.transforms).input, sweep, patch, tiles, in, first);
      patch.load(grad_sweep, own);
      transform_tiles((machine.loops(outputs).*algorithm.transforms).output_grad, grad_sweep, patch, tiles, grads,
                      first);
    });
    for_each_index(machine.threads, points * points, [&](i64 point) {
      correlate_point(loops, in.data + in.offsets[point], inputs, grads.data + grads.offsets[point], outputs,
                      rows.size() * sweep.width, sums.data + sums.offsets[point], round > 0);
    });
  }

  const Offsets taps = square(3, 3 * inputs, inputs);
  for_each_index(machine.threads_for(points * points * outputs * inputs), outputs / 8, [&](i64 eight) {
    std::vector<float> kernel(9 * inputs);
    for (i64 output = 8 * eight; output < 8 * eight + 8; output++) {
      (loops.*algorithm.transforms)
          .kernel_grad(sums.data + output * inputs, sums.offsets.data(), kernel.data(), taps.data(), inputs);
      for (i64 index = 0; index < 9 * inputs; index++) weight_grad[output * 9 * inputs + index] += kernel[index];
    }
  });
}

} // namespace plumbline::cpu::winograd
