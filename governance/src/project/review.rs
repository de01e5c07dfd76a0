//! The commits under review, and the rules that apply to a pull request as a whole.

use crate::code::Code;
use crate::exec::signature;
use crate::records::Records;
use crate::records::policy::{POLICY_FILE, Policy};
use crate::repo::branches;
use crate::repo::checkpoints::Checkpoints;
use crate::repo::history::{Today, Walker, authorship_of, identity};
use crate::repo::store::Store;
use crate::rules::history_state::HistoryState;
use crate::rules::record_state::RecordState;
use crate::rules::test_names::Finder;
use crate::rules::{Authorship, Landed, Lookups, UNCOMMITTED, citations, is_code};
use crate::text::{count, list, short};
use anyhow::{Result, bail};
use git2::{Oid, Repository};
use plumbline_findings::{Finding, Severity};
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

#[derive(Default)]
pub struct Review {
    /// The commit that `--base` names.
    base: Option<Oid>,
    /// The commit on which a squash of the pull request would land.
    target: Option<Oid>,
    /// The commits of the pull request.
    commits: HashSet<Oid>,
}

impl Review {
    /// Without a `base`, a merge into the tip of the main branch counts as a pull request: forges test those.
    pub fn new(repo: &Repository, base: Option<&str>, heads: &[Oid]) -> Result<Self> {
        let base = base.map(|name| find_base(repo, name)).transpose()?;
        let merged_into = || {
            let head = repo.find_commit(*heads.first()?).ok().filter(|head| head.parent_count() > 1)?;
            let (parent, trunks) = (head.parent_id(0).ok()?, branches::trunks(repo));
            (trunks.contains(&parent) && !trunks.contains(&head.id())).then_some(parent)
        };
        Ok(Self { base, ..Self::after(repo, base.or_else(merged_into), heads)? })
    }

    /// Takes the commits that `start` does not reach as the pull request.
    pub fn after(repo: &Repository, start: Option<Oid>, heads: &[Oid]) -> Result<Self> {
        let Some(start) = start.filter(|_| !heads.is_empty()) else { return Ok(Self::default()) };
        let mut walk = repo.revwalk()?;
        heads.iter().try_for_each(|head| walk.push(*head))?;
        walk.hide(start)?;
        let target = repo.merge_base_many(&[&[start], heads].concat()).ok();
        Ok(Self { base: None, target, commits: walk.collect::<Result<_, _>>()? })
    }

    /// Judges each commit behind `heads`, and then the working tree.
    pub fn judge(&self, store: &Store, private: &Path, heads: &[Oid], tree: Oid) -> Result<Today> {
        let reviewed = if self.base.is_some() { &self.commits } else { &HashSet::new() };
        walk(store, private, heads, tree, Authorship::default(), reviewed)
    }

    /// The errors that the pull request would have as a single commit. They would turn the main branch red after
    /// a squash, so they have to show before it.
    pub fn judge_as_squash(&self, store: &Store, private: &Path, heads: &[Oid], tree: Oid) -> Result<Vec<Landed>> {
        let is_worth_it =
            |target: &Oid| self.commits.len() + heads.len() > 2 && store.of_commit(Some(*target)).has(POLICY_FILE);
        let Some(target) = self.target.filter(is_worth_it) else { return Ok(Vec::new()) };
        let policy = store.at(tree).text(POLICY_FILE).and_then(|text| Policy::parse(&text).ok());
        let records = Records::new(policy.unwrap_or_default().into());
        let (mut authorship, mut tests) = (Authorship::default(), BTreeMap::new());
        for id in &self.commits {
            let commit = store.repo.find_commit(*id)?;
            let edits = store.at(commit.tree_id()).edits_since(store.of_commit(commit.parent_ids().next()).tree);
            let Authorship { message: Some(message), work, .. } = authorship_of(&commit) else { continue };
            if commit.parent_count() == 1 && edits.iter().any(|edit| is_code(&records, &edit.path)) {
                authorship.work.extend(work);
            }
            tests.extend(message.trailers.items("Gate").map(|test| (test.to_owned(), commit.parent_ids().next())));
        }
        authorship.work.sort();
        authorship.work.dedup();
        let Today { records, verdict, .. } = walk(store, private, &[target], tree, authorship, &HashSet::new())?;
        let (state, files) = (RecordState { records: &records, history: &verdict.history }, store.at(tree));
        let finder = Finder::default();
        let exists = |test: &str, files| finder.exists(test, &records, files, &[]);
        // The pull request did not write these tests, and the main branch has renamed or removed them since it began.
        tests.retain(|test, parent| {
            !exists(test, files)
                && !exists(test, store.of_commit(Some(target)))
                && parent
                    .is_some_and(|parent| exists(test, store.of_commit(store.repo.merge_base(parent, target).ok())))
        });
        let gone = tests.keys().map(|test| {
            let message = format!("`Gate: {test}` names a test that the main branch no longer has");
            Finding::error(Code::TrailerUnknown, message, "rebase, and reword that commit")
        });
        let all = verdict.findings.iter().cloned().chain(citations::examine(state, files)).chain(gone);
        let errors = all.enumerate().filter(|(_, finding)| finding.is_error() && verdict.history.strict);
        let landed = |(index, finding): (usize, Finding)| {
            let (identity, remedy) = (identity(&finding, files, None), verdict.remedy_of(index).cloned());
            Landed { commit: UNCOMMITTED.into(), finding, remedy, identity }
        };
        Ok(errors.map(landed).collect())
    }

    /// An error if the pull request lists the first principal and also brings that principal's signature.
    pub fn self_appointment(&self, state: RecordState<'_>) -> Option<Landed> {
        let history = state.history;
        let commit = history.late_registration.as_ref().filter(|_| history.signatures_required)?;
        let is_reviewed = commit.parse().is_ok_and(|id| self.commits.contains(&id));
        let entry = state.records.all_escalations().find(|entry| is_reviewed && state.is_signed(entry))?;
        let message = format!("the first principal is listed, and signs {}, in the same pull request", entry.id);
        let help = "land the listing alone first, so that the team sees who the principal is";
        let finding = Finding::error(Code::FirstPrincipal, message, help).at(POLICY_FILE, 1);
        Some(Landed { commit: UNCOMMITTED.into(), finding, remedy: None, identity: String::new() })
    }

    /// Keeps the findings on the commits that count, and names those commits.
    pub fn select(&self, landed: &mut Vec<Landed>, history: &HistoryState, heads: &[Oid]) -> String {
        let head = heads.first().map(Oid::to_string).unwrap_or_default();
        if let Some(base) = self.base {
            landed.retain(|landed| landed.commit.parse().is_ok_and(|commit| self.commits.contains(&commit)));
            let commits = count(self.commits.len(), "commit");
            return format!("{}..{} ({commits}) and the working tree", short(&base.to_string()), short(&head));
        }
        if history.adoptions.contains(UNCOMMITTED) {
            return "the working tree; the policy is not committed yet".into();
        }
        landed.retain(|landed| landed.finding.severity != Severity::Note || landed.commit == head);
        let adoptions = list(history.adoptions.iter().map(|commit| short(commit)));
        format!("{adoptions}..{} (all since adoption) and the working tree", short(&head))
    }

    /// Whether the commits that count go back to where a shallow clone ends.
    pub fn reaches_the_cut(&self, repo: &Repository) -> bool {
        let is_cut_off = |commit: &Oid| repo.find_commit(*commit).is_ok_and(|commit| commit.parent_count() == 0);
        self.base.is_none() || self.commits.iter().any(is_cut_off)
    }
}

fn find_base(repo: &Repository, name: &str) -> Result<Oid> {
    let Ok(commit) = repo.revparse_single(name).and_then(|object| object.peel_to_commit()) else {
        let help = match repo.is_shallow() {
            true => "this clone is shallow: run `git fetch --unshallow`",
            false => "fetch it, or correct the name",
        };
        bail!(Finding::error(Code::Setup, format!("the base `{name}` is no commit of this clone"), help));
    };
    Ok(commit.id())
}

fn walk(
    store: &Store,
    private: &Path,
    heads: &[Oid],
    tree: Oid,
    authorship: Authorship,
    reviewed: &HashSet<Oid>,
) -> Result<Today> {
    let cache = (!store.repo.is_shallow()).then(|| Checkpoints::open(private));
    let verifies = |key: &str, signed: &str, statement: &str| {
        store.note(signature::verifies(key, signed, statement)).unwrap_or(false)
    };
    let fork = |a, b| Some(store.of_commit(Some(store.repo.merge_base(a, b).ok()?)));
    let lookups = Lookups { verifies: &verifies, fork: &fork, tests: Default::default() };
    Walker::new(store, lookups).today(heads, tree, authorship, reviewed, cache.as_ref())
}
