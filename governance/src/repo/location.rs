//! Finds the project: the folder with the policy, which may be a subfolder of its repository.

use crate::code::Code;
use crate::records::policy::POLICY_FILE;
use crate::text::{digest, short};
use anyhow::{Context, Result, bail};
use git2::{ErrorCode, Repository};
use plumbline_findings::Finding;
use std::path::{Path, PathBuf};

pub struct Location {
    pub repo: Repository,
    /// The project's folder. All paths in records and findings are relative to it.
    pub root: PathBuf,
    /// The same folder relative to the repository's top, with a final slash, or empty.
    pub prefix: String,
    /// Our folder inside git's.
    pub private: PathBuf,
}

impl Location {
    pub fn here() -> Result<Self> {
        Self::around(&std::env::current_dir()?, false)
    }

    /// The nearest folder at or above `start` that has a policy. Failing that, `start` itself if a project
    /// `may_begin` there, or else the repository's top.
    pub fn around(start: &Path, may_begin: bool) -> Result<Self> {
        let repo = match Repository::discover(start) {
            Err(error) if error.code() == ErrorCode::NotFound => {
                let help = "make it one with `git init`, then:\nplumb init";
                bail!(Finding::error(Code::Setup, "this is not a git repository", help))
            }
            other => other?,
        };
        let top = repo.workdir().context("a bare repository has no working tree")?.canonicalize()?;
        let start = start.canonicalize()?;
        let inside = start.strip_prefix(&top).ok().filter(|path| !path.starts_with(".git")).unwrap_or(Path::new(""));
        let has_policy = |folder: &&Path| {
            let policy = folder.join(POLICY_FILE);
            top.join(&policy).exists() || repo.head().and_then(|head| head.peel_to_tree()?.get_path(&policy)).is_ok()
        };
        let folder = inside.ancestors().find(has_policy).unwrap_or(if may_begin { inside } else { Path::new("") });
        let name = folder.to_str().context("the path of the project's folder is not UTF-8")?;
        Ok(match name {
            "" => Self { root: top, prefix: String::new(), private: repo.path().join("plumb"), repo },
            _ => {
                let private = repo.path().join("plumb").join(short(&digest(name)));
                Self { root: top.join(name), prefix: format!("{name}/"), private, repo }
            }
        })
    }

    /// Changes whenever a commit, checkout or reset happens in this working tree.
    pub fn position(&self) -> String {
        let git = self.repo.path();
        let head = (std::fs::read_to_string(git.join("HEAD")).ok(), self.repo.refname_to_id("HEAD").ok());
        digest(format!("{head:?} {:?}", git.join("logs/HEAD").metadata().ok().map(|log| log.len())))
    }
}
