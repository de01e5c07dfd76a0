//! During a rebase, gives the new numbers to the trailers of the commits that have yet to be replayed.

use super::Plan;
use crate::records::register::with_ids;
use crate::repo::writer::replace;
use crate::text::pattern;
use anyhow::Result;
use git2::Repository;
use std::fs::read_to_string;

pub fn reword(plan: &Plan<'_>) -> Result<()> {
    let folder = plan.project.store.repo.path().join("rebase-merge");
    if let Ok(message) = read_to_string(folder.join("message")) {
        replace(&folder.join("message"), &reworded(plan, &message))?;
    }
    let Ok(todo) = read_to_string(folder.join("git-rebase-todo")) else { return Ok(()) };
    // The project's own handle keeps what it writes in memory.
    let repo = Repository::open(plan.project.store.repo.path())?;
    let mut lines = String::new();
    for line in todo.lines() {
        let picked =
            pattern!(r"^(?:pick|p|reword|r|edit|e|squash|s) ([0-9a-f]+)").captures(line).and_then(|found| found.get(1));
        lines += &match picked {
            Some(id) => line.replacen(id.as_str(), &reworded_copy(plan, &repo, id.as_str())?, 1),
            None => line.to_owned(),
        };
        lines.push('\n');
    }
    replace(&folder.join("git-rebase-todo"), &lines)
}

/// The id of a commit that differs from this one only in its trailers.
fn reworded_copy(plan: &Plan<'_>, repo: &Repository, id: &str) -> Result<String> {
    let commit = repo.revparse_single(id)?.peel_to_commit()?;
    let Ok(message) = str::from_utf8(commit.message_bytes()) else { return Ok(id.to_owned()) };
    let new = reworded(plan, message);
    Ok(if new == message { id.to_owned() } else { commit.amend(None, None, None, None, Some(&new), None)?.to_string() })
}

fn reworded(plan: &Plan<'_>, message: &str) -> String {
    let trailer = |trailer: &regex::Captures<'_>| {
        let (key, value) = (&trailer[1], &trailer[2]);
        match key.eq_ignore_ascii_case("WP") {
            true => plan.renumbered(value, |_| false).map_or(trailer[0].to_owned(), |id| format!("{key}: {id}")),
            false => format!("{key}:{}", with_ids(value, |id| plan.renumbered(id, |_| false))),
        }
    };
    pattern!(r"(?im)^(WP|Provenance|Assumptions):([^;\n]*)").replace_all(message, trailer).into_owned()
}
