// Newton-Schulz for all of a network's matrices at once, whatever their shapes.
//
// Each matrix is copied into a work buffer in its wide form (rows <= columns), with both sides padded with zeros to
// a multiple of TILE. A block computes one TILE x TILE part of one matrix, and a table tells it which.
// Every launch needs exactly 256 threads in a block.

#define TILE 64
// How much of a product's inner dimension is in shared memory at a time.
#define TILE_DEPTH 32

// One tile of a matrix's wide form, and where its elements lie in the flat buffer.
struct TileCopy {
  i64 matrix;
  // This matrix's rows of the table.
  i64 first_tile, end_tile;
  i64 flat_start, flat_row_step, flat_column_step;
  // The part of the tile that is not padding.
  i64 rows, columns;
  i64 work_start, work_row_step;
};

INLINE bool is_padding(const TileCopy &tile, int cell) { return cell / TILE >= tile.rows || cell % TILE >= tile.columns; }

INLINE i64 flat_index(const TileCopy &tile, int cell) {
  return tile.flat_start + cell / TILE * tile.flat_row_step + cell % TILE * tile.flat_column_step;
}

INLINE i64 work_index(const TileCopy &tile, int cell) {
  return tile.work_start + cell / TILE * tile.work_row_step + cell % TILE;
}

// The sum of squares of each tile.
KERNEL(newton_squares, const float *flat, const i64 *tiles, float *squares) {
  const TileCopy tile = ((const TileCopy *)tiles)[BLOCK];
  SHARED float sums[MOST_THREADS];
  EACH_THREAD(thread) {
    float sum = 0;
    UNROLL_4 for (int cell = thread; cell < TILE * TILE; cell += THREADS) {
      float value = is_padding(tile, cell) ? 0 : flat[flat_index(tile, cell)];
      sum += value * value;
    }
    sums[thread] = sum;
  }
  EACH_THREAD(thread) if (thread == 0) {
    float sum = 0;
    for (int other = 0; other < THREADS; other++) sum += sums[other];
    squares[BLOCK] = sum;
  }
}

// Fills the work buffer with each matrix divided by its Frobenius norm.
KERNEL(newton_begin, const float *flat, const i64 *tiles, const float *squares, float *work) {
  const TileCopy tile = ((const TileCopy *)tiles)[BLOCK];
  EACH_THREAD(thread) {
    float sum = 0;
    for (i64 other = tile.first_tile; other < tile.end_tile; other++) sum += squares[other];
    const float inverse = 1 / (sqrtf(sum) + 1e-7f);
    UNROLL_4 for (int cell = thread; cell < TILE * TILE; cell += THREADS) {
      work[work_index(tile, cell)] = is_padding(tile, cell) ? 0 : flat[flat_index(tile, cell)] * inverse;
    }
  }
}

// Copies the results back, each times its matrix's scale.
KERNEL(newton_end, const float *work, const i64 *tiles, const float *scales, float *flat) {
  const TileCopy tile = ((const TileCopy *)tiles)[BLOCK];
  EACH_THREAD(thread) for (int cell = thread; cell < TILE * TILE; cell += THREADS) {
    if (!is_padding(tile, cell)) flat[flat_index(tile, cell)] = work[work_index(tile, cell)] * scales[tile.matrix];
  }
}

// TILE rows of a product's left factor, or TILE columns of its right one. Element k of line i is at
// start + i * line_step + k * depth_step, and one of the two steps is 1.
struct Strip {
  i64 start, line_step, depth_step;
};

// One tile of a product. In a symmetric product it is also written, transposed, at `mirror_start`, unless that is -1.
struct TileProduct {
  Strip left, right;
  i64 depth, start, row_step, mirror_start;
};

// Read from shared memory by one instruction.
struct alignas(16) Four {
  float value[4];
};

// A part of a strip, as (depth, lines). The extra column spreads neighbouring rows over the memory banks.
typedef Four Panel[TILE_DEPTH][TILE / 4 + 1];

INLINE void load_panel(Panel &panel, const float *factor, const Strip &strip, i64 from_depth, int thread) {
  UNROLL for (int turn = 0; turn < TILE * TILE_DEPTH / MOST_THREADS; turn++) {
    // Neighbouring threads read neighbouring addresses.
    int cell = turn * MOST_THREADS + thread;
    int line = strip.line_step == 1 ? cell % TILE : cell / TILE_DEPTH;
    int k = strip.line_step == 1 ? cell / TILE : cell % TILE_DEPTH;
    panel[k][line / 4].value[line % 4] = factor[strip.start + line * strip.line_step + (from_depth + k) * strip.depth_step];
  }
}

// The 4 x 4 cells of a tile that one thread computes.
struct Patch {
  Four row[4];
};

// out = gain * left * right + keep * addend. The addend is laid out like `out`, and may be null.
KERNEL(newton_product, const float *__restrict__ left, const float *__restrict__ right, const float *__restrict__ addend,
       float *__restrict__ out, const i64 *tiles, double gain, double keep) {
  const TileProduct tile = ((const TileProduct *)tiles)[BLOCK];
  SHARED Panel left_panel, right_panel;
  PER_THREAD(Patch, patch);
  EACH_THREAD(thread) OWN(patch, thread) = {};
  for (i64 from_depth = 0; from_depth < tile.depth; from_depth += TILE_DEPTH) {
    EACH_THREAD(thread) {
      load_panel(left_panel, left, tile.left, from_depth, thread);
      load_panel(right_panel, right, tile.right, from_depth, thread);
    }
    EACH_THREAD(thread) {
      Patch sums = OWN(patch, thread);
      UNROLL for (int k = 0; k < TILE_DEPTH; k++) {
        const Four rows = left_panel[k][thread / 16], columns = right_panel[k][thread % 16];
        UNROLL for (int i = 0; i < 4; i++) {
          UNROLL for (int j = 0; j < 4; j++) sums.row[i].value[j] += rows.value[i] * columns.value[j];
        }
      }
      OWN(patch, thread) = sums;
    }
  }
  EACH_THREAD(thread) {
    UNROLL for (int cell = 0; cell < 16; cell++) {
      int row = thread / 16 * 4 + cell / 4, column = thread % 16 * 4 + cell % 4;
      i64 index = tile.start + row * tile.row_step + column;
      float value = (float)gain * OWN(patch, thread).row[cell / 4].value[cell % 4];
      if (addend) value += (float)keep * addend[index];
      out[index] = value;
      if (tile.mirror_start >= 0) out[tile.mirror_start + column * tile.row_step + row] = value;
    }
  }
}
