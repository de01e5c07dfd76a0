//! Non-maximum suppression, as ONNX operators. The output keeps its fixed number of rows, and any batch size works.

use crate::config::InputSize;
use crate::graph::onnx::{FLOAT, Wire, integer};
use crate::infer::select::NMS_IOU;
use crate::tasks::TopAnchors;

/// Weaker candidates are dropped, as in `val --nms`.
const LOWEST_SCORE: f32 = 0.001;
/// In suppressing oriented boxes, a box's fate is right after as many rounds as the longest chain of overlapping
/// boxes that leads to it has links.
const ROUNDS: usize = 24;

/// How many oriented candidates to compare, for an output of this many rows. Memory grows with its square.
pub fn oriented_candidates(rows: usize) -> usize {
    rows.saturating_mul(4).clamp(1024, 8192)
}

/// `table` is (batch, candidates, `columns`) by falling score, and starts with x1, y1, x2, y2, score and class.
pub fn upright(table: Wire<'_>, size: InputSize, columns: i64, classes: i64, rows: i64) -> Wire<'_> {
    let graph = table.graph;
    let [boxes, score, class] = [(0, 4), (4, 5), (5, 6)].map(|(from, to)| table.slice(2, from, to));
    // `predict` compares the boxes cut to the image. The model knows only where the input ends.
    let [width, height] = size.sides().map(|side| side as f32);
    let boxes =
        boxes.binary("Max", graph.scalar(0.0)).binary("Min", graph.floats(&[4], &[width, height, width, height]));
    // (batch, classes, candidates), with each candidate's score in the row of its class.
    let every_class = graph.floats(&[1, classes, 1], &Vec::from_iter((0..classes).map(|class| class as f32)));
    let is_own = class.reshape(&[0, 1, -1]).binary("Equal", every_class);
    let scores = is_own.apply("Where", &[score.reshape(&[0, 1, -1]), graph.scalar(0.0)], &[]);
    let limits = [NMS_IOU as f32, LOWEST_SCORE].map(|limit| graph.floats(&[1], &[limit]));
    // Each row is an image, a class and a candidate.
    let selected = boxes.apply("NonMaxSuppression", &[scores, graph.list(&[rows]), limits[0], limits[1]], &[]);
    let places = selected.apply("Gather", &[graph.list(&[0, 2])], &[integer("axis", 1)]);
    let score = score.reshape(&[0, -1]);
    let kept_score = zeros_like(score).apply("ScatterND", &[places, score.binary("GatherND", places)], &[]);
    best_rows(table, kept_score, columns, rows)
}

/// `table` is (batch, `candidates`, 7) by falling score: cx, cy, w, h, angle, score and class.
///
/// ONNX has no operator for this, so it is done on a matrix that says which candidate overlaps which worse one.
pub fn oriented(table: Wire<'_>, candidates: i64, rows: i64) -> Wire<'_> {
    let graph = table.graph;
    let [cx, cy, w, h, _, score, class] = table.split(2, [1; 7]);
    // Matrices are (batch, better candidate, worse candidate).
    let across = |column| Wire::reshape(column, &[0, 1, -1]);
    let [dx, dy] = [cx, cy].map(|centre| centre.binary("Sub", across(centre)));
    // At an IoU above 0.5, each box holds the other's centre. That leaves few pairs to measure.
    let is_near = squared_length(dx, dy).binary("Less", squared_length(w, h).times(0.25));
    let rank = graph.floats(&[1, candidates, 1], &Vec::from_iter((0..candidates).map(|rank| rank as f32)));
    let is_candidate = across(score).binary("Greater", graph.scalar(LOWEST_SCORE));
    let are_rivals = rank.binary("Less", across(rank)).binary("And", class.binary("Equal", across(class)));
    let pairs = is_near.binary("And", are_rivals).binary("And", is_candidate).unary("NonZero").permute(&[1, 0]);
    let [better, worse] = [1, 2]
        .map(|side| table.binary("GatherND", pairs.apply("Gather", &[graph.list(&[0, side])], &[integer("axis", 1)])));
    let as_number = |flag| Wire::cast(flag, FLOAT);
    let overlaps = as_number(iou(better, worse).binary("Greater", graph.scalar(NMS_IOU as f32)));
    let suppresses = zeros_like(dx).apply("ScatterND", &[pairs, overlaps], &[]);

    // A candidate stays if no better one that stays overlaps it.
    let mut stays = as_number(is_candidate);
    for _ in 0..ROUNDS {
        let is_free = stays.binary("MatMul", suppresses).binary("Less", graph.scalar(0.5));
        stays = as_number(is_free.binary("And", is_candidate));
    }
    best_rows(table, stays.binary("Mul", across(score)).reshape(&[0, -1]), 7, rows)
}

/// The exact IoU of pairs of oriented boxes, from two tables of shape (pairs, 7), as a vector.
///
/// The second box is mapped so that the first becomes the square from -1 to 1. By Green's theorem, the shared area
/// is then the integral of y dx around the second box, with both coordinates clamped to the square.
fn iou<'a>(first: Wire<'a>, second: Wire<'a>) -> Wire<'a> {
    let graph = first.graph;
    let ([cx, cy, w, h, angle, _], [other_cx, other_cy, other_w, other_h, other_angle, _]) =
        (first.split(1, [1, 1, 1, 1, 1, 2]), second.split(1, [1, 1, 1, 1, 1, 2]));
    let offset = turned([other_cx.binary("Sub", cx), other_cy.binary("Sub", cy)], angle.unary("Neg"));
    // (pairs, 5): the corners in order, with the first again at the end.
    let along = other_w.binary("Mul", graph.floats(&[5], &[-0.5, 0.5, 0.5, -0.5, -0.5]));
    let across = other_h.binary("Mul", graph.floats(&[5], &[-0.5, -0.5, 0.5, 0.5, -0.5]));
    let corners = turned([along, across], other_angle.binary("Sub", angle));
    let [x, y] =
        [(0, w), (1, h)].map(|(axis, side)| corners[axis].binary("Add", offset[axis]).binary("Div", side.times(0.5)));
    // (pairs, 4): the start and the end of each edge.
    let [[x0, x1], [y0, y1]] = [x, y].map(|values| [values.slice(1, 0, 4), values.slice(1, 1, 5)]);

    // The part of each edge whose x lies in the square. An upright edge has no such part, whatever `run` is.
    let [from, to] = [x0, x1].map(|x| clamped(x, -1.0, 1.0));
    let run = x1.binary("Sub", x0);
    let run = run.binary("Equal", graph.scalar(0.0)).apply("Where", &[graph.scalar(1.0), run], &[]);
    let [y_from, y_to] = [from, to].map(|x| {
        let share = clamped(x.binary("Sub", x0).binary("Div", run), 0.0, 1.0);
        y1.binary("Sub", y0).binary("Mul", share).binary("Add", y0)
    });
    // The mean of the clamped y over that part, from the shares of it that lie above, below and inside the square.
    let [low, high] = ["Min", "Max"].map(|extreme| y_from.binary(extreme, y_to));
    let rise = high.binary("Sub", low).plus(1e-12);
    let [above, below] = [high, low.unary("Neg")].map(|y| clamped(y.plus(-1.0).binary("Div", rise), 0.0, 1.0));
    let middle = clamped(low, -1.0, 1.0).binary("Add", clamped(high, -1.0, 1.0)).times(0.5);
    let inside = graph.scalar(1.0).binary("Sub", above).binary("Sub", below);
    let mean = inside.binary("Mul", middle).binary("Add", above).binary("Sub", below);

    let in_square = mean.binary("Mul", to.binary("Sub", from)).binary("ReduceSum", graph.list(&[1])).unary("Abs");
    let (area, other_area) = (w.binary("Mul", h), other_w.binary("Mul", other_h));
    let shared = in_square.binary("Mul", area).times(0.25);
    let iou = shared.binary("Div", area.binary("Add", other_area).binary("Sub", shared));
    iou.binary("Squeeze", graph.list(&[1]))
}

/// The `rows` best rows by `score`, which is (batch, candidates). Those of score 0 become zeros.
fn best_rows<'a>(table: Wire<'a>, score: Wire<'a>, columns: i64, rows: i64) -> Wire<'a> {
    let (graph, zero) = (table.graph, table.graph.scalar(0.0));
    let [score, index] = score.reshape(&[0, -1, 1]).apply_many("TopK", &[graph.list(&[rows])], &[integer("axis", 1)]);
    score.binary("Greater", zero).apply("Where", &[TopAnchors::gather(table, index, columns), zero], &[])
}

fn turned<'a>([x, y]: [Wire<'a>; 2], angle: Wire<'a>) -> [Wire<'a>; 2] {
    let [cos, sin] = ["Cos", "Sin"].map(|function| angle.unary(function));
    [x.binary("Mul", cos).binary("Sub", y.binary("Mul", sin)), x.binary("Mul", sin).binary("Add", y.binary("Mul", cos))]
}

fn squared_length<'a>(x: Wire<'a>, y: Wire<'a>) -> Wire<'a> {
    x.binary("Mul", x).binary("Add", y.binary("Mul", y))
}

fn clamped(values: Wire<'_>, low: f32, high: f32) -> Wire<'_> {
    values.apply("Clip", &[values.graph.scalar(low), values.graph.scalar(high)], &[])
}

fn zeros_like(values: Wire<'_>) -> Wire<'_> {
    values.unary("Shape").unary("ConstantOfShape")
}
