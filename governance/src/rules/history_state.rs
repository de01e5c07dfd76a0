//! What history has established, carried from each commit to its children.

use super::held_tests::Hold;
use crate::records::policy::{Policy, Principal};
use crate::records::scalars::RowId;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HistoryState {
    /// The last policy that could be read. Deleting or breaking the file leaves it in force.
    pub policy: Rc<Policy>,
    /// The commits from which the rules apply.
    pub adoptions: BTreeSet<String>,
    /// The commits without a parent. Empty before the first commit, and in a shallow clone.
    pub roots: BTreeSet<String>,
    /// Who may decide. A key that was listed without approval never gets here.
    pub principals: Vec<Principal>,
    /// Whether the rules of policy format 2 apply. Once they do, they always do.
    pub strict: bool,
    /// Whether a ruling needs a signature even while no principal is listed, and so cannot be given.
    pub signatures_required: bool,
    /// The first principals that were listed. Nobody could approve them.
    pub first_principals: Vec<Principal>,
    /// The commit that listed them, if that was not the one that added the policy.
    pub late_registration: Option<String>,
    /// The commits that changed the principals. In a merge, the side that has seen more of them decides.
    pub registrations: BTreeSet<String>,
    /// The fingerprint of each resolution that held when it landed, and whether it was signed.
    pub resolutions: Rc<BTreeMap<String, bool>>,
    /// Each weakening that was judged, with its commit, so that merges do not judge it again.
    pub weakened: Rc<BTreeSet<(String, String)>>,
    /// Each approval that was used, with the weakening that it was used for.
    pub spent: Rc<BTreeSet<(String, String)>>,
    /// The decisions that the last commit recorded.
    pub recent_decisions: Vec<RowId>,
    /// The identities of the work packages that have had their one commit.
    pub committed: Rc<BTreeSet<String>>,
    /// The receipts that a work package lost when it was opened again: its identity, and their content.
    pub retired_receipts: Rc<BTreeSet<(String, String)>>,
    /// The tests on which work was closed before it was opened again.
    pub holds: Rc<BTreeSet<Hold>>,
    /// The keys of the holds that a revert has ended.
    pub released_holds: Rc<BTreeSet<(String, String)>>,
    /// For each record that cannot be read, the blob of its last version that could.
    pub last_readable: BTreeMap<String, String>,
    /// Each record's citations that did not resolve when they were written.
    pub broken_citations: Rc<BTreeSet<(String, String)>>,
    /// The citations that an import brought. They were written for another repository, and are not checked.
    pub inherited_citations: Rc<BTreeSet<(String, String)>>,
    /// The commits with a finding that a later change can still answer, each with what would answer it.
    pub awaited: Rc<BTreeSet<(String, Remedy)>>,
    /// Those that a later change has answered.
    pub remedied: Rc<BTreeSet<(String, Remedy)>>,
}

/// A later event that answers a finding on a commit, so that no waiver is needed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Remedy {
    /// The work package of this identity is closed again, with good receipts.
    Closing(String),
    /// The weakening of this text is approved.
    Approval(String),
    /// Work may go on under the work package of this identity.
    Unblocking(String),
}

impl HistoryState {
    pub fn is_governed(&self) -> bool {
        !self.adoptions.is_empty()
    }

    /// Whether a resolution or a decision counts without a signature.
    pub fn accepts_unsigned(&self) -> bool {
        self.principals.is_empty() && !self.signatures_required
    }

    /// Records that the awaited remedies for which `happened` holds have come about.
    pub fn remedy(&mut self, happened: impl Fn(&Remedy) -> bool) {
        let answered: Vec<_> = self.awaited.iter().filter(|(_, remedy)| happened(remedy)).cloned().collect();
        for item in answered {
            Rc::make_mut(&mut self.awaited).remove(&item);
            Rc::make_mut(&mut self.remedied).insert(item);
        }
    }

    /// What a child of these commits starts from.
    pub fn merged<'a>(parents: impl Iterator<Item = &'a Self>) -> Self {
        let parents: Vec<&Self> = parents.collect();
        // Of equals, `max_by_key` takes the last, and the first parent should win.
        let Some(&newest) = parents.iter().rev().max_by_key(|parent| parent.registrations.len()) else {
            return Self::default();
        };
        let mut merged = newest.clone();
        if parents.len() == 1 {
            return merged;
        }
        merged.recent_decisions.clear();
        for parent in &parents {
            merged.adoptions.extend(parent.adoptions.iter().cloned());
            merged.registrations.extend(parent.registrations.iter().cloned());
            unite(&mut merged.weakened, &parent.weakened);
            unite(&mut merged.spent, &parent.spent);
            unite(&mut merged.committed, &parent.committed);
            unite(&mut merged.broken_citations, &parent.broken_citations);
            unite(&mut merged.inherited_citations, &parent.inherited_citations);
            unite(&mut merged.retired_receipts, &parent.retired_receipts);
            unite(&mut merged.holds, &parent.holds);
            unite(&mut merged.released_holds, &parent.released_holds);
            unite(&mut merged.awaited, &parent.awaited);
            unite(&mut merged.remedied, &parent.remedied);
            merged.strict |= parent.strict;
            merged.signatures_required |= parent.signatures_required;
        }
        if !merged.awaited.is_disjoint(&merged.remedied) {
            merged.awaited = Rc::new(merged.awaited.difference(&merged.remedied).cloned().collect());
        }
        // A branch from before a change of principals has to have its resolutions verified again.
        let mut resolutions = BTreeMap::new();
        for parent in &parents {
            let current =
                parent.registrations == merged.registrations && parent.accepts_unsigned() == merged.accepts_unsigned();
            let shared = |fingerprint: &String| parents.iter().all(|other| other.resolutions.contains_key(fingerprint));
            let trusted = parent.resolutions.iter().filter(|(fingerprint, _)| current || shared(fingerprint));
            resolutions.extend(trusted.map(|(fingerprint, signed)| (fingerprint.clone(), *signed)));
        }
        merged.resolutions = Rc::new(resolutions);
        merged
    }
}

fn unite<T: Ord + Clone>(into: &mut Rc<BTreeSet<T>>, other: &Rc<BTreeSet<T>>) {
    if !Rc::ptr_eq(into, other) && !other.is_subset(into) {
        Rc::make_mut(into).extend(other.iter().cloned());
    }
}
