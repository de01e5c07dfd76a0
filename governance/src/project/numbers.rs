//! Chooses numbers for new records, with every branch, remote and working tree of this clone in view.

use super::Project;
use crate::records::Kind;
use crate::records::scalars::{EntryId, Register, RowId, WpId};
use crate::repo::branches;
use crate::repo::writer::wait_for_lock;
use crate::text::{pattern, read};
use anyhow::Result;
use std::collections::HashSet;
use std::path::PathBuf;

impl Project {
    pub fn next_work_package(&self) -> Result<WpId> {
        let last = self.work_packages_in_view()?.into_iter().map(|(id, _)| id.number).max();
        Ok(WpId { number: last.unwrap_or(0) + 1, suffix: None })
    }

    /// The number of each work package that any branch or working tree has, and where.
    pub fn work_packages_in_view(&self) -> Result<Vec<(WpId, String)>> {
        let files = self.files_in_view(&self.records.policy.paths.work_packages)?.into_iter();
        let id = |(path, place): (String, String)| match self.records.kind(&path)? {
            Kind::WorkPackage(id) => Some((id, place)),
            _ => None,
        };
        Ok(files.filter_map(id).collect())
    }

    pub fn next_escalation(&self) -> Result<EntryId> {
        let files = self.files_in_view(&self.records.policy.paths.ledger("escalations"))?;
        let numbers = files.iter().filter_map(|(path, _)| match self.records.kind(path)? {
            Kind::Escalation(id) => Some(id.0),
            _ => None,
        });
        Ok(EntryId(numbers.max().unwrap_or(0) + 1))
    }

    pub fn next_row(&self, register: Register) -> Result<RowId> {
        self.lock_numbers()?;
        let path = self.records.table_path(register);
        let tips = branches::all(&self.store.repo).into_iter().map(|branch| self.store.of_commit(Some(branch.tip)));
        let blobs: HashSet<_> = tips.filter_map(|files| files.blob(&path)).collect();
        self.store.fetch(blobs.iter().copied())?;
        let on_disk = self.other_roots().into_iter().filter_map(|root| read(&root.join(&path)).ok());
        let mut last = self.records.table(register).rows.last().map_or(0, |row| row.id.number);
        for text in blobs.iter().filter_map(|blob| self.store.text(*blob)).chain(on_disk) {
            let first_cells = pattern!(r"(?m)^\|?\s*([RAD][0-9]+)\s*\|").captures_iter(&text);
            let ids = first_cells.filter_map(|cell| cell[1].parse::<RowId>().ok()).filter(|id| id.register == register);
            last = ids.map(|id| id.number).fold(last, u32::max);
        }
        Ok(RowId { register, number: last + 1, revision: 1 })
    }

    /// The path of each file in a folder here, on a branch or in another working tree, and the name of that place.
    fn files_in_view(&self, folder: &str) -> Result<Vec<(String, String)>> {
        self.lock_numbers()?;
        let own = self.files().folder(folder);
        let mut names: Vec<(String, String)> = own.files().into_iter().map(|(name, _)| (name, "here".into())).collect();
        let mut seen = HashSet::new();
        for branch in branches::all(&self.store.repo) {
            let theirs = self.store.of_commit(Some(branch.tip)).folder(folder);
            if seen.insert(theirs.tree) {
                let added = theirs.edits_since(own.tree).into_iter().filter(|edit| edit.old.is_none());
                names.extend(added.map(|edit| (edit.path, format!("on the branch {}", branch.name))));
            }
        }
        for root in self.other_roots() {
            let entries = root.join(folder).read_dir().into_iter().flatten().flatten();
            names.extend(
                entries
                    .map(|entry| (entry.file_name().to_string_lossy().into_owned(), format!("in {}", root.display()))),
            );
        }
        Ok(names.into_iter().map(|(name, place)| (format!("{folder}/{name}"), place)).collect())
    }

    /// The project's folder in the repository's other working trees.
    pub fn other_roots(&self) -> Vec<PathBuf> {
        let roots = branches::working_trees(&self.store.repo).into_iter().map(|top| top.join(&self.store.prefix));
        roots.filter(|root| *root != self.root).collect()
    }

    /// Each working tree has a lock of its own. This one is shared, so that two of them never choose at once.
    fn lock_numbers(&self) -> Result<()> {
        if self.numbers_lock.get().is_none() {
            let _ = self.numbers_lock.set(wait_for_lock(&self.store.repo.commondir().join("plumb"), "numbers.lock")?);
        }
        Ok(())
    }
}
