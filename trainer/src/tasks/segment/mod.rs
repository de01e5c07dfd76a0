//! Instance masks.

mod decode;
mod head;
mod loss;

use super::detect::{box_metric, upright_truth};
use crate::config::InputSize;
use crate::data::{Bitmap, Label, LabelSchema, Labeller};
use crate::graph::onnx::Wire;
use crate::loss::{ExtraTerms, SLICE_ELEMENTS, TaskLoss};
use crate::model::Head;
use crate::tasks::{Columns, Metric, RawDetection, Reuse, Task, TaskSpec, TopAnchors};
use head::{MASK_STRIDE, PROTOTYPES};
use loss::MaskLoss;
use plumbline_vision::dataset::{Item, Kind, Object};
use plumbline_vision::geometry::Detection;
use plumbline_vision::metrics::{self, Scored, Truth};
use std::sync::Arc;

pub const SPEC: TaskSpec = TaskSpec {
    labels: Kind::Masks,
    fit_settings: |_, _| Ok(()),
    build: |config, schema| {
        let (mask_gain, semantic_gain) = (config.loss.mask_gain, config.loss.semantic_gain);
        let (side, classes) = (config.data.size, schema.classes.len());
        Arc::new(Segment(MaskLoss { side, classes, mask_gain, semantic_gain, slice_elements: SLICE_ELEMENTS }))
    },
};

struct Segment(MaskLoss);

impl Labeller for Segment {
    fn finish(&self, label: &mut Label, _mirrored: bool) {
        let on_grid = label.outline.take().map(|outline| outline.map(|point| point.map(|at| at / MASK_STRIDE as f64)));
        label.mask = Some(Bitmap::of(&on_grid, self.0.side / MASK_STRIDE));
    }
}

impl TaskLoss for Segment {
    fn head(&self) -> Head {
        head::head(self.0.classes)
    }

    fn extra(&self) -> Option<&dyn ExtraTerms> {
        Some(&self.0)
    }
}

impl Task for Segment {
    fn complete(&self, detection: &mut Detection, raw: &RawDetection<'_>) {
        detection.mask = Some(decode::mask(raw));
    }

    fn truth(&self, object: &Object, &Item { width, height, .. }: &Item) -> Truth {
        let mask = object.mask(width, height);
        let area = object.area.or(mask.as_ref().map(|mask| mask.area() as f64)).unwrap_or(0.0);
        Truth { area, mask, ..upright_truth(object) }
    }

    fn score(&self, images: &[Scored], classes: usize) -> Vec<Metric> {
        let masks = Metric { prefix: "mask_", protocol: "COCO mask AP", scores: metrics::coco_masks(images, classes) };
        vec![box_metric(images, classes), masks]
    }

    fn reuse(&self, name: &str, _source: &LabelSchema) -> Reuse {
        if name == "semantic" { Reuse::ByClass } else { Reuse::Whole }
    }

    fn export_columns<'a>(&self, top: &TopAnchors<'a>) -> Columns<'a> {
        let mut columns = top.box_columns();
        columns.wires.push(top.own(PROTOTYPES).unary("Tanh"));
        columns.names.extend((0..PROTOTYPES).map(|index| format!("coefficient {index}")));
        columns
    }

    fn export_shared(&self, shared: &[Wire<'_>], size: InputSize) {
        let [across, down] = size.sides().map(|side| (side / MASK_STRIDE) as i64);
        let maps = shared[0].permute(&[0, 2, 1]).reshape(&[0, PROTOTYPES, down, across]);
        maps.graph.output("prototypes", maps, &[PROTOTYPES, down, across]);
    }
}
