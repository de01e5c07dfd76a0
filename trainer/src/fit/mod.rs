//! A training run, from settings to a folder of results.

pub mod bench;
mod folder;
mod prepare;
mod records;
mod run;
mod transfer;

pub use records::{Epoch, Event, Progress, Steps, Summary, median, metrics_of};

use crate::checkpoint::Checkpoint;
use crate::config::{Capture, Config};
use crate::device::Hardware;
use crate::error::catching;
use crate::objective::Objective;
use crate::predict::{Detector, Selection};
use crate::report::Report;
use crate::step::{Step, Work, choose_capture};
use crate::{Result, evaluate, files};
use folder::RunFolder;
use plumbline_accel::Recorder;
use plumbline_findings::Finding;
use run::Run;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Instant;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    Fresh,
    Replacing,
    Resuming,
}

/// A training run, ready to start.
///
/// ```no_run
/// use plumbline_trainer::{Config, Fit};
///
/// let mut config = Config::default();
/// config.set("data.path", "ships")?;
/// config.set("trainer.epochs", "30")?;
/// let summary = Fit::new(config, "runs/ships").run()?;
/// println!("mAP50 {}", summary.metrics["map50"]);
/// # Ok::<(), plumbline_trainer::Error>(())
/// ```
pub struct Fit<'a> {
    config: Config,
    out: PathBuf,
    start: Start,
    objective: Option<Box<dyn Objective + 'a>>,
    listener: Box<dyn FnMut(Event<'_>) + 'a>,
    stop: Option<&'a AtomicBool>,
}

impl<'a> Fit<'a> {
    /// A new run. It refuses a folder that holds one already.
    pub fn new(config: Config, out: impl Into<PathBuf>) -> Self {
        Self { config, out: out.into(), start: Start::Fresh, objective: None, listener: Box::new(|_| {}), stop: None }
    }

    /// Continues the run in a folder, to the result that it would have had unbroken.
    pub fn resume(folder: impl Into<PathBuf>) -> Result<Self> {
        let folder = folder.into();
        if !folder.join(folder::CONFIG).is_file() {
            let message = format!("there is no run here: no {}", folder::CONFIG);
            return Err(Finding::error("no-run", message, "name the run's folder, or start a new run")
                .in_file(folder)
                .into());
        }
        Ok(Self { start: Start::Resuming, ..Self::new(Config::read(folder.join(folder::CONFIG))?, folder) })
    }

    /// Minimises this instead of the built-in loss.
    #[must_use]
    pub fn objective(self, objective: impl Objective + 'a) -> Self {
        Self { objective: Some(Box::new(objective)), ..self }
    }

    /// Receives notes, warnings and progress. The library itself prints nothing.
    #[must_use]
    pub fn on_event(self, listener: impl FnMut(Event<'_>) + 'a) -> Self {
        Self { listener: Box::new(listener), ..self }
    }

    /// Once `flag` is set, the run saves after its current update and ends with the finding `interrupted`.
    #[must_use]
    pub fn stop_on(self, flag: &'a AtomicBool) -> Self {
        Self { stop: Some(flag), ..self }
    }

    pub(crate) fn replacing(self) -> Self {
        Self { start: Start::Replacing, ..self }
    }

    pub(crate) fn config_mut(&mut self) -> &mut Config {
        &mut self.config
    }

    /// Trains on this thread. It sets libtorch's thread count and determinism for the whole process.
    pub fn run(self) -> Result<Summary> {
        let batch = self.config.trainer.batch;
        catching(|| self.train()).map_err(|error| error.at_batch(batch))
    }

    fn train(self) -> Result<Summary> {
        let clock = Instant::now();
        let Self { mut config, out, start, objective, mut listener, stop } = self;
        let mut say = |finding: &Finding| listener(Event::Finding(finding));
        if start == Start::Fresh {
            folder::refuse_existing_run(&out)?;
        }
        let hardware = prepare::machine(&mut config)?;
        let capture = choose_capture(config.model.capture, hardware.gpu.is_some(), objective.is_some())?;
        // A run that was killed in its first epoch has no checkpoint, and starts again.
        let last = out.join(folder::LAST);
        let continues = start == Start::Resuming && last.exists();
        let source = if continues { None } else { prepare::weights(&mut config)? };
        if start == Start::Replacing && config.model.weights.parent() == Some(&files::resolved(&out)) {
            let message = "this would replace the checkpoint that it starts from";
            return Err(Finding::error("weights", message, "choose another --out")
                .in_file(&config.model.weights)
                .into());
        }
        let data = prepare::data(&mut config, &hardware, &out, &mut say)?;
        let folder = RunFolder::lock(&out, &config, &data.subject)?;

        let mut progress =
            Progress { data_sha256: data.sha256.clone(), own_objective: objective.is_some(), ..Progress::default() };
        let checkpoint = continues.then(|| Checkpoint::read(&last)).transpose()?;
        if let Some(checkpoint) = &checkpoint {
            progress = resumable(checkpoint, &config, &progress, &mut say)?;
        }

        let work = Work::new(&config, &data.subject, &hardware, objective.is_none());
        if let Some(source) = source {
            say(&transfer::transfer(&source, &data.subject, &work.engine.network, &work.state));
        }
        let averages = [&work.state.average_weights, &work.state.average_statistics];
        let detector = Detector::new(
            &config,
            work.task(),
            &work.engine.network,
            averages,
            &hardware,
            Selection::for_scoring(false),
        )?;
        evaluate::caveats(&detector, &data.validation.items).iter().for_each(say);
        let recorder = (hardware.gpu.is_some() && capture != Capture::Off).then(Recorder::cuda).transpose()?;
        let step = Step::new(&config, work, data.resident.as_ref(), recorder, objective)?;
        let mut run = Run {
            config: &config,
            data: &data,
            step,
            detector,
            last_evaluation: None,
            folder,
            progress,
            clock,
            listener: &mut *listener,
            stop,
        };

        match (start, checkpoint) {
            // Again, now that no other process can start one.
            (Start::Fresh, _) => folder::refuse_existing_run(&out)?,
            (Start::Replacing, _) => run.folder.clear()?,
            (Start::Resuming, checkpoint) => checkpoint.map_or(Ok(()), |checkpoint| run.restore(&checkpoint))?,
        }
        run.folder.write_config()?;
        let (description, steps_done) = (describe(&run, &hardware, &out), run.steps_done());
        let steps = run.steps_per_epoch() * config.trainer.epochs;
        (run.listener)(Event::Started { description: &description, steps, steps_done });

        if !run.train()? {
            let message = format!("stopped after step {} of {steps}, and saved", run.steps_done());
            let help = format!("continue with `plumb-train fit --resume {}`", files::shell_word(&out));
            return Err(Finding::error("interrupted", message, help).into());
        }
        let summary = Summary::new(
            &run.progress,
            run.snapshot().tensors().sha256(),
            hardware.reserved_mib()?,
            environment(&run, &hardware),
        );
        run.folder.write_summary(&summary)?;
        let report = Report {
            title: &out.display().to_string(),
            evaluation: &run.evaluation()?,
            split: &data.validation_name,
            sources: &data.validation,
            subject: &data.subject,
            config: &config,
            epochs: &run.progress.epochs,
        };
        report.write(&out.join(folder::REPORT))?;
        Ok(summary)
    }
}

/// The checkpoint's progress, if it is of the same experiment as `config` and `fresh`.
fn resumable(
    checkpoint: &Checkpoint,
    config: &Config,
    fresh: &Progress,
    say: &mut dyn FnMut(&Finding),
) -> Result<Progress> {
    let refuse = |message: &str, help: &str| {
        Err(Finding::error("cannot-resume", message, help).in_file(&checkpoint.path).into())
    };
    let Some(stored) = &checkpoint.header.progress else {
        return refuse("this checkpoint holds only the averaged weights", "put the run's own last.safetensors back");
    };
    let differences = checkpoint.config.differences(config);
    if !differences.is_empty() {
        return refuse(&differences.join("; "), "resume with the run's own settings, or start a new run");
    }
    if stored.data_sha256 != fresh.data_sha256 {
        return refuse("the images or labels have changed since the run began", "restore them, or start a new run");
    }
    if stored.own_objective != fresh.own_objective {
        return refuse("the run began with another objective", "resume it from the program that began it");
    }
    let (then, now) = (&checkpoint.config.trainer, &config.trainer);
    if (then.device, then.precision, then.threads) != (now.device, now.precision, now.threads)
        || checkpoint.config.model.kernels != config.model.kernels
    {
        let message = "the device, precision, kernels or thread count differ from those that the run began with";
        say(&Finding::note("machine-changed", message, "the result may differ from an unbroken run's by rounding"));
    }
    Ok(stored.clone())
}

fn describe(run: &Run<'_, '_>, hardware: &Hardware, out: &Path) -> String {
    let (config, data, network) = (run.config, run.data, &run.step.work.engine.network);
    let objects: usize = data.train.items.iter().map(|item| item.objects.len()).sum();
    let (train, validation, classes) =
        (data.train.items.len(), data.validation.items.len(), data.subject.classes.len());
    let task = config.model.task.map(|task| task.to_string()).unwrap_or_default();
    let (millions, gflops) = (network.parameters.count() as f64 / 1e6, network.gflops(config.side()));
    [
        format!("data     {train} training images, {objects} objects, classes: {classes}; {validation} validation images from {}", data.validation_name),
        format!("network  {task}, scale {}, {} px: {millions:.2} M parameters, {gflops:.1} GFLOPs", config.model.scale(), config.side()),
        format!("device   {hardware}, capture {}, kernels {}", run.step.capture(), hardware.kernels),
        format!("run      {}: {} epochs of {} steps", out.display(), config.trainer.epochs, run.steps_per_epoch()),
    ]
    .join("\n")
}

fn environment(run: &Run<'_, '_>, hardware: &Hardware) -> BTreeMap<&'static str, String> {
    BTreeMap::from([
        ("plumb_train", env!("CARGO_PKG_VERSION").to_owned()),
        ("libtorch", plumbline_accel::libtorch_version()),
        ("platform", format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS)),
        ("device", hardware.gpu.as_ref().map_or("cpu".to_owned(), |gpu| gpu.name.clone())),
        ("precision", hardware.precision.to_string()),
        ("capture", run.step.capture().to_string()),
        ("kernels", hardware.kernels.to_string()),
        ("threads", tch::get_num_threads().to_string()),
    ])
}
