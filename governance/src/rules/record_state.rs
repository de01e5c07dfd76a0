//! The state of each record: its file, together with what history has established about it.

use super::Landed;
use super::history_state::HistoryState;
use crate::code::Code;
use crate::records::Records;
use crate::records::escalation::{self, Escalation, GRANT, Request, Resolution, Trigger, Waiver};
use crate::records::scalars::{Register, RowId, WpId};
use crate::records::work_package::{Status, WorkPackage};

#[derive(Clone, Copy)]
pub struct RecordState<'a> {
    pub records: &'a Records,
    pub history: &'a HistoryState,
}

impl<'a> RecordState<'a> {
    /// The entry's resolution, if it has one that held when it landed.
    pub fn resolution(self, entry: &'a Escalation) -> Option<&'a Resolution> {
        self.history.resolutions.get(entry.fingerprint()?).and(entry.front.resolution.as_ref())
    }

    pub fn is_signed(self, entry: &Escalation) -> bool {
        entry.fingerprint().and_then(|fingerprint| self.history.resolutions.get(fingerprint)) == Some(&true)
    }

    /// A resolution that does not hold leaves its entry pending.
    pub fn is_pending(self, entry: &'a Escalation) -> bool {
        entry.front.status != escalation::Status::Withdrawn
            && !entry.was_imported_as_resolved()
            && self.resolution(entry).is_none()
    }

    pub fn is_granted(self, entry: &'a Escalation) -> bool {
        self.resolution(entry).is_some_and(|resolution| resolution.option == GRANT)
    }

    /// "pending", "withdrawn", or "resolved" with whether it was signed.
    pub fn describe(self, entry: &'a Escalation) -> String {
        match self.resolution(entry) {
            Some(_) => format!("resolved ({})", if self.is_signed(entry) { "signed" } else { "unsigned" }),
            None if entry.was_imported_as_resolved() => "resolved (imported, unsigned)".into(),
            None if self.is_pending(entry) => "pending".into(),
            None => "withdrawn".into(),
        }
    }

    pub fn entries_of(self, wp: WpId) -> impl Iterator<Item = &'a Escalation> {
        let record = self.records.work_package(wp);
        self.records
            .all_escalations()
            .filter(move |entry| record.map_or(entry.front.wp == Some(wp), |wp| entry.concerns(wp)))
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

    /// The granted requests for waivers, in one release or, given `None`, on commits.
    pub fn waivers(self, release: Option<&str>) -> Vec<&'a Request> {
        let asking = self.records.all_escalations().filter(|entry| !entry.front.request.waive.is_empty());
        let applying = asking.filter(|entry| entry.front.request.release.as_deref() == release);
        applying.filter(|entry| self.is_granted(entry)).map(|entry| &entry.front.request).collect()
    }

    /// The findings on commits that nothing has answered since.
    pub fn outstanding(self, landed: &'a [Landed]) -> impl Iterator<Item = &'a Landed> {
        let waivers = self.waivers(None);
        landed.iter().filter(move |Landed { commit, finding, remedy, identity }| {
            // This cannot be waived, because a wrongly listed principal could sign the waiver.
            if finding.code == Code::PrincipalsDiverged {
                return true;
            }
            let remedied =
                remedy.clone().is_some_and(|remedy| self.history.remedied.contains(&(commit.clone(), remedy)));
            let decided = finding.code == Code::PolicyWeakened
                && self.history.accepts_unsigned()
                && self.records.table(Register::Decisions).rows.iter().any(|row| row.source.contains(&commit[..7]));
            let waiver = Waiver { code: finding.code.to_string(), subject: commit.clone() };
            let waived =
                waivers.iter().any(|request| request.waive.contains(&waiver) || request.identities.contains(identity));
            !(remedied || decided || waived)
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
