//! Walks history from its start, loading each commit's records and handing each change to the rules.

use super::checkpoints::Checkpoints;
use super::store::{MAX_FILE_BYTES, Snapshot, Store};
use crate::records::document::malformed;
use crate::records::message::Message;
use crate::records::policy::{POLICY_FILE, Policy};
use crate::records::{Kind, Records};
use crate::rules::history_state::HistoryState;
use crate::rules::{self, Authorship, Change, Landed, Lookups, Parent, Verdict};
use crate::text::{decode, digest, json};
use anyhow::Result;
use git2::Oid;
use plumbline_findings::{Finding, Severity};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// For a branch that forks from old history, at most this many old commits are judged again.
const CHECKPOINT_EVERY: usize = 256;

/// All that is known of history up to and including one commit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Judged {
    pub history: HistoryState,
    /// Notes are kept only for the commits under review.
    pub findings: Vec<Landed>,
}

/// The working tree, judged on top of its history.
pub struct Today {
    pub records: Records,
    pub verdict: Verdict,
    pub landed: Vec<Landed>,
    /// A shallow clone ends at a commit to which the rules already applied.
    pub hidden_base: bool,
}

pub struct Walker<'a> {
    store: &'a Store,
    lookups: Lookups<'a>,
    /// The records loaded last. Any others are reached from them through the difference of the trees.
    near: (Option<Oid>, Records),
    policies: HashMap<Oid, Result<Rc<Policy>, Finding>>,
}

impl<'a> Walker<'a> {
    pub fn new(store: &'a Store, lookups: Lookups<'a>) -> Self {
        Self { store, lookups, near: Default::default(), policies: HashMap::new() }
    }

    /// Judges the commits behind `heads`, then `tree` as their child. Notes are kept for those in `reviewed`.
    pub fn today(
        mut self,
        heads: &[Oid],
        tree: Oid,
        authorship: Authorship,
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
        if self.store.is_partial() {
            self.prefetch(order.iter().map(|(id, parents)| (*id, parents.first().copied())))?;
        }
        let mut hidden_base = false;
        for (index, (id, parents)) in order.iter().enumerate() {
            let commit = repo.find_commit(*id)?;
            let (_, verdict, mut findings) =
                self.judge(Some(&commit), commit.tree_id(), None, take(&mut judged, parents))?;
            hidden_base |= parents.is_empty() && verdict.history.is_governed() && verdict.history.roots.is_empty();
            let is_head = heads.contains(id);
            let kept = |finding: &Finding| finding.severity != Severity::Note || is_head || reviewed.contains(id);
            for (index, finding) in verdict.findings.iter().enumerate().filter(|(_, finding)| kept(finding)) {
                let identity = identity(finding, self.store.at(commit.tree_id()), Some(&commit));
                let remedy = verdict.remedy_of(index).cloned();
                findings.push(Landed { commit: id.to_string(), finding: finding.clone(), remedy, identity });
            }
            let mut result = Judged { history: verdict.history, findings };
            if let Some(cache) = cache.filter(|_| is_head || (index + 1) % CHECKPOINT_EVERY == 0) {
                self.store.check()?;
                let current =
                    |commit: &String| *commit == id.to_string() || commit.parse().is_ok_and(|c| reviewed.contains(&c));
                result.findings.retain(|landed| landed.finding.severity != Severity::Note || current(&landed.commit));
                cache.save(*id, &result, is_head);
            }
            judged.insert(*id, result);
        }
        let (records, verdict, landed) = self.judge(None, tree, Some(authorship), take(&mut judged, heads))?;
        self.store.check()?;
        Ok(Today { records, verdict, landed, hidden_base })
    }

    /// Fetches in one request the files that judging these commits will read, each given with its first parent.
    fn prefetch(&mut self, commits: impl Iterator<Item = (Oid, Option<Oid>)>) -> Result<()> {
        let mut steps: Vec<_> =
            commits.map(|(id, parent)| [Some(id), parent].map(|id| self.store.of_commit(id))).collect();
        steps.retain(|[files, _]| files.has(POLICY_FILE));
        self.store.fetch(steps.iter().filter_map(|[files, _]| files.blob(POLICY_FILE)).collect::<HashSet<_>>())?;
        let mut wanted = HashSet::new();
        for [files, before] in steps {
            let Some(Ok(policy)) = self.policy(files) else { continue };
            // Only the denylist has to see the code.
            let (reads_code, records) = (!policy.denylist.is_empty(), Records::new(policy));
            let edits = files.edits_since(before.tree).into_iter();
            wanted.extend(
                edits.filter(|edit| reads_code || records.kind(&edit.path).is_some()).filter_map(|edit| edit.new),
            );
        }
        self.store.fetch(wanted)
    }

    /// Returns the tree's records, the verdict on the change, and the findings on its ancestors.
    fn judge(
        &mut self,
        commit: Option<&git2::Commit<'_>>,
        tree: Oid,
        authorship: Option<Authorship>,
        ancestors: Vec<(Oid, Judged)>,
    ) -> Result<(Records, Verdict, Vec<Landed>)> {
        let files = self.store.at(tree);
        let is_merge = ancestors.len() > 1;
        let mut roots: std::collections::BTreeSet<String> = Default::default();
        // The oldest commit of a shallow clone has no parent here, but its header still names one.
        let is_root = |commit: &&git2::Commit<'_>| commit.header_field_bytes("parent").is_err();
        roots.extend(commit.filter(|_| ancestors.is_empty()).filter(is_root).map(|commit| commit.id().to_string()));
        let (mut parents, mut landed) = (Vec::new(), Vec::new());
        for (id, Judged { history, findings }) in ancestors {
            roots.extend(history.roots.iter().cloned());
            if landed.is_empty() {
                landed = findings;
            } else {
                let known: HashSet<String> = landed.iter().map(|landed: &Landed| landed.commit.clone()).collect();
                landed.extend(findings.into_iter().filter(|landed| !known.contains(&landed.commit)));
            }
            if history.is_governed() {
                let before = self.store.at(self.store.repo.find_commit(id)?.tree_id());
                let records = self.load(before, &history);
                parents.push(Parent {
                    id,
                    records,
                    history,
                    files: before,
                    edits: files.edits_since(before.tree),
                    touched: Vec::new(),
                });
            }
        }
        let own_policy = self.policy(files);
        let inherited = parents.first().map(|parent| &parent.history.policy);
        let Some(policy) = own_policy.as_ref().and_then(|policy| policy.as_ref().ok()).or(inherited).cloned() else {
            let findings = own_policy.and_then(Result::err).filter(|_| commit.is_none()).into_iter().collect();
            let verdict =
                Verdict { history: HistoryState { roots, ..HistoryState::default() }, findings, ..Verdict::default() };
            return Ok((Records::default(), verdict, landed));
        };

        let mut history =
            HistoryState { policy, roots, ..HistoryState::merged(parents.iter().map(|parent| &parent.history)) };
        let mut after = self.load(files, &HistoryState { last_readable: Default::default(), ..history.clone() });
        history.last_readable = after.faults.keys().filter_map(|path| last_readable(&after, path, &parents)).collect();
        self.put_last_readable(&mut after, &history);
        if let Some(Err(fault)) = own_policy {
            after.faults.insert(POLICY_FILE.into(), vec![fault]);
        }
        for parent in &mut parents {
            parent.touched = parent.edits.iter().map(|edit| edit.path.clone()).collect();
            if parent.records.policy.paths != after.policy.paths {
                // With other paths, an unchanged file can become a record or stop being one.
                parent.touched =
                    [parent.files, files].iter().flat_map(|side| side.files()).map(|(path, _)| path).collect();
                parent.touched.sort();
                parent.touched.dedup();
            }
        }
        // The other projects of a larger repository have their own rules for messages.
        let is_ours = self.store.prefix.is_empty() || parents.iter().any(|parent| !parent.edits.is_empty());
        let authorship = authorship.or(commit.filter(|_| !is_merge && is_ours).map(authorship_of)).unwrap_or_default();
        let moved = commit.filter(|_| parents.is_empty()).and_then(|commit| self.moved_policy(commit));
        let commit = commit.map(|commit| commit.id().to_string());
        let change = Change::new(commit, authorship, is_merge, &parents, &after, files, &self.lookups);
        let mut verdict = rules::judge(&change, history);
        verdict.findings.extend(moved);
        Ok((after, verdict, landed))
    }

    /// A warning if the commit that adds the policy removes one elsewhere: the project was moved.
    fn moved_policy(&self, commit: &git2::Commit<'_>) -> Option<Finding> {
        let whole = Snapshot { store: self.store, tree: Some(commit.tree_id()) };
        let edits = whole.edits_since(Some(commit.parents().next()?.tree_id()));
        let removed =
            edits.iter().find(|edit| edit.new.is_none() && crate::text::file_name(&edit.path) == POLICY_FILE)?;
        let message = format!("the policy was at {} before, and what happened there is not judged", removed.path);
        let help = "check that the gate was green before the move, and that the move changed no record";
        Some(Finding::warning(crate::code::Code::SecondAdoption, message, help).at(POLICY_FILE, 1))
    }

    fn policy(&mut self, files: Snapshot<'_>) -> Option<Result<Rc<Policy>, Finding>> {
        let blob = files.blob(POLICY_FILE)?;
        let parse =
            || self.store.text(blob).ok_or_else(|| too_large(POLICY_FILE)).and_then(|text| Policy::parse(&text));
        Some(self.policies.entry(blob).or_insert_with(|| parse().map(Rc::new)).clone())
    }

    fn load(&mut self, files: Snapshot<'_>, history: &HistoryState) -> Records {
        if self.near.1.policy.paths != history.policy.paths {
            self.near = Default::default();
        }
        let (tree, records) = &mut self.near;
        records.policy = history.policy.clone();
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
        self.put_last_readable(&mut records, history);
        records
    }

    fn put_last_readable(&self, records: &mut Records, history: &HistoryState) {
        for (path, blob) in &history.last_readable {
            let faults = records.faults.remove(path);
            records.put(path, blob.parse().ok().and_then(|blob| self.store.text(blob)));
            records.faults.extend(faults.map(|faults| (path.clone(), faults)));
        }
    }
}

pub fn authorship_of(commit: &git2::Commit<'_>) -> Authorship {
    let message = Message::parse(&decode(commit.message_bytes()));
    Authorship {
        work: vec![message.work_packages()],
        message: Some(message),
        author: decode(commit.author().name_bytes()),
    }
}

/// A digest of the finding's code and of the file or message that it is about. A rebase changes neither.
pub fn identity(finding: &Finding, files: Snapshot<'_>, commit: Option<&git2::Commit<'_>>) -> String {
    let about = match finding.file.as_ref().map(|path| path.to_string_lossy()) {
        Some(path) => format!("{path} {:?}", files.blob(&path)),
        None => json(&commit.map(|commit| (decode(commit.message_bytes()), commit.author().when().seconds()))),
    };
    format!("{}@{}", finding.code, &digest(about)[..32])
}

/// The last readable version of a record that is unreadable now. The rules go on seeing that version, so a typo
/// causes one finding, and breaking a record in one commit does not free it to be rewritten in the next.
fn last_readable(after: &Records, path: &str, parents: &[Parent<'_>]) -> Option<(String, String)> {
    if matches!(after.kind(path)?, Kind::Register(_) | Kind::Misnamed) {
        return None;
    }
    let blob = parents.iter().find_map(|parent| match parent.records.faults.contains_key(path) {
        true => parent.history.last_readable.get(path).cloned(),
        false => parent.files.blob(path).map(|blob| blob.to_string()),
    });
    Some((path.to_owned(), blob?))
}

fn too_large(path: &str) -> Finding {
    malformed(format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20)).at(path, 1)
}
