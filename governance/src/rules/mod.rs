//! The rules: functions from records and history to findings. None of them writes, prints or runs anything.
//!
//! [`judge`] checks one change, and is applied to every commit and to the working tree. [`examine`] checks the
//! records as they are today.
//!
//! In a finding's help, a command to run stands on a line of its own and starts with `plumb`.

pub mod append_only;
pub mod attempts;
pub mod bands;
pub mod blocked_work;
pub mod budget;
pub mod citations;
pub mod commits;
pub mod denylist;
pub mod held_tests;
pub mod history_state;
pub mod imports;
pub mod lifecycle;
pub mod principals;
pub mod readings;
pub mod receipts;
pub mod record_state;
pub mod references;
pub mod release;
pub mod resolutions;
pub mod reverts;
pub mod review;
pub mod seals;
pub mod test_names;
pub mod typos;
pub mod weakening;

use crate::records::Records;
use crate::records::message::Message;
use crate::records::policy::Principal;
use crate::records::scalars::WpId;
use crate::repo::store::{Edit, Snapshot};
use git2::Oid;
use history_state::{HistoryState, Remedy};
use plumbline_findings::{Finding, Severity};
use record_state::RecordState;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::rc::Rc;

/// What the rules need from outside the records.
pub struct Lookups<'a> {
    /// Whether the key made the signature of the statement.
    pub verifies: &'a dyn Fn(&str, &str, &str) -> bool,
    /// The files of the merge base of two commits.
    pub fork: &'a dyn Fn(Oid, Oid) -> Option<Snapshot<'a>>,
    pub tests: test_names::Finder,
}

/// A parent of a change, to which the rules already applied.
pub struct Parent<'a> {
    pub id: Oid,
    pub records: Records,
    pub history: HistoryState,
    pub files: Snapshot<'a>,
    /// How the change differs from this parent.
    pub edits: Vec<Edit>,
    /// The paths at which a record may differ from this parent's.
    pub touched: Vec<String>,
}

/// What a change says about itself. A merge and the working tree say nothing.
#[derive(Default)]
pub struct Authorship {
    pub message: Option<Message>,
    pub author: String,
    /// For each commit that the change stands for, the work packages that its code belongs to.
    pub work: Vec<Vec<WpId>>,
}

/// A commit or the working tree, with what came before it. A change with no parents adopts the rules.
pub struct Change<'a, 'store> {
    /// `None` for the working tree.
    pub commit: Option<String>,
    pub authorship: Authorship,
    pub is_merge: bool,
    pub parents: &'a [Parent<'store>],
    pub after: &'a Records,
    pub files: Snapshot<'store>,
    pub lookups: &'a Lookups<'store>,
    /// The edits that no parent had made already.
    pub edits: Vec<&'a Edit>,
    /// The paths at which a record may differ from every parent's.
    pub touched: Vec<String>,
}

impl<'a, 'store> Change<'a, 'store> {
    pub fn new(
        commit: Option<String>,
        authorship: Authorship,
        is_merge: bool,
        parents: &'a [Parent<'store>],
        after: &'a Records,
        files: Snapshot<'store>,
        lookups: &'a Lookups<'store>,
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
        Self { commit, authorship, is_merge, parents, after, files, lookups, edits, touched }
    }

    /// The edits to files that are neither records nor the policy.
    pub fn code_edits(&self) -> impl Iterator<Item = &'a Edit> {
        self.edits.iter().copied().filter(|edit| is_code(self.after, &edit.path))
    }

    /// The commit's id, or a name for the working tree.
    pub fn name(&self) -> String {
        self.commit.clone().unwrap_or_else(|| UNCOMMITTED.into())
    }
}

/// The name of the working tree, where a commit's id would stand.
pub const UNCOMMITTED: &str = "uncommitted";

/// Whether a file is covered by receipts, and is no golden.
pub fn is_code(records: &Records, path: &str) -> bool {
    records.policy.is_content(path) && records.kind(path).is_none()
}

/// A finding on a commit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Landed {
    pub commit: String,
    pub finding: Finding,
    pub remedy: Option<Remedy>,
    /// A digest of what the finding is about, which stays the same when the commit is rebased.
    pub identity: String,
}

#[derive(Default)]
pub struct Verdict {
    pub history: HistoryState,
    pub findings: Vec<Finding>,
    /// What would answer a finding, by its index in `findings`.
    pub remedies: Vec<(usize, Remedy)>,
    /// Who may sign a resolution that lands with this change.
    pub signers: Vec<Principal>,
}

impl Verdict {
    /// Adds an error that stands until `remedy` comes about.
    pub fn push_until(&mut self, change: &Change<'_, '_>, finding: Finding, remedy: Remedy) {
        if change.commit.is_some() {
            Rc::make_mut(&mut self.history.awaited).insert((change.name(), remedy.clone()));
        }
        self.remedies.push((self.findings.len(), remedy));
        self.findings.push(finding);
    }

    pub fn remedy_of(&self, index: usize) -> Option<&Remedy> {
        self.remedies.iter().find(|(own, _)| *own == index).map(|(_, remedy)| remedy)
    }

    /// The weakenings that lack approval, as an escalation has to name them.
    pub fn unapproved(&self) -> impl Iterator<Item = &String> {
        self.remedies.iter().filter_map(|(_, remedy)| match remedy {
            Remedy::Approval(text) => Some(text),
            _ => None,
        })
    }
}

/// What becomes of an error under a policy of format 1, if only format 2 has its rule.
pub fn as_advice(mut finding: Finding) -> Finding {
    finding.severity = Severity::Note;
    finding.help = "check that this is meant. With `format = 2` in plumb.toml, it is an error".into();
    finding
}

/// Judges one change, given what its parents had established.
pub fn judge(change: &Change<'_, '_>, history: HistoryState) -> Verdict {
    let mut verdict = Verdict { history, ..Verdict::default() };
    if change.parents.is_empty() {
        verdict.history.adoptions.insert(change.name());
        principals::adopt_settings(change, &mut verdict.history);
    }
    // Resolutions first: the other rules ask what has been granted.
    resolutions::admit(change, &mut verdict);
    weakening::judge(change, &mut verdict);
    citations::record(change, &mut verdict.history);
    if !change.parents.is_empty() {
        lifecycle::judge(change, &mut verdict);
        held_tests::judge(change, &mut verdict);
        commits::judge(change, &mut verdict);
        blocked_work::judge(change, &mut verdict);
        verdict.findings.extend(append_only::judge(change));
        verdict.findings.extend(seals::judge(change));
        verdict.findings.extend(bands::judge(change));
        verdict.findings.extend(review::judge(change));
        verdict.findings.extend(typos::judge(change));
        verdict.findings.extend(denylist::judge(change));
    }
    // Last, because a change is judged by the rules that were in force before it.
    principals::adopt_settings(change, &mut verdict.history);
    verdict
}

/// Examines today's records.
pub fn examine(state: RecordState<'_>, files: Snapshot<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = state.records.faults.values().flatten().cloned().collect();
    findings.extend(references::examine(state.records));
    findings.extend(typos::examine(state.records));
    findings.extend(resolutions::examine(state));
    findings.extend(seals::examine(state));
    findings.extend(citations::examine(state, files));
    findings.extend(denylist::examine(state.records, files));
    findings
}
