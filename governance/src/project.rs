//! One repository, locked, loaded and judged: what every command starts from.

use crate::code::Code;
use crate::exec::signature;
use crate::output::{refusal, refuse_if};
use crate::records::escalation::Escalation;
use crate::records::logs::SEALS_FILE;
use crate::records::policy::POLICY_FILE;
use crate::records::scalars::{EntryId, WpId};
use crate::records::work_package::{Status, WorkPackage};
use crate::records::{Kind, Records};
use crate::repo::checkpoints::Checkpoints;
use crate::repo::history::{Landed, Today, Walker};
use crate::repo::local::Local;
use crate::repo::store::{Snapshot, Store};
use crate::repo::worktree::{self, Worktree};
use crate::repo::writer::{FileWrite, Writer};
use crate::rules::standing::Standing;
use crate::rules::{self, Oracle, Verdict, references};
use crate::text::{count, json, list, short};
use anyhow::{Context, Result, bail};
use git2::{ErrorCode, Oid, Repository};
use plumbline_findings::{Finding, Severity};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub struct Project {
    pub root: PathBuf,
    /// Our folder inside git's.
    pub private: PathBuf,
    pub store: Store,
    pub worktree: Worktree,
    pub records: Records,
    /// On the working tree.
    pub verdict: Verdict,
    /// The findings on commits, each with its commit.
    pub landed: Landed,
    /// The commits whose findings count, in words.
    pub range: String,
    pub local: Local,
    hidden_base: bool,
    writer: Option<Writer>,
}

/// The repository around the current folder, and the root of its working tree.
pub fn discover() -> Result<(Repository, PathBuf)> {
    let repo = match Repository::discover(std::env::current_dir()?) {
        Err(error) if error.code() == ErrorCode::NotFound => bail!(Finding::error(
            Code::Setup,
            "this is not a git repository",
            "make it one with `git init`, then:\nplumb init"
        )),
        other => other?,
    };
    let root = repo.workdir().context("a bare repository has no working tree")?.to_owned();
    Ok((repo, root))
}

impl Project {
    pub fn open() -> Result<Self> {
        Self::since(None)
    }

    /// With a `base`, only the findings on commits after it count.
    pub fn since(base: Option<&str>) -> Result<Self> {
        let (mut repo, root) = discover()?;
        let private = repo.path().join("plumb");
        let writer = Writer::lock(&root, &private)?;
        let mut heads: Vec<Oid> = match repo.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => Vec::new(),
            head => vec![head?.peel_to_commit()?.id()],
        };
        if repo.state() == git2::RepositoryState::Merge {
            repo.mergehead_foreach(|head| {
                heads.push(*head);
                true
            })?;
        }
        let base = base.map(|base| after_base(&repo, base, &heads)).transpose()?;
        let reviewed = base.as_ref().map(|(_, commits)| commits.clone()).unwrap_or_default();
        let cache = (!repo.is_shallow()).then(|| Checkpoints::open(&private));
        let store = Store::new(repo)?;
        let worktree = worktree::snapshot(&store)?;
        let Today { records, verdict, mut landed, hidden_base } =
            judge(&store, &heads, worktree.tree, &reviewed, cache.as_ref())?;
        if !verdict.lineage.is_governed() {
            let absent =
                Finding::error(Code::Setup, format!("this repository has no {POLICY_FILE}"), "write one:\nplumb init");
            bail!(verdict.findings.into_iter().next().unwrap_or(absent));
        }
        let head = heads.first().map(Oid::to_string).unwrap_or_default();
        let range = match &base {
            Some((base, _)) => {
                landed.retain(|(commit, _)| commit.parse().is_ok_and(|commit| reviewed.contains(&commit)));
                format!(
                    "{}..{} ({}) and the working tree",
                    short(&base.to_string()),
                    short(&head),
                    count(reviewed.len(), "commit")
                )
            }
            None if verdict.lineage.adoptions.contains("uncommitted") => {
                "the working tree; the policy is not committed yet".into()
            }
            None => {
                landed.retain(|(commit, finding)| finding.severity != Severity::Note || *commit == head);
                format!(
                    "{}..{} (all since adoption) and the working tree",
                    list(verdict.lineage.adoptions.iter().map(|commit| short(commit))),
                    short(&head)
                )
            }
        };
        let is_cut_off = |commit: &Oid| store.repo.find_commit(*commit).is_ok_and(|commit| commit.parent_count() == 0);
        let hidden_base = hidden_base && (base.is_none() || reviewed.iter().any(is_cut_off));
        let local = Local::load(&private)?;
        Ok(Self {
            root,
            private,
            store,
            worktree,
            records,
            verdict,
            landed,
            range,
            local,
            hidden_base,
            writer: Some(writer),
        })
    }

    /// Fails in a shallow clone that cannot show what the rules were applied to.
    pub fn with_history(self) -> Result<Self> {
        if self.hidden_base {
            bail!(Finding::error(
                Code::Setup,
                "this shallow clone hides commits that have to be judged",
                "run `git fetch --unshallow`"
            ));
        }
        Ok(self)
    }

    pub fn standing(&self) -> Standing<'_> {
        Standing { records: &self.records, lineage: &self.verdict.lineage }
    }

    pub fn files(&self) -> Snapshot<'_> {
        self.store.at(self.worktree.tree)
    }

    /// The files of the last commit, or none.
    pub fn head(&self) -> Snapshot<'_> {
        let tree = self.store.repo.head().and_then(|head| head.peel_to_tree());
        Snapshot { store: &self.store, tree: tree.ok().map(|tree| tree.id()) }
    }

    /// The digest that receipts are tied to.
    pub fn content(&self) -> String {
        self.files().content(&self.records.policy.outside_content())
    }

    /// Everything that the rules find, along history and today.
    pub fn findings(&self) -> Result<Vec<Finding>> {
        let landed =
            self.standing().outstanding(&self.landed).map(|(commit, finding)| on_commit(commit, finding.clone()));
        let mut seen = HashSet::new();
        let all =
            landed.chain(self.verdict.findings.iter().cloned()).chain(rules::examine(self.standing(), self.files()));
        let findings = all.filter(|finding| seen.insert(json(finding))).map(|one| self.with_undo(one)).collect();
        self.store.check()?;
        Ok(findings)
    }

    /// A seal that has never been committed can be taken back with nobody's leave.
    fn with_undo(&self, mut finding: Finding) -> Finding {
        let path =
            finding.file.as_ref().filter(|_| finding.code == Code::SealBroken).map(|path| path.to_string_lossy());
        let Some(Kind::Golden(name)) = path.as_ref().and_then(|path| self.records.kind(path)) else { return finding };
        let ledger = self.records.policy.paths.ledger(SEALS_FILE);
        let mut committed = Records::new(self.records.policy.clone());
        committed.put(&ledger, self.head().text(&ledger));
        if committed.seals.of(name).next().is_none() {
            finding.help =
                format!("its seal is not committed yet: to take it back, remove the file and its [[seal]] in {ledger}");
        }
        finding
    }

    /// Refuses if the rules find an error whose code `matters`.
    pub fn require_sound(&self, matters: impl Fn(Code) -> bool) -> Result<()> {
        refuse_if(
            self.findings()?
                .into_iter()
                .filter(|finding| finding.is_error() && Code::of(finding).is_some_and(&matters)),
        )
    }

    pub fn work_package(&self, id: WpId) -> Result<&WorkPackage> {
        self.records.work_package(id).ok_or_else(|| self.absent(id, &self.records.work_package_path(id)))
    }

    pub fn escalation(&self, id: EntryId) -> Result<&Escalation> {
        self.records
            .escalation(id)
            .ok_or_else(|| self.absent(id, &self.records.policy.paths.ledger(&format!("escalations/{id}.md"))))
    }

    fn absent(&self, id: impl std::fmt::Display, path: &str) -> anyhow::Error {
        refusal(
            self.records
                .faults
                .get(path)
                .and_then(|faults| faults.first().cloned())
                .unwrap_or_else(|| references::unknown(id)),
        )
    }

    /// The work package that a command is about when none is named: the only open one that nothing blocks.
    pub fn current_work_package(&self) -> Option<WpId> {
        let mut open = self
            .records
            .all_work_packages()
            .filter(|wp| wp.front.status == Status::Open && self.standing().status(wp) == Status::Open);
        open.next().filter(|_| open.next().is_none()).map(|wp| wp.id)
    }

    /// The records as they would be after some writes. No command edits a record that it cannot read, or writes one.
    pub fn preview(&self, files: &[FileWrite]) -> Result<Records> {
        let mut records = self.records.clone();
        for (path, text) in files {
            refuse_if(records.faults.get(path).into_iter().flatten().cloned())?;
            if !self.files().has(path) && self.root.join(path).exists() {
                bail!("git ignores {path}, so the rules cannot see it: take it out of .gitignore");
            }
            records.put(path, text.clone());
            refuse_if(records.faults.get(path).into_iter().flatten().cloned())?;
        }
        Ok(records)
    }

    pub fn write(&self, files: Vec<FileWrite>) -> Result<()> {
        self.preview(&files)?;
        self.write_unchecked(files)
    }

    pub fn write_unchecked(&self, files: Vec<FileWrite>) -> Result<()> {
        self.store.check()?;
        self.writer.as_ref().context("the lock was released")?.write(files)
    }

    /// Lets other commands run during `work`. What they do to the records is not seen afterwards.
    pub fn unlocked<T>(&mut self, work: impl FnOnce(&Path, &Records) -> T) -> Result<T> {
        self.writer = None;
        let result = work(&self.root, &self.records);
        self.writer = Some(Writer::lock(&self.root, &self.private)?);
        self.local = Local::load(&self.private)?;
        Ok(result)
    }

    /// Gives up the lock for good, so that a long read keeps no other command waiting.
    pub fn read_only(self) -> Self {
        Self { writer: None, ..self }
    }

    pub fn save_local(&self) -> Result<()> {
        self.local.save(&self.private)
    }
}

fn judge(
    store: &Store,
    heads: &[Oid],
    tree: Oid,
    reviewed: &HashSet<Oid>,
    cache: Option<&Checkpoints>,
) -> Result<Today> {
    let verifies = |key: &str, signed: &str, statement: &str| {
        store.note(signature::verifies(key, signed, statement)).unwrap_or(false)
    };
    let fork = |a, b| Some(store.at(store.repo.find_commit(store.repo.merge_base(a, b).ok()?).ok()?.tree_id()));
    Walker::new(store, Oracle { verifies: &verifies, fork: &fork, tests: Default::default() })
        .today(heads, tree, reviewed, cache)
}

/// The commit that `base` names, and the commits behind `heads` that it does not reach.
fn after_base(repo: &Repository, base: &str, heads: &[Oid]) -> Result<(Oid, HashSet<Oid>)> {
    let Ok(commit) = repo.revparse_single(base).and_then(|object| object.peel_to_commit()) else {
        let help = if repo.is_shallow() {
            "this clone is shallow: run `git fetch --unshallow`"
        } else {
            "fetch it, or correct the name"
        };
        bail!(Finding::error(Code::Setup, format!("the base `{base}` is no commit of this clone"), help));
    };
    let mut walk = repo.revwalk()?;
    heads.iter().try_for_each(|head| walk.push(*head))?;
    walk.hide(commit.id())?;
    Ok((commit.id(), walk.collect::<Result<_, _>>()?))
}

/// Says which commit a finding is on, and what can be done if that commit can no longer be rewritten.
fn on_commit(commit: &str, mut finding: Finding) -> Finding {
    let commit = short(commit);
    finding.message = format!("commit {commit}: {}", finding.message);
    if finding.code == Code::LedgerRewritten {
        let later = finding.help.split_once(", and ").map(|(_, later)| format!("; then {later}")).unwrap_or_default();
        finding.help = format!("amend or drop that commit, since restoring it in another is a second rewrite{later}");
    }
    let has_own_remedy = matches!(
        Code::of(&finding),
        Some(Code::PolicyWeakened | Code::Denylisted | Code::Receipt | Code::PrincipalsDiverged)
    );
    if finding.is_error() && !has_own_remedy {
        finding.help += &format!(
            "\nif the commit can no longer be rewritten:\nplumb escalation open --trigger other --waive {}@{commit}",
            finding.code
        );
    }
    // A finding about the message has the commit for its file.
    if finding.file.is_none() { finding.at(commit, 1) } else { finding }
}
