//! The first band for an environment needs no approval. So its seal may add that band, and change nothing else.

use super::Change;
use crate::code::Code;
use crate::records::Records;
use crate::records::band::{self, Band};
use crate::records::golden::{Golden, Metrics, Terms};
use crate::records::logs::{SEALS_FILE, Seal};
use plumbline_findings::Finding;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Replays the change's new seals on the goldens that its parents had.
pub fn judge(change: &Change<'_, '_>) -> Vec<Finding> {
    let after = change.after;
    let is_new = |seal: &Seal| change.parents.iter().all(|parent| !parent.records.seals.entries.contains(seal));
    if change.parents.iter().any(|parent| Rc::ptr_eq(&parent.records.seals, &after.seals))
        || !after.seals.entries.iter().any(Seal::adds_band)
    {
        return Vec::new();
    }
    let mut findings = Vec::new();
    let mut replayed: BTreeMap<&str, Option<Rc<Golden>>> = BTreeMap::new();
    let mut first_sealed = Vec::new();
    for (index, seal) in after.seals.entries.iter().enumerate().filter(|(_, seal)| is_new(seal)) {
        // A golden that this change seals for the first time needs no approval for any of its bands.
        first_sealed.extend(seal.from.is_none().then_some(&seal.golden));
        let inherited = change.parents.iter().filter_map(|parent| parent.records.goldens.get(&seal.golden).cloned());
        let mut known = replayed.remove(&*seal.golden).flatten().into_iter().chain(inherited);
        let old = known.find(|golden| Some(golden.digest()) == seal.from);
        let new = old.and_then(|old| replay(after, seal, &old)).filter(|new| Some(new.digest()) == seal.to);
        if seal.adds_band() && new.is_none() && !first_sealed.contains(&&seal.golden) {
            let message = format!("this seal of {} does more than add a band for a new environment", seal.golden);
            let finding =
                Finding::error(Code::SealUnapproved, message, "remove it; only `reseal` changes what is sealed");
            findings.push(finding.at(after.policy.paths.ledger(SEALS_FILE), after.seals.line(index)));
        }
        replayed.insert(&seal.golden, new.map(Rc::new));
    }
    findings
}

fn replay(records: &Records, seal: &Seal, old: &Golden) -> Option<Golden> {
    if seal.adds_band() {
        return with_new_band(old, seal.band.as_ref()?).ok();
    }
    let requests = records.all_escalations().map(|entry| &entry.front.request);
    let mut changes = requests.flat_map(|request| request.goldens.iter().chain(&request.as_bands));
    let change = changes.find(|change| {
        seal.from.as_ref() == Some(&change.old_digest) && seal.to.as_ref() == Some(&change.new_digest)
    })?;
    old.changed(&change.new, &change.terms, None).ok()
}

/// The golden with a band for one more environment.
pub fn with_new_band(old: &Golden, band: &Band) -> Result<Golden, Finding> {
    if old.spec.bands.is_empty() || old.spec.band_in(&band.environment).is_some() {
        let message = format!("{} already has values for {}", old.name, band::describe(&band.environment));
        return Err(refused(old, message, "a band is never adjusted by itself: change it as you would any golden"));
    }
    let new = old.changed(&Metrics::new(), &Terms { band: Some(band.clone()), ..Terms::default() }, None)?;
    within_limits(&new).map(|()| new)
}

pub fn within_limits(golden: &Golden) -> Result<(), Finding> {
    let help = "fix the code, or change the terms with --floor, --max or --drop";
    golden
        .spec
        .out_of_limits()
        .map_or(Ok(()), |cause| Err(refused(golden, format!("{cause} in {}", golden.name), help)))
}

pub fn refused(golden: &Golden, message: String, help: &str) -> Finding {
    Finding::error(Code::BandRefused, message, help).in_file(&golden.path)
}
