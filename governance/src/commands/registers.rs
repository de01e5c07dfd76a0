//! `source`, `assume` and `decide`: the three registers.

use super::stated;
use crate::code::Code;
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::address::Address;
use crate::records::register::Row;
use crate::records::scalars::{Date, Register, RowId, WpId};
use crate::rules::{denylist, references};
use crate::text::{list, mentions};
use anyhow::{Context, Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Source {
    /// Register a source as admissible
    Add {
        /// Its authors, title and address
        #[arg(value_parser = stated)]
        reference: String,
        /// Its licence
        #[arg(long, alias = "license", default_value = "not checked")]
        licence: String,
        /// What it is used for
        #[arg(long, default_value = "")]
        role: String,
        /// It was not opened, and is known only through another source
        #[arg(long)]
        second_hand: bool,
    },
    /// Say whether an address or package is allowed, unregistered or denied; only allowed exits with 0
    Check {
        /// The address, or a package's name
        url: String,
    },
}

impl Source {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        match self {
            Self::Add { reference, licence, role, second_hand } => {
                let access = if second_hand { "second-hand" } else { "opened" };
                let id = project.next_row(Register::Sources)?;
                add(
                    &project,
                    id,
                    &[("reference", &reference), ("licence", &licence), ("role", &role), ("access", access)],
                )
            }
            Self::Check { url } => {
                let policy = &project.records.policy;
                let denied = denylist::addresses(policy, &url)
                    .pop()
                    .or(denylist::denies_package(policy, &url).then(|| url.clone()));
                let address = Address::parse(&url);
                let covers = |row: &&Row| match &address {
                    Some(address) => Address::find_all(row.cell("reference")).iter().any(|own| own.contains(address)),
                    None => !url.trim().is_empty() && mentions(row.cell("reference"), &url),
                };
                let row =
                    project.records.table(Register::Sources).rows.iter().find(covers).filter(|_| denied.is_none());
                let verdict = if denied.is_some() {
                    "denied"
                } else if row.is_some() {
                    "allowed"
                } else {
                    "unregistered"
                };
                let text = row.map_or(verdict.to_owned(), |row| format!("{verdict}: {}", row.id));
                let report = Report::new(text, json!({ "verdict": verdict, "source": row.map(|row| row.id) }));
                Ok(Report { passed: row.is_some(), ..report }
                    .with(denied.iter().map(|source| denylist::denied(source, "the question")).collect()))
            }
        }
    }
}

#[derive(clap::Subcommand)]
pub enum Assume {
    /// Record a choice made where the sources are silent
    Add {
        /// What the sources leave open
        #[arg(value_parser = stated, required_unless_present = "gap_flag")]
        gap: Option<String>,
        #[arg(long = "gap", id = "gap_flag", hide = true, conflicts_with = "gap", value_parser = stated)]
        gap_flag: Option<String>,
        #[command(flatten)]
        choice: Choice,
    },
    /// Record a new choice for an assumption; what cites it is suspect until checked again
    Revise {
        /// Such as A32
        id: RowId,
        #[command(flatten)]
        choice: Choice,
    },
}

#[derive(clap::Args)]
pub struct Choice {
    /// What is assumed
    #[arg(long, value_name = "TEXT", value_parser = stated)]
    choice: String,
    /// The ids of the sources behind it, such as "R1, R4"
    #[arg(long, default_value = "")]
    source: String,
    /// How it is, or will be, validated
    #[arg(long, value_name = "TEXT", default_value = "")]
    validation: String,
    /// The work package that it is for [default for a revision: the only open one]
    #[arg(long, value_name = "ID")]
    wp: Option<WpId>,
}

impl Assume {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        let table = project.records.table(Register::Assumptions);
        let (id, gap, wp, choice) = match self {
            Self::Add { gap, gap_flag, choice } => {
                (project.next_row(Register::Assumptions)?, gap.or(gap_flag).unwrap_or_default(), choice.wp, choice)
            }
            Self::Revise { id, choice } => {
                let last = table
                    .latest(id)
                    .filter(|row| row.id.register == id.register)
                    .ok_or_else(|| refusal(references::unknown(format!("the assumption {id}"))))?;
                let wp = choice.wp.or_else(|| project.current_work_package());
                (RowId { revision: last.id.revision + 1, ..last.id }, last.cell("gap").to_owned(), wp, choice)
            }
        };
        let (date, wp) =
            (Date::today().to_string(), wp.map(|id| project.work_package(id).map(|wp| wp.id.to_string())).transpose()?);
        let Choice { choice, source, validation, .. } = &choice;
        let cells = [
            ("date", &*date),
            ("gap", &gap),
            ("choice", choice),
            ("source", source),
            ("validation", validation),
            ("status", "active"),
            ("wp", wp.as_deref().unwrap_or("")),
        ];
        add(&project, id, &cells)
    }
}

#[derive(clap::Args)]
pub struct Decide {
    /// What is decided
    #[arg(value_parser = stated)]
    decision: String,
    /// Why
    #[arg(long, value_name = "TEXT", value_parser = stated)]
    reason: String,
    /// An earlier decision that this one replaces; may repeat
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    supersedes: Vec<RowId>,
}

impl Decide {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        ensure!(
            self.supersedes.iter().all(|id| id.register == Register::Decisions),
            "only a decision can be superseded"
        );
        let id = project.next_row(Register::Decisions)?;
        let (date, supersedes) = (Date::today().to_string(), list(&self.supersedes));
        let report = add(
            &project,
            id,
            &[("date", &date), ("decision", &self.decision), ("reason", &self.reason), ("supersedes", &supersedes)],
        )?;
        let approved = project.verdict.unapproved().filter(|_| project.verdict.history.accepts_unsigned());
        Ok(report.with(
            approved
                .map(|weakening| {
                    Finding::note(Code::Review, format!("{id} approves: {weakening}"), "commit the two together")
                })
                .collect(),
        ))
    }
}

fn add(project: &Project, id: RowId, cells: &[(&str, &str)]) -> Result<Report> {
    let path = project.records.table_path(id.register);
    let sources = cells.iter().flat_map(|(_, text)| denylist::addresses(&project.records.policy, text));
    refuse_if(sources.map(|source| denylist::denied(&source, "the row").in_file(&path)))?;
    let files = vec![(path.clone(), Some(project.records.table(id.register).with_row(id, cells)?))];
    let records = project.preview(&files)?;
    refuse_if(references::unknown_rows(
        &records,
        &records.row(id).with_context(|| format!("{path} has no table that a row can be added to"))?.cites(),
    ))?;
    project.write(files)?;
    Ok(Report::new(format!("Recorded {id}: {path}"), json!({ "id": id, "path": path })))
}
