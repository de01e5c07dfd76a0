use super::flags::{AFTER_HELP, Dotted, Flags};
use super::job::{self, Followers};
use super::progress::{Display, headline};
use super::{INTERRUPTED, print, python, tell, tell_finding};
use crate::{BEST, Code, Event, Fit, LAST, Launch, REPORT, Result, Summary, dataset_name, unused_folder};
use plumbline_accel::group::exit_now;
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
    /// Continue the run in this folder. With a higher --epochs, extend it
    #[arg(long, value_name = "DIR", conflicts_with_all = ["out", "config", "preset", "overwrite"])]
    resume: Option<PathBuf>,
}

pub fn run(arguments: Arguments, dotted: Dotted) -> Result<()> {
    let launch = Launch::from_environment()?;
    let (fit, out) = if let Some(named) = &arguments.resume {
        let is_checkpoint = named.is_file() && named.file_name().is_some_and(|name| name == LAST);
        let folder = &if is_checkpoint {
            named.canonicalize().unwrap_or(named.clone()).with_file_name("")
        } else {
            named.clone()
        };
        let fit = Fit::resume_with(folder, launch.as_ref(), |config| arguments.flags.apply(config, dotted))?;
        (fit, folder.clone())
    } else {
        let (config, note) = arguments.flags.config(dotted)?;
        note.iter().filter(|_| leads(launch.as_ref())).for_each(tell_finding);
        let out = arguments.out.unwrap_or_else(|| unused_folder(&dataset_name(config.data_path())));
        let fit = Fit::new(config, &out);
        (if arguments.overwrite { fit.overwrite() } else { fit }, out)
    };
    let devices = fit.config().device_count();
    let (launch, followers) = match launch.filter(|launch| launch.size > 1 || devices == 1) {
        Some(launch) => (launch, Followers::default()),
        None if devices == 1 => return train(fit, &out, None),
        None => Launch::local(devices).and_then(|launch| Followers::start(&launch).map(|started| (launch, started)))?,
    };
    let outcome = train(fit, &out, Some(launch));
    drop(followers);
    outcome.and_then(|()| super::check_output()).map_or_else(|error| job::abandon(&error), |()| exit_now(0))
}

fn leads(launch: Option<&Launch>) -> bool {
    launch.is_none_or(|launch| launch.rank == 0)
}

/// Runs a fit with Ctrl-C and, unless it is another rank than 0, a progress display.
pub fn train(fit: Fit<'_>, out: &Path, launch: Option<Launch>) -> Result<()> {
    static TRAINING: AtomicBool = AtomicBool::new(false);
    static STOP: AtomicBool = AtomicBool::new(false);
    static SECOND_PRESS_COUNTS: AtomicBool = AtomicBool::new(false);
    let leads = leads(launch.as_ref());
    let on_signal = move || {
        // Before the first step there is nothing to save.
        if !TRAINING.load(Ordering::Relaxed)
            || (STOP.swap(true, Ordering::Relaxed) && SECOND_PRESS_COUNTS.load(Ordering::Relaxed))
        {
            exit_now(INTERRUPTED);
        }
        if leads {
            tell("\nstopping after this update; press Ctrl-C again to quit without saving");
        }
        // A launcher may forward the signal that this process has just received. That must not count as a second press.
        std::thread::spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(300));
            SECOND_PRESS_COUNTS.store(true, Ordering::Relaxed);
        });
    };
    if let Err(cause) = ctrlc::set_handler(on_signal) {
        tell(Finding::warning(
            Code::Signals,
            format!("Ctrl-C will not save: {cause}"),
            "--resume starts from the last finished epoch",
        ));
    }
    let mut display = Display::default();
    let listener = |event: Event<'_>| {
        TRAINING.fetch_or(matches!(event, Event::Started { .. }), Ordering::Relaxed);
        if leads {
            display.show(&event);
            STOP.fetch_or(python::wants_to_stop_after(&event), Ordering::Relaxed);
        }
    };
    let fit = fit.on_event(listener).stop_on(&STOP);
    let summary = match launch {
        Some(launch) => fit.run_as_rank(launch, job::abandon),
        None => fit.run(),
    };
    TRAINING.store(false, Ordering::Relaxed);
    drop(display);
    let summary @ Summary { fit_s, metrics, best_metrics, best_epoch, scored_on, .. } = &summary?;
    if leads {
        let epoch = if *best_epoch == 0 { "the initial weights".to_owned() } else { format!("epoch {best_epoch}") };
        print(format!("done in {fit_s:.0} s: {} on {scored_on}", headline(best_metrics)));
        print(format!("weights: {} ({epoch})", out.join(BEST).display()));
        if metrics != best_metrics {
            print(format!("last epoch: {} ({})", out.join(LAST).display(), headline(metrics)));
        }
        print(format!("report: {}", out.join(REPORT).display()));
    }
    python::send_result(&serde_json::json!({"folder": out.as_os_str(), "summary": summary}));
    Ok(())
}
