//! A training run, from settings to a folder of results.

mod agreement;
pub mod bench;
mod folder;
mod prepare;
mod records;
mod run;
mod transfer;

pub use folder::{LAST, REPORT};
pub use records::{Epoch, Event, Progress, Steps, Summary, median, metrics_of};

use crate::checkpoint::Checkpoint;
use crate::config::{Capture, Config};
use crate::device::Hardware;
use crate::error::catching;
use crate::objective::Objective;
use crate::predict::{Detector, Selection};
use crate::ranks::{Abandon, Devices, Launch, Ranks};
use crate::report::Report;
use crate::step::{Step, Work, choose_capture};
use crate::{Result, counted, evaluate, files};
use folder::RunFolder;
use plumbline_accel::Recorder;
use plumbline_findings::Finding;
use run::Run;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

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
        self.run_among(&Ranks::default())
    }

    /// Trains as one rank of a job. The process must then end by `exit_now`.
    pub(crate) fn run_as_rank(self, launch: Launch, abandon: Abandon) -> Result<Summary> {
        let (facts, timeout) = (agreement::on_arrival(&self.config, self.start), self.config.trainer.rank_timeout);
        self.run_among(&Ranks::join(launch, facts, Duration::from_secs(timeout as u64), abandon)?)
    }

    fn run_among(self, ranks: &Ranks) -> Result<Summary> {
        let batch = self.config.trainer.batch;
        catching(|| self.train(ranks)).map_err(|error| ranks.fail(error.at_batch(batch)))
    }

    fn train(self, ranks: &Ranks) -> Result<Summary> {
        let clock = Instant::now();
        let Self { mut config, out, start, objective, mut listener, stop } = self;
        let mut say = |finding: &Finding| listener(Event::Finding(finding));
        if start == Start::Fresh && ranks.leads() {
            folder::refuse_existing_run(&out)?;
        }
        let hardware = prepare::machine(&mut config, ranks)?;
        let capture = choose_capture(config.model.capture, hardware.gpu.is_some(), objective.is_some())?;
        ranks.agree("hardware", || agreement::on_hardware(&hardware, capture))?;
        ranks.connect(hardware.device)?;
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
        let folder = ranks.leads().then(|| RunFolder::lock(&out, &config, &data.subject)).transpose()?;

        let mut progress = Progress {
            data_sha256: data.sha256.clone(),
            own_objective: objective.is_some(),
            world_size: ranks.part().count,
            ..Progress::default()
        };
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
        let run = Run {
            config: &config,
            data: &data,
            step,
            detector,
            ranks,
            last_evaluation: None,
            folder,
            progress,
            clock,
            listener: &mut *listener,
            stop,
        };

        checkpoint.into_iter().try_for_each(|checkpoint| run.restore(&checkpoint))?;
        ranks.agree("data", || agreement::on_data(&run))?;
        ranks.agree("first state", || agreement::on_state(&run))?;
        if let Some(folder) = &run.folder {
            match start {
                // Again, now that no other process can start one.
                Start::Fresh => folder::refuse_existing_run(&out)?,
                Start::Replacing => folder.clear()?,
                Start::Resuming => {}
            }
            folder.write_config()?;
        }
        complete(run, &hardware, &out)
    }
}

/// Trains what is left of a run that is ready, and writes its summary and its report.
fn complete(mut run: Run<'_, '_>, hardware: &Hardware, out: &Path) -> Result<Summary> {
    let (description, steps_done) = (describe(&run, hardware, out), run.steps_done());
    let (steps, epochs_done) = (run.steps_per_epoch() * run.config.trainer.epochs, run.progress.epochs.len());
    (run.listener)(Event::Started { description: &description, steps, steps_done });

    let finished = run.train()?;
    if finished && run.progress.epochs.len() == epochs_done {
        run.validate()?;
    }
    run.ranks.agree("last state", || agreement::on_state(&run))?;
    run.ranks.disband()?;
    if !finished {
        let message = format!("stopped after step {} of {steps}, and saved", run.steps_done());
        let devices = run.config.trainer.device.as_ref().map_or(1, Devices::count);
        let how = if run.ranks.part().count > devices { ", under the same launcher" } else { "" };
        let help = format!("continue with `plumb-train fit --resume {}`{how}", files::shell_word(out));
        return Err(Finding::error("interrupted", message, help).into());
    }
    let summary =
        Summary::new(&run.progress, run.state_sha256(), hardware.reserved_mib()?, environment(&run, hardware));
    if let Some((folder, evaluation)) = run.folder.as_ref().zip(run.last_evaluation.as_ref()) {
        folder.write_summary(&summary)?;
        let report = Report {
            title: &out.display().to_string(),
            evaluation,
            split: &run.data.validation_name,
            sources: &run.data.validation,
            subject: &run.data.subject,
            config: run.config,
            epochs: &run.progress.epochs,
        };
        report.write(&out.join(REPORT))?;
    }
    Ok(summary)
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
    let [kind_then, kind_now] = [then, now].map(|settings| settings.device.as_ref().map(Devices::kind));
    if (kind_then, then.precision, then.threads) != (kind_now, now.precision, now.threads)
        || checkpoint.config.model.kernels != config.model.kernels
    {
        let message = "the device, precision, kernels or thread count differ from those that the run began with";
        say(&Finding::note("machine-changed", message, "the result may differ from an unbroken run's by rounding"));
    }
    if stored.world_size != fresh.world_size {
        let message = format!("the world size was {}, and is now {}", stored.world_size, fresh.world_size);
        let help =
            "the samples stay the same, but the norms see other groups of them, so the result will differ a little";
        say(&Finding::note("machine-changed", message, help));
    }
    Ok(Progress { world_size: fresh.world_size, ..stored.clone() })
}

fn describe(run: &Run<'_, '_>, hardware: &Hardware, out: &Path) -> String {
    let (config, data, network) = (run.config, run.data, &run.step.work.engine.network);
    let objects: usize = data.train.items.iter().map(|item| item.objects.len()).sum();
    let (train, validation, classes) = (
        counted(data.train.items.len(), "training image"),
        counted(data.validation.items.len(), "validation image"),
        data.subject.classes.len(),
    );
    let task = config.model.task.map(|task| task.to_string()).unwrap_or_default();
    let ranks = match run.ranks.part().count {
        1 => String::new(),
        count => format!("; {count} ranks with up to {} each", counted(config.trainer.batch.div_ceil(count), "image")),
    };
    let (millions, gflops) = (network.parameters.count() as f64 / 1e6, network.gflops(config.side()));
    [
        format!(
            "data     {train}, {}, classes: {classes}; {validation} from {}",
            counted(objects, "object"),
            data.validation_name
        ),
        format!(
            "network  {task}, scale {}, {} px: {millions:.2} M parameters, {gflops:.1} GFLOPs",
            config.model.scale(),
            config.side()
        ),
        format!("device   {hardware}, capture {}, kernels {}{ranks}", run.step.capture(), hardware.kernels),
        format!(
            "run      {}: {} of {}",
            out.display(),
            counted(config.trainer.epochs, "epoch"),
            counted(run.steps_per_epoch(), "step")
        ),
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
