//! Overlap of upright boxes.

use std::f64::consts::PI;
use tch::Tensor;

/// Boxes edge by edge, in tensors of one shape. A predicted box may be inverted.
pub struct UprightBoxes {
    pub x1: Tensor,
    pub y1: Tensor,
    pub x2: Tensor,
    pub y2: Tensor,
}

impl UprightBoxes {
    /// From (batch, anchors, 4) distances in strides, and (anchors, 3) anchors.
    pub fn decode(distances: &Tensor, anchors: &Tensor) -> Self {
        let reach = (distances * anchors.narrow(1, 2, 1)).unbind(2);
        let (x, y) = (anchors.select(1, 0), anchors.select(1, 1));
        Self { x1: &x - &reach[0], y1: &y - &reach[1], x2: x + &reach[2], y2: y + &reach[3] }
    }

    pub fn edges(&self) -> [&Tensor; 4] {
        [&self.x1, &self.y1, &self.x2, &self.y2]
    }

    /// The same boxes with a new axis, for pairing by broadcast.
    pub fn unsqueeze(&self, axis: i64) -> Self {
        let [x1, y1, x2, y2] = self.edges().map(|edge| edge.unsqueeze(axis));
        Self { x1, y1, x2, y2 }
    }

    /// `epsilon` is added to the union.
    pub fn iou(&self, other: &Self, epsilon: f64) -> Tensor {
        let width = (self.x2.minimum(&other.x2) - self.x1.maximum(&other.x1)).clamp_min(0.0);
        let height = (self.y2.minimum(&other.y2) - self.y1.maximum(&other.y1)).clamp_min(0.0);
        let shared = width * height;
        let [own, others] = [self.sides(), other.sides()].map(|(width, height)| width * height);
        &shared / (own + (others + epsilon) - &shared)
    }

    /// 1 − CIoU (Zheng et al., arXiv 1911.08287).
    pub fn ciou_loss(&self, target: &Self) -> Tensor {
        const EPSILON: f64 = 1e-7;
        let iou_loss = 1f64 - self.iou(target, EPSILON);
        let centre_distance_squared = ((&self.x1 + &self.x2 - (&target.x1 + &target.x2)).square()
            + (&self.y1 + &self.y2 - (&target.y1 + &target.y2)).square())
            / 4.0;
        let diagonal_squared = (self.x2.maximum(&target.x2) - self.x1.minimum(&target.x1)).square()
            + (self.y2.maximum(&target.y2) - self.y1.minimum(&target.y1)).square();
        // atan(w / (h + ε)) would have a gradient of 1/ε at h = 0.
        let [own, wanted] = [self.sides(), target.sides()].map(|(width, height)| width.atan2(&height));
        let aspect = (wanted - own).square() * (4.0 / (PI * PI));
        let trade_off = aspect.detach() / (iou_loss.detach() + aspect.detach() + EPSILON);
        iou_loss + centre_distance_squared / (diagonal_squared + EPSILON) + trade_off * aspect
    }

    fn sides(&self) -> (Tensor, Tensor) {
        ((&self.x2 - &self.x1).clamp_min(0.0), (&self.y2 - &self.y1).clamp_min(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn single(edges: [f64; 4]) -> UprightBoxes {
        let [x1, y1, x2, y2] = edges.map(|edge| Tensor::from(edge).set_requires_grad(true));
        UprightBoxes { x1, y1, x2, y2 }
    }

    #[test]
    fn worked_values() {
        let (predicted, target) = (single([0., 0., 4., 2.]), single([1., 0., 4., 4.]));
        assert!((predicted.iou(&target, 1e-9).double_value(&[]) - 0.428571).abs() < 1e-5);
        assert!((predicted.ciou_loss(&target).double_value(&[]) - 0.622017).abs() < 1e-5);
    }

    #[test]
    fn a_point_has_a_small_finite_gradient() {
        let [y, x] = [0.0, 0.0].map(|value: f64| Tensor::from(value).set_requires_grad(true));
        let grads = Tensor::run_backward(&[y.atan2(&x)], &[&y, &x], false, false);
        assert_eq!([grads[0].double_value(&[]), grads[1].double_value(&[])], [0.0, 0.0]);

        for edges in [[2., 2., 2., 2.], [1., 2., 3., 2.], [3., 3., 1., 1.]] {
            let predicted = single(edges);
            let loss = predicted.ciou_loss(&single([1., 0., 4., 4.]));
            for grad in Tensor::run_backward(&[loss], &predicted.edges(), false, false) {
                assert!(grad.double_value(&[]).abs() < 1.0, "{edges:?}");
            }
        }
    }
}
