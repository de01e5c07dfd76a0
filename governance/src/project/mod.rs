//! One project, locked, loaded and judged. Every command starts from it.

mod findings;
mod numbers;
mod review;

use crate::code::Code;
use crate::output::{refusal, refuse_if};
use crate::records::Records;
use crate::records::escalation::Escalation;
use crate::records::policy::POLICY_FILE;
use crate::records::scalars::{EntryId, WpId};
use crate::records::work_package::{Status, WorkPackage};
use crate::repo::branches;
use crate::repo::history::Today;
use crate::repo::local::Local;
use crate::repo::location::Location;
use crate::repo::store::{Snapshot, Store};
use crate::repo::worktree::{self, Worktree};
use crate::repo::writer::{FileWrite, Writer};
use crate::rules::record_state::RecordState;
use crate::rules::{Landed, Verdict, references};
use anyhow::{Context, Result, bail};
use git2::{ErrorCode, Oid, Repository};
use plumbline_findings::Finding;
use review::Review;

pub use findings::Closing;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

pub struct Project {
    /// The folder with the policy.
    pub root: PathBuf,
    /// Our folder inside git's.
    pub private: PathBuf,
    pub store: Store,
    pub worktree: Worktree,
    pub records: Records,
    /// On the working tree.
    pub verdict: Verdict,
    /// The findings on commits.
    pub landed: Vec<Landed>,
    /// The commits whose findings count, in words.
    pub range: String,
    pub local: Local,
    /// The findings on the pull request as a whole.
    as_a_whole: Vec<Landed>,
    hidden_base: bool,
    writer: Option<Writer>,
    /// Held from the choice of a number until the record is written.
    numbers_lock: OnceCell<std::fs::File>,
}

/// `HEAD` and, during a merge, the commits that are being merged.
fn heads(repo: &mut Repository) -> Result<Vec<Oid>> {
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
    Ok(heads)
}

impl Project {
    pub fn open() -> Result<Self> {
        Self::at(Location::here()?)
    }

    pub fn at(location: Location) -> Result<Self> {
        Self::load(location, None, |_, _| Ok(Review::default()))
    }

    /// For the gate. With a `base`, only the findings on commits after it count.
    pub fn since(base: Option<&str>) -> Result<Self> {
        Self::load(Location::here()?, None, |repo, heads| Review::new(repo, base, heads))
    }

    /// With the commits that the main branch lacks taken as a pull request.
    pub fn against_trunk() -> Result<Self> {
        Self::load(Location::here()?, None, |repo, heads| {
            Review::after(repo, branches::trunks(repo).first().copied(), heads)
        })
    }

    /// The project as a commit has it. Nothing can be written.
    pub fn of_commit(commit: Oid) -> Result<Self> {
        Ok(Self::load(Location::here()?, Some(commit), |_, _| Ok(Review::default()))?.read_only())
    }

    fn load(
        mut location: Location,
        commit: Option<Oid>,
        review: impl FnOnce(&Repository, &[Oid]) -> Result<Review>,
    ) -> Result<Self> {
        let writer = Writer::lock(&location)?;
        let heads = commit.map_or_else(|| heads(&mut location.repo), |commit| Ok(vec![commit]))?;
        let review = review(&location.repo, &heads)?;
        let Location { repo, root, prefix, private } = location;
        let store = Store::new(repo, prefix)?;
        let worktree = match commit {
            Some(commit) => Worktree { tree: store.repo.find_commit(commit)?.tree_id(), untracked: Vec::new() },
            None => worktree::snapshot(&store)?,
        };
        let mut as_a_whole = review.judge_as_squash(&store, &private, &heads, worktree.tree)?;
        let Today { records, verdict, mut landed, hidden_base } =
            review.judge(&store, &private, &heads, worktree.tree)?;
        if !verdict.history.is_governed() {
            let absent =
                Finding::error(Code::Setup, format!("this repository has no {POLICY_FILE}"), "write one:\nplumb init");
            bail!(verdict.findings.into_iter().next().unwrap_or(absent));
        }
        as_a_whole.extend(review.self_appointment(RecordState { records: &records, history: &verdict.history }));
        let range = review.select(&mut landed, &verdict.history, &heads);
        let hidden_base = hidden_base && review.reaches_the_cut(&store.repo);
        let (local, writer, numbers_lock) = (Local::load(&private)?, Some(writer), OnceCell::new());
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
            as_a_whole,
            hidden_base,
            writer,
            numbers_lock,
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

    pub fn state(&self) -> RecordState<'_> {
        RecordState { records: &self.records, history: &self.verdict.history }
    }

    pub fn files(&self) -> Snapshot<'_> {
        self.store.at(self.worktree.tree)
    }

    /// The files of the last commit, or none.
    pub fn head(&self) -> Snapshot<'_> {
        self.store.of_commit(self.store.repo.refname_to_id("HEAD").ok())
    }

    /// The digest that receipts are tied to.
    pub fn content(&self) -> String {
        self.files().content(&self.records.policy.outside_content())
    }

    pub fn work_package(&self, id: WpId) -> Result<&WorkPackage> {
        self.records.work_package(id).ok_or_else(|| self.absent(id, &self.records.work_package_path(id)))
    }

    pub fn escalation(&self, id: EntryId) -> Result<&Escalation> {
        self.records.escalation(id).ok_or_else(|| self.absent(id, &self.records.escalation_path(id)))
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
            .filter(|wp| wp.front.status == Status::Open && self.state().status(wp) == Status::Open);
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
        self.writer = Some(Writer::lock(&Location::around(&self.root, false)?)?);
        self.local = Local::load(&self.private)?;
        Ok(result)
    }

    /// Releases the lock, so that a long read keeps no other command waiting.
    pub fn read_only(self) -> Self {
        Self { writer: None, numbers_lock: OnceCell::new(), ..self }
    }

    pub fn is_read_only(&self) -> bool {
        self.writer.is_none()
    }

    pub fn save_local(&self) -> Result<()> {
        self.local.save(&self.private)
    }
}
