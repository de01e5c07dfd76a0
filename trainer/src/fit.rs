//! The public way to train: the loop of `train`, joined to the report and the TensorBoard events of `report`.

use crate::config::{Config, Devices};
use crate::error::catching;
use crate::loss::Objective;
use crate::report::RunReporter;
use crate::runtime::{Launch, Ranks};
use crate::train::{CONFIG, Event, Job, Start, Summary};
use crate::{Code, Error, Result};
use plumbline_findings::Finding;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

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
pub struct Fit<'a>(Job<'a>);

impl<'a> Fit<'a> {
    /// A new run. It refuses a folder that holds one already.
    pub fn new(config: Config, out: impl Into<PathBuf>) -> Self {
        Self(Job {
            config,
            out: out.into(),
            start: Start::Fresh,
            objective: None,
            listener: Box::new(|_| {}),
            stop: None,
        })
    }

    /// Continues the run in a folder. The result is the same as if it had never stopped.
    pub fn resume(folder: impl Into<PathBuf>) -> Result<Self> {
        let folder = folder.into();
        if !folder.join(CONFIG).is_file() {
            let message = format!("there is no run here: no {CONFIG}");
            return Err(Finding::error(Code::NoRun, message, "name the run's folder, or start a new run")
                .in_file(folder)
                .into());
        }
        Ok(Self(Job { start: Start::Resuming, ..Self::new(Config::read(folder.join(CONFIG))?, folder).0 }))
    }

    /// Like [`Fit::resume`], on a machine that may differ. `change` may set the device, the threads, the path of the data
    /// and the like. It may also raise `trainer.epochs`, to extend the run. Any other change is an error.
    pub fn resume_with(
        folder: impl Into<PathBuf>,
        launch: Option<&Launch>,
        change: impl FnOnce(&mut Config) -> Result<()>,
    ) -> Result<Self> {
        let Self(mut job) = Self::resume(folder)?;
        let stored = job.config.clone();
        if launch.is_some_and(|launch| launch.size > 1) {
            // The stored device is rank 0's, or a list for another number of ranks.
            job.config.trainer.device.0 = stored.trainer.device.0.as_ref().map(Devices::kind);
        }
        change(&mut job.config)?;
        let differences = stored.differences(&job.config);
        if !differences.is_empty() {
            let help = "a resumed run keeps its settings, and its total of epochs may only rise: drop the flag, \
                        or start a new run from its checkpoint with --weights";
            return Err(Finding::error(Code::CannotResume, differences.join("; "), help).in_file(job.out).into());
        }
        Ok(Self(job))
    }

    /// Replaces the run that the folder holds, if it holds one.
    #[must_use]
    pub fn overwrite(self) -> Self {
        Self(Job { start: Start::Replacing, ..self.0 })
    }

    /// Minimises this instead of the built-in loss.
    #[must_use]
    pub fn objective(self, objective: impl Objective + 'a) -> Self {
        Self(Job { objective: Some(Box::new(objective)), ..self.0 })
    }

    /// Receives notes, warnings and progress. The library itself prints nothing.
    #[must_use]
    pub fn on_event(self, listener: impl FnMut(Event<'_>) + 'a) -> Self {
        Self(Job { listener: Box::new(listener), ..self.0 })
    }

    /// Once `flag` is set, the run saves after its current update and ends with the finding `interrupted`.
    #[must_use]
    pub fn stop_on(self, flag: &'a AtomicBool) -> Self {
        Self(Job { stop: Some(flag), ..self.0 })
    }

    /// The settings that the run will start from.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Trains on this thread. It sets libtorch's thread count and determinism for the whole process.
    pub fn run(self) -> Result<Summary> {
        self.run_among(&Ranks::default())
    }

    /// Trains as one rank of a job. `abandon` is called on another thread if the job fails while this one is stuck.
    /// Afterwards the process must exit without running destructors, since libtorch's would wait for the other ranks.
    pub fn run_as_rank(self, launch: Launch, abandon: fn(&Error) -> !) -> Result<Summary> {
        let ranks = self.0.join(launch, abandon)?;
        self.run_among(&ranks)
    }

    fn run_among(self, ranks: &Ranks) -> Result<Summary> {
        let batch = self.0.config.trainer.batch;
        catching(|| self.0.train(ranks, &RunReporter)).map_err(|error| ranks.fail(error.at_batch(batch)))
    }
}
