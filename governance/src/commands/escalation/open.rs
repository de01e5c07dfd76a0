//! `escalation open`: drafts an entry from what the tool knows.

use crate::commands::golden::TermFlags;
use crate::commands::stated;
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::document::compose;
use crate::records::escalation::{Escalation, Front, Request, Status, Trigger, Waiver};
use crate::records::logs::Hours;
use crate::records::markdown::{DECISION, FOLLOW_UPS, HYPOTHESES, RESOLUTION, SOURCES, SYMPTOM, inline, literal};
use crate::records::scalars::{Date, Format, RowId, WpId};
use crate::repo::writer::FileWrite;
use crate::rules::budget::Budget;
use crate::rules::{citations, references, seals};
use crate::text::{list, list_with, short};
use anyhow::{Context, Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;

#[derive(clap::Args)]
pub struct Open {
    /// 1 iterations spent, 2 denylisted source, 3 conflict, 4 sealed golden, 5 GPU-hours, policy or other
    #[arg(long, visible_alias = "kind")]
    trigger: Trigger,
    /// The work package that the entry blocks
    #[arg(long, value_name = "ID")]
    wp: Option<WpId>,
    /// The question in a few words
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// What was seen, beside what the tool knows
    #[arg(long, value_name = "TEXT")]
    symptom: Vec<String>,
    /// A hypothesis that was tried; may repeat
    #[arg(long, value_name = "TEXT")]
    hypothesis: Vec<String>,
    /// A source that was consulted; may repeat
    #[arg(long, value_name = "TEXT")]
    consulted: Vec<String>,
    /// One more option for the principal; may repeat
    #[arg(long, value_name = "TEXT", value_parser = stated)]
    option: Vec<String>,
    /// Trigger 1: a revision that was tried [default: from the gate's log]
    #[arg(long, value_name = "ID")]
    revision: Vec<RowId>,
    /// Trigger 2: the denylisted address or package
    #[arg(long, value_parser = stated)]
    source: Vec<String>,
    /// Trigger 3, twice: "SPEC.md sec. 2", "SPEC.md#loss" or "R1 eq. 4"
    #[arg(long, value_parser = stated)]
    passage: Vec<String>,
    /// Trigger 4: the tier whose goldens moved
    #[arg(long)]
    pub(super) tier: Option<String>,
    /// Trigger 4: a sealed golden to change or remove, whether or not it has moved
    #[arg(long, value_name = "NAME")]
    pub(super) golden: Vec<String>,
    #[command(flatten)]
    pub(super) terms: TermFlags,
    /// Trigger 5: the hours of the run that is wanted
    #[arg(long, value_name = "H")]
    gpu_hours: Option<Hours>,
    /// Other: a finding to waive, on one commit or in one release
    #[arg(long, value_name = "CODE@SUBJECT")]
    waive: Vec<Waiver>,
    /// Other: the release that the waivers are for
    #[arg(long, value_name = "VERSION", requires = "waive")]
    release: Option<String>,
    /// Other: ask leave to work on a `principal` work package
    #[arg(long, requires = "wp")]
    authorize: bool,
}

/// An entry before it is written. Its lines are Markdown.
#[derive(Default)]
pub struct Draft {
    pub title: String,
    pub request: Request,
    pub symptom: Vec<String>,
    pub hypotheses: Vec<String>,
    pub sources: Vec<String>,
    pub options: Vec<String>,
}

impl Draft {
    /// A draft whose first option grants the request and whose second refuses it.
    pub fn asking(title: String, request: Request) -> Self {
        let options = vec![format!("Grant: {}.", literal(&list_with(request.grants(), "; "))), "Refuse.".into()];
        Self { title, request, options, ..Self::default() }
    }

    /// The draft as the next entry.
    pub fn file(self, project: &Project, trigger: Trigger, wp: Option<WpId>) -> Result<FileWrite> {
        let bullets = |lines: &[String], prompt: &str| match lines {
            [] => format!("<!-- {prompt} -->"),
            _ => list_with(lines.iter().map(|line| format!("- {line}")), "\n"),
        };
        let options =
            list_with(self.options.iter().zip(1..).map(|(option, number)| format!("{number}. {option}")), "\n");
        let sections = [
            (SYMPTOM, bullets(&self.symptom, "What was seen.")),
            (HYPOTHESES, bullets(&self.hypotheses, "What was tried, and what it showed.")),
            (SOURCES, bullets(&self.sources, "What was read.")),
            (DECISION, options),
            (RESOLUTION, "Pending.".into()),
            (FOLLOW_UPS, "<!-- Dated amendments go here. -->".into()),
        ];
        let body = format!(
            "# {}\n{}",
            literal(&self.title),
            sections.map(|(name, text)| format!("\n## {name}\n\n{text}\n")).concat()
        );
        let (formerly, reason, resolution) = Default::default();
        let front = Front {
            format: Format,
            title: self.title,
            date: Date::today(),
            wp,
            trigger,
            status: Status::Pending,
            formerly,
            reason,
            request: self.request,
            resolution,
        };
        Ok((project.records.next_escalation().1, Some(compose(&front, &body)?)))
    }
}

impl Open {
    pub fn run(self, project: &Project) -> Result<Report> {
        self.check_flags()?;
        self.wp.map(|id| project.work_package(id)).transpose()?;
        let mut draft = match self.trigger {
            Trigger::Iterations => self.iterations(project)?,
            Trigger::Denylist => self.denylist(project),
            Trigger::Conflict => self.conflict(project)?,
            Trigger::Sealed => super::sealed::draft(&self, project)?,
            Trigger::Budget => self.budget(project)?,
            Trigger::Policy => policy(project)?,
            Trigger::Other => self.other(project)?,
        };
        draft.title = self.title.clone().unwrap_or(draft.title);
        for (lines, given) in [
            (&mut draft.symptom, &self.symptom),
            (&mut draft.hypotheses, &self.hypothesis),
            (&mut draft.sources, &self.consulted),
            (&mut draft.options, &self.option),
        ] {
            lines.extend(given.iter().map(|text| inline(text)));
        }
        if let Some(entry) = project.records.all_escalations().find(|entry| self.repeats(project, &draft, entry)) {
            let text =
                format!("{} asks this already, and is {}: {}", entry.id, super::state(project, entry), entry.path);
            return Ok(Report::new(text, json!({ "id": entry.id, "path": entry.path, "opened": false })));
        }
        let (id, path) = project.records.next_escalation();
        let options: String =
            draft.options.iter().zip(1..).map(|(option, number)| format!("\n  {number}. {option}")).collect();
        project.write(vec![draft.file(project, self.trigger, self.wp)?])?;
        let text = format!(
            "Opened {id}: {path}{options}\nThe principal answers with:\nplumb escalation resolve {id} --option K --by NAME"
        );
        Ok(Report::new(text, json!({ "id": id, "path": path, "opened": true })))
    }

    /// A flag of another trigger would be dropped without a word, and the entry would ask for less than was meant.
    fn check_flags(&self) -> Result<()> {
        for (given, flags, trigger) in [
            (!self.revision.is_empty(), "--revision", Trigger::Iterations),
            (!self.source.is_empty(), "--source", Trigger::Denylist),
            (!self.passage.is_empty(), "--passage", Trigger::Conflict),
            (
                self.tier.is_some() || !self.golden.is_empty() || !self.terms.to_terms().is_empty(),
                "a flag about goldens",
                Trigger::Sealed,
            ),
            (self.gpu_hours.is_some(), "--gpu-hours", Trigger::Budget),
            (!self.waive.is_empty() || self.authorize, "--waive or --authorize", Trigger::Other),
        ] {
            ensure!(!given || trigger == self.trigger, "{flags} goes with --trigger {trigger}");
        }
        Ok(())
    }

    /// Whether an entry asks the same and still stands: pending, refused, or granted and not yet used.
    fn repeats(&self, project: &Project, draft: &Draft, entry: &Escalation) -> bool {
        let (front, lineage) = (&entry.front, &project.verdict.lineage);
        let about_repository =
            matches!(self.trigger, Trigger::Sealed | Trigger::Policy) || !draft.request.waive.is_empty();
        let used = seals::is_spent(&project.records, entry)
            || lineage.spent.iter().any(|(key, _)| Some(&**key) == entry.fingerprint());
        let same_question = match front.status {
            Status::Withdrawn => false,
            Status::Pending if !draft.request.is_empty() => true,
            _ => front.title == draft.title && !used,
        };
        same_question
            && front.trigger == self.trigger
            && front.request == draft.request
            && (about_repository || front.wp == self.wp)
    }

    fn iterations(&self, project: &Project) -> Result<Draft> {
        let wp = project.work_package(self.wp.context("trigger 1 needs --wp")?)?;
        let logs = project.local.attempts.get(&wp.id).into_iter().flat_map(|logs| logs.values());
        let mut revisions = self.revision.clone();
        revisions.extend(logs.filter_map(|log| log.exhausted(project.standing(), wp)).flatten());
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
            symptom: failing
                .map(|(name, _)| format!("The last run of the gate failed in {}.", literal(name)))
                .collect(),
            hypotheses: rows.clone().map(|row| format!("{}: {}", row.id, literal(row.summary()))).collect(),
            sources: rows.map(|row| literal(row.cell("source"))).filter(|source| !source.is_empty()).collect(),
            options: vec!["Go on, with as many iterations again.".into(), "Re-scope or drop the work package.".into()],
            request: Request { revisions, ..Request::default() },
        })
    }

    fn denylist(&self, project: &Project) -> Draft {
        let (waive, mut symptom) = landed(project, |finding| finding.code == "denylisted");
        symptom.extend(
            self.source.iter().map(|source| format!("The work would need {}, which is denylisted.", literal(source))),
        );
        let waived = if waive.is_empty() { "" } else { " Waive the findings on the commits above." };
        Draft {
            title: "A denylisted source would be needed".into(),
            options: vec![
                format!("Go on without the source, on a recorded assumption.{waived}"),
                "Re-scope or drop the work.".into(),
            ],
            request: Request { sources: self.source.clone(), waive, ..Request::default() },
            symptom,
            ..Draft::default()
        }
    }

    fn conflict(&self, project: &Project) -> Result<Draft> {
        let [first, second] = &self.passage[..] else {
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
            request: Request { passages: self.passage.clone(), ..Request::default() },
            ..Draft::default()
        })
    }

    fn budget(&self, project: &Project) -> Result<Draft> {
        let wp = project.work_package(self.wp.context("trigger 5 needs --wp")?)?;
        let hours = self
            .gpu_hours
            .map(|hours| hours.0)
            .or(project.local.refused_hours.get(&wp.id).copied())
            .context("trigger 5 needs --gpu-hours")?;
        let budget = Budget::of(project.standing(), wp);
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

    fn other(&self, project: &Project) -> Result<Draft> {
        let release = self.release.as_deref().map(|version| version.trim_start_matches('v').to_owned());
        let mut request = Request { release, authorize: self.authorize, ..Request::default() };
        let mut symptom = Vec::new();
        for waiver in &self.waive {
            let found = match &request.release {
                Some(version) => {
                    let all = crate::rules::release::requirements(project.standing(), project.files(), version);
                    all.into_iter()
                        .flat_map(|requirement| requirement.findings)
                        .filter(|(subject, _)| *subject == waiver.subject)
                        .collect()
                }
                None => {
                    let commit = project
                        .store
                        .repo
                        .revparse_single(&waiver.subject)
                        .map(|object| object.id().to_string())
                        .unwrap_or_default();
                    project.landed.iter().filter(|(own, _)| *own == commit).cloned().collect::<Vec<_>>()
                }
            };
            let found: Vec<_> = found.into_iter().filter(|(_, finding)| finding.code == waiver.code).collect();
            let (subject, _) = found.first().ok_or_else(|| {
                nothing_to_ask(&format!("there is no finding {waiver}"), "copy the command that the finding prints")
            })?;
            request.waive.push(Waiver { code: waiver.code.clone(), subject: subject.clone() });
            symptom.extend(found.iter().map(|(_, finding)| format!("{}: {}", finding.code, literal(&finding.message))));
        }
        if request.is_empty() {
            let options = if self.option.is_empty() { vec!["Agree.".into(), "Refuse.".into()] } else { Vec::new() };
            let title = self.symptom.first().cloned().unwrap_or("A question for the principal".into());
            return Ok(Draft { title, options, ..Draft::default() });
        }
        Ok(Draft { symptom, ..Draft::asking(format!("Request to {}", list(request.grants())), request) })
    }
}

fn policy(project: &Project) -> Result<Draft> {
    let (waive, mut symptom) = landed(project, |finding| finding.code == "policy-weakened");
    let weakenings = project.verdict.unapproved.clone();
    symptom.extend(weakenings.iter().map(|weakening| format!("The working tree would {}.", literal(weakening))));
    let request = Request { weakenings, waive, ..Request::default() };
    if request.is_empty() {
        return Err(nothing_to_ask(
            "nothing is weakened",
            "make the edit first, without committing it, so that the entry can name it exactly",
        ));
    }
    Ok(Draft { symptom, ..Draft::asking("Weaken the rules".into(), request) })
}

/// A waiver and a line of evidence for each outstanding finding on a commit that is `wanted`.
fn landed(project: &Project, wanted: impl Fn(&Finding) -> bool) -> (Vec<Waiver>, Vec<String>) {
    let found = project.standing().outstanding(&project.landed).filter(|(_, finding)| wanted(finding));
    let (mut waivers, evidence): (Vec<_>, Vec<_>) = found
        .map(|(commit, finding)| {
            (
                Waiver { code: finding.code.to_string(), subject: commit.clone() },
                format!("Commit {}: {}", short(commit), literal(&finding.message)),
            )
        })
        .unzip();
    waivers.dedup();
    (waivers, evidence)
}

fn two_passages(message: String) -> anyhow::Error {
    let help = "name both, as in:\nplumb escalation open --trigger 3 --passage 'SPEC.md sec. 2' --passage 'R1 eq. 4'";
    refusal(Finding::error("citation", message, help))
}

pub fn nothing_to_ask(cause: &str, help: &str) -> anyhow::Error {
    refusal(Finding::error("entry-refused", format!("there is nothing to ask: {cause}"), help))
}
