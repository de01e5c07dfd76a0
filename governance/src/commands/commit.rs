//! Writes commit messages that keep the rules, for the commands that commit.

use crate::records::policy::{Policy, Trailer};
use crate::repo::git;
use crate::text::list;
use anyhow::Result;
use std::path::Path;

/// The text, and then the four trailers with these items, in the order of [`Trailer::ALL`].
pub fn message(text: &str, items: [Vec<String>; 4]) -> String {
    let line = |(trailer, items): (&Trailer, Vec<String>)| {
        format!("{}: {}\n", trailer.key(), if items.is_empty() { "none".into() } else { list(items) })
    };
    format!("{}\n\n{}", text.trim(), Trailer::ALL.iter().zip(items).map(line).collect::<String>())
}

/// Commits all that is in `root`, and returns the commit's id. The project's lock has to be free, for the hook.
pub fn commit_all(root: &Path, policy: &Policy, message: &str) -> Result<String> {
    git::run(root, &["add", "--all", "--sparse", "."])?;
    let mut commit = git::command(root, &["commit", "--quiet", "--file", "-"]);
    git::output(commit.args(policy.commits.sign_off.then_some("--signoff")), message)?;
    git::run(root, &["rev-parse", "HEAD"])
}
