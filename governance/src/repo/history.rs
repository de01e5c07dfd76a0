//! Walks history from its start, loading each commit's records and handing each change to the rules.

use super::checkpoints::Checkpoints;
use super::store::{MAX_FILE_BYTES, Snapshot, Store};
use crate::records::document::malformed;
use crate::records::policy::{POLICY_FILE, Policy};
use crate::records::{Kind, Records};
use crate::rules::lineage::Lineage;
use crate::rules::{self, Change, Oracle, Parent, Verdict};
use anyhow::Result;
use git2::Oid;
use plumbline_findings::{Finding, Severity};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// A branch that forks from old history costs at most this many commits to catch up with.
const CHECKPOINT_EVERY: usize = 256;

/// Findings, each with the id of its commit.
pub type Landed = Vec<(String, Finding)>;

/// All that is known of history up to and including one commit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Judged {
    pub lineage: Lineage,
    /// Notes are kept only for the commits under review.
    pub findings: Landed,
}

/// The working tree, judged on top of its history.
pub struct Today {
    pub records: Records,
    pub verdict: Verdict,
    pub landed: Landed,
    /// A shallow clone ends at a commit to which the rules already applied.
    pub hidden_base: bool,
}

pub struct Walker<'a> {
    store: &'a Store,
    oracle: Oracle<'a>,
    /// The records loaded last. Any others are reached from them through the difference of the trees.
    near: (Option<Oid>, Records),
    policies: HashMap<Oid, Result<Rc<Policy>, Finding>>,
}

impl<'a> Walker<'a> {
    pub fn new(store: &'a Store, oracle: Oracle<'a>) -> Self {
        Self { store, oracle, near: Default::default(), policies: HashMap::new() }
    }

    /// Judges the commits behind `heads`, then `tree` as their child. Notes are kept for those in `reviewed`.
    pub fn today(
        mut self,
        heads: &[Oid],
        tree: Oid,
        reviewed: &HashSet<Oid>,
        cache: Option<&Checkpoints>,
    ) -> Result<Today> {
        let repo = &self.store.repo;
        let (mut judged, mut order) = (HashMap::new(), Vec::new());
        // How many children have yet to use each commit's result, which is dropped after the last.
        let mut children: HashMap<Oid, usize> = HashMap::new();
        let mut stack: Vec<(Oid, Option<Vec<Oid>>)> = heads.iter().map(|&head| (head, None)).collect();
        while let Some((id, parents)) = stack.pop() {
            if let Some(parents) = parents {
                order.push((id, parents));
            } else if *children.entry(id).and_modify(|count| *count += 1).or_insert(1) == 1 {
                if let Some(known) = cache.filter(|_| !reviewed.contains(&id)).and_then(|cache| cache.load(id)) {
                    judged.insert(id, known);
                    continue;
                }
                let parents: Vec<Oid> = repo.find_commit(id)?.parent_ids().collect();
                stack.push((id, Some(parents.clone())));
                stack.extend(parents.into_iter().rev().map(|parent| (parent, None)));
            }
        }
        let mut take = |judged: &mut HashMap<Oid, Judged>, ids: &[Oid]| -> Vec<(Oid, Judged)> {
            let mut one = |id: &Oid| {
                let left = children.get_mut(id).map(|count| std::mem::replace(count, *count - 1))?;
                Some((*id, if left == 1 { judged.remove(id)? } else { judged.get(id)?.clone() }))
            };
            ids.iter().filter_map(&mut one).collect()
        };
        let mut hidden_base = false;
        for (index, (id, parents)) in order.iter().enumerate() {
            let commit = repo.find_commit(*id)?;
            let (_, verdict, mut findings) = self.judge(Some(&commit), commit.tree_id(), take(&mut judged, parents))?;
            hidden_base |= parents.is_empty() && verdict.lineage.is_governed() && verdict.lineage.roots.is_empty();
            let is_head = heads.contains(id);
            let kept = |finding: &Finding| finding.severity != Severity::Note || is_head || reviewed.contains(id);
            findings.extend(verdict.findings.into_iter().filter(kept).map(|finding| (id.to_string(), finding)));
            let mut result = Judged { lineage: verdict.lineage, findings };
            if let Some(cache) = cache.filter(|_| is_head || (index + 1) % CHECKPOINT_EVERY == 0) {
                self.store.check()?;
                let current =
                    |commit: &String| *commit == id.to_string() || commit.parse().is_ok_and(|c| reviewed.contains(&c));
                result.findings.retain(|(commit, finding)| finding.severity != Severity::Note || current(commit));
                cache.save(*id, &result, is_head);
            }
            judged.insert(*id, result);
        }
        let (records, verdict, landed) = self.judge(None, tree, take(&mut judged, heads))?;
        self.store.check()?;
        Ok(Today { records, verdict, landed, hidden_base })
    }

    /// Returns the tree's records, the verdict on the change, and the findings on its ancestors.
    fn judge(
        &mut self,
        commit: Option<&git2::Commit<'_>>,
        tree: Oid,
        ancestors: Vec<(Oid, Judged)>,
    ) -> Result<(Records, Verdict, Landed)> {
        let files = self.store.at(tree);
        let is_merge = ancestors.len() > 1;
        let mut roots: std::collections::BTreeSet<String> = Default::default();
        // Where a shallow clone is cut off, the header still names the parent that is missing.
        let is_root = |commit: &&git2::Commit<'_>| commit.header_field_bytes("parent").is_err();
        roots.extend(commit.filter(|_| ancestors.is_empty()).filter(is_root).map(|commit| commit.id().to_string()));
        let (mut parents, mut landed) = (Vec::new(), Vec::new());
        for (id, Judged { lineage, findings }) in ancestors {
            roots.extend(lineage.roots.iter().cloned());
            if landed.is_empty() {
                landed = findings;
            } else {
                let known: HashSet<String> = landed.iter().map(|(commit, _)| commit.clone()).collect();
                landed.extend(findings.into_iter().filter(|(commit, _)| !known.contains(commit)));
            }
            if lineage.is_governed() {
                let before = self.store.at(self.store.repo.find_commit(id)?.tree_id());
                let records = self.load(before, &lineage);
                parents.push(Parent {
                    id,
                    records,
                    lineage,
                    files: before,
                    edits: files.edits_since(before.tree),
                    touched: Vec::new(),
                });
            }
        }
        let own_policy = self.policy(files);
        let inherited = parents.first().map(|parent| &parent.lineage.policy);
        let Some(policy) = own_policy.as_ref().and_then(|policy| policy.as_ref().ok()).or(inherited).cloned() else {
            let findings = own_policy.and_then(Result::err).filter(|_| commit.is_none()).into_iter().collect();
            let verdict = Verdict { lineage: Lineage { roots, ..Lineage::default() }, findings, ..Verdict::default() };
            return Ok((Records::default(), verdict, landed));
        };

        let mut lineage = Lineage { policy, roots, ..Lineage::merged(parents.iter().map(|parent| &parent.lineage)) };
        let mut after = self.load(files, &Lineage { stand_ins: Default::default(), ..lineage.clone() });
        lineage.stand_ins = after.faults.keys().filter_map(|path| stand_in(&after, path, &parents)).collect();
        self.put_stand_ins(&mut after, &lineage);
        if let Some(Err(fault)) = own_policy {
            after.faults.insert(POLICY_FILE.into(), vec![fault]);
        }
        for parent in &mut parents {
            parent.touched = parent.edits.iter().map(|edit| edit.path.clone()).collect();
            if parent.records.policy.paths != after.policy.paths {
                // Records can drop out of sight, or come into it, with no file changed.
                parent.touched =
                    [parent.files, files].iter().flat_map(|side| side.files()).map(|(path, _)| path).collect();
                parent.touched.sort();
                parent.touched.dedup();
            }
        }
        let message = commit.filter(|_| !is_merge).map(|commit| crate::text::decode(commit.message_bytes()));
        let commit = commit.map(|commit| commit.id().to_string());
        let change = Change::new(commit, message, is_merge, &parents, &after, files, &self.oracle);
        let verdict = rules::judge(&change, lineage);
        Ok((after, verdict, landed))
    }

    fn policy(&mut self, files: Snapshot<'_>) -> Option<Result<Rc<Policy>, Finding>> {
        let blob = files.blob(POLICY_FILE)?;
        let parse =
            || self.store.text(blob).ok_or_else(|| too_large(POLICY_FILE)).and_then(|text| Policy::parse(&text));
        Some(self.policies.entry(blob).or_insert_with(|| parse().map(Rc::new)).clone())
    }

    fn load(&mut self, files: Snapshot<'_>, lineage: &Lineage) -> Records {
        if self.near.1.policy.paths != lineage.policy.paths {
            self.near = Default::default();
        }
        let (tree, records) = &mut self.near;
        records.policy = lineage.policy.clone();
        for edit in files.edits_since(*tree) {
            if records.kind(&edit.path).is_some() {
                let text = edit.new.map(|blob| self.store.text(blob));
                let unread = text == Some(None);
                records.put(&edit.path, text.flatten());
                if unread {
                    records.faults.insert(edit.path.clone(), vec![too_large(&edit.path)]);
                }
            }
        }
        *tree = files.tree;
        let mut records = records.clone();
        self.put_stand_ins(&mut records, lineage);
        records
    }

    fn put_stand_ins(&self, records: &mut Records, lineage: &Lineage) {
        for (path, blob) in &lineage.stand_ins {
            let faults = records.faults.remove(path);
            records.put(path, blob.parse().ok().and_then(|blob| self.store.text(blob)));
            records.faults.extend(faults.map(|faults| (path.clone(), faults)));
        }
    }
}

/// The last readable version of a record that is unreadable now. The rules go on seeing that version, so a typo
/// causes one finding, and breaking a record in one commit does not free it to be rewritten in the next.
fn stand_in(after: &Records, path: &str, parents: &[Parent<'_>]) -> Option<(String, String)> {
    if matches!(after.kind(path)?, Kind::Register(_) | Kind::Misnamed) {
        return None;
    }
    let blob = parents.iter().find_map(|parent| match parent.records.faults.contains_key(path) {
        true => parent.lineage.stand_ins.get(path).cloned(),
        false => parent.files.blob(path).map(|blob| blob.to_string()),
    });
    Some((path.to_owned(), blob?))
}

fn too_large(path: &str) -> Finding {
    malformed(format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20)).at(path, 1)
}
