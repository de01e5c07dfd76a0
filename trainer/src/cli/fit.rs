use super::flags::{AFTER_HELP, Dotted, Flags};
use super::progress::{Display, headline};
use super::{INTERRUPTED, print, tell};
use crate::files::resolved;
use crate::{Event, Fit, Result, Summary};
use plumbline_findings::Finding;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

/// Train a detector
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// The run's folder [default: a new one under runs/, named after the data set]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the run in --out
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Continue the run in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["out", "config", "preset", "overwrite"])]
    resume: Option<PathBuf>,
}

pub fn run(arguments: Arguments, dotted: Dotted) -> Result<()> {
    let (fit, out) = if let Some(named) = &arguments.resume {
        let is_checkpoint = named.is_file() && named.file_name().is_some_and(|name| name == "last.safetensors");
        let folder = &if is_checkpoint { resolved(named).with_file_name("") } else { named.clone() };
        let mut fit = Fit::resume(folder)?;
        let stored = fit.config_mut().clone();
        arguments.flags.apply(fit.config_mut(), dotted)?;
        let differences = stored.differences(fit.config_mut());
        if !differences.is_empty() {
            let help = "a resumed run keeps its settings: drop the flag, or start a new run from its checkpoint with --weights";
            return Err(Finding::error("cannot-resume", differences.join("; "), help).in_file(folder).into());
        }
        (fit, folder.clone())
    } else {
        let config = arguments.flags.config(dotted)?;
        let out = arguments.out.unwrap_or_else(|| unused_folder(&dataset_name(&config.data.path)));
        let fit = Fit::new(config, &out);
        (if arguments.overwrite { fit.replacing() } else { fit }, out)
    };
    train(fit, &out).map(drop)
}

pub fn dataset_name(data: &Path) -> String {
    let data = resolved(data);
    let folder = if data.is_file() { data.parent() } else { Some(&*data) };
    folder.and_then(Path::file_name).map_or("run".into(), |name| name.to_string_lossy().into_owned())
}

/// `runs/NAME`, or the first of `runs/NAME-2`, `runs/NAME-3`, … that does not exist.
pub fn unused_folder(name: &str) -> PathBuf {
    let candidates =
        (1..).map(|count| Path::new("runs").join(if count == 1 { name.to_owned() } else { format!("{name}-{count}") }));
    { candidates }.find(|folder| !folder.exists()).expect("there are more numbers than folders")
}

/// Runs a fit with a progress display and Ctrl-C.
pub fn train(fit: Fit<'_>, out: &Path) -> Result<Summary> {
    static TRAINING: AtomicBool = AtomicBool::new(false);
    static STOP: AtomicBool = AtomicBool::new(false);
    static INSISTED: AtomicBool = AtomicBool::new(false);
    let on_signal = || {
        // Before the first step there is nothing to save.
        if !TRAINING.load(Ordering::Relaxed) || (STOP.swap(true, Ordering::Relaxed) && INSISTED.load(Ordering::Relaxed))
        {
            std::process::exit(INTERRUPTED.into());
        }
        tell("\nstopping after this update; press Ctrl-C again to quit without saving");
        // A launcher may pass on the very signal that we got too, and that is no second press.
        std::thread::spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(300));
            INSISTED.store(true, Ordering::Relaxed);
        });
    };
    if let Err(cause) = ctrlc::set_handler(on_signal) {
        tell(Finding::warning(
            "signals",
            format!("Ctrl-C will not save: {cause}"),
            "--resume starts from the last finished epoch",
        ));
    }
    let mut display = Display::default();
    let listener = |event: Event<'_>| {
        TRAINING.fetch_or(matches!(event, Event::Started { .. }), Ordering::Relaxed);
        display.show(&event);
    };
    let summary = fit.on_event(listener).stop_on(&STOP).run();
    TRAINING.store(false, Ordering::Relaxed);
    drop(display);
    let summary = summary?;
    let Summary { fit_s, metrics, best_epoch, .. } = &summary;
    print(format!("done in {fit_s:.0} s: {}", headline(metrics)));
    print(format!(
        "weights: {} (best.safetensors beside it is epoch {best_epoch})",
        out.join("last.safetensors").display()
    ));
    print(format!("report: {}", out.join("report.html").display()));
    Ok(summary)
}
