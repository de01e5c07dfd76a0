//! Trigger 1: revising assumptions until the gate passes is allowed only so many times.

use super::standing::Standing;
use crate::code::Code;
use crate::records::escalation::Trigger;
use crate::records::scalars::{Register, RowId};
use crate::records::tier_run::Outcome;
use crate::records::work_package::WorkPackage;
use crate::text::{count, list};
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};

/// The gate's log for one work package and tier.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Attempts {
    /// The revisions that the gate has run under.
    seen: Vec<RowId>,
    /// For each iteration that failed, the revisions that it tried.
    failed: Vec<Vec<RowId>>,
}

impl Attempts {
    /// The log after one more run of the gate.
    pub fn after(log: Option<&Self>, standing: Standing<'_>, wp: &WorkPackage, outcome: Outcome) -> Self {
        let mut next = log.cloned().unwrap_or_default();
        next.failed.retain(|revisions| !revisions.iter().all(|revision| standing.has_answered(wp.id, *revision)));
        let revisions = standing.records.table(Register::Assumptions).rows.iter().filter(|row| row.id.revision > 1);
        // A revision that names no work package belongs to those that were being worked on when it appeared.
        let own = revisions.filter(|row| {
            row.cell("wp").parse().map_or(log.is_some(), |named: crate::records::scalars::WpId| named == wp.id)
        });
        let tried: Vec<RowId> =
            own.map(|row| row.id).filter(|id| !next.seen.contains(id) && !standing.has_answered(wp.id, *id)).collect();
        match outcome {
            Outcome::Skipped => return next,
            Outcome::Failed if !tried.is_empty() => next.failed.push(tried),
            Outcome::Passed if next.exhausted(standing, wp).is_none() => next.failed.clear(),
            _ => {}
        }
        next.seen = standing.records.revisions();
        next
    }

    /// The revisions that were tried, if they used up the iterations and no resolution has answered them.
    pub fn exhausted(&self, standing: Standing<'_>, wp: &WorkPackage) -> Option<Vec<RowId>> {
        let limit = standing.records.policy.limits.iterations as usize;
        let open: Vec<_> = self
            .failed
            .iter()
            .filter(|revisions| !revisions.iter().all(|id| standing.has_answered(wp.id, *id)))
            .collect();
        (open.len() >= limit).then(|| open.into_iter().flatten().copied().collect())
    }
}

/// Why the gate stays red for a work package. Its pending entry says so in clones that lack the logs.
pub fn spent<'a>(
    mut logs: impl Iterator<Item = &'a Attempts>,
    standing: Standing<'_>,
    wp: &WorkPackage,
) -> Option<Finding> {
    let limit = standing.records.policy.limits.iterations as usize;
    let pending = standing
        .blockers(wp.id)
        .find(|entry| entry.front.trigger == Trigger::Iterations && entry.front.request.revisions.len() >= limit);
    let (revisions, help) = match pending {
        Some(entry) => {
            (entry.front.request.revisions.clone(), super::resolutions::how_to_resolve(entry, standing.lineage))
        }
        None => {
            let revisions = logs.find_map(|log| log.exhausted(standing, wp))?;
            let flags: String = revisions.iter().map(|revision| format!(" --revision {revision}")).collect();
            let command = format!("plumb escalation open --trigger 1 --wp {}{flags}", wp.id);
            (revisions, format!("stop revising; the gate stays red until an entry is resolved:\n{command}"))
        }
    };
    let iterations = count(limit, "assumption iteration");
    let message = format!("the gate still failed for {} after {iterations} ({})", wp.id, list(&revisions));
    Some(wp.locate(Finding::error(Code::IterationsSpent, message, help), "status"))
}
