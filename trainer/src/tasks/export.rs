//! What a task gets, and returns, when its detections are decoded in ONNX operators.

use crate::graph::onnx::{Wire, integer};

/// The highest-scoring anchors of each image. Every wire is (batch, detections, n), and lengths are input pixels.
pub struct TopAnchors<'a> {
    /// The anchors' indices.
    pub index: Wire<'a>,
    /// The anchors' x and y.
    pub anchor: Wire<'a>,
    pub stride: Wire<'a>,
    /// x1 and y1 of the upright box.
    pub top_left: Wire<'a>,
    /// x2 and y2.
    pub bottom_right: Wire<'a>,
    pub width: Wire<'a>,
    pub height: Wire<'a>,
    pub score_and_class: Wire<'a>,
    /// The branch's raw outputs, for all anchors.
    pub outputs: &'a [Wire<'a>],
}

/// Wires to be joined along the last axis, and a name for each resulting column.
pub struct Columns<'a> {
    pub wires: Vec<Wire<'a>>,
    pub names: Vec<String>,
}

impl<'a> TopAnchors<'a> {
    /// The rows at `index` of an output of shape (batch, anchors, `channels`).
    pub fn gather(output: Wire<'a>, index: Wire<'a>, channels: i64) -> Wire<'a> {
        let index = index.binary("Expand", output.graph.list(&[1, 1, channels]));
        output.apply("GatherElements", &[index], &[integer("axis", 1)])
    }

    /// These anchors' values of the task's own output.
    pub fn own(&self, channels: i64) -> Wire<'a> {
        Self::gather(self.outputs[2], self.index, channels)
    }

    pub fn box_columns(&self) -> Columns<'a> {
        let names = ["x1", "y1", "x2", "y2", "score", "class"].map(String::from).to_vec();
        Columns { wires: vec![self.top_left, self.bottom_right, self.score_and_class], names }
    }
}
