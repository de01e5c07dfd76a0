//! A learnt density on the plane: RealNVP (Dinh et al., arXiv 1605.08803).

use super::head::{FLOW_COUPLINGS, FLOW_WIDTHS};
use std::f64::consts::TAU;
use tch::Tensor;

/// The log density at each of `points` (…, 2). `weights` is the network's output [`Flow`](crate::Stem::Flow).
pub fn log_density(weights: &Tensor, points: &Tensor) -> Tensor {
    let mut lengths: Vec<_> = FLOW_WIDTHS.windows(2).flat_map(|widths| [widths[0] * widths[1], widths[1]]).collect();
    lengths.push(1);
    let parts = weights.split_with_sizes(lengths.repeat(FLOW_COUPLINGS), 0);

    let mut coordinates = points.reshape([-1, 2]).split(1, 1);
    let mut log_scales = Vec::new();
    for (coupling, parts) in parts.chunks(lengths.len()).enumerate().rev() {
        let (moved, (gain, layers)) = (coupling % 2, parts.split_last().expect("a coupling ends with its gain"));
        let outputs = layers.chunks(2).fold(coordinates[1 - moved].shallow_clone(), |x, layer| {
            x.linear(&layer[0].view([layer[1].size()[0], -1]), Some(&layer[1])).leaky_relu()
        });
        let outputs = outputs.split(1, 1);
        // Unbounded, the scale overflows: residuals reach a million.
        let log_scale = gain * outputs[0].tanh();
        coordinates[moved] = (&coordinates[moved] - &outputs[1]) * (-&log_scale).exp();
        log_scales.push(log_scale);
    }
    let gaussian = (coordinates[0].square() + coordinates[1].square()) * -0.5 - TAU.ln();
    (gaussian - Tensor::cat(&log_scales, 1).sum_dim_intlist(1, true, None)).view(&points.size()[..points.dim() - 1])
}
