//! Trigger 5: the GPU-hours that a work package may use without the principal.

use super::record_state::RecordState;
use crate::code::Code;
use crate::records::work_package::{PRINCIPAL_TAG, WorkPackage};
use crate::text::rounded;
use plumbline_findings::Finding;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Budget {
    /// The limit and all grants, or `None` for a work package of the principal's.
    pub allowed: Option<f64>,
    /// A run that has not reported its end counts with its estimate.
    pub used: f64,
}

impl Budget {
    pub fn of(state: RecordState<'_>, wp: &WorkPackage) -> Self {
        let mut runs: BTreeMap<&str, (f64, Option<f64>)> = BTreeMap::new();
        for run in state.records.runs.values().flat_map(|runs| &runs.entries).filter(|run| run.is_for(wp)) {
            let (_, used) = runs.entry(&run.started).or_insert((run.estimate.0, None));
            *used = used.or(run.used.map(|hours| hours.0));
        }
        // By fingerprint, so that a copy of an entry grants nothing more.
        let granted = state.entries_of(wp.id).filter(|entry| state.is_granted(entry));
        let grants: BTreeMap<_, f64> =
            granted.filter_map(|entry| Some((entry.fingerprint()?, entry.front.request.gpu_hours?))).collect();
        let unlimited = wp.front.has_tag(PRINCIPAL_TAG) && state.is_authorized(wp.id);
        Self {
            allowed: (!unlimited)
                .then(|| rounded(state.records.policy.limits.gpu_hours + grants.values().sum::<f64>())),
            used: rounded(runs.values().fold(0.0, |sum, (estimate, used)| sum + used.unwrap_or(*estimate))),
        }
    }

    /// The hours by which a run of `hours` would pass the budget.
    pub fn shortfall(&self, hours: f64) -> Option<f64> {
        Some(rounded(rounded(self.used + hours) - self.allowed?)).filter(|excess| *excess > 0.0)
    }

    /// `what` happened, and a run of `hours` is wanted.
    pub fn finding(&self, wp: &WorkPackage, what: &str, hours: f64) -> Finding {
        let message = format!(
            "{what}: {} has used {:.4} of {} GPU-hours",
            wp.id,
            self.used,
            self.allowed.unwrap_or(f64::INFINITY)
        );
        let help = format!("ask for the hours:\nplumb escalation open --trigger 5 --wp {} --gpu-hours {hours}", wp.id);
        wp.locate(Finding::error(Code::OverBudget, message, help), "title")
    }
}
