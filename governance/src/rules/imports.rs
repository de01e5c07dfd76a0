//! Imported records need no receipts or signatures. That holds only for the change that adds them, which is reviewed.

use super::Change;
use crate::records::imported::COLUMN;
use crate::records::scalars::{EntryId, RowId, WpId};
use crate::records::with_id;
use crate::records::work_package::Status;
use crate::text::{count, digest, list, short};

/// Whether the record with this id is marked as imported, and is added by this change.
pub fn arrives(change: &Change<'_, '_>, id: &str) -> bool {
    let mut parents = change.parents.iter().map(|parent| &parent.records);
    if let Ok(id) = id.parse::<WpId>() {
        change.after.work_package(id).is_some_and(|wp| wp.front.imported.is_some())
            && parents.all(|records| with_id(&records.work_packages, id).all(|old| old.front.is_stub()))
    } else if let Ok(id) = id.parse::<EntryId>() {
        change.after.escalation(id).is_some_and(|entry| entry.front.imported.is_some())
            && parents.all(|records| records.escalation(id).is_none())
    } else {
        let row = id.parse::<RowId>().ok().and_then(|id| change.after.row(id));
        row.is_some_and(|row| {
            !row.cell(&COLUMN.to_lowercase()).is_empty() && parents.all(|records| records.row(row.id).is_none())
        })
    }
}

/// The imported records that have no proof, as a text that is unique to this import.
pub fn unproven_records(change: &Change<'_, '_>) -> Option<String> {
    let touched = || change.touched.iter().filter(|_| !change.parents.is_empty());
    let started = touched().filter_map(|path| change.after.work_package_at(path)).filter(|wp| {
        (wp.front.status.is_finished() || wp.front.status == Status::Open) && arrives(change, &wp.id.to_string())
    });
    let answered = touched().filter_map(|path| change.after.escalation_at(path));
    let answered = answered.filter(|entry| entry.was_imported_as_resolved() && arrives(change, &entry.id.to_string()));
    let (started, answered): (Vec<_>, Vec<_>) =
        (started.map(|wp| &wp.text).collect(), answered.map(|entry| &entry.text).collect());
    (started.len() + answered.len() > 0).then(|| {
        format!(
            "import {} as open or done and {} as resolved, without receipts or signatures ({})",
            count(started.len(), "work package"),
            count(answered.len(), "escalation"),
            short(&digest(list(started.iter().chain(&answered))))
        )
    })
}
