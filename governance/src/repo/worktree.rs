//! The working tree as the tree that `git add --all` would make of it, so that one set of rules judges both.

use super::store::{MAX_DEPTH, MAX_FILE_BYTES, Store};
use super::writer::TEMPORARY;
use anyhow::{Context, Result, ensure};
use git2::{DiffOptions, ObjectType, Oid};
use std::collections::BTreeMap;
use std::os::unix::{ffi::OsStrExt, fs::PermissionsExt};
use std::path::Path;

const FILE: u32 = 0o100644;
const EXECUTABLE: u32 = 0o100755;
const LINK: u32 = 0o120000;
const SUBMODULE: u32 = 0o160000;

pub struct Worktree {
    pub tree: Oid,
    /// Files that git neither tracks nor ignores.
    pub untracked: Vec<String>,
}

pub fn snapshot(store: &Store) -> Result<Worktree> {
    let repo = &store.repo;
    let root = repo.workdir().context("a bare repository has no working tree")?;
    let mut index = repo.index()?;
    index.read(false)?;
    let mut files: BTreeMap<Vec<u8>, (u32, Oid)> =
        index.iter().map(|entry| (entry.path, (entry.mode, entry.id))).collect();
    let modes_count = repo.config()?.get_bool("core.filemode").unwrap_or(true);
    let mut options = DiffOptions::new();
    options.include_untracked(true).recurse_untracked_dirs(true).include_typechange(true);
    // libgit2 would refresh the index, whose newer time can hide from git an edit made in the second of a checkout.
    options.update_index(false);
    let mut untracked = Vec::new();
    for delta in repo.diff_index_to_workdir(Some(&index), Some(&mut options))?.deltas() {
        let Some(path) = delta.new_file().path_bytes() else { continue };
        let relative = Path::new(std::ffi::OsStr::from_bytes(path));
        let (on_disk, staged) = (root.join(relative), files.remove(path));
        let Ok(metadata) = on_disk.symlink_metadata() else { continue };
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
        } else if metadata.len() > MAX_FILE_BYTES as u64 {
            let hashed = Oid::hash_file_ext(ObjectType::Blob, &on_disk, repo.object_format());
            hashed.inspect(|id| _ = store.unread.borrow_mut().insert(*id))
        } else {
            repo.blob_path(&on_disk)
        };
        files.insert(path.to_vec(), (mode, id.with_context(|| format!("cannot read {}", relative.display()))?));
        untracked.extend(staged.is_none().then(|| relative.to_string_lossy().into_owned()));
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
