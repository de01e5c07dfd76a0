//! Drafts an entry from what the tool knows, for each trigger but the fourth.

use super::draft::Draft;
use super::open::Open;
use crate::code::Code;
use crate::output::{refusal, refuse_if};
use crate::project::Project;
use crate::records::escalation::{Request, Waiver};
use crate::records::markdown::literal;
use crate::rules::budget::Budget;
use crate::rules::history_state::Remedy;
use crate::rules::{Landed, UNCOMMITTED, citations, references, release};
use crate::text::{list, short};
use anyhow::{Context, Result};
use plumbline_findings::Finding;

pub fn iterations(flags: &Open, project: &Project) -> Result<Draft> {
    let wp = project.work_package(flags.wp.context("trigger 1 needs --wp")?)?;
    let mut revisions = flags.revision.clone();
    revisions.extend(project.local.attempts_at(wp).filter_map(|log| log.exhausted(project.state(), wp)).flatten());
    revisions.sort();
    revisions.dedup();
    refuse_if(references::unknown_rows(&project.records, &revisions))?;
    let rows = revisions.iter().filter_map(|id| project.records.row(*id));
    let failing = project
        .local
        .runs
        .values()
        .flat_map(|run| &run.checks)
        .filter(|(_, outcome)| **outcome == crate::records::tier_run::Outcome::Failed);
    Ok(Draft {
        title: format!("The gate still fails for {}", wp.id),
        symptom: failing.map(|(name, _)| format!("The last run of the gate failed in {}.", literal(name))).collect(),
        hypotheses: rows.clone().map(|row| format!("{}: {}", row.id, literal(row.summary()))).collect(),
        sources: rows.map(|row| literal(row.cell("source"))).filter(|source| !source.is_empty()).collect(),
        options: vec!["Go on, with as many iterations again.".into(), "Re-scope or drop the work package.".into()],
        request: Request { revisions, ..Request::default() },
    })
}

pub fn denylist(flags: &Open, project: &Project) -> Result<Draft> {
    let mut request = Request { sources: flags.source.clone(), ..Request::default() };
    project
        .unanswered()
        .filter(|landed| landed.finding.code == Code::Denylisted)
        .for_each(|landed| waive(&mut request, landed));
    let needed = flags.source.iter().map(|source| format!("The work would need {source}, which is denylisted."));
    let found = project.findings()?.into_iter().filter(|finding| finding.code == Code::Denylisted).map(|finding| {
        format!("{}:{}: {}.", finding.file.unwrap_or_default().display(), finding.line.unwrap_or(1), finding.message)
    });
    let waived = if request.waive.is_empty() { "" } else { " Waive the findings on the commits above." };
    Ok(Draft {
        title: "A denylisted source would be needed".into(),
        symptom: needed.chain(found).map(|line| literal(&line)).collect(),
        options: vec![
            format!("Go on without the source, on a recorded assumption.{waived}"),
            "Re-scope or drop the work.".into(),
        ],
        request,
        ..Draft::default()
    })
}

pub fn conflict(flags: &Open, project: &Project) -> Result<Draft> {
    let [first, second] = &flags.passage[..] else {
        return Err(two_passages("trigger 3 has to name two passages".into()));
    };
    if first == second {
        return Err(two_passages("the two passages are the same".into()));
    }
    for passage in [first, second] {
        let resolved = match (citations::passage_source(passage), citations::passage(passage, 1)) {
            (Some(id), _) => project.records.row(id).map(|_| ()).ok_or(format!("{id} does not exist")),
            (None, Some(citation)) => citations::resolve(project.files(), "", &citation),
            (None, None) => Err("register the source, and cite it by its id".into()),
        };
        resolved.map_err(|cause| two_passages(format!("`{passage}` does not resolve: {cause}")))?;
    }
    Ok(Draft {
        title: format!("{first} conflicts with {second}"),
        symptom: vec![format!("{} and {} cannot both be followed.", literal(first), literal(second))],
        options: [first, second].map(|passage| format!("Follow {}.", literal(passage))).into(),
        request: Request { passages: flags.passage.clone(), ..Request::default() },
        ..Draft::default()
    })
}

pub fn budget(flags: &Open, project: &Project) -> Result<Draft> {
    let wp = project.work_package(flags.wp.context("trigger 5 needs --wp")?)?;
    let hours = flags
        .gpu_hours
        .map(|hours| hours.0)
        .or(project.local.refused_hours.get(&wp.id).copied())
        .context("trigger 5 needs --gpu-hours")?;
    let budget = Budget::of(project.state(), wp);
    let extra = budget
        .shortfall(hours)
        .ok_or_else(|| nothing_to_ask(&format!("{hours} GPU-hours fit the budget of {}", wp.id), "run it"))?;
    let request = Request { gpu_hours: Some(extra), budget: budget.allowed, ..Request::default() };
    let symptom = vec![format!(
        "A run of {hours} GPU-hours is wanted. {} has used {} of {}.",
        wp.id,
        budget.used,
        budget.allowed.unwrap_or(0.0)
    )];
    Ok(Draft { symptom, ..Draft::asking(format!("{} needs {extra} more GPU-hours", wp.id), request) })
}

pub fn other(flags: &Open, project: &Project) -> Result<Draft> {
    let release = flags.release.as_deref().map(|version| version.trim_start_matches('v').to_owned());
    let mut request = Request { release, authorize: flags.authorize, ..Request::default() };
    let mut symptom = Vec::new();
    for waiver in &flags.waive {
        let found = match request.release.clone() {
            Some(version) => waive_in_release(project, &mut request, waiver, &version),
            None => waive_on_commit(project, &mut request, waiver),
        };
        if found.is_empty() {
            return Err(nothing_to_ask(
                &format!("there is no finding {waiver}"),
                "copy the command that the finding prints",
            ));
        }
        symptom.extend(found.iter().map(|finding| format!("{}: {}", finding.code, literal(&finding.message))));
    }
    if request.is_empty() {
        let options = if flags.option.is_empty() { vec!["Agree.".into(), "Refuse.".into()] } else { Vec::new() };
        let title = flags.symptom.first().cloned().unwrap_or("A question for the principal".into());
        return Ok(Draft { title, options, ..Draft::default() });
    }
    Ok(Draft { symptom, ..Draft::asking(format!("Request to {}", list(request.grants())), request) })
}

/// Adds the waiver to the request, and returns the findings that it covers.
fn waive_in_release(project: &Project, request: &mut Request, waiver: &Waiver, version: &str) -> Vec<Finding> {
    request.waive.push(waiver.clone());
    request.identities.push(release::identity(&project.records, waiver));
    let requirements = release::requirements(project.state(), project.files(), &project.local.runs, version);
    let all = requirements.into_iter().flat_map(|requirement| requirement.findings);
    all.filter(|(subject, finding)| release::waiver(subject, finding) == *waiver).map(|(_, finding)| finding).collect()
}

fn waive_on_commit(project: &Project, request: &mut Request, waiver: &Waiver) -> Vec<Finding> {
    let commit =
        project.store.repo.revparse_single(&waiver.subject).map(|object| object.id().to_string()).unwrap_or_default();
    let found: Vec<_> =
        project.landed.iter().filter(|landed| landed.commit == commit && landed.finding.code == waiver.code).collect();
    let is_same = |whole: &&Landed| {
        whole.commit == UNCOMMITTED
            && found
                .iter()
                .any(|one| (&one.finding.code, &one.finding.file) == (&whole.finding.code, &whole.finding.file))
    };
    found.iter().copied().chain(project.unanswered().filter(is_same)).for_each(|landed| waive(request, landed));
    found.iter().map(|landed| landed.finding.clone()).collect()
}

/// Names a finding by its commit, and by its identity for the case that the commit is rebased or squashed.
fn waive(request: &mut Request, landed: &Landed) {
    let waiver = Waiver { code: landed.finding.code.to_string(), subject: landed.commit.clone() };
    if landed.commit != UNCOMMITTED && !request.waive.contains(&waiver) {
        request.waive.push(waiver);
    }
    if !request.identities.contains(&landed.identity) {
        request.identities.push(landed.identity.clone());
    }
}

pub fn policy(project: &Project) -> Result<Draft> {
    let mut request = Request { weakenings: project.verdict.unapproved().cloned().collect(), ..Request::default() };
    let mut symptom: Vec<_> =
        request.weakenings.iter().map(|text| format!("The working tree would {}.", literal(text))).collect();
    for landed in project.unanswered() {
        let Some(Remedy::Approval(text)) = &landed.remedy else { continue };
        if !request.weakenings.contains(text) {
            let place = if landed.commit == UNCOMMITTED {
                "The branch".into()
            } else {
                format!("Commit {}", short(&landed.commit))
            };
            symptom.push(format!("{place} would {}.", literal(text)));
            request.weakenings.push(text.clone());
        }
    }
    if request.is_empty() {
        return Err(nothing_to_ask(
            "nothing is weakened",
            "make the edit first, so that the entry can name it exactly",
        ));
    }
    Ok(Draft { symptom, ..Draft::asking("Weaken the rules".into(), request) })
}

fn two_passages(message: String) -> anyhow::Error {
    let help = "name both, as in:\nplumb escalation open --trigger 3 --passage 'SPEC.md sec. 2' --passage 'R1 eq. 4'";
    refusal(Finding::error(Code::Citation, message, help))
}

pub fn nothing_to_ask(cause: &str, help: &str) -> anyhow::Error {
    refusal(Finding::error(Code::EntryRefused, format!("there is nothing to ask: {cause}"), help))
}
