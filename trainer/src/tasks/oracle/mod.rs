//! The objective in its plain form, written apart from the dense one: assignment by loops over objects,
//! and losses on the gathered positives by the textbook formulas, in f64.

mod extra;
mod tests;

use crate::config::TaskName;
use crate::model::Branch;
use plumbline_vision::geometry::Rect;
use std::collections::BTreeMap;
use std::f64::consts::{FRAC_PI_2, PI};
use tch::{Kind, Tensor};

#[derive(Clone, Copy, Debug)]
struct Positive {
    image: usize,
    anchor: usize,
    object: usize,
    quality: f64,
}

fn nested(tensor: &Tensor) -> Vec<Vec<f64>> {
    Vec::try_from(tensor.detach().to_kind(Kind::Double)).unwrap()
}

/// `rows` is the padded (batch, objects, columns) target tensor. Without `own_rules` the rules are the published ones.
fn assign(branch: Branch, stems: &[Tensor], rows: &Tensor, anchors: &Tensor, own_rules: bool) -> Vec<Positive> {
    let thin = if own_rules { 16.0 } else { 8.0 };
    let power = match branch {
        _ if !own_rules => 6,
        Branch::OneToMany => 3,
        Branch::OneToOne => 2,
    };
    let (centres, strides, anchors) = (anchors.narrow(1, 0, 2), anchors.narrow(1, 2, 1), nested(anchors));
    let mut positives = Vec::new();
    for image in 0..rows.size()[0] {
        let (logits, distances) = (nested(&stems[0].get(image)), nested(&stems[1].get(image)));
        // anchor → (object, alignment, overlap)
        let mut taken: BTreeMap<usize, (usize, f64, f64)> = BTreeMap::new();
        let objects = nested(&rows.get(image));
        for (object, row) in objects.iter().enumerate().filter(|(_, row)| row[0] == 1.0) {
            let &[_, class, x1, y1, x2, y2, cx, cy, w, h, angle] = &row[..] else { panic!("11 columns") };
            let [w, h] = [w, h].map(|side| if side < thin { 16.0 } else { side });
            let prob_ious = own_rules.then(|| {
                let reach = stems[1].get(image).detach() * &strides;
                let (back, on) = (reach.narrow(1, 0, 2), reach.narrow(1, 2, 2));
                let shapes = sides_and_angle(&(&on + &back), &stems[2].get(image).detach(), &strides);
                let boxes = Tensor::cat(&[&centres + (on - back) / 2.0, shapes], 1);
                Vec::<f64>::try_from(1f64 - hellinger(&boxes, &Tensor::from_slice(&row[6..]).unsqueeze(0))).unwrap()
            });
            let mut candidates = Vec::new();
            for (index, anchor) in anchors.iter().enumerate() {
                let (x, y, stride, d) = (anchor[0], anchor[1], anchor[2], &distances[index]);
                let along = (x - cx) * angle.cos() + (y - cy) * angle.sin();
                let across = -(x - cx) * angle.sin() + (y - cy) * angle.cos();
                if along.abs() <= w / 2.0 && across.abs() <= h / 2.0 {
                    let predicted = Rect {
                        x1: x - d[0] * stride,
                        y1: y - d[1] * stride,
                        x2: x + d[2] * stride,
                        y2: y + d[3] * stride,
                    };
                    let overlap = prob_ious.as_ref().map_or(predicted.iou(&Rect { x1, y1, x2, y2 }), |all| all[index]);
                    candidates.push((
                        index,
                        overlap.powi(power) / (1.0 + (-logits[index][class as usize]).exp()),
                        overlap,
                    ));
                }
            }
            candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
            candidates.truncate(if branch == Branch::OneToMany { 10 } else { 7 });
            for (anchor, alignment, overlap) in candidates {
                if taken.get(&anchor).is_none_or(|holder| alignment > holder.1) {
                    taken.insert(anchor, (object, alignment, overlap));
                }
            }
        }
        for object in 0..objects.len() {
            let mut own: Vec<_> = taken.iter().filter(|(_, holder)| holder.0 == object).collect();
            own.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
            own.truncate(if branch == Branch::OneToMany { 10 } else { 1 });
            let top_overlap = own.iter().map(|(_, holder)| holder.2).fold(0.0, f64::max);
            for (anchor, holder) in &own {
                let quality = top_overlap * holder.1 / own[0].1.1.max(1.18e-38);
                positives.push(Positive { image: image as usize, anchor: **anchor, object, quality });
            }
        }
    }
    positives
}

/// One branch's terms at the published gains.
fn terms(
    task: TaskName,
    stems: &[Tensor],
    rows: &Tensor,
    anchors: &Tensor,
    positives: &[Positive],
    nearest: bool,
) -> Tensor {
    let column =
        |of: fn(&Positive) -> usize| Tensor::from_slice(&positives.iter().map(|p| of(p) as i64).collect::<Vec<_>>());
    let (image, anchor) = (column(|p| p.image), column(|p| p.anchor));
    let quality = Tensor::from_slice(&positives.iter().map(|p| p.quality).collect::<Vec<_>>());
    let gathered = |stem: &Tensor| stem.index(&[Some(&image), Some(&anchor)]);
    let target = rows.index(&[Some(&image), Some(&column(|p| p.object))]);
    let at = anchors.index_select(0, &anchor);
    let (centre, stride) = (at.narrow(1, 0, 2), at.narrow(1, 2, 1));
    let reach = gathered(&stems[1]) * &stride;
    let (low, high) = (&centre - reach.narrow(1, 0, 2), &centre + reach.narrow(1, 2, 2));

    let class = target.select(1, 1).to_kind(Kind::Int64);
    let wanted = stems[0].zeros_like().index_put(&[Some(&image), Some(&anchor), Some(&class)], &quality, false);
    let class_loss = (stems[0].clamp_min(0.0) - &stems[0] * wanted + (-stems[0].abs()).exp().log1p()).sum(None);

    let l1 = |predicted: Tensor, first| {
        ((predicted - target.narrow(1, first, 4)).abs() / &stride).sum_dim_intlist(1, false, None)
    };
    let shape_losses = match task {
        TaskName::Detect | TaskName::Segment | TaskName::Pose => {
            vec![7.5 * ciou_loss(&low, &high, &target), 6.0 * l1(Tensor::cat(&[&low, &high], 1), 2)]
        }
        TaskName::Obb if stems[2].size()[2] == 3 => {
            let (own, angle) = (gathered(&stems[2]), target.narrow(1, 10, 1));
            let predicted = Tensor::cat(&[(&low + &high) / 2.0, sides_and_angle(&(&high - &low), &own, &stride)], 1);
            let turn = Tensor::cat(&[angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view([-1, 2, 2]);
            let matrix = turn.matmul(&target.narrow(1, 8, 2).diag_embed(0, 1, 2)).matmul(&turn.transpose(1, 2));
            let (centre, half) = (target.narrow(1, 6, 2), matrix.diagonal(0, 1, 2) / 2.0);
            let shear = own.narrow(1, 0, 1) * &stride - matrix.select(1, 0).narrow(1, 1, 1);
            let errors = Tensor::cat(&[&low - (&centre - &half), &high - (centre + half), shear * 2.0], 1);
            let phase = own.narrow(1, 1, 2) - Tensor::cat(&[(&angle * 4.0).cos(), (angle * 4.0).sin()], 1);
            let weight = (-(target.select(1, 8) / target.select(1, 9)).log().square() / 9.0).exp();
            vec![
                7.5 * hellinger(&predicted, &target.narrow(1, 6, 5)),
                6.0 * (errors.abs() / &stride).sum_dim_intlist(1, false, None),
                0.5 * weight * phase.square().sum_dim_intlist(1, false, None),
            ]
        }
        TaskName::Obb => {
            let raw_angle = gathered(&stems[2]).select(1, 0);
            let sides = &high - &low;
            let error = (&raw_angle - target.select(1, 10) + FRAC_PI_2).remainder(PI) - FRAC_PI_2;
            let swap =
                if nearest { error.abs().gt(PI / 4.0) } else { sides.select(1, 0).lt_tensor(&sides.select(1, 1)) };
            let sides = sides.flip([1]).where_self(&swap.unsqueeze(1), &sides);
            let angle = (&raw_angle + FRAC_PI_2).where_self(&swap, &raw_angle);
            let predicted = Tensor::cat(&[(&low + &high) / 2.0, sides, angle.unsqueeze(1)], 1);
            let weight = (-(target.select(1, 8) / target.select(1, 9)).log().square() / 9.0).exp();
            vec![
                7.5 * hellinger(&predicted, &target.narrow(1, 6, 5)),
                6.0 * l1(predicted.narrow(1, 0, 4), 6),
                0.25 * weight * (error * 2.0).sin().square(),
            ]
        }
    };
    let mut sums = vec![0.5 * class_loss];
    sums.extend(shape_losses.into_iter().map(|loss: Tensor| (loss * &quality).sum(None)));
    Tensor::stack(&sums, 0) / quality.sum(None).double_value(&[]).max(1.0)
}

/// (boxes, 3) from the decoded width and height and the angle stem. The continuous form goes by libtorch's eigenvectors.
fn sides_and_angle(sides: &Tensor, own: &Tensor, stride: &Tensor) -> Tensor {
    if own.size()[1] == 1 {
        return Tensor::cat(&[sides, own], 1);
    }
    let shear = own.narrow(1, 0, 1) * stride;
    let matrix = Tensor::cat(&[&sides.narrow(1, 0, 1), &shear, &shear, &sides.narrow(1, 1, 1)], 1).view([-1, 2, 2]);
    let (values, vectors) = matrix.linalg_eigh("L");
    let first = vectors.select(2, 0);
    Tensor::cat(&[values, first.narrow(1, 1, 1).atan2(&first.narrow(1, 0, 1))], 1)
}

fn ciou_loss(low: &Tensor, high: &Tensor, target: &Tensor) -> Tensor {
    let (true_low, true_high) = (target.narrow(1, 2, 2), target.narrow(1, 4, 2));
    let area = |sides: &Tensor| sides.select(1, 0) * sides.select(1, 1);
    let length = |vector: Tensor| vector.square().sum_dim_intlist(1, false, None);
    let (sides, true_sides) = ((high - low).clamp_min(0.0), &true_high - &true_low);
    let shared = area(&(high.minimum(&true_high) - low.maximum(&true_low)).clamp_min(0.0));
    let iou = &shared / (area(&sides) + area(&true_sides) - &shared + 1e-7);
    let apart = length((low + high - &true_low - &true_high) / 2.0);
    let diagonal = length(high.maximum(&true_high) - low.minimum(&true_low));
    let slant = |sides: &Tensor| sides.select(1, 0).atan2(&sides.select(1, 1));
    let aspect = (slant(&true_sides) - slant(&sides)).square() * 4.0 / (PI * PI);
    let trade_off = (&aspect / (-&iou + 1.0 + &aspect + 1e-7)).detach();
    -(iou - apart / (diagonal + 1e-7) - trade_off * aspect) + 1.0
}

/// From the covariance matrices. A box's own determinant is taken from its sides, since a floored
/// side's would cancel even in f64.
fn hellinger(a: &Tensor, b: &Tensor) -> Tensor {
    let gaussian = |boxes: &Tensor| {
        let [along, across] = [2, 3].map(|side| boxes.select(1, side).clamp_min(1e-4).square() / 12.0);
        let (cos, sin) = (boxes.select(1, 4).cos(), boxes.select(1, 4).sin());
        let xx = &along * cos.square() + &across * sin.square();
        let yy = &along * sin.square() + &across * cos.square();
        (xx, yy, (&along - &across) * cos * sin, along * across)
    };
    let ((xx1, yy1, xy1, det1), (xx2, yy2, xy2, det2)) = (gaussian(a), gaussian(b));
    let (xx, yy, xy) = ((xx1 + xx2) / 2.0, (yy1 + yy2) / 2.0, (xy1 + xy2) / 2.0);
    let det = &xx * &yy - xy.square();
    let [dx, dy] = [0, 1].map(|axis| a.select(1, axis) - b.select(1, axis));
    let mahalanobis = (yy * dx.square() + xx * dy.square() - xy * dx * dy * 2.0) / &det;
    let distance = mahalanobis / 8.0 + (det / (det1 * det2).sqrt()).log() / 2.0;
    (-(-distance).exp() + 1.0).sqrt()
}
