//! Whether a run may continue from its checkpoint.

use crate::checkpoint::{Automatic, Checkpoint, Extension, Progress};
use crate::config::{Config, RunConfig};
use crate::data::Manifest;
use crate::{Code, Result};
use plumbline_findings::Finding;

/// Gives a resumed run the kernels that it began with, unless the user names others now. Returns which choices are the
/// trainer's: those are checked again, since the machine may be another.
pub fn keep_choices(checkpoint: &Checkpoint, config: &mut Config) -> Automatic {
    let (then, now) = (&checkpoint.config.model, &mut config.model);
    let was = checkpoint.header.progress.as_ref().map(|progress| progress.automatic).unwrap_or_default();
    let automatic = Automatic {
        kernels: now.kernels.0.is_none_or(|kernels| was.kernels && kernels == then.kernels),
        capture: now.capture.0.is_none_or(|capture| was.capture && capture == then.capture),
    };
    now.kernels.or_choose(then.kernels);
    automatic
}

/// The checkpoint's progress, if it is of the same experiment as `config` and `fresh`.
pub fn resumable(
    checkpoint: &Checkpoint,
    config: &RunConfig,
    fresh: &Progress,
    manifest: Option<&Manifest>,
    say: &mut dyn FnMut(&Finding),
) -> Result<Progress> {
    let refuse = |message: &str, help: &str| {
        Err(Finding::error(Code::CannotResume, message, help).in_file(&checkpoint.path).into())
    };
    let Some(stored) = &checkpoint.header.progress else {
        return refuse("this checkpoint holds only the averaged weights", "put the run's own last.safetensors back");
    };
    let differences = checkpoint.config.for_sharing().differences(&config.for_sharing());
    if !differences.is_empty() {
        return refuse(&differences.join("; "), "resume with the run's own settings, or start a new run");
    }
    if stored.data_sha256 != fresh.data_sha256 {
        let change = manifest.zip(checkpoint.header.manifest.as_ref()).and_then(|(now, then)| now.change_from(then));
        let (change, file) = change.unwrap_or(("its classes, images or labels have changed".to_owned(), None));
        let message = format!("the data is not what the run began with: {change}");
        let finding = Finding::error(Code::CannotResume, message, "restore the data, or start a new run");
        return Err(finding.in_file(file.unwrap_or_else(|| checkpoint.path.clone())).into());
    }
    if stored.own_objective != fresh.own_objective {
        return refuse("the run began with another objective", "resume it from the program that began it");
    }
    let (then, now) = (&checkpoint.config.trainer, &config.trainer);
    let [kind_then, kind_now] = [then, now].map(|settings| settings.device.kind());
    if (kind_then, then.precision, then.threads) != (kind_now, now.precision, now.threads)
        || checkpoint.config.model.kernels != config.model.kernels
    {
        let message = "the device, precision, kernels or thread count differ from those that the run began with";
        say(&Finding::note(Code::MachineChanged, message, "the result may differ from an unbroken run's by rounding"));
    }
    if stored.world_size != fresh.world_size {
        let message = format!("the world size was {}, and is now {}", stored.world_size, fresh.world_size);
        let help =
            "the samples stay the same, but the norms see other groups of them, so the result will differ a little";
        say(&Finding::note(Code::MachineChanged, message, help));
    }
    // In format 1 the test split chose the best epoch. That ends here, unless no epoch is left to take its place.
    let scores_only_reported = match stored.epochs.len() < config.trainer.epochs {
        true => fresh.scores_only_reported,
        false => stored.scores_only_reported,
    };
    let extension = match now.epochs > then.epochs {
        true => Some(Extension { from: stored.epochs.len(), until: now.epochs, best_before: stored.best_epoch() }),
        false => stored.extension,
    };
    let (world_size, automatic) = (fresh.world_size, fresh.automatic);
    Ok(Progress { world_size, scores_only_reported, automatic, extension, ..stored.clone() })
}
