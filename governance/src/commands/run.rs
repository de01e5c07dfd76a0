//! `run`: a command, metered against a work package's GPU-hours.

use crate::exec::process::{Ending, supervise};
use crate::output::{Report, progress, refusal, refuse_if};
use crate::project::Project;
use crate::records::logs::{self, Hours, RUNS_FILE};
use crate::records::scalars::WpId;
use crate::records::work_package::Status;
use crate::rules::{budget::Budget, lifecycle};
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
        let (mut entry, remaining) = self.reserve()?;
        let hours = |elapsed: Duration| elapsed.as_secs_f64() * f64::from(entry.devices) / 3600.0;
        let mut command = Command::new(&self.command[0]);
        // In a process group of its own, reading the terminal would suspend it.
        command.args(&self.command[1..]).stdin(if std::io::stdin().is_terminal() {
            Stdio::null()
        } else {
            Stdio::inherit()
        });
        let started = Instant::now();
        let ending = supervise(&mut command, |elapsed| hours(elapsed) > remaining);
        let used = (hours(started.elapsed()) * 1e6).ceil() / 1e6;
        entry.used = Some(Hours(used));

        let project = Project::open()?;
        append(&project, &entry)?;
        let wp = project.work_package(self.wp)?;
        let failure = |cause: String| {
            Finding::error(
                "run-failed",
                format!("the command {cause}"),
                "the time that it used is charged all the same",
            )
        };
        let finding = match ending? {
            Ending::Exited(status) => (!status.success()).then(|| failure(format!("failed ({status})"))),
            Ending::Interrupted => Some(failure("was interrupted".into())),
            Ending::Stopped => {
                let mut budget = Budget::of(project.standing(), wp);
                budget.used += used - self.gpu_hours.0;
                Some(budget.finding(wp, "the run outlived the budget and was stopped", used.max(self.gpu_hours.0)))
            }
        };
        refuse_if(finding)?;
        // Standard output is the command's.
        progress(&format!("Charged {used} GPU-hours to {}.", self.wp));
        Ok(Report::new("", json!({ "wp": self.wp, "gpu_hours": used })))
    }

    /// Charges the estimate before the run starts, so that a run that is killed outright still counts.
    /// Returns the ledger's entry and the hours that are left.
    fn reserve(&self) -> Result<(logs::Run, f64)> {
        let mut project = Project::open()?;
        project.require_sound(|code| ["policy-weakened", "ledger-rewritten"].contains(&code))?;
        let wp = project.work_package(self.wp)?;
        refuse_if(lifecycle::blocked(project.standing(), wp))?;
        let budget = Budget::of(project.standing(), wp);
        if budget.shortfall(self.gpu_hours.0).is_some() {
            let finding = budget.finding(
                wp,
                &format!("a run of {} GPU-hours would pass the budget", self.gpu_hours.0),
                self.gpu_hours.0,
            );
            project.local.refused_hours.insert(self.wp, self.gpu_hours.0);
            project.save_local()?;
            return Err(refusal(finding));
        }
        if ![Status::Open, Status::Unverified].contains(&wp.front.status) {
            let finding = Finding::error(
                "wp-status",
                format!("{} is {}", wp.id, wp.front.status),
                format!("only open work can run:\nplumb wp open {}", wp.id),
            );
            return Err(refusal(wp.locate(finding, "status")));
        }
        let visible = std::env::var("CUDA_VISIBLE_DEVICES")
            .map_or(1, |devices| devices.split(',').filter(|device| !device.trim().is_empty()).count().max(1));
        let entry = logs::Run {
            wp: self.wp,
            started: jiff::Timestamp::now().to_string(),
            command: list_with(self.command.iter().map(|word| quote(&word.to_string_lossy())), " "),
            devices: self.devices.unwrap_or(visible as u32),
            estimate: self.gpu_hours,
            used: None,
        };
        append(&project, &entry)?;
        Ok((entry, budget.allowed.map_or(f64::INFINITY, |allowed| allowed - budget.used)))
    }
}

fn append(project: &Project, entry: &logs::Run) -> Result<()> {
    project.write(vec![(project.records.policy.paths.ledger(RUNS_FILE), Some(project.records.runs.with(entry)?))])
}
