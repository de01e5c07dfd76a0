//! Selecting the best anchors and decoding them, as ONNX operators.

use crate::config::InputSize;
use crate::graph::onnx::{FLOAT, Wire, integer, integers};
use crate::model;
use crate::runtime::values;
use crate::tasks::{Columns, Task, TopAnchors};
use tch::Device;

/// Added to the logit of an anchor whose class is not wanted, so that it ranks last.
const UNWANTED: f32 = -1e30;

/// From one branch's outputs to a table of shape (batch, `count`, columns), and the columns' names.
/// `wanted` says for each class whether it is kept, if not all are.
pub fn detections<'a>(
    outputs: &'a [Wire<'a>],
    task: &dyn Task,
    size: InputSize,
    wanted: Option<&[bool]>,
    count: i64,
) -> (Wire<'a>, Vec<String>) {
    let (graph, logits) = (outputs[0].graph, outputs[0]);
    let mut best_logit = logits.apply("ReduceMax", &[], &[integers("axes", &[2])]);
    if let Some(wanted) = wanted {
        let penalties = Vec::from_iter(wanted.iter().map(|&is_wanted| if is_wanted { 0.0 } else { UNWANTED }));
        let best_class = logits.apply("ArgMax", &[], &[integer("axis", 2)]);
        best_logit =
            best_logit.binary("Add", graph.floats(&[wanted.len() as i64], &penalties).binary("Gather", best_class));
    }
    let [logit, index] = best_logit.apply_many("TopK", &[graph.list(&[count])], &[integer("axis", 1)]);
    let class =
        TopAnchors::gather(logits, index, task.head().classes as i64).apply("ArgMax", &[], &[integer("axis", 2)]);
    let score_and_class = Wire::concat(&[logit.unary("Sigmoid"), class.cast(FLOAT)], 2);

    let anchors = model::anchors(size, Device::Cpu);
    let [anchor, stride] =
        graph.floats(&anchors.size(), &values(&anchors)).binary("Gather", index.reshape(&[0, count])).split(2, [2, 1]);
    let [to_top_left, to_bottom_right] =
        TopAnchors::gather(outputs[1], index, 4).binary("Mul", stride).split(2, [2, 2]);
    let (top_left, bottom_right) = (anchor.binary("Sub", to_top_left), anchor.binary("Add", to_bottom_right));
    let [width, height] = to_top_left.binary("Add", to_bottom_right).split(2, [1, 1]);
    let shorter = width.binary("Min", height);

    let top = TopAnchors { index, anchor, stride, top_left, bottom_right, width, height, score_and_class, outputs };
    let Columns { wires, names } = task.export_columns(&top);
    // A box with a negative side is no detection, so its row is all zeros.
    let zero = graph.scalar(0.0);
    let mut is_detection = shorter.binary("Greater", zero);
    if wanted.is_some() {
        is_detection = is_detection.binary("And", logit.binary("Greater", graph.scalar(UNWANTED / 2.0)));
    }
    (is_detection.apply("Where", &[Wire::concat(&wires, 2), zero], &[]), names)
}
