//! The working tree as the tree that `git add --all` would make of it, so that one set of rules judges both.

use super::git;
use super::store::{MAX_DEPTH, MAX_FILE_BYTES, Store};
use super::writer::TEMPORARY;
use crate::code::Code;
use anyhow::{Context, Result, ensure};
use git2::{AttrCheckFlags, DiffOptions, IndexEntryExtendedFlag, ObjectType, Oid};
use plumbline_findings::Finding;
use std::collections::{BTreeMap, HashSet};
use std::os::unix::{ffi::OsStrExt, fs::PermissionsExt};
use std::path::Path;

const FILE: u32 = 0o100644;
const EXECUTABLE: u32 = 0o100755;
const LINK: u32 = 0o120000;
pub const SUBMODULE: u32 = 0o160000;

pub struct Worktree {
    /// Of the whole repository.
    pub tree: Oid,
    /// Files that git neither tracks nor ignores.
    pub untracked: Vec<String>,
}

pub fn snapshot(store: &Store) -> Result<Worktree> {
    let repo = &store.repo;
    let root = repo.workdir().context("a bare repository has no working tree")?;
    let mut index = repo.index().map_err(|error| {
        let help = "if this is a sparse checkout, run `git sparse-checkout reapply --no-sparse-index`";
        Finding::error(Code::Setup, format!("git's index cannot be read: {}", error.message()), help)
    })?;
    index.read(false)?;
    let is_sparse =
        |entry: &git2::IndexEntry| IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree();
    let sparse: HashSet<Vec<u8>> = index.iter().filter(is_sparse).map(|entry| entry.path).collect();
    let mut files: BTreeMap<Vec<u8>, (u32, Oid)> =
        index.iter().map(|entry| (entry.path, (entry.mode, entry.id))).collect();
    let modes_count = repo.config()?.get_bool("core.filemode").unwrap_or(true);
    let mut options = DiffOptions::new();
    options.include_untracked(true).recurse_untracked_dirs(true).include_typechange(true);
    // libgit2 would refresh the index, whose newer time can hide from git an edit made in the second of a checkout.
    options.update_index(false);
    let (mut untracked, mut filtered) = (Vec::new(), Vec::new());
    for delta in repo.diff_index_to_workdir(Some(&index), Some(&mut options))?.deltas() {
        let Some(path) = delta.new_file().path_bytes() else { continue };
        let relative = Path::new(std::ffi::OsStr::from_bytes(path));
        let (on_disk, staged) = (root.join(relative), files.remove(path));
        let Ok(metadata) = on_disk.symlink_metadata() else {
            // A file outside a sparse checkout is absent, but not removed.
            files.extend(staged.filter(|_| sparse.contains(path)).map(|entry| (path.to_vec(), entry)));
            continue;
        };
        let has_filter = repo.get_attr_bytes(relative, "filter", AttrCheckFlags::default())?.is_some();
        if let Some(name) = relative.to_str().filter(|name| has_filter && metadata.is_file() && !name.contains('\n')) {
            filtered.push(name.to_owned());
        }
        if metadata.is_dir() {
            let head = git2::Repository::open(&on_disk).and_then(|inner| inner.refname_to_id("HEAD"));
            let submodule = staged.filter(|(mode, _)| *mode == SUBMODULE);
            files.extend(submodule.map(|(mode, id)| (path.to_vec(), (mode, head.unwrap_or(id)))));
            continue;
        }
        if relative.ends_with(TEMPORARY) {
            continue;
        }
        let mode = match staged {
            _ if metadata.is_symlink() => LINK,
            Some((mode, _)) if !modes_count => mode,
            _ if modes_count && metadata.permissions().mode() & 0o100 != 0 => EXECUTABLE,
            _ => FILE,
        };
        let id = if metadata.is_symlink() {
            // `blob_path` would follow the link.
            repo.blob(on_disk.read_link()?.as_os_str().as_bytes())
        } else if filtered.last().is_some_and(|name| name.as_bytes() == path) {
            // Replaced below, by what git makes of it.
            repo.blob(b"")
        } else if metadata.len() > MAX_FILE_BYTES as u64 {
            let hashed = Oid::hash_file_ext(ObjectType::Blob, &on_disk, repo.object_format());
            hashed.inspect(|id| _ = store.unread.borrow_mut().insert(*id))
        } else {
            repo.blob_path(&on_disk)
        };
        files.insert(path.to_vec(), (mode, id.with_context(|| format!("cannot read {}", relative.display()))?));
        let name = relative.to_string_lossy();
        untracked.extend(name.strip_prefix(&store.prefix).filter(|_| staged.is_none()).map(str::to_owned));
    }
    if !filtered.is_empty() {
        // libgit2 runs no external filter, such as that of LFS.
        let mut hash = git::command(root, &["hash-object", "-w", "--stdin-paths"]);
        for (name, id) in filtered.iter().zip(git::output(&mut hash, &filtered.join("\n"))?.lines()) {
            let id = id.parse()?;
            files.entry(name.clone().into_bytes()).and_modify(|entry| entry.1 = id);
        }
    }
    let files: Vec<_> = files.iter().map(|(path, &(mode, id))| (&path[..], mode, id)).collect();
    Ok(Worktree { tree: write_tree(&repo.odb()?, &files, 0)?, untracked })
}

/// Paths in byte order are already in the order that git wants within each tree.
fn write_tree(odb: &git2::Odb<'_>, files: &[(&[u8], u32, Oid)], depth: usize) -> Result<Oid> {
    ensure!(depth <= MAX_DEPTH, "folders are nested more than {MAX_DEPTH} deep");
    let name_length = |path: &[u8]| path.iter().position(|&byte| byte == b'/').unwrap_or(path.len());
    let mut bytes = Vec::new();
    for group in files.chunk_by(|a, b| a.0.get(..=name_length(a.0)).is_some_and(|folder| b.0.starts_with(folder))) {
        let (path, mut mode, mut id) = group[0];
        let length = name_length(path);
        if length < path.len() {
            let inner: Vec<_> = group.iter().map(|&(path, mode, id)| (&path[length + 1..], mode, id)).collect();
            (mode, id) = (0o40000, write_tree(odb, &inner, depth + 1)?);
        }
        bytes.extend([format!("{mode:o} ").as_bytes(), &path[..length], b"\0", id.as_bytes()].concat());
    }
    Ok(odb.write(ObjectType::Tree, &bytes)?)
}
