//! `wp`: the life of a work package.

mod close;
mod open;
mod rename_test;

use super::stated;
use crate::code::Code;
use crate::output::{Report, refusal, table};
use crate::project::Project;
use crate::records::scalars::WpId;
use crate::records::work_package::{PRINCIPAL_TAG, Status, WorkPackage};
use crate::rules::budget::Budget;
use crate::rules::lifecycle;
use crate::text::{list, one_line};
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Plan a work package
    New(open::New),
    /// Start a work package, creating it if it does not exist
    Open(open::Open),
    /// Finish a work package, and run the gate first if it has not passed on these files
    Close(close::Close),
    /// Follow a renamed or moved test in the work packages that name it
    RenameTest(rename_test::RenameTest),
    /// Mark a work package as waiting for something
    Block(SetAside),
    /// Put a work package off
    Defer(SetAside),
    /// Give a work package up
    Drop(SetAside),
    /// List work packages
    List {
        /// Only those with this status
        #[arg(long)]
        status: Option<Status>,
    },
    /// Show the lowest planned work package that a worker can start
    Next,
    /// Show one work package
    Show {
        /// Such as 200 or WP-154b
        id: WpId,
    },
}

#[derive(clap::Args)]
pub struct SetAside {
    /// Such as 200 or WP-154b
    id: WpId,
    /// Why
    #[arg(long, value_parser = stated)]
    reason: Option<String>,
}

impl Command {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        match self {
            Self::New(command) => command.run(&project),
            Self::Open(command) => command.run(&project),
            Self::Close(command) => command.run(project.with_history()?),
            Self::RenameTest(command) => command.run(&project),
            Self::Block(command) => command.run(&project, Status::Blocked),
            Self::Defer(command) => command.run(&project, Status::Deferred),
            Self::Drop(command) => command.run(&project, Status::Dropped),
            Self::List { status } => {
                let wanted = |wp: &&WorkPackage| status.is_none_or(|status| project.state().status(wp) == status);
                let all: Vec<_> = project.records.all_work_packages().filter(wanted).collect();
                let rows = all.iter().map(|wp| {
                    let status = project.state().status(wp).to_string();
                    [
                        wp.id.to_string(),
                        status,
                        wp.front.title.clone(),
                        list(&wp.front.dependencies),
                        list(&wp.front.tags),
                    ]
                });
                let json = json!({ "work_packages": all.iter().map(|wp| summary(&project, wp)).collect::<Vec<_>>() });
                Ok(Report::new(table(["WP", "Status", "Title", "Depends on", "Tags"], rows), json)
                    .with(super::status::unreadable(&project)))
            }
            Self::Next => Ok(match ready(&project).next() {
                Some(wp) => Report::new(format!("{} {}", wp.id, one_line(&wp.front.title)), summary(&project, wp)),
                None => Report::new("No work package is ready.", json!({ "id": null })),
            }),
            Self::Show { id } => show(&project, project.work_package(id)?),
        }
    }
}

impl SetAside {
    fn run(self, project: &Project, status: Status) -> Result<Report> {
        let wp = project.work_package(self.id)?;
        if wp.front.status.is_finished() {
            return Err(wrong_status(wp, "open it again first, with `wp open --reason`"));
        }
        let fields = json!({ "status": status, "reason": self.reason });
        project.write(vec![(wp.path.clone(), Some(wp.with_front(&fields, &["reason"])?))])?;
        Ok(changed(wp.id, &wp.path, status))
    }
}

fn wrong_status(wp: &WorkPackage, help: &str) -> anyhow::Error {
    refusal(wp.locate(Finding::error(Code::WpStatus, format!("{} is {}", wp.id, wp.front.status), help), "status"))
}

fn changed(id: WpId, path: &str, status: Status) -> Report {
    Report::new(format!("{id} is {status}: {path}"), json!({ "id": id, "status": status, "path": path }))
}

/// The planned work that a worker can start, lowest first.
pub fn ready(project: &Project) -> impl Iterator<Item = &WorkPackage> {
    let state = project.state();
    let planned = project
        .records
        .all_work_packages()
        .filter(|wp| wp.front.status == Status::Planned && !wp.front.has_tag(PRINCIPAL_TAG));
    planned.filter(move |wp| {
        state.status(wp) == Status::Planned
            && lifecycle::unfinished(state, wp, |dependency| state.status(dependency)).is_empty()
    })
}

pub fn summary(project: &Project, wp: &WorkPackage) -> Value {
    let front = &wp.front;
    json!({
        "id": wp.id,
        "uid": front.uid,
    "path": wp.path,
        "title": front.title,
        "status": project.state().status(wp),
        "blocked_by": project.state().blockers(wp.id).map(|entry| entry.id).collect::<Vec<_>>(),
        "reason": front.reason,
        "dependencies": front.dependencies,
        "tags": front.tags,
        "tests": front.tests,
        "cites": front.cites,
        "owes": front.owes,
        "receipts": front.receipts,
    })
}

fn show(project: &Project, wp: &WorkPackage) -> Result<Report> {
    let state = project.state();
    let budget = Budget::of(state, wp);
    let entries: String =
        state.entries_of(wp.id).map(|entry| format!("\n{} is {}", entry.id, state.describe(entry))).collect();
    let text = format!(
        "{} is {}, and has used {} GPU-hours{entries}\n\n{}",
        wp.id,
        state.status(wp),
        budget.used,
        wp.text.trim_end()
    );
    let mut json = summary(project, wp);
    (json["gpu_hours"], json["body"]) = (json!(budget), json!(wp.body()));
    Ok(Report::new(text, json))
}
