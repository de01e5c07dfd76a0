//! The claims about replay, checked on real fits by one prebuilt command.

mod verdicts;

use super::{fit::unused_folder, print, table, tell};
use crate::data::read_dataset;
use crate::device::Hardware;
use crate::{Error, Result, files};
use plumbline_findings::Finding;
use serde_json::{Value, json};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use verdicts::{Fits, Measured, Verdict};

/// Check on a GPU that the three capture modes agree byte for byte, and that replay is fast
#[derive(clap::Args)]
pub struct Arguments {
    /// The data set's folder or YAML file
    #[arg(value_name = "DATA")]
    data: PathBuf,
    /// Training images. Every fit is repeated with one fewer, for a short last batch
    #[arg(long, default_value_t = 104, value_parser = clap::value_parser!(u32).range(2..))]
    train_images: u32,
    /// Validation images
    #[arg(long, default_value_t = 13)]
    val_images: u32,
    /// Epochs of each fit
    #[arg(long, default_value_t = 8)]
    epochs: u32,
    /// Images in a step
    #[arg(long, default_value_t = 4)]
    batch: u32,
    /// The input's side in pixels
    #[arg(long, default_value_t = 1024)]
    size: u32,
    /// cuda or cuda:N
    #[arg(long, default_value = "cuda:0", value_parser = super::inference::device)]
    device: super::inference::Device,
    /// A new folder for the runs and report.json [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A command that trains another trainer on the same work and prints a JSON line with `step_ms`
    #[arg(last = true, value_name = "PEER_COMMAND")]
    peer: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let hardware = Hardware::open(arguments.device.0, None)?;
    if hardware.gpu.is_none() {
        return Err(Finding::error("no-cuda", "these checks need a GPU", "run them on a machine that has one").into());
    }
    let available = read_dataset(&arguments.data)?.0.split("train").map_or(0, |split| split.items.len());
    if available < arguments.train_images as usize {
        let message = format!("there are {available} training images, not {}", arguments.train_images);
        return Err(Finding::error("gpu-check", message, "lower --train-images").in_file(&arguments.data).into());
    }
    let out = arguments.out.clone().unwrap_or_else(|| unused_folder("gpu-check"));
    let fits = |images| -> Result<Fits> {
        let [off, network, step] = ["off", "network", "step"].map(|mode| fit(arguments, &hardware, &out, images, mode));
        Ok(Fits { images, off: off?, network: network?, step: step? })
    };
    // The timed fit is the last of ours, so that the peer's follows it directly.
    let (short, whole) = (fits(arguments.train_images - 1)?, fits(arguments.train_images)?);
    let peer = arguments.peer.split_first().map(|(program, rest)| peer_step_ms(Command::new(program).args(rest)));
    let peer_ms = peer.as_ref().and_then(|measured| measured.as_ref().ok().copied());

    let verdicts = verdicts::judge(&whole, &short, peer_ms);
    let report = json!({"format": 1, "device": hardware.to_string(), "fits": [whole, short], "peer_step_ms": peer_ms, "checks": verdicts});
    files::write_atomically(&out.join("report.json"), format!("{report:#}\n").as_bytes())?;
    let row = |verdict: &Verdict| [verdict.check.clone(), verdict.outcome().to_owned(), verdict.evidence.clone()];
    print(table(["check", "outcome", "measured"], verdicts.iter().map(row)));
    peer.transpose()?;
    let failed = verdicts.iter().filter(|verdict| verdict.holds == Some(false));
    let failed = failed.map(|verdict| {
        Finding::error("gpu-check", format!("failed: {}", verdict.check), "").in_file(out.join("report.json"))
    });
    Error::unless_clean(failed.collect()).map(drop)
}

/// In a process of its own, so that no fit inherits another's plans or memory.
fn fit(arguments: &Arguments, hardware: &Hardware, out: &Path, images: u32, mode: &str) -> Result<Measured> {
    let folder = out.join(format!("{mode}-{images}"));
    tell(format!("fit: {images} images, capture {mode}"));
    let mut command =
        Command::new(std::env::current_exe().map_err(|cause| Error::io("find this program", Path::new("."), cause))?);
    command.args(["fit", "--model.capture", mode, "--device", &hardware.name.to_string()]);
    command.arg("--data").arg(&arguments.data).arg("--out").arg(&folder);
    let Arguments { val_images, epochs, batch, size, .. } = *arguments;
    for (flag, number) in [
        ("data.train_limit", images),
        ("data.val_limit", val_images),
        ("epochs", epochs),
        ("batch", batch),
        ("size", size),
    ] {
        command.arg(format!("--{flag}={number}"));
    }
    output_of(&mut command)?;
    let path = folder.join("summary.json");
    let summary = std::fs::read(&path).map_err(|cause| Error::io("read the summary", &path, cause))?;
    serde_json::from_slice(&summary).map_err(|cause| Error::io("read the summary", &path, cause))
}

fn peer_step_ms(command: &mut Command) -> Result<f64> {
    tell("fit: the peer");
    let output = output_of(command)?;
    let mut objects = output.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    objects.find_map(|object| object["step_ms"].as_f64()).ok_or_else(|| {
        Finding::error(
            "gpu-check",
            "the peer printed no JSON line with `step_ms`",
            "run its command by itself to see why",
        )
        .into()
    })
}

fn output_of(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let output =
        command.stdin(Stdio::null()).output().map_err(|cause| Error::io("start the program", &program, cause))?;
    if !output.status.success() {
        tell(String::from_utf8_lossy(&output.stderr).trim_end());
        return Err(Finding::error("gpu-check", format!("a fit ended with {}", output.status), "see its output above")
            .in_file(program)
            .into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peers_time_is_found_among_its_other_output() {
        let peer = |script: &str| peer_step_ms(Command::new("sh").args(["-c", script])).ok();
        assert_eq!(peer(r#"echo epoch 1; echo '{"peer": "x", "step_ms": 91.5}'; echo 7"#), Some(91.5));
        assert_eq!(peer("echo done"), None);
        assert_eq!(peer(r#"echo '{"step_ms": 91.5}'; exit 1"#), None);
    }
}
