//! `escalation resolve`: the principal's answer, signed where principals are registered.

use super::draft::Draft;
use crate::code::Code;
use crate::commands::stated;
use crate::exec::signature;
use crate::output::{Report, progress, refusal};
use crate::project::Project;
use crate::records::escalation::{Escalation, GRANT, REMOVE, Request, Resolution, Status, Trigger};
use crate::records::golden::is_sealed;
use crate::records::markdown::RESOLUTION;
use crate::records::scalars::{Date, EntryId, WpId};
use crate::repo::writer::FileWrite;
use crate::rules::seals;
use crate::text::{list, one_line};
use anyhow::{Context, Result};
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
    id: EntryId,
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
}

impl Resolve {
    pub fn run(self, project: &Project) -> Result<Report> {
        let Self { id, option, signer, note, with_code } = self;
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
        let changes = entry.front.request.changes(option);
        for change in changes.iter().filter(|change| is_sealed(&change.name)) {
            match option {
                REMOVE => _ = seals::subject(&project.records, entry, change).map_err(refusal)?,
                _ => _ = seals::resealed(&project.records, entry, change).map_err(refusal)?,
            }
        }
        let (resolution, text) = resolved(project, entry, signer, option, note, with_code)?;
        project.write(vec![(entry.path.clone(), Some(text))])?;
        let applies = !changes.is_empty();
        let lead_in = if applies { "\nApply it with:" } else { "" };
        let text = format!("Resolved {id}. {}{lead_in}", entry.resolution_text(&resolution));
        let json = json!({ "id": id, "option": option, "signed": resolution.signature.is_some() });
        Ok(Report::new(text, json).then(applies.then(|| format!("reseal --escalation {id}"))))
    }
}

/// A new entry in which the principal lets a work package go ahead, resolved in the same breath.
pub fn authorization(project: &Project, wp: WpId, signer: Signer) -> Result<FileWrite> {
    let draft = Draft::asking(format!("Start {wp}"), Request { authorize: true, ..Request::default() });
    let file = Draft { symptom: vec![format!("{wp} needs the principal.")], ..draft }.file(
        project,
        Trigger::Other,
        Some(wp),
    )?;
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
    let repository = project.verdict.lineage.roots.first().cloned();
    let mut resolution =
        Resolution { option, by: signer.by, date: Date::today(), note, with_code, repository, signature: None };
    let principals = &project.verdict.signers;
    let refuse = |message: String, help: String| {
        refusal(entry.locate(Finding::error(Code::ResolutionInvalid, message, help), "status"))
    };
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
        anyhow::ensure!(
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
