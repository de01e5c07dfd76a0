//! Muon's orthogonalisation on a GPU: `kernels/newton_schulz.cu`.

use super::{MOST_THREADS, Matrix, Module, arguments, assert_dense, blocks, launch};
use std::cmp::Reverse;
use tch::{Device, Kind, Tensor};

/// As in the kernel.
const TILE: i64 = 64;
const STEPS: usize = 5;
/// A step is X ← a X + (b G + c G²) X, where G = X Xᵀ (Jordan's Muon).
const COEFFICIENTS: [f64; 3] = [3.4445, -4.7750, 2.0315];

/// Five Newton-Schulz steps on each of some matrices that lie end to end, in 18 launches however many they are.
pub struct TiledOrthogonaliser {
    /// Rows of the kernel's `TileCopy`.
    copies: Tensor,
    /// Rows of the kernel's `TileProduct`: for X Xᵀ, for G G, and for the polynomial times X.
    products: [Tensor; 3],
    scales: Tensor,
    /// The elements of the flat buffer, of the padded matrices, and of their Gram matrices.
    lengths: Offsets,
}

/// Where a matrix starts in each buffer.
#[derive(Clone, Copy, Default)]
struct Offsets {
    flat: i64,
    wide: i64,
    gram: i64,
}

/// A matrix in its wide form, which is its transpose if it has more rows than columns.
struct Wide {
    index: i64,
    at: Offsets,
    rows: i64,
    columns: i64,
    /// In the flat buffer: from one row of the wide form to the next, and from one column to the next.
    flat_steps: [i64; 2],
}

impl Wide {
    fn padded_sides(&self) -> [i64; 2] {
        [self.rows, self.columns].map(|side| blocks(side, TILE) * TILE)
    }

    fn add_copies(&self, table: &mut Vec<[i64; 10]>) {
        let ([height, width], [row_step, column_step]) = (self.padded_sides(), self.flat_steps);
        let first = table.len() as i64;
        let end = first + height / TILE * (width / TILE);
        for [row, column] in corners(height, width) {
            #[rustfmt::skip]
            table.push([
                self.index, first, end,
                self.at.flat + row * row_step + column * column_step, row_step, column_step,
                self.rows - row, self.columns - column,
                self.at.wide + row * width + column, width,
            ]);
        }
    }

    fn add_products(&self, [grams, squares, steps]: &mut [Vec<[i64; 10]>; 3]) {
        let ([height, width], Offsets { wide, gram, .. }) = (self.padded_sides(), self.at);
        // Strips, as start, line step and depth step. A symmetric matrix's rows are also its columns.
        let rows_of_x = |row| [wide + row * width, width, 1];
        let columns_of_x = |column| [wide + column, 1, width];
        let of_symmetric = |line| [gram + line, 1, height];
        let product = |[a, b, c]: [i64; 3], [d, e, f]: [i64; 3], depth, [start, row_step, mirror]: [i64; 3]| {
            [a, b, c, d, e, f, depth, start, row_step, mirror]
        };
        // Only the upper half of a symmetric product is computed.
        for [row, column] in corners(height, height).filter(|[row, column]| row <= column) {
            let mirror = if row < column { gram + column * height + row } else { -1 };
            let out = [gram + row * height + column, height, mirror];
            grams.push(product(rows_of_x(row), rows_of_x(column), self.columns, out));
            squares.push(product(of_symmetric(row), of_symmetric(column), self.rows, out));
        }
        for [row, column] in corners(height, width) {
            let out = [wide + row * width + column, width, -1];
            steps.push(product(of_symmetric(row), columns_of_x(column), self.rows, out));
        }
    }
}

/// The first row and column of each tile.
fn corners(height: i64, width: i64) -> impl Iterator<Item = [i64; 2]> {
    (0..height / TILE).flat_map(move |row| (0..width / TILE).map(move |column| [row * TILE, column * TILE]))
}

impl TiledOrthogonaliser {
    /// The matrices are in the order of the buffer.
    pub fn new(matrices: impl IntoIterator<Item = Matrix>, device: Device) -> Self {
        let (mut copies, mut products, mut scales) = (Vec::new(), <[Vec<_>; 3]>::default(), Vec::new());
        let mut at = Offsets::default();
        for Matrix { sides, scale } in matrices {
            let [rows, columns] = sides.map(|side| i64::from(u16::try_from(side).expect("no side is that long")));
            let flat_steps = if rows > columns { [1, columns] } else { [columns, 1] };
            let index = scales.len() as i64;
            let wide = Wide { index, at, rows: rows.min(columns), columns: rows.max(columns), flat_steps };
            wide.add_copies(&mut copies);
            wide.add_products(&mut products);
            scales.push(scale);
            let [height, width] = wide.padded_sides();
            at.flat += rows * columns;
            at.wide += height * width;
            at.gram += height * height;
        }
        // The deepest products start first, so that the launch does not end by waiting for one of them.
        for table in &mut products {
            table.sort_by_key(|&[.., depth, _, _, _]| Reverse(depth));
        }
        let on_device = |table: &[[i64; 10]]| Tensor::from_slice(table.as_flattened()).view([-1, 10]).to_device(device);
        Self {
            copies: on_device(&copies),
            products: products.map(|table| on_device(&table)),
            scales: Tensor::from_slice(&scales).to_device(device),
            lengths: at,
        }
    }

    /// From the flat fp32 matrices to their results.
    pub fn apply(&self, flat: &Tensor) -> Tensor {
        assert_dense(flat, &[self.lengths.flat]);
        let buffer = |length: i64| Tensor::empty([length], (Kind::Float, flat.device()));
        let wide = [self.lengths.wide; 2].map(buffer);
        let [mut x, mut next] = wide.each_ref();
        let [gram, polynomial] = [self.lengths.gram; 2].map(buffer);
        let (squares, out) = (buffer(self.copies.size()[0]), flat.empty_like());
        let run = |name, table: &Tensor, arguments: &[_]| {
            // SAFETY: `new` has built the tables for buffers of these lengths. A product reads up to 31 elements beyond
            // its depth, and those are within the padding.
            unsafe { launch(Module::Update, name, table.size()[0], MOST_THREADS, arguments) }
        };
        let ([grams, gram_squares, steps], [a, b, c]) = (&self.products, COEFFICIENTS);

        run(c"newton_squares", &self.copies, &arguments![flat, &self.copies, &squares]);
        run(c"newton_begin", &self.copies, &arguments![flat, &self.copies, &squares, x]);
        for _ in 0..STEPS {
            run(c"newton_product", grams, &arguments![x, x, None, &gram, grams, 1.0, 0.0]);
            run(c"newton_product", gram_squares, &arguments![&gram, &gram, &gram, &polynomial, gram_squares, c, b]);
            run(c"newton_product", steps, &arguments![&polynomial, x, x, next, steps, 1.0, a]);
            std::mem::swap(&mut x, &mut next);
        }
        run(c"newton_end", &self.copies, &arguments![x, &self.copies, &self.scales, &out]);
        out
    }
}
