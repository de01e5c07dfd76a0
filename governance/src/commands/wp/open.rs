//! `wp new` and `wp open`.

use super::{changed, wrong_status};
use crate::code::Code;
use crate::commands::escalation::{self, Signer};
use crate::commands::stated;
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::Records;
use crate::records::document::compose;
use crate::records::markdown::{DONE, SCOPE, inline};
use crate::records::scalars::{RowId, WpId};
use crate::records::uid::Link;
use crate::records::work_package::{Front, PRINCIPAL_TAG, Status, WorkPackage, template};
use crate::rules::record_state::RecordState;
use crate::rules::{lifecycle, references};
use crate::text::{list, list_with, nearest};
use anyhow::{Context, Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
struct Fields {
    /// What the work is
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// A work package to finish first; may repeat
    #[arg(long = "dep", value_name = "ID", value_delimiter = ',')]
    dependencies: Vec<WpId>,
    /// `gpu` requires that tier, and `principal` the principal; may repeat
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',', value_parser = stated)]
    tags: Vec<String>,
    /// A test, step or golden that has to pass before closing; may repeat
    #[arg(long = "test", value_name = "NAME", value_parser = stated)]
    tests: Vec<String>,
    /// A source, assumption or decision that the work rests on; may repeat
    #[arg(long = "cite", value_name = "ID", value_delimiter = ',')]
    cites: Vec<RowId>,
    /// The text of Scope, if that is still empty
    #[arg(long, value_name = "TEXT")]
    scope: Option<String>,
    /// The text of Definition of done, if that is still empty
    #[arg(long, value_name = "TEXT")]
    done: Option<String>,
}

impl Fields {
    fn create(self, records: &Records, id: WpId, status: Status, started_early: Option<String>) -> Result<String> {
        let Self { title, dependencies, tags, tests, cites, scope, done } = self;
        let title = title.unwrap_or_else(|| format!("Work package {}", &id.to_string()[3..]));
        let body = template(&title, scope.as_deref(), done.as_deref());
        let links = links(records, &dependencies);
        compose(&Front { dependencies, links, tags, tests, cites, started_early, ..Front::new(title, status) }, &body)
    }

    /// The file opened, with these fields added to those that it has.
    fn reopen(self, records: &Records, wp: &WorkPackage, reason: Option<String>, early: bool) -> Result<String> {
        let mut file = wp.text.clone();
        for (name, text) in [(SCOPE, &self.scope), (DONE, &self.done)] {
            let Some(text) = text else { continue };
            ensure!(wp.outline().words(name).is_empty(), "{} has its {name} already: edit it in {}", wp.id, wp.path);
            file = WorkPackage::parse(wp.id, &wp.path, file.clone())?.with_section(&file, name, |_| inline(text));
        }
        let wp = &WorkPackage::parse(wp.id, &wp.path, file)?;
        fn extended<T: Clone + PartialEq>(old: &[T], mut new: Vec<T>) -> Option<Vec<T>> {
            new.retain(|item| !old.contains(item));
            (!new.is_empty()).then(|| [old, &new].concat())
        }
        let front = &wp.front;
        let fields = json!({
            "status": Status::Open,
            "title": self.title,
            "links": extended(&front.links, links(records, &self.dependencies)),
        "dependencies": extended(&front.dependencies, self.dependencies),
            "tags": extended(&front.tags, self.tags),
            "tests": extended(&front.tests, self.tests),
            "cites": extended(&front.cites, self.cites),
            (if early { "started_early" } else { "reason" }): reason,
        });
        let alias = if fields["dependencies"].is_null() { "" } else { "deps" };
        wp.with_front(&fields, &["reason", "owes", "receipt", alias])
    }
}

fn links(records: &Records, dependencies: &[WpId]) -> Vec<Link> {
    dependencies.iter().filter_map(|&id| Some(Link { id, uid: records.work_package(id)?.front.uid? })).collect()
}

/// The id that was typed or, if a title or nothing was, the next free one.
fn chosen_id(project: &Project, first: Option<String>, fields: &mut Fields) -> Result<WpId> {
    if let Some(first) = first {
        match first.parse() {
            Ok(id) => return Ok(id),
            Err(error) if fields.title.is_some() => anyhow::bail!("{error}"),
            Err(_) => fields.title = Some(first),
        }
    }
    project.next_work_package()
}

/// A warning if a new work package takes a number that another branch has.
fn taken_elsewhere(project: &Project, id: WpId) -> Result<Vec<Finding>> {
    if project.records.work_package(id).is_some() {
        return Ok(Vec::new());
    }
    let other = project.work_packages_in_view()?.into_iter().find(|(own, _)| *own == id);
    let help = "merge that branch if it is the same work. Otherwise `renumber` will have to move one of the two";
    Ok(Vec::from_iter(
        other.map(|(_, place)| Finding::warning(Code::DuplicateId, format!("there is a {id} {place} too"), help)),
    ))
}

#[derive(clap::Args)]
pub struct New {
    /// The title, or an id to use instead of the next free one
    #[arg(value_name = "TITLE_OR_ID", required_unless_present = "title")]
    first: Option<String>,
    #[command(flatten)]
    fields: Fields,
}

impl New {
    pub fn run(mut self, project: &Project) -> Result<Report> {
        let id = chosen_id(project, self.first, &mut self.fields)?;
        if let Some(wp) = project.records.work_package(id) {
            return Err(refusal(
                Finding::error(Code::DuplicateId, format!("{id} exists"), "leave the id out to take the next free one")
                    .at(&wp.path, 1),
            ));
        }
        let path = project.records.work_package_path(id);
        let files = vec![(path.clone(), Some(self.fields.create(&project.records, id, Status::Planned, None)?))];
        let records = project.preview(&files)?;
        refuse_if(graph_faults(&records, records.work_package_at(&path).context("the work package was not written")?))?;
        let warnings = taken_elsewhere(project, id)?;
        project.write(files)?;
        Ok(changed(id, &path, Status::Planned).with(warnings))
    }
}

fn graph_faults(records: &Records, wp: &WorkPackage) -> Vec<Finding> {
    let cycles = references::cycles(records)
        .into_iter()
        .filter(|(members, _)| members.contains(&wp.id))
        .map(|(_, finding)| finding);
    references::of_work_package(records, wp).into_iter().chain(cycles).collect()
}

#[derive(clap::Args)]
pub struct Open {
    /// Such as 200 or WP-154b [default: the next free number, for new work with --title]
    #[arg(required_unless_present = "title")]
    id: Option<WpId>,
    #[command(flatten)]
    fields: Fields,
    /// Why it starts before its dependencies are finished, or opens again
    #[arg(long, value_name = "TEXT", value_parser = stated)]
    reason: Option<String>,
    /// The principal, for a work package that needs one
    #[arg(long, value_name = "NAME", value_parser = stated)]
    by: Option<String>,
    /// The principal's SSH key
    #[arg(long, value_name = "FILE", requires = "by")]
    key: Option<PathBuf>,
}

impl Open {
    pub fn run(self, project: &Project) -> Result<Report> {
        let Self { id, fields, reason, by, key } = self;
        let id = id.map_or_else(|| project.next_work_package(), Ok)?;
        let (path, text) = match project.records.work_package(id) {
            Some(wp) if wp.front.status.is_finished() && reason.is_none() => {
                return Err(wrong_status(wp, "to open it again, say why with --reason"));
            }
            Some(wp) => {
                let waiting =
                    lifecycle::unfinished(project.state(), wp, |dependency| project.state().status(dependency));
                let early = !waiting.is_empty() || !fields.dependencies.is_empty();
                (wp.path.clone(), fields.reopen(&project.records, wp, reason, early)?)
            }
            None => (project.records.work_package_path(id), fields.create(&project.records, id, Status::Open, reason)?),
        };
        let mut files = vec![(path.clone(), Some(text))];
        let records = project.preview(&files)?;
        let wp = records.work_package_at(&path).context("the work package was not written")?;
        let state = RecordState { records: &records, history: &project.verdict.history };
        refuse_if(graph_faults(&records, wp))?;
        let mut obstacles = lifecycle::opening(state, wp, |dependency| state.status(dependency));
        obstacles.extend(lifecycle::blocked(state, wp));
        if let Some(by) = by.filter(|_| wp.front.has_tag(PRINCIPAL_TAG) && !state.is_authorized(id)) {
            obstacles.retain(|finding| finding.code != Code::WpPrincipal);
            refuse_if(obstacles.drain(..))?;
            files.push(escalation::authorization(project, wp, Signer { by, key })?);
        }
        if let Some(finding) =
            obstacles.iter_mut().find(|finding| finding.code == Code::WpPrincipal && !project.files().has(&path))
        {
            finding.help = format!(
                "the principal opens it with `--by NAME`; anyone else plans it first:\nplumb wp new {id} --tag {PRINCIPAL_TAG}"
            );
        }
        refuse_if(obstacles)?;
        let warnings = taken_elsewhere(project, id)?;
        project.write(files)?;
        let mut report = changed(id, &path, Status::Open);
        if project.records.work_package(id).is_none() {
            // This shows a mistyped number, where existing work was meant.
            report.text += " (new)";
        }
        report.text.extend(what_closing_needs(project, wp).iter().map(|line| format!("\n{line}")));
        Ok(report.with(warnings))
    }
}

/// Printed on opening, so that a mistyped tag shows before the work begins.
fn what_closing_needs(project: &Project, wp: &WorkPackage) -> Vec<String> {
    let policy = &project.records.policy;
    let mut lines = Vec::new();
    let empty: Vec<_> = [SCOPE, DONE].into_iter().filter(|name| wp.outline().words(name).is_empty()).collect();
    lines.extend((!empty.is_empty()).then(|| format!("Fill in {}.", list_with(empty, " and "))));
    lines.push(format!("Closing it takes a green gate for tier {}.", list(wp.front.required_tiers(policy))));
    for tag in &wp.front.tags {
        let meant = nearest(&tag.to_lowercase(), policy.tiers().into_iter().chain([PRINCIPAL_TAG]));
        lines.extend(meant.map(|meant| format!("The tag `{tag}` requires nothing. Did you mean `{meant}`?")));
    }
    lines
}
