//! `run`: a command, metered against a work package's GPU-hours.

use super::meter::{Meter, gpu_hours, visible_devices};
use crate::code::Code;
use crate::exec::process::{Ending, Leftovers, supervise};
use crate::output::{Report, progress, refuse_if};
use crate::records::logs::Hours;
use crate::records::scalars::WpId;
use crate::text::{list_with, quote};
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::json;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Run {
    /// The work package to charge
    #[arg(long, value_name = "ID")]
    wp: WpId,
    /// The estimate, summed over devices
    #[arg(long, value_name = "H")]
    gpu_hours: Hours,
    /// How many devices it holds [default: those in CUDA_VISIBLE_DEVICES, or 1]
    #[arg(long, visible_alias = "gpus", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    devices: Option<u32>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<Report> {
        let devices = self.devices.unwrap_or_else(visible_devices);
        let line = list_with(self.command.iter().map(|word| quote(&word.to_string_lossy())), " ");
        let meter = Meter::reserve(self.wp, self.gpu_hours, devices, line, None)?;
        let hours = |elapsed: Duration| gpu_hours(elapsed.as_secs_f64(), devices);
        let mut command = Command::new(&self.command[0]);
        // In a process group of its own, reading the terminal would suspend it.
        command.args(&self.command[1..]).stdin(if std::io::stdin().is_terminal() {
            Stdio::null()
        } else {
            Stdio::inherit()
        });
        let started = Instant::now();
        // What it left in the background would run on unmetered.
        let ending = supervise(&mut command, Leftovers::Stopped, |elapsed| hours(elapsed) > meter.remaining);
        let used = hours(started.elapsed());
        let outlived = meter.settle(used)?;
        let failure = |cause: String| {
            Finding::error(
                Code::RunFailed,
                format!("the command {cause}"),
                "the time that it used is charged all the same",
            )
        };
        let finding = match ending? {
            Ending::Exited(status) => (!status.success()).then(|| failure(format!("failed ({status})"))),
            Ending::Interrupted => Some(failure("was interrupted".into())),
            Ending::Stopped => Some(outlived),
        };
        refuse_if(finding)?;
        // Standard output is the command's.
        progress(&format!("Charged {used} GPU-hours to {}.", self.wp));
        Ok(Report::new("", json!({ "wp": self.wp, "gpu_hours": used })))
    }
}
