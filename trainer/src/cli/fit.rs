use super::progress::Display;
use super::{INTERRUPTED, print, tell};
use crate::files::resolved;
use crate::{Config, Error, Event, Fit, Result, Summary};
use plumbline_findings::Finding;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

/// Train a detector
#[derive(clap::Args)]
#[command(
    after_help = "Any other setting is --section.key VALUE, such as --optim.lr 0.02. `plumb-train settings` lists them."
)]
pub struct Arguments {
    /// The data set's folder or YAML file
    #[arg(long, value_name = "DIR_OR_FILE")]
    data: Option<PathBuf>,
    /// detect or obb [default: what the labels are]
    #[arg(long)]
    task: Option<String>,
    /// n, s, m, l or x [default: n]
    #[arg(long)]
    scale: Option<String>,
    /// Passes over the training images [default: 100]
    #[arg(long, allow_negative_numbers = true)]
    epochs: Option<String>,
    /// Images in a step [default: 16]
    #[arg(long, allow_negative_numbers = true)]
    batch: Option<String>,
    /// The input's side in pixels, a multiple of 32 [default: 640]
    #[arg(long, allow_negative_numbers = true)]
    size: Option<String>,
    /// Decides the initial weights and the augmentation [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    seed: Option<String>,
    /// auto, cpu or cuda:N [default: auto]
    #[arg(long)]
    device: Option<String>,
    /// The run's folder [default: a new one under runs/, named after the data set]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A TOML file of settings; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Replace the run in --out
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Continue the run in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["out", "config", "overwrite"])]
    resume: Option<PathBuf>,
}

/// `--section.key VALUE` pairs; the value is `None` where it was forgotten.
pub type Dotted = Vec<(String, Option<String>)>;

/// Takes the dotted flags out of a `fit` command line, since clap knows only fixed ones.
pub fn take_dotted_flags(arguments: impl Iterator<Item = OsString>) -> (Vec<OsString>, Dotted) {
    let (mut rest, mut dotted) = (Vec::new(), Vec::new());
    let mut arguments = arguments.peekable();
    while let Some(argument) = arguments.next() {
        let flag = argument
            .to_str()
            .and_then(|text| text.strip_prefix("--"))
            .filter(|_| rest.get(1).is_some_and(|word| word == "fit"));
        match flag.map(|flag| flag.split_once('=').map_or((flag, None), |(key, value)| (key, Some(value.to_owned())))) {
            Some((key, value)) if key.contains('.') => {
                let next = || arguments.next_if(|next| !next.as_encoded_bytes().starts_with(b"--"));
                dotted.push((
                    key.to_owned(),
                    value.or_else(|| { next }().map(|value| value.to_string_lossy().into_owned())),
                ));
            }
            _ => rest.push(argument),
        }
    }
    (rest, dotted)
}

pub fn run(arguments: Arguments, dotted: Dotted) -> Result<()> {
    let (fit, out) = if let Some(folder) = &arguments.resume {
        let mut fit = Fit::resume(folder)?;
        let stored = fit.config_mut().clone();
        apply_flags(fit.config_mut(), &arguments, dotted)?;
        let differences = stored.differences(fit.config_mut());
        if !differences.is_empty() {
            let help = "a resumed run keeps its settings: drop the flag, or start a new run";
            return Err(Finding::error("cannot-resume", differences.join("; "), help).in_file(folder).into());
        }
        (fit, folder.clone())
    } else {
        let mut config = arguments.config.as_ref().map_or_else(|| Ok(Config::default()), Config::read)?;
        apply_flags(&mut config, &arguments, dotted)?;
        let out = arguments.out.unwrap_or_else(|| unused_folder(&dataset_name(&config.data.path)));
        let fit = Fit::new(config, &out);
        (if arguments.overwrite { fit.replacing() } else { fit }, out)
    };
    train(fit, &out).map(drop)
}

fn apply_flags(config: &mut Config, arguments: &Arguments, dotted: Dotted) -> Result<()> {
    let Arguments { task, scale, epochs, batch, size, seed, device, .. } = arguments;
    let named = [
        ("task", task),
        ("scale", scale),
        ("epochs", epochs),
        ("batch", batch),
        ("size", size),
        ("seed", seed),
        ("device", device),
    ];
    let named =
        named.into_iter().filter(|(_, value)| value.is_some()).map(|(key, value)| (key.to_owned(), value.clone()));
    let mut findings = Vec::new();
    for (key, value) in named.chain(dotted) {
        match value {
            Some(value) => findings.extend(config.set(&key, &value).err().iter().flat_map(Error::findings).cloned()),
            None => findings.push(Finding::error(
                "setting-value",
                format!("--{key} has no value"),
                format!("write --{key} VALUE"),
            )),
        }
    }
    if let Some(data) = &arguments.data {
        config.data.path.clone_from(data);
    }
    Error::unless_clean(findings).map(drop)
}

fn dataset_name(data: &Path) -> String {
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
    print(format!("done in {fit_s:.0} s: mAP50 {:.3}, mAP50-95 {:.3}", metrics["map50"], metrics["map50_95"]));
    print(format!(
        "weights: {} (best.safetensors beside it is epoch {best_epoch})",
        out.join("last.safetensors").display()
    ));
    Ok(summary)
}
