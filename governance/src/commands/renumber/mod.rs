//! `renumber`: where two branches took one number, moves the record that has not landed, and what names it.

mod documents;
mod rebase;
mod references;
mod rows;

use crate::code::Code;
use crate::output::{Report, refusal};
use crate::project::Project;
use crate::records::Records;
use crate::records::scalars::{RowId, WpId};
use crate::repo::branches;
use crate::repo::store::Snapshot;
use crate::text::list;
use anyhow::Result;
use plumbline_findings::Finding;
use serde_json::json;
use std::collections::BTreeMap;

/// How far back along the main branch the record that landed first is looked for.
const SEARCHED_COMMITS: usize = 1000;

#[derive(clap::Args)]
pub struct Renumber {
    /// The file that the gate names. Every other collision is fixed too
    path: Option<String>,
}

/// The edits so far.
struct Plan<'a> {
    project: &'a Project,
    /// The records with those edits.
    records: Records,
    files: BTreeMap<String, Option<String>>,
    moves: Vec<Move<'a>>,
}

struct Move<'a> {
    old: String,
    new: String,
    /// The files that had landed with the record that keeps the number. What is in them means that record.
    landed: Snapshot<'a>,
}

impl<'a> Plan<'a> {
    fn put(&mut self, path: &str, text: Option<String>) {
        self.records.put(path, text.clone());
        self.files.insert(path.to_owned(), text);
    }

    /// Which of two rival records landed first, and the files at that time. `holds` says which of them a commit has.
    ///
    /// The main branch decides. If it has neither, `HEAD` does, and failing that the first record counts as landed.
    fn first_landed(&self, holds: impl Fn(Snapshot<'a>) -> [bool; 2]) -> (usize, Snapshot<'a>) {
        let (store, repo) = (&self.project.store, &self.project.store.repo);
        for tip in branches::trunks(repo).into_iter().chain(repo.refname_to_id("HEAD")) {
            let first_parents = std::iter::successors(repo.find_commit(tip).ok(), |commit| commit.parents().next());
            for files in first_parents.take(SEARCHED_COMMITS).map(|commit| store.at(commit.tree_id())) {
                match holds(files) {
                    [true, true] => {}
                    [false, false] => break,
                    [_, second] => return (usize::from(second), files),
                }
            }
        }
        (0, self.project.head())
    }

    /// The new id for one that a text names, unless `has_landed` says that the mention means the other record.
    fn renumbered(&self, id: &str, has_landed: impl Fn(Snapshot<'a>) -> bool) -> Option<String> {
        let row = || id.parse::<RowId>().map(|id| id.to_string());
        let id = row().or_else(|_| id.parse::<WpId>().map(|id| id.to_string())).ok()?;
        self.moves.iter().find(|one| one.old == id && !has_landed(one.landed)).map(|one| one.new.clone())
    }
}

impl Renumber {
    pub fn run(self) -> Result<Report> {
        let project = Project::open()?;
        let mut plan =
            Plan { project: &project, records: project.records.clone(), files: BTreeMap::new(), moves: Vec::new() };
        documents::separate(&mut plan)?;
        rows::separate(&mut plan)?;
        references::follow(&mut plan)?;
        if plan.files.is_empty() {
            let help = "a record keeps its number. If another branch has taken it, run this during the merge or rebase";
            let finding = Finding::error(Code::DuplicateId, "no number is taken twice", help);
            return Err(refusal(self.path.map_or(finding.clone(), |path| finding.in_file(path))));
        }
        rebase::reword(&plan)?;
        let moves: Vec<String> = plan.moves.iter().map(|one| format!("{} is now {}", one.old, one.new)).collect();
        let paths: Vec<String> = plan.files.keys().cloned().collect();
        project.write_unchecked(plan.files.into_iter().collect())?;
        let moved = if moves.is_empty() {
            String::new()
        } else {
            format!("Of the records that have not landed, {}.\n", list(&moves))
        };
        let text = format!(
            "{moved}Wrote {}.\nCorrect any prose that gives an old number, and `git add` the files.",
            list(&paths)
        );
        Ok(Report::new(text, json!({ "renumbered": moves, "files": paths })))
    }
}
