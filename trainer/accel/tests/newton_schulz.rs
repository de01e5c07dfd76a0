//! The GPU's Newton-Schulz kernels, in their CPU build, against the definition.

use plumbline_accel::kernels::{Matrix, TiledOrthogonaliser, difference};
use tch::{Device, Kind, Tensor, kind::FLOAT_CPU};

/// One matrix, in f64.
fn by_definition(matrix: &Tensor) -> Tensor {
    let mut x = matrix.to_kind(Kind::Double);
    x = &x / (x.norm() + 1e-7);
    for _ in 0..5 {
        let gram = x.mm(&x.tr());
        x = &x * 3.4445 + (&gram * -4.7750 + gram.mm(&gram) * 2.0315).mm(&x);
    }
    x
}

#[test]
fn matrices_of_any_shape_match_the_definition() {
    tch::manual_seed(0);
    let shapes = [[8, 1], [16, 27], [64, 64], [130, 9], [65, 200], [200, 136], [1, 70]];
    let matrices = shapes.map(|shape| Tensor::randn(shape, FLOAT_CPU));
    let described = shapes
        .iter()
        .zip(1u8..)
        .map(|(shape, scale)| Matrix { sides: shape.map(|side| side as usize), scale: scale.into() });
    let flat = Tensor::cat(&matrices.each_ref().map(|matrix| matrix.view([-1])), 0);
    let results = TiledOrthogonaliser::new(described, Device::Cpu).apply(&flat);

    let found = results.split_with_sizes(shapes.map(|[rows, columns]| rows * columns), 0);
    let expected: Vec<_> =
        matrices.iter().zip(1..).map(|(matrix, scale)| by_definition(matrix).view([-1]) * scale).collect();
    assert!(difference(&found, &expected) < 1e-4, "{}", difference(&found, &expected));
}

#[test]
fn a_zero_matrix_stays_zero() {
    let zeros = Tensor::zeros([8 * 72], FLOAT_CPU);
    assert_eq!(TiledOrthogonaliser::new([Matrix { sides: [8, 72], scale: 1.0 }], Device::Cpu).apply(&zeros), zeros);
}
