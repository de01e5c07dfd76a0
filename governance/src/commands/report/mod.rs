//! `report`: one HTML file that needs no server, no network and no script.
//!
//! All text from records goes through `maud`, which escapes it, and none is rendered as Markdown.

mod chart;
mod goldens;
mod graph;
mod layout;
mod records;
mod waiting;

use super::chain;
use crate::output::Report;
use crate::project::Project;
use crate::records::policy::REPORT_FILE;
use crate::records::scalars::Date;
use crate::records::work_package::Status;
use crate::repo::writer::replace;
use crate::text::{count, short};
use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use plumbline_findings::Finding;
use serde_json::json;
use std::path::PathBuf;

const SHOWN_FINDINGS: usize = 100;
const STATUSES: [Status; 7] = [
    Status::Done,
    Status::Unverified,
    Status::Open,
    Status::Blocked,
    Status::Planned,
    Status::Deferred,
    Status::Dropped,
];

#[derive(clap::Args)]
pub struct Page {
    /// The file to write [default: plumb-report.html at the repository's root]
    #[arg(long, short, value_name = "FILE", visible_alias = "output")]
    out: Option<PathBuf>,
}

impl Page {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?.read_only();
        let path = self.out.unwrap_or_else(|| project.root.join(REPORT_FILE));
        // A bidirectional override in a title would reverse the text that follows it.
        let is_override = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        replace(&path, &page(&project)?.into_string().replace(is_override, "\u{fffd}"))?;
        Ok(Report::new(format!("Wrote {}.", path.display()), json!({ "path": path.to_string_lossy() })))
    }
}

fn page(project: &Project) -> Result<Markup> {
    let name = project.root.file_name().unwrap_or_default().to_string_lossy();
    let head = project.store.repo.refname_to_id("HEAD").ok().map(|id| id.to_string());
    let mut errors = project.findings()?;
    errors.retain(Finding::is_error);
    let (chain, state) = (chain::graph(project), project.state());
    let statuses: Vec<Status> = project.records.all_work_packages().map(|wp| state.status(wp)).collect();
    Ok(html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (name) ": plumb report" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { (name) }
                    p.quiet {
                        "On " (Date::today())
                        @if let Some(head) = &head { ", at commit " code { (short(head)) } }
                        @if project.head().tree != project.files().tree { ", with uncommitted changes" }
                        ". The rules find " (count(errors.len(), "error")) "; no step or producer was run."
                    }
                }
                nav {
                    a href="#waiting" { "Waiting" } a href="#work" { "Work" }
                    a href="#goldens" { "Goldens" } a href="#records" { "Records" }
                }
                main {
                    (findings(&errors))
                    h2 #waiting { "Waiting for the principal" }
                    (waiting::section(project))
                    h2 #work { "Work" }
                    p.legend {
                        @for status in STATUSES {
                            span.badge.(status) { (statuses.iter().filter(|own| **own == status).count()) " " (status) }
                        }
                    }
                    (graph::section(project))
                    h2 #goldens { "Goldens" }
                    (goldens::section(project, &chain)?)
                    h2 #records { "Records" }
                    (records::section(project, &chain))
                }
            }
        }
    })
}

fn findings(errors: &[Finding]) -> Markup {
    html! {
        @if !errors.is_empty() {
            details.card.alarm {
                summary { (count(errors.len(), "error")) " in the ledgers or commits" }
                @for error in errors.iter().take(SHOWN_FINDINGS) { pre { (error) } }
                @if errors.len() > SHOWN_FINDINGS { p { "The gate lists the others." } }
            }
        }
    }
}

/// The anchor of a record's id or a golden's path.
fn anchor(id: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'/').remove(b'_');
    utf8_percent_encode(id, ESCAPED).to_string()
}

fn link(id: impl ToString) -> Markup {
    let id = id.to_string();
    html! { a.id href={ "#" (anchor(&id)) } { (id) } }
}
