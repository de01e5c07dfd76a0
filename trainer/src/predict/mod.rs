//! From images to detections.

mod formats;
mod forward;

pub use formats::{Format, Writer};

use crate::Result;
use crate::checkpoint::{AVERAGE, Checkpoint};
use crate::config::{Capture, Config};
use crate::data::Letterbox;
use crate::device::Hardware;
use crate::model::{self, Branch, Engine, Network, Phase};
use crate::task::{Task, TaskName};
use forward::Forward;
use plumbline_accel::Recorder;
use plumbline_vision::geometry::{self, Detection, Rect, Shape};
use tch::{Device, Kind, Tensor};

const NMS_IOU: f64 = 0.7;

/// Which anchors become detections.
#[derive(Clone, Copy)]
pub struct Selection {
    /// Read the one-to-many branch and suppress overlaps, rather than the one-to-one branch as it is.
    pub nms: bool,
    pub least_score: f64,
    pub most_detections: usize,
}

impl Selection {
    /// What the metrics are defined on.
    pub fn for_scoring(nms: bool) -> Self {
        Self { nms, least_score: if nms { 0.001 } else { 0.0 }, most_detections: 300 }
    }
}

/// One branch of a network, with averaged weights.
pub struct Detector {
    pub task: &'static dyn Task,
    pub side: usize,
    pub selection: Selection,
    forward: Forward,
    /// On the host.
    anchors: Vec<Vec<f32>>,
}

impl Detector {
    /// Views the flat buffers, so it follows them as training goes on.
    pub fn new(
        config: &Config,
        network: &Network,
        buffers: [&Tensor; 2],
        hardware: &Hardware,
        selection: Selection,
    ) -> Result<Self> {
        let network = network.only(if selection.nms { Branch::OneToMany } else { Branch::OneToOne });
        let engine = Engine::new(network, buffers, hardware.precision.kind(), Phase::Inference, hardware.kernels.norm);
        let replays = hardware.gpu.is_some() && config.model.capture != Some(Capture::Off);
        Ok(Self {
            task: task_of(config),
            side: config.side(),
            selection,
            forward: Forward::new(engine, config.side(), hardware.device, replays.then(Recorder::cuda).transpose()?),
            anchors: rows(&model::anchors(config.side(), Device::Cpu)),
        })
    }

    pub fn load(checkpoint: &Checkpoint, hardware: &Hardware, selection: Selection) -> Result<Self> {
        let config = &checkpoint.config;
        let network = Network::new(config.model.scale, task_of(config).stems(), checkpoint.header.classes.len());
        let parameters = checkpoint.buffer(AVERAGE, &network.parameters)?.to_device(hardware.device);
        let statistics = checkpoint.buffer(AVERAGE, &network.statistics)?.to_device(hardware.device);
        Self::new(config, &network, [&parameters, &statistics], hardware, selection)
    }

    /// For each letterboxed image, its detections by falling score, in the original's pixels.
    pub fn detect(&mut self, images: &[(Vec<u8>, Letterbox)]) -> Result<Vec<Vec<Detection>>> {
        let outputs = self.forward.run(&images.iter().map(|(pixels, _)| &pixels[..]).collect::<Vec<_>>())?;
        Ok(self.select(&outputs, images.iter().map(|(_, letterbox)| *letterbox)))
    }

    fn select(&self, outputs: &[Tensor], letterboxes: impl Iterator<Item = Letterbox>) -> Vec<Vec<Detection>> {
        let Selection { nms, least_score, most_detections } = self.selection;
        let count = if nms { self.anchors.len() } else { most_detections.min(self.anchors.len()) };
        let (logit, class) = outputs[0].max_dim(2, true);
        let (_, anchor) = logit.topk(count as i64, 1, true, true);
        // One ranking fetches everything: score, class, distances, and the task's own outputs.
        let mut columns = vec![logit.sigmoid(), class.to_kind(Kind::Float)];
        columns.extend(outputs[1..].iter().map(Tensor::shallow_clone));
        let table = Tensor::cat(&columns, 2).take_along_dim(&anchor, 1).to_device(Device::Cpu);
        let anchor = anchor.squeeze_dim(2).to_device(Device::Cpu);

        let per_image = letterboxes.zip(0..).map(|(letterbox, image)| {
            let anchors = Vec::<i64>::try_from(anchor.get(image)).expect("a row of indices");
            let confident =
                rows(&table.get(image)).into_iter().zip(anchors).filter(|(row, _)| f64::from(row[0]) >= least_score);
            let found = confident
                .filter_map(|(row, anchor)| self.decode(&row, &self.anchors[anchor as usize], letterbox))
                .collect();
            if nms { geometry::suppress(found, NMS_IOU, most_detections) } else { found }
        });
        per_image.collect()
    }

    /// `None` for a box that is inverted, not finite or wholly in the padding.
    fn decode(&self, row: &[f32], anchor: &[f32], letterbox: Letterbox) -> Option<Detection> {
        let [x, y, stride] = [0, 1, 2].map(|column| f64::from(anchor[column]));
        let [left, top, right, bottom] = [2, 3, 4, 5].map(|column| f64::from(row[column]) * stride);
        let [[x1, y1], [x2, y2]] =
            [[x - left, y - top], [x + right, y + bottom]].map(|corner| letterbox.to_source(corner));
        if !(row.iter().all(|value| value.is_finite()) && x1 < x2 && y1 < y2) {
            return None;
        }
        let shape = match self.task.decode(Rect { x1, y1, x2, y2 }, &row[6..]) {
            Shape::Upright(rect) => Shape::Upright(rect.clamped_to(&letterbox.source)),
            oriented => oriented,
        };
        let in_image = shape.envelope().clamped_to(&letterbox.source).area() > 0.0;
        in_image.then(|| Detection { shape, score: row[0].into(), class: row[1] as usize })
    }
}

/// A resolved config's task.
pub fn task_of(config: &Config) -> &'static dyn Task {
    config.model.task.unwrap_or(TaskName::Detect).rules()
}

fn rows(matrix: &Tensor) -> Vec<Vec<f32>> {
    let values = Vec::<f32>::try_from(matrix.reshape([-1])).expect("a flat fp32 tensor");
    values.chunks(matrix.size()[1] as usize).map(<[f32]>::to_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::DeviceName;
    use crate::model::Scale;
    use crate::optim::State;
    use plumbline_vision::geometry::RotatedBox;
    use tch::kind::FLOAT_CPU;

    /// Detections in a 128 × 64 image at size 64, where only these anchors (index, class, logit, distances, angle) fire.
    fn selected(task: &str, nms: bool, firing: &[(i64, i64, f64, [f32; 4], f64)]) -> Vec<Detection> {
        let mut config = Config::default();
        config.set("size", "64").and(config.set("task", task)).unwrap();
        let network = Network::new(Scale::N, task_of(&config).stems(), 2);
        let state = State::new(&network, 0, Device::Cpu);
        let hardware = Hardware::open(Some(DeviceName::Cpu), None).unwrap();
        let selection = Selection { nms, least_score: 0.25, most_detections: 300 };
        let detector =
            Detector::new(&config, &network, [&state.weights, &state.statistics], &hardware, selection).unwrap();

        let outputs =
            [(2, -9.0), (4, 1.0), (1, 0.0)].map(|(width, value)| Tensor::full([1, 84, width], value, FLOAT_CPU));
        for &(anchor, class, logit, distances, angle) in firing {
            let _ = outputs[0].get(0).get(anchor).get(class).fill_(logit);
            outputs[1].get(0).get(anchor).copy_(&Tensor::from_slice(&distances));
            let _ = outputs[2].get(0).get(anchor).fill_(angle);
        }
        detector
            .select(&outputs[..detector.task.stems().len()], [Letterbox::new(128.0, 64.0, 64)].into_iter())
            .remove(0)
    }

    #[test]
    fn only_the_nms_path_suppresses() {
        // Anchors 27 and 28 are at (28, 28) and (36, 28), and both predict (20, 20, 44, 36). Anchor 29's box is inverted.
        let firing = [
            (27, 1, 0.0, [1., 1., 2., 1.], 0.0),
            (28, 1, 2.0, [2., 1., 1., 1.], 0.0),
            (29, 0, 3.0, [-2., 1., 1., 1.], 0.0),
        ];
        let shape = Shape::Upright(Rect { x1: 40.0, y1: 8.0, x2: 88.0, y2: 40.0 });
        let found = selected("detect", false, &firing);
        assert_eq!(found.iter().map(|found| (found.shape, found.class)).collect::<Vec<_>>(), [(shape, 1); 2]);
        assert!((found[0].score - 0.880797).abs() < 1e-6 && found[1].score == 0.5);
        assert_eq!(selected("detect", true, &firing), found[..1]);
    }

    #[test]
    fn an_oriented_box_turns_about_its_own_centre() {
        let found = selected("obb", false, &[(27, 0, 0.0, [1., 1., 0., 2.], 0.25)]);
        let RotatedBox { cx, cy, w, h, angle } = RotatedBox::fit(&found[0].shape.corners());
        let expected = [48.0, 32.0, 48.0, 16.0, 0.25 + std::f64::consts::FRAC_PI_2];
        assert!([cx, cy, w, h, angle].iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-9));
    }
}
