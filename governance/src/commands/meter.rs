//! Charges GPU-hours to a work package: the estimate before a run, and what it used afterwards.

use crate::code::Code;
use crate::output::{refusal, refuse_if};
use crate::project::Project;
use crate::records::logs::{self, Hours};
use crate::records::scalars::{EntryId, WpId};
use crate::records::work_package::Status;
use crate::rules::{budget::Budget, lifecycle};
use anyhow::Result;
use plumbline_findings::Finding;

pub struct Meter {
    entry: logs::Run,
    /// The hours after which the run has to stop.
    pub remaining: f64,
}

/// The devices in `CUDA_VISIBLE_DEVICES`, or one.
pub fn visible_devices() -> u32 {
    let listed = |devices: String| devices.split(',').filter(|device| !device.trim().is_empty()).count().max(1);
    std::env::var("CUDA_VISIBLE_DEVICES").map_or(1, listed) as u32
}

/// Rounded up, so that every run is charged something.
pub fn gpu_hours(seconds: f64, devices: u32) -> f64 {
    (seconds * f64::from(devices) / 3600.0 * 1e6).ceil() / 1e6
}

impl Meter {
    /// Charges the estimate before the run starts, so that a run that is killed outright still counts.
    ///
    /// A pending entry blocks every run, except one that gathers evidence for that entry.
    pub fn reserve(
        id: WpId,
        estimate: Hours,
        devices: u32,
        command: String,
        evidence_for: Option<EntryId>,
    ) -> Result<Self> {
        let mut project = Project::open()?;
        project.require_sound(|code| matches!(code, Code::PolicyWeakened | Code::LedgerRewritten))?;
        let wp = project.work_package(id)?;
        if project.state().blockers(id).any(|entry| Some(entry.id) != evidence_for) {
            refuse_if(lifecycle::blocked(project.state(), wp))?;
        }
        let budget = Budget::of(project.state(), wp);
        if budget.shortfall(estimate.0).is_some() {
            let finding =
                budget.finding(wp, &format!("a run of {} GPU-hours would pass the budget", estimate.0), estimate.0);
            project.local.refused_hours.insert(id, estimate.0);
            project.save_local()?;
            return Err(refusal(finding));
        }
        if ![Status::Open, Status::Unverified].contains(&wp.front.status) {
            let finding = Finding::error(
                Code::WpStatus,
                format!("{} is {}", wp.id, wp.front.status),
                format!("only open work can run:\nplumb wp open {}", wp.id),
            );
            return Err(refusal(wp.locate(finding, "status")));
        }
        let started = jiff::Timestamp::now().to_string();
        let entry = logs::Run { wp: id, wp_uid: wp.front.uid, started, command, devices, estimate, used: None };
        append(&project, &entry)?;
        Ok(Self { entry, remaining: budget.allowed.map_or(f64::INFINITY, |allowed| allowed - budget.used) })
    }

    /// Charges what the run used. Returns the finding for the case that it had to be stopped.
    pub fn settle(mut self, used: f64) -> Result<Finding> {
        self.entry.used = Some(Hours(used));
        let project = Project::open()?;
        append(&project, &self.entry)?;
        let renumbered = self.entry.wp_uid.and_then(|uid| project.records.work_package_with(uid));
        let (wp, estimate) =
            (renumbered.map_or_else(|| project.work_package(self.entry.wp), Ok)?, self.entry.estimate.0);
        let mut budget = Budget::of(project.state(), wp);
        budget.used += used - estimate;
        Ok(budget.finding(wp, "the run outlived the budget and was stopped", used.max(estimate)))
    }
}

fn append(project: &Project, entry: &logs::Run) -> Result<()> {
    let earlier = project.records.runs.get(&entry.file()).cloned().unwrap_or_default();
    project.write(vec![(project.records.policy.paths.ledger(&entry.file()), Some(earlier.with(entry)?))])
}
