//! A run's folder, and the thread that writes its checkpoints.

use crate::checkpoint::{Epoch, Progress, Snapshot};
use crate::config::RunConfig;
use crate::data::LabelSchema;
use crate::infer::ReportData;
use crate::train::Summary;
use crate::{Code, Error, Result, files};
use plumbline_findings::Finding;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

pub const CONFIG: &str = "config.toml";
/// The file in a run's folder that holds the latest state.
pub const LAST: &str = "last.safetensors";
const BEST: &str = "best.safetensors";
const METRICS: &str = "metrics.jsonl";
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
    schema: LabelSchema,
    reporter: &'static dyn Reporter,
    writing: Option<JoinHandle<Result<()>>>,
    _lock: File,
}

impl RunFolder {
    pub fn lock(
        path: &Path,
        config: &RunConfig,
        schema: &LabelSchema,
        reporter: &'static dyn Reporter,
    ) -> Result<Self> {
        files::create_folder(path)?;
        let lock = File::open(path).map_err(|cause| Error::io("open the folder", path, cause))?;
        // Any other failure means that the file system has no locks. The run then goes on without one.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let finding =
                Finding::error(Code::RunBusy, "another process is training in this folder", "wait for it, or stop it");
            return Err(finding.in_file(path).into());
        }
        Ok(Self {
            path: path.to_owned(),
            config: config.to_config().to_toml(false),
            schema: schema.clone(),
            reporter,
            writing: None,
            _lock: lock,
        })
    }

    /// Removes a run's own files, and no others.
    pub fn clear(&self) -> Result<()> {
        let mut present = ALL.iter().map(|name| self.path.join(name)).filter(|file| file.exists());
        present.try_for_each(|file| {
            std::fs::remove_file(&file).map_err(|cause| Error::io("remove the file", &file, cause))
        })
    }

    pub fn write_config(&self) -> Result<()> {
        files::write_atomically(&self.path.join(CONFIG), self.config.as_bytes())
    }

    /// Starts writing, once the previous write has ended.
    ///
    /// `last.safetensors` is written after the other files. If the process is killed before that, the run resumes from
    /// the previous checkpoint and writes them again.
    pub fn save(&mut self, snapshot: Snapshot, progress: Progress, is_best: bool) -> Result<()> {
        self.wait()?;
        let (path, config, schema) = (self.path.clone(), self.config.clone(), self.schema.clone());
        let reporter = self.reporter;
        self.writing = Some(std::thread::spawn(move || {
            let tensors = snapshot.tensors();
            if is_best {
                tensors.write_average(&path.join(BEST), config.clone(), schema.clone(), &progress)?;
            }
            let lines: String =
                progress.epochs.iter().map(|epoch| serde_json::json!(epoch).to_string() + "\n").collect();
            files::write_atomically(&path.join(METRICS), lines.as_bytes())?;
            reporter.epochs_saved(&path, &progress.epochs)?;
            tensors.write(&path.join(LAST), config, schema, progress)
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

impl Drop for RunFolder {
    /// A run that fails still leaves its last good checkpoint. Its own error is the one to report.
    fn drop(&mut self) {
        let _ = self.writing.take().map(JoinHandle::join);
    }
}
