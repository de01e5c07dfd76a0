//! A resolution holds only if someone who could decide before it landed has signed exactly it.

use super::lineage::Lineage;
use super::standing::Standing;
use super::{Change, Verdict};
use crate::code::Code;
use crate::records::escalation::{Escalation, GoldenChange, Resolution, Status, Trigger};
use crate::records::markdown::{DECISION, RESOLUTION, SYMPTOM, words};
use crate::records::policy::POLICY_FILE;
use plumbline_findings::Finding;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

/// Verifies the resolutions that land with a change, and remembers those that hold.
pub fn admit(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let lineage = &mut verdict.lineage;
    let first_registration = lineage.principals.is_empty();
    verdict.signers = if first_registration { &change.after.policy.principals } else { &lineage.principals }.clone();
    if let [first, others @ ..] = change.parents {
        let rival = |a: &super::Parent<'_>, b: &super::Parent<'_>| {
            let (a, b) = (&a.lineage, &b.lineage);
            a.principals != b.principals
                && !a.registrations.is_subset(&b.registrations)
                && !b.registrations.is_subset(&a.registrations)
        };
        if change.parents.iter().any(|a| others.iter().any(|b| rival(a, b))) {
            let help = "undo the merge, and make one branch's change to the principals on top of the other's";
            verdict.findings.push(
                Finding::error(Code::PrincipalsDiverged, "each side of the merge has its own principals", help)
                    .at(POLICY_FILE, 1),
            );
        }
        if others.iter().any(|other| other.lineage.adoptions.is_disjoint(&first.lineage.adoptions)) {
            let message = "the merge brings in a history that adopted a policy of its own";
            verdict
                .findings
                .push(Finding::error(Code::SecondAdoption, message, "rebase that branch instead").at(POLICY_FILE, 1));
        }
    }
    let paths: BTreeSet<&String> =
        change.parents.iter().flat_map(|parent| &parent.touched).chain(&change.touched).collect();
    for entry in paths.into_iter().filter_map(|path| change.after.escalation_at(path)) {
        let (Some(fingerprint), Some(resolution)) = (entry.fingerprint(), &entry.front.resolution) else { continue };
        let failed_before = change.parents.iter().any(|parent| {
            !parent.lineage.resolutions.contains_key(fingerprint)
                && parent.records.escalation(entry.id).is_some_and(|old| old.fingerprint() == Some(fingerprint))
        });
        if lineage.resolutions.contains_key(fingerprint) || failed_before {
            continue;
        }
        let statement = entry.statement(resolution);
        let mut keys = verdict.signers.iter().filter(|principal| principal.name == resolution.by).peekable();
        let listed = keys.peek().is_some();
        let signed = resolution.signature.as_ref().is_some_and(|signature| {
            keys.any(|principal| (change.oracle.verifies)(&principal.key, signature, &statement))
        });
        let elsewhere = resolution
            .repository
            .as_ref()
            .is_some_and(|root| !lineage.roots.is_empty() && !lineage.roots.contains(root));
        let cause = match () {
            () if elsewhere => "it was given in another repository".into(),
            () if !entry.options().iter().any(|(number, _)| *number == resolution.option) => {
                format!("there is no option {}", resolution.option)
            }
            () if first_registration || (signed && resolution.repository.is_some()) => {
                Rc::make_mut(&mut lineage.resolutions).insert(fingerprint.to_owned(), signed);
                continue;
            }
            () if resolution.signature.is_none() => "it is not signed".into(),
            () if !listed => format!("`{}` was not a principal before it landed", resolution.by),
            () => format!("the signature is not that of `{}` on this entry as it stands", resolution.by),
        };
        let finding = Finding::error(
            Code::ResolutionInvalid,
            format!("the resolution of {} does not hold: {cause}", entry.id),
            how_to_resolve(entry, lineage),
        );
        verdict.findings.push(entry.locate(finding, "resolution"));
    }
}

pub fn how_to_resolve(entry: &Escalation, lineage: &Lineage) -> String {
    let key = if lineage.principals.is_empty() { "" } else { " --key FILE" };
    format!("it is for the principal to resolve it:\nplumb escalation resolve {} --option K --by NAME{key}", entry.id)
}

/// Each entry is complete, and its prose agrees with its fields.
pub fn examine(standing: Standing<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut fingerprints = HashSet::new();
    for entry in standing.records.all_escalations() {
        if let Some((key, cause)) = shape_fault(entry) {
            let finding = Finding::error(
                Code::EntryIncomplete,
                format!("{} {cause}", entry.id),
                "complete it; `escalation open` writes whole entries",
            );
            findings.push(entry.locate(finding, key));
        }
        let copied = entry.fingerprint().is_some_and(|fingerprint| !fingerprints.insert(fingerprint));
        let cause = match standing.resolution(entry) {
            _ if copied => "repeats the resolution of another entry",
            Some(resolution) if standing.is_signed(entry) && !says_only(entry, resolution) => {
                "has a Resolution that is not the signed one"
            }
            None if entry.front.status != Status::Resolved && claims_resolution(entry) => {
                "has a Resolution that nobody has given"
            }
            _ => continue,
        };
        let line = entry.outline().section(RESOLUTION).map_or(1, |section| section.line);
        findings.push(
            Finding::error(
                Code::ResolutionInvalid,
                format!("{} {cause}", entry.id),
                how_to_resolve(entry, standing.lineage),
            )
            .at(&entry.path, line),
        );
    }
    findings
}

fn says_only(entry: &Escalation, resolution: &Resolution) -> bool {
    entry.outline().words(RESOLUTION) == words(&entry.resolution_text(resolution))
}

fn claims_resolution(entry: &Escalation) -> bool {
    let words = entry.outline().words(RESOLUTION);
    entry.front.resolution.is_some()
        || words.first().is_some_and(|first| crate::records::markdown::letters(first) != "pending")
}

/// The key at fault, and what is wrong.
fn shape_fault(entry: &Escalation) -> Option<(&'static str, &'static str)> {
    let (front, request) = (&entry.front, &entry.front.request);
    fn subjects(changes: &[GoldenChange]) -> impl Iterator<Item = (&String, &String)> {
        changes.iter().map(|change| (&change.name, &change.old_digest))
    }
    let misplaced = [
        (!request.goldens.is_empty() || !request.as_bands.is_empty(), Trigger::Sealed),
        (request.gpu_hours.is_some(), Trigger::Budget),
        (!request.weakenings.is_empty(), Trigger::Policy),
        (request.release.is_some() || request.authorize, Trigger::Other),
    ];
    Some(match front.status {
        _ if misplaced.iter().any(|&(asks, trigger)| asks && trigger != front.trigger) => {
            ("trigger", "asks for something that its trigger cannot grant")
        }
        status if entry.came_answered() => {
            let is_history = status == Status::Resolved && request.is_empty() && front.resolution.is_none();
            return (!is_history).then_some(("status", "was imported as resolved, and so can ask for nothing"));
        }
        _ if front.trigger == Trigger::Conflict && front.imported.is_none() && request.passages.len() != 2 => {
            ("trigger", "must name the two `passages` that conflict")
        }
        _ if !request.as_bands.is_empty() && !subjects(&request.as_bands).eq(subjects(&request.goldens)) => {
            ("request", "must offer a band for the very goldens that it asks about")
        }
        _ if request.gpu_hours.is_some_and(|hours| !hours.is_finite() || hours <= 0.0) => {
            ("gpu_hours", "must ask for a finite, positive number of hours")
        }
        _ if entry.outline().section(SYMPTOM).is_none() => ("title", "has no section Symptom"),
        _ if entry.outline().section(DECISION).is_none() || entry.options().is_empty() => {
            ("title", "has no numbered options under Decision requested")
        }
        Status::Resolved if front.resolution.is_none() => ("status", "is marked resolved, but has no [resolution]"),
        Status::Withdrawn if front.trigger == Trigger::Iterations => {
            ("status", "is of trigger 1, which cannot be withdrawn")
        }
        Status::Withdrawn if front.reason.as_deref().unwrap_or("").trim().is_empty() => {
            ("status", "is withdrawn with no `reason`")
        }
        _ => return None,
    })
}
