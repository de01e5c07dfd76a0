//! A resolution is valid only if its exact text is signed by someone who was a principal before it landed.

use super::history_state::HistoryState;
use super::record_state::RecordState;
use super::{Change, Verdict};
use crate::code::Code;
use crate::records::escalation::{Escalation, GoldenChange, Resolution, Status, Trigger};
use crate::records::markdown::{DECISION, RESOLUTION, SYMPTOM, words};
use crate::records::policy::POLICY_FILE;
use crate::records::scalars::EntryId;
use plumbline_findings::Finding;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

/// Verifies the resolutions that land with a change, and remembers those that hold.
pub fn admit(change: &Change<'_, '_>, verdict: &mut Verdict) {
    let history = &mut verdict.history;
    let accepts_unsigned = history.accepts_unsigned();
    // Where signatures are required, nobody may list their own key and use it in one change.
    let is_founding = history.principals.is_empty() && (accepts_unsigned || change.parents.is_empty());
    verdict.signers = if is_founding { &change.after.policy.principals } else { &history.principals }.clone();
    if let [first, others @ ..] = change.parents {
        let rival = |a: &super::Parent<'_>, b: &super::Parent<'_>| {
            let (a, b) = (&a.history, &b.history);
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
        if others.iter().any(|other| other.history.adoptions.is_disjoint(&first.history.adoptions)) {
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
            !parent.history.resolutions.contains_key(fingerprint)
                && parent.records.escalation(entry.id).is_some_and(|old| old.fingerprint() == Some(fingerprint))
        });
        if history.resolutions.contains_key(fingerprint) || failed_before {
            continue;
        }
        let statement = entry.statement(resolution);
        let mut keys = verdict.signers.iter().filter(|principal| principal.name == resolution.by).peekable();
        let listed = keys.peek().is_some();
        let signed = resolution.signature.as_ref().is_some_and(|signature| {
            keys.any(|principal| (change.lookups.verifies)(&principal.key, signature, &statement))
        });
        let elsewhere = resolution
            .repository
            .as_ref()
            .is_some_and(|root| !history.roots.is_empty() && !history.roots.contains(root));
        let cause = match () {
            () if elsewhere => "it was given in another repository".into(),
            () if !entry.options().iter().any(|(number, _)| *number == resolution.option) => {
                format!("there is no option {}", resolution.option)
            }
            () if accepts_unsigned || (signed && resolution.repository.is_some()) => {
                Rc::make_mut(&mut history.resolutions).insert(fingerprint.to_owned(), signed);
                continue;
            }
            () if resolution.signature.is_none() => "it is not signed".into(),
            () if !listed => format!("`{}` was not a principal before it landed", resolution.by),
            () => format!("the signature is not that of `{}` on this entry as it stands", resolution.by),
        };
        let finding = Finding::error(
            Code::ResolutionInvalid,
            format!("the resolution of {} does not hold: {cause}", entry.id),
            how_to_resolve(entry, history),
        );
        verdict.findings.push(entry.locate(finding, "resolution"));
    }
}

pub fn how_to_resolve(entry: &Escalation, history: &HistoryState) -> String {
    if history.principals.is_empty() && history.signatures_required {
        return super::principals::LIST_A_PRINCIPAL.into();
    }
    format!("it is for the principal to resolve it:\nplumb {}", resolve_arguments(entry.id, history))
}

/// The command that resolves an entry, without the program's name.
pub fn resolve_arguments(id: EntryId, history: &HistoryState) -> String {
    let key = if history.accepts_unsigned() { "" } else { " --key FILE" };
    format!("escalation resolve {id} --option K --by NAME{key}")
}

/// Each entry is complete, and its prose agrees with its fields.
pub fn examine(state: RecordState<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut fingerprints = HashSet::new();
    for entry in state.records.all_escalations() {
        if let Some((key, cause)) = shape_fault(entry) {
            let finding = Finding::error(
                Code::EntryIncomplete,
                format!("{} {cause}", entry.id),
                "complete it; `escalation open` writes whole entries",
            );
            findings.push(entry.locate(finding, key));
        }
        let copied = entry.fingerprint().is_some_and(|fingerprint| !fingerprints.insert(fingerprint));
        let cause = match state.resolution(entry) {
            _ if copied => "repeats the resolution of another entry",
            Some(resolution) if state.is_signed(entry) && !says_only(entry, resolution) => {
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
                how_to_resolve(entry, state.history),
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
        (request.reseal_option.is_some(), Trigger::Sealed),
        (request.gpu_hours.is_some(), Trigger::Budget),
        (!request.weakenings.is_empty(), Trigger::Policy),
        (request.release.is_some() || request.authorize, Trigger::Other),
    ];
    Some(match front.status {
        _ if misplaced.iter().any(|&(asks, trigger)| asks && trigger != front.trigger) => {
            ("trigger", "asks for something that its trigger cannot grant")
        }
        status if entry.was_imported_as_resolved() => {
            let is_history = status == Status::Resolved && request.is_empty() && front.resolution.is_none();
            return (!is_history).then_some(("status", "was imported as resolved, and so can ask for nothing"));
        }
        _ if front.trigger == Trigger::Conflict && front.imported.is_none() && request.passages.len() != 2 => {
            ("trigger", "must name the two `passages` that conflict")
        }
        _ if !request.as_bands.is_empty() && !subjects(&request.as_bands).eq(subjects(&request.goldens)) => {
            ("request", "must offer a band for exactly the goldens that it asks about")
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
