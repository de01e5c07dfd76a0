//! The rules: functions from records and history to findings. None of them writes, prints or runs anything.
//!
//! [`judge`] holds one change to the rules about what may happen, and is applied to every commit and to the working
//! tree. [`examine`] holds today's records to the rules about what may be.
//!
//! In a finding's help, a command to run stands on a line of its own and starts with `plumb`.

pub mod append_only;
pub mod attempts;
pub mod bands;
pub mod budget;
pub mod citations;
pub mod commits;
pub mod denylist;
pub mod goldens;
pub mod imports;
pub mod lifecycle;
pub mod lineage;
pub mod readings;
pub mod references;
pub mod release;
pub mod resolutions;
pub mod seals;
pub mod slips;
pub mod standing;
pub mod test_names;
pub mod weakening;

use crate::records::Records;
use crate::records::policy::Principal;
use crate::repo::store::{Edit, Snapshot};
use git2::Oid;
use lineage::Lineage;
use plumbline_findings::Finding;
use standing::Standing;
use std::collections::HashSet;

/// The questions that rules ask and only the outside world can answer.
pub struct Oracle<'a> {
    /// Whether the key made the signature of the statement.
    pub verifies: &'a dyn Fn(&str, &str, &str) -> bool,
    /// The files of the commit at which two others parted.
    pub fork: &'a dyn Fn(Oid, Oid) -> Option<Snapshot<'a>>,
    pub tests: test_names::Finder,
}

/// A parent of a change, to which the rules already applied.
pub struct Parent<'a> {
    pub id: Oid,
    pub records: Records,
    pub lineage: Lineage,
    pub files: Snapshot<'a>,
    /// How the change differs from this parent.
    pub edits: Vec<Edit>,
    /// The paths at which a record may differ from this parent's.
    pub touched: Vec<String>,
}

/// A commit or the working tree, with what came before it. A change with no parents adopts the rules.
pub struct Change<'a, 'store> {
    /// `None` for the working tree.
    pub commit: Option<String>,
    /// `None` for merges and the working tree.
    pub message: Option<String>,
    pub is_merge: bool,
    pub parents: &'a [Parent<'store>],
    pub after: &'a Records,
    pub files: Snapshot<'store>,
    pub oracle: &'a Oracle<'store>,
    /// The edits that no parent had made already.
    pub edits: Vec<&'a Edit>,
    /// The paths at which a record may differ from every parent's.
    pub touched: Vec<String>,
}

impl<'a, 'store> Change<'a, 'store> {
    pub fn new(
        commit: Option<String>,
        message: Option<String>,
        is_merge: bool,
        parents: &'a [Parent<'store>],
        after: &'a Records,
        files: Snapshot<'store>,
        oracle: &'a Oracle<'store>,
    ) -> Self {
        let (edits, touched) = match parents.split_first() {
            None => (Vec::new(), files.files().into_iter().map(|(path, _)| path).collect()),
            Some((first, others)) => {
                let others: Vec<HashSet<&String>> = others.iter().map(|other| other.touched.iter().collect()).collect();
                let own = |path: &String| others.iter().all(|touched| touched.contains(path));
                let edits = first.edits.iter().filter(|edit| own(&edit.path)).collect();
                (edits, first.touched.iter().filter(|path| own(path)).cloned().collect())
            }
        };
        Self { commit, message, is_merge, parents, after, files, oracle, edits, touched }
    }

    /// The commit's id, or a name for the working tree.
    pub fn name(&self) -> String {
        self.commit.clone().unwrap_or_else(|| "uncommitted".into())
    }
}

#[derive(Default)]
pub struct Verdict {
    pub lineage: Lineage,
    pub findings: Vec<Finding>,
    /// The weakenings that lack approval, as an escalation has to name them.
    pub unapproved: Vec<String>,
    /// Who may sign a resolution that lands with this change.
    pub signers: Vec<Principal>,
}

/// Judges one change, given what its parents had established.
pub fn judge(change: &Change<'_, '_>, lineage: Lineage) -> Verdict {
    let mut verdict = Verdict { lineage, ..Verdict::default() };
    if change.parents.is_empty() {
        verdict.lineage.adoptions.insert(change.name());
    }
    // Resolutions first: the other rules ask what has been granted.
    resolutions::admit(change, &mut verdict);
    weakening::judge(change, &mut verdict);
    citations::record(change, &mut verdict.lineage);
    if !change.parents.is_empty() {
        lifecycle::judge(change, &mut verdict);
        commits::judge(change, &mut verdict);
        verdict.findings.extend(append_only::judge(change));
        verdict.findings.extend(seals::judge(change));
        verdict.findings.extend(bands::judge(change));
        verdict.findings.extend(goldens::judge(change));
        verdict.findings.extend(slips::judge(change));
        verdict.findings.extend(denylist::judge(change));
    }
    verdict
}

/// Examines today's records.
pub fn examine(standing: Standing<'_>, files: Snapshot<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = standing.records.faults.values().flatten().cloned().collect();
    findings.extend(references::examine(standing.records));
    findings.extend(slips::examine(standing.records));
    findings.extend(resolutions::examine(standing));
    findings.extend(seals::examine(standing));
    findings.extend(citations::examine(standing, files));
    findings.extend(denylist::examine(standing.records, files));
    findings
}
