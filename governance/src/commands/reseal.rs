//! `reseal`: applies exactly what was approved, once, and to all of the files or none.

use crate::code::Code;
use crate::exec::sampling::Producers;
use crate::output::{Report, refusal, refuse_if};
use crate::project::Project;
use crate::records::band::FIRST_SEED;
use crate::records::escalation::{GoldenChange, Trigger};
use crate::records::golden::{Golden, is_sealed};
use crate::records::logs::Seal;
use crate::records::scalars::{Date, EntryId};
use crate::rules::readings::{self, Reading, Sample};
use crate::rules::{resolutions, seals};
use crate::text::{list, list_with};
use anyhow::{Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;

#[derive(clap::Args)]
pub struct Reseal {
    /// The resolved trigger-4 entry
    #[arg(long, value_name = "ID")]
    escalation: EntryId,
    /// Take the measurements from a receipt imported for this content, where the producer cannot run here
    #[arg(long)]
    from_receipt: bool,
}

impl Reseal {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?.with_history()?;
        let (id, records) = (self.escalation, &project.records);
        let entry = project.escalation(id)?;
        let refuse = |cause: &str, help: &str| {
            refusal(entry.locate(Finding::error(Code::ResealRefused, format!("{id} {cause}"), help), "status"))
        };
        let fresh = "a fresh entry is needed:\nplumb escalation open --trigger 4";
        let resolution = match project.state().resolution(entry) {
            _ if entry.front.trigger != Trigger::Sealed || seals::sealed_changes(entry).next().is_none() => {
                return Err(refuse("asks for no change to a sealed golden", fresh));
            }
            None if project.state().is_pending(entry) => {
                let cause =
                    if entry.front.resolution.is_some() { "has a resolution that does not hold" } else { "is pending" };
                return Err(refuse(cause, &resolutions::how_to_resolve(entry, &project.verdict.history)));
            }
            None => return Err(refuse("was withdrawn", fresh)),
            Some(_) if seals::is_spent(records, entry) => {
                return Err(refuse("is spent: it has been applied, and sets no precedent", fresh));
            }
            Some(resolution) if entry.front.request.changes(resolution.option).is_empty() => {
                return Err(refuse("was resolved with no change approved", "keep the golden, and fix the code"));
            }
            Some(resolution) => resolution,
        };
        project.require_sound(|code| code.is_seal_fault() || code == Code::LedgerRewritten)?;

        let (mut files, mut new_seals) = (Vec::new(), Vec::new());
        let removes = entry.front.request.removes(resolution.option);
        let mut verifier = Verifier::new(&project, self.from_receipt);
        for change in entry.front.request.changes(resolution.option) {
            let new = match (is_sealed(&change.name), removes) {
                (true, true) => seals::subject(records, entry, change).map(|_| None).map_err(refusal)?,
                (true, false) => {
                    Some(verifier.verified(seals::resealed(records, entry, change).map_err(refusal)?, change)?)
                }
                // A live copy may have been updated or removed since, and is then left alone.
                (false, _) => {
                    match records.goldens.get(&change.name).filter(|live| live.digest() == change.old_digest) {
                        Some(live) if !removes => {
                            Some(live.changed(&change.new, &change.terms, Some(&format!("resealed by {id}")))?)
                        }
                        Some(_) => None,
                        None => continue,
                    }
                }
            };
            new_seals.extend(is_sealed(&change.name).then(|| Seal {
                golden: change.name.clone(),
                date: Date::today(),
                from: Some(change.old_digest.clone()),
                to: new.as_ref().map(Golden::digest),
                escalation: Some(entry.written_as()),
                approver: Some(resolution.by.clone()),
                signed: Some(project.state().is_signed(entry)),
                old: change.old.clone(),
                new: new.as_ref().map(|_| change.new.clone()).unwrap_or_default(),
                band: new.as_ref().and(change.terms.band.clone()),
            }));
            files.push((records.policy.paths.golden(&change.name), new.map(|golden| golden.text)));
        }
        let paths: Vec<String> = files.iter().map(|(path, _)| path.clone()).collect();
        files.extend(super::golden::seal_files(&project, &new_seals)?);
        project.write(files)?;
        let verb = if removes { "Removed" } else { "Resealed" };
        let text =
            format!("{verb} {} by {id}, {} by {}.", list(&paths), project.state().describe(entry), resolution.by);
        Ok(Report::new(text, json!({ "id": id, "files": paths, "signed": project.state().is_signed(entry) })))
    }
}

/// Checks that today's code gives the approved result.
struct Verifier<'a> {
    first: Producers<'a>,
    /// For a second run, which tells noise from a change. There is none where the results came in a receipt.
    second: Option<Producers<'a>>,
}

impl<'a> Verifier<'a> {
    fn new(project: &'a Project, from_receipt: bool) -> Self {
        let (root, records, content) = (&project.root, &project.records, project.content());
        if !from_receipt {
            return Self { first: Producers::new(root, records), second: Some(Producers::new(root, records)) };
        }
        let mut first = Producers::recalling(root, records);
        project.local.runs.values().filter(|run| run.was_on(&content)).for_each(|run| first.recall(run));
        Self { first, second: None }
    }

    /// Refuses any result but the approved one. A producer that is not deterministic only has to pass the golden.
    fn verified(&mut self, golden: Golden, change: &GoldenChange) -> Result<Golden> {
        let spec = &golden.spec;
        ensure!(
            self.second.is_some() || self.first.has_run(&spec.producer),
            "no receipt for this content has a result of `{}`",
            spec.producer
        );
        let refuse = |metric: &str, lines: Vec<String>| {
            let message =
                format!("the result is not the approved one (approved -> measured)\n{}", list_with(lines, "\n"));
            let help = "restore the code that was approved, or ask again:\nplumb escalation open --trigger 4";
            Err(refusal(golden.locate(Finding::error(Code::ResealRefused, message, help), "values", metric)))
        };
        let sample = self.sample(&golden, change)?;
        refuse_if(readings::missing(&golden, &sample))?;
        if let Some(band) = change.terms.band.as_ref().filter(|band| band.environment != sample.environment) {
            let [approved, here] = [&band.environment, &sample.environment].map(crate::records::band::describe);
            return refuse("", vec![format!("environment: {approved} -> {here}")]);
        }
        let mut differing = readings::read(&golden, &sample);
        differing.retain(|reading| !reading.passed || (reading.moved() && change.new.contains_key(&reading.metric)));
        let mut lines: Vec<String> = differing.iter().map(Reading::describe).collect();
        let mut suspects: Vec<_> = differing.iter().map(|one| (FIRST_SEED, &one.metric, one.measured)).collect();
        if let Some(band) = &change.terms.band {
            for (metric, values) in &band.values {
                for (seed, approved) in band.seeds.iter().zip(values) {
                    if let Some(&measured) = sample.runs[seed].metrics.get(metric).filter(|own| *own != approved) {
                        lines.push(format!("{metric} with seed {seed}: {approved} -> {measured}"));
                        suspects.push((*seed, metric, measured));
                    }
                }
            }
        }
        let Some(&(seed, metric, _)) = suspects.first() else { return Ok(golden) };
        if differing.iter().all(|reading| reading.passed) {
            let Some(second) = &mut self.second else { return Ok(golden) };
            let again = &second.require(spec, &[seed])?.runs[&seed].metrics;
            if suspects.iter().any(|(own, metric, measured)| *own == seed && again.get(*metric) != Some(measured)) {
                return Ok(golden);
            }
        }
        refuse(metric, lines)
    }

    /// The seeds of the approved band or, if there is none, the runs that the gate would make.
    fn sample(&mut self, golden: &Golden, change: &GoldenChange) -> Result<Sample> {
        if let Some(band) = &change.terms.band {
            return self.first.require(&golden.spec, &band.seeds);
        }
        let mut checked = self.first.check(golden)?;
        match checked.sample.take() {
            Some(sample) => Ok(sample),
            None => refuse_if(checked.errors()).and_then(|()| self.first.require(&golden.spec, &[FIRST_SEED])),
        }
    }
}
