//! Setting a run up, and finishing it.

use super::describe::{describe, environment};
use super::folder::{self, RunFolder};
use super::prepare::Origin;
use super::pretrained::Pretrained;
use super::resume::{keep_choices, resumable};
use super::run::Run;
use super::self_check::Proof;
use super::{agreement, prepare, transfer};
use crate::checkpoint::{Automatic, Checkpoint, Progress};
use crate::config::{Capture, Config};
use crate::data::{Role, objects_in};
use crate::infer::{Detector, ReportData, Selection};
use crate::loss::Objective;
use crate::runtime::{Abandon, Hardware, Launch, Ranks};
use crate::train::step::{Step, Work};
use crate::train::{Event, Reporter, Summary};
use crate::{Code, Result, files};
use plumbline_accel::Recorder;
use plumbline_findings::Finding;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Fresh,
    Replacing,
    Resuming,
}

/// What a caller asks to be trained. [`Fit`](crate::Fit) describes the fields.
pub struct Job<'a> {
    pub config: Config,
    pub out: PathBuf,
    pub start: Start,
    pub objective: Option<Box<dyn Objective + 'a>>,
    pub listener: Box<dyn FnMut(Event<'_>) + 'a>,
    pub stop: Option<&'a AtomicBool>,
}

impl Job<'_> {
    /// Waits for the other ranks, which must have been asked for the same job.
    pub fn join(&self, launch: Launch, abandon: Abandon) -> Result<Ranks> {
        let timeout = Duration::from_secs(self.config.trainer.rank_timeout as u64);
        Ranks::join(launch, agreement::on_arrival(&self.config, self.start), timeout, abandon)
    }

    pub fn train(self, ranks: &Ranks, reporter: &'static dyn Reporter) -> Result<Summary> {
        let clock = Instant::now();
        let Self { mut config, out, start, objective, mut listener, stop } = self;
        if start == Start::Fresh && ranks.is_leader() {
            folder::refuse_existing_run(&out)?;
        }
        // A run that was killed in its first epoch has no checkpoint, and starts again.
        let last = out.join(folder::LAST);
        let continues = start == Start::Resuming && last.exists();
        let checkpoint = continues.then(|| Checkpoint::read(&last)).transpose()?;
        let automatic = match &checkpoint {
            Some(checkpoint) => keep_choices(checkpoint, &mut config),
            None => Automatic::of(&config),
        };
        let (hardware, proof) = prepare::machine(&mut config, ranks, automatic, objective.is_some())?;
        proof.warnings(&hardware).iter().for_each(|warning| listener(Event::Finding(warning)));
        ranks.agree("hardware", || agreement::on_hardware(&hardware, proof.capture))?;
        ranks.connect(hardware.device)?;
        let source = if continues { None } else { prepare::weights(&mut config)? };
        if start == Start::Replacing && config.model.weights.parent() == Some(&files::resolved(&out)) {
            let message = "this would replace the checkpoint that it starts from";
            return Err(Finding::error(Code::Weights, message, "choose another --out")
                .in_file(&config.model.weights)
                .into());
        }
        let mut on_download = |done, size| listener(Event::Downloading { done, size });
        let backbone =
            if continues || source.is_some() { None } else { Pretrained::load(&mut config, &mut on_download)? };
        let mut say = |finding: &Finding| listener(Event::Finding(finding));
        let origin = checkpoint.as_ref().map(Origin::Resumed).or(source.as_ref().map(Origin::Weights));
        let (config, data) = prepare::data(config, &hardware, &out, origin.unwrap_or(Origin::Random), &mut say)?;
        let folder = ranks.is_leader().then(|| RunFolder::lock(&out, &config, &data.header, reporter)).transpose()?;

        let mut progress = Progress {
            data_sha256: data.sha256.clone(),
            own_objective: objective.is_some(),
            world_size: ranks.shard().count,
            scores_only_reported: data.role != Role::Validation,
            automatic,
            ..Progress::default()
        };
        if let Some(checkpoint) = &checkpoint {
            progress = resumable(checkpoint, &config, &progress, data.manifest.as_ref(), &mut say)?;
        }

        let work = Work::new(&config, &data.schema, &hardware, objective.is_none());
        let scores_initial_weights = source.is_some() && data.role == Role::Validation;
        if let Some(backbone) = backbone {
            backbone.store(&work.engine.network, &work.state);
        }
        if let Some(source) = source {
            say(&transfer::transfer(&source, &data.schema, &work));
        }
        let averages = [&work.state.average_weights, &work.state.average_statistics];
        let objects = data.validation.items.iter().map(objects_in).max().unwrap_or(0);
        let mut detector = Detector::new(
            &config,
            work.task(),
            &work.engine.network,
            averages,
            &hardware,
            Selection::for_scoring(false, objects),
        )?;
        let recorder = (hardware.gpu.is_some() && proof.capture != Capture::Off).then(Recorder::cuda).transpose()?;
        detector.set_recorder(recorder.clone());
        let mut step = Step::new(&config, work, data.resident.as_ref(), recorder, objective)?;
        if automatic.capture {
            step.allow_fallback();
        }
        let mut run = Run {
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
        run.folder.as_mut().map_or(Ok(()), |folder| folder.begin(start))?;
        if scores_initial_weights {
            run.score_initial_weights()?;
        }
        complete(run, &hardware, &proof, &out, reporter)
    }
}

/// Trains the remaining epochs, and writes the summary and the report.
fn complete(
    mut run: Run<'_, '_>,
    hardware: &Hardware,
    proof: &Proof,
    out: &Path,
    reporter: &dyn Reporter,
) -> Result<Summary> {
    let (description, steps_done) = (describe(&run, hardware, proof, out), run.steps_done());
    let steps = run.steps_per_epoch() * run.config.trainer.epochs;
    (run.listener)(Event::Started { description: &description, steps, steps_done });

    let finished = run.train()?;
    run.ranks.agree("last state", || agreement::on_state(&run))?;
    run.ranks.disband()?;
    if run.folder.as_ref().is_some_and(RunFolder::holds_old_run) {
        let message = "stopped in the first epoch. Nothing was saved, and the folder still holds the earlier run";
        return Err(Finding::error(Code::Interrupted, message, "run the same command to start again").into());
    }
    if !finished {
        let message = format!("stopped after step {} of {steps}, and saved", run.steps_done());
        let devices = run.config.trainer.device.count();
        let how = if run.ranks.shard().count > devices { ", under the same launcher" } else { "" };
        let help = format!("continue with `plumb-train fit --resume {}`{how}", files::shell_word(out));
        return Err(Finding::error(Code::Interrupted, message, help).into());
    }
    let summary = Summary::new(
        &run.progress,
        run.data,
        run.state_sha256(),
        hardware.reserved_mib()?,
        environment(&run, hardware),
    );
    if let Some(folder) = &run.folder {
        folder.write_summary(&summary)?;
        let (evaluation, weights) = run.evaluate_best(&out.join(folder::BEST))?;
        let report = ReportData {
            title: files::last_name(&files::resolved(out)),
            weights,
            evaluation: &evaluation,
            split: &run.data.validation_name,
            sources: &run.data.validation,
            schema: &run.data.schema,
            config: run.config,
            epochs: &run.progress.epochs,
        };
        reporter.run_finished(out, &report)?;
    }
    Ok(summary)
}
