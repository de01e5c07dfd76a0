//! Batch norm with an activation function and a residual sum: `kernels/norm.cu`.

use super::{Grid, MOST_THREADS, Module, arguments, assert_dense, blocks, launch};
use tch::{Kind, Tensor};

/// An eighth of `MOST_CHANNELS` in `norm.cu`.
const MOST_LANES: i64 = 4;

/// The function that follows a norm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// None.
    Identity = 0,
    /// x · sigmoid(x)
    Silu = 1,
    /// max(x, 0)
    Relu = 2,
}

/// One norm of a network. Maps are (batch, channels, height, width), with a multiple of 8 channels.
pub struct Norm<'a> {
    /// (channels) in fp32, like `shift`.
    pub scale: &'a Tensor,
    /// Added after scaling.
    pub shift: &'a Tensor,
    /// Added to the variance.
    pub epsilon: f64,
    /// Applied after the shift.
    pub activation: Activation,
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

/// What a norm needs to use the batch's own statistics.
#[derive(Clone, Copy)]
struct Learning<'a> {
    partial: &'a Tensor,
    running: [&'a Tensor; 2],
    momentum: f64,
}

#[derive(Clone, Copy)]
struct Shape {
    module: Module,
    rows: i64,
    channels: i64,
    /// Rows in a block.
    span: i64,
    /// Groups of eight channels in a block.
    lanes: i64,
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
    /// Like [`Self::apply`] with the batch's mean and variance, which it returns. The running mean and variance move
    /// towards them by `momentum`.
    pub fn train(
        &self,
        x: &Tensor,
        running: [&Tensor; 2],
        momentum: f64,
        residual: Option<&Tensor>,
        to: &Destination<'_>,
    ) -> [Tensor; 2] {
        let x = &channels_last(x);
        let shape = self.shape(x, running);
        let Shape { module, rows, channels, span, lanes, blocks, threads } = shape;
        let [partial, mean, variance] = shape.scratch(x);
        // SAFETY: `shape` has checked the map, and `partial` was made for its blocks.
        unsafe { launch(module, c"norm_sums", blocks, threads, &arguments![x, &partial, rows, channels, span, lanes]) }
        self.normalise(x, [&mean, &variance], Some(Learning { partial: &partial, running, momentum }), residual, to);
        [mean, variance]
    }

    /// Normalises by a given mean and variance, applies the activation function, and then adds `residual`.
    pub fn apply(&self, x: &Tensor, moments: [&Tensor; 2], residual: Option<&Tensor>, to: &Destination<'_>) {
        self.normalise(&channels_last(x), moments, None, residual, to);
    }

    /// With `learning` it writes `moments`, and without it reads them.
    fn normalise(
        &self,
        x: &Tensor,
        moments: [&Tensor; 2],
        learning: Option<Learning<'_>>,
        residual: Option<&Tensor>,
        to: &Destination<'_>,
    ) {
        let Shape { module, rows, channels, span, lanes, blocks, threads } = self.shape(x, moments);
        assert!(to.map.size() == x.size() && residual.is_none_or(|residual| residual.size() == x.size()));
        let (residual, residual_stride) = residual.map(|residual| readable(residual, x)).unzip();
        let copied = to.copy.map_or(0, |copy| copy.size()[1]);
        assert!(copied <= channels && to.copy.is_none_or(|copy| stride_beside(copy, x) == copied));
        let partial = learning.map(|learning| learning.partial);
        let running = [0, 1].map(|which| learning.map(|learning| learning.running[which]));
        let momentum = learning.map_or(0.0, |learning| learning.momentum);
        #[rustfmt::skip]
        let arguments = arguments![
            x, partial, moments[0], moments[1], running[0], running[1], self.scale, self.shift,
            residual.as_ref(), residual_stride.unwrap_or(0), to.map, stride_beside(to.map, x), to.copy, channels - copied,
            self.activation as i64, rows, channels, span, lanes, self.epsilon, momentum,
        ];
        // SAFETY: every map has the cells of `x`, and the channels and the stride that are passed with it.
        unsafe { launch(module, c"norm_apply", blocks, threads, &arguments) }
    }

    /// The gradients of `x`, the scale and the shift, where `moments` are the batch's. Takes up to four pieces.
    pub fn backward(&self, x: &Tensor, moments: [&Tensor; 2], pieces: &[Piece]) -> [Tensor; 3] {
        let x = &channels_last(x);
        let shape = self.shape(x, moments);
        let Shape { module, rows, channels, span, lanes, blocks, threads } = shape;
        let ([partial, scale_grad, shift_grad], x_grad) = (shape.scratch(x), x.empty_like());
        assert!(pieces.len() <= 4 && stride_beside(&x_grad, x) == channels);
        let maps: Vec<_> = pieces.iter().map(|piece| readable(&piece.map, x)).collect();

        let mut sums = Vec::from(arguments![x, moments[0], moments[1], self.scale, self.shift]);
        for (piece, (map, stride)) in pieces.iter().zip(&maps) {
            let (from, to) = (piece.from, piece.from + map.size()[1]);
            assert!(from >= 0 && from % 8 == 0 && to <= channels);
            sums.extend(arguments![map, *stride, from, to]);
        }
        sums.extend((pieces.len()..4).flat_map(|_| arguments![None, 0, 0, 0]));
        sums.extend(arguments![&x_grad, &partial, self.activation as i64, rows, channels, span, lanes, self.epsilon]);
        #[rustfmt::skip]
        let apply = arguments![
            x, &partial, moments[0], moments[1], self.scale, &shift_grad, &scale_grad, &x_grad,
            rows, channels, span, lanes, self.epsilon,
        ];
        // SAFETY: as in `train` and `normalise`. An absent piece covers no channel.
        unsafe {
            launch(module, c"norm_grad_sums", blocks, threads, &sums);
            launch(module, c"norm_grad_apply", blocks, threads, &apply);
        }
        [x_grad, scale_grad, shift_grad]
    }

    /// Checks the dense map `x`, and every vector that has a value for each of its channels.
    fn shape(&self, x: &Tensor, moments: [&Tensor; 2]) -> Shape {
        let channels = x.size()[1];
        let rows = x.numel() as i64 / channels;
        assert!(rows > 0 && cell_stride(x) == Some(channels), "cannot normalise {:?}", x.size());
        for vector in [self.scale, self.shift, moments[0], moments[1]] {
            assert_dense(vector, &[channels]);
            assert!(is_aligned(vector));
        }
        let lanes = MOST_LANES.min(channels / 8);
        let depth = self.grid.threads(MOST_THREADS / lanes);
        // Each block of the second launch reads the sums of all spans, so that work grows with the square of their
        // number. With this many, it is a quarter of the bytes that the launch moves in bf16.
        let spans = (rows / 8).isqrt().clamp(1, 1024);
        let span = depth * blocks(rows, spans * depth);
        let module = if x.kind() == Kind::BFloat16 { Module::NormBf16 } else { Module::NormF32 };
        let blocks = blocks(rows, span) * blocks(channels / 8, lanes);
        Shape { module, rows, channels, span, lanes, blocks, threads: lanes * depth }
    }
}

impl Shape {
    /// Room for the blocks' sums, and two vectors for their totals.
    fn scratch(&self, x: &Tensor) -> [Tensor; 3] {
        let lengths = [blocks(self.rows, self.span) * 2 * self.channels, self.channels, self.channels];
        lengths.map(|length| Tensor::empty([length], (Kind::Float, x.device())))
    }
}
