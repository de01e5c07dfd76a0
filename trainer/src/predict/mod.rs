//! From images to detections.

mod formats;
mod forward;
mod select;
mod stream;

pub use formats::{Format, ImageIds};

use crate::Result;
use crate::checkpoint::{AVERAGE, Checkpoint};
use crate::config::{Capture, Config};
use crate::data::Letterbox;
use crate::device::Hardware;
use crate::model::{self, Branch, Engine, Network, Phase};
use crate::task::{Rules, task_of};
use forward::Forward;
use plumbline_accel::Recorder;
use plumbline_vision::geometry::Detection;
use select::Selector;
pub use select::{Selection, values};
pub use stream::Pace;
use tch::{Device, Tensor};

/// One branch of a network, with averaged weights.
pub struct Detector {
    pub task: Rules,
    pub side: usize,
    pub selection: Selection,
    forward: Forward,
    /// On the host.
    anchors: Vec<f32>,
}

impl Detector {
    /// Views the flat buffers, so it follows them as training goes on.
    pub fn new(
        config: &Config,
        task: &Rules,
        network: &Network,
        buffers: [&Tensor; 2],
        hardware: &Hardware,
        selection: Selection,
    ) -> Result<Self> {
        let network = network.only(if selection.nms { Branch::OneToMany } else { Branch::OneToOne });
        let engine = Engine::new(network, buffers, hardware.precision.kind(), Phase::Inference, hardware.kernels.norm);
        let replays = hardware.gpu.is_some() && config.model.capture != Some(Capture::Off);
        Ok(Self {
            task: task.clone(),
            side: config.side(),
            selection,
            forward: Forward::new(engine, config.side(), hardware.device, replays.then(Recorder::cuda).transpose()?),
            anchors: values(&model::anchors(config.side(), Device::Cpu)),
        })
    }

    pub fn load(checkpoint: &Checkpoint, hardware: &Hardware, selection: Selection) -> Result<Self> {
        let config = &checkpoint.config;
        let task = task_of(config, &checkpoint.header.subject);
        let network = Network::new(&config.model, task.heads());
        let parameters = checkpoint.buffer(AVERAGE, &network.parameters)?.to_device(hardware.device);
        let statistics = checkpoint.buffer(AVERAGE, &network.statistics)?.to_device(hardware.device);
        Self::new(config, &task, &network, [&parameters, &statistics], hardware, selection)
    }

    /// For each letterboxed image, its detections by falling score, in the original's pixels.
    fn detect(&mut self, images: &[(Vec<u8>, Letterbox)]) -> Result<Vec<Vec<Detection>>> {
        let outputs = self.forward.run(&images.iter().map(|(pixels, _)| &pixels[..]).collect::<Vec<_>>())?;
        let selector = Selector { task: &*self.task, anchors: &self.anchors, selection: self.selection };
        Ok(selector.select(&outputs, &images.iter().map(|(_, letterbox)| *letterbox).collect::<Vec<_>>()))
    }
}
