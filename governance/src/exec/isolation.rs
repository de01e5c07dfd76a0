//! Makes a step or producer load code from the checkout that it runs in, and not from another one of the project.

use super::process::{Finished, shell};
use crate::records::policy::POLICY_FILE;
use crate::repo::{branches, location::Location, writer::replace};
use anyhow::Result;
use std::env::{join_paths, split_paths, var_os};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The variables that list folders in which programs and libraries are looked for.
const SEARCH_PATHS: [&str; 9] = [
    "PATH",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
    "NODE_PATH",
    "JULIA_LOAD_PATH",
    "CLASSPATH",
    "PERL5LIB",
    "RUBYLIB",
    "R_LIBS",
];

/// Runs a line of `sh` in `folder`, which is the project at `root` or a checkout of another commit.
pub fn run(line: &str, folder: &Path, root: &Path, variables: &[(&str, &OsStr)], timeout_s: u32) -> Result<Finished> {
    // A machine without git has no folder of ours, and no other working tree.
    let location = Location::around(root, false).ok();
    let scratch = location.is_none().then(tempfile::tempdir).transpose()?;
    let home = location.as_ref().map(|location| &*location.private).or(scratch.as_ref().map(|scratch| scratch.path()));
    let hook = write_hook(home.unwrap_or(root))?;
    let prefix = location.as_ref().map_or("", |location| &location.prefix);
    let (top, policy) =
        (folder.ancestors().nth(prefix.matches('/').count()).unwrap_or(folder), format!("{prefix}{POLICY_FILE}"));
    let siblings =
        location.iter().flat_map(|location| branches::working_trees(&location.repo)).filter(|other| other != top);
    let mut own: Vec<(&str, OsString)> = vec![
        ("PLUMB_CHECKOUT", top.into()),
        ("PLUMB_POLICY", policy.clone().into()),
        ("PLUMB_SIBLINGS", join_paths(siblings).unwrap_or_default()),
    ];
    for name in SEARCH_PATHS {
        let mut entries = Vec::from_iter((name == "PYTHONPATH").then(|| hook.clone()));
        for entry in var_os(name).iter().filter(|value| !value.is_empty()).flat_map(split_paths) {
            entries.extend(counterpart(&entry, top, &policy));
            entries.push(entry);
        }
        own.extend(join_paths(&entries).ok().filter(|_| !entries.is_empty()).map(|value| (name, value)));
    }
    let all: Vec<(&str, &OsStr)> =
        own.iter().map(|(name, value)| (*name, &**value)).chain(variables.iter().copied()).collect();
    shell(line, folder, &all, timeout_s)
}

/// Returns the folder that holds Python's start-up file.
fn write_hook(home: &Path) -> Result<PathBuf> {
    let folder = home.join(concat!("plumb-python-", env!("PLUMB_SOURCE_DIGEST")));
    let file = folder.join("sitecustomize.py");
    // Another command may be writing the same file.
    let written = if file.exists() { Ok(()) } else { replace(&file, include_str!("sitecustomize.py")) };
    written.or_else(|error| if file.exists() { Ok(()) } else { Err(error) }).map(|()| folder)
}

/// If `path` lies in another checkout, which is known by its `policy`, the same path in ours, provided that it exists.
fn counterpart(path: &Path, top: &Path, policy: &str) -> Option<PathBuf> {
    let other = path.ancestors().find(|above| above.is_absolute() && above.join(policy).exists())?;
    Some(top.join(path.strip_prefix(other).ok()?)).filter(|ours| other != top && ours.exists())
}
