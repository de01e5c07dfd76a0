//! `escalation`: the log of questions to the principal.

mod band_option;
mod draft;
mod evidence;
mod open;
mod resolve;
mod sealed;

pub use resolve::{Resolve, Signer, authorization};

use super::stated;
use crate::code::Code;
use crate::output::{Report, refusal, table};
use crate::project::Project;
use crate::records::escalation::{AS_BAND, Escalation, GRANT, Status, Trigger};
use crate::records::markdown::{FOLLOW_UPS, inline};
use crate::records::scalars::{Date, EntryId};
use crate::rules::seals;
use crate::text::count;
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::{Value, json};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open an entry, with the evidence filled in
    Open(Box<open::Open>),
    /// List entries
    List {
        /// Only those that wait for the principal
        #[arg(long)]
        pending: bool,
    },
    /// Show one entry
    Show {
        /// Such as 3 or E-003
        id: EntryId,
    },
    /// Answer an entry, as the principal
    Resolve(resolve::Resolve),
    /// Take back a request that is no longer needed
    Withdraw {
        /// Such as 3 or E-003
        id: EntryId,
        /// Why it is no longer needed
        #[arg(long, value_name = "TEXT", value_parser = stated)]
        reason: String,
    },
    /// Add a dated correction to an entry, keeping what it said
    Amend {
        /// Such as 3 or E-003
        id: EntryId,
        /// The correction
        #[arg(long, value_name = "TEXT", visible_aliases = ["text", "reason"], value_parser = stated)]
        note: String,
    },
}

impl Command {
    pub fn run(self) -> Result<Report> {
        let project = if matches!(self, Self::Open(_)) { Project::against_trunk()? } else { Project::open()? };
        let state = project.state();
        if let Self::Show { id } | Self::Resolve(Resolve { id, .. }) = &self {
            super::inbox::require_here(&project, *id)?;
        }
        match self {
            Self::Open(command) => command.run(&project),
            Self::Resolve(command) => command.run(&project.with_history()?),
            Self::List { pending } => {
                let all: Vec<_> =
                    project.records.all_escalations().filter(|entry| !pending || state.is_pending(entry)).collect();
                let json =
                    json!({ "escalations": all.iter().map(|entry| summary(&project, entry)).collect::<Vec<_>>() });
                let rows = all.iter().map(|entry| {
                    let (front, wp) = (&entry.front, entry.front.wp.map(|wp| wp.to_string()).unwrap_or_default());
                    [
                        entry.id.to_string(),
                        front.trigger.to_string(),
                        wp,
                        status_text(&project, entry),
                        front.title.clone(),
                    ]
                });
                Ok(Report::new(table(["Entry", "Trigger", "WP", "Status", "Title"], rows), json)
                    .with(super::status::unreadable(&project)))
            }
            Self::Show { id } => {
                let entry = project.escalation(id)?;
                // A worker wrote the prose, so what the principal would sign is described from the fields.
                let effects = |option| {
                    let effects = entry.front.request.effects(option).into_iter();
                    effects.map(move |effect| format!("\nOption {option} would {effect}"))
                };
                let grants: String = [GRANT, AS_BAND].into_iter().flat_map(effects).collect();
                let grants = if state.is_pending(entry) { &*grants } else { "" };
                let mut json = summary(&project, entry);
                json["body"] = json!(entry.body());
                Ok(Report::new(
                    format!("{id} is {}{grants}\n{}", status_text(&project, entry), entry.body().trim_end()),
                    json,
                ))
            }
            Self::Withdraw { id, reason } => {
                let entry = pending(&project, id)?;
                if entry.front.trigger == Trigger::Iterations {
                    return Err(not_possible(entry, "is of trigger 1, which only the principal can end"));
                }
                let text =
                    entry.with_front(&json!({ "status": Status::Withdrawn, "reason": reason }), &["resolution"])?;
                let text = entry.with_section(&text, crate::records::markdown::RESOLUTION, |_| {
                    "<!-- None: the entry was withdrawn. -->".into()
                });
                project.write(vec![(entry.path.clone(), Some(text))])?;
                Ok(Report::new(format!("{id} is withdrawn."), json!({ "id": id, "status": Status::Withdrawn })))
            }
            Self::Amend { id, note } => {
                let entry = project.escalation(id)?;
                let amended =
                    |old: &str| format!("{}\n\nAmendment of {}: {}", old.trim_end(), Date::today(), inline(&note));
                project
                    .write(vec![(entry.path.clone(), Some(entry.with_section(&entry.text, FOLLOW_UPS, amended)))])?;
                Ok(Report::new(format!("Amended {id}: {}", entry.path), json!({ "id": id, "path": entry.path })))
            }
        }
    }
}

fn pending(project: &Project, id: EntryId) -> Result<&Escalation> {
    let entry = project.escalation(id)?;
    if project.state().is_pending(entry) {
        Ok(entry)
    } else {
        Err(not_possible(entry, &format!("is {} already", entry.front.status)))
    }
}

fn not_possible(entry: &Escalation, cause: &str) -> anyhow::Error {
    refusal(entry.locate(
        Finding::error(Code::EntryRefused, format!("{} {cause}", entry.id), "a new question needs a new entry"),
        "status",
    ))
}

/// The status with its age, or with whether it has been applied.
pub fn status_text(project: &Project, entry: &Escalation) -> String {
    let described = project.state().describe(entry);
    match () {
        () if project.state().is_pending(entry) => {
            format!("{described} for {}", count(entry.front.date.days_ago().max(0) as usize, "day"))
        }
        () if seals::is_spent(&project.records, entry) => format!("{described}, applied"),
        () => described,
    }
}

pub fn summary(project: &Project, entry: &Escalation) -> Value {
    let (state, front) = (project.state(), &entry.front);
    json!({
        "id": entry.id,
        "uid": front.uid,
    "path": entry.path,
        "title": front.title,
        "trigger": front.trigger,
        "wp": front.wp,
        "status": if state.is_pending(entry) { Status::Pending } else { front.status },
        "date": front.date,
        "age_days": front.date.days_ago(),
        "request": front.request,
        "options": entry.options().iter().map(|(number, text)| json!({ "number": number, "text": text })).collect::<Vec<_>>(),
        "resolution": state.resolution(entry),
        "signed": state.is_signed(entry),
    })
}
