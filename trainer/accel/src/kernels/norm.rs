//! Batch norm with SiLU and a residual sum: `kernels/norm.cu`.

use super::{Grid, MOST_THREADS, Module, arguments, assert_dense, blocks, launch};
use tch::{Kind, Tensor};

/// One norm of a network. Maps are (batch, channels, height, width), with a multiple of 8 channels.
pub struct Norm<'a> {
    /// (channels) in fp32, like `shift`.
    pub scale: &'a Tensor,
    /// Added after scaling.
    pub shift: &'a Tensor,
    /// Added to the variance.
    pub epsilon: f64,
    /// Whether SiLU follows.
    pub silu: bool,
    /// How the work is cut.
    pub grid: Grid,
}

/// Where a norm's result goes. Both are channels-last.
pub struct Destination<'a> {
    /// It may be some channels of a wider map, which saves a concatenation its copy.
    pub map: &'a Tensor,
    /// A dense map that also gets the last channels, as many as it has: convolutions need a dense input.
    pub copy: Option<&'a Tensor>,
}

/// One addend of the gradient by a norm's result.
pub struct Piece {
    /// It may be some channels of a wider map.
    pub map: Tensor,
    /// The channel of the result at which it starts.
    pub from: i64,
}

struct Shape {
    module: Module,
    rows: i64,
    channels: i64,
    /// Rows in a block.
    span: i64,
    blocks: i64,
    threads: i64,
}

/// The elements from one cell to the next, if the map is channels-last, perhaps inside a wider one, and aligned.
fn cell_stride(map: &Tensor) -> Option<i64> {
    let (&[batch, channels, height, width], strides) = (&map.size()[..], map.stride()) else { return None };
    let cell = strides[3];
    let regular = strides[1] == 1 && strides[2] == width * cell && (batch == 1 || strides[0] == height * width * cell);
    (regular && cell >= channels && cell % 8 == 0 && channels % 8 == 0 && is_aligned(map)).then_some(cell)
}

fn is_aligned(tensor: &Tensor) -> bool {
    tensor.data_ptr().addr().is_multiple_of(16)
}

fn channels_last(map: &Tensor) -> Tensor {
    map.permute([0, 2, 3, 1]).contiguous().permute([0, 3, 1, 2])
}

/// `map` as the kernels can read it, and its cell stride. It has the cells of `x`.
fn readable(map: &Tensor, x: &Tensor) -> (Tensor, i64) {
    let map = if cell_stride(map).is_some() { map.shallow_clone() } else { channels_last(map) };
    let stride = stride_beside(&map, x);
    (map, stride)
}

fn stride_beside(map: &Tensor, x: &Tensor) -> i64 {
    assert!([0, 2, 3].iter().all(|&axis| map.size()[axis] == x.size()[axis]), "{:?} has other cells", map.size());
    cell_stride(map).expect("a channels-last map with a multiple of 8 channels")
}

impl Norm<'_> {
    /// The batch's mean and variance. The running ones move towards them by `momentum`.
    pub fn moments(&self, x: &Tensor, running: [&Tensor; 2], momentum: f64) -> [Tensor; 2] {
        let x = &channels_last(x);
        let Shape { module, rows, channels, span, blocks, threads } = self.shape(x, running);
        let [partial, mean, variance] = scratch(x, blocks, channels);
        let totals =
            arguments![x, &partial, &mean, &variance, running[0], running[1], rows, channels, blocks, momentum];
        // SAFETY: `shape` has checked the map and the vectors, and the rest was just made to its figures.
        unsafe {
            launch(module, c"norm_sums", blocks, threads, &arguments![x, &partial, rows, channels, span]);
            launch(module, c"norm_moments", channels / 8, 8 * self.grid.threads(32), &totals);
        }
        [mean, variance]
    }

    /// Normalises by a mean and a variance, applies SiLU if there is one, and then adds `residual`.
    pub fn apply(&self, x: &Tensor, moments: [&Tensor; 2], residual: Option<&Tensor>, to: &Destination<'_>) {
        let x = &channels_last(x);
        let Shape { module, rows, channels, span, blocks, threads } = self.shape(x, moments);
        assert!(to.map.size() == x.size() && residual.is_none_or(|residual| residual.size() == x.size()));
        let (residual, residual_stride) = residual.map(|residual| readable(residual, x)).unzip();
        let copied = to.copy.map_or(0, |copy| copy.size()[1]);
        assert!(copied <= channels && to.copy.is_none_or(|copy| stride_beside(copy, x) == copied));
        #[rustfmt::skip]
        let arguments = arguments![
            x, moments[0], moments[1], self.scale, self.shift, residual.as_ref(), residual_stride.unwrap_or(0),
            to.map, stride_beside(to.map, x), to.copy, channels - copied, self.silu, rows, channels, span, self.epsilon,
        ];
        // SAFETY: every map has the cells of `x`, and the channels and the stride that are passed with it.
        unsafe { launch(module, c"norm_apply", blocks, threads, &arguments) }
    }

    /// The gradients by `x`, the scale and the shift, where `moments` are the batch's. Takes up to four pieces.
    pub fn backward(&self, x: &Tensor, moments: [&Tensor; 2], pieces: &[Piece]) -> [Tensor; 3] {
        let x = &channels_last(x);
        let Shape { module, rows, channels, span, blocks, threads } = self.shape(x, moments);
        let ([partial, by_scale, by_shift], by_x) = (scratch(x, blocks, channels), x.empty_like());
        assert!(pieces.len() <= 4 && stride_beside(&by_x, x) == channels);
        let maps: Vec<_> = pieces.iter().map(|piece| readable(&piece.map, x)).collect();

        let mut sums = Vec::from(arguments![x, moments[0], moments[1], self.scale, self.shift]);
        for (piece, (map, stride)) in pieces.iter().zip(&maps) {
            let (from, to) = (piece.from, piece.from + map.size()[1]);
            assert!(from >= 0 && from % 8 == 0 && to <= channels);
            sums.extend(arguments![map, *stride, from, to]);
        }
        sums.extend((pieces.len()..4).flat_map(|_| arguments![None, 0, 0, 0]));
        sums.extend(arguments![&by_x, &partial, self.silu, rows, channels, span, self.epsilon]);
        let totals = arguments![&partial, &by_shift, &by_scale, channels, blocks];
        let apply = arguments![
            x,
            moments[0],
            moments[1],
            self.scale,
            &by_shift,
            &by_scale,
            &by_x,
            rows,
            channels,
            span,
            self.epsilon
        ];
        // SAFETY: as in `moments` and `apply`. An absent piece covers no channel.
        unsafe {
            launch(module, c"norm_slope_sums", blocks, threads, &sums);
            launch(module, c"norm_slope_totals", channels / 8, 8 * self.grid.threads(32), &totals);
            launch(module, c"norm_slope_apply", blocks, threads, &apply);
        }
        [by_x, by_scale, by_shift]
    }

    /// Checks the dense map `x`, and every vector that has a value for each of its channels.
    fn shape(&self, x: &Tensor, moments: [&Tensor; 2]) -> Shape {
        let channels = x.size()[1];
        let (rows, lanes) = (x.numel() as i64 / channels, channels / 8);
        assert!(
            rows > 0 && cell_stride(x) == Some(channels) && lanes <= MOST_THREADS,
            "cannot normalise {:?}",
            x.size()
        );
        for vector in [self.scale, self.shift, moments[0], moments[1]] {
            assert_dense(vector, &[channels]);
            assert!(is_aligned(vector));
        }
        let depth = self.grid.threads(MOST_THREADS / lanes);
        let span = match self.grid {
            // At least four rows for each thread, and at most 1,024 blocks, whose sums one block then adds.
            Grid::Gpu => depth * blocks(rows, 1024 * depth).max(4),
            // 16 KiB of each map, since every lane walks through all of it.
            Grid::Cpu => (4096 / channels).max(32),
        };
        let module = if x.kind() == Kind::BFloat16 { Module::NormBf16 } else { Module::NormF32 };
        Shape { module, rows, channels, span, blocks: blocks(rows, span), threads: lanes * depth }
    }
}

/// The blocks' sums, and two vectors for their totals.
fn scratch(x: &Tensor, blocks: i64, channels: i64) -> [Tensor; 3] {
    [blocks * 2 * channels, channels, channels].map(|length| Tensor::empty([length], (Kind::Float, x.device())))
}
