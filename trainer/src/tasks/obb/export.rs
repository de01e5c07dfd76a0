//! Decoding oriented boxes in ONNX operators.

use super::{MIN_SIDE, SHEAR_WEIGHT};
use crate::graph::onnx::Wire;
use crate::tasks::{Columns, TopAnchors};
use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, PI};

/// `channels` is 3 for the continuous form of the angle, and else 1.
pub fn columns<'a>(top: &TopAnchors<'a>, channels: i64) -> Columns<'a> {
    let own = top.own(channels);
    let [width, height, raw] =
        if channels == 1 { [top.width, top.height, own] } else { from_matrix(top.width, top.height, own, top.stride) };
    // The long side first, and its direction in [−π/4, 3π/4).
    let angle = width.binary("Less", height).apply("Where", &[raw.plus(FRAC_PI_2), raw], &[]);
    let angle = angle.binary("Sub", angle.plus(FRAC_PI_4).times(1.0 / PI).unary("Floor").times(PI));
    let centre = top.top_left.binary("Add", top.bottom_right).times(0.5);
    Columns {
        wires: vec![centre, width.binary("Max", height), width.binary("Min", height), angle, top.score_and_class],
        names: ["cx", "cy", "w", "h", "angle", "score", "class"].map(String::from).to_vec(),
    }
}

/// The sides and the angle of the continuous form, as the task decodes them.
fn from_matrix<'a>(width: Wire<'a>, height: Wire<'a>, own: Wire<'a>, stride: Wire<'a>) -> [Wire<'a>; 3] {
    let [shear, cos, sin] = own.split(2, [1; 3]);
    let [mean, excess] = ["Add", "Sub"].map(|operator| width.binary(operator, height).times(0.5));
    let shear = shear.binary("Mul", stride);
    let [along, across] = [excess, shear].map(|part| part.binary("Div", mean).times(SHEAR_WEIGHT.sqrt() as f32));
    let cos = along.binary("Add", across).binary("Mul", along.binary("Sub", across)).binary("Add", cos);
    let sin = along.binary("Mul", across).times(2.0).binary("Add", sin);
    // ONNX has no atan2. This form may be 2π too large, which rotates the box by π/2 and swaps its sides: the same box.
    let slope = sin.binary("Div", cos.plus(1e-30)).unary("Atan");
    let angle = cos.binary("Less", own.graph.scalar(0.0)).apply("Where", &[slope.plus(PI), slope], &[]).times(0.25);
    let part = |factor: Wire<'a>, function| factor.binary("Mul", angle.times(2.0).unary(function));
    let reach = part(excess, "Cos").binary("Add", part(shear, "Sin"));
    let [long, short] =
        ["Add", "Sub"].map(|operator| mean.binary(operator, reach).binary("Max", stride.times(MIN_SIDE as f32)));
    [long, short, angle]
}
