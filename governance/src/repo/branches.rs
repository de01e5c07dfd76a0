//! The other lines of work that this clone can see: branches, remotes and linked working trees.

use git2::{Oid, Repository};
use std::path::PathBuf;

pub struct Branch {
    /// `main`, or `origin/main`.
    pub name: String,
    pub is_remote: bool,
    pub tip: Oid,
}

/// Local branches first.
pub fn all(repo: &Repository) -> Vec<Branch> {
    let mut branches = Vec::new();
    for (branch, kind) in repo.branches(None).into_iter().flatten().flatten() {
        // A remote's HEAD has no target of its own.
        if let Some(tip) = branch.get().target() {
            let name = String::from_utf8_lossy(branch.get().shorthand_bytes()).into_owned();
            branches.push(Branch { name, is_remote: kind == git2::BranchType::Remote, tip });
        }
    }
    branches.sort_by(|a, b| (a.is_remote, &a.name).cmp(&(b.is_remote, &b.name)));
    branches
}

pub fn remotes(repo: &Repository) -> Vec<String> {
    let Ok(names) = repo.remotes() else { return Vec::new() };
    names.iter_bytes().map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}

/// The tips of the branches on which work counts as landed, the most authoritative first.
pub fn trunks(repo: &Repository) -> Vec<Oid> {
    let setting = |key| repo.config().and_then(|config| config.get_string(key)).ok();
    let mut remotes = remotes(repo);
    remotes.sort_by_key(|remote| (remote != "upstream", remote != "origin"));
    let usual: Vec<String> =
        setting("init.defaultBranch").into_iter().chain(["main", "master", "trunk"].map(String::from)).collect();
    let mut names = Vec::from_iter(setting("plumb.trunk"));
    for remote in remotes {
        names.extend(
            usual.iter().map(|name| &**name).chain(["HEAD"]).map(|name| format!("refs/remotes/{remote}/{name}")),
        );
    }
    names.extend(usual.iter().map(|name| format!("refs/heads/{name}")));
    names.iter().filter_map(|name| Some(repo.revparse_single(name).ok()?.peel_to_commit().ok()?.id())).collect()
}

/// The top folder of every working tree of the repository, this one included.
pub fn working_trees(repo: &Repository) -> Vec<PathBuf> {
    let main = Repository::open(repo.commondir()).ok().and_then(|main| Some(main.workdir()?.to_owned()));
    let mut folders = Vec::from_iter(main);
    if let Ok(names) = repo.worktrees() {
        let linked = names.iter_bytes().filter_map(|name| repo.find_worktree(str::from_utf8(name).ok()?).ok());
        folders.extend(linked.map(|tree| tree.path().to_owned()));
    }
    folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect()
}
