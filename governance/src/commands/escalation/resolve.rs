//! `escalation resolve`: the principal's answer, signed where principals are registered.

use super::draft::Draft;
use super::sealed;
use crate::code::Code;
use crate::commands::stated;
use crate::exec::signature;
use crate::output::{Report, progress, refusal};
use crate::project::Project;
use crate::records::document::Document;
use crate::records::escalation::{Escalation, GRANT, Request, Resolution, Status, Trigger};
use crate::records::golden::{is_sealed, live_name};
use crate::records::markdown::RESOLUTION;
use crate::records::scalars::{Date, EntryId};
use crate::records::work_package::WorkPackage;
use crate::repo::writer::FileWrite;
use crate::rules::principals::LIST_A_PRINCIPAL;
use crate::rules::seals;
use crate::text::{list, one_line, pattern};
use anyhow::{Context, Result, ensure};
use plumbline_findings::Finding;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Signer {
    /// The principal who decides
    #[arg(long, value_name = "NAME", value_parser = stated)]
    pub by: String,
    /// The principal's SSH key: the private key, or the public one if an agent or a hardware key holds it
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Resolve {
    /// Such as 3 or E-003
    pub id: EntryId,
    /// The number of the option that is chosen
    #[arg(long, value_name = "K")]
    option: u32,
    #[command(flatten)]
    signer: Signer,
    /// The reason, or a condition
    #[arg(long, value_name = "TEXT", value_parser = stated)]
    note: Option<String>,
    /// Let the reseal share a commit with code, where the policy keeps them apart
    #[arg(long)]
    with_code: bool,
    /// For an imported entry: the option reseals the goldens that it names, at the values measured now
    #[arg(long)]
    reseal: bool,
}

impl Resolve {
    pub fn run(self, project: &Project) -> Result<Report> {
        let (file, report) = self.answer(project)?;
        project.write(vec![file])?;
        Ok(report)
    }

    /// The entry's file with the resolution in it, not yet written.
    pub fn answer(self, project: &Project) -> Result<(FileWrite, Report)> {
        let Self { id, option, signer, note, with_code, reseal } = self;
        let entry = super::pending(project, id)?;
        let numbers: Vec<u32> = entry.options().into_iter().map(|(number, _)| number).collect();
        if !numbers.contains(&option) {
            let finding = Finding::error(
                Code::EntryRefused,
                format!("{id} has no option {option}"),
                format!("choose one of {}", list(numbers)),
            );
            return Err(refusal(finding.at(&entry.path, 1)));
        }
        let measured = with_measurements(project, entry, option, reseal)?;
        let entry = measured.as_ref().unwrap_or(entry);
        let changes = entry.front.request.changes(option);
        for change in changes.iter().filter(|change| is_sealed(&change.name)) {
            match entry.front.request.removes(option) {
                true => _ = seals::subject(&project.records, entry, change).map_err(refusal)?,
                false => _ = seals::resealed(&project.records, entry, change).map_err(refusal)?,
            }
        }
        let (resolution, text) = resolved(project, entry, signer, option, note, with_code)?;
        let file = (entry.path.clone(), Some(text));
        let applies = !changes.is_empty();
        let lead_in = if applies { "\nApply it with:" } else { "" };
        let text = format!("Resolved {id}. {}{lead_in}", entry.resolution_text(&resolution));
        let json = json!({ "id": id, "option": option, "signed": resolution.signature.is_some() });
        Ok((file, Report::new(text, json).then(applies.then(|| format!("reseal --escalation {id}")))))
    }
}

/// An imported entry asks in prose alone. If the chosen option reseals, this gives it the exact request to sign.
fn with_measurements(project: &Project, entry: &Escalation, option: u32, is_told: bool) -> Result<Option<Escalation>> {
    let mut goldens = entry.named_goldens(&project.records);
    let has_sealed_copy = |name: &String| {
        project.records.goldens.keys().any(|own| is_sealed(own) && (own == name || live_name(own) == name))
    };
    goldens.retain(has_sealed_copy);
    let can_reseal = entry.front.trigger == Trigger::Sealed && entry.front.request.is_empty() && !goldens.is_empty();
    ensure!(can_reseal || !is_told, "--reseal is for an imported entry of trigger 4 that names a sealed golden");
    let says_so = pattern!(r"(?i)^[*_ ]*(re-?(seal|freeze|baseline)\b|agree, as the note says)");
    if !can_reseal
        || !(is_told || entry.options().iter().any(|(number, text)| *number == option && says_so.is_match(text)))
    {
        return Ok(None);
    }
    ensure!(
        !project.is_read_only(),
        "the goldens of {} have to be measured: check out its branch, and resolve it there",
        entry.id
    );
    let mut request = sealed::draft(&sealed::Question { goldens: &goldens, ..Default::default() }, project)?.request;
    request.reseal_option = Some(option);
    let text = entry.with_front(&json!({ "request": request }), &[])?;
    Ok(Some(Document::parse(entry.id, &entry.path, text)?.into()))
}

/// A new entry, already resolved, in which the principal lets a work package go ahead.
pub fn authorization(project: &Project, wp: &WorkPackage, signer: Signer) -> Result<FileWrite> {
    let mut draft = Draft::asking(format!("Start {}", wp.id), Request { authorize: true, ..Request::default() });
    draft.symptom.push(format!("{} needs the principal.", wp.id));
    let file = draft.file(project, project.next_escalation()?, Trigger::Other, Some(wp))?;
    let records = project.preview(std::slice::from_ref(&file))?;
    let entry = records.escalation_at(&file.0).context("the entry was not written")?;
    Ok((file.0.clone(), Some(resolved(project, entry, signer, GRANT, None, false)?.1)))
}

/// The resolution, and the entry's file with it.
fn resolved(
    project: &Project,
    entry: &Escalation,
    signer: Signer,
    option: u32,
    note: Option<String>,
    with_code: bool,
) -> Result<(Resolution, String)> {
    let repository = project.verdict.history.roots.first().cloned();
    let mut resolution =
        Resolution { option, by: signer.by, date: Date::today(), note, with_code, repository, signature: None };
    let principals = &project.verdict.signers;
    let refuse = |message: String, help: String| {
        refusal(entry.locate(Finding::error(Code::ResolutionInvalid, message, help), "status"))
    };
    if principals.is_empty() && !project.verdict.history.accepts_unsigned() {
        return Err(refuse(format!("nobody can resolve {} yet", entry.id), LIST_A_PRINCIPAL.into()));
    }
    if !principals.is_empty() {
        let by = &resolution.by;
        let keys: Vec<&str> =
            principals.iter().filter(|principal| principal.name == *by).map(|principal| &*principal.key).collect();
        if keys.is_empty() {
            return Err(refuse(
                format!("`{by}` is not a principal in force"),
                format!("the principals are {}", list(principals.iter().map(|principal| &principal.name))),
            ));
        }
        let key = signer.key.ok_or_else(|| {
            refuse("a resolution has to be signed here".into(), "give the principal's key with --key FILE".into())
        })?;
        ensure!(
            resolution.repository.is_some(),
            "a signature names the repository's first commit: make one, or fetch it"
        );
        // Shown before a passphrase or a touch is asked for.
        for effect in entry.front.request.effects(option) {
            progress(&format!("signing: {}", one_line(&effect)));
        }
        let statement = entry.statement(&resolution);
        let signed = signature::sign(&key, &statement)?;
        if !keys
            .iter()
            .map(|key| signature::verifies(key, &signed, &statement))
            .collect::<Result<Vec<_>>>()?
            .contains(&true)
        {
            return Err(refuse(
                format!("{} is not the key that the policy lists for `{by}`", key.display()),
                "only a listed key can resolve".into(),
            ));
        }
        resolution.signature = Some(signed);
    } else if signer.key.is_some() {
        progress("the key is not used, because the policy lists no principal");
    }
    let text = entry.with_front(&json!({ "status": Status::Resolved, "resolution": resolution }), &[])?;
    let text = entry.with_section(&text, RESOLUTION, |_| entry.resolution_text(&resolution));
    Ok((resolution, text))
}
