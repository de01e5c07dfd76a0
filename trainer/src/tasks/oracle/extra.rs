//! The mask and keypoint terms of one branch, positive by positive, from the labels themselves and by autograd.

use super::Positive;
use crate::data::Label;
use std::f64::consts::PI;
use tch::{Kind, Tensor};

fn cross_entropy(logits: &Tensor, wanted: &Tensor) -> Tensor {
    -(wanted * logits.log_sigmoid() + (1f64 - wanted) * (-logits).log_sigmoid())
}

fn mean(values: &[Tensor]) -> Tensor {
    if values.is_empty() { Tensor::from(0.0) } else { Tensor::stack(values, 0).mean(None) }
}

/// Boxes reach the device in fp32.
fn edges(label: &Label) -> [f64; 4] {
    [label.upright.x1, label.upright.y1, label.upright.x2, label.upright.y2].map(|edge| f64::from(edge as f32))
}

fn grid(side: usize, holds: impl Fn(usize, usize) -> bool) -> Tensor {
    let cells: Vec<_> = (0..side * side).map(|cell| holds(cell / side, cell % side)).collect();
    Tensor::from_slice(&cells).to_kind(Kind::Double)
}

/// The semantic term is the same in both branches, whose shares add up to one.
pub(super) fn mask_terms(
    stem: &Tensor,
    shared: &[Tensor],
    images: &[Vec<Label>],
    positives: &[Positive],
) -> Vec<Tensor> {
    let side = shared[0].size()[1].isqrt() as usize;
    let mask = |label: &Label| grid(side, |row, column| label.mask.as_ref().unwrap().get(row, column));
    let of_positive = |&Positive { image, anchor, object, .. }: &Positive| {
        let label = &images[image][object];
        let logits = shared[0].get(image as i64).matmul(&stem.get(image as i64).get(anchor as i64).tanh());
        let [x1, y1, x2, y2] = edges(label).map(|edge| edge / 4.0);
        let crop = grid(side, |row, column| {
            (x1..x2).contains(&(column as f64 + 0.5)) && (y1..y2).contains(&(row as f64 + 0.5))
        });
        (cross_entropy(&logits, &mask(label)) * crop).sum(None) / ((x2 - x1) * (y2 - y1)).max(1.0)
    };

    let (mut entropies, mut dice) = (Vec::new(), Vec::new());
    for (labels, logits) in images.iter().zip(shared[1].unbind(0)) {
        for (class, logits) in logits.unbind(1).iter().enumerate() {
            let masks = labels.iter().filter(|label| label.class == class).map(mask);
            let union = masks.fold(grid(side, |_, _| false), |union, mask| union.maximum(&mask));
            let wanted = union.view([1, side as i64, -1]).max_pool2d_default(2).view([-1]);
            entropies.push(cross_entropy(logits, &wanted).mean(None));
            dice.push(
                1f64 - ((logits.sigmoid() * &wanted).sum(None) * 2.0 + 1.0)
                    / (logits.sigmoid().sum(None) + wanted.sum(None) + 1.0),
            );
        }
    }
    vec![mean(&positives.iter().map(of_positive).collect::<Vec<_>>()) * 2.5, (mean(&entropies) + mean(&dice)) * 0.5]
}

/// At the gains 1, 24 and 4, with a sigma of 0.072.
pub(super) fn keypoint_terms(
    stem: &Tensor,
    flow: &Tensor,
    images: &[Vec<Label>],
    anchors: &Tensor,
    positives: &[Positive],
) -> Vec<Tensor> {
    let (mut residuals, mut laplace, mut unlike, mut visibility) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let stems = stem.unbind(0);
    for &Positive { image, anchor, object, .. } in positives {
        let (label, at) = (&images[image][object], anchors.get(anchor as i64));
        let [x1, y1, x2, y2] = edges(label);
        let mut similarities = Vec::new();
        for (point, raw) in label.points.iter().zip(stems[image].get(anchor as i64).split(5, 0)) {
            visibility.push(cross_entropy(&raw.get(4), &Tensor::from(f64::from(point.visibility > 0.0))));
            if point.visibility > 0.0 {
                let miss = Tensor::from_slice(&point.at) - (at.narrow(0, 0, 2) + at.get(2) * raw.narrow(0, 0, 2));
                let scale = raw.narrow(0, 2, 2).sigmoid();
                let residual = &miss / Tensor::from_slice(&[(x2 - x1).max(1.0), (y2 - y1).max(1.0)]) / &scale;
                laplace.push((residual.abs() + (scale * 2.0).log()).sum(None));
                residuals.push(residual);
                similarities
                    .push((-miss.square().sum(None) / (2.0 * ((x2 - x1) * (y2 - y1)).max(1.0) * 0.144 * 0.144)).exp());
            }
        }
        unlike.extend((!similarities.is_empty()).then(|| 1f64 - mean(&similarities)));
    }
    let density = if residuals.is_empty() {
        Tensor::from(0.0)
    } else {
        log_density(flow, &Tensor::stack(&residuals, 1)).mean(None)
    };
    vec![mean(&laplace) - density, mean(&unlike) * 24.0, mean(&visibility) * 4.0]
}

/// At (2, points).
fn log_density(flow: &Tensor, points: &Tensor) -> Tensor {
    let (mut z, mut total) = (points.unbind(0), points.get(0).zeros_like());
    for j in (0..6).rev() {
        let (own, mut x, mut start) = (flow.narrow(0, 4419 * j as i64, 4419), z[(j + 1) % 2].unsqueeze(0), 0);
        for (inputs, outputs) in [(1, 64), (64, 64), (64, 2)] {
            let [matrix, bias] = [(0, inputs), (inputs, 1)]
                .map(|(skip, width)| own.narrow(0, start + skip * outputs, width * outputs).view([outputs, width]));
            x = matrix.mm(&x) + bias;
            (x, start) = (x.maximum(&(&x * 0.01)), start + (inputs + 1) * outputs);
        }
        let log_scale = own.get(start) * x.get(0).tanh();
        z[j % 2] = (&z[j % 2] - x.get(1)) / log_scale.exp();
        total += log_scale;
    }
    -(z[0].square() + z[1].square()) / 2.0 - (2.0 * PI).ln() - total
}

#[test]
fn the_flow_is_a_density() {
    let steps = Tensor::linspace(-12.0, 12.0, 241, tch::kind::DOUBLE_CPU);
    let weights = crate::testing::uniform(0, &[26514], -0.3..0.3);
    let found = crate::tasks::pose::log_density(&weights, &Tensor::cartesian_prod(&[&steps, &steps]));
    assert!((found.exp().sum(None).double_value(&[]) * 0.01 - 1.0).abs() < 1e-3);
}
