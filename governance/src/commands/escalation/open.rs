//! `escalation open`: drafts an entry from what the tool knows.

use super::draft::Draft;
use super::{evidence, sealed};
use crate::commands::golden::TermFlags;
use crate::commands::stated;
use crate::output::Report;
use crate::project::Project;
use crate::records::escalation::{Escalation, Request, Status, Trigger, Waiver};
use crate::records::logs::Hours;
use crate::records::markdown::inline;
use crate::records::scalars::{RowId, WpId};
use crate::rules::{resolutions, seals};
use anyhow::{Result, ensure};
use serde_json::json;

#[derive(clap::Args)]
pub struct Open {
    /// 1 iterations spent, 2 denylisted source, 3 conflict, 4 sealed golden, 5 GPU-hours, policy or other
    #[arg(long, visible_alias = "kind")]
    trigger: Trigger,
    /// The work package that the entry blocks [default for triggers 1 to 5: the only open one]
    #[arg(long, value_name = "ID")]
    pub(super) wp: Option<WpId>,
    /// The question in a few words
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// What was seen, beside what the tool knows
    #[arg(long, value_name = "TEXT")]
    pub(super) symptom: Vec<String>,
    /// A hypothesis that was tried; may repeat
    #[arg(long, value_name = "TEXT")]
    hypothesis: Vec<String>,
    /// A source that was consulted; may repeat
    #[arg(long, value_name = "TEXT")]
    consulted: Vec<String>,
    /// One more option for the principal; may repeat
    #[arg(long, value_name = "TEXT", value_parser = stated)]
    pub(super) option: Vec<String>,
    /// Trigger 1: a revision that was tried [default: from the gate's log]
    #[arg(long, value_name = "ID")]
    pub(super) revision: Vec<RowId>,
    /// Trigger 2: the denylisted address or package
    #[arg(long, value_parser = stated)]
    pub(super) source: Vec<String>,
    /// Trigger 3, twice: "SPEC.md sec. 2", "SPEC.md#loss" or "R1 eq. 4"
    #[arg(long, value_parser = stated)]
    pub(super) passage: Vec<String>,
    /// Trigger 4: the tier whose goldens moved
    #[arg(long)]
    tier: Option<String>,
    /// Trigger 4: a sealed golden to change or remove, whether or not it has moved
    #[arg(long, value_name = "NAME")]
    golden: Vec<String>,
    #[command(flatten)]
    terms: TermFlags,
    /// Trigger 4: run no more seeds, and so offer no band
    #[arg(long, conflicts_with = "seeds")]
    no_band: bool,
    /// Trigger 5: the hours of the run that is wanted
    #[arg(long, value_name = "H")]
    pub(super) gpu_hours: Option<Hours>,
    /// Other: a finding to waive, on one commit or in one release
    #[arg(long, value_name = "CODE@SUBJECT")]
    pub(super) waive: Vec<Waiver>,
    /// Other: the release that the waivers are for
    #[arg(long, value_name = "VERSION", requires = "waive")]
    pub(super) release: Option<String>,
    /// Other: ask for permission to work on a `principal` work package
    #[arg(long, requires = "wp")]
    pub(super) authorize: bool,
}

impl Open {
    pub fn run(mut self, project: &Project) -> Result<Report> {
        self.check_flags()?;
        let named = self.wp;
        if !matches!(self.trigger, Trigger::Policy | Trigger::Other) {
            self.wp = named.or_else(|| project.current_work_package());
        }
        let wp = self.wp.map(|id| project.work_package(id)).transpose()?;
        let mut draft = match self.trigger {
            Trigger::Iterations => evidence::iterations(&self, project)?,
            Trigger::Denylist => evidence::denylist(&self, project)?,
            Trigger::Conflict => evidence::conflict(&self, project)?,
            Trigger::Sealed => {
                let (tier, terms, seeds) = (self.tier.as_deref(), self.terms.to_terms(), self.terms.seeds);
                sealed::draft(
                    &sealed::Question { goldens: &self.golden, tier, terms, seeds, offers_band: !self.no_band },
                    project,
                )?
            }
            Trigger::Budget => evidence::budget(&self, project)?,
            Trigger::Policy => evidence::policy(project)?,
            Trigger::Other => evidence::other(&self, project)?,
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
            return Ok(asked_already(project, entry, named));
        }
        let id = project.next_escalation()?;
        let path = project.records.escalation_path(id);
        let options: String =
            draft.options.iter().zip(1..).map(|(option, number)| format!("\n  {number}. {option}")).collect();
        project.write(vec![draft.file(project, id, self.trigger, wp)?])?;
        let blocks = self.wp.map(|wp| format!(", which blocks {wp}")).unwrap_or_default();
        let history = &project.verdict.history;
        let (lead, next) = match history.principals.is_empty() && history.signatures_required {
            true => (
                "Only a principal can answer, and none is listed. The principal runs:",
                "principal add NAME --key FILE.pub".into(),
            ),
            false => ("The principal answers with:", resolutions::resolve_arguments(id, history)),
        };
        let text = format!("Opened {id}{blocks}: {path}{options}\n{lead}");
        Ok(Report::new(text, json!({ "id": id, "path": path, "opened": true })).then(Some(next)))
    }

    /// A flag of another trigger would be silently ignored, and the entry would ask for less than was meant.
    fn check_flags(&self) -> Result<()> {
        for (given, flags, trigger) in [
            (!self.revision.is_empty(), "--revision", Trigger::Iterations),
            (!self.source.is_empty(), "--source", Trigger::Denylist),
            (!self.passage.is_empty(), "--passage", Trigger::Conflict),
            (
                self.tier.is_some() || !self.golden.is_empty() || !self.terms.is_empty() || self.no_band,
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
        let (front, history) = (&entry.front, &project.verdict.history);
        let about_repository =
            matches!(self.trigger, Trigger::Sealed | Trigger::Policy) || !draft.request.waive.is_empty();
        let used = seals::is_spent(&project.records, entry)
            || history.spent.iter().any(|(key, _)| Some(&**key) == entry.fingerprint());
        let same_question = match front.status {
            Status::Withdrawn => false,
            Status::Pending if !draft.request.is_empty() => true,
            // Each round of failed attempts is a new question.
            Status::Resolved if self.trigger == Trigger::Iterations && draft.request.is_empty() => false,
            _ => front.title == draft.title && !used,
        };
        same_question
            && !entry.was_imported_as_resolved()
            && front.trigger == self.trigger
            // Runs that do not repeat give another band each time, for the same question.
            && Request { as_bands: draft.request.as_bands.clone(), identities: draft.request.identities.clone(), ..front.request.clone() } == draft.request
            && seeds_offered(&front.request) >= seeds_offered(&draft.request)
            && (about_repository || front.wp == self.wp || (self.wp.is_none() && self.trigger != Trigger::Other))
    }
}

fn asked_already(project: &Project, entry: &Escalation, wp: Option<WpId>) -> Report {
    let mut text =
        format!("{} asks this already, and is {}: {}", entry.id, super::status_text(project, entry), entry.path);
    if let Some(wp) = wp.filter(|wp| entry.front.wp != Some(*wp) && project.state().is_pending(entry)) {
        text += &format!("\nIt does not block {wp}. To have it do so, withdraw it and ask again.");
    }
    let reseal = seals::awaits_reseal(project.state(), entry).then(|| format!("reseal --escalation {}", entry.id));
    text.extend(reseal.as_ref().map(|_| "\nApply it with:"));
    Report::new(text, json!({ "id": entry.id, "path": entry.path, "opened": false })).then(reseal)
}

fn seeds_offered(request: &Request) -> Option<usize> {
    request.as_bands.iter().filter_map(|change| Some(change.terms.band.as_ref()?.seeds.len())).max()
}
