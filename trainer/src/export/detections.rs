//! NMS-free selection and decoding, as ONNX operators.

use crate::model::{self, Heads, PROTOTYPES, Stem};
use crate::onnx::{FLOAT, Wire, integer, integers};
use crate::predict::values;
use crate::task::{LEAST_SIDE, SHEAR_SAY};
use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, PI};
use tch::Device;

/// (batch, `count`, columns) from one branch's stems, and the columns' names.
pub fn detections<'a>(
    stems: &[Wire<'a>],
    heads: Heads,
    points: &[String],
    side: usize,
    count: i64,
) -> (Wire<'a>, Vec<String>) {
    let graph = stems[0].graph;
    let [logit, ranked] = stems[0].apply("ReduceMax", &[], &[integers("axes", &[2])]).apply_many(
        "TopK",
        &[graph.list(&[count])],
        &[integer("axis", 1)],
    );
    // One ranking fetches everything.
    let picked = |stem: Wire<'a>, channels: i64| {
        stem.apply("GatherElements", &[ranked.binary("Expand", graph.list(&[1, 1, channels]))], &[integer("axis", 1)])
    };
    let class = picked(stems[0], heads.classes as i64).apply("ArgMax", &[], &[integer("axis", 2)]);
    let verdict = Wire::concat(&[logit.unary("Sigmoid"), class.apply("Cast", &[], &[integer("to", FLOAT.into())])], 2);

    let anchors = model::anchors(side, Device::Cpu);
    let [place, stride] =
        graph.floats(&anchors.size(), &values(&anchors)).binary("Gather", ranked.reshape(&[0, count])).split(2, [2, 1]);
    let [back, on] = picked(stems[1], 4).binary("Mul", stride).split(2, [2, 2]);
    let (low, high) = (place.binary("Sub", back), place.binary("Add", on));
    let [width, height] = back.binary("Add", on).split(2, [1, 1]);
    let shorter = width.binary("Min", height);

    let mut names = ["x1", "y1", "x2", "y2", "score", "class"].map(String::from).to_vec();
    let mut columns = vec![low, high, verdict];
    match heads.stems.last() {
        Some(Stem::Angle) => {
            let own = picked(stems[2], heads.own_channels as i64);
            let [width, height, raw] =
                if heads.own_channels == 1 { [width, height, own] } else { from_matrix(width, height, own, stride) };
            // The long side first, and its direction in [−π/4, 3π/4).
            let angle = width.binary("Less", height).apply("Where", &[raw.plus(FRAC_PI_2), raw], &[]);
            let angle = angle.binary("Sub", angle.plus(FRAC_PI_4).times(1.0 / PI).unary("Floor").times(PI));
            columns = vec![
                low.binary("Add", high).times(0.5),
                width.binary("Max", height),
                width.binary("Min", height),
                angle,
                verdict,
            ];
            names.splice(..4, ["cx", "cy", "w", "h", "angle"].map(String::from));
        }
        Some(Stem::Coefficients) => {
            columns.push(picked(stems[2], PROTOTYPES).unary("Tanh"));
            names.extend((0..PROTOTYPES).map(|index| format!("coefficient {index}")));
        }
        Some(Stem::Keypoints) => {
            let (channels, each) = (heads.own_channels as i64, (heads.own_channels / points.len()) as i64);
            let raw = picked(stems[2], channels).reshape(&[0, 0, -1, each]);
            let part = |from: i64, to: i64| {
                raw.apply("Slice", &[graph.list(&[from]), graph.list(&[to]), graph.list(&[3])], &[])
            };
            let at =
                part(0, 2).binary("Mul", stride.reshape(&[0, 0, 1, 1])).binary("Add", place.reshape(&[0, 0, 1, 2]));
            let visibility = if each > 4 { part(4, 5).unary("Sigmoid") } else { part(0, 1).times(0.0).plus(1.0) };
            columns.push(Wire::concat(&[at, visibility], 3).reshape(&[0, 0, -1]));
            names
                .extend(points.iter().flat_map(|point| ["x", "y", "visibility"].map(|what| format!("{point} {what}"))));
        }
        _ => {}
    }
    let nothing = graph.scalar(0.0);
    (shorter.binary("Greater", nothing).apply("Where", &[Wire::concat(&columns, 2), nothing], &[]), names)
}

/// The sides and the angle of the continuous form, as the task decodes them.
fn from_matrix<'a>(width: Wire<'a>, height: Wire<'a>, own: Wire<'a>, stride: Wire<'a>) -> [Wire<'a>; 3] {
    let [shear, cos, sin] = own.split(2, [1; 3]);
    let [mean, excess] = ["Add", "Sub"].map(|operator| width.binary(operator, height).times(0.5));
    let shear = shear.binary("Mul", stride);
    let [along, across] = [excess, shear].map(|part| part.binary("Div", mean).times(SHEAR_SAY.sqrt() as f32));
    let cos = along.binary("Add", across).binary("Mul", along.binary("Sub", across)).binary("Add", cos);
    let sin = along.binary("Mul", across).times(2.0).binary("Add", sin);
    // ONNX has no atan2. A whole turn too many is a quarter turn of the box, whose sides then swap.
    let slope = sin.binary("Div", cos.plus(1e-30)).unary("Atan");
    let angle = cos.binary("Less", own.graph.scalar(0.0)).apply("Where", &[slope.plus(PI), slope], &[]).times(0.25);
    let part = |factor: Wire<'a>, function| factor.binary("Mul", angle.times(2.0).unary(function));
    let reach = part(excess, "Cos").binary("Add", part(shear, "Sin"));
    let [long, short] =
        ["Add", "Sub"].map(|operator| mean.binary(operator, reach).binary("Max", stride.times(LEAST_SIDE as f32)));
    [long, short, angle]
}
