//! `wp new` and `wp open`.

use super::{changed, wrong_status};
use crate::code::Code;
use crate::commands::escalation::{self, Signer};
use crate::commands::stated;
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::document::compose;
use crate::records::markdown::{DONE, SCOPE, inline};
use crate::records::scalars::{RowId, WpId};
use crate::records::work_package::{Front, PRINCIPAL_TAG, Status, WorkPackage, template};
use crate::rules::standing::Standing;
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
    fn create(self, id: WpId, status: Status, started_early: Option<String>) -> Result<String> {
        let Self { title, dependencies, tags, tests, cites, scope, done } = self;
        let title = title.unwrap_or_else(|| format!("Work package {}", &id.to_string()[3..]));
        let body = template(&title, scope.as_deref(), done.as_deref());
        compose(&Front { dependencies, tags, tests, cites, started_early, ..Front::new(title, status) }, &body)
    }

    /// The file opened, with these fields added to those that it has.
    fn reopen(self, wp: &WorkPackage, reason: Option<String>, early: bool) -> Result<String> {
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
        let id = match self.first.map(|first| first.parse::<WpId>().map_err(|error| (first, error))) {
            Some(Ok(id)) => id,
            Some(Err((_, error))) if self.fields.title.is_some() => anyhow::bail!(error),
            other => {
                self.fields.title = self.fields.title.or(other.and_then(Result::err).map(|(title, _)| title));
                project.records.next_work_package().0
            }
        };
        if let Some(wp) = project.records.work_package(id) {
            return Err(refusal(
                Finding::error(Code::DuplicateId, format!("{id} exists"), "leave the id out to take the next free one")
                    .at(&wp.path, 1),
            ));
        }
        let path = project.records.work_package_path(id);
        let files = vec![(path.clone(), Some(self.fields.create(id, Status::Planned, None)?))];
        let records = project.preview(&files)?;
        refuse_if(graph_faults(&records, records.work_package_at(&path).context("the work package was not written")?))?;
        project.write(files)?;
        Ok(changed(id, &path, Status::Planned))
    }
}

fn graph_faults(records: &crate::records::Records, wp: &WorkPackage) -> Vec<Finding> {
    let cycles = references::cycles(records)
        .into_iter()
        .filter(|finding| crate::text::mentions(&finding.message, &wp.id.to_string()));
    references::of_work_package(records, wp).into_iter().chain(cycles).collect()
}

#[derive(clap::Args)]
pub struct Open {
    /// Such as 200 or WP-154b
    id: WpId,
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
        let (path, text) = match project.records.work_package(id) {
            Some(wp) if wp.front.status.is_finished() && reason.is_none() => {
                return Err(wrong_status(wp, "to open it again, say why with --reason"));
            }
            Some(wp) => {
                let waiting =
                    lifecycle::unfinished(project.standing(), wp, |dependency| project.standing().status(dependency));
                let early = !waiting.is_empty() || !fields.dependencies.is_empty();
                (wp.path.clone(), fields.reopen(wp, reason, early)?)
            }
            None => (project.records.work_package_path(id), fields.create(id, Status::Open, reason)?),
        };
        let mut files = vec![(path.clone(), Some(text))];
        let records = project.preview(&files)?;
        let wp = records.work_package_at(&path).context("the work package was not written")?;
        let standing = Standing { records: &records, lineage: &project.verdict.lineage };
        refuse_if(graph_faults(&records, wp))?;
        let mut obstacles = lifecycle::opening(standing, wp, |dependency| standing.status(dependency));
        obstacles.extend(lifecycle::blocked(standing, wp));
        if let Some(by) = by.filter(|_| wp.front.has_tag(PRINCIPAL_TAG) && !standing.is_authorized(id)) {
            obstacles.retain(|finding| finding.code != Code::WpPrincipal);
            refuse_if(obstacles.drain(..))?;
            files.push(escalation::authorization(project, id, Signer { by, key })?);
        }
        if let Some(finding) =
            obstacles.iter_mut().find(|finding| finding.code == Code::WpPrincipal && !project.files().has(&path))
        {
            finding.help = format!(
                "the principal opens it with `--by NAME`; anyone else plans it first:\nplumb wp new {id} --tag {PRINCIPAL_TAG}"
            );
        }
        refuse_if(obstacles)?;
        project.write(files)?;
        let mut report = changed(id, &path, Status::Open);
        report.text.extend(what_closing_needs(project, wp).iter().map(|line| format!("\n{line}")));
        Ok(report)
    }
}

/// Said at the start, so that a mistyped number or tag shows before any work rests on it.
fn what_closing_needs(project: &Project, wp: &WorkPackage) -> Vec<String> {
    let policy = &project.records.policy;
    let mut lines = Vec::from_iter(project.records.work_package(wp.id).is_none().then(|| "It was created.".to_owned()));
    let empty: Vec<_> = [SCOPE, DONE].into_iter().filter(|name| wp.outline().words(name).is_empty()).collect();
    lines.extend((!empty.is_empty()).then(|| format!("Fill in {}.", list_with(empty, " and "))));
    lines.push(format!("Closing it takes a green gate for tier {}.", list(wp.front.required_tiers(policy))));
    for tag in &wp.front.tags {
        let meant = nearest(&tag.to_lowercase(), policy.tiers().into_iter().chain([PRINCIPAL_TAG]));
        lines.extend(meant.map(|meant| format!("The tag `{tag}` requires nothing. Did you mean `{meant}`?")));
    }
    lines
}
