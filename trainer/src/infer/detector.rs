//! One branch of a network with its weights: from letterboxed images to detections.

use super::forward::Forward;
use super::select::{Selection, Selector};
use crate::checkpoint::{AVERAGE, Checkpoint};
use crate::config::{Capture, InputSize, RunConfig};
use crate::data::{Letterbox, Preprocessing};
use crate::graph::{Engine, Network, Phase};
use crate::model::{self, Branch};
use crate::runtime::{Hardware, values};
use crate::tasks::{SharedTask, task_of};
use crate::{Code, Result};
use plumbline_accel::Recorder;
use plumbline_findings::Finding;
use plumbline_vision::geometry::Detection;
use tch::{Device, Tensor};

/// One branch of a network, with averaged weights.
pub struct Detector {
    pub task: SharedTask,
    pub size: InputSize,
    /// If only some classes are wanted: for each class, whether it is.
    pub wanted_classes: Option<Vec<bool>>,
    pub selection: Selection,
    pub preprocessing: Preprocessing,
    /// How many images or tiles have had as many detections as the cap allows.
    pub times_capped: usize,
    forward: Forward,
    /// On the host.
    anchors: Vec<f32>,
}

impl Detector {
    /// Views the flat buffers, so it follows them as training goes on: see [`Detector::forget_weights`].
    pub fn new(
        config: &RunConfig,
        task: &SharedTask,
        network: &Network,
        buffers: [&Tensor; 2],
        hardware: &Hardware,
        selection: Selection,
    ) -> Result<Self> {
        let network =
            task.head().for_prediction(network, if selection.nms { Branch::OneToMany } else { Branch::OneToOne });
        let engine = Engine::new(network, buffers, hardware.precision.kind(), Phase::Inference, hardware.kernels.norm);
        let replays = hardware.gpu.is_some() && config.model.capture != Capture::Off;
        Ok(Self {
            task: task.clone(),
            size: config.data.size.into(),
            wanted_classes: None,
            selection,
            preprocessing: Preprocessing::default(),
            times_capped: 0,
            forward: Forward::new(
                engine,
                config.data.size.into(),
                hardware.device,
                replays.then(Recorder::cuda).transpose()?,
            ),
            anchors: values(&model::anchors(config.data.size, Device::Cpu)),
        })
    }

    /// With a training step's recorder, its graphs share that step's memory. With `None` it runs eagerly.
    pub fn set_recorder(&mut self, recorder: Option<Recorder>) {
        self.forward.set_recorder(recorder);
    }

    /// Call it between a pass and a change of the weights.
    pub fn forget_weights(&mut self) {
        self.forward.forget_weights();
    }

    pub fn load(checkpoint: &Checkpoint, hardware: &Hardware, selection: Selection, size: InputSize) -> Result<Self> {
        let config = &checkpoint.config;
        let task = task_of(config, &checkpoint.header.schema);
        let network = model::build(&config.model, task.head());
        let parameters = checkpoint.buffer(AVERAGE, &network.parameters)?.to_device(hardware.device);
        let statistics = checkpoint.buffer(AVERAGE, &network.statistics)?.to_device(hardware.device);
        let mut detector = Self::new(config, &task, &network, [&parameters, &statistics], hardware, selection)?;
        detector.forward.size = size;
        let anchors = values(&model::anchors(size, Device::Cpu));
        Ok(Self { preprocessing: checkpoint.header.preprocessing, size, anchors, ..detector })
    }

    /// A warning if the pass could not be captured since the last call, and so runs eagerly from now on.
    pub fn take_capture_failure(&mut self) -> Option<Finding> {
        let message = format!("the inference pass could not be captured: {}", self.forward.capture_failure.take()?);
        Some(Finding::warning(Code::Capture, message, "it goes on eagerly, with the same results"))
    }

    /// For each letterboxed image, its detections by falling score, in the original's pixels.
    pub(super) fn detect(&mut self, images: &[(Vec<u8>, Letterbox)]) -> Result<Vec<Vec<Detection>>> {
        let outputs = self.forward.run(&images.iter().map(|(pixels, _)| &pixels[..]).collect::<Vec<_>>())?;
        let wanted_classes = self.wanted_classes.as_deref();
        let selector =
            Selector { task: &*self.task, anchors: &self.anchors, selection: self.selection, wanted_classes };
        let found = selector.select(&outputs, &images.iter().map(|(_, letterbox)| *letterbox).collect::<Vec<_>>());
        self.times_capped += found.iter().filter(|found| found.len() == self.selection.max_detections).count();
        Ok(found)
    }
}
