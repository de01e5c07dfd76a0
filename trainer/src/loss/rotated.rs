//! Distances between oriented boxes.

use super::upright::UprightBoxes;
use tch::Tensor;

/// Pixels. Predicted sides may be zero or negative.
const SHORTEST_SIDE: f64 = 1e-4;

/// Oriented boxes in tensors of one shape. `w` lies along `angle`, which is in radians.
pub struct RotatedBoxes {
    pub cx: Tensor,
    pub cy: Tensor,
    pub w: Tensor,
    pub h: Tensor,
    pub angle: Tensor,
}

impl RotatedBoxes {
    /// Upright boxes, each turned about its own centre. The sides keep their sign.
    fn turned(boxes: &UprightBoxes, angle: Tensor) -> Self {
        let UprightBoxes { x1, y1, x2, y2 } = boxes;
        Self { cx: (x1 + x2) / 2.0, cy: (y1 + y2) / 2.0, w: x2 - x1, h: y2 - y1, angle }
    }

    /// From decoded boxes, the angle output (…, 1 or 3) and the anchors' strides: see [`Stem::Angle`](crate::Stem::Angle).
    pub fn decode(boxes: &UprightBoxes, angles: &Tensor, stride: &Tensor) -> Self {
        let turned = Self::turned(boxes, angles.select(-1, 0));
        if angles.size().last() == Some(&1) {
            return turned;
        }
        let (mean, excess, shear) =
            ((&turned.w + &turned.h) / 2.0, (&turned.w - &turned.h) / 2.0, &turned.angle * stride);
        // The square root's gradient is infinite at zero.
        let reach = (excess.square() + shear.square() + 1e-12).sqrt();
        Self { w: &mean + &reach, h: mean - reach, angle: shear.atan2(&excess) / 2.0, ..turned }
    }

    /// The inverse, for the continuous form: the boxes to be decoded, and the shear in pixels.
    pub fn encode(&self) -> (UprightBoxes, Tensor) {
        let (mean, reach, doubled) = ((&self.w + &self.h) / 2.0, (&self.w - &self.h) / 2.0, &self.angle * 2.0);
        let excess = &reach * doubled.cos();
        let (across, down) = ((&mean + &excess) / 2.0, (mean - excess) / 2.0);
        let boxes =
            UprightBoxes { x1: &self.cx - &across, y1: &self.cy - &down, x2: &self.cx + across, y2: &self.cy + down };
        (boxes, reach * doubled.sin())
    }

    /// The Hellinger distance between the boxes as Gaussians: 1 − ProbIoU (Llerena et al., arXiv 2106.06072).
    pub fn hellinger(&self, other: &Self) -> Tensor {
        let squared = -(-self.bhattacharyya(other)).expm1();
        // The square root's gradient is infinite at zero.
        squared.clamp_min(1e-20).sqrt().masked_fill(&squared.le(0.0), 0.0)
    }

    /// 1 − the Hellinger distance, in a form that keeps small values. It has no usable gradient.
    pub fn prob_iou(&self, other: &Self) -> Tensor {
        let exponent = -self.bhattacharyya(other);
        exponent.exp() / ((-exponent.expm1()).sqrt() + 1.0)
    }

    /// The same boxes with a new axis, for pairing by broadcast.
    pub fn unsqueeze(&self, axis: i64) -> Self {
        let [cx, cy, w, h, angle] =
            [&self.cx, &self.cy, &self.w, &self.h, &self.angle].map(|part| part.unsqueeze(axis));
        Self { cx, cy, w, h, angle }
    }

    /// sin² of twice the angle's error. Near-square boxes weigh most, because their angle hardly affects the overlap term.
    pub fn angle_loss(&self, target: &Self) -> Tensor {
        target.squareness() * ((&self.angle - &target.angle) * 2.0).sin().square()
    }

    /// The same for the continuous form, whose output (…, 3) ends with the cosine and sine of four times the angle.
    pub fn phase_loss(&self, angles: &Tensor) -> Tensor {
        let quadrupled = &self.angle * 4.0;
        let miss =
            (angles.select(-1, 1) - quadrupled.cos()).square() + (angles.select(-1, 2) - quadrupled.sin()).square();
        self.squareness() * miss * 2.0
    }

    fn squareness(&self) -> Tensor {
        const ASPECT_SPREAD: f64 = 3.0;
        let (w, h) = self.sides();
        ((w / h).log().square() / -(ASPECT_SPREAD * ASPECT_SPREAD)).exp()
    }

    /// Written as sums of positive terms: the form with determinants cancels in fp32 on long thin boxes.
    fn bhattacharyya(&self, other: &Self) -> Tensor {
        let ((w1, h1), (w2, h2)) = (self.sides(), other.sides());
        let turn = &self.angle - &other.angle;
        let (aligned, crossed) = (turn.cos().square(), turn.sin().square());
        let (area1, area2) = (&w1 * &h1, &w2 * &h2);
        let (w1h2, w2h1, w1w2, h1h2) = (&w1 * &h2, &w2 * &h1, &w1 * &w2, &h1 * &h2);

        // A side s has the variance s²/12; the twelves are collected in the last line.
        let determinant = area1.square()
            + area2.square()
            + (w1h2.square() + w2h1.square()) * &aligned
            + (w1w2.square() + h1h2.square()) * &crossed;
        let mismatch =
            ((&area1 - &area2).square() + (w1h2 - w2h1).square() * aligned + (w1w2 - h1h2).square() * crossed)
                / (area1 * area2 * 4.0);
        let (dx, dy) = (&self.cx - &other.cx, &self.cy - &other.cy);
        let offset = |angle: &Tensor, w: Tensor, h: Tensor| {
            let (cos, sin) = (angle.cos(), angle.sin());
            (h * (&dx * &cos + &dy * &sin)).square() + (w * (&dy * cos - &dx * sin)).square()
        };
        (offset(&self.angle, w1, h1) + offset(&other.angle, w2, h2)) * 3.0 / determinant + mismatch.log1p() * 0.5
    }

    fn sides(&self) -> (Tensor, Tensor) {
        (self.w.clamp_min(SHORTEST_SIDE), self.h.clamp_min(SHORTEST_SIDE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::f64::consts::{FRAC_PI_2, FRAC_PI_6};
    use tch::Kind;

    fn single(values: [f64; 5], kind: Kind) -> RotatedBoxes {
        let [cx, cy, w, h, angle] = values.map(|value| Tensor::from(value).to_kind(kind).set_requires_grad(true));
        RotatedBoxes { cx, cy, w, h, angle }
    }

    #[test]
    fn worked_values() {
        let predicted = single([10., 10., 40., 10., 0.], Kind::Double);
        let target = single([12., 11., 36., 12., FRAC_PI_6], Kind::Double);
        let found = [predicted.bhattacharyya(&target), predicted.hellinger(&target), predicted.angle_loss(&target)];
        for (found, expected) in found.iter().zip([0.256794, 0.475891, 0.655873]) {
            assert!((found.double_value(&[]) - expected).abs() < 1e-5);
        }
    }

    #[test]
    fn a_perfect_prediction_has_no_loss_and_no_gradient() {
        let [predicted, target] = [(); 2].map(|()| single([10., 10., 40., 10., 0.3], Kind::Float));
        let loss = predicted.hellinger(&target);
        assert_eq!(loss.double_value(&[]), 0.0);
        let grads = Tensor::run_backward(&[loss], &[&predicted.cx, &predicted.w, &predicted.angle], false, false);
        assert!(grads.iter().all(|grad| grad.double_value(&[]) == 0.0));
    }

    #[test]
    fn fp32_holds_at_an_aspect_ratio_of_1000() {
        let [single_precision, double] = [Kind::Float, Kind::Double].map(|kind| {
            let target = single([500., 500., 1000., 1., 0.75], kind);
            single([500.25, 500., 990., 1.125, 0.750_976_562_5], kind).hellinger(&target).double_value(&[])
        });
        assert!(
            (single_precision - double).abs() < 1e-4 && (0.1..0.9).contains(&double),
            "{single_precision} {double}"
        );
    }

    /// The angle term is also zero at an error of 90 degrees, so a high gain makes that a local minimum for long boxes.
    #[test]
    fn at_the_default_gains_a_long_box_turns_back_from_any_error() {
        let gains = crate::config::Config::default().loss;
        let target = single([0., 0., 40., 10., 0.], Kind::Double);
        let loss = |error: f64, angle_gain: f64| {
            let predicted = single([0., 0., 40., 10., error], Kind::Double);
            (predicted.hellinger(&target) * gains.box_gain + predicted.angle_loss(&target) * angle_gain)
                .double_value(&[])
        };
        let barrier = |gain| {
            (0..90).map(|degrees| loss(f64::from(degrees).to_radians(), gain)).fold(0.0, f64::max)
                - loss(FRAC_PI_2, gain)
        };
        assert!(barrier(gains.angle_gain) < 0.02, "{}", barrier(gains.angle_gain));
        assert!(barrier(1.0) > 0.3, "{}", barrier(1.0));
    }
}
