//! Each sealed golden has to match the seal ledger, and each change in that ledger has to be approved.

use super::Change;
use super::record_state::RecordState;
use crate::code::Code;
use crate::records::escalation::{Escalation, GoldenChange};
use crate::records::golden::{Golden, is_sealed, release_of};
use crate::records::logs::{SEALS_FILE, Seal};
use crate::records::{Kind, Records};
use crate::text::{below, quote};
use plumbline_findings::Finding;
use std::collections::{BTreeMap, BTreeSet};

/// No commit may break a seal, even if a later one fixes it, and none may add to a frozen release.
pub fn judge(change: &Change<'_, '_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let after = change.after;
    for path in &change.touched {
        if let Some(Kind::Golden(name)) = after.kind(path)
            && let Some(sealed) = after.seals.current(name)
        {
            findings.extend(mismatch(after, name, sealed));
        }
    }
    for parent in change.parents {
        for path in &parent.touched {
            let Some(name) = below(path, &after.policy.paths.goldens).filter(|_| change.files.has(path)) else {
                continue;
            };
            let Some(release) = release_of(name) else { continue };
            let seals = &parent.records.seals;
            let known = seals.current(name.trim_end_matches(".json")).is_some() && name.ends_with(".json");
            let added = !known && !parent.files.has(&format!("{}/{name}", parent.records.policy.paths.goldens));
            if added && seals.entries.iter().any(|seal| release_of(&seal.golden) == Some(release)) {
                let message = format!("a file was added to release {release}, which is frozen");
                findings.push(
                    Finding::error(Code::ReleaseFrozen, message, "remove it; a new release can hold it").at(path, 1),
                );
            }
        }
    }
    findings
}

fn mismatch(records: &Records, name: &str, sealed: &str) -> Option<Finding> {
    let path = records.policy.paths.golden(name);
    let cause = match records.goldens.get(name) {
        Some(golden) if golden.digest() == sealed => return None,
        _ if records.faults.contains_key(&path) => return None,
        Some(_) => "differs from its seal",
        None => "is in the seal ledger, but the file is missing",
    };
    let help = format!(
        "restore the file, and ask for the change:\nplumb escalation open --trigger 4 --golden {}",
        quote(name)
    );
    Some(Finding::error(Code::SealBroken, format!("{name} {cause}"), help).at(path, 1))
}

pub fn examine(state: RecordState<'_>) -> Vec<Finding> {
    let records = state.records;
    let mut findings = Vec::new();
    let mut last: BTreeMap<&str, &Seal> = BTreeMap::new();
    let applied: BTreeSet<_> =
        records.seals.entries.iter().filter_map(|seal| Some((seal.escalation?, &*seal.golden))).collect();
    for (index, seal) in records.seals.entries.iter().enumerate() {
        let previous = last.insert(&seal.golden, seal);
        let cause = if seal.from.as_ref() != previous.and_then(|previous| previous.to.as_ref()) {
            "does not continue from the seal before it"
        } else if seal.from.is_none() {
            let refrozen = previous.is_some() && release_of(&seal.golden).is_some();
            if seal.to.is_some() && seal.escalation.is_none() && is_sealed(&seal.golden) && !refrozen {
                continue;
            }
            "is not a valid first seal"
        } else if seal.adds_band() {
            // `bands::judge` checked it, on the change that wrote it.
            continue;
        } else {
            match records
                .all_escalations()
                .find(|entry| previous.is_some_and(|previous| approves(state, entry, seal, previous)))
            {
                None => "is not what any resolution approved",
                Some(entry)
                    if sealed_changes(entry).all(|change| applied.contains(&(entry.written_as(), &change.name))) =>
                {
                    continue;
                }
                Some(_) => "applies only a part of what was approved",
            }
        };
        let finding = Finding::error(
            Code::SealUnapproved,
            format!("this seal of {} {cause}", seal.golden),
            "remove it; only `reseal` changes a seal",
        );
        findings.push(finding.at(records.policy.paths.ledger(SEALS_FILE), records.seals.line(index)));
    }
    findings.extend(last.values().filter_map(|seal| mismatch(records, &seal.golden, seal.to.as_ref()?)));
    let unsealed =
        |golden: &&Golden| is_sealed(&golden.name) && last.get(&*golden.name).is_none_or(|seal| seal.to.is_none());
    findings.extend(records.all_goldens().filter(unsealed).map(|golden| {
        let help = match release_of(&golden.name) {
            Some(_) => "remove it; only `golden freeze` writes a release".to_owned(),
            None => format!("give it its first seal:\nplumb golden seal {}", quote(&golden.name)),
        };
        Finding::error(Code::SealMissing, format!("{} is not in the seal ledger", golden.name), help)
            .at(&golden.path, 1)
    }));
    findings
}

pub fn sealed_changes(entry: &Escalation) -> impl Iterator<Item = &GoldenChange> {
    entry.front.request.goldens.iter().filter(|change| is_sealed(&change.name))
}

/// An approval names the file's previous seal, so it cannot be used a second time.
fn approves(state: RecordState<'_>, entry: &Escalation, seal: &Seal, previous: &Seal) -> bool {
    let Some(resolution) = (seal.escalation == Some(entry.written_as())).then(|| state.resolution(entry)).flatten()
    else {
        return false;
    };
    let changes = entry.front.request.changes(resolution.option);
    let exact = changes.iter().filter(|change| change.name == seal.golden).any(|change| {
        let outcome = match entry.front.request.removes(resolution.option) {
            true => seal.to.is_none(),
            false => {
                seal.to.as_ref() == Some(&change.new_digest)
                    && (&seal.old, &seal.new, &seal.band) == (&change.old, &change.new, &change.terms.band)
            }
        };
        outcome && seal.from.as_ref() == Some(&change.old_digest) && change.previous_seal == Some(previous.digest())
    });
    exact && seal.approver.as_ref() == Some(&resolution.by) && (seal.signed != Some(true) || state.is_signed(entry))
}

/// Whether the entry approves a change to goldens that are still as it found them.
pub fn awaits_reseal(state: RecordState<'_>, entry: &Escalation) -> bool {
    state.resolution(entry).is_some_and(|resolution| !entry.front.request.changes(resolution.option).is_empty())
        && sealed_changes(entry).all(|change| subject(state.records, entry, change).is_ok())
}

/// Whether the entry has been applied.
pub fn is_spent(records: &Records, entry: &Escalation) -> bool {
    let asked = |seal: &Seal| {
        sealed_changes(entry).any(|change| change.name == seal.golden && seal.from.as_ref() == Some(&change.old_digest))
    };
    records.seals.entries.iter().any(|seal| seal.escalation == Some(entry.written_as()) && asked(seal))
}

/// The golden that a change applies to, provided that it is still as it was when the entry was opened.
pub fn subject<'a>(records: &'a Records, entry: &Escalation, change: &GoldenChange) -> Result<&'a Golden, Finding> {
    let last_seal = records.seals.of(&change.name).next_back().map(Seal::digest);
    let unchanged = |golden: &&Golden| golden.digest() == change.old_digest && last_seal == change.previous_seal;
    records.goldens.get(&change.name).map(|golden| &**golden).filter(unchanged).ok_or_else(|| {
        let message = format!("{} has changed since {} was opened", change.name, entry.id);
        entry.locate(
            Finding::error(Code::ResealRefused, message, "a fresh entry is needed:\nplumb escalation open --trigger 4"),
            "request",
        )
    })
}

/// A sealed golden after an approved change. The values that the entry shows have to give the digest that it names.
pub fn resealed(records: &Records, entry: &Escalation, change: &GoldenChange) -> Result<Golden, Finding> {
    let old = subject(records, entry, change)?;
    let new = old.changed(&change.new, &change.terms, None)?;
    let refuse =
        |message: String, help| Err(entry.locate(Finding::error(Code::ResealRefused, message, help), "request"));
    if new.digest() != change.new_digest
        || change.old.iter().any(|(metric, value)| old.spec.values.get(metric) != Some(value))
    {
        return refuse(
            format!("the values that {} shows for {} do not match its digests", entry.id, change.name),
            "withdraw it, and open a fresh entry",
        );
    }
    match new.spec.out_of_limits() {
        Some(cause) => refuse(
            format!("{cause} in {}", change.name),
            "choose another option, or ask for a lower floor with `--floor`",
        ),
        None => Ok(new),
    }
}
