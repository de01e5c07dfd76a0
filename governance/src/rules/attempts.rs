//! Trigger 1: only so many attempts to fix a red gate may fail before the principal is asked.

use super::record_state::RecordState;
use crate::code::Code;
use crate::records::escalation::Trigger;
use crate::records::scalars::{Register, RowId};
use crate::records::tier_run::{Outcome, TierRun};
use crate::records::work_package::WorkPackage;
use crate::text::{count, list};
use plumbline_findings::Finding;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The gate's log for one work package and tier.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Attempts {
    /// The revisions that the gate has run under.
    seen: Vec<RowId>,
    /// For each iteration that failed, the revisions that it tried.
    failed: Vec<Vec<RowId>>,
    #[serde(default)]
    streak: Streak,
}

/// The red runs since the last green one, whether or not an assumption was revised between them.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Streak {
    /// The contents on which the gate failed. Running again on the same content is no new attempt.
    contents: Vec<String>,
    /// The tests or, if the run reported none, the steps and goldens that failed every time.
    failures: Vec<String>,
    /// How many trigger-1 entries the work package had had resolved. One more ends the streak.
    rulings: usize,
}

fn rulings(state: RecordState<'_>, wp: &WorkPackage) -> usize {
    let entries = state.entries_of(wp.id).filter(|entry| entry.front.trigger == Trigger::Iterations);
    entries.filter(|entry| state.resolution(entry).is_some()).count()
}

impl Attempts {
    /// The log after one more run of the gate.
    pub fn after(log: Option<&Self>, state: RecordState<'_>, wp: &WorkPackage, outcome: Outcome) -> Self {
        let mut next = log.cloned().unwrap_or_default();
        next.failed.retain(|revisions| !revisions.iter().all(|revision| state.has_answered(wp.id, *revision)));
        let revisions = state.records.table(Register::Assumptions).rows.iter().filter(|row| row.id.revision > 1);
        // A revision that names no work package belongs to those that were being worked on when it appeared.
        let own = revisions.filter(|row| {
            row.cell("wp").parse().map_or(log.is_some(), |named: crate::records::scalars::WpId| named == wp.id)
        });
        let tried: Vec<RowId> =
            own.map(|row| row.id).filter(|id| !next.seen.contains(id) && !state.has_answered(wp.id, *id)).collect();
        match outcome {
            Outcome::Skipped => return next,
            Outcome::Failed if !tried.is_empty() => next.failed.push(tried),
            Outcome::Passed if next.exhausted(state, wp).is_none() => next.failed.clear(),
            _ => {}
        }
        next.seen = state.records.revisions();
        next
    }

    /// Counts a run of the gate that was made for this work package.
    pub fn count_run(&mut self, state: RecordState<'_>, wp: &WorkPackage, run: &TierRun) {
        if self.stuck_on(state, wp).is_some() || state.blockers(wp.id).next().is_some() {
            return;
        }
        let failed = |outcomes: &BTreeMap<String, Outcome>| -> Vec<String> {
            outcomes.iter().filter(|(_, outcome)| **outcome == Outcome::Failed).map(|(name, _)| name.clone()).collect()
        };
        let failures =
            Some(failed(&run.tests)).filter(|tests| !tests.is_empty()).unwrap_or_else(|| failed(&run.checks));
        let (streak, rulings) = (&mut self.streak, rulings(state, wp));
        streak.failures.retain(|name| failures.contains(name) || run.outcome == Outcome::Skipped);
        if streak.failures.is_empty() || streak.rulings != rulings {
            *streak = Streak { contents: Vec::new(), failures, rulings };
        }
        let content = run.contents.first().filter(|content| !streak.contents.contains(content));
        streak.contents.extend(content.filter(|_| run.outcome == Outcome::Failed).cloned());
    }

    /// What keeps failing, if the first failure and then every allowed attempt have been made.
    pub fn stuck_on(&self, state: RecordState<'_>, wp: &WorkPackage) -> Option<&[String]> {
        let is_spent = self.streak.contents.len() > state.records.policy.limits.iterations as usize;
        (is_spent && self.streak.rulings == rulings(state, wp)).then_some(&self.streak.failures)
    }

    /// The revisions that were tried, if they used up the iterations and no resolution has answered them.
    pub fn exhausted(&self, state: RecordState<'_>, wp: &WorkPackage) -> Option<Vec<RowId>> {
        let limit = state.records.policy.limits.iterations as usize;
        let open: Vec<_> =
            self.failed.iter().filter(|revisions| !revisions.iter().all(|id| state.has_answered(wp.id, *id))).collect();
        (open.len() >= limit).then(|| open.into_iter().flatten().copied().collect())
    }
}

/// Why the gate stays red for a work package. Its pending entry says so in clones that lack the logs.
pub fn spent<'a>(
    logs: impl Iterator<Item = &'a Attempts> + Clone,
    state: RecordState<'_>,
    wp: &WorkPackage,
) -> Option<Finding> {
    let limit = state.records.policy.limits.iterations as usize;
    let pending = state
        .blockers(wp.id)
        .find(|entry| entry.front.trigger == Trigger::Iterations && entry.front.request.revisions.len() >= limit);
    let (revisions, help) = match pending {
        Some(entry) => {
            (entry.front.request.revisions.clone(), super::resolutions::how_to_resolve(entry, state.history))
        }
        None => {
            let Some(revisions) = logs.clone().find_map(|log| log.exhausted(state, wp)) else {
                return stuck(logs.clone().find_map(|log| log.stuck_on(state, wp))?, state, wp).into();
            };
            let flags: String = revisions.iter().map(|revision| format!(" --revision {revision}")).collect();
            let command = format!("plumb escalation open --trigger 1 --wp {}{flags}", wp.id);
            (revisions, format!("stop revising; the gate stays red until an entry is resolved:\n{command}"))
        }
    };
    let iterations = count(limit, "assumption iteration");
    let message = format!("the gate still failed for {} after {iterations} ({})", wp.id, list(&revisions));
    Some(wp.locate(Finding::error(Code::IterationsSpent, message, help), "status"))
}

fn stuck(failures: &[String], state: RecordState<'_>, wp: &WorkPackage) -> Finding {
    let help = match state.blockers(wp.id).find(|entry| entry.front.trigger == Trigger::Iterations) {
        Some(entry) => super::resolutions::how_to_resolve(entry, state.history),
        None => format!(
            "stop trying; the gate stays red until an entry is resolved:\nplumb escalation open --trigger 1 --wp {}",
            wp.id
        ),
    };
    let attempts = count(state.records.policy.limits.iterations as usize, "attempt");
    let message =
        format!("the gate still failed for {} after {attempts} to fix {}", wp.id, list(failures.iter().take(10)));
    wp.locate(Finding::error(Code::IterationsSpent, message, help), "status")
}
