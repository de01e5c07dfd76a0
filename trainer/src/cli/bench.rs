use super::flags::{AFTER_HELP, Dotted, Flags};
use super::{print, table, tell};
use crate::diagnose::{Bench, Timings, bench};
use crate::{Result, Summary};
use serde_json::json;

/// Time the loader, each part of a step and a short fit, and say where the time goes
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, mut_arg("epochs", |epochs| epochs.help("Epochs of the timed fit [default: 3]")))]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// How often each part is timed
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// Print one JSON object instead of the table
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, dotted: Dotted) -> Result<()> {
    // A settings file's `epochs` is meant for a real run, so it is replaced. A flag still overrides this.
    let (mut config, note) = arguments.flags.config(dotted.clone())?;
    note.iter().for_each(tell);
    config.set("epochs", "3")?;
    arguments.flags.apply(&mut config, dotted)?;
    let Bench { epochs, fit, parts } = bench(config, arguments.repeats.into(), |stage| tell(stage))?;
    if arguments.json {
        let Summary { fit_s, step_ms, images_per_s, reserved_mib, .. } = fit;
        let fit = json!({"epochs": epochs, "fit_s": fit_s, "step_ms": step_ms, "images_per_s": images_per_s, "reserved_mib": reserved_mib});
        print(format!("{:#}", json!({"format": 1, "fit": fit, "parts": parts})));
    } else {
        report(&fit, epochs, &parts);
    }
    Ok(())
}

fn report(fit: &Summary, epochs: usize, parts: &Timings) {
    let Timings { device, capture, kernels, images: [on_device, on_host, on_disk], .. } = parts;
    print(format!("{device}, capture {capture}, kernels {kernels}"));
    print(format!("training images: {on_device} at the render kernel, {on_host} at the loader, {on_disk} on disk\n"));
    let phases = [
        ("input", parts.input_ms),
        ("forward", parts.forward_ms),
        ("assignment and loss", parts.loss_ms),
        ("backward", parts.backward_ms),
        ("update", parts.update_ms),
    ];
    let eager: f64 = phases.iter().map(|(_, time)| time).sum();
    let row = |name: &str, time: f64, note: String| [name.to_owned(), format!("{time:.1}"), note];
    let mut rows = vec![
        row("whole fit", 1000.0 * fit.fit_s, format!("{epochs} epochs")),
        row("  reading and decoding", parts.read_and_decode_ms, "once".into()),
        row("  validation", parts.validation_ms, "each epoch".into()),
        row("  step with data", fit.step_ms, format!("{:.0} images a second", fit.images_per_s)),
        row("loader alone", parts.loader_ms, "a batch".into()),
        row("step alone", parts.step_ms, String::new()),
        row("  with 10 objects an image", parts.step_10_objects_ms, String::new()),
        row("  with 1,000", parts.step_1000_objects_ms, String::new()),
        row("eager step, part by part", eager, String::new()),
    ];
    rows.extend(phases.map(|(name, time)| row(&format!("  {name}"), time, format!("{:.0}%", 100.0 * time / eager))));
    print(table(["part", "ms", ""], rows));
    if parts.loader_ms > parts.step_ms {
        print("\nThe loader is slower than the step: raise --data.workers or --data.cache_mib.");
    }
}
