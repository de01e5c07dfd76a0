//! Timing the parts of a fit, each by itself.

use crate::checkpoint::Automatic;
use crate::config::{Capture, Config};
use crate::data::{self, LabelSchema, Position, Sample};
use crate::error::catching;
use crate::fit::Fit;
use crate::infer::{Batching, Detector, Selection, evaluate};
use crate::runtime::{Hardware, Ranks, Shard};
use crate::tasks::task_of;
use crate::train::self_check::Proof;
use crate::train::step::{Step, StepParams, Work};
use crate::train::{Summary, median, prepare};
use crate::{Result, files};
use plumbline_accel::Recorder;
use serde::Serialize;
use std::path::Path;
use std::time::Instant;

/// Passes before the timed ones. They pay for plans, compilation and capture.
const WARM_UP: usize = 2;

/// What [`bench`] measured.
pub struct Bench {
    /// The length of the timed fit.
    pub epochs: usize,
    /// That fit's summary.
    pub fit: Summary,
    /// Its parts, each timed by itself.
    pub parts: Timings,
}

/// Times are in milliseconds, and medians where something is repeated.
#[derive(Serialize)]
#[expect(missing_docs, reason = "the names and the comments on the groups describe the fields")]
pub struct Timings {
    pub device: String,
    pub capture: String,
    pub kernels: String,
    /// The training images on the device, in host memory and on disk.
    pub images: [usize; 3],
    pub read_and_decode_ms: f64,
    /// The loader's threads with nothing else running: the mean for a batch.
    pub loader_ms: f64,
    /// An eager step that waits for the device after each part.
    pub input_ms: f64,
    pub forward_ms: f64,
    pub loss_ms: f64,
    pub backward_ms: f64,
    pub update_ms: f64,
    /// The step as a fit runs it, on a batch that is at hand.
    pub step_ms: f64,
    /// The same on noise with small objects.
    pub step_10_objects_ms: f64,
    pub step_1000_objects_ms: f64,
    pub validation_ms: f64,
}

/// Times a short fit, and then each part of it `repeats` times. `on_stage` is told what is being timed.
pub fn bench(config: Config, repeats: usize, mut on_stage: impl FnMut(&str)) -> Result<Bench> {
    let (scratch, batch, epochs) = (files::scratch()?, config.trainer.batch, config.trainer.epochs);
    // The fit comes first, so that its time includes the warm-up.
    on_stage(&format!("timing a fit of {epochs} epochs"));
    let fit = Fit::new(config.clone(), scratch.path()).run()?;
    on_stage("timing the parts");
    let parts = catching(|| measure(config, repeats, scratch.path())).map_err(|error| error.at_batch(batch))?;
    Ok(Bench { epochs, fit, parts })
}

/// `scratch` is where a fit would write. Nothing is written.
fn measure(mut config: Config, repeats: usize, scratch: &Path) -> Result<Timings> {
    let automatic = Automatic::of(&config);
    let (hardware, Proof { capture, .. }) = prepare::machine(&mut config, &Ranks::default(), automatic, false)?;
    let mut clock = Clock::start(&hardware);
    if prepare::weights(&mut config)?.is_none() {
        // Only for the settings that it fills in: the values of the weights do not change the time.
        crate::train::pretrained::Pretrained::load(&mut config, &mut |_, _| {})?;
    }
    let (mut config, data) = prepare::data(config, &hardware, scratch, prepare::Origin::Random, &mut |_| {})?;
    let read_and_decode_ms = clock.lap();

    let (task, batch, side) = (task_of(&config, &data.schema), config.trainer.batch, config.data.size);
    (config.trainer.epochs, config.trainer.accumulate) = ((repeats * batch).div_ceil(data.train.items.len()), 1);
    config.data.close_mosaic = 0;
    let samples = std::thread::scope(|scope| -> Result<_> {
        let mut stream = data::training_samples(
            scope,
            &config,
            task.clone(),
            &data.train,
            Position { epoch: 0, sample: 0 },
            Shard::WHOLE,
        );
        (0..repeats).try_fold(Vec::new(), |_, _| stream.by_ref().take(batch).collect())
    })?;
    let loader_ms = clock.lap() / repeats as f64;

    let step_for = |schema: &LabelSchema| {
        let recorder = (hardware.gpu.is_some() && capture != Capture::Off).then(Recorder::cuda).transpose()?;
        Step::new(&config, Work::new(&config, schema, &hardware, true), data.resident.as_ref(), recorder, None)
    };
    let params = StepParams::single(1e-4, 0.5);
    let mut step = step_for(&data.schema)?;
    let [input_ms, forward_ms, loss_ms, backward_ms, update_ms] = clock.medians(repeats, |clock| {
        let (batch, input) = (step.load(&samples, params)?, clock.lap());
        let (pass, forward) = (step.work.engine.forward(&batch.images), clock.lap());
        let (output_grads, loss) = (step.work.output_grads(&pass.outputs, &batch.targets, None)?, clock.lap());
        let ((), backward) = (step.work.backward(pass, &output_grads)?, clock.lap());
        step.work.update();
        Ok([input, forward, loss, backward, clock.lap()])
    })?;
    let [step_ms] = clock.medians(repeats, |clock| step.run(&samples, params).map(|_| [clock.lap()]))?;

    let averages = [&step.work.state.average_weights, &step.work.state.average_statistics];
    let mut detector = Detector::new(
        &config,
        &task,
        &step.work.engine.network,
        averages,
        &hardware,
        Selection::for_scoring(false, 0),
    )?;
    let [validation_ms] = clock.medians(1, |clock| {
        evaluate(&mut detector, &data.validation, data.schema.classes.len(), Batching::of_rank(&config, Shard::WHOLE))
            .map(|_| [clock.lap()])
    })?;
    drop((detector, step));

    let mut step = step_for(&LabelSchema::synthetic())?;
    let task = step.work.task().clone();
    let mut with_objects = |count| {
        let sample = |seed| Sample::synthetic(&*task, seed, side, count, side as f64 / 16.0);
        let samples: Vec<_> = (0..batch as u64).map(sample).collect();
        clock.medians(repeats, |clock| step.run(&samples, params).map(|_| [clock.lap()]))
    };
    let ([step_10_objects_ms], [step_1000_objects_ms]) = (with_objects(10)?, with_objects(1000)?);
    Ok(Timings {
        device: hardware.to_string(),
        capture: step.capture().to_string(),
        kernels: hardware.kernels.to_string(),
        images: data.train.spread(),
        read_and_decode_ms,
        loader_ms,
        input_ms,
        forward_ms,
        loss_ms,
        backward_ms,
        update_ms,
        step_ms,
        step_10_objects_ms,
        step_1000_objects_ms,
        validation_ms,
    })
}

struct Clock<'a> {
    hardware: &'a Hardware,
    since: Instant,
}

impl<'a> Clock<'a> {
    fn start(hardware: &'a Hardware) -> Self {
        Self { hardware, since: Instant::now() }
    }

    /// The milliseconds since the last lap, once the device has caught up.
    fn lap(&mut self) -> f64 {
        self.hardware.wait();
        1000.0 * std::mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64()
    }

    fn medians<const N: usize>(
        &mut self,
        repeats: usize,
        mut laps: impl FnMut(&mut Self) -> Result<[f64; N]>,
    ) -> Result<[f64; N]> {
        let all = (0..WARM_UP + repeats).map(|_| laps(self)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|part| median(all[WARM_UP..].iter().map(|laps| laps[part]))))
    }
}
