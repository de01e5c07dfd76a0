//! Running fits, ours and the peer's. Each has a process of its own, so that none inherits another's plans or memory.

use super::verdicts::{Cost, Measured};
use crate::runtime::Launch;
use crate::{Code, Error, Result};

use plumbline_findings::Finding;
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

/// What a fit trains on.
#[derive(Clone, Copy)]
pub struct Workload {
    pub images: u32,
    pub val_images: u32,
    pub epochs: u32,
    pub batch: u32,
    pub size: u32,
}

pub struct Runner<'a> {
    pub program: PathBuf,
    pub data: &'a Path,
    pub out: &'a Path,
    pub device: String,
    pub kernels: &'static str,
    pub tell: &'a dyn Fn(String),
}

impl Runner<'_> {
    fn command(&self, name: &str, work: Workload) -> Command {
        let mut command = Command::new(&self.program);
        command.args([name, "--device", &self.device, "--model.kernels", self.kernels]).arg("--data").arg(self.data);
        let Workload { images, val_images, epochs, batch, size } = work;
        let limits = [("data.train_limit", images), ("data.val_limit", val_images)];
        for (flag, number) in limits.into_iter().chain([("epochs", epochs), ("batch", batch), ("size", size)]) {
            command.arg(format!("--{flag}={number}"));
        }
        command
    }

    /// The run's folder is `name`.
    pub fn fit(&self, name: &str, work: Workload, capture: &str) -> Result<Measured> {
        (self.tell)(format!("fit: {name}"));
        output_of(self.command("fit", work).args(["--model.capture", capture, "--out"]).arg(self.out.join(name)))?;
        self.summary(name)
    }

    /// A replayed fit as the only rank of a job, so that its graphs hold NCCL's collectives.
    pub fn fit_as_rank(&self, name: &str, work: Workload) -> Result<Measured> {
        (self.tell)(format!("fit: {name}"));
        let (variables, mut command) = (Launch::local(1)?.variables(0), self.command("fit", work));
        output_of(command.envs(variables).args(["--model.capture", "step", "--out"]).arg(self.out.join(name)))?;
        self.summary(name)
    }

    /// A fit that is killed after its first checkpoint and resumed. `None` if it ended first.
    pub fn broken_fit(&self, name: &str, work: Workload) -> Result<Option<Measured>> {
        (self.tell)(format!("fit: {name}"));
        let (folder, mut command) = (self.out.join(name), self.command("fit", work));
        let failed = |cause| Error::io("run the program", &self.program, cause);
        command.arg("--out").arg(&folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(failed)?;
        while !folder.join(crate::train::LAST).exists() && child.try_wait().map_err(failed)?.is_none() {
            std::thread::sleep(Duration::from_millis(5));
        }
        if child.kill().and_then(|()| child.wait()).map_err(failed)?.success() {
            return Ok(None);
        }
        output_of(Command::new(&self.program).args(["fit", "--resume"]).arg(&folder))?;
        self.summary(name).map(Some)
    }

    /// The step's milliseconds with 10 and with 1,000 objects an image.
    pub fn crowding(&self, work: Workload) -> Result<[f64; 2]> {
        (self.tell)("bench".to_owned());
        let output = output_of(self.command("bench", Workload { epochs: 1, ..work }).arg("--json"))?;
        let report: serde_json::Value = parse(output.as_bytes(), &self.program)?;
        Ok(["step_10_objects_ms", "step_1000_objects_ms"].map(|key| report["parts"][key].as_f64().unwrap_or(f64::NAN)))
    }

    fn summary(&self, name: &str) -> Result<Measured> {
        let path = self.out.join(name).join("summary.json");
        parse(&std::fs::read(&path).map_err(|cause| Error::io("read the summary", &path, cause))?, &path)
    }
}

fn parse<T: DeserializeOwned>(json: &[u8], source: &Path) -> Result<T> {
    serde_json::from_slice(json).map_err(|cause| Error::io("read the result", source, cause))
}

/// Runs the peer's command, in which a word such as `{batch}` stands for that figure of the workload.
pub fn peer(words: &[OsString], work: Workload, tell: &dyn Fn(String)) -> Result<Cost> {
    tell(format!("fit: the peer, batch {}", work.batch));
    let filled = |word: &OsString| match word.to_str() {
        Some("{images}") => work.images.to_string().into(),
        Some("{val_images}") => work.val_images.to_string().into(),
        Some("{epochs}") => work.epochs.to_string().into(),
        Some("{batch}") => work.batch.to_string().into(),
        Some("{size}") => work.size.to_string().into(),
        _ => word.clone(),
    };
    let output = output_of(Command::new(&words[0]).args(words[1..].iter().map(filled)))?;
    output.lines().rev().find_map(|line| serde_json::from_str(line).ok()).ok_or_else(|| {
        let help = "run its command by itself to see why";
        Finding::error(Code::GpuCheck, "the peer printed no JSON line with `step_ms`", help).into()
    })
}

fn output_of(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let output =
        command.stdin(Stdio::null()).output().map_err(|cause| Error::io("start the program", &program, cause))?;
    if !output.status.success() {
        let message =
            format!("a fit ended with {}:\n{}", output.status, String::from_utf8_lossy(&output.stderr).trim_end());
        return Err(Finding::error(Code::GpuCheck, message, "").in_file(program).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peers_time_is_found_among_its_other_output() {
        let work = Workload { images: 8, val_images: 2, epochs: 1, batch: 4, size: 64 };
        let step_ms =
            |script: &str| Some(peer(&["sh", "-c", script, "{batch}"].map(Into::into), work, &drop).ok()?.step_ms);
        assert_eq!(step_ms(r#"echo epoch 1; echo '{"peer": "x", "step_ms": 91.5}'; echo 7"#), Some(91.5));
        assert_eq!(step_ms(r#"echo "{\"step_ms\": $0}""#), Some(4.0));
        assert_eq!(step_ms("echo done"), None);
        assert_eq!(step_ms(r#"echo '{"step_ms": 91.5}'; exit 1"#), None);
    }
}
