//! What history has established, carried from each commit to its children.

use crate::records::policy::{Policy, Principal};
use crate::records::scalars::{RowId, WpId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lineage {
    /// The last policy that could be read. Deleting or breaking the file leaves it in force.
    pub policy: Rc<Policy>,
    /// The commits from which the rules apply.
    pub adoptions: BTreeSet<String>,
    /// The commits without a parent. Empty before the first commit, and in a shallow clone.
    pub roots: BTreeSet<String>,
    /// Who may decide. A key that was listed without approval never gets here.
    pub principals: Vec<Principal>,
    /// The commits that changed the principals. Of two branches, the one that has seen more of them is right.
    pub registrations: BTreeSet<String>,
    /// The fingerprint of each resolution that held when it landed, and whether it was signed.
    pub resolutions: Rc<BTreeMap<String, bool>>,
    /// Each weakening that was judged, with its commit, so that merges do not judge it again.
    pub weakened: Rc<BTreeSet<(String, String)>>,
    /// Each approval that was used, with the weakening that it was used for.
    pub spent: Rc<BTreeSet<(String, String)>>,
    /// The decisions that the last commit recorded.
    pub recent_decisions: Vec<RowId>,
    /// The work packages that have had their one commit.
    pub committed: Rc<BTreeSet<WpId>>,
    /// For each record that cannot be read, the blob of its last version that could.
    pub stand_ins: BTreeMap<String, String>,
    /// Each record's citations that did not resolve when they were written.
    pub broken_citations: Rc<BTreeSet<(String, String)>>,
    /// The citations that an import brought. They were written for another place, and are not held against it.
    pub inherited_citations: Rc<BTreeSet<(String, String)>>,
    /// The commits that closed a work package without a good receipt.
    pub bad_closings: Rc<BTreeSet<(WpId, String)>>,
    /// Those of them after which it was closed again, properly.
    pub redone_closings: Rc<BTreeSet<(WpId, String)>>,
}

impl Lineage {
    pub fn is_governed(&self) -> bool {
        !self.adoptions.is_empty()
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
            unite(&mut merged.bad_closings, &parent.bad_closings);
            unite(&mut merged.redone_closings, &parent.redone_closings);
        }
        // A branch from before a change of principals cannot vouch for its own resolutions.
        let mut resolutions = BTreeMap::new();
        for parent in &parents {
            let current = parent.registrations == merged.registrations;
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
