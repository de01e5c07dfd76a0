//! The network's inference pass, replayed once a batch size has come up twice.

use crate::Result;
use crate::config::InputSize;
use crate::error::catching;
use crate::graph::Engine;
use plumbline_accel::{Recorder, Recording, Staging};
use std::collections::HashMap;
use tch::{Device, Kind, Tensor};

pub struct Forward {
    /// First, so that the graphs are dropped before the buffers that they point into.
    sizes: HashMap<usize, BatchSize>,
    recorder: Option<Recorder>,
    capture_failed: bool,
    engine: Engine,
    staging: Staging,
    /// It cannot change after the first pass.
    pub size: InputSize,
    device: Device,
    /// Why a capture failed, until the caller takes it to report.
    pub capture_failure: Option<String>,
}

struct BatchSize {
    /// The graph and its outputs.
    graph: Option<(Recording, Vec<Tensor>)>,
    images: Tensor,
    /// An eager pass is the warm-up that a capture needs.
    warm: bool,
}

impl Forward {
    pub fn new(engine: Engine, size: InputSize, device: Device, recorder: Option<Recorder>) -> Self {
        Self {
            sizes: HashMap::new(),
            recorder,
            engine,
            staging: Staging::default(),
            size,
            device,
            capture_failed: false,
            capture_failure: None,
        }
    }

    /// Drops the graphs, and makes any later ones with `recorder`.
    pub fn set_recorder(&mut self, recorder: Option<Recorder>) {
        self.sizes.clear();
        self.recorder = recorder;
    }

    /// The next pass reads the weights anew. On the CPU, passes work on a folded copy.
    pub fn forget_weights(&mut self) {
        self.engine.unfold();
    }

    /// The outputs for images of (height, width, 3) bytes. They are valid until the next call, or the next step of a
    /// run that shares the recorder.
    pub fn run(&mut self, images: &[&[u8]]) -> Result<Vec<Tensor>> {
        self.engine.fold();
        let size = self.sizes.entry(images.len()).or_insert_with(|| BatchSize {
            graph: None,
            images: Tensor::zeros(
                [images.len() as i64, self.size.height as i64, self.size.width as i64, 3],
                (Kind::Uint8, self.device),
            ),
            warm: false,
        });
        self.staging.upload(images, &size.images)?;
        let pass = || self.engine.forward(&size.images).outputs;
        let Some(recorder) = &self.recorder else { return Ok(pass()) };
        if size.warm && size.graph.is_none() && !self.capture_failed {
            match catching(|| Ok(recorder.record(pass)?)) {
                Ok(graph) => size.graph = Some(graph),
                // The eager pass gives the same detections, and reports whatever is really wrong.
                Err(error) => self.capture_failure = Some(error.findings()[0].message.clone()),
            }
            self.capture_failed = size.graph.is_none();
        }
        size.warm = true;
        let Some((graph, outputs)) = &size.graph else { return Ok(recorder.warm_up(pass)?) };
        graph.replay()?;
        Ok(outputs.iter().map(Tensor::shallow_clone).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Method, TaskName};
    use crate::data::Sample;
    use crate::graph::Phase;
    use crate::optim::State;
    use crate::testing::{assert_close, network, task_named, uniform};
    use plumbline_accel::kernels::Grid;

    #[test]
    fn folded_passes_equal_libtorchs_until_the_weights_are_forgotten() {
        let (network, size) = (network(TaskName::Segment), InputSize { width: 160, height: 96 });
        let mut state = State::new(&network, 0, Method::MuSgd, Device::Cpu);
        // Fresh norms would have nothing to fold.
        state.statistics += uniform(1, &state.statistics.size(), 0.0..0.2).to_kind(Kind::Float);
        let [mut plain, mut folded] = [None, Some(Grid::Cpu)].map(|kernels| {
            let buffers = [&state.weights, &state.statistics];
            Forward::new(
                Engine::new(network.clone(), buffers, Kind::Float, Phase::Inference, kernels),
                size,
                Device::Cpu,
                None,
            )
        });
        for (seed, count) in [1, 3, 2, 2].into_iter().enumerate() {
            if seed == 3 {
                state.weights *= 1.05;
                folded.forget_weights();
            }
            let pixels: Vec<u8> = crate::runtime::values(&uniform(seed as u64, &[count, 96, 160, 3], 0.0..255.0));
            let images = Vec::from_iter(pixels.chunks(96 * 160 * 3));
            for (found, expected) in folded.run(&images).unwrap().iter().zip(plain.run(&images).unwrap()) {
                assert_close(found, &expected, 1e-4);
            }
        }
    }

    #[test]
    fn a_replay_follows_the_images_and_the_weights() {
        let network = network(TaskName::Detect);
        let mut state = State::new(&network, 0, Method::MuSgd, Device::Cpu);
        let [mut eager, mut replaying] = [None, Some(Recorder::tape())].map(|recorder| {
            let buffers = [&state.weights, &state.statistics];
            let engine = Engine::new(network.clone(), buffers, Kind::BFloat16, Phase::Inference, Some(Grid::Cpu));
            Forward::new(engine, 64.into(), Device::Cpu, recorder)
        });
        for (seed, count) in [2, 1, 2, 1, 2].into_iter().enumerate() {
            let sample = Sample::synthetic(&*task_named(TaskName::Detect, 64), seed as u64, 64, 0, 32.0);
            let images = vec![sample.drawn(); count];
            assert_eq!(replaying.run(&images).unwrap(), eager.run(&images).unwrap());
            state.weights *= 1.05;
        }
        assert!(replaying.sizes.values().all(|size| size.graph.is_some()));
    }
}
