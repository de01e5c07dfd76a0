//! Where things stand: the records, read in the light of what history has established.

use super::lineage::Lineage;
use crate::records::Records;
use crate::records::escalation::{self, Escalation, GRANT, Resolution, Trigger, Waiver};
use crate::records::scalars::{Register, RowId, WpId};
use crate::records::work_package::{Status, WorkPackage};
use plumbline_findings::Finding;
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub records: &'a Records,
    pub lineage: &'a Lineage,
}

impl<'a> Standing<'a> {
    /// The entry's resolution, if it has one that held when it landed.
    pub fn resolution(self, entry: &'a Escalation) -> Option<&'a Resolution> {
        self.lineage.resolutions.get(entry.fingerprint()?).and(entry.front.resolution.as_ref())
    }

    pub fn is_signed(self, entry: &Escalation) -> bool {
        entry.fingerprint().and_then(|fingerprint| self.lineage.resolutions.get(fingerprint)) == Some(&true)
    }

    /// A resolution that does not hold leaves its entry pending.
    pub fn is_pending(self, entry: &'a Escalation) -> bool {
        entry.front.status != escalation::Status::Withdrawn
            && !entry.came_answered()
            && self.resolution(entry).is_none()
    }

    pub fn is_granted(self, entry: &'a Escalation) -> bool {
        self.resolution(entry).is_some_and(|resolution| resolution.option == GRANT)
    }

    /// "pending", "withdrawn", or "resolved" with whether it was signed.
    pub fn describe(self, entry: &'a Escalation) -> String {
        match self.resolution(entry) {
            Some(_) => format!("resolved ({})", if self.is_signed(entry) { "signed" } else { "unsigned" }),
            None if entry.came_answered() => "resolved (imported, unsigned)".into(),
            None if self.is_pending(entry) => "pending".into(),
            None => "withdrawn".into(),
        }
    }

    pub fn entries_of(self, wp: WpId) -> impl Iterator<Item = &'a Escalation> {
        self.records.all_escalations().filter(move |entry| entry.front.wp == Some(wp))
    }

    /// The pending entries that block a work package.
    pub fn blockers(self, wp: WpId) -> impl Iterator<Item = &'a Escalation> {
        self.entries_of(wp).filter(move |entry| self.is_pending(entry))
    }

    /// The status in the file, unless a pending entry blocks the work package.
    pub fn status(self, wp: &WorkPackage) -> Status {
        let blocked = wp.front.status != Status::Dropped && self.blockers(wp.id).next().is_some();
        if blocked { Status::Blocked } else { wp.front.status }
    }

    /// Whether the principal has let this work package go ahead.
    pub fn is_authorized(self, wp: WpId) -> bool {
        self.entries_of(wp).any(|entry| entry.front.request.authorize && self.is_granted(entry))
    }

    /// The waivers that were granted for one release or, given `None`, for commits.
    pub fn waivers(self, release: Option<&str>) -> BTreeSet<&'a Waiver> {
        let asking = self.records.all_escalations().filter(|entry| !entry.front.request.waive.is_empty());
        let applying = asking.filter(|entry| entry.front.request.release.as_deref() == release);
        applying.filter(|entry| self.is_granted(entry)).flat_map(|entry| &entry.front.request.waive).collect()
    }

    /// The findings on landed commits that nothing has answered since.
    pub fn outstanding(self, landed: &'a [(String, Finding)]) -> impl Iterator<Item = &'a (String, Finding)> {
        let waivers = self.waivers(None);
        landed.iter().filter(move |(commit, finding)| {
            let answered = match &*finding.code {
                // Whoever was wrongly let in could sign the waiver.
                "principals-diverged" => return true,
                "receipt" => self
                    .lineage
                    .redone_closings
                    .iter()
                    .any(|(wp, at)| at == commit && finding.message.starts_with(&format!("{wp} "))),
                "policy-weakened" if self.lineage.principals.is_empty() => {
                    let mut decisions = self.records.table(Register::Decisions).rows.iter();
                    decisions.any(|row| row.source.contains(&commit[..7]))
                }
                _ => false,
            };
            !answered && !waivers.contains(&Waiver { code: finding.code.to_string(), subject: commit.clone() })
        })
    }

    /// The newest revisions of the assumptions in `cites`, where they are newer than cited and not among `checked`.
    pub fn unchecked(self, cites: &[RowId], checked: &[RowId]) -> Vec<RowId> {
        let assumptions = cites.iter().filter(|id| id.register == Register::Assumptions);
        let newer =
            |id: &RowId| Some(self.records.table(Register::Assumptions).latest(*id)?.id).filter(|newest| newest > id);
        assumptions.filter_map(newer).filter(|newest| !checked.contains(newest)).collect()
    }

    /// Whether a trigger-1 entry of the work package has been resolved over this revision.
    pub fn has_answered(self, wp: WpId, revision: RowId) -> bool {
        let covers = |entry: &&Escalation| {
            entry.front.trigger == Trigger::Iterations && entry.front.request.revisions.contains(&revision)
        };
        self.entries_of(wp).filter(covers).any(|entry| self.resolution(entry).is_some())
    }
}
