//! The CPU's own kernels against libtorch's operators in fp64, with each set of vectors that this processor has.

use plumbline_accel::gradients;
use plumbline_accel::kernels::cpu::{Conv, FoldedConv, Norm, Vectors, sum_maps};
use plumbline_accel::kernels::{Activation, Destination, HostOrthogonaliser, Matrix, Piece};
use tch::{Device, Kind, Tensor};

/// Values within ± 1 that depend on `seed` alone. libtorch's generator is shared with the other tests.
fn noise(seed: i64, shape: &[i64]) -> Tensor {
    let indices = Tensor::arange(shape.iter().product::<i64>(), (Kind::Double, Device::Cpu));
    (((indices + seed as f64 * 0.37).sin() * 43_758.545).remainder(2.0) - 1.0).to_kind(Kind::Float).view(shape)
}

/// Channels-last, inside a map that is `extra` channels wider.
fn map(seed: i64, [batch, channels, height, width]: [i64; 4], extra: i64) -> Tensor {
    noise(seed, &[batch, height, width, channels + extra]).permute([0, 3, 1, 2]).narrow(1, extra, channels)
}

fn exact(tensor: &Tensor) -> Tensor {
    tensor.to_kind(Kind::Double)
}

#[track_caller]
fn assert_close(found: &[Tensor], expected: &[Tensor], tolerance: f64, case: &str) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(found.size(), expected.size(), "result {index} of {case}");
        let error = ((exact(found) - expected).norm() / expected.norm()).double_value(&[]);
        assert!(error < tolerance, "result {index} of {case} is off by {error}");
    }
}

#[derive(Clone, Copy, Debug)]
struct Case {
    input: [i64; 4],
    /// `None` if depthwise.
    outputs: Option<i64>,
    side: i64,
    stride: i64,
    extra: i64,
}

impl Case {
    /// The input, the weights and the bias.
    fn leaves(self) -> [Tensor; 3] {
        let (outputs, inputs) = self.outputs.map_or((self.input[1], 1), |outputs| (outputs, self.input[1]));
        [map(0, self.input, self.extra), map(1, [outputs, inputs, self.side, self.side], 0), noise(2, &[outputs])]
    }

    /// Winograd's algorithms run only without a bias, so a 3 × 3 kernel has none, unless it is depthwise.
    fn bias(self, bias: &Tensor) -> Option<&Tensor> {
        (self.side != 3 || self.outputs.is_none()).then_some(bias)
    }

    fn output_grad(self, output: &Tensor) -> Tensor {
        map(3, output.size().try_into().unwrap(), self.extra)
    }

    /// The output, its mean and variance, the weights' gradient plus one, and the input's where there is one.
    fn by_kernels(self, vectors: Vectors) -> Vec<Tensor> {
        let [x, weights, bias] = &self.leaves();
        let conv =
            Conv { weights, bias: self.bias(bias), stride: self.stride, depthwise: self.outputs.is_none(), vectors };
        let (y, [mean, variance]) = conv.forward_with_moments(x, [&bias.copy(), &bias.copy()], 0.1);
        assert_eq!(conv.forward(x), y);
        let (y_grad, sum) = (self.output_grad(&y), weights.flatten(0, -1).ones_like());
        conv.add_weight_grad(x, &y_grad, &sum);
        let x_grad = (self.input[1] % 8 == 0).then(|| conv.input_grad(x, &y_grad));
        [y, mean, variance, sum].into_iter().chain(x_grad).collect()
    }

    fn by_libtorch(self) -> Vec<Tensor> {
        let leaves = self.leaves().map(|leaf| exact(&leaf).contiguous().set_requires_grad(true));
        let groups = if self.outputs.is_none() { self.input[1] } else { 1 };
        let y =
            leaves[0].conv2d(&leaves[1], self.bias(&leaves[2]), [self.stride; 2], [self.side / 2; 2], [1; 2], groups);
        let mut grads = gradients(&[y.shallow_clone()], &[exact(&self.output_grad(&y))], &leaves).unwrap();
        let sum = grads[1].take().unwrap().permute([0, 2, 3, 1]).flatten(0, -1) + 1.0;
        let (variance, mean) = y.var_mean_dim(&[0i64, 2, 3][..], false, false);
        [y, mean, variance, sum].into_iter().chain(grads[0].take().filter(|_| self.input[1] % 8 == 0)).collect()
    }

    /// Inference writes into a part of a wider map, and the second pass reuses the first one's packed weights.
    fn check_folded(self, convolved: &Tensor, vectors: Vectors) {
        let [x, weights, bias] = &self.leaves();
        let conv = Conv { weights, bias: Some(bias), stride: self.stride, depthwise: self.outputs.is_none(), vectors };
        let missing_bias = if self.bias(bias).is_some() { bias.zeros_like() } else { bias.copy() };
        let (before, residual) = (convolved + missing_bias.view([-1, 1, 1]), self.output_grad(convolved));
        for (activation, after) in [(Activation::Silu, before.silu()), (Activation::Relu, before.relu())] {
            let folded = FoldedConv::new(&conv, activation);
            let [plain, summed] = [None, Some(&residual)].map(|residual| {
                let y = map(4, folded.output_shape(x), 8);
                folded.forward(x, residual, &y);
                y
            });
            assert_close(&[plain, summed], &[after.copy(), after + &residual], 1e-5, &format!("folded {self:?}"));
        }
    }

    fn check(self) {
        let expected = self.by_libtorch();
        for vectors in Vectors::all() {
            assert_close(&self.by_kernels(vectors), &expected, 1e-5, &format!("{self:?} with {vectors:?}"));
            self.check_folded(&expected[0].detach(), vectors);
        }
    }
}

#[test]
fn convolutions_agree_at_every_side_and_stride() {
    for side in [1, 2, 3, 5, 7] {
        for stride in [1, 2, 3] {
            for (input, extra) in [([2, 16, 9, 14], 0), ([3, 8, 1, 2], 8), ([2, 24, 8, 1], 16)] {
                Case { input, outputs: Some(16), side, stride, extra }.check();
                Case { input, outputs: None, side, stride, extra }.check();
            }
        }
    }
}

#[test]
fn convolutions_agree_at_every_count_of_channels() {
    let counts = [8, 16, 24, 32, 40, 48, 56, 64, 80, 112];
    for (inputs, outputs) in counts.into_iter().zip(counts.into_iter().rev()).chain([(3, 16), (1, 24), (21, 8)]) {
        for side in [1, 3] {
            Case { input: [2, inputs, 4, 11], outputs: Some(outputs), side, stride: 1, extra: 0 }.check();
        }
    }
}

/// Each has several blocks and groups of cells. The fourth has more weights than one round takes. The rest are
/// for Winograd's algorithms, with tiles over the edges, several rounds in a row, and several in the weights' gradient.
const LARGE: [Case; 8] = [
    Case { input: [3, 16, 45, 200], outputs: Some(32), side: 3, stride: 2, extra: 0 },
    Case { input: [5, 32, 21, 19], outputs: Some(80), side: 1, stride: 1, extra: 8 },
    Case { input: [5, 32, 21, 19], outputs: None, side: 5, stride: 2, extra: 0 },
    Case { input: [30, 96, 3, 3], outputs: Some(96), side: 3, stride: 1, extra: 0 },
    Case { input: [2, 16, 70, 123], outputs: Some(24), side: 3, stride: 1, extra: 8 },
    Case { input: [9, 32, 8, 8], outputs: Some(32), side: 3, stride: 1, extra: 0 },
    Case { input: [5, 64, 46, 37], outputs: Some(72), side: 3, stride: 2, extra: 8 },
    Case { input: [2, 64, 16, 16], outputs: Some(64), side: 3, stride: 2, extra: 0 },
];

#[test]
fn large_convolutions_agree() {
    LARGE.into_iter().for_each(Case::check);
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let results = |threads| {
        tch::set_num_threads(threads);
        let convolved = LARGE.map(|case| case.by_kernels(Vectors::widest()));
        (convolved, norm_by_kernels(Activation::Silu, Vectors::widest()))
    };
    let alone = results(1);
    assert!([2, 7, 2].into_iter().all(|threads| results(threads) == alone));
}

#[test]
fn pixels_count_as_fractions_of_255() {
    let pixels = (map(0, [2, 3, 12, 10], 0).abs() * 255.0).to_kind(Kind::Uint8);
    let (weights, y_grad) = (&map(1, [16, 3, 7, 7], 0), map(2, [2, 16, 6, 5], 0));
    let conv = Conv { weights, bias: None, stride: 2, depthwise: false, vectors: Vectors::widest() };
    // The second is not channels-last, so it is copied first.
    let [found, expected] = [pixels.shallow_clone(), pixels.to_kind(Kind::Float).contiguous() / 255.0].map(|x| {
        let sum = weights.flatten(0, -1).zeros_like();
        conv.add_weight_grad(&x, &y_grad, &sum);
        [conv.forward(&x), sum]
    });
    assert_close(&found, &expected, 1e-6, "pixels");
}

#[test]
fn the_variance_survives_a_large_mean_and_the_running_one_is_unbiased() {
    let (x, weights) = (map(0, [2, 8, 15, 15], 0) + 1000.0, &map(1, [8, 1, 1, 1], 0).ones_like());
    let conv = Conv { weights, bias: None, stride: 1, depthwise: true, vectors: Vectors::widest() };
    let running = [2, 3].map(|seed| noise(seed, &[8]));
    let (variance, mean) = exact(&x).var_mean_dim(&[0i64, 2, 3][..], true, false);
    let expected = [exact(&running[0]).lerp(&mean, 0.25), exact(&running[1]).lerp(&variance, 0.25)];
    let _ = conv.forward_with_moments(&x, running.each_ref(), 0.25);
    assert_close(&running, &expected, 1e-5, "running statistics");
}

#[test]
#[should_panic(expected = "do not fit their maps")]
fn weights_for_other_channels_are_refused() {
    let weights = &map(0, [8, 16, 3, 3], 0);
    let conv = Conv { weights, bias: None, stride: 1, depthwise: false, vectors: Vectors::widest() };
    let _ = conv.forward(&map(1, [1, 8, 4, 4], 0));
}

fn norm_map(seed: i64, channels: i64, extra: i64) -> Tensor {
    map(seed, [3, channels, 17, 23], extra)
}

/// The input, the scale and the shift. Two channels are scaled far into the flat ends of the sigmoid.
fn norm_leaves() -> [Tensor; 3] {
    let scale = noise(1, &[64]) + 2.0;
    let _ = scale.narrow(0, 0, 2).fill_(100.0);
    [norm_map(0, 64, 0) + 3.0, scale, noise(2, &[64])]
}

fn norm_pieces() -> [Piece; 3] {
    [(4, 64, 8, 0), (5, 32, 0, 32), (6, 32, 0, 0)]
        .map(|(seed, channels, extra, from)| Piece { map: norm_map(seed, channels, extra), from })
}

/// The output, its last 16 channels, and the gradients of the leaves. Those of the scale and shift are added to ones.
fn norm_by_kernels(activation: Activation, vectors: Vectors) -> [Tensor; 5] {
    let [x, scale, shift] = &norm_leaves();
    let (variance, mean) = exact(x).var_mean_dim(&[0i64, 2, 3][..], false, false);
    let moments = [mean, variance].map(|moment| moment.to_kind(Kind::Float));
    let norm = Norm { moments: moments.each_ref(), scale, shift, epsilon: 1e-5, activation, vectors };
    let (out, copy) = (norm_map(7, 64, 16), norm_map(8, 16, 0));
    norm.forward(x, Some(&norm_map(3, 64, 8)), &Destination { map: &out, copy: Some(&copy) });
    let [scale_sum, shift_sum] = [scale, shift].map(Tensor::ones_like);
    let x_grad = norm.backward(x, &norm_pieces(), [&scale_sum, &shift_sum]);
    [out, copy, x_grad, scale_sum, shift_sum]
}

#[test]
fn norms_agree_with_each_activation() {
    for activation in [Activation::Identity, Activation::Silu, Activation::Relu] {
        let leaves = norm_leaves().map(|leaf| exact(&leaf).set_requires_grad(true));
        let normalised = leaves[0].batch_norm(Some(&leaves[1]), Some(&leaves[2]), None, None, true, 0.1, 1e-5, false);
        let activated = match activation {
            Activation::Identity => normalised,
            Activation::Silu => normalised.silu(),
            Activation::Relu => normalised.relu(),
        };
        let out = activated + norm_map(3, 64, 8);
        let [whole, upper, lower] = norm_pieces().map(|piece| exact(&piece.map));
        let grads = gradients(&[out.shallow_clone()], &[whole + Tensor::cat(&[lower, upper], 1)], &leaves).unwrap();
        let grads = grads.into_iter().flatten().zip([0.0, 1.0, 1.0]).map(|(grad, start)| grad + start);
        let expected: Vec<_> = [out.detach(), out.narrow(1, 48, 16)].into_iter().chain(grads).collect();
        for vectors in Vectors::all() {
            assert_close(
                &norm_by_kernels(activation, vectors),
                &expected,
                1e-5,
                &format!("{activation:?} {vectors:?}"),
            );
        }
    }
}

#[test]
fn maps_of_other_sizes_are_resampled_into_a_sum() {
    let shapes = [[3, 24, 24, 48], [3, 24, 8, 16], [3, 24, 48, 96]];
    let terms = shapes.map(|shape| map(shape[2], shape, 8));
    let resampled = [
        exact(&terms[0]),
        exact(&terms[1]).upsample_nearest2d([24, 48], None, None),
        exact(&terms[2]).avg_pool2d([2; 2], [2; 2], [0; 2], false, true, 1),
    ];
    for chosen in [&[0][..], &[1], &[2], &[2, 1, 0]] {
        let out = map(9, shapes[0], 16);
        sum_maps(&chosen.iter().map(|&index| &terms[index]).collect::<Vec<_>>(), &out);
        let expected: Tensor = chosen.iter().map(|&index| &resampled[index]).sum();
        assert_close(&[out], &[expected], 1e-6, &format!("terms {chosen:?}"));
    }
}

#[test]
fn orthogonalising_maps_each_singular_value_by_the_polynomial() {
    // Gradients are often close to a low rank, which is where rounding in the Gram matrix would show.
    let low_rank = noise(0, &[64, 2]).matmul(&noise(1, &[2, 150])) + noise(2, &[64, 150]) * 0.003;
    let matrices = [noise(3, &[16, 27]), noise(4, &[88, 9]), noise(5, &[40, 40]), low_rank];
    let sides = |matrix: &Tensor| [0, 1].map(|axis| matrix.size()[axis] as usize);
    let kernel = HostOrthogonaliser::new(matrices.iter().map(|matrix| Matrix { sides: sides(matrix), scale: 0.5 }));
    let flat = kernel.apply(&Tensor::cat(&matrices.each_ref().map(|matrix| matrix.view([-1])), 0));
    let expected = matrices.each_ref().map(|matrix| {
        let (left, mut values, right) = (exact(matrix) / matrix.norm()).svd(true, true);
        for _ in 0..5 {
            values = &values * 3.4445 - values.pow_tensor_scalar(3) * 4.775 + values.pow_tensor_scalar(5) * 2.0315;
        }
        (left * values * 0.5).matmul(&right.tr()).view([-1])
    });
    assert_close(&flat.split_with_sizes(matrices.map(|matrix| matrix.numel() as i64), 0), &expected, 1e-3, "matrices");
}
