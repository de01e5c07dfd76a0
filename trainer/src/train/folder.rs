//! A run's folder, and the thread that writes its checkpoints.

pub use crate::checkpoint::{BEST, LAST};
use crate::checkpoint::{Epoch, Header, Progress, Snapshot};
use crate::config::RunConfig;
use crate::files::Draft;
use crate::infer::ReportData;
use crate::train::{Start, Summary};
use crate::{Code, Error, Result, files};
use plumbline_findings::Finding;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

pub const CONFIG: &str = "config.toml";
pub const METRICS: &str = "metrics.jsonl";
const SUMMARY: &str = "summary.json";
/// The file in a run's folder that holds its report.
pub const REPORT: &str = "report.html";
/// TensorBoard reads the files with `tfevents` in their names.
pub const EVENTS: &str = "events.out.tfevents.0.plumbline";
const ALL: [&str; 7] = [LAST, BEST, SUMMARY, METRICS, CONFIG, REPORT, EVENTS];

/// Writes the files of a run's folder that are only for people to look at: [`EVENTS`] and [`REPORT`].
pub trait Reporter: Sync {
    /// Called on the checkpoint thread, with all epochs so far.
    fn epochs_saved(&self, folder: &Path, epochs: &[Epoch]) -> Result<()>;

    fn run_finished(&self, folder: &Path, report: &ReportData<'_>) -> Result<()>;
}

pub fn refuse_existing_run(path: &Path) -> Result<()> {
    let Some(name) = ALL.iter().find(|name| path.join(name).exists()) else { return Ok(()) };
    let help = "continue it with --resume, choose another --out, or replace it with --overwrite";
    Err(Finding::error(Code::RunExists, format!("this folder holds a run already: it has a {name}"), help)
        .in_file(path)
        .into())
}

/// Held by one process at a time.
pub struct RunFolder {
    path: PathBuf,
    config: String,
    header: Arc<Header>,
    reporter: &'static dyn Reporter,
    /// Set while the folder still holds the run that this one replaces.
    holds_old_run: bool,
    /// The initial weights, until the first save. They may be the best.
    initial: Option<Snapshot>,
    writing: Option<JoinHandle<Result<()>>>,
    _lock: File,
}

impl RunFolder {
    pub fn lock(path: &Path, config: &RunConfig, header: &Header, reporter: &'static dyn Reporter) -> Result<Self> {
        files::create_folder(path)?;
        let busy =
            || Finding::error(Code::RunBusy, "another process is training in this folder", "wait for it, or stop it");
        Ok(Self {
            path: path.to_owned(),
            config: config.to_config().to_toml(false),
            header: Arc::new(header.clone()),
            reporter,
            holds_old_run: false,
            initial: None,
            writing: None,
            _lock: files::lock(path, busy)?,
        })
    }

    /// Writes the settings. A run that is being replaced stays whole until the first save, which writes them then.
    pub fn begin(&mut self, start: Start) -> Result<()> {
        if start == Start::Fresh {
            // Checked again under the lock: another process may have started a run meanwhile.
            refuse_existing_run(&self.path)?;
        }
        self.holds_old_run = start == Start::Replacing && refuse_existing_run(&self.path).is_err();
        if self.holds_old_run {
            Ok(())
        } else {
            files::write_atomically(&self.path.join(CONFIG), self.config.as_bytes())
        }
    }

    pub fn holds_old_run(&self) -> bool {
        self.holds_old_run
    }

    pub fn keep_initial(&mut self, snapshot: Snapshot) {
        self.initial = Some(snapshot);
    }

    /// Starts writing, once the previous write has ended.
    ///
    /// `last.safetensors` is written after the other files. If the process is killed before that, the run resumes from
    /// the previous checkpoint and writes them again.
    pub fn save(&mut self, snapshot: Snapshot, progress: Progress, is_best: bool) -> Result<()> {
        self.wait()?;
        let (path, config, header, reporter) =
            (self.path.clone(), self.config.clone(), self.header.clone(), self.reporter);
        let (initial, replaces) = (self.initial.take(), std::mem::take(&mut self.holds_old_run));
        self.writing = Some(std::thread::spawn(move || {
            let draft = replaces.then(|| Draft::new(&path)).transpose()?;
            let (folder, tensors) = (draft.as_ref().map_or(&path, |draft| &draft.folder), snapshot.tensors());
            let header_after = |epoch| header.with_threshold(progress.best_threshold(epoch));
            let header = header_after(progress.epochs.len());
            if is_best {
                tensors.write_average(&folder.join(BEST), &header)?;
            } else if let Some(initial) = initial {
                initial.tensors().write_average(&folder.join(BEST), &header_after(0))?;
            }
            let lines: String =
                progress.epochs.iter().map(|epoch| serde_json::json!(epoch).to_string() + "\n").collect();
            files::write_atomically(&folder.join(METRICS), lines.as_bytes())?;
            reporter.epochs_saved(folder, &progress.epochs)?;
            tensors.write(&folder.join(LAST), &header, progress)?;
            draft.map_or(Ok(()), |draft| replace_run(&path, draft, &config))
        }));
        Ok(())
    }

    pub fn wait(&mut self) -> Result<()> {
        self.writing.take().map_or(Ok(()), |thread| thread.join().expect("the checkpoint thread panicked"))
    }

    pub fn write_summary(&self, summary: &Summary) -> Result<()> {
        files::write_atomically(&self.path.join(SUMMARY), format!("{:#}\n", serde_json::json!(summary)).as_bytes())
    }
}

/// Puts the first files of a new run in the place of the old run's, and touches no other file.
fn replace_run(path: &Path, draft: Draft, config: &str) -> Result<()> {
    files::write_atomically(&draft.folder.join(CONFIG), config.as_bytes())?;
    for name in ALL.iter().filter(|name| path.join(name).exists() && !draft.folder.join(name).exists()) {
        std::fs::remove_file(path.join(name)).map_err(|cause| Error::io("remove the file", &path.join(name), cause))?;
    }
    draft.publish(path)
}

impl Drop for RunFolder {
    /// A run that fails still leaves its last good checkpoint. Its own error is the one to report.
    fn drop(&mut self) {
        let _ = self.writing.take().map(JoinHandle::join);
    }
}
