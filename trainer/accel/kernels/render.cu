// A batch's pixels from 8-bit sources: mosaic, warp, mixup, copy-paste, colour and flip with one bilinear resampling.

// Coordinates are continuous: pixel i covers [i, i + 1). All fields are doubles, so that a table is one tensor.
struct Tile {
  // The source's first byte: in `resident` if it is not negative, else at -1 - start in `passing`.
  double start, width, height;
  // From the sample to the source.
  double xx, xy, x0, yx, yy, y0;
  // The part of the source that shows, and the part of the sample that it may cover.
  double visible[4], window[4];
  // Its share of the blend.
  double weight;
};

#define MOST_TILES 12

struct Recipe {
  // The hue is added, in turns; the other two are factors.
  double tile_count, hue, saturation, brightness;
  // The tiles from `first_pasted` on show instead of the others, where the stencil has a bit set. It starts at that
  // byte of `passing`, and has a bit for each pixel, the lowest first.
  double first_pasted, stencil;
  Tile tiles[MOST_TILES];
};

// A thread draws PIXELS pixels at a time. A CPU recolours them side by side, in vectors.
#ifdef __CUDACC_RTC__
#define PIXELS 1
#define EACH_CHANNEL(channel) UNROLL for (int channel = 0; channel < 3; channel++)
#else
#define PIXELS 16
#define EACH_CHANNEL(channel) _Pragma("GCC unroll 3") for (int channel = 0; channel < 3; channel++)
#endif

// What shows where no image does.
#define GREY 114.0f

// A tile along one row of the sample. Consumer GPUs are slow in f64, so it is used once a row and not once a pixel:
// x and y are the source's pixel index at column `first`, and all four have 32 fractional bits.
struct Line {
  const u8 *pixels;
  i64 x, y, step_x, step_y;
  int first, end, width, height;
  float weight;
};

INLINE i64 fixed(double coordinate) { return (i64)round(coordinate * 4294967296.0); }

INLINE Line line_of(const Tile &tile, const u8 *resident, const u8 *passing, double row, double side) {
  const double start[2] = {tile.xx * 0.5 + tile.xy * row + tile.x0, tile.yx * 0.5 + tile.yy * row + tile.y0};
  const double step[2] = {tile.xx, tile.yx};
  double first = tile.window[0] - 0.5, end = tile.window[2] - 0.5;
  bool shows = row >= tile.window[1] && row < tile.window[3];
  for (int axis = 0; axis < 2; axis++) {
    double low = tile.visible[axis] - start[axis], high = tile.visible[axis + 2] - start[axis];
    if (step[axis] == 0) {
      shows &= low <= 0 && high > 0;
    } else {
      first = larger(first, smaller(low / step[axis], high / step[axis]));
      end = smaller(end, larger(low / step[axis], high / step[axis]));
    }
  }
  first = clamped(ceil(first), 0.0, side), end = shows ? clamped(ceil(end), 0.0, side) : 0;
  const u8 *pixels = tile.start < 0 ? passing + (i64)(-1 - tile.start) : resident + (i64)tile.start;
  return {pixels, fixed(start[0] + first * step[0] - 0.5), fixed(start[1] + first * step[1] - 0.5), fixed(step[0]),
          fixed(step[1]), (int)first, (int)end, (int)tile.width, (int)tile.height, (float)tile.weight};
}

// The two pixels around a coordinate, and the second's share. Beyond the border the edge pixel repeats.
struct Neighbours {
  i64 low, high;
  float share;
};

INLINE Neighbours neighbours(i64 coordinate, int length) {
  i64 last = length - 1, coarse = clamped<i64>(coordinate >> 16, 0, last << 16);
  return {coarse >> 16, smaller((coarse >> 16) + 1, last), (int)(coarse & 0xffff) / 65536.0f};
}

INLINE void recolour(float *rgb, float turn, float saturation_gain, float brightness_gain) {
  float red = rgb[0], green = rgb[1], blue = rgb[2];
  float value = larger(red, larger(green, blue)), chroma = value - smaller(red, smaller(green, blue));
  float rise = value == red ? green - blue : value == green ? blue - red : red - green;
  // In sixths of the circle, from -4 to 8.
  float hue = (value == red ? 0 : value == green ? 2 : 4) + rise / larger(chroma, 1e-12f) + 6 * turn;
  float saturation = smaller(chroma / larger(value, 1e-12f) * saturation_gain, 1.0f);
  value = smaller(value * brightness_gain, 255.0f);
  EACH_CHANNEL(channel) {
    float apart = fabsf(hue - 2 * channel), around = smaller(apart, fabsf(apart - 6));
    rgb[channel] = value - value * saturation * clamped(around - 1, 0.0f, 1.0f);
  }
}

// A block for each row of each sample in out (batch, side, side, 3).
KERNEL(render, const double *recipes, const u8 *resident, const u8 *passing, u8 *out, i64 side) {
  const Recipe &recipe = ((const Recipe *)recipes)[BLOCK / side];
  const int tile_count = recipe.tile_count, first_pasted = recipe.first_pasted;
  const u8 *stencil = passing + (i64)recipe.stencil + BLOCK % side * side / 8;
  const float turn = recipe.hue, saturation = recipe.saturation, brightness = recipe.brightness;
  SHARED Line lines[MOST_TILES];
  EACH_THREAD(thread) for (int tile = thread; tile < tile_count; tile += THREADS) {
    lines[tile] = line_of(recipe.tiles[tile], resident, passing, BLOCK % side + 0.5, side);
  }
  EACH_THREAD(thread) for (int first = thread * PIXELS; first < side; first += THREADS * PIXELS) {
    const int count = smaller<int>(PIXELS, side - first);
    float planes[3][PIXELS];
    for (int index = 0; index < PIXELS; index++) planes[0][index] = planes[1][index] = planes[2][index] = GREY;
    for (int tile = 0; tile < tile_count; tile++) {
      const Line &line = lines[tile];
      for (int column = larger(first, line.first); column < smaller(first + count, line.end); column++) {
        bool pasted = first_pasted < tile_count && (stencil[column >> 3] >> (column & 7) & 1);
        if (pasted != (tile >= first_pasted)) continue;
        Neighbours x = neighbours(line.x + (column - line.first) * line.step_x, line.width);
        Neighbours y = neighbours(line.y + (column - line.first) * line.step_y, line.height);
        const u8 *upper = line.pixels + y.low * line.width * 3, *lower = line.pixels + y.high * line.width * 3;
        EACH_CHANNEL(channel) {
          float a = upper[x.low * 3 + channel], b = upper[x.high * 3 + channel];
          float c = lower[x.low * 3 + channel], d = lower[x.high * 3 + channel];
          float above = a + (b - a) * x.share, below = c + (d - c) * x.share;
          planes[channel][PIXELS == 1 ? 0 : column - first] += line.weight * (above + (below - above) * y.share - GREY);
        }
      }
    }
    int levels[3][PIXELS];
    for (int index = 0; index < PIXELS; index++) {
      float rgb[3] = {planes[0][index], planes[1][index], planes[2][index]};
      recolour(rgb, turn, saturation, brightness);
      EACH_CHANNEL(channel) levels[channel][index] = clamped(rgb[channel] + 0.5f, 0.0f, 255.0f);
    }
    for (int pixel = 0; pixel < count; pixel++) {
      EACH_CHANNEL(channel) out[(BLOCK * side + first + pixel) * 3 + channel] = levels[channel][pixel];
    }
  }
}
