//! Read-only views of git trees.
//!
//! Trees are parsed and compared here because libgit2's diff visits every file of both sides, while a walk of
//! history can only afford to visit what changed.

use super::git;
use crate::text::{below, decode, digest};
use anyhow::{Context, Result};
use git2::{Oid, Repository};
use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

/// Larger files are hashed but never read.
pub const MAX_FILE_BYTES: usize = 32 << 20;
pub const MAX_DEPTH: usize = 256;
const CACHED_TREES: usize = 256;

pub struct Store {
    pub repo: Repository,
    /// The project's folder in the repository. Snapshots hold only what is below it.
    pub prefix: String,
    /// In a partial clone, the remote from which missing objects are fetched.
    promisor: Option<String>,
    /// Files of the working tree that were too large to hold in memory.
    pub(super) unread: RefCell<HashSet<Oid>>,
    trees: RefCell<HashMap<Oid, Rc<Folder>>>,
    /// Rules cannot return errors. The first failed read is kept here, and their verdict is then discarded.
    failure: RefCell<Option<anyhow::Error>>,
}

#[derive(Default)]
struct Folder {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

struct Entry {
    /// The mode, the name and the id, as git stores them.
    raw: Range<usize>,
    name: Range<usize>,
    id: Oid,
    kind: EntryKind,
}

#[derive(Clone, Copy, PartialEq)]
enum EntryKind {
    File,
    Folder,
    Submodule,
}

/// A file that differs between two trees.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: String,
    pub old: Option<Oid>,
    pub new: Option<Oid>,
}

/// The files of one commit, or of the working tree.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub store: &'a Store,
    pub tree: Option<Oid>,
}

/// One commit, compared with its first parent.
pub struct Step<'a> {
    pub id: Oid,
    pub before: Snapshot<'a>,
    pub after: Snapshot<'a>,
    pub is_merge: bool,
}

impl Store {
    pub fn new(repo: Repository, prefix: String) -> Result<Self> {
        // What is written from here on stays in memory, so describing the working tree leaves no trace.
        repo.odb()?.add_new_mempack_backend(1000)?;
        let (unread, trees, failure) = Default::default();
        Ok(Self { promisor: git::promisor(&repo), repo, prefix, unread, trees, failure })
    }

    /// The project's files in a tree of the whole repository.
    pub fn at(&self, tree: Oid) -> Snapshot<'_> {
        Snapshot { store: self, tree: Some(tree) }.folder(&self.prefix)
    }

    /// The project's files in a commit, or none.
    pub fn of_commit(&self, commit: Option<Oid>) -> Snapshot<'_> {
        let commit = commit.and_then(|id| self.repo.find_commit(id).ok());
        commit.map_or(Snapshot { store: self, tree: None }, |commit| self.at(commit.tree_id()))
    }

    /// A commit and its ancestors, newest first.
    pub fn ancestry(&self, tip: Oid) -> impl Iterator<Item = Step<'_>> {
        // libgit2's walk reads all of history before it gives the first commit.
        let (mut queue, mut seen) = (BinaryHeap::from([(0, tip)]), HashSet::from([tip]));
        std::iter::from_fn(move || {
            let commit = self.repo.find_commit(queue.pop()?.1).ok()?;
            let parents = commit.parents().filter(|parent| seen.insert(parent.id()));
            queue.extend(parents.map(|parent| (parent.time().seconds(), parent.id())));
            let (before, after) = (self.of_commit(commit.parent_ids().next()), self.at(commit.tree_id()));
            Some(Step { id: commit.id(), before, after, is_merge: commit.parent_count() > 1 })
        })
    }

    pub fn is_partial(&self) -> bool {
        self.promisor.is_some()
    }

    /// In a partial clone, fetches those of the objects that are missing.
    pub fn fetch(&self, objects: impl IntoIterator<Item = Oid>) -> Result<()> {
        let Some(remote) = &self.promisor else { return Ok(()) };
        let odb = self.repo.odb()?;
        let missing: Vec<Oid> = objects.into_iter().filter(|id| !odb.exists(*id)).collect();
        // After one failure, every further request would fail too.
        if missing.is_empty() || self.failure.borrow().is_some() {
            return Ok(());
        }
        git::fetch_objects(&self.repo, remote, &missing)
    }

    /// Fails if any read has failed.
    pub fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), |error| Err(error.context("history cannot be judged")))
    }

    pub fn note<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| _ = self.failure.borrow_mut().get_or_insert(error)).ok()
    }

    /// The text of a file, or `None` if it is too large.
    pub fn text(&self, blob: Oid) -> Option<String> {
        let read = || {
            self.fetch([blob])?;
            let odb = self.repo.odb()?;
            if odb.read_header(blob)?.0 > MAX_FILE_BYTES {
                return Ok(None);
            }
            Ok(Some(decode(odb.read(blob)?.data())))
        };
        if self.unread.borrow().contains(&blob) { None } else { self.note(read()).flatten() }
    }

    fn folder(&self, id: Option<Oid>) -> Rc<Folder> {
        let Some(id) = id else { return Rc::default() };
        if let Some(folder) = self.trees.borrow().get(&id) {
            return folder.clone();
        }
        let folder = Rc::new(self.note(self.read_folder(id)).unwrap_or_default());
        let mut trees = self.trees.borrow_mut();
        if trees.len() >= CACHED_TREES {
            trees.clear();
        }
        trees.insert(id, folder.clone());
        folder
    }

    fn read_folder(&self, id: Oid) -> Result<Folder> {
        self.fetch([id])?;
        let bytes = self.repo.odb()?.read(id)?.data().to_vec();
        let (mut entries, mut start) = (Vec::new(), 0);
        while start < bytes.len() {
            let find = |wanted| bytes[start..].iter().position(|&byte| byte == wanted).map(|length| start + length);
            let (space, nul) =
                find(b' ').zip(find(0)).filter(|(space, nul)| space < nul).context("a tree is corrupt")?;
            let end = nul + 1 + id.as_bytes().len();
            let kind = match &bytes[start..space] {
                b"40000" | b"040000" => EntryKind::Folder,
                b"160000" => EntryKind::Submodule,
                _ => EntryKind::File,
            };
            let id = Oid::from_bytes(bytes.get(nul + 1..end).context("a tree is cut short")?)?;
            entries.push(Entry { raw: start..end, name: space + 1..nul, id, kind });
            start = end;
        }
        Ok(Folder { bytes, entries })
    }

    fn compare(&self, prefix: &str, old: Option<Oid>, new: Option<Oid>, edits: &mut Vec<Edit>) {
        if old == new {
            return;
        }
        if prefix.matches('/').count() > MAX_DEPTH {
            self.note::<()>(Err(anyhow::anyhow!("folders are nested more than {MAX_DEPTH} deep")));
            return;
        }
        let (old, new) = (self.folder(old), self.folder(new));
        let (mut left, mut right) = (old.entries.iter().peekable(), new.entries.iter().peekable());
        loop {
            let order = match (left.peek(), right.peek()) {
                (Some(a), Some(b)) if old.bytes[a.raw.clone()] == new.bytes[b.raw.clone()] => {
                    _ = (left.next(), right.next());
                    continue;
                }
                (Some(a), Some(b)) => old.sort_key(a).cmp(new.sort_key(b)),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => return,
            };
            let (a, b) = (left.next_if(|_| order.is_le()), right.next_if(|_| order.is_ge()));
            let Some(name) = a.map(|a| old.name(a)).or(b.map(|b| new.name(b))) else { return };
            let path = format!("{prefix}{}", String::from_utf8_lossy(name));
            let ids = |kind| [a, b].map(|entry| entry.filter(|entry| entry.kind == kind).map(|entry| entry.id));
            let [old_folder, new_folder] = ids(EntryKind::Folder);
            self.compare(&format!("{path}/"), old_folder, new_folder, edits);
            if let [old, new] = ids(EntryKind::File)
                && old.or(new).is_some()
            {
                edits.push(Edit { path, old, new });
            }
        }
    }

    /// The entries of a folder, without those in `outside`, in a form that changes whenever any file below does.
    fn listing(&self, folder: Option<Oid>, outside: &[&str]) -> Vec<u8> {
        let folder = self.folder(folder);
        let mut listing = Vec::new();
        for entry in &folder.entries {
            let name = String::from_utf8_lossy(folder.name(entry));
            let inner: Vec<&str> = outside.iter().filter_map(|path| below(path, &name)).collect();
            if entry.kind == EntryKind::Folder && !inner.is_empty() && !outside.contains(&&*name) {
                let rest = self.listing(Some(entry.id), &inner);
                if !rest.is_empty() {
                    listing.extend(format!("{name}/\0{}", digest(rest)).bytes());
                }
            } else if !outside.contains(&&*name) {
                listing.extend(&folder.bytes[entry.raw.clone()]);
            }
        }
        listing
    }
}

impl Folder {
    fn name(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.name.clone()]
    }

    /// Git sorts a folder as if its name ended in a slash.
    fn sort_key<'a>(&'a self, entry: &Entry) -> impl Iterator<Item = &'a u8> + use<'a> {
        self.name(entry).iter().chain((entry.kind == EntryKind::Folder).then_some(&b'/'))
    }
}

impl Snapshot<'_> {
    fn find(self, path: &str) -> Option<(Oid, EntryKind)> {
        path.split('/').filter(|part| !part.is_empty()).try_fold((self.tree?, EntryKind::Folder), |(id, kind), part| {
            let folder = self.store.folder((kind == EntryKind::Folder).then_some(id));
            folder
                .entries
                .iter()
                .find(|entry| folder.name(entry) == part.as_bytes())
                .map(|entry| (entry.id, entry.kind))
        })
    }

    /// Whether there is a file or folder at `path`.
    pub fn has(self, path: &str) -> bool {
        self.find(path).is_some()
    }

    /// The files below a folder, which may be absent.
    pub fn folder(self, path: &str) -> Self {
        Self { tree: self.find(path).filter(|(_, kind)| *kind == EntryKind::Folder).map(|(id, _)| id), ..self }
    }

    pub fn blob(self, path: &str) -> Option<Oid> {
        self.find(path).filter(|(_, kind)| *kind == EntryKind::File).map(|(id, _)| id)
    }

    pub fn text(self, path: &str) -> Option<String> {
        self.store.text(self.blob(path)?)
    }

    /// What differs in this snapshot from the tree `old`.
    pub fn edits_since(self, old: Option<Oid>) -> Vec<Edit> {
        let mut edits = Vec::new();
        self.store.compare("", old, self.tree, &mut edits);
        edits
    }

    /// The path and blob of every file.
    pub fn files(self) -> Vec<(String, Oid)> {
        self.edits_since(None).into_iter().filter_map(|edit| Some((edit.path, edit.new?))).collect()
    }

    /// A digest of everything but the paths in `outside`.
    pub fn content(self, outside: &[&str]) -> String {
        digest(self.store.listing(self.tree, outside))
    }
}
