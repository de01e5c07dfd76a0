//! `status`: what needs attention, without running anything.

use super::{escalation, inbox, wp};
use crate::code::Code;
use crate::output::{Report, table};
use crate::project::Project;
use crate::records::scalars::RowId;
use crate::records::work_package::Status;
use crate::rules::seals;
use crate::text::{count, list};
use anyhow::Result;
use plumbline_findings::{Finding, Severity};
use serde_json::json;

const SHOWN_READY: usize = 10;

pub fn run() -> Result<Report> {
    let project = Project::open()?;
    let (state, records) = (project.state(), &project.records);
    let mut rows = Vec::new();
    let pending: Vec<_> = records.all_escalations().filter(|entry| state.is_pending(entry)).collect();
    rows.extend(
        pending
            .iter()
            .map(|entry| [entry.id.to_string(), escalation::status_text(&project, entry), entry.front.title.clone()]),
    );
    let to_reseal: Vec<_> = records.all_escalations().filter(|entry| seals::awaits_reseal(state, entry)).collect();
    rows.extend(to_reseal.iter().map(|entry| {
        [entry.id.to_string(), format!("{}, waits for `reseal`", state.describe(entry)), entry.front.title.clone()]
    }));
    let active: Vec<_> = records
        .all_work_packages()
        .filter(|wp| matches!(state.status(wp), Status::Open | Status::Blocked | Status::Unverified))
        .collect();
    for wp in &active {
        let blockers = list(state.blockers(wp.id).map(|entry| entry.id));
        let state = match state.status(wp) {
            Status::Blocked if !blockers.is_empty() => format!("blocked by {blockers}"),
            Status::Blocked => format!("blocked: {}", wp.front.reason.as_deref().unwrap_or("no reason given")),
            Status::Unverified => format!("unverified, owes {}", list(&wp.front.owes)),
            status => status.to_string(),
        };
        rows.push([wp.id.to_string(), state, wp.front.title.clone()]);
    }
    let ready: Vec<_> = wp::ready(&project).collect();
    let shown = ready.iter().take(SHOWN_READY);
    rows.extend(shown.map(|wp| [wp.id.to_string(), "ready to open".into(), wp.front.title.clone()]));

    let unsigned: Vec<_> = records
        .all_escalations()
        .filter(|entry| state.resolution(entry).is_some() && !state.is_signed(entry))
        .map(|entry| entry.id)
        .collect();
    let errors = project.findings()?.iter().filter(|finding| finding.is_error()).count();
    let elsewhere = inbox::elsewhere(&project);
    let mut text = match (rows.is_empty(), elsewhere.is_empty()) {
        (true, true) => "Nothing is open, pending or ready.".into(),
        (true, false) => "Nothing is open, pending or ready on this branch.".into(),
        (false, _) => table(["Record", "State", "Title"], rows),
    };
    for (id, branches) in &elsewhere {
        text += &format!("\n{id} is pending on {branches}: see `plumb inbox`.");
    }
    if ready.len() > SHOWN_READY {
        text += &format!("\n{} more are ready to open.", ready.len() - SHOWN_READY);
    }
    if !unsigned.is_empty() {
        text += &format!("\n{} unsigned: only a signature shows who decided.", count(unsigned.len(), "resolution"));
    }
    if errors > 0 {
        text += &format!("\nThe rules find {}. To see them:", count(errors, "error"));
    }
    let json = json!({
        "pending": pending.iter().map(|entry| escalation::summary(&project, entry)).collect::<Vec<_>>(),
        "pending_elsewhere": elsewhere.iter().map(|(id, _)| id).collect::<Vec<_>>(),
        "to_reseal": to_reseal.iter().map(|entry| entry.id).collect::<Vec<_>>(),
        "work_packages": active.iter().map(|active| wp::summary(&project, active)).collect::<Vec<_>>(),
        "next": ready.first().map(|wp| wp.id),
        "ready": ready.iter().map(|wp| wp.id).collect::<Vec<_>>(),
        "unsigned": unsigned,
        "errors": errors,
    });
    Ok(Report::new(text, json)
        .then((errors > 0).then(|| "gate".into()))
        .with([unreadable(&project), suspects(&project)].concat()))
}

/// The records that a listing has to leave out, as warnings: the listing itself has not failed.
pub fn unreadable(project: &Project) -> Vec<Finding> {
    let mut findings: Vec<Finding> = project.records.faults.values().flatten().cloned().collect();
    findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    findings
}

/// The goldens and work packages that cite an assumption which was revised after they were last checked.
pub fn suspects(project: &Project) -> Vec<Finding> {
    let state = project.state();
    let suspect = |name: String, revisions: Vec<RowId>, help: String| {
        (!revisions.is_empty()).then(|| {
            Finding::warning(Code::Suspect, format!("{name} has not been checked since {}", list(revisions)), help)
        })
    };
    let goldens = project.records.all_goldens().filter_map(|golden| {
        let checked = project.local.checked.get(&golden.name).map_or(&[][..], |checked| checked);
        let help = format!("check it again:\nplumb gate --tier {}", golden.tier());
        Some(golden.locate(
            suspect(golden.name.clone(), state.unchecked(&golden.spec.cites, checked), help)?,
            "cites",
            "",
        ))
    });
    let started = project
        .records
        .all_work_packages()
        .filter(|wp| !wp.front.cites.is_empty() && ![Status::Planned, Status::Dropped].contains(&wp.front.status));
    let work_packages = started.filter_map(|wp| {
        let checked: Vec<RowId> = wp.front.receipts.iter().flat_map(|receipt| receipt.revisions.clone()).collect();
        let help = "cite the new revision if the work still holds under it, or run the gate and close it".into();
        Some(wp.locate(suspect(wp.id.to_string(), state.unchecked(&wp.front.cites, &checked), help)?, "cites"))
    });
    goldens.chain(work_packages).collect()
}
